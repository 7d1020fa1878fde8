package files

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// parquetNode is a column or a group of a Parquet schema, with the JSON shape that it takes.
type parquetNode struct {
	name                   string
	key                    []byte // the name in JSON, with its colon
	shape                  nodeShape
	repeated               bool
	definition, repetition int
	firstLeaf, lastLeaf    int
	children               []*parquetNode
	leaf                   parquetLeaf
}

type nodeShape uint8

const (
	objectShape  nodeShape = iota
	leafShape              // a scalar
	wrapperShape           // a level that lists and maps add: it stands for its only child
	entryShape             // a map's key and value
)

// utcRule says whether the times without a zone at a path are in UTC.
type utcRule func(path []string) (bool, error)

// newParquetNode describes a column and all below it. The path leads to it in the JSON object.
func newParquetNode(c *parquet.Column, isUTC utcRule, path []string) (*parquetNode, error) {
	var key jx.Writer
	key.FieldStart(c.Name())
	n := &parquetNode{name: c.Name(), key: key.Buf, repeated: c.Repeated() && c.Depth() > 0,
		definition: c.MaxDefinitionLevel(), repetition: c.MaxRepetitionLevel(), firstLeaf: c.Index(), lastLeaf: c.Index()}
	if c.Leaf() {
		var err error
		n.shape = leafShape
		n.leaf, err = leafOf(c.Type(), func() (bool, error) { return isUTC(path) })
		return n, err
	}
	return n, n.addChildren(c, isUTC, path)
}

func (n *parquetNode) addChildren(c *parquet.Column, isUTC utcRule, path []string) error {
	columns := c.Columns()
	if len(columns) == 0 {
		return fmt.Errorf("the Parquet group %q has no columns: export the file without it", c.Name())
	}
	var inner *parquet.Column // the repeated level of a list or map
	if len(columns) == 1 && columns[0].Repeated() {
		inner = columns[0]
	}
	_, isList := logicalType(c.Type()).(*format.ListType)
	_, isMap := logicalType(c.Type()).(*format.MapType)
	if inner != nil && (isList || isMap) {
		n.shape = wrapperShape
	}
	for _, column := range columns {
		childPath := path
		if n.shape != wrapperShape && (!n.repeated || !wrapsElement(c)) {
			childPath = append(slices.Clip(path), column.Name())
		}
		child, err := newParquetNode(column, isUTC, childPath)
		if err != nil {
			return err
		}
		n.children = append(n.children, child)
	}
	n.firstLeaf, n.lastLeaf = n.children[0].firstLeaf, n.children[len(n.children)-1].lastLeaf
	switch {
	case n.shape != wrapperShape:
	case isMap && len(inner.Columns()) == 2:
		n.children[0].shape = entryShape
	case wrapsElement(inner):
		n.children[0].shape = wrapperShape
	}
	return nil
}

// wrapsElement tells the middle level of a list from a repeated struct of one field, which older writers put there.
func wrapsElement(c *parquet.Column) bool {
	return len(c.Columns()) == 1 && c.Name() != "array" && !strings.HasSuffix(c.Name(), "_tuple")
}

// describe gives the node as a column. What BigQuery's types cannot hold is JSON.
func (n *parquetNode) describe() *spec.Field {
	f := &spec.Field{Name: n.name, Type: n.leaf.typ, Repeated: n.repeated}
	switch n.shape {
	case objectShape:
		for _, child := range n.children {
			f.Fields = append(f.Fields, child.describe())
		}
	case entryShape:
		f.Type, f.Repeated = value.JSON, false
	case wrapperShape:
		inner := n.children[0].describe()
		if inner.Repeated && n.repeated {
			inner = &spec.Field{Type: value.JSON}
		} else if n.repeated {
			inner.Repeated = true
		}
		f, inner.Name = inner, n.name
	}
	return f
}
