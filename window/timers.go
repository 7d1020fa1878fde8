package window

import (
	"encoding/binary"
	"iter"
	"slices"
)

// A queue orders timers by the time that one rule counts from. No queue depends on a rule's length,
// so new rules apply to open windows with nothing rewritten.
type queue byte

const (
	byAge   queue = iota // the first arrival
	byGrace              // the day's end or the last arrival, whichever is later
	byIdle               // the last arrival
	urgent               // always due; ordered by a serial number
	queues
)

// timer names windows that cannot be due before its times are. It is stored in each queue that it has a time for,
// with all its times and then the windows as the value. A window's later arrivals do not move its timer:
// when the timer fires the window is looked at, and gets a new one if it is not due.
type timer struct {
	times times
	seq   uint64
}

const timerHeader = 8 * int(queues)

// timers stores which windows to look at, and when.
type timers struct {
	partition partitionID
	next      times // no stored timer is earlier
	recent    times // the earliest set since beginScan
}

func (ts *timers) prefix(q queue) []byte { return []byte{timerSpace, ts.partition, byte(q)} }

func (ts *timers) keys(t timer) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for q := range queues {
			buffer := [3 + 8 + 8]byte{timerSpace, ts.partition, byte(q)}
			key := binary.BigEndian.AppendUint64(appendTime(buffer[:3], t.times[q]), t.seq)
			if t.times[q] != never && !yield(key) {
				return
			}
		}
	}
}

// set has the windows looked at once any of the times is due.
func (ts *timers) set(tx *tx, at times, windows []windowID) {
	const maxWindows = 4096
	for some := range slices.Chunk(windows, maxWindows) {
		ts.write(tx, timer{at, tx.nextSeq()}, some)
		for q := range queues {
			ts.next[q], ts.recent[q] = min(ts.next[q], at[q]), min(ts.recent[q], at[q])
		}
	}
}

// setUrgent has the next sweep read the windows. If this is their only timer, firstArrival must be no later than any of their events'.
func (ts *timers) setUrgent(tx *tx, firstArrival int64, windows []windowID) {
	ts.set(tx, times{firstArrival, never, never, int64(tx.ledger.Seq)}, windows)
}

func (ts *timers) write(tx *tx, t timer, windows []windowID) {
	value := tx.scratch[:0]
	for _, at := range t.times {
		value = appendTime(value, at)
	}
	for _, id := range windows {
		value = append(value, id[:]...)
	}
	for key := range ts.keys(t) {
		tx.set(key, value)
	}
	tx.scratch = value
}

func (ts *timers) delete(tx *tx, t timer) {
	for key := range ts.keys(t) {
		tx.delete(key)
	}
}

// beginScan returns the times from which to scan the queues. endScan takes the times of the first timers that the scan left.
// The scan between them runs without the commit lock, so timers may be set meanwhile.
func (ts *timers) beginScan() times {
	ts.recent = noTimes
	return ts.next
}

func (ts *timers) endScan(left times) {
	for q := range queues {
		ts.next[q] = min(left[q], ts.recent[q])
	}
}

// scan visits a queue's timers in order, from a time on, until visit returns false.
func (ts *timers) scan(db *database, q queue, from int64, visit func(timer, iter.Seq[windowID]) bool) error {
	return db.scan(ts.prefix(q), appendTime(ts.prefix(q), from), func(key, value []byte) bool {
		t := timer{seq: binary.BigEndian.Uint64(key[len(key)-8:])}
		for i := range t.times {
			t.times[i] = readTime(value[8*i:])
		}
		return visit(t, func(yield func(windowID) bool) {
			for id := range slices.Chunk(value[timerHeader:], len(windowID{})) {
				if !yield(windowID(id)) {
					return
				}
			}
		})
	})
}

// load finds the head of each queue, and visits the windows that have timers until visit returns false.
func (ts *timers) load(db *database, visit func(windowID) bool) error {
	ts.next = noTimes
	for q := range queues {
		err := ts.scan(db, q, closed, func(t timer, windows iter.Seq[windowID]) bool {
			ts.next[q] = min(ts.next[q], t.times[q])
			if q != byAge {
				return false
			}
			for id := range windows {
				if !visit(id) {
					return false
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
