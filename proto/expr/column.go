package expr

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// columnReader gives encoded columns as CEL's values. The bytes are nestd's own, so they are well formed.
type columnReader struct {
	civil map[value.Type]*value.Parser // to spell dates and times
}

// read converts the protobuf fields of one column.
func (r *columnReader) read(c *Column, fields []byte) ref.Val {
	var elements []ref.Val
	for len(fields) > 0 {
		var wire []byte
		_, wire, fields = cutField(fields)
		if !c.Repeated {
			return r.single(c, wire)
		}
		elements = append(elements, r.single(c, wire))
	}
	if !c.Repeated {
		return null
	}
	return types.NewRefValList(types.DefaultTypeAdapter, elements)
}

// cutField gives the first field's number, and its value without tag or length.
func cutField(message []byte) (number protowire.Number, wire, rest []byte) {
	number, kind, n := protowire.ConsumeTag(message)
	end := n + protowire.ConsumeFieldValue(number, kind, message[n:])
	wire = message[n:end]
	if kind == protowire.BytesType {
		wire, _ = protowire.ConsumeBytes(wire)
	}
	return number, wire, message[end:]
}

func (r *columnReader) single(c *Column, wire []byte) ref.Val {
	varint := func() int64 {
		n, _ := protowire.ConsumeVarint(wire)
		return int64(n)
	}
	switch c.Type {
	case 0:
		return r.structure(c, wire)
	case value.String, value.Geography:
		return types.String(wire)
	case value.Bytes:
		return types.Bytes(slices.Clone(wire))
	case value.Int64:
		return types.Int(varint())
	case value.Float64:
		return types.Double(math.Float64frombits(binary.LittleEndian.Uint64(wire)))
	case value.Numeric, value.BigNumeric:
		return decimalOfWire(wire, c.Type)
	case value.Bool:
		return types.Bool(varint() != 0)
	case value.Timestamp:
		return types.Timestamp{Time: time.UnixMicro(varint()).UTC()}
	case value.JSON:
		return readJSON(wire)
	default:
		return r.spell(c.Type, wire)
	}
}

func (r *columnReader) structure(c *Column, message []byte) ref.Val {
	encoded := map[protowire.Number][]byte{}
	for len(message) > 0 {
		number, _, rest := cutField(message)
		encoded[number], message = append(encoded[number], message[:len(message)-len(rest)]...), rest
	}
	members, keys := map[ref.Val]ref.Val{}, []ref.Val(nil)
	for i := range c.Fields {
		f := &c.Fields[i]
		if member := r.read(f, encoded[f.Number]); !isNull(member) {
			members[types.String(f.Name)], keys = member, append(keys, types.String(f.Name))
		}
	}
	return orderedMap{types.NewRefValMap(types.DefaultTypeAdapter, members), types.NewRefValList(types.DefaultTypeAdapter, keys)}
}

// spell gives a DATE, DATETIME or TIME in ISO 8601, which sorts as the values do. CEL has no such types.
func (r *columnReader) spell(t value.Type, wire []byte) ref.Val {
	if r.civil == nil {
		r.civil = map[value.Type]*value.Parser{}
	}
	if r.civil[t] == nil {
		r.civil[t] = value.NewParser(value.Spec{Type: t})
	}
	quoted := r.civil[t].AppendJSON(nil, wire)
	return types.String(quoted[1 : len(quoted)-1])
}

// readJSON decodes a JSON column as the one member of an event.
func readJSON(text []byte) ref.Val {
	var tape decode.Tape
	if err := tape.ReadJSON(slices.Concat([]byte(`{"":`), text, []byte("}"))); err != nil {
		return types.WrapErr(err)
	}
	return (&document{tape: &tape}).value(1)
}
