package window

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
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

// DeadLetter is a dead letter. Those with the same ID and Group are one.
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

// Add takes in arrivals. They are durable after the next Sync.
func (s *Store) Add(now time.Time, in Arrivals) error {
	order := sortByWindow(in.Events)
	return s.change(func(w *pebble.Batch) error {
		s.ledger.Received += int64(len(in.Events) + len(in.DeadLetters) + in.Skipped)
		s.ledger.Skipped += int64(in.Skipped)
		s.Rows.add(w, now, in.Events, order)
		s.addLetters(w, now, in.DeadLetters)
		setNotes(w, in.Metadata)
		return nil
	})
}

func (s *Store) addLetters(w *pebble.Batch, now time.Time, letters []DeadLetter) {
	events := make([]Event, len(letters))
	for i, l := range letters {
		events[i] = Event{Key: binary.BigEndian.AppendUint64(nil, l.Group), ID: l.ID, Body: l.Row, Receipt: l.Receipt}
	}
	s.DeadLetters.add(w, now, events, sortByWindow(events))
}

type placed struct {
	window windowID
	event  int32
	size   tally
	known  bool
}

// sortByWindow keeps the order of arrival within a window. Pebble inserts sorted keys much faster.
// Hashes are even, so dealing them into as many buckets as there are events leaves little for the sort to do.
func sortByWindow(events []Event) []placed {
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
	order := make([]placed, len(events))
	for i := range ids {
		at := &starts[bucket(&ids[i])]
		order[*at] = placed{window: ids[i], event: int32(i)}
		*at++
	}
	slices.SortStableFunc(order, func(a, b placed) int { return compareIDs(a.window, b.window) })
	return order
}

func (s *Partition) add(w *pebble.Batch, now time.Time, events []Event, order []placed) {
	store, arrival := s.store, now.UnixMicro()
	// In a loop of their own, the look-ups' cache misses overlap.
	for i := range order {
		order[i].size, order[i].known = s.open[order[i].window]
	}
	var opened, full []windowID
	for len(order) > 0 {
		id, size, known := order[0].window, order[0].size, order[0].known
		isNew, wasFull := size == tally{}, s.rules.full(size)
		if isNew {
			opened = append(opened, id)
		}
		for first := isNew; len(order) > 0 && order[0].window == id; order, first = order[1:], false {
			event := &events[order[0].event]
			e := entry{arrival: arrival, id: event.ID, receipt: event.Receipt, body: event.Body}
			if first {
				e.key = event.Key
			}
			s.put(w, id, store.nextSeq(), &e)
			size = tally{uint32(min(int(size.bytes)+len(event.Body), math.MaxInt32)), min(size.events+1, math.MaxInt32)}
		}
		s.know(id, size)
		// A window from before a restart has to be counted, if its count matters.
		if uncounted := isNew && (known || s.overflowed) && s.rules.MaxEvents > 0; uncounted || !wasFull && s.rules.full(size) {
			full = append(full, id)
		}
		if len(order) == 0 || order[0].window.day() != id.day() {
			s.lastAdded[id.day()] = store.ledger.Seq
			s.noteArrival(arrival)
			s.issue(w, s.rules.times(id.day(), arrival, arrival), opened)
			opened = opened[:0]
		}
	}
	s.lookAtOnce(w, full)
}

func (s *Partition) put(w *pebble.Batch, id windowID, seq uint64, e *entry) {
	store, key := s.store, s.eventKey(id, seq)
	e.count(&store.ledger, s, +1)
	e.body = store.bodies.stow(e.body)
	op := w.SetDeferred(len(key), e.size())
	copy(op.Key, key[:])
	e.appendTo(op.Value[:0])
	_ = op.Finish() // only a batch with an index can fail
}
