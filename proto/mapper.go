package proto

import (
	"errors"
	"fmt"

	"nestd/proto/decode"
)

// MaxEventBytes is the most that an event may take once encoded, so that its row fits one append.
const MaxEventBytes = 9_000_000

var errTooLarge = &eventError{OverLimit, fmt.Sprintf("larger than %d bytes once encoded, which no row can hold; split it", MaxEventBytes)}

// Mapper turns each event of a message into an Event or a DeadLetter. It is for one goroutine.
// Its exported fields may be shared with other mappers, and must be set before the first message.
type Mapper struct {
	// Unmapped counts the fields that no column took.
	Unmapped *Tally
	// Coverage, if not nil, learns which columns and conditions the events use.
	Coverage *Coverage
	// Revisions, if not nil, finds the topic schemas that messages name.
	Revisions decode.Revisions

	layout  *Layout
	decoder *decode.Decoder
	event   event // the one at hand

	privacy    *privacy
	skip       *matcher
	header     *headerReader
	row        *levelEncoder
	leftovers  jsonWriter
	originals  *originals
	attributes *attributeKeeper

	record record
}

// NewMapper returns a mapper of events for the layout.
func (l *Layout) NewMapper() *Mapper {
	m := &Mapper{Unmapped: &Tally{}, layout: l, privacy: newPrivacy(l), attributes: newAttributeKeeper(l)}
	m.event = event{nulls: l.Pipeline.Nulls, root: &node{}}
	m.leftovers.event = &m.event
	fields := newFieldEncoder(l, &m.event)
	m.header = newHeaderReader(l, fields)
	m.row = newLevelEncoder(l.Level, fields)
	m.skip = newMatcher(l.Pipeline.Skip, fields)
	m.originals = newOriginals(l, &m.event)
	m.record.version = l.version
	return m
}

// Open starts on a message, which must not change until Next has returned false.
func (m *Mapper) Open(message *Message) {
	if hash := m.layout.Pipeline.Hash; hash != nil && hash.Key == nil {
		panic("a pipeline that was read from the state has no hash key, and must not be given messages")
	}
	if m.decoder == nil {
		m.decoder = decode.New(decode.Options{Events: m.layout.Pipeline.Events, Schema: m.layout.schema, Revisions: m.Revisions})
	}
	m.event.message = m.privacy.open(message)
	m.attributes.repeated = 0
	m.decoder.Open(m.event.message)
}

// Next adds the message's next event to the batch: as an Event, as a DeadLetter, or as skipped. It returns false,
// and adds nothing, at the message's end. The batch may be reset or exchanged between calls.
func (m *Mapper) Next(out *Batch) bool {
	decoded := m.decoder.Next()
	if decoded == nil {
		return false
	}
	if decoded.Err != nil {
		m.reject(out, decoded, Cause(decoded.Err.Cause), decoded.Err.Reason)
		return true
	}
	m.event.start(&decoded.Tape)
	m.privacy.apply(&m.event, 0)
	err := m.mapEvent(decoded.Position, out)
	if failure, ok := errors.AsType[*eventError](err); ok {
		m.reject(out, decoded, failure.cause, failure.reason)
	}
	return true
}

// Map adds all of a message's events to the batch.
func (m *Mapper) Map(message *Message, out *Batch) {
	m.Open(message)
	for m.Next(out) {
	}
}

var errNoEvent = errors.New("the message holds no event")

// Key gives the key columns of a message's first event, even if the rest of the event is bad.
func (m *Mapper) Key(message *Message) ([]byte, error) {
	m.Open(message)
	decoded := m.decoder.Next()
	if decoded == nil {
		return nil, errNoEvent
	} else if decoded.Err != nil {
		return nil, decoded.Err
	}
	m.event.start(&decoded.Tape)
	m.privacy.apply(&m.event, 0)
	if err := m.event.bind(m.event.root, 0); err != nil {
		return nil, err
	}
	return m.row.fields.appendFields(nil, m.row.keyFields)
}

// AppendWindowKey appends the Key of an entity's events of one day. entity is what Mapper.Key gives.
func (l *Layout) AppendWindowKey(dst, entity []byte, day int32) []byte {
	return l.Day.appendInt(append(dst, entity...), int64(day))
}

// mapEvent maps the event at hand. It adds nothing to the batch if it fails.
func (m *Mapper) mapEvent(position int, out *Batch) error {
	if err := m.event.bind(m.event.root, 0); err != nil {
		return err
	}
	if m.skip != nil {
		skipped, err := m.skip.matches()
		if skipped {
			out.Skipped++
			m.Coverage.recordSkip()
		}
		if skipped || err != nil {
			return err
		}
	}
	h, err := m.header.read(position, out.days)
	if err != nil {
		return err
	}
	extra, err := m.encodeColumns()
	if err != nil {
		return err
	}

	r := &m.record
	r.time, r.order = h.time, h.order
	r.origin = m.attributes.appendRead(appendOrigin(r.origin[:0], m.event.message, position), m.event.message)
	if m.originals.tagged {
		r.origin = appendAttribute(r.origin, decode.DecodedAttribute, decode.DecodedEvent)
	}
	dst := m.layout.AppendWindowKey(out.bytes, m.row.key, h.day)
	bodyStart := len(dst)
	dst = m.row.appendPayload(r.appendBody(dst, h.id), h, extra)
	if len(dst)-len(out.bytes) > MaxEventBytes {
		return errTooLarge
	}
	e := Event{Key: dst[len(out.bytes):bodyStart], Day: h.day, ID: h.id, Body: dst[bodyStart:]}
	out.bytes, out.Events = dst, append(out.Events, e)
	if extra != nil {
		m.Unmapped.add(m.leftovers.paths)
	}
	m.Coverage.recordEvent(m.layout, &e)
	return nil
}

// encodeColumns fills the row's encoders and the record's originals, and gives the leftovers, or nil if there are none.
func (m *Mapper) encodeColumns() (extra []byte, err error) {
	stored, err := m.row.encode()
	if err != nil {
		return nil, err
	} else if !stored {
		return nil, eventErrorf(NoArray, "it matches no array's when and sets no latest column; add an array for it, or skip it")
	}
	if m.record.originals, err = m.originals.collect(m.row); err != nil {
		return nil, err
	}
	return m.leftovers.leftovers()
}

// reject adds a dead letter of the event at hand, without what is ignored and with what is hashed.
func (m *Mapper) reject(out *Batch, decoded *decode.Event, cause Cause, reason string) {
	var omit func(int32) bool
	if decoded.Err == nil && m.event.altered {
		omit = m.event.isHidden
	}
	letter := *m.event.message
	letter.Position = decoded.Position
	letter.Data, letter.Attributes = m.decoder.DeadLetter(omit)
	letter.Attributes = m.attributes.forLetter(letter.Attributes)
	private := decoded.Err == nil
	if !private && cause != BadMessage { // a schema's JSON has names and types of its own
		if redacted := m.privacy.redact(letter.Data, m.event.nulls); redacted != nil {
			letter.Data, private = redacted, true
		}
	}
	if hash := m.layout.Pipeline.Hash; hash != nil && private {
		letter.Attributes = markHashed(letter.Attributes, hash.KeyID, hash.Paths)
	}
	out.Reject(&letter, cause, reason)
}
