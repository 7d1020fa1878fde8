package protobuf

import (
	"bytes"
	"encoding/base64"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// ReadJSON fills an empty tape from an object in Protobuf's JSON encoding, under the definition's own field names.
// A value that does not fit its type, or that the definition lacks, is kept as it is: its column judges it.
func (s *Schema) ReadJSON(t, object *decode.Tape) *decode.Error {
	jsonReader{t, object}.readMessage(s.root, nil, 0)
	if len(t.Items) > decode.MaxValues+1 {
		return decode.ErrTooManyValues
	}
	return nil
}

// jsonReader copies parsed JSON to a tape, giving each value its name and type.
type jsonReader struct{ tape, from *decode.Tape }

func (r jsonReader) readMessage(m *message, key []byte, i int32) {
	switch {
	case m.shape == shapeObject && r.from.Items[i].Kind == value.KindObject && m.name != "google.protobuf.Any":
		r.readObject(m, key, i)
	case m.isWrapper():
		r.readValue(&m.fields[0], key, i)
	default:
		r.tape.Copy(key, r.from, i)
	}
}

// isWrapper reports whether m is a type such as Int64Value, which gives presence to a scalar.
func (m *message) isWrapper() bool { return m.shape == shapeUnwrapped && m.fields[0].implicit }

func (r jsonReader) readObject(m *message, key []byte, object int32) {
	t, items := r.tape, r.from.Items
	var few [64]bool
	sent := append(few[:0], make([]bool, len(m.fields))...)
	at, next := t.Begin(key, value.KindObject), 0
	for i := object + 1; i < items[object].End; i = items[i].End {
		known := next < len(m.fields) && m.fields[next].jsonKey == string(items[i].Key) // most encoders keep the order
		if !known {
			next, known = m.byName[string(items[i].Key)]
		}
		if !known {
			t.Copy(items[i].Key, r.from, i)
			continue
		}
		if f := &m.fields[next]; !f.implicit || items[i].Kind != value.KindNull {
			r.readField(f, i)
			sent[next] = true
		}
		next++
	}
	// Zeros are the only values that the JSON's own limit does not bound.
	for slot := 0; m.checksAbsence && slot < len(m.fields) && len(t.Items) <= decode.MaxValues+1; slot++ {
		if f := &m.fields[slot]; f.implicit && !sent[slot] {
			f.addImplied(t)
		}
	}
	t.Finish(at)
}

func (r jsonReader) readField(f *field, parent int32) {
	items := r.from.Items
	kind, element := items[parent].Kind, f
	switch {
	case f.isMap && kind == value.KindObject:
		element = &f.message.fields[1]
	case !f.isList || kind != value.KindArray:
		r.readValue(f, f.key, parent)
		return
	}
	at := r.tape.Begin(f.key, kind)
	for i := parent + 1; i < items[parent].End; i = items[i].End {
		r.readValue(element, items[i].Key, i)
	}
	r.tape.Finish(at)
}

func (r jsonReader) readValue(f *field, key []byte, i int32) {
	switch kind := r.from.Items[i].Kind; {
	case f.message != nil:
		r.readMessage(f.message, key, i)
	case f.enum != nil && (kind == value.KindString || kind == value.KindNumber) && r.readEnum(f.enum, key, r.from.Text(i)):
	case f.enum == nil && kind == value.KindString && r.readQuoted(f, key, r.from.Text(i)):
	default:
		r.tape.Copy(key, r.from, i)
	}
}

// readEnum appends an enum from its name or its number, and reports whether text is one of those.
func (r jsonReader) readEnum(e *enum, key, text []byte) bool {
	number, ok := e.numbers[string(text)]
	if !ok {
		parsed, err := strconv.ParseInt(string(text), 10, 32)
		number, ok = int32(parsed), err == nil
	}
	if ok {
		e.add(r.tape, key, number)
	}
	return ok
}

// readQuoted appends the bytes or the number that a string stands for, and reports whether it stands for one.
func (r jsonReader) readQuoted(f *field, key, text []byte) bool {
	t := r.tape
	switch f.kind {
	case protoreflect.StringKind, protoreflect.BoolKind:
		return false
	case protoreflect.BytesKind:
		alphabet := base64.RawStdEncoding
		if bytes.ContainsAny(text, "-_") {
			alphabet = base64.RawURLEncoding
		}
		raw, err := alphabet.AppendDecode(t.Spare(), bytes.TrimRight(text, "="))
		if err == nil {
			t.AddBytes(key, t.Keep(raw))
		}
		return err == nil
	default:
		return len(text) > 0 && (text[0] == '-' || text[0]-'0' < 10) && t.AddJSON(key, text, 0)
	}
}
