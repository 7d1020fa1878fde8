package plan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/proto"
)

// Sample describes what was read.
type Sample struct {
	Read      int64 `json:"read"`
	JSONBytes int64 `json:"json_bytes"`
	// CompressedBytes is what the same events would take in compressed batches.
	CompressedBytes int64     `json:"compressed_bytes"`
	Days            int       `json:"days"` // that have events
	BusiestDay      int64     `json:"busiest_day_events"`
	First           time.Time `json:"first_event"`
	Last            time.Time `json:"last_event"`
	// OutOfRange counts the events of days that the daemon would refuse today. They are replayed all the same.
	OutOfRange int64 `json:"out_of_range"`
}

// Reason counts the dead letters that have one.
type Reason struct {
	Cause  proto.Cause `json:"cause"`
	Reason string      `json:"reason"`
	Events int64       `json:"events"`
	First  string      `json:"first"` // FILE:LINE, or empty if only its window could tell
}

type reasons map[string]*Reason

func (rs reasons) add(cause proto.Cause, reason, where string, events int64) {
	const most = 100 // a reason may name a field of the event's own choosing
	if rs[reason] == nil && len(rs) >= most {
		reason = "other reasons of the kind " + string(cause)
	}
	if rs[reason] == nil {
		rs[reason] = &Reason{Cause: cause, Reason: reason, First: where}
	}
	rs[reason].Events += events
}

func (rs reasons) list() []Reason {
	list := []Reason{}
	for r := range maps.Values(rs) {
		list = append(list, *r)
	}
	slices.SortFunc(list, func(a, b Reason) int { return cmp.Or(cmp.Compare(b.Events, a.Events), cmp.Compare(a.Reason, b.Reason)) })
	return list
}

// sampling reads the sample: it maps each record, for the sorter and for the backlog's store, and describes it.
type sampling struct {
	Sample
	backlog     *simulator
	sorted      *sorter // nil if no replay follows
	mapper      *feed.Mapper
	streamable  proto.Days
	days        map[int32]int64 // events
	compression compressionMeter
	dataBytes   int64 // of the records, in which saved messages may have been decoded
	rejected    int64 // events that the mapper made dead letters
}

// read returns how many events the mapper rejected.
func (r *Report) read(ctx context.Context, reader files.Source, sorted *sorter, dir string, o Options) (rejected int64, err error) {
	coverage := proto.NewCoverage()
	backlog, err := openSimulator(setup{config: *o.Layout.Pipeline, dir: dir, batch: true, coverage: coverage})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, backlog.close()) }()
	backlog.now, backlog.meter = o.Now, newQueryMeter(o.Layout)
	s := &sampling{
		backlog: backlog, sorted: sorted, mapper: feed.NewMapper(o.Layout, o.Now, proto.AllDays),
		streamable: o.Layout.Streamable(o.Now), days: map[int32]int64{},
	}
	s.mapper.Coverage = coverage
	if err := s.readAll(ctx, reader); err != nil {
		return 0, err
	}
	if err := errors.Join(backlog.commit(), backlog.WriteAll(ctx)); err != nil {
		return 0, err
	}
	s.Read, s.Days, s.CompressedBytes = backlog.Store().Stats().Received+s.rejected, len(s.days), s.compression.estimate(s.dataBytes)
	if s.Read == 0 {
		return 0, errors.New("the sample has no events: give a file of JSON objects, or a table with rows below its header")
	}
	r.Sample, r.Backlog, r.DeadLetters = s.Sample, backlog.outcome(), backlog.deadLetters.list()
	r.Backlog.Dead += s.rejected
	r.Remarks = Remarks(o.Layout, coverage)
	r.Queries, err = backlog.meter.queries(r.Backlog)
	return s.rejected, err
}

func (s *sampling) readAll(ctx context.Context, reader files.Source) error {
	for ctx.Err() == nil {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.dataBytes += int64(len(record.Data))
		if record.Saved == nil {
			s.JSONBytes += int64(len(record.Data))
		} else {
			s.JSONBytes += int64(record.Saved.Size)
		}
		s.compression.add(record.Data)
		for b := range s.mapper.Events(record) {
			if err := s.take(record, b); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// take counts a dead letter without storing it, since nothing else depends on it.
func (s *sampling) take(record *files.Record, b *proto.Batch) error {
	if len(b.Letters) > 0 {
		s.backlog.deadLetters.add(b.Letters[0].Cause, b.Letters[0].Reason, record.Where(), 1)
		s.rejected++
	}
	for i := range b.Events {
		s.describe(&b.Events[i])
		if s.sorted == nil {
			continue
		}
		if err := s.sorted.add(&b.Events[i]); err != nil {
			return err
		}
	}
	s.backlog.input.Add(b.Events, nil)
	s.backlog.input.Skipped += b.Skipped
	if s.backlog.isFull() {
		return s.backlog.commit()
	}
	return nil
}

func (s *sampling) describe(e *proto.Event) {
	switch at := e.Time().UTC(); {
	case len(s.days) == 0:
		s.First, s.Last = at, at
	case at.Before(s.First):
		s.First = at
	case at.After(s.Last):
		s.Last = at
	}
	s.days[e.Day]++
	s.BusiestDay = max(s.BusiestDay, s.days[e.Day])
	if e.Day < s.streamable.First || e.Day > s.streamable.Last {
		s.OutOfRange++
	}
}
