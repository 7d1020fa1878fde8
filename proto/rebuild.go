package proto

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"nestd/proto/decode"
	"nestd/proto/spec"
)

// Rebuilder turns an encoded event back into a message that gives the same record. It is for one goroutine.
type Rebuilder struct {
	history history
}

// NewRebuilder returns a Rebuilder of the events that this layout, or an earlier one, encoded.
func (l *Layout) NewRebuilder() *Rebuilder {
	return &Rebuilder{history{l, map[int]*Layout{l.version: l}}}
}

// Letters makes a dead letter of an event that was already encoded. Its data is JSON, in spellings that the config reads back.
func (b *Rebuilder) Letters(now time.Time, key, body []byte, cause Cause, reason string) []DeadLetter {
	var r record
	r.read(body)
	message := b.rebuild(key, &r)
	_, letters := appendLetters(nil, nil, now, &message, cause, reason)
	return letters
}

// ReusedIDReason is the reason of a letter whose cause is ReusedID.
func (b *Rebuilder) ReusedIDReason() string {
	var names []string
	for _, path := range b.history.current.Pipeline.ID {
		names = append(names, path.String())
	}
	id := cmp.Or(strings.Join(names, ", "), string(spec.MessageID))
	return "field " + id + ": an earlier event of this entity and day has the same id but other values, and that one was kept; " +
		"give each event its own id, or add the field that tells them apart to id"
}

func (b *Rebuilder) rebuild(key []byte, r *record) Message {
	current := b.history.current
	l := cmp.Or(b.history.at(r.version), current)
	message := r.message()
	message.Data = restoreEvent(l, key, r)
	hasSchema := slices.ContainsFunc(slices.Collect(maps.Keys(message.Attributes)), func(name string) bool { return strings.HasPrefix(name, schemaAttributes) })
	if p := current.Pipeline; hasSchema || p.Schema != nil || p.Events != nil {
		message.Attributes[decode.DecodedAttribute] = decode.DecodedEvent
	}
	if hash := l.Pipeline.Hash; hash != nil {
		message.Attributes = markHashed(message.Attributes, hash.KeyID, hash.Paths)
	}
	return message
}
