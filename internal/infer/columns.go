package infer

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// column is a field of the event, or of the objects in one of its lists. Objects inside objects are flattened.
type column struct {
	name     string // in the table
	path     []string
	words    name // of its key, after those of the object around it if the key is only "id" or the like
	node     *node
	spec     value.Spec // no type for a list of objects
	repeated bool
	fields   []*column
	note     string

	scalar  *scalar  // nil for JSON and for a list of objects
	reading *reading // nil for STRING too, and for a type that a schema gave
}

// isAttribute reports whether the column reads an attribute of the message rather than a field of the event.
func (c *column) isAttribute() bool { return c.path[0] == attributesKey }

// dotted gives the column's path as the flags take it.
func (c *column) dotted() string {
	return strings.Replace(strings.Join(c.path, "."), attributesKey, string(spec.Attribute), 1)
}

// label names the field in messages.
func (c *column) label() string { return printable(c.dotted()) }

func printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func (c *column) single() bool { return c.scalar != nil && !c.repeated }

// declaredType gives the type that a schema or a binary format gave the field, or 0.
func (c *column) declaredType() value.Type {
	switch {
	case c.node.declared != nil:
		return c.node.declared.Type
	case c.scalar.form == value.FormBytes:
		return value.Bytes
	case c.scalar.form == value.FormDouble:
		return value.Float64
	}
	return 0
}

// leaves visits the columns of scalars, at any depth.
func leaves(columns []*column) iter.Seq[*column] {
	return func(yield func(*column) bool) {
		for _, c := range columns {
			if c.scalar != nil && !yield(c) {
				return
			}
			for inner := range leaves(c.fields) {
				if !yield(inner) {
					return
				}
			}
		}
	}
}

func labels(columns []*column) string {
	const most = 8
	if len(columns) == 0 {
		return "none"
	}
	var names []string
	for _, c := range columns[:min(len(columns), most)] {
		names = append(names, c.label())
	}
	text := strings.Join(names, ", ")
	if len(columns) > most {
		text += fmt.Sprintf(" and %d more", len(columns)-most)
	}
	return text
}

// columnsOf gives an object's columns, with no scalar types yet.
func columnsOf(object *node, prefix []string) (columns []*column) {
	for _, n := range object.children {
		path := append(slices.Clip(prefix), n.key)
		switch {
		case n.isRecord():
			for _, child := range n.children {
				child.inherited = n.inherited
			}
			columns = append(columns, columnsOf(n, path)...)
		case n.key != attributesKey: // attributes whose names are data cannot be read
			columns = append(columns, columnOf(n, path))
		}
	}
	return columns
}

// isRecord reports whether n is an object whose fields each get a column.
func (n *node) isRecord() bool {
	if n.declared != nil {
		return !n.declared.Repeated && len(n.declared.Fields) > 0 && !n.overflow && !n.holdsInstants()
	}
	return n.holdsOnly(n.objects) && len(n.children) > 0 && !n.isMap() && !n.holdsInstants()
}

func columnOf(n *node, path []string) *column {
	c := &column{path: path, words: nameOf(n.key), node: n, spec: value.Spec{Type: value.JSON}}
	if _, subject, _ := c.words.subject(); subject == "" && len(path) > 1 && !c.isAttribute() {
		c.words = slices.Concat(nameOf(path[len(path)-2]), c.words)
	}
	declared, e := n.declared, n.element
	switch {
	case declared != nil && declared.Type == value.JSON:
	case n.overflow || n.holdsOnly(n.objects) && len(n.children) > 0 && !n.holdsInstants():
		c.note = "its keys vary or nest too deep for columns; or list the wanted ones under fields"
	case declared != nil && declared.Repeated && e.nulls == 0 && declared.Type != 0:
		c.repeated, c.scalar = true, &e.scalar
	case declared != nil && declared.Repeated && e.nulls == 0 && len(e.children) > 0:
		c.repeated, c.spec, c.fields = true, value.Spec{}, columnsOf(e, nil)
	case n.objects+n.lists == 0 && (declared == nil || declared.Type != 0) || n.holdsInstants():
		c.scalar = &n.scalar
	case n.seen == n.nulls || n.holdsOnly(n.objects) || n.holdsOnly(n.lists) && e.seen == 0:
		c.note = "always empty in the sample; give it a type once it is known"
	case !n.holdsOnly(n.lists):
		c.note = "values of several kinds"
	case e.objects == 0 && e.scalar.values+e.scalar.blanks == e.seen:
		c.repeated, c.scalar = true, &e.scalar
	case e.objects == e.seen && len(e.children) > 0 && !e.isMap():
		c.repeated, c.spec, c.fields = true, value.Spec{}, columnsOf(e, nil)
	default:
		c.note = "an ARRAY cannot hold its nulls, lists, maps or mixed kinds"
	}
	return c
}

// fields is the typed columns of a sample's events.
type fields struct {
	columns []*column
	nulls   []string // the strings that stand for NULL
	events  int
}

// singles gives the columns that have one scalar for each event.
func (f *fields) singles() []*column {
	return slices.DeleteFunc(slices.Clone(f.columns), func(c *column) bool { return !c.single() })
}

// missing counts the events in which a single column has no value, or a blank or a marker of NULL in its place.
func (f *fields) missing(c *column) int {
	n := f.events - c.scalar.values
	for marker, times := range c.scalar.markers {
		if marker == "NA" && c.scalar.mayBeCountries() {
			n -= times
		}
	}
	return max(n, 0)
}

func (f *fields) missingShare(c *column) float64 {
	return float64(f.missing(c)) / float64(max(f.events, 1))
}

// find looks up the field that a flag names: by its path, else ignoring case, else by its column's name.
func (f *fields) find(flag, name string) (*column, error) {
	name = strings.TrimSpace(name)
	for _, matches := range []func(*column) bool{
		func(c *column) bool { return c.dotted() == name },
		func(c *column) bool { return strings.EqualFold(c.dotted(), name) },
		func(c *column) bool { return strings.EqualFold(columnName(c.path), columnName([]string{name})) },
	} {
		if i := slices.IndexFunc(f.columns, matches); i >= 0 {
			if !f.columns[i].single() {
				return nil, fmt.Errorf("%s %s: the field holds lists or objects; name one that has single values", flag, f.columns[i].label())
			}
			return f.columns[i], nil
		}
	}
	var known []string
	for _, c := range f.columns[:min(len(f.columns), 200)] {
		known = append(known, c.label())
	}
	return nil, fmt.Errorf("%s %q: the sample has no such field; it has %s", flag, name, strings.Join(known, ", "))
}
