package window

import (
	"fmt"
	"slices"
	"time"
)

// Confirm records that a batch is in its table. One commit remembers its ids, deletes its events, and adds letters[i]
// in place of b.Conflicts[i]. It returns the receipts of the events that are done with.
func (p *Partition) Confirm(now time.Time, b *Batch, letters [][]DeadLetter) (receipts []uint64, err error) {
	if len(letters) != len(b.Conflicts) {
		return nil, fmt.Errorf("confirming a batch with dead letters for %d of its %d reused ids", len(letters), len(b.Conflicts))
	}
	return p.settle(now, b, func(s *settlement) {
		if p.id == rowPartition {
			s.tx.ledger.Rows += int64(len(b.Rows))
		}
		p.ids.add(s.tx, b, &p.rules, p.store.space.idBudget(p.id))
		p.events.deleteTaken(s.tx, b)
		for i := range b.takes {
			t := &b.takes[i]
			for j := range t.entries {
				if e := &t.entries[j]; e.verdict == reusesID {
					s.replace(e, letters[0])
					letters = letters[1:]
				} else {
					s.finish(e)
				}
			}
			if t.partial {
				p.events.keepKey(s.tx, t, t.last())
			}
			if t.partial || t.revisit {
				s.revisit(t.window, t.last().arrival)
			}
		}
	})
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
func (p *Partition) Reject(now time.Time, b *Batch, r Rejection) (receipts []uint64, err error) {
	entries := b.rowEntries()
	letters := make([]map[uint64][]DeadLetter, len(b.takes)) // by take, then by id
	for _, bad := range r.Events {
		i := b.Rows[bad.Row].take
		if letters[i] == nil {
			letters[i] = map[uint64][]DeadLetter{}
		}
		letters[i][entries[bad.Row][bad.Event].id] = bad.Letters
	}
	return p.settle(now, b, func(s *settlement) {
		for _, at := range r.Cuts {
			if e := entries[at.Row][at.Event]; letters[b.Rows[at.Row].take][e.id] == nil {
				p.newCuts = append(p.newCuts, e.seq)
			}
		}
		for i := range b.takes {
			if letters[i] != nil {
				s.removeRejected(&b.takes[i], letters[i])
			}
			s.revisit(b.takes[i].window, b.oldest)
		}
	})
}

// rowEntries returns the entry of each event of each row.
func (b *Batch) rowEntries() [][]*entry {
	rows := make([][]*entry, len(b.Rows))
	for i, row := range b.Rows {
		for rest := b.takes[row.take].entries[row.first:]; len(rows[i]) < len(row.Events); rest = rest[1:] {
			if rest[0].verdict.written() {
				rows[i] = append(rows[i], &rest[0])
			}
		}
	}
	return rows
}

// settle takes a batch out of the outbox, in one commit with what decide does to its entries.
func (p *Partition) settle(now time.Time, b *Batch, decide func(*settlement)) (receipts []uint64, err error) {
	s := settlement{events: &p.events, oldest: never}
	err = p.store.commits.run(func(tx *tx) {
		s.tx = tx
		decide(&s)
		p.outbox.remove(tx, b)
		p.timers.setUrgent(tx, s.oldest, s.windows)
		p.store.DeadLetters.addLetters(tx, now, s.letters)
		b.release()
	})
	return s.receipts, err
}

// settlement accounts for the entries that confirming or rejecting a batch deletes, and gathers what follows from that.
type settlement struct {
	tx     *tx
	events *eventLog

	letters  []DeadLetter
	receipts []uint64
	windows  []windowID // that may have entries left, and no timer
	oldest   int64      // none of those entries arrived earlier
}

// finish counts an entry as its verdict says.
func (s *settlement) finish(e *entry) {
	s.events.release(s.tx, e)
	switch {
	case e.verdict == duplicate:
		s.tx.ledger.Duplicates++
	case e.verdict.written() && s.events.partition == rowPartition:
		s.tx.ledger.Written++
	case e.verdict.written():
		s.tx.ledger.Dead++
	}
	if e.receipt != 0 {
		s.receipts = append(s.receipts, e.receipt)
	}
}

// replace has dead letters take an entry's place. The last of them takes its receipt.
func (s *settlement) replace(e *entry, letters []DeadLetter) {
	s.events.release(s.tx, e)
	s.tx.ledger.Received += int64(len(letters) - 1)
	s.letters = append(s.letters, letters...)
	s.letters[len(s.letters)-1].Receipt = e.receipt
}

func (s *settlement) revisit(id windowID, firstArrival int64) {
	s.windows, s.oldest = append(s.windows, id), min(s.oldest, firstArrival)
}

// removeRejected deletes the events of a take whose ids have dead letters, and their duplicates.
// An event that reused such an id stays, and is judged again.
func (s *settlement) removeRejected(t *take, letters map[uint64][]DeadLetter) {
	stays := func(e entry) bool { return e.verdict == reusesID || e.verdict != keyOnly && letters[e.id] == nil }
	for i := range t.entries {
		e := &t.entries[i]
		if stays(*e) {
			continue
		}
		s.events.delete(s.tx, t.window, e)
		// A duplicate may be a redelivery of the same message, so its receipt must wait for the dead letter too.
		// Its copy of the letter is then a duplicate among the dead letters.
		if e.verdict.written() || e.receipt != 0 {
			s.replace(e, letters[e.id])
		} else {
			s.finish(e)
		}
	}
	if !stays(t.entries[0]) && (t.partial || slices.ContainsFunc(t.entries, stays)) {
		s.events.keepKey(s.tx, t, &t.entries[0])
	}
}
