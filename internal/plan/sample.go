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
	"nestd/window"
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

// read encodes each record, for the sorter and for the backlog's store. It returns how many the encoder rejected.
func (r *Report) read(ctx context.Context, reader *files.Reader, sorted *sorter, dir string, o Options) (rejected int64, err error) {
	backlog, err := openBench(dir, o.Layout, o.Layout.Pipeline.Window, false)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, backlog.close()) }()
	encoder, streamable := feed.NewEncoder(o.Layout, o.Now, proto.AllDays), o.Layout.Streamable(o.Now)
	dead, days, s := reasons{}, map[int32]int64{}, &r.Sample
	var arrivals window.Arrivals
	var compression compressionMeter
	for committed := int64(0); ; {
		record, err := reader.Next()
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return 0, err
		}
		if ended || s.JSONBytes-committed >= int64(backlog.store.CommitBytes()) {
			arrivals.Skipped = encoder.Skipped
			if err := errors.Join(backlog.store.Add(o.Now, arrivals), ctx.Err()); err != nil {
				return 0, err
			}
			encoder.Reset()
			arrivals.Events, committed = arrivals.Events[:0], s.JSONBytes
		}
		if ended {
			break
		}
		s.JSONBytes += int64(len(record.Data))
		compression.add(record.Data)
		events, letters := encoder.Encode(record)
		for _, l := range letters {
			dead.add(l.Cause, l.Reason, record.Where(), 1)
			rejected++
		}
		for i := range events {
			e := &events[i]
			arrivals.Events = append(arrivals.Events, feed.Event(e))
			if err := sorted.add(e); err != nil {
				return 0, err
			}
			if at := e.Time().UTC(); len(days) == 0 {
				s.First, s.Last = at, at
			} else if at.Before(s.First) {
				s.First = at
			} else if at.After(s.Last) {
				s.Last = at
			}
			days[e.Day]++
			if s.BusiestDay = max(s.BusiestDay, days[e.Day]); e.Day < streamable.First || e.Day > streamable.Last {
				s.OutOfRange++
			}
		}
	}
	if err := errors.Join(sorted.flush(), backlog.write(ctx, window.Watermark{Now: o.Now, Flush: true})); err != nil {
		return 0, err
	}
	r.Backlog, s.Days = backlog.outcome(), len(days)
	r.Backlog.Dead += rejected
	s.CompressedBytes = compression.estimate(s.JSONBytes)
	if s.Read = backlog.store.Stats().Received + rejected; s.Read == 0 {
		return 0, errors.New("the sample has no events: give a file of JSON objects, or a table with rows below its header")
	}
	for cause, n := range backlog.pipeline.Status().Letters {
		reason := backlog.folder.ReusedIDReason()
		if cause != proto.ReusedID {
			reason = backlog.overflow
		}
		dead.add(cause, reason, "", n)
	}
	r.DeadLetters = dead.list()
	return rejected, nil
}
