package window

import (
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// sweep is one pass over the windows whose tickets are due. It goes in key order, so that a whole day
// is read as it lies on disk, and it lasts for as many batches as it takes. Its tickets are removed at its end.
type sweep struct {
	cutoffs times
	tickets map[ticket]struct{}
	windows []windowID        // still to look at
	urgent  map[windowID]bool // named by an atOnce ticket
	dense   bool              // so many windows that stepping from one to the next beats seeking
	live    int64             // the store's bytes, at the start
	began   int64
	since   int64 // when the first of them fell due
	// An exhaustive sweep meets every window, so the latest arrival that it leaves behind is the latest of all.
	exhaustive bool
	latest     int64
}

func (w *sweep) active() bool { return len(w.tickets) > 0 }

// Bounds on one sweep's memory, and on how much closes early at a time for want of space.
const (
	maxSweepWindows   = 1 << 20
	maxSweepTickets   = 1 << 16
	maxCrowdedWindows = 1 << 11
	denseWindows      = 1 << 10
)

// A sweep reads most of the blocks that it passes however few windows it wants, so a large one is followed by a rest,
// in which more fall due.
const (
	restPerWindow = 2 * time.Millisecond
	restsPerRule  = 20
)

func (s *Partition) rest(windows int) time.Duration {
	longest := min(max(s.rules.Shortest()/restsPerRule, time.Second), 5*time.Second)
	return min(restPerWindow*time.Duration(windows), longest)
}

// clockSlack is how far the clock may go back before arrival times mean nothing, and all windows close.
const clockSlack = time.Minute

// cutoffs also gives the most windows that the sweep should take.
func (s *Partition) cutoffs(m Watermark) (_ times, maxWindows int) {
	m.Flush = m.Flush || s.clockWentBack(m)
	cutoffs := s.rules.cutoffs(m)
	if now := m.Now.UnixMicro(); !m.Flush && s == s.store.Rows && s.rested.from <= now && now < s.rested.until {
		cutoffs = times{closed, closed, closed, always}
	}
	if !s.next.within(cutoffs) && s.store.crowded() {
		cutoffs[byAge] = always
		return cutoffs, maxCrowdedWindows
	}
	return cutoffs, maxSweepWindows
}

func (s *Partition) noteArrival(arrival int64) {
	s.ledger.Latest, s.sweep.latest = max(s.ledger.Latest, arrival), max(s.sweep.latest, arrival)
}

func (s *Partition) clockWentBack(m Watermark) bool {
	return !s.rules.Batch && s.ledger.Latest > m.Now.Add(clockSlack).UnixMicro()
}

// Due reports whether Seal has anything to look at, and memory for another batch. It reads nothing from the disk.
func (s *Partition) Due(m Watermark) bool {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	inFlight := 0
	for b := range s.unconfirmed {
		inFlight += b.Size
	}
	if inFlight > s.store.maxInFlight {
		return false
	}
	cutoffs, _ := s.cutoffs(m)
	return s.sweep.active() || s.next.within(cutoffs)
}

func (s *Partition) beginSweep(m Watermark) error {
	cutoffs, maxWindows := s.cutoffs(m)
	w := sweep{cutoffs: cutoffs, tickets: map[ticket]struct{}{}, urgent: map[windowID]bool{}, began: m.Now.UnixMicro()}
	w.since, w.latest, w.live = w.began, w.began, s.store.stats.Load().inPebble()
	for _, q := range []queue{atOnce, byAge, byGrace, byIdle} {
		if s.next[q] > cutoffs[q] {
			continue
		}
		from := s.next[q]
		s.next[q] = never
		err := s.scanTickets(q, from, func(t ticket, windows []byte) bool {
			if t.times[q] > cutoffs[q] || len(w.windows) >= maxWindows || len(w.tickets) >= maxSweepTickets {
				s.next[q] = t.times[q]
				return false
			}
			if _, seen := w.tickets[t]; seen {
				return true
			}
			w.tickets[t], w.since = struct{}{}, min(w.since, s.rules.closing(t.times))
			for id := range windowIDs(windows) {
				if w.windows = append(w.windows, id); q == atOnce {
					w.urgent[id] = true
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(w.windows, compareIDs)
	w.windows = slices.Compact(w.windows)
	w.dense = len(w.windows) >= denseWindows
	w.exhaustive = cutoffs[byAge] == always && s.next[byAge] == never
	if w.cutoffs[byAge] != closed && !s.next.within(cutoffs) {
		s.rested.from, s.rested.until = w.began, w.began+s.rest(len(w.windows)).Microseconds()
	}
	s.sweep = w
	return nil
}

func (s *Partition) endSweep(w *pebble.Batch) {
	for t := range s.sweep.tickets {
		for _, key := range s.ticketKeys(t) {
			remove(w, key)
		}
	}
	if s.sweep.exhaustive {
		s.ledger.Latest = s.sweep.latest
	}
	s.sweep = sweep{}
	s.overflowed = s.overflowed && s.ledger.Keys > 0
}
