package decode

import (
	"math"

	"github.com/go-faster/jx"

	"nestd/proto/value"
)

// Item is one value of an event. An object's members and a list's elements follow it on the tape.
type Item struct {
	Key []byte // its name in the enclosing object

	text []byte
	bits uint64

	End  int32      // the index after everything that it holds
	Kind value.Kind // as JSON would spell it: times, enums and bytes are strings
	form value.Form
	// Implied says that the message left the value out, and its schema gives it: a proto3 zero, or an Avro null.
	// A column reads it like any other, but it is not worth keeping as a leftover.
	Implied bool
	Mark    uint8 // for the tape's reader; 0 at first
}

// Blank reports whether a scalar's text is empty.
func (it *Item) Blank() bool {
	return len(it.text) == 0 && (it.form == value.FormText || it.form == value.FormBytes)
}

// Typed gives a scalar as it is held, which for JSON is always as text.
func (it *Item) Typed() value.Typed { return value.Typed{Form: it.form, Bits: it.bits, Bytes: it.text} }

// Tape is one event's values in document order. Index 0 is the event itself, so 0 can also stand for "absent".
// Its texts point into the message, and are valid until the next event is read.
type Tape struct {
	Items []Item
	texts []byte // texts that the message does not hold as they are
}

// Reset empties the tape, and lets go of a huge event's memory.
func (t *Tape) Reset() {
	if t.huge() {
		*t = Tape{}
	}
	t.Items, t.texts = t.Items[:0], t.texts[:0]
}

func (t *Tape) huge() bool { return cap(t.Items) > 1<<16 || cap(t.texts) > 1<<20 }

// Text gives the text of scalar i: a string's content, or another value's JSON. It is empty for an object or a list.
func (t *Tape) Text(i int32) []byte {
	if it := &t.Items[i]; it.form == value.FormText {
		return it.text
	}
	return t.render(i)
}

func (t *Tape) render(i int32) []byte { return t.Keep(t.Items[i].Typed().AppendText(t.Spare())) }

// AppendWire appends scalar i as the parser's column stores it. Its results are those of Parser.Append.
func (t *Tape) AppendWire(dst []byte, i int32, p *value.Parser) ([]byte, error) {
	it := &t.Items[i]
	if it.form == value.FormText {
		return p.Append(dst, value.Token{Kind: it.Kind, Text: it.text})
	}
	if out, ok := p.AppendTyped(dst, it.Typed()); ok {
		return out, nil
	}
	return p.Append(dst, value.Token{Kind: it.Kind, Text: t.render(i)})
}

// Spare lends an empty buffer, in which to build a text for Keep.
func (t *Tape) Spare() []byte { return t.texts[len(t.texts):] }

// Keep gives a copy of text that lasts as long as the event.
func (t *Tape) Keep(text []byte) []byte {
	start := len(t.texts)
	t.texts = append(t.texts, text...)
	return t.texts[start:len(t.texts):len(t.texts)]
}

// SetString replaces item i, and all that it holds, by a copy of text.
func (t *Tape) SetString(i int32, text []byte) {
	it := &t.Items[i]
	it.Kind, it.form, it.text = value.KindString, value.FormText, t.Keep(text)
}

// Len counts the items, and so is the index of the next one.
func (t *Tape) Len() int32 { return int32(len(t.Items)) }

// Full reports whether the event has as many values as it may.
func (t *Tape) Full() bool { return len(t.Items) > MaxValues }

func (t *Tape) add(key []byte, kind value.Kind, form value.Form, bits uint64, text []byte) {
	// Filling the item in place is faster than copying one in.
	t.Items = append(t.Items, Item{})
	it := &t.Items[len(t.Items)-1]
	it.Key, it.text, it.bits, it.End, it.Kind, it.form = key, text, bits, int32(len(t.Items)), kind, form
}

// Add appends a scalar that has this text. It does not copy the key or the text.
func (t *Tape) Add(key []byte, kind value.Kind, text []byte) {
	t.add(key, kind, value.FormText, 0, text)
}

// Begin appends an object or a list, and gives its index for Finish. What is added until then is inside it.
func (t *Tape) Begin(key []byte, kind value.Kind) int32 {
	t.Add(key, kind, nil)
	return t.Len() - 1
}

// Finish ends the object or list at index i.
func (t *Tape) Finish(i int32) { t.Items[i].End = t.Len() }

var trueText, falseText = []byte("true"), []byte("false")

// AddBool appends a boolean.
func (t *Tape) AddBool(key []byte, v bool) {
	text := falseText
	if v {
		text = trueText
	}
	t.Add(key, value.KindBool, text)
}

// AddInt appends an integer.
func (t *Tape) AddInt(key []byte, v int64) {
	t.add(key, value.KindNumber, value.FormInt, uint64(v), nil)
}

var nanText, infinityText, minusInfinityText = []byte("NaN"), []byte("Infinity"), []byte("-Infinity")

// AddDouble appends a number, or the string that names a value for which JSON has no number.
func (t *Tape) AddDouble(key []byte, v float64) {
	switch {
	case math.Abs(v) <= math.MaxFloat64:
		t.add(key, value.KindNumber, value.FormDouble, math.Float64bits(v), nil)
	case v > 0:
		t.Add(key, value.KindString, infinityText)
	case v < 0:
		t.Add(key, value.KindString, minusInfinityText)
	default:
		t.Add(key, value.KindString, nanText)
	}
}

// AddBytes appends bytes that need not be text.
func (t *Tape) AddBytes(key, v []byte) { t.add(key, value.KindString, value.FormBytes, 0, v) }

// AddEnum appends a value that has both a name and a number.
func (t *Tape) AddEnum(key, name []byte, number int64) {
	t.add(key, value.KindString, value.FormEnum, uint64(number), name)
}

// AddTimestamp appends an instant, given in epoch microseconds.
func (t *Tape) AddTimestamp(key []byte, micros int64) {
	t.add(key, value.KindString, value.FormTimestamp, uint64(micros), nil)
}

// AddDate appends a date, given in epoch days.
func (t *Tape) AddDate(key []byte, days int32) {
	t.add(key, value.KindString, value.FormDate, uint64(days), nil)
}

// Copy appends item i of another tape, and all that it holds, under key. The texts stay in the other tape.
func (t *Tape) Copy(key []byte, from *Tape, i int32) {
	start := t.Len()
	t.Items = append(t.Items, from.Items[i:from.Items[i].End]...)
	t.Items[start].Key = key
	for n := range t.Items[start:] {
		t.Items[int(start)+n].End += start - i
	}
}

// AppendJSON appends item i as JSON, in document order. It leaves out the members that omit, which may be nil,
// reports true for.
func (t *Tape) AppendJSON(dst []byte, i int32, omit func(int32) bool) []byte {
	w := jsonWriter{jx.Writer{Buf: dst}, t, omit, false}
	w.write(i)
	return w.Buf
}
