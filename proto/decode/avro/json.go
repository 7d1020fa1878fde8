package avro

import (
	"bytes"
	"strconv"
	"strings"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// ReadJSON fills an empty tape from an object in Avro's JSON encoding. A union's value may also be bare.
// A value that does not fit its type, or that the schema lacks, is kept as it is: its column judges it.
func (s *Schema) ReadJSON(t, object *decode.Tape) *decode.Error {
	jsonReader{t, object}.read(s.root, nil, 0)
	if t.Items[0].Kind != value.KindObject {
		return decode.Misfit("the datum is not a record").Explain("Avro JSON", s.root.name)
	}
	return nil
}

// jsonReader copies parsed JSON to a tape, giving each value its type.
type jsonReader struct{ tape, from *decode.Tape }

func (r jsonReader) read(n *node, key []byte, i int32) {
	if n.kind == kindUnion {
		n, i = r.branch(n, i)
	}
	t, kind := r.tape, r.from.Items[i].Kind
	switch {
	case kind == value.KindNull:
		addNull(t, key)
	case n.jsonKind() != kind:
		t.Copy(key, r.from, i)
	case kind == value.KindObject || kind == value.KindArray:
		r.readContents(n, key, i)
	case !r.readScalar(n, key, r.from.Text(i)):
		t.Add(key, kind, r.from.Text(i))
	}
}

func (r jsonReader) readContents(n *node, key []byte, parent int32) {
	items := r.from.Items
	at, next := r.tape.Begin(key, items[parent].Kind), 0
	for i := parent + 1; i < items[parent].End; i = items[i].End {
		key, typ := items[i].Key, n.element
		if n.kind == kindRecord {
			known := next < len(n.fields) && bytes.Equal(n.fields[next].key, key) // most encoders keep the order
			if !known {
				next, known = n.index[string(key)]
			}
			if !known {
				r.tape.Copy(key, r.from, i)
				continue
			}
			typ = n.fields[next].typ
			next++
		}
		r.read(typ, key, i)
	}
	r.tape.Finish(at)
}

// readScalar appends a value whose type says more than its text does, and reports whether it did.
func (r jsonReader) readScalar(n *node, key, text []byte) bool {
	t := r.tape
	switch {
	case n.kind == kindEnum:
		number, ok := n.index[string(text)]
		if ok {
			t.AddEnum(key, text, int64(number))
		}
		return ok
	case n.kind == kindBytes || n.kind == kindFixed:
		raw := t.Spare()
		for _, c := range string(text) { // a code point for each byte
			if c > 0xff {
				return false
			}
			raw = append(raw, byte(c))
		}
		n.addBytes(t, key, t.Keep(raw))
		return true
	case (n.kind == kindInt || n.kind == kindLong) && n.logical.as != 0:
		v, err := strconv.ParseInt(string(text), 10, 64)
		if err == nil {
			n.addInteger(t, key, v)
		}
		return err == nil
	}
	return false
}

// branch gives a union's branch and the item that holds its value. For a bare value, that is the first branch that
// JSON spells in the same way.
func (r jsonReader) branch(union *node, i int32) (*node, int32) {
	items := r.from.Items
	if items[i].Kind == value.KindObject && items[i].End > i+1 && items[i+1].End == items[i].End {
		if b := union.tagged(items[i+1].Key); b != nil {
			return b, i + 1
		}
	}
	for _, b := range union.branches {
		if b.jsonKind() == items[i].Kind {
			return b, i
		}
	}
	return union, i
}

// tagged finds the branch that a wrapper names. Encoders also write a name without its namespace, or a type with its
// logical type, as in long.timestamp-micros.
func (n *node) tagged(tag []byte) *node {
	for _, b := range n.branches {
		if b.name == string(tag) {
			return b
		}
	}
	underlying, _, isLogical := strings.Cut(string(tag), ".")
	for _, b := range n.branches {
		if b.name[strings.LastIndexByte(b.name, '.')+1:] == string(tag) || isLogical && b.logical.as != 0 && kindNames[b.kind] == underlying {
			return b
		}
	}
	return nil
}

func (n *node) jsonKind() value.Kind {
	switch n.kind {
	case kindBoolean:
		return value.KindBool
	case kindInt, kindLong, kindFloat, kindDouble:
		return value.KindNumber
	case kindBytes, kindString, kindFixed, kindEnum:
		return value.KindString
	case kindRecord, kindMap:
		return value.KindObject
	case kindArray:
		return value.KindArray
	default:
		return value.KindNull
	}
}
