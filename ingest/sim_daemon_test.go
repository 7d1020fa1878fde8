package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"nestd/proto"
	"nestd/window"
)

// instance is one simulated process. The simulation takes its goroutines' turns for it, one at a time.
type instance struct {
	// storeOptions says where its store is, at each start.
	storeOptions func() window.Options
	// storeFailed is given each error of the store. If it returns, the process counts as dead.
	storeFailed func(error)

	pipeline *Pipeline
	dead     bool     // nothing that the pipeline still does has any effect
	unacked  []stored // committed, and waiting for their sync
	stepping []*writer
	squeezed bool
	// displaced says that another instance has taken over, so when this one closes windows does not matter.
	displaced bool
}

// as lets another instance act, and then returns to the one that was acting.
func (s *simulation) as(other *instance, act func()) {
	acting := s.instance
	defer func() { s.instance = acting }()
	s.instance = other
	act()
}

// survives reports whether a call to the store has succeeded.
func (s *simulation) survives(err error) bool {
	if err != nil {
		s.storeFailed(err)
		s.dead = true
	}
	return err == nil
}

func (s *simulation) start() {
	store, err := window.Open(s.storeOptions())
	must(err)
	o := Options{
		Config: s.config.parse(), Store: store, Subscription: s.pubsub, Rows: NewStreamSink(s.rows, 0), DeadLetters: NewStreamSink(s.letters, 0),
		Now: s.now, Days: func(*proto.Layout, time.Time) proto.Days { return proto.AllDays },
	}
	if s.stateless {
		o.Ack = AckWhenWritten
	}
	s.pipeline, err = Open(o)
	must(err)
	mappers := s.pipeline.source.mappers
	mappers.jobBytes, mappers.chunkBytes = pick(s, 200, mappers.jobBytes), pick(s, 1, 500, mappers.chunkBytes)
	s.dead, s.squeezed, s.unacked = false, false, nil
	s.pipeline.progress.listen(s.now())
	s.rules.quietSince = s.now()
	s.logStep(fmt.Sprintf("start: stateless %t, batches of %d, %+v", s.stateless, s.batchBytes, s.config))
}

// receive takes one delivery into the store. It may need several commits, which may end inside a message.
func (s *simulation) receive(most int) (received bool) {
	d, messages := s.pubsub.deliver(most)
	if len(messages) == 0 {
		return false
	}
	s.logStep(fmt.Sprint("receive ", d.AckIDs))
	s.rules.arrive(s, messages)
	source, c := s.pipeline.source, new(commit)
	for _, j := range source.mappers.split(d) {
		source.mappers.mapJob(j, func(ch *chunk) bool {
			source.gatherer.add(c, j, ch)
			if s.chance(1 / float64(2*s.events.burst)) {
				s.commit(c)
				s.meanwhile()
			}
			return true
		})
		j.free()
	}
	s.commit(c)
	return true
}

func (s *simulation) commit(c *commit) {
	if s.dead {
		return
	}
	done, err := s.pipeline.source.committer.save(c)
	if s.survives(err) {
		s.unacked = append(s.unacked, done)
	}
	if err == nil && !s.displaced {
		s.rules.quietSince = s.now()
	}
}

func (s *simulation) acknowledge(i int) {
	done, acker := s.unacked[i], s.pipeline.source.acker
	s.unacked = slices.Delete(s.unacked, i, i+1)
	s.logStep(fmt.Sprintf("acknowledge %d jobs", len(done.leases)))
	if s.sabotage == ackBeforeSync {
		acker.ack(s.ctx, acker.leases.release(done.leases))
		return
	}
	acker.admit(done)
	s.survives(acker.acknowledge(s.ctx, s.ctx, done, 0))
}

// step reports whether the writer would go on by itself.
func (s *simulation) step(w *writer) (more bool) {
	if s.dead || slices.Contains(s.stepping, w) {
		return false
	}
	s.stepping = append(s.stepping, w)
	defer func() { s.stepping = s.stepping[:len(s.stepping)-1] }()
	s.rules.observe(s)
	s.tamper(w)

	var err error
	if w.batch == nil && w.kind == rowTable && s.chance(0.7) && w.partition.Due(s.pipeline.watermark()) {
		more, err = true, s.sealOnly(w)
	} else {
		var result stepResult
		result, err = w.step(s.ctx)
		more = result != stepIdle
	}
	if more {
		s.logStep(fmt.Sprintf("%s, writer %d: %v; %+v", w.kind.writing, w.index, err, s.pipeline.store.Stats().Totals))
	}
	if !isRetryable(err) {
		s.survives(err)
	}
	return more
}

// sealOnly is the first part of a step by itself, to see the batch at the moment that it is sealed.
func (s *simulation) sealOnly(w *writer) error {
	if err := w.connect(s.ctx); err != nil {
		return err
	}
	if err := w.seal(); err != nil || w.batch == nil || s.displaced {
		return err
	}
	s.logStep(fmt.Sprintf("writer %d seals %d rows", w.index, len(w.batch.Rows)))
	must(s.rules.justify(s, w.batch.Batch))
	return nil
}

// tamper breaks one of the rules that exactly-once rests on, if the run is a sabotage.
func (s *simulation) tamper(w *writer) {
	out, ok := w.out.(*streamWriter)
	switch {
	case !ok:
	case s.sabotage == reusePosition && w.batch == nil:
		out.reserved = false
	case s.sabotage == changeSealedBatch && w.batch != nil && out.attempts.uncertain && out.attempts.ended == nil && out.stream == w.batch.Stream:
		// Other rows go to the position of a batch that may have landed.
		_, err := w.takeBack(s.ctx, revision{})
		must(errors.Join(err, w.seal()))
		out.reserved = false
		if w.batch != nil && len(w.batch.Rows) > 0 {
			must(w.place(s.ctx))
			out.attempts.batch = w.batch.placed
		}
	}
}

// runWriters steps the writers that would be at work, in turns, until all are idle. Amid faults it gives up soon.
func (s *simulation) runWriters() (worked bool) {
	const patience, spinning = 10, 20_000
	for round, busy := 0, true; busy && !s.dead && (s.calm || round < patience); round++ {
		if round == spinning {
			must(fmt.Errorf("%w: the writers never rest: %+v", errStalled, s.pipeline.store.Stats().Totals))
		}
		busy = false
		for _, pool := range s.pipeline.pools() {
			for _, w := range pool.writers {
				if (w.index == 0 || w.batch != nil) && s.step(w) {
					busy, worked = true, true
				}
			}
		}
	}
	return worked
}

// settle is the check of liveness. It ends all faults, and waits just as long as one rule takes. With no flush,
// and under whatever budget there is, every message must be pulled and acked, and nothing may be left.
func (s *simulation) settle() {
	s.logStep("settle")
	s.calm = true
	defer func() { s.calm = false }()
	if s.chance(0.5) {
		s.squeeze(false)
	}
	leases := s.pipeline.source.leases
	for again := true; again; again = s.pubsub.unacked() > 0 {
		s.pubsub.endLeases(leases.unacked())
		for s.makeRoom(); s.receive(4 * s.events.burst); {
			s.makeRoom()
		}
		for len(s.unacked) > 0 {
			s.acknowledge(0)
		}
		s.runWriters()
		for wait := s.longestWait(); wait > 0; wait -= time.Hour {
			if !s.stateless {
				s.advance(wait)
				break
			}
			s.advance(min(wait, time.Hour))
		}
		for s.advance(s.longestRest); s.runWriters(); {
			s.advance(s.longestRest)
		}
		if stats := s.pipeline.store.Stats(); stats.Held != 0 || stats.OpenWindows != 0 || !stats.NextClose.IsZero() {
			must(fmt.Errorf("%w: events are stranded: %+v", errStalled, stats))
		}
		if held := len(leases.held); held > 0 {
			must(fmt.Errorf("%w: %d leases are held for no event", errStalled, held))
		}
	}
}

// makeRoom requires that writing and compacting let a full store pull again, with no time passing.
func (s *simulation) makeRoom() {
	if s.pipeline.store.Stats().Full() {
		s.runWriters()
	}
	if s.pipeline.store.Stats().Full() && s.survives(s.pipeline.store.Reclaim(s.ctx)) {
		s.runWriters()
	}
	if stats := s.pipeline.store.Stats(); stats.Full() {
		must(fmt.Errorf("%w: pulling is paused for good: %+v", errStalled, stats))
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
