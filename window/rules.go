package window

import (
	"cmp"
	"math"
	"time"
)

// Rules say when windows close and how long ids are remembered. A zero Idle or MaxEvents is off.
type Rules struct {
	Grace, Idle, MaxAge time.Duration
	MaxBytes, MaxEvents int
	Remember            time.Duration
	DayEnd              func(day int32) time.Time
	// Batch is for input that has no time of arrival, such as files. Windows then close only by size, by a flush or
	// for want of space, and ids are remembered for good, outside the budget. The durations are ignored.
	Batch bool
}

// letterRules make each dead letter a row of its own, due at once.
func letterRules(rows Rules) Rules {
	return Rules{MaxBytes: 1, MaxEvents: 1, Remember: rows.Remember, DayEnd: rows.DayEnd, Batch: rows.Batch}
}

// Watermark is what closing windows needs to know of the world.
type Watermark struct {
	Now time.Time
	// Published is the publish time of the messages being read. Grace and Idle wait for it, so that
	// a backlog closes no window that the messages behind it would have kept open.
	Published time.Time
	// Quiet is how long the subscription has had no message to give. That long, nothing is behind.
	Quiet time.Duration
	// Flush closes every window.
	Flush bool
}

// A queue orders windows by the time that one rule counts from. No queue depends on a rule's length,
// so new rules apply to open windows with nothing rewritten.
type queue byte

const (
	byAge   queue = iota // the first arrival
	byGrace              // the day's end or the last arrival, whichever is later
	byIdle               // the last arrival
	atOnce               // not a time, but a serial number
	queues
)

// times has an epoch microsecond for each queue.
type times [queues]int64

const (
	never  = math.MaxInt64 // the time of a window that is not in the queue
	always = never - 1     // a cutoff that every other time is within
	closed = math.MinInt64 // a cutoff that no time is within
)

func (r *Rules) times(day int32, first, last int64) times {
	return times{first, max(r.DayEnd(day).UnixMicro(), last), last, never}
}

func (r *Rules) lengths() [atOnce]time.Duration {
	return [atOnce]time.Duration{byAge: r.MaxAge, byGrace: r.Grace, byIdle: r.Idle}
}

// Shortest is the length of the shortest time rule.
func (r Rules) Shortest() time.Duration { return min(r.Grace, r.MaxAge, cmp.Or(r.Idle, r.MaxAge)) }

// cutoffs gives, for each queue, the latest time that is due.
func (r *Rules) cutoffs(m Watermark) times {
	cutoffs := times{closed, closed, closed, always}
	if m.Flush {
		cutoffs[byAge] = always
		return cutoffs
	}
	if r.Batch {
		return cutoffs
	}
	for q, length := range r.lengths() {
		switch horizon := m.Now; {
		case queue(q) == byIdle && length == 0:
		case queue(q) != byAge && m.Quiet < length && m.Published.Before(horizon):
			horizon = m.Published
			fallthrough
		default:
			cutoffs[q] = horizon.UnixMicro() - length.Microseconds()
		}
	}
	return cutoffs
}

// within reports whether any of the times is due.
func (t times) within(cutoffs times) bool {
	for q := range t {
		if t[q] <= cutoffs[q] {
			return true
		}
	}
	return false
}

// closing is when the first rule falls due for these times, if nothing waits for a backlog.
func (r *Rules) closing(t times) int64 {
	soonest := int64(never)
	for q, length := range r.lengths() {
		if !r.Batch && t[q] != never && (queue(q) != byIdle || length > 0) {
			soonest = min(soonest, t[q]+length.Microseconds())
		}
	}
	return soonest
}

// tally is the size of an open window. The zero tally is that of a window whose size is not known.
type tally struct{ bytes, events uint32 }

func (r *Rules) full(t tally) bool {
	return int(t.bytes) >= r.MaxBytes || r.MaxEvents > 0 && int(t.events) >= r.MaxEvents
}
