package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"nestd/internal/feed"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// replay is a daemon that is never behind, and gets each event at the event's own time.
type replay struct {
	*bench
	now      time.Time
	remember time.Duration
	delays   map[int64]int64 // events, by seconds

	arrivals []window.Event
	bytes    []byte
}

// tickFor gives the step of virtual time, within which events arrive together. Every step divides
// a quarter of an hour, so that none straddles the end of a day in any zone.
func tickFor(w spec.Window) time.Duration {
	const stepsPerRule = 20
	shortest := w.MaxAge
	if w.Idle > 0 {
		shortest = min(shortest, w.Idle)
	}
	for _, seconds := range []time.Duration{900, 300, 180, 60, 30, 15, 5} {
		if tick := seconds * time.Second; tick <= shortest/stepsPerRule {
			return tick
		}
	}
	return time.Second
}

// replay tries in memory first, which is much faster for short windows.
func (l *Line) replay(ctx context.Context, sorted *sorter, dir string, layout *proto.Layout, distinct bool) error {
	err := l.replayIn(ctx, sorted, "", layout, distinct)
	if errors.Is(err, errOutgrown) {
		err = l.replayIn(ctx, sorted, dir, layout, distinct)
	}
	return err
}

func (l *Line) replayIn(ctx context.Context, sorted *sorter, dir string, layout *proto.Layout, distinct bool) (err error) {
	r := &replay{remember: l.window.Remember, delays: map[int64]int64{}}
	if r.bench, err = openBench(dir, layout, l.window, distinct); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	r.closed = r.noteDelays
	tick := tickFor(l.window)
	err = sorted.each(func(e *proto.Event) error {
		if at := e.Time().Truncate(tick); !at.Equal(r.now) || len(r.bytes) >= r.store.CommitBytes() {
			if err := r.advance(ctx, at); err != nil {
				return err
			}
		}
		start := len(r.bytes)
		r.bytes = append(append(r.bytes, e.Key...), e.Body...)
		held := feed.Event(e)
		held.Key, held.Body = r.bytes[start:start+len(e.Key)], r.bytes[start+len(e.Key):]
		r.arrivals = append(r.arrivals, held)
		return nil
	})
	if err == nil {
		err = r.advance(ctx, r.now.Add(l.window.MaxAge+time.Minute)) // by when every window has closed
	}
	l.Outcome, l.Tick = r.outcome(), int64(tick/time.Second)
	l.MedianDelay, l.WorstDelay = r.medianAndWorst()
	return err
}

// advance stores what has arrived, and moves the clock on, stopping whenever a window may close.
func (r *replay) advance(ctx context.Context, to time.Time) error {
	if len(r.arrivals) == 0 {
		r.now = to
		return nil
	}
	if err := r.store.Add(r.now, window.Arrivals{Events: r.arrivals}); err != nil {
		return err
	}
	r.arrivals, r.bytes = r.arrivals[:0], r.bytes[:0]
	for {
		if err := r.write(ctx, window.Watermark{Now: r.now, Published: r.now}); err != nil || r.now.Equal(to) {
			return err
		}
		next := r.store.Stats().NextClose
		if !next.IsZero() && !next.After(r.now) { // the store is resting between sweeps
			next = r.now.Add(time.Second)
		}
		if next.IsZero() || next.After(to) {
			next = to
		}
		// A longer gap forgets no more, and gaps of centuries would overflow.
		if _, err := r.store.Advance(min(next.Sub(r.now), r.remember+time.Second)); err != nil {
			return err
		}
		r.now = next
	}
}

// noteDelays takes a row to close no sooner than its newest event, which may lie later in the tick.
func (r *replay) noteDelays(now time.Time, row window.Row) {
	micros := func(body []byte) int64 { return (&proto.Event{Body: body}).Time().UnixMicro() }
	closed := max(now.UnixMicro(), micros(row.Events[len(row.Events)-1]))
	for _, body := range row.Events {
		r.delays[(closed-micros(body)+500_000)/1_000_000]++
	}
}

func (r *replay) medianAndWorst() (median, worst int64) {
	half, counted := (r.store.Stats().Written+1)/2, int64(0)
	for _, seconds := range slices.Sorted(maps.Keys(r.delays)) {
		if counted < half {
			median = seconds
		}
		counted, worst = counted+r.delays[seconds], seconds
	}
	return median, worst
}
