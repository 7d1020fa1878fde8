package infer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"nestd/internal/files"
	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// maxEvents bounds the time that init takes, and the memory for its hashes of ids.
const maxEvents = 2_000_000

// sample holds the records in a temporary file, since they are read several times and may come from a pipe.
type sample struct {
	spool    *files.TempFile
	size     int64
	records  int
	progress io.Writer
	decoding decode.Options

	firstFile  string
	types      []*spec.Field // that the first file declares
	table      bool          // the first file is a CSV table, whose cells are all strings
	semicolons bool          // that separate its cells

	events int // that can be decoded; set by each
	broken tally
	cut    bool // there were more than maxEvents
}

// place is where a record starts.
type place struct {
	file string
	line int64
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// tally counts faults, and keeps the first.
type tally struct {
	n     int
	first string
}

func (t *tally) add(fault string) {
	t.n++
	if t.n == 1 {
		t.first = fault
	}
}

// spooled is a record in the temporary file.
type spooled struct {
	Data   []byte
	File   string // empty if it is that of the record before
	Line   int64
	ID     files.ID
	Saved  *files.Saved
	Broken string
}

// takeSample reads the files. With no reader, the sample is empty.
func takeSample(ctx context.Context, reader *files.Reader, progress io.Writer, schema decode.Schema) (*sample, error) {
	spool, err := files.NewTempFile()
	if err != nil {
		return nil, fmt.Errorf("keep the sample: %w", err)
	}
	s := &sample{spool: spool, progress: progress, decoding: decode.Options{Schema: schema}}
	if reader == nil {
		return s, nil
	}
	defer reader.Close()
	if err := s.fill(ctx, reader); err != nil {
		spool.Discard()
		return nil, err
	}
	return s, nil
}

func (s *sample) fill(ctx context.Context, reader *files.Reader) (err error) {
	out := s2.NewWriter(s.spool, s2.WriterConcurrency(1))
	encoder, file := gob.NewEncoder(out), ""
	for err == nil && s.records <= maxEvents {
		record, readErr := reader.Next()
		if errors.Is(readErr, io.EOF) {
			break
		} else if err := cmp.Or(readErr, ctx.Err()); err != nil {
			return err
		}
		if s.records == 0 {
			s.firstFile, s.types, s.table, s.semicolons = record.File, record.Types, record.Separator != 0, record.Separator == ';'
		}
		entry := spooled{Data: record.Data, Line: record.Line, ID: record.ID, Saved: record.Saved}
		if record.File != file {
			entry.File, file = record.File, record.File
		}
		if record.Err != nil {
			entry.Broken = errors.Unwrap(record.Err).Error()
		}
		s.records++
		err = encoder.Encode(&entry)
	}
	if err = errors.Join(err, out.Close()); err != nil {
		return fmt.Errorf("keep the sample: %w; set TMPDIR to a directory with more room", err)
	}
	s.size, err = s.spool.Seek(0, io.SeekCurrent)
	return err
}

// replay reads the sample's records again, as a files.Reader does.
type replay struct {
	decoder  *gob.Decoder
	progress *files.Progress
	left     int
	record   files.Record
}

func (s *sample) replay(label string) *replay {
	progress := files.NewProgress(s.progress, label, s.size)
	in := bufio.NewReader(s2.NewReader(progress.Watch(io.NewSectionReader(s.spool, 0, s.size))))
	return &replay{decoder: gob.NewDecoder(in), progress: progress, left: s.records}
}

func (r *replay) Next() (*files.Record, error) {
	if r.left == 0 {
		return nil, io.EOF
	}
	entry := spooled{Data: r.record.Data[:0], File: r.record.File}
	if err := r.decoder.Decode(&entry); err != nil {
		return nil, fmt.Errorf("read the sample's temporary copy: %w", err)
	}
	r.left--
	r.record = files.Record{Data: entry.Data, File: entry.File, Line: entry.Line, ID: entry.ID, Saved: entry.Saved}
	if entry.Broken != "" {
		r.record.Err = fmt.Errorf("%s: %w", r.record.Where(), errors.New(entry.Broken))
	}
	return &r.record, nil
}

func (r *replay) Close() { r.progress.Clear() }

// each visits the events that can be decoded, and counts them and the others.
// It ends the sample at the first record past maxEvents.
func (s *sample) each(ctx context.Context, label string, visit func(*decode.Tape, place)) error {
	decoder, records := decode.New(s.decoding), s.replay(label)
	defer records.Close()
	s.events, s.broken = 0, tally{}
	for records.left > 0 {
		if s.events+s.broken.n >= maxEvents {
			s.records, s.cut = s.records-records.left, true
			break
		}
		record, err := records.Next()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if record.Err != nil {
			s.broken.add(record.Err.Error())
			continue
		}
		message := decode.Message{Data: record.Data}
		if record.Saved != nil {
			message.Attributes = record.Saved.Attributes
		}
		decoder.Open(&message)
		for event := decoder.Next(); event != nil; event = decoder.Next() {
			if event.Err != nil {
				s.broken.add(record.Where() + ": " + event.Err.Reason)
				continue
			}
			s.events++
			addAttributes(&event.Tape, message.Attributes)
			visit(&event.Tape, place{record.File, record.Line})
		}
	}
	return nil
}

// attributesKey holds a message's attributes as if they were an object in its event. No event has it: it is not UTF-8.
const attributesKey = "\xff" + string(spec.Attribute)

// addAttributes adds the attributes that the producer set.
func addAttributes(event *decode.Tape, attributes map[string]string) {
	if len(attributes) == 0 {
		return
	}
	object := event.Begin([]byte(attributesKey), value.KindObject)
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		if !strings.HasPrefix(key, "goog") && !strings.HasPrefix(key, "nestd_") {
			event.Add([]byte(key), value.KindString, []byte(attributes[key]))
		}
	}
	event.Finish(object)
	event.Finish(0)
}

// check refuses a sample that says too little. It follows a call of each.
func (s *sample) check() error {
	switch {
	case s.broken.n > s.events:
		return fmt.Errorf("%s (%s of %d cannot be read)", s.broken.first, count(s.broken.n, "record"), s.broken.n+s.events)
	case s.events == 0:
		return errors.New("the sample has no events: give a file of JSON objects, or a table with rows below its header")
	}
	return nil
}

func (s *sample) warn(w *warnings) {
	if s.broken.n > 0 {
		w.add("left out %s, which would be dead letters under any config. The first is %s", count(s.broken.n, "broken record"), s.broken.first)
	}
	if s.cut {
		w.add("only the first %s were read; try the config on the rest with nestd plan", count(s.events, "event"))
	}
}
