package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// replay is a daemon that is never behind, and gets each event at the event's own time.
type replay struct {
	*simulator
	remember time.Duration
	delays   map[int64]int64 // events, by seconds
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
	o := setup{config: *layout.Pipeline, dir: dir, distinct: distinct}
	o.config.Window = l.window
	if r.simulator, err = openSimulator(o); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	r.closed = r.recordDelays
	tick := tickFor(l.window)
	err = sorted.each(func(e *proto.Event) error {
		if at := e.Time().Truncate(tick); !at.Equal(r.now) || r.isFull() {
			if err := r.advance(ctx, at); err != nil {
				return err
			}
		}
		r.input.Add([]proto.Event{*e}, nil)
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
	if r.input.Size() == 0 {
		r.now = to
		return nil
	}
	if err := r.commit(); err != nil {
		return err
	}
	for {
		if err := r.WriteDue(ctx); err != nil || r.now.Equal(to) {
			return err
		}
		next := r.Store().Stats().NextClose
		if !next.IsZero() && !next.After(r.now) { // the store is resting between sweeps
			next = r.now.Add(time.Second)
		}
		if next.IsZero() || next.After(to) {
			next = to
		}
		// A longer gap forgets no more, and gaps of centuries would overflow.
		if _, err := r.Store().Advance(min(next.Sub(r.now), r.remember+time.Second)); err != nil {
			return err
		}
		r.now = next
	}
}

// recordDelays takes a row to close no sooner than its newest event, which may lie later in the tick.
func (r *replay) recordDelays(row window.Row) {
	micros := func(body []byte) int64 { return (&proto.Event{Body: body}).Time().UnixMicro() }
	closed := max(r.now.UnixMicro(), micros(row.Events[len(row.Events)-1]))
	for _, body := range row.Events {
		r.delays[(closed-micros(body)+500_000)/1_000_000]++
	}
}

func (r *replay) medianAndWorst() (median, worst int64) {
	half, counted := (r.Store().Stats().Written+1)/2, int64(0)
	for _, seconds := range slices.Sorted(maps.Keys(r.delays)) {
		if counted < half {
			median = seconds
		}
		counted, worst = counted+r.delays[seconds], seconds
	}
	return median, worst
}
