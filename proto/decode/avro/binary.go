package avro

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// ReadBinary fills an empty tape from data, which must be exactly one datum.
func (s *Schema) ReadBinary(t *decode.Tape, data []byte) *decode.Error {
	rest, err := s.ReadDatum(t, data)
	if err == nil && len(rest) > 0 {
		return decode.Misfit("more bytes follow the datum").Explain("binary Avro", s.root.name)
	}
	return err
}

// ReadDatum fills an empty tape from the first datum of data, and gives the bytes that follow it.
func (s *Schema) ReadDatum(t *decode.Tape, data []byte) (rest []byte, err *decode.Error) {
	r := binaryReader{tape: t, data: data}
	mismatch := r.read(s.root, nil, 0)
	if mismatch == nil && t.Items[0].Kind != value.KindObject {
		mismatch = decode.Misfit("the datum is not a record")
	}
	return data[r.at:], mismatch.Explain("binary Avro", s.root.name)
}

// binaryReader walks one datum.
type binaryReader struct {
	tape *decode.Tape
	data []byte
	at   int
}

func cutShort() *decode.Mismatch { return decode.Misfit("the data ends early, or a length is wrong") }

func (r *binaryReader) long() (v int64, ok bool) {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		b := int64(r.data[r.at])
		r.at++
		return b>>1 ^ -(b & 1), true
	}
	v, n := binary.Varint(r.data[r.at:])
	r.at += max(n, 0)
	return v, n > 0
}

func (r *binaryReader) take(n int64) (b []byte, ok bool) {
	if uint64(n) > uint64(len(r.data)-r.at) {
		return nil, false
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at], true
}

func (r *binaryReader) bytes() (b []byte, ok bool) {
	n, ok := r.long()
	if !ok {
		return nil, false
	}
	return r.take(n)
}

func (r *binaryReader) text() ([]byte, *decode.Mismatch) {
	switch b, ok := r.bytes(); {
	case !ok:
		return nil, cutShort()
	case !utf8.Valid(b):
		return nil, decode.Misfit("a string is not UTF-8")
	default:
		return b, nil
	}
}

// read appends a value that is inside depth records, arrays and maps.
func (r *binaryReader) read(n *node, key []byte, depth int) *decode.Mismatch {
	t := r.tape
	if n.kind == kindUnion {
		i, ok := r.long()
		if !ok {
			return cutShort()
		}
		if uint64(i) >= uint64(len(n.branches)) {
			return decode.Misfit("a union has no such branch")
		}
		n = n.branches[i]
	}
	switch n.kind {
	case kindNull:
		addNull(t, key)
	case kindString:
		text, mismatch := r.text()
		if mismatch != nil {
			return mismatch
		}
		if n.logical.as != value.JSON || !t.AddJSON(key, text, depth) {
			t.Add(key, value.KindString, text)
		}
	case kindDouble:
		b, ok := r.take(8)
		if !ok {
			return cutShort()
		}
		t.AddDouble(key, math.Float64frombits(binary.LittleEndian.Uint64(b)))
	case kindInt, kindLong, kindEnum:
		return r.readInteger(n, key)
	case kindRecord, kindArray, kindMap:
		if depth >= decode.MaxDepth {
			return decode.Exceeded(decode.ErrTooDeep)
		}
		if n.kind == kindRecord {
			return r.readRecord(n, key, depth+1)
		}
		return r.readBlocks(n, key, depth+1)
	default:
		return r.readSized(n, key)
	}
	return nil
}

// addNull appends a null, which is Avro's only way to leave a value out.
func addNull(t *decode.Tape, key []byte) {
	t.Add(key, value.KindNull, nil)
	t.Items[t.Len()-1].Implied = true
}

func (r *binaryReader) readInteger(n *node, key []byte) *decode.Mismatch {
	switch v, ok := r.long(); {
	case !ok:
		return cutShort()
	case n.kind == kindInt && v != int64(int32(v)):
		return decode.Misfit("an int has more than 32 bits")
	case n.kind != kindEnum:
		n.addInteger(r.tape, key, v)
	case uint64(v) >= uint64(len(n.symbols)):
		return decode.Misfit("an enum has no such symbol")
	default:
		r.tape.AddEnum(key, n.symbols[v], v)
	}
	return nil
}

// readSized reads a boolean, a float, a bytes or a fixed.
func (r *binaryReader) readSized(n *node, key []byte) *decode.Mismatch {
	var b []byte
	var ok bool
	switch n.kind {
	case kindBoolean:
		b, ok = r.take(1)
	case kindFloat:
		b, ok = r.take(4)
	case kindFixed:
		b, ok = r.take(int64(n.size))
	default:
		b, ok = r.bytes()
	}
	switch {
	case !ok:
		return cutShort()
	case n.kind == kindBoolean && b[0] > 1:
		return decode.Misfit("a boolean is neither 0 nor 1")
	case n.kind == kindBoolean:
		r.tape.AddBool(key, b[0] == 1)
	case n.kind == kindFloat:
		r.tape.AddFloat(key, math.Float32frombits(binary.LittleEndian.Uint32(b)))
	default:
		n.addBytes(r.tape, key, b)
	}
	return nil
}

func (r *binaryReader) readRecord(n *node, key []byte, depth int) *decode.Mismatch {
	at := r.tape.Begin(key, value.KindObject)
	for i := range n.fields {
		f := &n.fields[i]
		if r.tape.Full() {
			return decode.Exceeded(decode.ErrTooManyValues)
		}
		if mismatch := r.read(f.typ, f.key, depth); mismatch != nil {
			return mismatch.In(f.key)
		}
	}
	r.tape.Finish(at)
	return nil
}

// readBlocks reads an array or a map.
func (r *binaryReader) readBlocks(n *node, key []byte, depth int) *decode.Mismatch {
	t, kind := r.tape, value.KindArray
	if n.kind == kindMap {
		kind = value.KindObject
	}
	at := t.Begin(key, kind)
	for {
		count, ok := r.long()
		if ok && count < 0 { // the block's size follows
			count = -count
			_, ok = r.long()
		}
		switch {
		case !ok:
			return cutShort()
		case count == 0 && n.kind == kindMap:
			t.FinishMap(at)
			return nil
		case count == 0:
			t.Finish(at)
			return nil
		case uint64(count) > decode.MaxValues: // items may take no bytes, so the data's length is no bound
			return decode.Exceeded(decode.ErrTooManyValues)
		}
		for range count {
			if mismatch := r.readItem(n, depth); mismatch != nil {
				return mismatch
			}
		}
	}
}

func (r *binaryReader) readItem(n *node, depth int) (mismatch *decode.Mismatch) {
	if r.tape.Full() {
		return decode.Exceeded(decode.ErrTooManyValues)
	}
	var key []byte
	if n.kind == kindMap {
		key, mismatch = r.text()
		if mismatch != nil {
			return mismatch
		}
	}
	return r.read(n.element, key, depth)
}
