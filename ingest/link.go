package ingest

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Bounds on the appends that one table has under way. The Write API takes about 10 MB/s on each stream.
const (
	minAppends   = 2 // so that one batch that keeps failing holds up no other
	firstAppends = 4
	maxAppends   = 32
	// maxDeadline lets two of the largest appends share 1 Mbit/s.
	maxDeadline = 3 * time.Minute
)

// link adapts the number of appends under way, and their deadline, to the network's speed. Appends share its bandwidth,
// so too many at once would all time out, for ever.
type link struct {
	shortest time.Duration // deadline

	mu       sync.Mutex
	limit    int
	deadline time.Duration
	backoffs int // so far; appends that time out together count as one
}

func newLink(deadline time.Duration) *link {
	return &link{shortest: deadline, limit: firstAppends, deadline: deadline}
}

func (l *link) concurrency() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limit
}

// send calls an append under the deadline, and learns from how long it takes.
func (l *link) send(ctx context.Context, call func(context.Context) error) error {
	l.mu.Lock()
	deadline, backoffs := l.deadline, l.backoffs
	l.mu.Unlock()
	attempt, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	began := time.Now()
	err := call(attempt)
	took := time.Since(began)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.answered(took)
	case errors.Is(attempt.Err(), context.DeadlineExceeded) && backoffs == l.backoffs:
		l.limit, l.deadline = max(l.limit/2, minAppends), max(min(2*l.deadline, maxDeadline), l.shortest)
		l.backoffs++
	}
	return err
}

// answered keeps appends between a quarter and a half of the shortest deadline, where the link allows that.
// The deadline follows four times their length, and comes down slowly.
func (l *link) answered(took time.Duration) {
	switch {
	case took < l.shortest/4:
		l.limit = min(l.limit+1, maxAppends)
	case took > l.shortest/2:
		l.limit = max(l.limit-1, minAppends)
	}
	l.deadline = max(min(4*took, maxDeadline), l.deadline-l.deadline/8, l.shortest)
}
