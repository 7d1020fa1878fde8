package window

import (
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Confirm records that a batch is in its table. One commit remembers its ids, deletes its events, and adds letters[i]
// in place of b.Conflicts[i]. It returns the receipts of the events that are done with.
func (s *Partition) Confirm(now time.Time, b *Batch, letters [][]DeadLetter) (receipts []uint64, err error) {
	if len(letters) != len(b.Conflicts) {
		return nil, fmt.Errorf("confirming a batch with dead letters for %d of its %d reused ids", len(letters), len(b.Conflicts))
	}
	err = s.store.change(func(w *pebble.Batch) error {
		if s == s.store.Rows {
			s.store.ledger.Rows += int64(len(b.Rows))
		}
		s.removeEntries(w, b, b.takes)
		var out settlement
		for i := range b.takes {
			t := &b.takes[i]
			s.remember(w, t)
			for j := range t.entries {
				if e := &t.entries[j]; e.verdict == reusesID {
					s.settle(e, letters[0], &out)
					letters = letters[1:]
				} else {
					s.settle(e, nil, &out)
				}
			}
			if t.partial {
				s.keepKey(w, t, &t.entries[len(t.entries)-1])
			}
		}
		s.store.addLetters(w, now, out.letters)
		receipts = out.receipts
		s.unseal(w, b)
		return nil
	})
	return receipts, err
}

// EventIndex names Rows[Row].Events[Event] of a batch.
type EventIndex struct{ Row, Event int }

// RejectedEvent is an event that cannot be written, and the one or more dead letters that take its place.
type RejectedEvent struct {
	EventIndex
	Letters []DeadLetter
}

// Rejection says what must change before a batch's events are sealed again.
type Rejection struct {
	// Events are removed, with their duplicates in the batch.
	Events []RejectedEvent
	// Cuts are events that each start a row the next time that they are sealed. A restart forgets them.
	Cuts []EventIndex
}

// Reject takes back a batch that is certainly not in its table. It returns the receipts of the events that are done with.
func (s *Partition) Reject(now time.Time, b *Batch, r Rejection) (receipts []uint64, err error) {
	err = s.store.change(func(w *pebble.Batch) error {
		byRow := map[int][]*entry{}
		find := func(at EventIndex) (*take, *entry) {
			row := &b.Rows[at.Row]
			t := &b.takes[row.take]
			if byRow[at.Row] == nil {
				for i := row.first; len(byRow[at.Row]) < len(row.Events); i++ {
					if t.entries[i].verdict.written() {
						byRow[at.Row] = append(byRow[at.Row], &t.entries[i])
					}
				}
			}
			return t, byRow[at.Row][at.Event]
		}
		letters := map[*take]map[uint64][]DeadLetter{}
		for _, bad := range r.Events {
			t, e := find(bad.EventIndex)
			if letters[t] == nil {
				letters[t] = map[uint64][]DeadLetter{}
			}
			letters[t][e.id] = bad.Letters
		}
		for _, at := range r.Cuts {
			t, e := find(at)
			if letters[t][e.id] != nil {
				continue
			}
			if s.cuts[t.window] == nil {
				s.cuts[t.window] = map[uint64]bool{}
			}
			s.cuts[t.window][e.seq] = true
		}
		var out settlement
		for i := range b.takes {
			t := &b.takes[i]
			t.revisit = true
			if letters[t] != nil {
				s.removeRejected(w, t, letters[t], &out)
			}
		}
		s.store.addLetters(w, now, out.letters)
		receipts = out.receipts
		s.unseal(w, b)
		return nil
	})
	return receipts, err
}

// removeRejected removes the events of a take whose ids have dead letters, and their duplicates.
func (s *Partition) removeRejected(w *pebble.Batch, t *take, letters map[uint64][]DeadLetter, out *settlement) {
	stays := func(e entry) bool { return e.verdict == reusesID || e.verdict != keyOnly && letters[e.id] == nil }
	for i := range t.entries {
		e := &t.entries[i]
		if stays(*e) {
			continue
		}
		key := s.eventKey(t.window, e.seq)
		remove(w, key[:])
		if e.verdict.written() {
			s.settle(e, letters[e.id], out)
		} else {
			s.settle(e, nil, out)
		}
	}
	if !stays(t.entries[0]) && (t.partial || slices.ContainsFunc(t.entries, stays)) {
		s.keepKey(w, t, &t.entries[0])
	}
}

// settlement is what removing entries leaves to do.
type settlement struct {
	letters  []DeadLetter
	receipts []uint64
}

// settle accounts for an entry that has been removed. Its letters, if it has any, take its place and its receipt.
func (s *Partition) settle(e *entry, letters []DeadLetter, out *settlement) {
	l := &s.store.ledger
	e.count(l, s, -1)
	s.store.bodies.drop(e)
	switch {
	case len(letters) > 0:
		out.letters = append(out.letters, letters...)
		out.letters[len(out.letters)-1].Receipt = e.receipt
		l.Received += int64(len(letters) - 1)
		return
	case e.verdict == duplicate:
		l.Duplicates++
	case e.verdict.written() && s == s.store.Rows:
		l.Written++
	case e.verdict.written():
		l.Dead++
	}
	if e.receipt != 0 {
		out.receipts = append(out.receipts, e.receipt)
	}
}

// keepKey puts the window's key in the place of a removed entry, for the entries that follow it.
func (s *Partition) keepKey(w *pebble.Batch, t *take, removed *entry) {
	s.put(w, t.window, removed.seq, &entry{arrival: removed.arrival, key: t.key})
}

// removeEntries deletes long runs of entries as ranges, which Pebble can drop without reading them again.
func (s *Partition) removeEntries(w *pebble.Batch, b *Batch, takes []take) {
	const minRange = 256
	for len(takes) > 0 {
		// A range across windows would also delete what has arrived between them since.
		day, n, entries := takes[0].window.day(), 1, len(takes[0].entries)
		for undisturbed := s.lastAdded[day] <= b.seq; undisturbed && n < len(takes) && takes[n].adjacent && takes[n].window.day() == day; n++ {
			entries += len(takes[n].entries)
		}
		run, last := takes[:n], &takes[n-1]
		if takes = takes[n:]; entries >= minRange {
			from, end := s.eventKey(run[0].window, firstSeq), s.eventKey(last.window, last.entries[len(last.entries)-1].seq+1)
			removeRange(w, from[:], end[:])
			continue
		}
		for _, t := range run {
			for i := range t.entries {
				key := s.eventKey(t.window, t.entries[i].seq)
				remove(w, key[:])
			}
		}
	}
}

func (s *Partition) unseal(w *pebble.Batch, b *Batch) {
	var revisit []windowID
	for _, t := range b.takes {
		if delete(s.sealed, t.window); t.revisit || t.partial {
			revisit = append(revisit, t.window)
		}
	}
	s.lookAtOnce(w, revisit)
	remove(w, s.batchKey(b.Writer))
	delete(s.unconfirmed, b)
	b.release()
}
