package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"nestd/window"
)

// The daemon's loops, one turn at a time.

func (s *simulation) listen() {
	s.pipeline.progress.listening(s.now())
	s.rules.quietSince = s.now()
}

func (s *simulation) receive(most int) (received bool) {
	d, messages := s.pubsub.deliver(most)
	if len(messages) == 0 {
		return false
	}
	s.note(fmt.Sprint("receive ", d.AckIDs))
	s.rules.arrive(s, messages)
	s.pipeline.progress.notListening()
	ackIDs, err := s.pipeline.accept(slices.Values([]*Delivery{d}))
	must(err)
	s.unacked = append(s.unacked, ackIDs)
	s.listen()
	return true
}

func (s *simulation) acknowledge(i int) {
	ackIDs := s.unacked[i]
	s.unacked = slices.Delete(s.unacked, i, i+1)
	s.note(fmt.Sprint("acknowledge ", ackIDs))
	if s.sabotage == ackBeforeSync {
		s.pipeline.ack(s.ctx, ackIDs)
		return
	}
	must(s.pipeline.acknowledge(s.ctx, ackIDs))
}

// step reports whether the lane would go on by itself.
func (s *simulation) step(l *lane) (more bool) {
	if s.dead || slices.Contains(s.stepping, l) {
		return false
	}
	s.stepping = append(s.stepping, l)
	defer func() { s.stepping = s.stepping[:len(s.stepping)-1] }()
	s.rules.observe(s)
	if s.sabotage == changeSealedBatch {
		s.reseal(l)
	}

	var err error
	if l.batch == nil && !l.letters && s.chance(0.7) && l.shelf.Due(s.pipeline.moment()) {
		// The first half of a step by itself, to see the batch at the moment that it is sealed.
		if more, err = true, l.seal(s.ctx); l.batch != nil {
			s.note(fmt.Sprintf("lane %d seals %d rows at %+v", l.index, len(l.batch.Rows), l.batch.Position))
			must(s.rules.justify(s, l.batch))
		}
	} else if more, err = l.step(s.ctx); more {
		s.note(fmt.Sprintf("%s, lane %d: %v; %+v", l.activity, l.index, err, s.pipeline.store.Stats().Totals))
	}
	if _, retry := errors.AsType[serviceError](err); !retry {
		must(err)
	}
	return more
}

// reseal puts other rows at the position of a batch that may have landed.
func (s *simulation) reseal(l *lane) {
	if l.batch == nil || !l.uncertain || l.stream != l.batch.Stream || len(l.batch.Rows) == 0 {
		return
	}
	_, err := l.shelf.Reject(s.now(), l.batch, window.Rejection{})
	must(err)
	l.batch = nil
	_ = l.seal(s.ctx) // if it fails there is no batch, and so no sabotage
	l.uncertain = l.batch != nil
}

// runLanes steps the lanes that would be awake, in turns, until all rest. Amid faults it gives up soon.
func (s *simulation) runLanes() (worked bool) {
	const patience, spinning = 10, 20_000
	lanes := slices.Concat(s.pipeline.rows.lanes, s.pipeline.letters.lanes)
	awake := make([]bool, len(lanes))
	for round, busy := 0, true; busy && !s.dead && (s.calm || round < patience); round++ {
		if round == spinning {
			must(fmt.Errorf("the lanes never rest: %+v", s.pipeline.store.Stats().Totals))
		}
		busy = false
		for i, l := range lanes {
			select {
			case <-l.wake:
				awake[i] = true
			default:
			}
			if awake[i] || l.index == 0 || l.batch != nil {
				awake[i] = s.step(l)
				busy, worked = busy || awake[i], worked || awake[i]
			}
		}
	}
	return worked
}

// settle ends all faults and waits just as long as one rule takes. With no flush, nothing may be left.
func (s *simulation) settle() {
	s.note("settle")
	s.calm = true
	defer func() { s.calm = false }()
	s.squeeze(false)
	for again := true; again; again = s.pubsub.unacked() > 0 {
		s.pubsub.endLeases(s.pipeline.leases.abandon())
		for s.receive(4 * s.events.burst) {
		}
		for len(s.unacked) > 0 {
			s.acknowledge(0)
		}
		s.runLanes()
		for wait := s.longestWait(); wait > 0; wait -= time.Hour {
			if len(s.pipeline.leases.held) == 0 && !s.stateless {
				s.advance(wait)
				break
			}
			s.advance(min(wait, time.Hour))
		}
		for s.runLanes() {
			s.advance(5 * time.Second) // the longest rest between sweeps
		}
		if stats := s.pipeline.store.Stats(); stats.Held != 0 || stats.OpenWindows != 0 || !stats.NextClose.IsZero() {
			must(fmt.Errorf("events are stranded: %+v", stats))
		}
		if held := len(s.pipeline.leases.held); held > 0 {
			must(fmt.Errorf("%d leases are held for no event", held))
		}
	}
}

// longestWait is how long the last window can stay open if nothing more arrives.
func (s *simulation) longestWait() time.Duration {
	const clockSlack = time.Minute
	w := s.config.window
	wait := min(w.MaxAge, max(s.events.lastDayEnd.Sub(s.now()), 0)+w.Grace)
	if w.Idle > 0 {
		wait = min(wait, w.Idle)
	}
	// A clock that went back also makes the subscription seem to have been quiet for less.
	return wait + max(clockSlack, min(s.rules.quietSince.Sub(s.now()), w.MaxAge))
}
