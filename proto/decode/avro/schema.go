// Package avro reads Avro's binary and JSON encodings onto a tape.
package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// Schema is a writer's schema, ready to read its data. It implements decode.Schema.
type Schema struct{ root *node }

// kind is an Avro type.
type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString
	kindFixed
	kindEnum
	kindRecord
	kindArray
	kindMap
	kindUnion
)

var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "fixed", "enum", "record", "array", "map", "union"}

// node is one type of a schema. The nodes of a recursive schema form a cycle.
type node struct {
	kind    kind
	logical logical
	name    string // the full name, or the kind's for a type that has none

	fields   []field
	symbols  [][]byte
	index    map[string]int // of each field or symbol
	element  *node          // an array's items or a map's values
	branches []*node

	size, precision, scale int
}

type field struct {
	key []byte
	typ *node
}

// Parse reads the text of an .avsc file.
func Parse(definition string) (*Schema, error) {
	parsed, err := Codec(definition)
	if err != nil {
		return nil, err
	}
	root := parsed.Root()
	b := builder{named: map[string]*node{}}
	s := &Schema{b.build(root, "")}
	isRecord := func(n *node) bool { return n.kind == kindRecord }
	if b.err == nil && !isRecord(s.root) && s.root.kind != kindMap && !slices.ContainsFunc(s.root.branches, isRecord) {
		b.err = errors.New("the Avro schema is not a record, so its data have no fields; wrap it in one")
	}
	return s, b.err
}

// Codec gives the library's form of a definition, and accepts all that Pub/Sub does.
func Codec(definition string) (*avro.Schema, error) {
	text, err := withoutDefaults(definition)
	if err != nil {
		return nil, fmt.Errorf("not an Avro schema, which is JSON: %w", err)
	}
	parsed, err := avro.Parse(text, avro.WithLaxNames(func(string) error { return nil }))
	if err != nil {
		return nil, fmt.Errorf("not a valid Avro schema: %w", err)
	}
	return parsed, nil
}

// withoutDefaults removes the defaults. Pub/Sub accepts invalid ones, and reading with the writer's schema needs none.
func withoutDefaults(definition string) (string, error) {
	var tree any
	d := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix([]byte(definition), []byte("\uFEFF"))))
	d.UseNumber()
	if err := d.Decode(&tree); err != nil {
		return "", err
	}
	var strip func(any)
	strip = func(v any) {
		switch v := v.(type) {
		case map[string]any:
			delete(v, "default")
			for _, member := range v {
				strip(member)
			}
		case []any:
			for _, element := range v {
				strip(element)
			}
		}
	}
	strip(tree)
	text, err := json.Marshal(tree)
	return string(text), err
}

// builder turns the library's description of a schema into nodes.
type builder struct {
	named map[string]*node
	err   error
}

func (b *builder) build(from *avro.SchemaNode, namespace string) *node {
	k := slices.Index(kindNames, from.Type)
	if from.Type == "error" {
		k = int(kindRecord)
	}
	if k < 0 {
		return b.resolve(from.Type, namespace)
	}
	n := &node{kind: kind(k), name: from.Type, size: from.Size, precision: from.Precision, scale: from.Scale}
	n.logical = logicalOf(from, n)
	if n.kind == kindRecord || n.kind == kindEnum || n.kind == kindFixed {
		n.name, n.index = fullName(from.Name, from.Namespace), map[string]int{}
		namespace = n.name[:max(strings.LastIndexByte(n.name, '.'), 0)]
		b.named[n.name] = n
	}
	switch n.kind {
	case kindRecord:
		for i := range from.Fields {
			f := &from.Fields[i]
			n.index[f.Name] = i
			n.fields = append(n.fields, field{[]byte(f.Name), b.build(&f.Type, namespace)})
		}
	case kindEnum:
		for i, symbol := range from.Symbols {
			n.index[symbol] = i
			n.symbols = append(n.symbols, []byte(symbol))
		}
	case kindArray:
		n.element = b.build(from.Items, namespace)
	case kindMap:
		n.element = b.build(from.Values, namespace)
	case kindUnion:
		for i := range from.Branches {
			n.branches = append(n.branches, b.build(&from.Branches[i], namespace))
		}
	}
	return n
}

func (b *builder) resolve(name, namespace string) *node {
	for _, full := range []string{fullName(name, namespace), strings.TrimPrefix(name, ".")} {
		if n := b.named[full]; n != nil {
			return n
		}
	}
	b.err = fmt.Errorf("the Avro type %.100q is used before it is defined; move its definition to its first use", name)
	return &node{}
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}
