package decode

import (
	"slices"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Member is one field of a schema's record, whose type is T. It has a scalar Type, or else a Record.
type Member[T comparable] struct {
	Name     string
	Type     value.Type
	Repeated bool
	Record   T
}

// Outline describes a schema's records as columns. A record that is empty, that contains itself, or that would make
// the table too deep or too wide is a JSON column.
type Outline[T comparable] struct {
	open    []T
	columns int
}

// Fields gives the columns of a record, whose fields and those of the records inside it come from members.
func (o *Outline[T]) Fields(record T, members func(T) []Member[T]) (fields []*spec.Field) {
	const maxDepth, maxColumns = 10, 2000
	o.open = append(o.open, record)
	for _, m := range members(record) {
		f := &spec.Field{Name: m.Name, Type: m.Type, Repeated: m.Repeated}
		o.columns++
		if m.Type == 0 && len(o.open) < maxDepth && o.columns < maxColumns && !slices.Contains(o.open, m.Record) {
			f.Fields = o.Fields(m.Record, members)
		}
		if m.Type == 0 && f.Fields == nil || m.Type == value.JSON {
			f.Type, f.Repeated = value.JSON, false
		}
		fields = append(fields, f)
	}
	o.open = o.open[:len(o.open)-1]
	return fields
}
