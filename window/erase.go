package window

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Entities names some entities: it returns the Event.Key of each on a day.
type Entities func(day int32) [][]byte

// Holdings counts what a store has of some entities.
type Holdings struct {
	Events int64 // held, duplicates included
	IDs    int64 // remembered
}

// Count reports what Erase would erase now.
func (s *Store) Count(entities Entities) (Holdings, error) {
	e := eraser{partition: s.Rows, dryRun: true}
	err := e.run(entities)
	return e.found, err
}

// Erase deletes the entities' held events, which count as skipped, and their remembered ids. Events that arrive meanwhile may stay.
//
// It first waits for the sealed batches to be confirmed or rejected, and afterwards for the dead letters that are held,
// so others must be doing that work. Anything else of the entities is then in their tables. Last, it rewrites the store's
// files, so that none keeps a byte of any event or dead letter that has been erased or written.
func (s *Store) Erase(ctx context.Context, entities Entities) (Holdings, error) {
	if s.InMemory() {
		return Holdings{}, errors.New("events that are held in memory cannot be erased, since their messages would come again")
	}
	e := eraser{partition: s.Rows}
	if err := e.runBetweenBatches(ctx, entities); err != nil {
		return e.found, err
	}
	if err := s.DeadLetters.flush(ctx); err != nil {
		return e.found, fmt.Errorf("waiting for the held dead letters to be written: %w", err)
	}
	if err := s.db.purge(ctx, s.dropIdleSnapshots); err != nil {
		return e.found, fmt.Errorf("rewriting the state's files: %w", err)
	}
	return e.found, nil
}

// eraser finds and deletes the windows of some entities, one day at a time.
type eraser struct {
	partition *Partition
	dryRun    bool
	found     Holdings
}

// runBetweenBatches runs while no batch is sealed. It holds no lock while it waits for those in flight,
// since settling one may need the sealer's lock, or a writer that would be blocked on it.
func (e *eraser) runBetweenBatches(ctx context.Context, entities Entities) error {
	p := e.partition
	p.sealer.mu.Lock() // waits for a Seal that is under way
	p.sealer.suspended.Add(1)
	p.sealer.mu.Unlock()
	defer p.sealer.suspended.Add(-1)
	if err := p.store.commits.await(ctx, func() bool { return len(p.outbox.batches) == 0 }); err != nil {
		return fmt.Errorf("waiting for the rows in flight to be written: %w", err)
	}
	p.sealer.mu.Lock()
	defer p.sealer.mu.Unlock()
	p.sealer.dropSnapshot()
	return e.run(entities)
}

func (e *eraser) run(entities Entities) error {
	p, db := e.partition, e.partition.store.db
	epochs, days := map[uint32][]byte{}, map[int32]bool{} // each epoch's prefix, by its number
	p.store.commits.locked(func() {
		for i := range p.ledger.Epochs {
			epochs[p.ledger.Epochs[i].Number] = p.ids.appendPrefix(nil, &p.ledger.Epochs[i])
		}
	})
	for _, prefix := range append(slices.Collect(maps.Values(epochs)), []byte{eventSpace, p.id}) {
		if err := findDays(db, prefix, days); err != nil {
			return db.explain(err)
		}
	}
	for day := range days {
		var windows []windowID
		for _, key := range entities(day) {
			windows = append(windows, newWindowID(day, key))
		}
		slices.SortFunc(windows, compareIDs)
		windows = slices.Compact(windows)
		err := e.eraseEvents(windows)
		for number, prefix := range epochs {
			err = errors.Join(err, e.eraseIDs(number, prefix, windows))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findDays adds the days of the windows that follow a prefix in any key.
func findDays(db *database, prefix []byte, days map[int32]bool) error {
	it, err := db.iterate(prefix)
	if err != nil {
		return err
	}
	for valid := it.First(); valid; {
		id := windowID(it.Key()[len(prefix):])
		days[id.day()] = true
		valid = id.day() < math.MaxInt32 && it.SeekGE(binary.BigEndian.AppendUint32(slices.Clip(prefix), binary.BigEndian.Uint32(id[:])+1))
	}
	return it.Close()
}

// scanWindows visits the keys that have a prefix and then one of the sorted windows. It closes the iterator.
func scanWindows(it *pebble.Iterator, prefix []byte, windows []windowID, visit func(id windowID, key, value []byte)) error {
	start := slices.Clone(prefix)
	for _, id := range windows {
		start = append(start[:len(prefix)], id[:]...)
		for valid := it.SeekGE(start); valid && bytes.HasPrefix(it.Key(), start); valid = it.Next() {
			visit(id, it.Key(), it.Value())
		}
		if it.Error() != nil {
			break
		}
	}
	return it.Close()
}

func (e *eraser) eraseEvents(windows []windowID) (err error) {
	p, prefix := e.partition, []byte{eventSpace, e.partition.id}
	var it *pebble.Iterator
	var seq uint64
	p.store.commits.locked(func() {
		for i := 0; i < len(windows) && !e.dryRun; i++ {
			p.open.remove(windows[i]) // so that an event that arrives from now on brings its own key and timer
		}
		seq = p.store.commits.ledger.Seq
		it, err = p.store.db.iterate(prefix)
	})
	if err != nil {
		return err
	}
	var held []windowID
	var counts logCounts
	err = scanWindows(it, prefix, windows, func(id windowID, _, value []byte) {
		if len(held) == 0 || held[len(held)-1] != id {
			held = append(held, id)
		}
		entry := readEntry(0, value)
		counts = counts.plus(entry.counts())
	})
	e.found.Events += counts.events
	if err != nil || e.dryRun || len(held) == 0 {
		return p.store.db.explain(err)
	}
	return p.store.commits.run(func(tx *tx) {
		for _, id := range held {
			p.events.deleteRange(tx, id, id, seq)
		}
		p.events.count(tx, counts, -1)
		tx.ledger.Skipped += counts.events
	})
}

func (e *eraser) eraseIDs(number uint32, prefix []byte, windows []windowID) error {
	p := e.partition
	it, err := p.store.db.iterate(prefix)
	if err != nil {
		return err
	}
	var starts [][]byte
	var size int64
	err = scanWindows(it, prefix, windows, func(id windowID, key, value []byte) {
		if start := key[:len(prefix)+len(id)]; len(starts) == 0 || !bytes.Equal(starts[len(starts)-1], start) {
			starts = append(starts, bytes.Clone(start))
		}
		_, header := binary.Uvarint(value)
		e.found.IDs += int64(max((len(value)-header)/pairBytes, 1)) // a single record has half a pair
		size += int64(len(key) + len(value))
	})
	if err != nil || e.dryRun || len(starts) == 0 {
		return p.store.db.explain(err)
	}
	return p.store.commits.run(func(tx *tx) {
		for _, start := range starts {
			tx.deleteRange(start, prefixEnd(start))
		}
		if i := slices.IndexFunc(p.ledger.Epochs, func(e epoch) bool { return e.Number == number }); i >= 0 {
			p.ledger.Epochs[i].Bytes -= size
		}
	})
}
