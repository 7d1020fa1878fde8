package ingest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"nestd/window"
)

// ruleCheck tells whether a rule allows a window to close. Where a power cut leaves it unsure
// which copy of an event the store has, it allows for the earliest.
type ruleCheck struct {
	groups     map[entityDay]*groupHistory
	quietSince time.Time
	// The subscription has been read up to these times, as grace and idle count that.
	graceHorizon, idleHorizon time.Time
	latestClock               time.Time
	suspended                 bool // a flush, a lack of space or a clock that went back may close anything
}

type groupHistory struct {
	firstRepeat time.Time // a repeat can be a window's first arrival, and be in no row
	bytes       int       // of all arrivals
	poisoned    bool
}

// maxSimEvent is more than any event takes once encoded.
const maxSimEvent = 600

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if !a.IsZero() && (b.IsZero() || a.Before(b)) {
		return a
	}
	return b
}

func (r *ruleCheck) suspend() { r.suspended = true }

func (r *ruleCheck) observe(s *simulation) {
	if s.displaced {
		return
	}
	now, w := s.now(), s.config.window
	if now.Sub(r.quietSince) >= w.Grace {
		r.graceHorizon = later(r.graceHorizon, now)
	}
	if now.Sub(r.quietSince) >= w.Idle {
		r.idleHorizon = later(r.idleHorizon, now)
	}
	r.latestClock = later(r.latestClock, now)
	if now.Before(r.latestClock) || s.squeezed || s.pipeline.closeAll.Load() {
		r.suspended = true
	} else if r.suspended { // until the sweep that may have begun is over
		sealed := slices.ContainsFunc(s.pipeline.rows.writers, func(w *writer) bool { return w.batch != nil })
		r.suspended = sealed || s.pipeline.store.Rows.Due(s.pipeline.watermark())
	}
}

func (r *ruleCheck) arrive(s *simulation, messages []*fakeMessage) {
	if r.groups == nil {
		r.groups = map[entityDay]*groupHistory{}
	}
	r.latestClock = later(r.latestClock, s.now())
	for _, m := range messages {
		r.graceHorizon, r.idleHorizon = later(r.graceHorizon, m.published), later(r.idleHorizon, m.published)
		for _, e := range m.events {
			g := r.groups[e.group]
			if g == nil {
				g = &groupHistory{}
				r.groups[e.group] = g
			}
			if !e.arrived.IsZero() {
				g.firstRepeat = earlier(g.firstRepeat, s.now())
			}
			e.arrived = earlier(e.arrived, s.now())
			g.bytes, g.poisoned = g.bytes+maxSimEvent, g.poisoned || e.fare == poisonFare
		}
	}
}

func (r *ruleCheck) justify(s *simulation, b *window.Batch) error {
	w := s.config.window
	var first, last time.Time
	for i, row := range b.Rows {
		var group entityDay
		size := len(row.Key)
		for _, body := range row.Events {
			id := s.events.byHash[binary.LittleEndian.Uint64(body[8:])]
			group, size, first, last = id.group, size+len(body), earlier(first, id.arrived), later(last, id.arrived)
		}
		if w.MaxEvents > 0 && len(row.Events) > w.MaxEvents || len(row.Events) > 1 && size > w.MaxBytes {
			return fmt.Errorf("a row of %v has %d events and %d bytes under %+v", group, len(row.Events), size, w)
		}
		g, followed := r.groups[group], i+1 < len(b.Rows) && bytes.Equal(b.Rows[i+1].Key, row.Key)
		full := len(row.Events) == w.MaxEvents || size+maxSimEvent > w.MaxBytes
		passed := func(from time.Time, length time.Duration, horizon time.Time) bool {
			return !from.Add(length).After(earlier(s.now(), horizon))
		}
		due := passed(earlier(first, g.firstRepeat), w.MaxAge, s.now()) ||
			passed(later(last, s.events.dayEnd(group.day)), w.Grace, r.graceHorizon) ||
			w.Idle > 0 && passed(last, w.Idle, r.idleHorizon)
		mostlyRepeats := !g.firstRepeat.IsZero() && g.bytes > 3*w.MaxBytes
		if !full && (followed && !g.poisoned || !due && !g.poisoned && !mostlyRepeats && !r.suspended) {
			return fmt.Errorf("%v closed early, at %v: %d events that arrived from %v to %v, under %+v", group, s.now(), len(row.Events), first, last, w)
		}
		if !followed {
			first, last = time.Time{}, time.Time{}
		}
	}
	return nil
}
