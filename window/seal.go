package window

import (
	"cmp"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Seal closes windows that are due, and durably freezes their events as a batch for a position.
// It has at most maxRows rows, unless that is 0.
// The writer must have no other batch. It returns nil if the windows it looked at were not due; Due tells if more are.
func (s *Partition) Seal(m Watermark, at Position, maxRows int) (*Batch, error) {
	b := &Batch{Position: at}
	// Seals queue apart from the store's lock. Confirms, which free memory, then go between any two of them.
	s.sealers.Add(1)
	s.sealing.Lock()
	err := s.store.change(func(w *pebble.Batch) error {
		b.arena = s.newArena() // not before the lock, at which many lanes may wait
		if !s.sweep.active() {
			if err := s.beginSweep(m); err != nil {
				return err
			}
		}
		b.seq, b.since = s.store.ledger.Seq, s.sweep.since
		b.written = max(m.Now.UnixMicro(), s.ledger.Written+1)
		if err := s.fill(w, b, cmp.Or(maxRows, math.MaxInt)); err != nil {
			return err
		}
		if b.Behind = len(s.sweep.windows) > 0; !b.Behind {
			s.endSweep(w)
		}
		if len(b.takes) > 0 {
			s.store.scratch = b.appendManifest(s.store.scratch[:0])
			set(w, s.batchKey(at.Writer), s.store.scratch)
			s.hold(b)
		}
		return nil
	})
	s.sealing.Unlock()
	b.Behind = s.sealers.Add(-1) == 0 && b.Behind
	if err == nil && len(b.Rows) > 0 {
		err = s.store.Sync()
	}
	if err != nil {
		return nil, err
	} else if len(b.takes) == 0 {
		b.release()
		return nil, nil
	}
	return b, nil
}

// hold makes later events of the batch's windows a new generation, with a key and a ticket of its own.
func (s *Partition) hold(b *Batch) {
	s.unconfirmed[b] = struct{}{}
	for _, row := range b.Rows {
		s.ledger.Written = max(s.ledger.Written, row.Written)
	}
	for i := range b.takes {
		t := &b.takes[i]
		s.sealed[t.window] = t
		if delete(s.open, t.window); t.partial {
			s.know(t.window, tally{})
		}
	}
}

// fill goes on with the sweep until the batch is full, or it has held the lock for long enough.
func (s *Partition) fill(w *pebble.Batch, b *Batch, maxRows int) error {
	const maxLooks = 1 << 14
	r, err := s.newReader(b.arena, s.sweep.dense)
	if err != nil {
		return err
	}
	defer r.close()
	afterWholeTake := false
	for looks := 0; len(s.sweep.windows) > 0 && b.Size < s.batchBytes && len(b.Rows) < maxRows && looks < maxLooks; looks++ {
		id := s.sweep.windows[0]
		s.sweep.windows = s.sweep.windows[1:]
		if earlier := s.sealed[id]; earlier != nil {
			// Its ids are not remembered yet, so its duplicates could not be told.
			earlier.revisit = true
			continue
		}
		adjacent := afterWholeTake && r.isAt(id)
		if !r.seek(id) {
			delete(s.open, id)
			afterWholeTake = false // the seek may have passed other windows
			continue
		}
		mark := *b.arena
		t, err := s.look(w, r, maxRows-len(b.Rows))
		if err != nil {
			return err
		}
		if afterWholeTake = len(t.entries) > 0 && !t.partial; len(t.entries) == 0 {
			b.bytes, b.entries = b.bytes[:len(mark.bytes)], b.entries[:len(mark.entries)]
			continue
		}
		t.adjacent = adjacent
		b.include(t)
	}
	return r.err()
}

// look reads the window that the reader is at, and returns what of it should be written now.
// If that is nothing, the window gets a new ticket.
func (s *Partition) look(w *pebble.Batch, r *reader, maxRows int) (take, error) {
	// A window with more entries than this is not read to its end just to learn that it is not due.
	const glance = 64
	// Bounds on reading a window that is mostly duplicates.
	const maxEntries, maxExcess = 1 << 18, 3

	id, start := r.window, len(r.arena.entries)
	cuts := s.cuts[id]
	want := max(s.rules.MaxBytes, s.batchBytes)
	first, last := int64(never), int64(closed)
	due := func() bool { return s.rules.times(id.day(), first, last).within(s.sweep.cutoffs) }

	if err := r.memory.recall(id, time.Duration(s.sweep.began-r.arrival())*time.Microsecond); err != nil {
		return take{}, err
	}
	var distinct tally
	more, read := true, 0
	for more && int(distinct.bytes) <= want && read <= maxExcess*want && len(r.arena.entries)-start < maxEntries {
		from, enough := len(r.arena.entries), read+want-int(distinct.bytes)
		for ; more && read <= enough && len(r.arena.entries)-start < maxEntries; more = r.step() {
			e := r.keep()
			if read += len(e.body); len(e.body) > 0 {
				first, last = min(first, e.arrival), max(last, e.arrival)
			}
			if len(r.arena.entries)-start != glance || s.sweep.urgent[id] || len(cuts) > 0 || first <= s.sweep.cutoffs[byAge] {
				continue
			}
			newest, err := r.lastArrival()
			if last = max(last, newest); err != nil || !due() {
				s.postpone(w, id, first, last)
				return take{}, err
			}
		}
		r.memory.judge(r.arena.entries[from:], &distinct)
	}

	entries := r.arena.entries[start:]
	t := take{window: id, key: entries[0].key, busy: r.memory.busy(int(distinct.events))}
	n, whole := s.cutRows(t.key, entries, maxRows, cuts)
	switch {
	case whole && !more && (read == 0 || due()), n == 0 && more:
		n = len(entries)
	case n == 0:
		s.postpone(w, id, first, last)
		s.know(id, distinct)
	}
	for i := range entries[:n] {
		delete(cuts, entries[i].seq)
	}
	if n > 0 && len(cuts) == 0 {
		delete(s.cuts, id)
	}
	t.entries, t.partial = entries[:n], more || n < len(entries)
	return t, nil
}

func (s *Partition) postpone(w *pebble.Batch, id windowID, first, last int64) {
	s.noteArrival(last)
	s.issue(w, s.rules.times(id.day(), first, last), []windowID{id})
}

// cutRows marks where each row starts. It returns how many entries make up full rows, and whether the rest
// may go with them.
func (s *Partition) cutRows(key []byte, entries []entry, maxRows int, cuts map[uint64]bool) (full int, whole bool) {
	var rows, rowBytes, rowEvents, size int
	for i := range entries {
		e := &entries[i]
		if !e.verdict.written() {
			continue
		}
		if rowEvents > 0 && (rowBytes+len(e.body) > s.rules.MaxBytes || cuts[e.seq]) {
			full, rowEvents = i, 0
		}
		if rowEvents == 0 {
			if rows == maxRows || size >= s.batchBytes {
				return i, false
			}
			e.verdict, rowBytes = startsRow, len(key)
			rows, size = rows+1, size+len(key)
		}
		rowEvents, rowBytes, size = rowEvents+1, rowBytes+len(e.body), size+len(e.body)
		if rowEvents == s.rules.MaxEvents || rowBytes >= s.rules.MaxBytes {
			full, rowEvents = i+1, 0
		}
	}
	return full, true
}
