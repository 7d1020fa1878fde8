package decode

import (
	"context"
	"maps"

	"github.com/go-faster/jx"
)

// Options says what a Decoder needs to know beyond the messages themselves.
type Options struct {
	// Events is the path of the list in an envelope, or nil if there are no envelopes.
	Events []string
	// Schema reads the messages that name no topic schema. If it is nil, they are JSON.
	Schema Schema
	// Revisions finds the topic schemas that messages name. It may be nil.
	Revisions Revisions
}

// Schema reads the messages of one Avro or Protobuf definition. It is safe for concurrent use.
type Schema interface {
	// ReadBinary fills an empty tape from one datum in the binary encoding.
	ReadBinary(t *Tape, data []byte) *Error
	// ReadJSON fills an empty tape from an object in the format's JSON encoding.
	ReadJSON(t, object *Tape) *Error
}

// Revisions finds the revisions of a topic's schema. It is safe for concurrent use.
type Revisions interface {
	// Find returns an *Error if no message that names this revision can be read. Any other error is an outage.
	Find(ctx context.Context, name, revision string) (Schema, error)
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
	event    Event
	splitter splitter
	started  bool
	position int
}

// New returns a Decoder that has no message yet.
func New(options Options) *Decoder { return &Decoder{options: options} }

// Open starts on a message, which must not change until Next has returned nil. It fails only when the message's
// schema cannot be fetched. That is an outage: the message must be opened again later, and not be acked.
func (d *Decoder) Open(_ context.Context, m *Message) error {
	d.message, d.started, d.position = m, false, m.Position
	return nil
}

// Next gives the message's next event, which is valid until the next call, or nil at the message's end.
func (d *Decoder) Next() *Event {
	e := &d.event
	var p part
	var ok bool
	if d.started {
		p, ok = d.splitter.next(&e.Tape)
	} else {
		p, ok = d.splitter.first(&e.Tape, d.message.Data)
		if p.text == nil || len(p.text) == len(trim(d.message.Data)) {
			p.text = d.message.Data
		}
	}
	d.started = true
	if !ok {
		return nil
	}
	e.Source, e.Err, e.Position = p.text, p.err, d.position
	d.position++
	return e
}

// DeadLetter gives the data and attributes with which the current event replays to the same values. It leaves out the
// items that omit reports true for, and shows changes to the tape. With a nil omit, it gives the Source if there is one.
func (d *Decoder) DeadLetter(omit func(int32) bool) (data []byte, attributes map[string]string) {
	e := &d.event
	if e.Err != nil || omit == nil && e.Source != nil {
		return e.Source, d.message.Attributes
	}
	w := jsonWriter{jx.Writer{}, &e.Tape, omit, e.Source == nil}
	w.write(0)
	if !w.tagged {
		return w.Buf, d.message.Attributes
	}
	attributes = map[string]string{DecodedAttribute: "true"}
	maps.Copy(attributes, d.message.Attributes)
	return w.Buf, attributes
}
