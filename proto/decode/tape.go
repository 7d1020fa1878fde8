package decode

import (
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
	texts []byte  // texts that the message does not hold as they are
	order []int32 // scratch for sorting members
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

// AppendJSON appends item i as JSON, in document order. It leaves out the members that omit, which may be nil,
// reports true for.
func (t *Tape) AppendJSON(dst []byte, i int32, omit func(int32) bool) []byte {
	w := jsonWriter{jx.Writer{Buf: dst}, t, omit, false}
	w.write(i)
	return w.Buf
}
