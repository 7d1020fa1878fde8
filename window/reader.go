package window

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// reader goes through windows in rising order, each in order of arrival.
type reader struct {
	shelf  *Partition
	arena  *arena
	events *pebble.Iterator
	probe  *pebble.Iterator // looks at a window's end without moving events
	memory memory

	window windowID
	bounds [2]eventKey
	// limit keeps a look at one window from running on through the tombstones of others.
	// A dense sweep has none: where a step lands is the next window that it wants.
	limit  []byte
	valid  bool
	failed error
}

func (s *Partition) newReader(a *arena, dense bool) (*reader, error) {
	prefix := []byte{eventSpace, s.index}
	events, err := s.store.disk.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: after(prefix)})
	r := &reader{shelf: s, arena: a, events: events, memory: memory{shelf: s}}
	if !dense {
		r.limit = r.bounds[1][:]
	}
	return r, err
}

// at compares the window that the reader is in with id. The reader must be valid.
func (r *reader) at(id windowID) int {
	window, _ := splitEventKey(r.events.Key())
	return compareIDs(window, id)
}

// isAt reports whether the last step ended in this window.
func (r *reader) isAt(id windowID) bool { return r.valid && r.at(id) == 0 }

// seek goes to a window's first entry, and reports whether it has one.
func (r *reader) seek(id windowID) bool {
	r.window, r.bounds = id, [2]eventKey{r.shelf.eventKey(id, firstSeq), r.shelf.eventKey(id, lastSeq)}
	if !r.valid || r.at(id) < 0 {
		r.moved(r.events.SeekGEWithLimit(r.bounds[0][:], r.limit))
	}
	return r.isAt(id)
}

// step goes to the next entry, and reports whether it is in the same window.
func (r *reader) step() bool {
	r.moved(r.events.NextWithLimit(r.limit))
	return r.isAt(r.window)
}

// moved keeps any error, which Pebble would clear at the next seek.
func (r *reader) moved(state pebble.IterValidityState) {
	if r.valid = state == pebble.IterValid; !r.valid && r.failed == nil {
		r.failed = r.events.Error()
	}
}

// keep copies the entry at hand into the arena.
func (r *reader) keep() *entry {
	_, seq := splitEventKey(r.events.Key())
	e := r.arena.keep(seq, r.events.Value())
	r.shelf.store.bodies.fetch(e)
	return e
}

func (r *reader) arrival() int64 { return readEntry(0, r.events.Value()).arrival }

// lastArrival is that of the window's last entry.
func (r *reader) lastArrival() (_ int64, err error) {
	if r.probe == nil {
		if r.probe, err = r.events.Clone(pebble.CloneOptions{}); err != nil {
			return 0, err
		}
	}
	if !r.probe.SeekLT(r.bounds[1][:]) {
		return 0, errors.Join(r.probe.Error(), errors.New("a window's last event is missing"))
	}
	return readEntry(0, r.probe.Value()).arrival, nil
}

func (r *reader) err() error { return errors.Join(r.failed, r.memory.failed) }

// close leaves errors to err, which must be asked first.
func (r *reader) close() {
	wasted := -int64(len(r.arena.bytes))
	for _, it := range append(r.memory.epochs, r.events, r.probe) {
		if it != nil {
			stats := it.Stats().InternalStats
			wasted += int64(stats.BlockBytes - stats.BlockBytesInCache)
			_ = it.Close()
		}
	}
	r.shelf.store.disk.compactor.wasted.Add(max(wasted, 0))
}
