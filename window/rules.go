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

// Watermark says how far time and the input have come, which decides the windows that are due.
type Watermark struct {
	Now time.Time
	// Published is the publish time of the messages being read. Grace and Idle wait for it, so that
	// a backlog closes no window that the messages behind it would have kept open.
	Published time.Time
	// Quiet is how long the subscription has had no message to give. A rule shorter than that does not wait for Published.
	Quiet time.Duration
	// Flush closes every window.
	Flush bool
}

// times has an epoch microsecond for each queue of timers.
type times [queues]int64

const (
	never  = math.MaxInt64 // the time of a timer that is not in the queue
	always = never - 1     // a cutoff that every other time is within
	closed = math.MinInt64 // a cutoff that no time is within
)

var (
	noTimes    = times{never, never, never, never}
	onlyUrgent = times{closed, closed, closed, always} // cutoffs under which no time rule is due
)

// within reports whether any of the times is due.
func (t times) within(cutoffs times) bool {
	for q := range t {
		if t[q] <= cutoffs[q] {
			return true
		}
	}
	return false
}

// times returns those of a window whose events arrived from first to last.
func (r *Rules) times(day int32, first, last int64) times {
	return times{first, max(r.DayEnd(day).UnixMicro(), last), last, never}
}

// length returns that of the time rule that counts from a queue's times, and whether there is such a rule.
func (r *Rules) length(q queue) (time.Duration, bool) {
	lengths := [queues]time.Duration{byAge: r.MaxAge, byGrace: r.Grace, byIdle: r.Idle}
	return lengths[q], !r.Batch && q != urgent && (q != byIdle || r.Idle > 0)
}

// Shortest is the length of the shortest time rule.
func (r Rules) Shortest() time.Duration { return min(r.Grace, r.MaxAge, cmp.Or(r.Idle, r.MaxAge)) }

// cutoffs returns, for each queue, the latest time that is due.
func (r *Rules) cutoffs(w Watermark) times {
	cutoffs := onlyUrgent
	for q := range queues {
		length, on := r.length(q)
		if !on {
			continue
		}
		horizon := w.Now
		if q != byAge && w.Quiet < length && w.Published.Before(horizon) {
			horizon = w.Published
		}
		cutoffs[q] = horizon.UnixMicro() - length.Microseconds()
	}
	return cutoffs
}

// closing is when the first rule falls due for these times, if nothing waits for a backlog.
func (r *Rules) closing(t times) int64 {
	soonest := int64(never)
	for q := range queues {
		if length, on := r.length(q); on && t[q] != never {
			soonest = min(soonest, t[q]+length.Microseconds())
		}
	}
	return soonest
}

func (r *Rules) full(t tally) bool {
	return int(t.bytes) >= r.MaxBytes || r.MaxEvents > 0 && int(t.events) >= r.MaxEvents
}
