// Package feed maps the records of files to events, as package ingest does with messages.
package feed

import (
	"errors"
	"iter"
	"time"

	"nestd/internal/files"
	"nestd/proto"
)

// Mapper maps records one event at a time, so that memory does not grow with what a record holds.
type Mapper struct {
	*proto.Mapper

	batch   proto.Batch
	message proto.Message
	now     time.Time
	days    proto.Days
}

// NewMapper takes the events of days. Their @publish_time is now, unless the file has saved one.
func NewMapper(layout *proto.Layout, now time.Time, days proto.Days) *Mapper {
	return &Mapper{Mapper: layout.NewMapper(), now: now, days: days}
}

// Events yields what becomes of each event of a record: a batch with one event, with its dead letter, or that counts it as
// skipped. The batch is valid until the next one. Dead letters have the attributes nestd_file and nestd_line.
func (m *Mapper) Events(record *files.Record) iter.Seq[*proto.Batch] {
	return func(yield func(*proto.Batch) bool) {
		m.batch.Reset(m.now, m.days)
		record.Fill(&m.message, m.now)
		if record.Err != nil {
			m.batch.Reject(&m.message, proto.BadJSON, errors.Unwrap(record.Err).Error())
			yield(&m.batch)
			return
		}
		m.Open(&m.message)
		for m.Next(&m.batch) && yield(&m.batch) {
			m.batch.Reset(m.now, m.days)
		}
	}
}
