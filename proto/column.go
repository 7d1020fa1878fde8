package proto

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Column is a column of the table, at any depth, and its field in the row's protobuf message.
// Its tagged fields are a stored format: see Numbering.
type Column struct {
	Name     string           `json:"name"`
	Type     value.Type       `json:"type,omitempty"`
	Repeated bool             `json:"repeated,omitempty"`
	Number   protowire.Number `json:"number"`
	Since    int              `json:"since"`             // the Numbering version that added it
	Retired  bool             `json:"retired,omitempty"` // gone from the config, but held events may have values for it
	Fields   []*Column        `json:"fields,omitempty"`

	// Field says where an event's value comes from. It is nil for arrays, the day, rollups,
	// nestd's own columns and retired ones.
	Field *spec.Field `json:"-"`

	spec.Annotations `json:"-"`

	path        string // the names from the top level down
	byNumber    []*Column
	tag         []byte     // its number and wire type, encoded
	hasLength   bool       // on the wire
	when        spec.Match // of an array or a group
	isInput     bool       // an expression reads it
	fromMessage bool       // its value depends on the message, not only on the event
	// plainSince is the version from which a fingerprint takes all of its bytes as they are.
	plainSince int
}

// IsStruct reports whether c has fields of its own.
func (c *Column) IsStruct() bool { return c.Type == 0 }

// IsOwn reports whether nestd added c.
func (c *Column) IsOwn() bool { return strings.HasPrefix(c.Name, "_") }

// isArray reports whether c is an array or a group, or a retired list.
func (c *Column) isArray() bool { return c.Repeated && c.Field == nil }

// walk visits each column inside c, and then c.
func (c *Column) walk(visit func(*Column)) {
	for _, f := range c.Fields {
		f.walk(visit)
	}
	visit(c)
}

// Child finds a field by name, ignoring case as BigQuery does. It returns nil if there is none.
func (c *Column) Child(name string) *Column {
	for _, f := range c.Fields {
		if strings.EqualFold(f.Name, name) {
			return f
		}
	}
	return nil
}

// TypeName spells c's type, without a STRUCT's fields.
func (c *Column) TypeName() string {
	if c.Repeated {
		return "ARRAY<" + c.Type.String() + ">"
	}
	return c.Type.String()
}

func (c *Column) add(child *Column) *Column {
	c.Fields = append(c.Fields, child)
	return child
}

func (c *Column) addFields(fields []*spec.Field) (added []*Column) {
	for _, f := range fields {
		column := c.add(&Column{Name: f.Name, Type: f.Type, Repeated: f.Repeated, Field: f, Annotations: f.Annotations})
		column.fromMessage = len(f.From) > 0 && f.From[0].Meta != ""
		column.addFields(f.Fields)
		added = append(added, column)
	}
	return added
}

// ColumnPath leads from a top-level column down to one inside it.
type ColumnPath []*Column

// Leaf is the column that the path ends at.
func (t ColumnPath) Leaf() *Column { return t[len(t)-1] }

func (t ColumnPath) then(c *Column) ColumnPath { return append(slices.Clip(t), c) }

// Names gives the name of each column on the way.
func (t ColumnPath) Names() []string {
	names := make([]string, len(t))
	for i, c := range t {
		names[i] = c.Name
	}
	return names
}

func (t ColumnPath) String() string { return strings.Join(t.Names(), ".") }

// leaves lists what lies below path through STRUCTs that are not repeated. A list is one leaf.
func leaves(path ColumnPath, columns []*Column) (found []ColumnPath) {
	for _, c := range columns {
		if c.IsStruct() && !c.Repeated {
			found = append(found, leaves(path.then(c), c.Fields)...)
		} else {
			found = append(found, path.then(c))
		}
	}
	return found
}
