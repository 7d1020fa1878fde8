package window

import (
	"cmp"
	"context"
)

const defaultBatchBytes = 1 << 20

// Partition is the windows that go to one table. It keeps its parts in step; each has a job of its own.
type Partition struct {
	store       *Store
	id          partitionID
	batchBytes  int
	maxInFlight int // bytes of sealed batches

	// The commit lock guards these. Changing the rules takes the sealer's lock too, so either lock suffices to read them.
	ledger   *partitionLedger
	rules    Rules
	events   eventLog
	open     openWindows
	timers   timers
	schedule schedule
	ids      dedupeIndex
	outbox   outbox
	newCuts  []uint64 // the entries that Reject has cut at, until the sealer takes them

	sealer sealer
}

func newPartition(s *Store, id partitionID, o Options) *Partition {
	// A batch takes several times its size on its way out, which matters where many stores each have little memory.
	memory := int(o.Memory)
	batchBytes, maxInFlight := min(max(memory/12, defaultBatchBytes/4), defaultBatchBytes), max(memory/2-defaultBatchBytes, memory/6)
	p := &Partition{
		store: s, id: id, batchBytes: cmp.Or(o.BatchBytes, batchBytes), maxInFlight: maxInFlight,
		ledger: &s.commits.ledger.Partitions[id],
	}
	p.events = eventLog{partition: id, ledger: p.ledger, lastAdded: map[int32]uint64{}}
	if s.InMemory() {
		p.events.bodies = &bodies{}
	}
	p.open = openWindows{sizes: map[windowID]tally{}}
	p.timers = timers{partition: id}
	p.schedule = schedule{ledger: p.ledger, flushUpTo: closed, rests: id == rowPartition, remote: o.Remote != nil}
	p.ids = dedupeIndex{partition: id, ledger: p.ledger, countOnly: o.Distinct}
	p.outbox = outbox{partition: id, ledger: p.ledger}
	p.sealer.partition, p.sealer.cuts = p, map[uint64]bool{}
	return p
}

// load finds the earliest timers, the open windows and the batches that were never confirmed.
func (p *Partition) load() error {
	db := p.store.db
	err := p.timers.load(db, func(id windowID) bool {
		p.open.set(id, unknownSize)
		return !p.open.overflowed
	})
	if err != nil {
		return err
	}
	p.schedule.unknownArrivals = p.timers.next[urgent] != never
	if err := p.outbox.load(db, &p.events, p.store.commits.ledger.Format); err != nil {
		return err
	}
	for _, b := range p.outbox.batches {
		p.open.seal(b)
	}
	return nil
}

// configure changes the rules, and has windows that smaller limits may have filled looked at.
func (p *Partition) configure(tx *tx, rules Rules, comparer Comparer) {
	p.rules, p.sealer.comparer = rules, comparer
	p.schedule.restUntil = p.schedule.restFrom // it came from the old rules
	if sweep := p.sealer.sweep; sweep != nil {
		sweep.cutoffs = onlyUrgent // they came from the old rules
	}
	smaller := rules.MaxBytes < p.ledger.MaxBytes ||
		rules.MaxEvents > 0 && (p.ledger.MaxEvents == 0 || rules.MaxEvents < p.ledger.MaxEvents)
	p.ledger.MaxBytes, p.ledger.MaxEvents = rules.MaxBytes, rules.MaxEvents
	if smaller {
		p.timers.setUrgent(tx, never, p.open.maybeFull(&rules))
	}
}

// Due reports whether Seal has anything to look at, and memory for another batch. It reads nothing from the disk.
func (p *Partition) Due(w Watermark) (due bool) {
	p.store.commits.locked(func() {
		cutoffs, _ := p.cutoffs(w)
		due = p.outbox.bytes() <= p.maxInFlight && (p.schedule.sweeping || p.timers.next.within(cutoffs))
	})
	return due && p.sealer.suspended.Load() == 0
}

// cutoffs says which timers are due, and how many windows one sweep may take. When none are due and
// the store is short of space, the oldest are.
func (p *Partition) cutoffs(w Watermark) (_ times, maxWindows int) {
	cutoffs := p.schedule.cutoffs(&p.rules, w)
	if !p.timers.next.within(cutoffs) && p.store.space.crowded() {
		cutoffs[byAge] = always
		return cutoffs, maxCrowdedWindows
	}
	return cutoffs, maxSweepWindows
}

// Recovered returns, once, the batches that were sealed before Open and never confirmed.
// Any of them may have been appended.
func (p *Partition) Recovered() []*Batch {
	p.sealer.mu.Lock()
	defer p.sealer.mu.Unlock()
	var batches []*Batch
	p.store.commits.locked(func() { batches, p.outbox.recovered = p.outbox.recovered, nil })
	for _, b := range batches {
		for _, t := range b.takes {
			for i := range t.entries {
				if e := &t.entries[i]; e.verdict.written() {
					e.fingerprint = p.sealer.comparer.Fingerprint(e.body)
				}
			}
		}
	}
	return batches
}

// ClearDedupeIndex drops every remembered id, as is right when their table is gone, and saves metadata in the same commit.
func (p *Partition) ClearDedupeIndex(metadata map[string][]byte) error {
	p.sealer.mu.Lock()
	defer p.sealer.mu.Unlock()
	p.sealer.dropSnapshot()
	return p.store.commits.run(func(tx *tx) {
		for len(p.ledger.Epochs) > 0 {
			p.ids.dropOldest(tx)
		}
		tx.setMetadata(metadata)
	})
}

// idExpiry says whether the oldest remembered ids should be dropped now.
func (p *Partition) idExpiry() expiry {
	if p.rules.Batch {
		return notExpired
	}
	return p.ids.expiry(p.store.commits.ledger.Running-p.rules.Remember, p.store.space.idBudget(p.id), p.oldestArrival())
}

// oldestArrival is a time before which no held event arrived. It is never if none is held.
func (p *Partition) oldestArrival() int64 {
	if p.ledger.Keys == 0 {
		return never
	}
	if p.schedule.unknownArrivals {
		return closed
	}
	oldest := min(p.timers.next[byAge], p.outbox.oldestArrival())
	if p.schedule.sweeping {
		oldest = min(oldest, p.schedule.oldest)
	}
	return oldest
}

// nextClose is the earliest time at which a window can fall due, or fell due and is not confirmed yet.
func (p *Partition) nextClose() int64 {
	if p.ledger.Keys == 0 {
		return never
	}
	next := min(p.rules.closing(p.timers.next), p.outbox.dueSince())
	if p.schedule.sweeping {
		next = min(next, p.schedule.dueSince)
	}
	return next
}

// flush makes the events that are held now due, and waits until none of them is.
func (p *Partition) flush(ctx context.Context) error {
	var upTo int64
	p.store.commits.locked(func() { upTo = p.schedule.beginFlush() })
	defer p.store.commits.locked(p.schedule.endFlush)
	return p.store.commits.await(ctx, func() bool { return p.oldestArrival() > upTo })
}
