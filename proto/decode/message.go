// Package decode turns a message's bytes into events of typed values. It knows no config, no table and no network.
package decode

import (
	"fmt"
	"strings"
	"time"
)

// Message is a Pub/Sub message, or a record that stands in for one.
type Message struct {
	Data        []byte
	ID          []byte
	PublishTime time.Time
	Attributes  map[string]string // read only: messages may share one map
	// Position is that of its first event. It is 0 unless the message is a part of an earlier one, being replayed.
	Position int
}

// Attribute matches a name exactly, else ignoring case.
func (m *Message) Attribute(name string) (text string, ok bool) {
	if text, ok = m.Attributes[name]; ok {
		return text, true
	}
	var chosen string
	for key, candidate := range m.Attributes {
		if strings.EqualFold(key, name) && (!ok || key < chosen) { // the same choice at each delivery
			chosen, text, ok = key, candidate, true
		}
	}
	return text, ok
}

// Limits on what a message holds. Past any of them, the event or the message is a dead letter.
const (
	MaxDepth         = 100       // objects and lists inside each other
	MaxValues        = 1_000_000 // fields and list elements of an event or an envelope, at all depths
	MaxMessageEvents = 500_000
	MaxExpandedBytes = 64 << 20 // after decompression; also for a schema's names, and for what events inherit
)

// Cause is the kind of an Error, as the dead-letter table spells it.
type Cause string

// The causes of an Error.
const (
	BadJSON    Cause = "bad_json"
	BadMessage Cause = "bad_message" // broken compression, Avro or Protobuf
	OverLimit  Cause = "over_limit"
)

// Error says why bytes cannot be decoded. Its reason names the format and the fix, and quotes no value.
type Error struct {
	Cause  Cause
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// The errors for an event that is past a limit, in any format.
var (
	ErrTooDeep       = &Error{OverLimit, fmt.Sprintf("nested more than %d levels deep; flatten it", MaxDepth)}
	ErrTooManyValues = &Error{OverLimit, fmt.Sprintf("more than %d fields and list elements; split it into several events", MaxValues)}
)

var errTooManyEvents = &Error{OverLimit, fmt.Sprintf("more than %d events in one message; split it", MaxMessageEvents)}
