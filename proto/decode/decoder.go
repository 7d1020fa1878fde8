package decode

import (
	"maps"

	"github.com/go-faster/jx"
)

// Options says what a Decoder needs to know beyond the messages themselves.
type Options struct {
	// Events is the path of the list in an envelope, or nil if there are no envelopes.
	Events []string
	// Schema reads the messages that have no topic schema. If it is nil, they are JSON.
	Schema Schema
	// Revisions finds the topic's schema. It may be nil.
	Revisions Revisions
}

func (o *Options) schemaOf(m *Message) Schema {
	if o.Revisions != nil {
		if schema := o.Revisions.Find(m); schema != nil {
			return schema
		}
	}
	return o.Schema
}

// Event is one event of a message, or a part of a message that cannot be decoded.
type Event struct {
	Tape
	Position int    // in the message, counted from Message.Position
	Err      *Error // if it is not nil, the tape means nothing
	// Source is the bytes that the event was read from. It is nil if they would not give the event by themselves.
	Source []byte
}

// Decoder yields the events of a message one at a time. It is for one goroutine.
type Decoder struct {
	options  Options
	message  *Message
	reader   reader
	envelope envelope
	unwrap   bool // the message may hold envelopes
	event    Event
	events   int // yielded from the message so far
}

// New returns a Decoder that has no message yet.
func New(options Options) *Decoder {
	return &Decoder{options: options, envelope: envelope{path: options.Events}}
}

// Open starts on a message, which must not change until Next has returned nil.
func (d *Decoder) Open(m *Message) {
	f := format{schema: d.options.Schema}
	d.unwrap = len(d.options.Events) > 0
	if decoded := m.Attributes[DecodedAttribute]; decoded != "" {
		f = format{tagged: true}
		d.unwrap = d.unwrap && decoded == decodedMessage
	} else if m.Attributes[SchemaRevisionAttribute] != "" {
		f.schema, f.encoding = d.options.schemaOf(m), m.Attributes[SchemaEncodingAttribute]
	}
	d.message, d.events = m, 0
	d.envelope.next, d.envelope.end, d.envelope.expanded = 0, 0, 0
	d.reader.open(m, f)
}

// Next gives the message's next event, which is valid until the next call, or nil at the message's end.
func (d *Decoder) Next() *Event {
	e := &d.event
	p, ok := d.nextPart(&e.Tape)
	if !ok {
		d.release()
		return nil
	}
	e.Source, e.Err, e.Position = p.text, p.err, d.message.Position+d.events
	if p.err == nil && d.reader.typed() {
		e.Source = nil // its schema may be gone by the time of a replay
	}
	d.events++
	return e
}

func (d *Decoder) nextPart(t *Tape) (part, bool) {
	for !d.envelope.more() {
		p, ok := d.reader.next(t)
		if !ok || p.err != nil || !d.unwrap {
			return p, ok
		}
		list := d.envelope.findList(t)
		if list == 0 {
			return p, true
		}
		p.err = d.envelope.open(t, list, MaxMessageEvents-d.events)
		if p.err != nil {
			return p, true
		}
	}
	return d.envelope.take(t), true
}

// release lets go of a huge message's memory, since the next message may be long in coming.
func (d *Decoder) release() {
	const keepBytes = 4 << 20
	if cap(d.reader.expander.buffer) > keepBytes || d.event.huge() || d.envelope.whole.huge() || d.reader.object.huge() {
		*d = *New(d.options)
	}
}

// DeadLetter gives the data and attributes with which the current event replays to the same values. It leaves out the
// items that omit reports true for, and shows changes to the tape. With a nil omit, it gives the Source if there is one.
func (d *Decoder) DeadLetter(omit func(int32) bool) (data []byte, attributes map[string]string) {
	e := &d.event
	if e.Err != nil || omit == nil && e.Source != nil {
		return e.Source, d.message.Attributes
	}
	w := jsonWriter{jx.Writer{}, &e.Tape, omit, d.reader.typed() || d.unwrap && d.envelope.findList(&e.Tape) != 0}
	w.write(0)
	if !w.tagged {
		return w.Buf, d.message.Attributes
	}
	return w.Buf, withAttribute(d.message.Attributes, DecodedAttribute, DecodedEvent)
}

// Detach gives a message that needs no schema, and has the same events as m has under this one.
// If m cannot be decoded, it gives the reason.
func Detach(m Message, schema Schema) (Message, *Error) {
	var r reader
	var t Tape
	r.open(&m, format{schema: schema, encoding: m.Attributes[SchemaEncodingAttribute]})
	w := jsonWriter{jx.Writer{}, &t, nil, true}
	for p, ok := r.next(&t); ok; p, ok = r.next(&t) {
		if p.err != nil {
			return m, p.err
		}
		w.write(0)
		w.RawStr("\n")
	}
	m.Data, m.Attributes = w.Buf, withAttribute(m.Attributes, DecodedAttribute, decodedMessage)
	return m, nil
}

// Readable gives a dead letter's data as people would read it: expanded if it is compressed, and without tags.
func Readable(data []byte, attributes map[string]string) []byte {
	var x expander
	if expanded, err := x.expand(data); err == nil {
		data = expanded
	}
	var tagged, plain Tape
	if attributes[DecodedAttribute] == "" || tagged.ReadJSON(data) != nil {
		return data
	}
	untag(&plain, nil, &tagged, 0)
	return plain.AppendJSON(nil, 0, nil)
}

func withAttribute(attributes map[string]string, name, text string) map[string]string {
	out := make(map[string]string, len(attributes)+1)
	maps.Copy(out, attributes)
	out[name] = text
	return out
}
