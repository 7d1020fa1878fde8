// Package feed takes the records of files into window stores, as package ingest does with messages.
package feed

import (
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"nestd/internal/files"
	"nestd/proto"
	"nestd/window"
)

// Encoder collects what becomes of records, until Reset.
type Encoder struct {
	proto.Batch

	encoder *proto.Mapper
	message proto.Message
	now     time.Time
	days    proto.Days
}

// NewEncoder takes the events of days. Their @publish_time is now.
func NewEncoder(layout *proto.Layout, now time.Time, days proto.Days) *Encoder {
	e := &Encoder{encoder: layout.NewMapper(), message: proto.Message{PublishTime: now}, now: now, days: days}
	e.Reset()
	return e
}

// Reset empties the batch.
func (e *Encoder) Reset() { e.Batch.Reset(e.now, e.days) }

// Encode adds a record to the batch, and returns what it added. Dead letters have the attributes nestd_file and nestd_line.
func (e *Encoder) Encode(record *files.Record) ([]proto.Event, []proto.DeadLetter) {
	m, events, letters, skipped := &e.message, len(e.Events), len(e.Letters), e.Skipped
	m.Data, m.ID, m.Attributes = record.Data, hex.AppendEncode(m.ID[:0], record.ID[:]), nil
	if record.Err == nil {
		if e.encoder.Map(m, &e.Batch); len(e.Letters) == letters {
			return e.Events[events:], nil
		}
	}
	// Only now is the record's place worth spelling out.
	e.Events, e.Letters, e.Skipped = e.Events[:events], e.Letters[:letters], skipped
	m.Attributes = map[string]string{"nestd_file": record.File, "nestd_line": strconv.FormatInt(record.Line, 10)}
	if record.Err == nil {
		e.encoder.Map(m, &e.Batch)
	} else {
		e.Reject(m, proto.BadJSON, errors.Unwrap(record.Err).Error())
	}
	return e.Events[events:], e.Letters[letters:]
}

// Event is an event as a store takes it.
func Event(e *proto.Event) window.Event {
	return window.Event{Key: e.Key, Day: e.Day, ID: e.ID, Body: e.Body}
}
