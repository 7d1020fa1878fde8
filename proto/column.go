package proto

import (
	"fmt"
	"math"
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

	byNumber []*Column
	// plainSince is the version from which a fingerprint takes all of its bytes as they are.
	plainSince int
}

// IsStruct reports whether c has fields of its own.
func (c *Column) IsStruct() bool { return c.Type == 0 }

// IsOwn reports whether nestd added c.
func (c *Column) IsOwn() bool { return strings.HasPrefix(c.Name, "_") }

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
		column := c.add(&Column{Name: f.Name, Type: f.Type, Repeated: f.Repeated, Field: f})
		column.addFields(f.Fields)
		added = append(added, column)
	}
	return added
}

// ColumnPath leads from a top-level column down to one inside it.
type ColumnPath []*Column

// Leaf is the column that the trail ends at.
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

// leaves lists what lies below trail through STRUCTs that are not repeated. A list is one leaf.
func leaves(trail ColumnPath, columns []*Column) (found []ColumnPath) {
	for _, c := range columns {
		if c.IsStruct() && !c.Repeated {
			found = append(found, leaves(trail.then(c), c.Fields)...)
		} else {
			found = append(found, trail.then(c))
		}
	}
	return found
}

// Numbering records the field numbers that events were encoded with. A state directory keeps it, so that
// held bytes mean the same after columns are added, moved or removed. The zero Numbering is that of no events.
type Numbering struct {
	Version int       `json:"version"` // rises whenever events would encode differently
	Mapping uint64    `json:"mapping"` // a hash of the config that decides how they encode
	Columns []*Column `json:"columns"`
}

// WithoutRetired forgets the columns that the config no longer has. That is safe only while no event is held.
func (n Numbering) WithoutRetired() Numbering {
	n.Columns = withoutRetired(n.Columns)
	return n
}

func withoutRetired(columns []*Column) (kept []*Column) {
	for _, c := range columns {
		if !c.Retired {
			live := *c
			live.Fields = withoutRetired(c.Fields)
			kept = append(kept, &live)
		}
	}
	return kept
}

// RetypeError says that a config gives a column another type than it had.
type RetypeError struct{ Column, From, To string }

func (e *RetypeError) Error() string {
	return fmt.Sprintf("column %s was %s and cannot become %s; keep its type, or add a column under a new name", e.Column, e.From, e.To)
}

// number gives c's fields the numbers that they had in before, and new ones to the others.
func (c *Column) number(trail ColumnPath, before []*Column, version int) error {
	current := make(map[string]*Column, len(c.Fields))
	for _, f := range c.Fields {
		current[strings.ToLower(f.Name)] = f
	}
	var highest protowire.Number
	earlier := map[*Column][]*Column{}
	for _, old := range before {
		f := current[strings.ToLower(old.Name)]
		if f == nil {
			f = c.add(&Column{Name: old.Name, Type: old.Type, Repeated: old.Repeated, Retired: true})
		}
		if f.TypeName() != old.TypeName() {
			return &RetypeError{trail.then(f).String(), old.TypeName(), f.TypeName()}
		}
		f.Number, f.Since, earlier[f] = old.Number, old.Since, old.Fields
		highest = max(highest, old.Number)
	}
	for _, f := range c.Fields {
		if f.Number == 0 {
			highest++
			f.Number, f.Since = highest, version
		}
	}
	if c.plainSince = c.Since; c.IsOwn() || c.Field != nil && len(c.Field.From) > 0 && fromMessage(c.Field) {
		c.plainSince = math.MaxInt
	}
	c.byNumber = make([]*Column, highest+1)
	for _, f := range c.Fields {
		c.byNumber[f.Number] = f
		if err := f.number(trail.then(f), earlier[f], version); err != nil {
			return err
		}
		c.plainSince = max(c.plainSince, f.plainSince)
	}
	return nil
}
