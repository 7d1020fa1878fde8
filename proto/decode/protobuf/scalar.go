package protobuf

import (
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// addNumber appends a field's value from the bits of a varint or a fixed-size number.
func (f *field) addNumber(t *decode.Tape, key []byte, bits uint64) {
	switch f.kind {
	case protoreflect.DoubleKind:
		t.AddDouble(key, math.Float64frombits(bits))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		t.AddInt(key, int64(bits))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		t.AddInt(key, int64(int32(bits)))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		t.AddInt(key, int64(uint32(bits)))
	case protoreflect.Sint64Kind:
		t.AddInt(key, protowire.DecodeZigZag(bits))
	case protoreflect.Sint32Kind:
		t.AddInt(key, protowire.DecodeZigZag(bits&math.MaxUint32))
	case protoreflect.FloatKind:
		t.AddFloat(key, math.Float32frombits(uint32(bits)))
	case protoreflect.BoolKind:
		t.AddBool(key, bits != 0)
	case protoreflect.EnumKind:
		f.enum.add(t, key, int32(bits))
	default:
		addUnsigned(t, key, bits)
	}
}

func addUnsigned(t *decode.Tape, key []byte, v uint64) {
	if v <= math.MaxInt64 {
		t.AddInt(key, int64(v))
	} else {
		t.Add(key, value.KindNumber, t.Keep(strconv.AppendUint(t.Spare(), v, 10)))
	}
}

// add appends an enum's value. A number that the definition lacks stays a number.
func (e *enum) add(t *decode.Tape, key []byte, number int32) {
	switch name := e.names[number]; {
	case e.isNull:
		t.Add(key, value.KindNull, nil)
	case name == nil:
		t.AddInt(key, int64(number))
	default:
		t.AddEnum(key, name, int64(number))
	}
}

// addZero appends the value of a scalar field that was not sent.
func (f *field) addZero(t *decode.Tape, key []byte) {
	switch f.kind {
	case protoreflect.StringKind:
		t.Add(key, value.KindString, nil)
	case protoreflect.BytesKind:
		t.AddBytes(key, nil)
	case protoreflect.EnumKind:
		f.enum.add(t, key, f.enum.first)
	default:
		f.addNumber(t, key, 0)
	}
}

// addImplied appends the zero of a field that has no presence.
func (f *field) addImplied(t *decode.Tape) {
	f.addZero(t, f.key)
	t.Items[t.Len()-1].Implied = true
}
