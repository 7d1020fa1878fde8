package window

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// maxKnown bounds Partition.open, at about 27 MiB. Windows beyond it cost a key and a ticket per commit,
	// and close by size only when their tally is back.
	maxKnown          = 900_000
	defaultBatchBytes = 1 << 20
)

// Partition is the windows that go to one table.
type Partition struct {
	store      *Store
	index      byte
	ledger     *shelfLedger
	batchBytes int
	rules      Rules
	codec      Comparer

	open       map[windowID]tally
	overflowed bool             // open does not list every window
	lastAdded  map[int32]uint64 // by day
	next       times            // no ticket is earlier
	sweep      sweep
	rested     struct{ from, until int64 } // no time rule starts a sweep in between

	sealing sync.Mutex
	sealers atomic.Int32 // that hold it or wait for it

	sealed      map[windowID]*take // the windows in sealed batches; each is in at most one
	unconfirmed map[*Batch]struct{}
	saved       []*Batch                     // found at Open
	cuts        map[windowID]map[uint64]bool // the entries that must start a row when they are next sealed
}

func newPartition(store *Store, index byte, batchBytes int) *Partition {
	if batchBytes == 0 {
		batchBytes = defaultBatchBytes
	}
	return &Partition{
		store: store, index: index, ledger: &store.ledger.Shelves[index], batchBytes: batchBytes,
		open: map[windowID]tally{}, lastAdded: map[int32]uint64{}, sealed: map[windowID]*take{}, cuts: map[windowID]map[uint64]bool{},
		unconfirmed: map[*Batch]struct{}{},
	}
}

// load finds the head of each queue, which windows are open, and the batches that were never confirmed.
func (s *Partition) load() error {
	for q := range queues {
		s.next[q] = never
		err := s.scanTickets(q, closed, func(t ticket, windows []byte) bool {
			s.next[q] = min(s.next[q], t.times[q])
			if q != byAge {
				return false
			}
			for id := range windowIDs(windows) {
				s.know(id, tally{})
			}
			return !s.overflowed
		})
		if err != nil {
			return err
		}
	}
	return s.loadBatches()
}

func (s *Partition) know(id windowID, size tally) {
	if len(s.open) >= maxKnown {
		if _, known := s.open[id]; !known {
			s.overflowed = true
			return
		}
	}
	s.open[id] = size
}

func (s *Partition) configure(w *pebble.Batch, rules Rules, codec Comparer) {
	s.rules, s.codec = rules, codec
	if s.sweep.active() {
		s.sweep.cutoffs = times{closed, closed, closed, always} // they came from the old rules
	}
	smaller := rules.MaxBytes < s.ledger.MaxBytes ||
		rules.MaxEvents > 0 && (s.ledger.MaxEvents == 0 || rules.MaxEvents < s.ledger.MaxEvents)
	s.ledger.MaxBytes, s.ledger.MaxEvents = rules.MaxBytes, rules.MaxEvents
	if !smaller {
		return
	}
	var full []windowID
	for id, size := range s.open {
		if size == (tally{}) || rules.full(size) {
			full = append(full, id)
		}
	}
	s.lookAtOnce(w, full)
}

// openWindows is exact unless there are more than maxKnown; then some count twice.
func (s *Partition) openWindows() int64 {
	if s.overflowed {
		return s.ledger.Keys
	}
	return min(int64(len(s.open)), s.ledger.Keys)
}
