package proto

import (
	"cmp"
	"slices"
)

// Size is logical bytes as BigQuery bills them: of some rows, and of their events in a flat table.
type Size struct{ Nested, Flat int64 }

// Folder makes rows of events, whichever earlier layout encoded them. It is for one goroutine.
type Folder struct {
	// Coverage, if not nil, learns how many values `latest` overwrites.
	Coverage *Coverage

	layout *Layout
	row    *levelFolder
	events []heldEvent
	sorted []*heldEvent
	pieces []piece
	size   Size
	trial  []byte
}

// heldEvent is an event of the row being folded.
type heldEvent struct {
	record
	arrival int
	rank    int  // in the row's order
	hasTime bool // one of the user's columns holds its time
}

// piece is the fields that one event gives to a level or an array.
type piece struct {
	event *heldEvent
	wire  []byte
}

// NewFolder returns a folder of rows for the layout.
func (l *Layout) NewFolder() *Folder {
	f := &Folder{layout: l}
	f.row = newLevelFolder(l.Level, l.version, &f.size)
	return f
}

// Fold appends the row of one window's events, which are distinct and in order of arrival. written is when the row
// was sealed, in epoch microseconds. It fails only if a rollup overflows, which fewer events may not: see Split.
func (f *Folder) Fold(dst, key []byte, bodies [][]byte, written int64) ([]byte, Size, error) {
	const dayBytes, timeBytes = 8, 8
	defer f.letGo()
	f.sort(bodies)
	keyBytes, _ := f.layout.Row.logicalBytes(key)
	f.size = Size{int64(keyBytes + timeBytes), int64(len(bodies) * (keyBytes - dayBytes))}
	dst, err := f.row.fold(append(dst, key...), f.pieces, f.Coverage)
	if err != nil {
		return dst, Size{}, err
	}
	for _, e := range f.sorted {
		if !e.hasTime { // a flat table would need it too
			f.size.Flat += timeBytes
		}
	}
	return f.layout.Written.appendInt(dst, written), f.size, nil
}

func (f *Folder) sort(bodies [][]byte) {
	f.events = slices.Grow(f.events, len(bodies))[:len(bodies)]
	for i, body := range bodies {
		e := &f.events[i]
		e.read(body)
		e.arrival, f.sorted = i, append(f.sorted, e)
	}
	slices.SortFunc(f.sorted, f.compare)
	for rank, e := range f.sorted {
		e.rank, f.pieces = rank, append(f.pieces, piece{e, e.payload})
	}
}

// compare is the one order of events: by time, then `order` with NULL first, then publish time, then arrival.
func (f *Folder) compare(a, b *heldEvent) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	orderA, orderB := cursor(a.order), cursor(b.order)
	for i := range f.layout.Order {
		x, hasX := orderA.orderPart()
		y, hasY := orderB.orderPart()
		switch {
		case hasX && hasY:
			if c := f.layout.Order[i].Type.Compare(x, y); c != 0 {
				return c
			}
		case hasX:
			return 1
		case hasY:
			return -1
		}
	}
	return cmp.Or(cmp.Compare(a.published(), b.published()), cmp.Compare(a.arrival, b.arrival))
}

// letGo drops the events, each of which would keep its whole batch in memory.
func (f *Folder) letGo() {
	f.events, f.sorted, f.pieces = emptied(f.events), emptied(f.sorted), emptied(f.pieces)
}

// emptied makes a slice ready for reuse, and lets go of what it pointed to. One that a huge row made grow is dropped.
func emptied[T any](s []T) []T {
	const keep = 1 << 13
	if cap(s) > keep {
		return nil
	}
	clear(s)
	return s[:0]
}

// Split cuts events whose row overflows into consecutive runs, and gives the length of each. Every run can be folded,
// except that a single event may overflow by itself. It takes time in proportion to n log n.
func (f *Folder) Split(key []byte, bodies [][]byte) (lengths []int) {
	coverage := f.Coverage
	f.Coverage = nil
	defer func() { f.Coverage, f.trial = coverage, nil }()
	for len(bodies) > 0 {
		n := max(f.longestRun(key, bodies), 1)
		lengths, bodies = append(lengths, n), bodies[n:]
	}
	return lengths
}

// longestRun finds a number of leading events that can be folded, while one more cannot.
func (f *Folder) longestRun(key []byte, bodies [][]byte) int {
	fits := func(n int) bool {
		var err error
		f.trial, _, err = f.Fold(f.trial[:0], key, bodies[:n], 0)
		return err == nil
	}
	good, bad := 0, 1
	for fits(bad) {
		if bad == len(bodies) {
			return bad
		}
		good, bad = bad, min(2*bad, len(bodies))
	}
	for bad-good > 1 {
		if middle := (good + bad) / 2; fits(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return good
}
