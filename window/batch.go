package window

import (
	"sort"
	"sync"
)

// Position is where a batch is appended. A writer has at most one batch at a time.
type Position struct {
	Writer int
	Table  string // whatever identifies the table to the caller; "" in a batch of format 1
	Stream string
	Offset int64
}

// Batch is rows that are sealed: until Confirm or Reject, a restart finds the same events in the same rows,
// at the same position. After either, its bytes are no longer valid.
type Batch struct {
	Position
	// Rows is empty if the windows held nothing but duplicates and reused ids.
	Rows []Row
	// Conflicts are the events that reuse the id of an event with other values. They are in no row.
	Conflicts []Conflict
	// Behind says that more is due, and no other writer is waiting to seal it.
	Behind bool
	// Size is the bytes of its keys and events.
	Size int

	takes    []take // in rising order of window
	written  int64  // Row.Written of the first row of each window
	seq      uint64 // the ledger's, when the windows were read
	dueSince int64  // when the first of them fell due
	oldest   int64  // the earliest arrival
	*arena
}

// Row is the distinct events of one row, in order of arrival.
type Row struct {
	Key    []byte
	Events [][]byte
	// Written is when the row was sealed, in epoch microseconds. It rises strictly from each row of a window
	// to the next, whatever the clock does.
	Written int64

	take, first int // the indexes of its take, and of its first entry there
}

// Conflict is an event that reuses an id.
type Conflict struct{ Key, Body []byte }

// take is the entries of one window in a batch: always its earliest ones.
type take struct {
	window  windowID
	key     []byte
	entries []entry

	partial  bool // entries that lack a key follow
	revisit  bool // the window has entries that no timer names
	adjacent bool // no entry lay between it and the take before
	busy     bool // its ids each get a record in the dedupe index
}

func (t *take) last() *entry { return &t.entries[len(t.entries)-1] }

// newBatch makes room for this many bytes and entries at first. An arena that grows keeps its earlier slices in use.
func newBatch(at Position, bytes, entries int) *Batch {
	a, pooled := arenas.Get().(*arena)
	if !pooled {
		a = &arena{make([]byte, 0, bytes), make([]entry, 0, entries), make([][]byte, 0, entries)}
	}
	return &Batch{Position: at, dueSince: never, oldest: never, arena: a}
}

// include adds a take, and the rows and conflicts that its verdicts make.
func (b *Batch) include(t take) {
	start, written := 0, b.written
	for i := range t.entries {
		e := &t.entries[i]
		b.Size, b.oldest = b.Size+len(e.body), min(b.oldest, e.arrival)
		if e.verdict == startsRow {
			b.Rows = append(b.Rows, Row{Key: t.key, Written: written, take: len(b.takes), first: i})
			start, written, b.Size = len(b.bodies), written+1, b.Size+len(t.key)
		}
		if e.verdict.written() {
			b.bodies = append(b.bodies, e.body)
			b.Rows[len(b.Rows)-1].Events = b.bodies[start:]
		} else if e.verdict == reusesID {
			b.Conflicts = append(b.Conflicts, Conflict{t.key, e.body})
		}
	}
	b.takes = append(b.takes, t)
}

// find returns the take of a window, or nil. It reads only what never changes, so it needs no lock.
func (b *Batch) find(id windowID) *take {
	if compareIDs(id, b.takes[len(b.takes)-1].window) > 0 || compareIDs(id, b.takes[0].window) < 0 {
		return nil
	}
	i := sort.Search(len(b.takes), func(i int) bool { return compareIDs(b.takes[i].window, id) >= 0 })
	if b.takes[i].window != id {
		return nil
	}
	return &b.takes[i]
}

// arena is the memory of a batch. Slices of it stay valid when it grows.
type arena struct {
	bytes   []byte
	entries []entry
	bodies  [][]byte
}

var arenas sync.Pool

func (a *arena) add(seq uint64, value []byte) *entry {
	a.bytes = append(a.bytes, value...)
	a.entries = append(a.entries, readEntry(seq, a.bytes[len(a.bytes)-len(value):]))
	return &a.entries[len(a.entries)-1]
}

// truncate drops what was added since the arena was as long as mark.
func (a *arena) truncate(mark *arena) {
	clear(a.entries[len(mark.entries):])
	a.bytes, a.entries = a.bytes[:len(mark.bytes)], a.entries[:len(mark.entries)]
}

func (a *arena) release() {
	a.truncate(&arena{})
	clear(a.bodies)
	a.bodies = a.bodies[:0]
	arenas.Put(a)
}
