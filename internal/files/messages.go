package files

import (
	"encoding/hex"
	"maps"
	"strconv"
	"time"

	"nestd/internal/sample"
	"nestd/proto/decode"
)

// Saved is what a file of Pub/Sub messages has kept of one, besides its data.
type Saved struct {
	ID          []byte
	PublishTime time.Time
	Attributes  map[string]string
	Size        int // of the data as it was published
}

// The attributes that say where a record was read.
const (
	FileAttribute = "nestd_file"
	LineAttribute = "nestd_line"
)

// Fill makes m the message that the record stands for. It reuses m's ID and Attributes, and does not copy the data.
// A record that was never published has its ID in hex as the message id, and now as the publish time.
func (r *Record) Fill(m *decode.Message, now time.Time) {
	if m.Attributes == nil {
		m.Attributes = map[string]string{}
	}
	clear(m.Attributes)
	m.Data = r.Data
	if r.Saved == nil {
		m.ID, m.PublishTime = hex.AppendEncode(m.ID[:0], r.ID[:]), now
	} else {
		m.ID, m.PublishTime = append(m.ID[:0], r.Saved.ID...), r.Saved.PublishTime
		maps.Copy(m.Attributes, r.Saved.Attributes)
	}
	m.Attributes[FileAttribute], m.Attributes[LineAttribute] = r.File, strconv.FormatInt(r.Line, 10)
}

// jsonFile reads a file of JSON records. If the first is a Pub/Sub message, as `nestd sample` and gcloud write them,
// it takes all of them for messages.
type jsonFile struct {
	*objects
	decided  bool
	messages *sample.Reader // nil if the records are events
	saved    Saved
}

func (f *jsonFile) next(record *Record) error {
	if err := f.objects.next(record); err != nil || record.Err != nil {
		return err
	}
	if !f.decided && sample.IsMessage(record.Data) {
		f.messages = &sample.Reader{}
	}
	f.decided = true
	if f.messages == nil {
		if len(record.Data) > MaxRecord {
			return errTooLarge
		}
		return nil
	}
	m, err := f.messages.Read(record.Data)
	record.Err = err
	if err == nil {
		f.saved = Saved{m.ID, m.PublishTime, m.Attributes, f.messages.Size}
		record.Data, record.Saved = m.Data, &f.saved
	}
	return nil
}
