package window

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// Seal closes windows that are due, and durably freezes their events as a batch for a position.
// The batch has at most maxRows rows, unless that is 0. The writer must have no other batch.
// If the position has no stream, the batch is not durable until Place gives it one.
// Seal returns nil if the windows that it looked at were not due; Due tells if more are.
func (p *Partition) Seal(w Watermark, at Position, maxRows int) (*Batch, error) {
	s := &p.sealer
	s.callers.Add(1)
	s.mu.Lock()
	b, err := s.seal(w, at, cmp.Or(maxRows, math.MaxInt))
	behind := s.sweep != nil
	s.mu.Unlock()
	alone := s.callers.Add(-1) == 0
	if err != nil || b == nil {
		return nil, err
	}
	b.Behind = behind && alone
	if err := p.syncPosition(b); err != nil {
		return nil, err
	}
	return b, nil
}

// Place durably gives a sealed batch another stream or offset. No attempt to append it elsewhere may still succeed.
func (p *Partition) Place(b *Batch, at Position) error {
	err := p.store.commits.run(func(tx *tx) {
		tx.delete(p.outbox.key(b))
		b.Position = at
		p.outbox.save(tx, b)
	})
	if err != nil {
		return err
	}
	return p.syncPosition(b)
}

// syncPosition makes a batch durable if it may be appended.
func (p *Partition) syncPosition(b *Batch) error {
	if len(b.Rows) == 0 || b.Stream == "" {
		return nil
	}
	return p.store.Sync()
}

// sealer makes a partition's batches, one at a time. It reads a snapshot without the commit lock, so that
// events can be added and batches confirmed meanwhile, and takes that lock only to commit what it found.
type sealer struct {
	partition *Partition
	callers   atomic.Int32 // that hold mu or wait for it
	suspended atomic.Int32 // the erasures under way, during which nothing is due

	mu       sync.Mutex // taken before the commit lock
	comparer Comparer
	sweep    *sweep          // nil between sweeps
	snapshot *snapshot       // kept from batch to batch, until events are added or it has aged
	cuts     map[uint64]bool // the entries that must start a row when they are next sealed

	lastEntries int // of the last batch
}

// snapshot is a partition at one moment.
type snapshot struct {
	seq    uint64 // the ledger's
	until  int64  // the store's count of committed bytes at which it is replaced
	events *cursor
	ids    *deduplicator
	sealed []*Batch
}

func (s *sealer) seal(w Watermark, at Position, maxRows int) (*Batch, error) {
	p, db := s.partition, s.partition.store.db
	if err := db.broken(); err != nil || s.suspended.Load() > 0 {
		return nil, err
	}
	c := &collector{rules: &p.rules, batchBytes: p.batchBytes, maxRows: maxRows, cuts: s.cuts}
	c.batch = newBatch(at, min(p.batchBytes, defaultBatchBytes)*9/8, min(s.lastEntries*9/8, 1<<14))
	if err := s.collect(w, c); err != nil {
		s.dropSnapshot()
		return nil, db.fail(fmt.Errorf("reading the state: %w", err))
	}
	s.lastEntries = len(c.batch.entries)
	if len(s.sweep.windows) == 0 {
		s.dropSnapshot()
	}
	if err := p.store.commits.run(func(tx *tx) { s.commit(tx, c) }); err != nil {
		return nil, err
	}
	if len(c.batch.takes) == 0 {
		c.batch.release()
		return nil, nil
	}
	return c.batch, nil
}

// collect goes on with the sweep, after starting one if need be.
func (s *sealer) collect(w Watermark, c *collector) (err error) {
	p := s.partition
	if s.sweep == nil {
		if err := s.beginSweep(w); err != nil {
			return err
		}
	}
	p.store.commits.locked(func() {
		for _, seq := range p.newCuts {
			s.cuts[seq] = true
		}
		p.newCuts = nil
		p.open.watch()
		c.batch.written = max(w.Now.UnixMicro(), p.ledger.Written+1)
		err = s.refreshSnapshot()
	})
	if err != nil {
		return err
	}
	c.sweep, c.snapshot = s.sweep, s.snapshot
	return c.fill()
}

func (s *sealer) beginSweep(w Watermark) error {
	p, sw := s.partition, &sweep{began: w.Now.UnixMicro()}
	var maxWindows int
	p.store.commits.locked(func() {
		sw.cutoffs, maxWindows = p.cutoffs(w)
		sw.left = p.timers.beginScan()
		p.schedule.beginSweep(sw)
	})
	if err := sw.gather(p.store.db, &p.timers, &p.rules, maxWindows); err != nil {
		return err
	}
	p.store.commits.locked(func() {
		p.timers.endScan(sw.left)
		p.schedule.gathered(sw, &p.rules)
	})
	s.sweep = sw
	return nil
}

// refreshSnapshot makes sure that the snapshot has every event. The commit lock must be held.
// Keeping the last one saves seeking in every file again for each batch of a long sweep. It is not kept for long,
// because it keeps memtables, files and confirmed batches from being freed.
func (s *sealer) refreshSnapshot() error {
	p, db, l := s.partition, s.partition.store.db, &s.partition.store.commits.ledger
	committed := p.store.space.committed.Load()
	if s.snapshot != nil && p.events.lastAddedToAny <= s.snapshot.seq && committed < s.snapshot.until {
		return nil
	}
	s.dropSnapshot()
	events, eventsErr := p.events.openCursor(db, s.sweep.dense)
	ids, idsErr := p.ids.openDeduplicator(db, l.Running, &p.rules, s.comparer)
	s.snapshot = &snapshot{seq: l.Seq, until: committed + db.memTable/8, events: events, ids: ids, sealed: slices.Clone(p.outbox.batches)}
	return errors.Join(eventsErr, idsErr)
}

func (s *sealer) dropSnapshot() {
	if s.snapshot != nil {
		s.partition.store.db.compactor.countWasted(s.snapshot.events.close() + s.snapshot.ids.close())
		s.snapshot = nil
	}
}

// dropIdleSnapshot lets go of the files and memtables that the snapshot keeps alive, unless it is being read.
func (s *sealer) dropIdleSnapshot() {
	if s.mu.TryLock() {
		defer s.mu.Unlock()
		s.dropSnapshot()
	}
}

// commit applies what a collector found, allowing for what has been added and confirmed since its snapshot.
func (s *sealer) commit(tx *tx, c *collector) {
	p, b := s.partition, c.batch
	defer p.open.unwatch()
	for _, id := range c.empty {
		if p.open.addedSinceWatch(id).events == 0 {
			p.open.remove(id)
		}
	}
	s.revisit(tx, c.sealed)
	s.postpone(tx, c.waiting)
	if len(b.takes) > 0 {
		for i := range b.takes {
			t := &b.takes[i]
			t.partial = t.partial || p.open.addedSinceWatch(t.window).events > 0
		}
		p.open.seal(b)
		p.outbox.add(tx, b)
	}
	if len(s.sweep.windows) == 0 {
		for t := range s.sweep.timers {
			p.timers.delete(tx, t)
		}
		p.schedule.endSweep(s.sweep)
		p.open.overflowed = p.open.overflowed && p.ledger.Keys > 0
		s.sweep = nil
	}
}

// revisit has windows that were in a sealed batch looked at again once they are not.
func (s *sealer) revisit(tx *tx, windows []windowID) {
	p := s.partition
	var free []windowID
	for _, id := range windows {
		if t := findTake(p.outbox.batches, id); t != nil {
			t.revisit = true
		} else {
			free = append(free, id)
		}
	}
	p.timers.setUrgent(tx, p.schedule.oldest, free)
}

// postpone gives new timers to windows that were not due, and corrects the sizes of those that were counted.
func (s *sealer) postpone(tx *tx, windows []waitingWindow) {
	p := s.partition
	slices.SortStableFunc(windows, func(a, b waitingWindow) int { return slices.Compare(a.times[:], b.times[:]) })
	var ids, full []windowID
	for same := range runs(windows, func(a, b *waitingWindow) bool { return a.times == b.times }) {
		ids = ids[:0]
		for _, w := range same {
			ids = append(ids, w.id)
			if !w.counted {
				continue
			}
			size := w.size.plus(p.open.addedSinceWatch(w.id))
			p.open.set(w.id, size)
			if size != w.size && p.rules.full(size) {
				full = append(full, w.id)
			}
		}
		p.schedule.recordArrival(same[0].times[byIdle])
		p.timers.set(tx, same[0].times, ids)
	}
	p.timers.setUrgent(tx, never, full)
}
