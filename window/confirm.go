package window

import (
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Confirm records that a batch is in its table. One commit remembers its ids, deletes its events, and makes
// dead letters of those that reused an id. It returns the receipts of the events that are done with.
func (s *Partition) Confirm(now time.Time, b *Batch) (receipts []uint64, err error) {
	err = s.store.change(func(w *pebble.Batch) error {
		if s == s.store.Rows {
			s.store.ledger.Rows += int64(len(b.Rows))
		}
		s.maxRows = min(2*s.maxRows, s.batchBytes)
		s.removeEntries(w, b, b.takes)
		for i := range b.takes {
			t := &b.takes[i]
			s.remember(w, t)
			receipts = s.settle(w, now, t, "", receipts)
			if s.suspects[t.window] > t.written() && t.partial {
				s.suspects[t.window] -= t.written()
			} else {
				delete(s.suspects, t.window)
			}
		}
		s.unseal(w, b)
		return nil
	})
	return receipts, err
}

// Reject takes back a batch that is certainly not in its table; its events will be sealed again.
// reasons says why, by index, for the rows that are at fault. Each of those is halved until the fault is
// one event's, which becomes a dead letter.
func (s *Partition) Reject(now time.Time, b *Batch, reasons map[int]string) (receipts []uint64, err error) {
	err = s.store.change(func(w *pebble.Batch) error {
		// Only one fault may be reported at a time, so the rows sent again for each should be few.
		s.maxRows = max(len(b.Rows)/2, min(2*len(reasons), len(b.Rows)), 1)
		for i := range b.takes {
			b.takes[i].revisit = true
		}
		for i, row := range b.Rows {
			reason, atFault := reasons[i]
			t := &b.takes[row.take]
			switch {
			case !atFault:
			case t.written() > 1:
				s.suspects[t.window] = t.written()
			default:
				delete(s.suspects, t.window)
				t.rejectOnly()
				s.removeEntries(w, b, []take{*t})
				receipts = s.settle(w, now, t, reason, receipts)
			}
		}
		s.unseal(w, b)
		return nil
	})
	return receipts, err
}

// rejectOnly condemns the take's one written event. What was judged to reuse its id has to be judged again.
func (t *take) rejectOnly() {
	at := slices.IndexFunc(t.entries, func(e entry) bool { return e.verdict.written() })
	t.entries[at].verdict = rejected
	if n := slices.IndexFunc(t.entries[at:], func(e entry) bool { return e.verdict == reusesID }); n >= 0 {
		t.entries, t.partial = t.entries[:at+n], true
	}
}

// settle accounts for a take's entries, which have been removed.
func (s *Partition) settle(w *pebble.Batch, now time.Time, t *take, rejection string, receipts []uint64) []uint64 {
	l := &s.store.ledger
	var letters []DeadLetter
	for i := range t.entries {
		e := &t.entries[i]
		e.count(l, s, -1)
		s.store.bodies.drop(e)
		switch {
		case e.verdict == reusesID || e.verdict == rejected:
			reason := rejection
			if e.verdict == reusesID {
				reason = ""
			}
			pieces := s.codec.Bury(now, t.key, e.body, reason)
			pieces[len(pieces)-1].Receipt = e.receipt
			letters, l.Received = append(letters, pieces...), l.Received+int64(len(pieces)-1)
			continue
		case e.verdict == duplicate:
			l.Duplicates++
		case e.verdict.written() && s == s.store.Rows:
			l.Written++
		case e.verdict.written():
			l.Dead++
		}
		if e.receipt != 0 {
			receipts = append(receipts, e.receipt)
		}
	}
	if len(letters) > 0 {
		s.store.addLetters(w, now, letters)
	}
	if t.partial {
		last := &t.entries[len(t.entries)-1]
		s.put(w, t.window, last.seq, &entry{arrival: last.arrival, key: t.key})
	}
	return receipts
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
	remove(w, s.batchKey(b.Lane))
	delete(s.unconfirmed, b)
	b.release()
}
