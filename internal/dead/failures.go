package dead

import (
	"cmp"
	"slices"
	"sync"

	"nestd/ingest"
)

// failures counts the events that are still dead after a replay. Each has its dead letter already, so none is written.
type failures struct {
	mu     sync.Mutex
	counts map[Why]int64
	// late are the events of this round that were mapped, and then could not be written.
	late map[origin]bool
}

// origin is an event's place in its message.
type origin struct {
	message  string
	position int
}

func newFailures() *failures { return &failures{counts: map[Why]int64{}, late: map[origin]bool{}} }

func (f *failures) add(why Why) {
	if note := pieceNote.FindStringSubmatch(why.Reason); note != nil && note[1] != "1" {
		return // one event, however many pieces
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[Why{why.Cause, pieceNote.ReplaceAllString(why.Reason, "")}]++
}

// addBatch takes the place of the dead-letter table.
func (f *failures) addBatch(b *ingest.Batch) {
	for _, row := range b.Rows {
		l := ingest.ReadDeadLetter(row)
		f.add(Why{l.Cause, l.Text})
		f.mu.Lock()
		f.late[origin{string(l.ID), l.Position}] = true
		f.mu.Unlock()
	}
}

// takeLate ends a round.
func (f *failures) takeLate() map[origin]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	late := f.late
	f.late = map[origin]bool{}
	return late
}

func (f *failures) sorted() (counts []Count, total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for why, number := range f.counts {
		counts, total = append(counts, Count{Why: why, Number: number}), total+number
	}
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Number, a.Number), cmp.Compare(a.Reason, b.Reason)) })
	return counts, total
}
