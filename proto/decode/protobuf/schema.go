// Package protobuf reads Protobuf's binary and JSON encodings onto a tape.
package protobuf

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Schema is a message type, ready to read its data. It implements decode.Schema.
type Schema struct{ root *message }

// message is a message type. The types of a recursive schema form a cycle.
type message struct {
	name     string
	shape    shape
	fields   []field // in order of number
	numbers  []protowire.Number
	byName   map[string]int // by its own name and its JSON name
	declared []int          // the fields in the definition's order
	oneofs   int
	// checksAbsence says that some field has a value, or is an error, when it is absent.
	checksAbsence bool
}

// shape is how a message's value looks on the tape.
type shape uint8

const (
	shapeObject    shape = iota
	shapeUnwrapped       // the value of its one field
	shapeTimestamp
	shapeDuration
	shapeFieldMask
)

var wellKnown = map[protoreflect.Name]shape{
	"Timestamp": shapeTimestamp, "Duration": shapeDuration, "FieldMask": shapeFieldMask,
	"Struct": shapeUnwrapped, "Value": shapeUnwrapped, "ListValue": shapeUnwrapped,
	"DoubleValue": shapeUnwrapped, "FloatValue": shapeUnwrapped, "Int64Value": shapeUnwrapped, "UInt64Value": shapeUnwrapped,
	"Int32Value": shapeUnwrapped, "UInt32Value": shapeUnwrapped, "BoolValue": shapeUnwrapped, "StringValue": shapeUnwrapped,
	"BytesValue": shapeUnwrapped,
}

type field struct {
	key      []byte
	jsonKey  string
	kind     protoreflect.Kind
	wire     protowire.Type // of one value
	isList   bool
	isMap    bool // its message is then the entry: a key and a value
	implicit bool // it has no presence, so absent means zero
	required bool
	oneof    int // counted from 1; 0 if it is in none
	message  *message
	enum     *enum
}

type enum struct {
	names   map[int32][]byte
	numbers map[string]int32
	first   int32
	isNull  bool // google.protobuf.NullValue
}

// New prepares a message type.
func New(descriptor protoreflect.MessageDescriptor) *Schema {
	b := builder{map[protoreflect.FullName]*message{}, map[protoreflect.FullName]*enum{}}
	return &Schema{b.message(descriptor)}
}

// builder makes each type of a schema once.
type builder struct {
	messages map[protoreflect.FullName]*message
	enums    map[protoreflect.FullName]*enum
}

func (b builder) message(d protoreflect.MessageDescriptor) *message {
	if m := b.messages[d.FullName()]; m != nil {
		return m
	}
	m := &message{name: string(d.FullName()), byName: map[string]int{}, oneofs: d.Oneofs().Len(), declared: make([]int, d.Fields().Len())}
	b.messages[d.FullName()] = m
	if d.FullName().Parent() == "google.protobuf" {
		m.shape = wellKnown[d.Name()]
	}
	sorted := make([]protoreflect.FieldDescriptor, d.Fields().Len())
	for i := range sorted {
		sorted[i] = d.Fields().Get(i)
	}
	slices.SortFunc(sorted, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	for i, fd := range sorted {
		f := b.field(fd)
		m.fields, m.numbers = append(m.fields, f), append(m.numbers, fd.Number())
		m.byName[string(fd.Name())], m.byName[fd.TextName()], m.declared[fd.Index()] = i, i, i
		m.checksAbsence = m.checksAbsence || f.implicit || f.required
	}
	for i, f := range m.fields { // as in Protobuf's own parsers, a JSON name wins over another field's name
		m.byName[f.jsonKey] = i
	}
	return m
}

func (b builder) field(d protoreflect.FieldDescriptor) field {
	f := field{
		key: []byte(d.Name()), jsonKey: d.JSONName(), kind: d.Kind(), wire: wireType(d.Kind()), isList: d.IsList(), isMap: d.IsMap(),
		implicit: !d.HasPresence() && d.Cardinality() != protoreflect.Repeated, required: d.Cardinality() == protoreflect.Required,
	}
	if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = oneof.Index() + 1
	}
	if d.Message() != nil {
		f.message = b.message(d.Message())
	}
	if d.Enum() != nil {
		f.enum = b.enum(d.Enum())
	}
	return f
}

func (b builder) enum(d protoreflect.EnumDescriptor) *enum {
	if e := b.enums[d.FullName()]; e != nil {
		return e
	}
	e := &enum{names: map[int32][]byte{}, numbers: map[string]int32{}, isNull: d.FullName() == "google.protobuf.NullValue"}
	b.enums[d.FullName()] = e
	for i := d.Values().Len() - 1; i >= 0; i-- { // backward, so that the first of two aliases names the number
		v := d.Values().Get(i)
		e.first = int32(v.Number())
		e.names[e.first], e.numbers[string(v.Name())] = []byte(v.Name()), e.first
	}
	return e
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}

// find gives the index of the field that a tag belongs to, or -1. A field sent with another wire type is unknown.
func (m *message) find(number protowire.Number, wire protowire.Type) int {
	i := int(number) - 1 // where it is if the numbers have no gaps
	if i >= len(m.numbers) || m.numbers[i] != number {
		var found bool
		i, found = slices.BinarySearch(m.numbers, number)
		if !found {
			return -1
		}
	}
	if f := &m.fields[i]; wire != f.wire && !f.isPacked(wire) {
		return -1
	}
	return i
}

// isPacked reports whether an occurrence of this wire type holds several of the field's values.
func (f *field) isPacked(wire protowire.Type) bool {
	return f.isList && wire == protowire.BytesType && f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
}
