package protobuf

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// Fields describes the message's fields as columns. What no other type can hold is JSON.
func (s *Schema) Fields() []*spec.Field {
	var outline decode.Outline[*message]
	return outline.Fields(s.root, describeFields)
}

func describeFields(m *message) (members []decode.Member[*message]) {
	for _, slot := range m.declared {
		f := &m.fields[slot]
		members = append(members, decode.Member[*message]{Name: string(f.key), Type: f.columnType(), Repeated: f.isList, Record: f.message})
	}
	return members
}

// columnType is zero for a STRUCT.
func (f *field) columnType() value.Type {
	if f.message != nil {
		switch m := f.message; {
		case m.isWrapper():
			return m.fields[0].columnType()
		case f.isMap, m.shape == shapeUnwrapped, m.name == "google.protobuf.Any":
			return value.JSON
		case m.shape == shapeTimestamp:
			return value.Timestamp
		case m.shape == shapeObject:
			return 0
		}
		return value.String
	}
	switch f.kind {
	case protoreflect.BoolKind:
		return value.Bool
	case protoreflect.StringKind, protoreflect.EnumKind:
		return value.String
	case protoreflect.BytesKind:
		return value.Bytes
	case protoreflect.DoubleKind, protoreflect.FloatKind:
		return value.Float64
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return value.Numeric
	default:
		return value.Int64
	}
}
