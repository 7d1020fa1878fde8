package window

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"time"
)

// Event is an event of the window with this Key and Day. Neither Key nor Body is empty.
type Event struct {
	Key  []byte
	Day  int32
	ID   uint64
	Body []byte
	// Receipt, unless 0, comes back once the event is in a table, or is found to be there already.
	Receipt uint64
}

// DeadLetter is a row of the dead-letter table. Those with the same ID and Group are duplicates.
type DeadLetter struct {
	ID uint64
	// Group is its window. A flood is cheapest if letters that come together share one, and later letters have others.
	Group   uint64
	Row     []byte
	Receipt uint64
}

// Arrivals is what one commit adds.
type Arrivals struct {
	Events      []Event
	DeadLetters []DeadLetter
	Skipped     int
	Metadata    map[string][]byte
}

// Add stores arrivals. They are durable after the next Sync.
func (s *Store) Add(now time.Time, in Arrivals) error {
	order := sortByWindow(in.Events)
	return s.commits.run(func(tx *tx) {
		tx.ledger.Received += int64(len(in.Events) + len(in.DeadLetters) + in.Skipped)
		tx.ledger.Skipped += int64(in.Skipped)
		s.Rows.add(tx, now, in.Events, order)
		s.DeadLetters.addLetters(tx, now, in.DeadLetters)
		tx.setMetadata(in.Metadata)
	})
}

func (p *Partition) addLetters(tx *tx, now time.Time, letters []DeadLetter) {
	events, keys := make([]Event, len(letters)), make([]byte, 0, 8*len(letters))
	for i, l := range letters {
		keys = binary.BigEndian.AppendUint64(keys, l.Group)
		events[i] = Event{Key: keys[8*i:], ID: l.ID, Body: l.Row, Receipt: l.Receipt}
	}
	p.add(tx, now, events, sortByWindow(events))
}

// arrival is where one event of a commit goes.
type arrival struct {
	window windowID
	event  int32 // its index in the commit
	bytes  uint32

	// These are set in the first arrival of each window.
	before, after tally // the window's size
	listed        bool  // openWindows had the window before
}

func sameWindow(a, b *arrival) bool { return a.window == b.window }

// sortByWindow keeps the order of arrival within a window. Pebble inserts sorted keys much faster.
// Hashes are uniform, so a counting sort on their first bits leaves little for the comparison sort to do.
func sortByWindow(events []Event) []arrival {
	ids, shift := make([]windowID, len(events)), 32-bits.Len(uint(len(events)))
	starts := make([]int32, 1<<(32-shift)+1)
	bucket := func(id *windowID) uint64 { return uint64(binary.BigEndian.Uint32(id[4:])) >> shift }
	for i := range events {
		ids[i] = newWindowID(events[i].Day, events[i].Key)
		starts[bucket(&ids[i])+1]++
	}
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	order := make([]arrival, len(events))
	for i := range ids {
		at := &starts[bucket(&ids[i])]
		order[*at] = arrival{window: ids[i], event: int32(i), bytes: uint32(len(events[i].Body))}
		*at++
	}
	slices.SortStableFunc(order, func(a, b arrival) int { return compareIDs(a.window, b.window) })
	return order
}

// runs splits a slice into its longest runs of neighbours that are the same.
func runs[T any](all []T, same func(a, b *T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := all; len(rest) > 0; {
			n := 1
			for n < len(rest) && same(&rest[0], &rest[n]) {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// add logs the events. The windows that they open get one timer for each day, and those that they fill an urgent one.
func (p *Partition) add(tx *tx, now time.Time, events []Event, order []arrival) {
	at := now.UnixMicro()
	p.open.grow(order)
	var full []windowID
	for day := range runs(order, func(a, b *arrival) bool { return a.window.day() == b.window.day() }) {
		var opened []windowID
		for window := range runs(day, sameWindow) {
			first := &window[0]
			isNew := first.before == unknownSize
			for i := range window {
				event := &events[window[i].event]
				e := entry{seq: tx.nextSeq(), arrival: at, id: event.ID, receipt: event.Receipt, body: event.Body}
				if isNew && i == 0 {
					e.key = event.Key
				}
				p.events.put(tx, first.window, &e)
			}
			if isNew {
				opened = append(opened, first.window)
			}
			// A window from before a restart has to be counted, if its count matters.
			uncounted := isNew && (first.listed || p.open.overflowed) && p.rules.MaxEvents > 0
			if uncounted || !p.rules.full(first.before) && p.rules.full(first.after) {
				full = append(full, first.window)
			}
		}
		p.events.recordAdded(tx, day[0].window.day())
		p.schedule.recordArrival(at)
		p.timers.set(tx, p.rules.times(day[0].window.day(), at, at), opened)
	}
	p.timers.setUrgent(tx, never, full)
}
