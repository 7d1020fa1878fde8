package proto

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/value"
)

// setNumber gives c its field number, and works out once what encoding it takes.
func (c *Column) setNumber(number protowire.Number) {
	c.Number, c.hasLength = number, c.Type.Wire() == protowire.BytesType
	c.tag = protowire.AppendTag(nil, number, c.Type.Wire())
}

func (c *Column) appendTag(dst []byte) []byte {
	if len(c.tag) == 1 { // the usual case, which saves the call of a copy
		return append(dst, c.tag[0])
	}
	return append(dst, c.tag...)
}

// appendWire appends c as a field with this value.
func (c *Column) appendWire(dst, wire []byte) []byte {
	if c.hasLength {
		return append(binary.AppendUvarint(c.appendTag(dst), uint64(len(wire))), wire...)
	}
	return append(c.appendTag(dst), wire...)
}

func (c *Column) appendInt(dst []byte, n int64) []byte {
	return protowire.AppendVarint(c.appendTag(dst), uint64(n))
}

// begin starts c as a field whose length is not known yet. Its content follows from start on, and end finishes it.
func (c *Column) begin(dst []byte) (out []byte, start int) {
	dst = c.appendTag(dst)
	if c.hasLength {
		dst = append(dst, 0)
	}
	return dst, len(dst)
}

func (c *Column) end(dst []byte, start int) []byte {
	if !c.hasLength {
		return dst
	}
	return setLength(dst, start)
}

// setLength puts the length of dst[start:] in place of the byte before it.
func setLength(dst []byte, start int) []byte {
	size := len(dst) - start
	if size < 0x80 {
		dst[start-1] = byte(size)
		return dst
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start-1, start, length[:binary.PutUvarint(length[:], uint64(size))]...)
}

// next cuts the first field off a message of c's fields. Such messages are nestd's own, so they are well formed.
func (c *Column) next(message []byte) (field *Column, wire, rest []byte) {
	tag, start := uint64(message[0]), 1
	if tag >= 0x80 {
		tag, start = protowire.ConsumeVarint(message)
	}
	end := start + 8
	switch protowire.Type(tag & 7) {
	case protowire.VarintType:
		for end = start + 1; message[end-1] >= 0x80; end++ {
		}
	case protowire.BytesType:
		size, prefix := uint64(message[start]), 1
		if size >= 0x80 {
			size, prefix = protowire.ConsumeVarint(message[start:])
		}
		start += prefix
		end = start + int(size)
	}
	return c.byNumber[tag>>3], message[start:end], message[end:]
}

// appendValues appends the wire of each value at the end of a path that starts among c's fields.
func (c *Column) appendValues(values [][]byte, message []byte, path ColumnPath) [][]byte {
	for len(message) > 0 {
		field, wire, rest := c.next(message)
		message = rest
		switch {
		case field != path[0]:
			continue
		case len(path) == 1:
			values = append(values, wire)
		default:
			values = field.appendValues(values, wire, path[1:])
		}
		if !field.Repeated {
			break
		}
	}
	return values
}

// Find gives the wire of one of c's fields in a message that nestd encoded; of a list, its first element.
func (c *Column) Find(message []byte, field *Column) (wire []byte, found bool) {
	for len(message) > 0 {
		column, wire, rest := c.next(message)
		if column == field {
			return wire, true
		}
		message = rest
	}
	return nil, false
}

// logicalBytes is what BigQuery bills for a message of c's fields, and how much of that is ids and times
// that nestd added.
func (c *Column) logicalBytes(message []byte) (total, added int) {
	for len(message) > 0 {
		field, wire, rest := c.next(message)
		message = rest
		if field.IsStruct() {
			inner, innerAdded := field.logicalBytes(wire)
			total, added = total+inner, added+innerAdded
			continue
		}
		size := field.Type.LogicalBytes(wire)
		total += size
		if field.Field == nil && field.Type != value.JSON && field.IsOwn() {
			added += size
		}
	}
	return total, added
}
