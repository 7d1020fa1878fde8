package proto

import (
	"time"

	"nestd/proto/decode"
)

// Message is what a Mapper takes: a Pub/Sub message, or a record that stands in for one.
type Message = decode.Message

// Event is one event, encoded once and for all.
type Event struct {
	Key  []byte // the row's key columns and day: equal for the events of one window
	Day  int32
	ID   uint64
	Body []byte
}

// Time is the event's own time.
func (e *Event) Time() time.Time { return time.UnixMicro(bodyTime(e.Body)) }

// Batch collects what becomes of some messages. Its bytes are valid until Reset.
type Batch struct {
	Events  []Event
	Letters []DeadLetter
	Skipped int

	now   time.Time
	days  Days
	bytes []byte
}

// Reset empties the batch for messages that arrive now. An event outside days will be a dead letter.
func (b *Batch) Reset(now time.Time, days Days) {
	*b = Batch{Events: b.Events[:0], Letters: b.Letters[:0], now: now, days: days, bytes: b.bytes[:0]}
}

// Size is the encoded bytes of the batch's events and dead letters.
func (b *Batch) Size() int { return len(b.bytes) }

// Reject adds a dead letter that has the message's data.
func (b *Batch) Reject(m *Message, cause Cause, reason string) {
	b.bytes, b.Letters = appendLetters(b.bytes, b.Letters, b.now, m, cause, reason)
}
