package avro

import (
	"slices"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// Fields describes the record's fields as columns. What no other type can hold is JSON.
func (s *Schema) Fields() []*spec.Field {
	var outline decode.Outline[*node]
	return outline.Fields(s.root.withoutNull(), describeFields)
}

func describeFields(record *node) (members []decode.Member[*node]) {
	for _, f := range record.fields {
		m, n := decode.Member[*node]{Name: string(f.key)}, f.typ.withoutNull()
		if n.kind == kindArray && n.element.kind != kindArray && n.element.kind != kindUnion && n.element.kind != kindNull {
			m.Repeated, n = true, n.element
		}
		if n.kind == kindRecord {
			m.Record = n
		} else {
			m.Type = n.columnType()
		}
		members = append(members, m)
	}
	return members
}

// withoutNull gives T for a union of null and T.
func (n *node) withoutNull() *node {
	others := slices.DeleteFunc(slices.Clone(n.branches), func(b *node) bool { return b.kind == kindNull })
	if len(others) == 1 {
		return others[0]
	}
	return n
}

func (n *node) columnType() value.Type {
	switch as := n.logical.as; {
	case as == value.Numeric && n.scale <= 9 && n.precision-n.scale <= 29:
		return value.Numeric
	case as == value.Numeric && n.scale <= 38 && n.precision-n.scale <= 39:
		return value.BigNumeric
	case as == value.Numeric:
		return value.String
	case as != 0:
		return as
	}
	switch n.kind {
	case kindBoolean:
		return value.Bool
	case kindInt, kindLong:
		return value.Int64
	case kindFloat, kindDouble:
		return value.Float64
	case kindBytes, kindFixed:
		return value.Bytes
	case kindString, kindEnum:
		return value.String
	default:
		return value.JSON
	}
}
