package window

import (
	"iter"
	"slices"
	"time"
)

// Bounds on one sweep's memory, and on how much closes early at a time for want of space.
const (
	maxSweepWindows   = 1 << 20
	maxSweepTimers    = 1 << 16
	maxCrowdedWindows = 1 << 11
)

// sweep is one pass over the windows whose timers are due. It goes in key order, so that a whole day
// is read as it lies on disk, and it lasts for as many batches as it takes. Its timers are deleted at its end.
type sweep struct {
	began   int64
	cutoffs times
	timers  map[timer]bool
	left    times             // the first timer of each queue that it does not have
	windows []windowID        // still to look at
	urgent  map[windowID]bool // named by an urgent timer
	dense   bool              // so many windows that stepping from one to the next beats seeking

	dueSince int64 // when the first of its timers fell due
	// An exhaustive sweep meets every window, so the latest arrival that it leaves behind is the latest of all.
	exhaustive bool
}

// gather reads the timers that are due, up to about maxWindows windows.
func (s *sweep) gather(db *database, ts *timers, rules *Rules, maxWindows int) error {
	const denseWindows = 1 << 10
	s.timers, s.urgent, s.dueSince = map[timer]bool{}, map[windowID]bool{}, s.began
	for _, q := range []queue{urgent, byAge, byGrace, byIdle} {
		from := s.left[q]
		if from > s.cutoffs[q] {
			continue
		}
		s.left[q] = never
		err := ts.scan(db, q, from, func(t timer, windows iter.Seq[windowID]) bool {
			if t.times[q] > s.cutoffs[q] || len(s.windows) >= maxWindows || len(s.timers) >= maxSweepTimers {
				s.left[q] = t.times[q]
				return false
			}
			if !s.timers[t] {
				s.add(t, windows)
				s.dueSince = min(s.dueSince, rules.closing(t.times))
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(s.windows, compareIDs)
	s.windows = slices.Compact(s.windows)
	s.dense = len(s.windows) >= denseWindows
	s.exhaustive = s.cutoffs[byAge] == always && s.left[byAge] == never
	return nil
}

func (s *sweep) add(t timer, windows iter.Seq[windowID]) {
	s.timers[t] = true
	for id := range windows {
		s.windows = append(s.windows, id)
		if t.times[urgent] != never {
			s.urgent[id] = true
		}
	}
}

// clockSlack is how far the clock may go back before arrival times mean nothing, and all windows close.
const clockSlack = time.Minute

// schedule decides when a partition is swept, and tells holders of the commit lock about the sweep under way.
type schedule struct {
	ledger *partitionLedger

	rests               bool
	remote              bool  // reads are slow and billed
	restFrom, restUntil int64 // no time rule starts a sweep in between

	flushes   int   // under way
	flushUpTo int64 // events that had arrived by then are due

	// unknownArrivals says that the urgent timers found at Open have not been swept yet. In format 1 a window may have
	// no other timer, and then nothing tells when its events arrived.
	unknownArrivals bool

	// These describe the sweep under way.
	sweeping bool
	dueSince int64
	oldest   int64 // none of its events arrived earlier
	latest   int64 // the latest arrival in the windows that it leaves open
}

// cutoffs returns the latest time that is due in each queue.
func (s *schedule) cutoffs(rules *Rules, w Watermark) times {
	cutoffs, now := onlyUrgent, w.Now.UnixMicro()
	clockWentBack := !rules.Batch && s.ledger.Latest > now+clockSlack.Microseconds()
	switch {
	case w.Flush || clockWentBack:
		cutoffs[byAge] = always
	case now < s.restFrom || now >= s.restUntil:
		cutoffs = rules.cutoffs(w)
	}
	cutoffs[byAge] = max(cutoffs[byAge], s.flushUpTo)
	return cutoffs
}

func (s *schedule) recordArrival(arrival int64) {
	s.ledger.Latest, s.latest = max(s.ledger.Latest, arrival), max(s.latest, arrival)
}

func (s *schedule) beginSweep(sw *sweep) {
	s.sweeping, s.dueSince, s.oldest, s.latest = true, sw.began, sw.left[byAge], sw.began
}

// gathered plans a rest after the sweep, unless it left timers that are due. A sweep reads most of the blocks
// that it passes however few windows it wants, so it pays to let more fall due together.
func (s *schedule) gathered(sw *sweep, rules *Rules) {
	s.dueSince = sw.dueSince
	if s.rests && sw.cutoffs[byAge] != closed && !sw.left.within(sw.cutoffs) {
		s.restFrom, s.restUntil = sw.began, sw.began+s.rest(rules, len(sw.windows)).Microseconds()
	}
}

// rest is longer for a remote store. Its sweeps then read what it holds about ten times in all, however long the rules are.
func (s *schedule) rest(rules *Rules, windows int) time.Duration {
	perWindow, longest := 2*time.Millisecond, min(rules.Shortest()/20, 5*time.Second)
	if s.remote {
		perWindow, longest = 100*time.Millisecond, min(rules.Shortest()/10, 5*time.Minute)
	}
	return min(perWindow*time.Duration(windows), max(longest, time.Second))
}

func (s *schedule) endSweep(sw *sweep) {
	s.sweeping = false
	s.unknownArrivals = s.unknownArrivals && sw.left[urgent] != never
	if sw.exhaustive {
		s.ledger.Latest = s.latest
	}
}

// beginFlush makes what has arrived so far due until endFlush, and returns the latest of those arrivals.
// If the clock has gone back, later arrivals seem earlier, and the flush takes them too.
func (s *schedule) beginFlush() (upTo int64) {
	upTo = s.ledger.Latest
	s.flushes, s.flushUpTo = s.flushes+1, max(s.flushUpTo, upTo)
	return upTo
}

func (s *schedule) endFlush() {
	s.flushes--
	if s.flushes == 0 {
		s.flushUpTo = closed
	}
}
