package protobuf

import (
	"strconv"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// ReadBinary fills an empty tape from one message. A field that the definition lacks is kept under its number.
func (s *Schema) ReadBinary(t *decode.Tape, data []byte) *decode.Error {
	r := readers.Get().(*binaryReader)
	r.tape, r.data = t, data
	r.stack = append(r.stack[:0], occurrence{bits: spanBits(0, len(data))})
	mismatch := r.readMessage(s.root, nil, r.stack, 0)
	if mismatch == nil && t.Items[0].Kind != value.KindObject {
		mismatch = decode.Misfit("the message has no fields of its own")
	}
	r.tape, r.data = nil, nil
	readers.Put(r)
	return mismatch.Explain("binary Protobuf", s.root.name)
}

var readers = sync.Pool{New: func() any { return new(binaryReader) }}

// binaryReader puts the values of one datum on a tape. Each depth counts the objects and lists around a value.
type binaryReader struct {
	scanner
	tape *decode.Tape
}

func (r *binaryReader) readMessage(m *message, key []byte, pieces []occurrence, depth int) *decode.Mismatch {
	base := len(r.stack)
	found, mismatch := r.scan(m, pieces)
	switch {
	case mismatch != nil:
	case m.shape == shapeObject:
		mismatch = r.readObject(m, key, found, depth+1)
	default:
		mismatch = r.readWellKnown(m, key, found, depth)
	}
	r.stack = r.stack[:base]
	return mismatch
}

func (r *binaryReader) readObject(m *message, key []byte, found []occurrence, depth int) *decode.Mismatch {
	if depth > decode.MaxDepth {
		return decode.Exceeded(decode.ErrTooDeep)
	}
	t := r.tape
	at := t.Begin(key, value.KindObject)
	for slot := 0; slot < len(m.fields) && (len(found) > 0 || m.checksAbsence); slot++ {
		var own []occurrence
		own, found = cutSlot(found, slot)
		switch f := &m.fields[slot]; {
		case len(own) > 0:
			if mismatch := r.readField(f, f.key, own, depth); mismatch != nil {
				return mismatch.In(f.key)
			}
		case f.implicit:
			f.addImplied(t)
		case f.required:
			return decode.Misfit("a required value is missing").In(f.key)
		}
	}
	for len(found) > 0 {
		var own []occurrence
		own, found = cutSlot(found, int(found[0].slot))
		r.readUnknown(int(own[0].slot)-len(m.fields), own)
	}
	t.Finish(at)
	return r.checkCount()
}

func (r *binaryReader) checkCount() *decode.Mismatch {
	if len(r.tape.Items) > decode.MaxValues+1 {
		return decode.Exceeded(decode.ErrTooManyValues)
	}
	return nil
}

// readField appends a field's value from all of its occurrences. With none, that is its zero value.
func (r *binaryReader) readField(f *field, key []byte, own []occurrence, depth int) *decode.Mismatch {
	switch {
	case (f.isList || f.isMap) && depth >= decode.MaxDepth:
		return decode.Exceeded(decode.ErrTooDeep)
	case f.isList:
		return r.readList(f, key, own, depth+1)
	case f.isMap:
		return r.readMap(f.message, key, own, depth+1)
	}
	return r.readValue(f, key, own, depth)
}

// readValue appends one value. Several occurrences of a message are merged, and of a scalar the last one counts.
func (r *binaryReader) readValue(f *field, key []byte, own []occurrence, depth int) *decode.Mismatch {
	switch t := r.tape; {
	case f.message != nil:
		return r.readMessage(f.message, key, own, depth)
	case len(own) == 0:
		f.addZero(t, key)
	case f.wire != protowire.BytesType:
		f.addNumber(t, key, own[len(own)-1].bits)
	case f.kind == protoreflect.BytesKind:
		t.AddBytes(key, r.bytes(own[len(own)-1]))
	default:
		text := r.bytes(own[len(own)-1])
		if !utf8.Valid(text) {
			return decode.Misfit("a string is not UTF-8")
		}
		t.Add(key, value.KindString, text)
	}
	return nil
}

func (r *binaryReader) bytes(o occurrence) []byte {
	start, end := o.span()
	return r.data[start:end]
}

func (r *binaryReader) readList(f *field, key []byte, own []occurrence, depth int) (mismatch *decode.Mismatch) {
	at := r.tape.Begin(key, value.KindArray)
	for i := 0; i < len(own) && mismatch == nil; i++ {
		if f.isPacked(own[i].wire()) {
			mismatch = r.readPacked(f, own[i])
		} else {
			mismatch = r.readValue(f, nil, own[i:i+1], depth)
		}
		if mismatch == nil {
			mismatch = r.checkCount()
		}
	}
	r.tape.Finish(at)
	return mismatch
}

func (r *binaryReader) readPacked(f *field, o occurrence) *decode.Mismatch {
	for at, end := o.span(); at < end; {
		var bits uint64
		bits, at = r.value(0, f.wire, at, end)
		switch {
		case at < 0:
			return malformed()
		case r.tape.Full():
			return decode.Exceeded(decode.ErrTooManyValues)
		}
		f.addNumber(r.tape, nil, bits)
	}
	return nil
}

func (r *binaryReader) readMap(entry *message, key []byte, own []occurrence, depth int) *decode.Mismatch {
	at := r.tape.Begin(key, value.KindObject)
	for i := range own {
		if mismatch := r.readEntry(entry, own[i:i+1], depth); mismatch != nil {
			return mismatch
		}
	}
	r.tape.FinishMap(at)
	return nil
}

func (r *binaryReader) readEntry(entry *message, piece []occurrence, depth int) *decode.Mismatch {
	t, base := r.tape, len(r.stack)
	defer func() { r.stack = r.stack[:base] }()
	found, mismatch := r.scan(entry, piece)
	if mismatch != nil {
		return mismatch
	}
	keys, found := cutSlot(found, 0)
	values, _ := cutSlot(found, 1)
	if mismatch := r.readValue(&entry.fields[0], nil, keys, depth); mismatch != nil {
		return mismatch
	}
	key := t.Text(t.Len() - 1)
	t.Items = t.Items[:t.Len()-1]
	if mismatch := r.readValue(&entry.fields[1], key, values, depth); mismatch != nil {
		return mismatch
	}
	return r.checkCount()
}

// readUnknown appends a field that has no definition, as unsigned numbers or bytes: a list if it occurs more than once.
func (r *binaryReader) readUnknown(number int, own []occurrence) {
	t := r.tape
	key := t.Keep(strconv.AppendInt(t.Spare(), int64(number), 10))
	if len(own) > 1 {
		defer t.Finish(t.Begin(key, value.KindArray))
		key = nil
	}
	for _, o := range own {
		if o.wire() == protowire.BytesType || o.wire() == protowire.StartGroupType {
			t.AddBytes(key, r.bytes(o))
		} else {
			addUnsigned(t, key, o.bits)
		}
	}
}
