package subscription

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"nestd/ingest"
)

// demand is what all the subscriptions of a process ask of its memory. Each busy stream takes a few megabytes,
// and a process can use only so many.
type demand struct {
	unreleased atomic.Int64 // deliveries

	mu   sync.Mutex
	last map[string]time.Time // when each subscription last wanted more streams
}

// track counts a delivery until its Release. If the process has many, awaitRoom waits for that Release, so that
// the stream does not read ahead. It never waits for another subscription's delivery.
func (d *demand) track(delivery *ingest.Delivery) (awaitRoom func(context.Context)) {
	const many = 32
	release, released := delivery.Release, make(chan struct{})
	d.unreleased.Add(1)
	delivery.Release = func() {
		release()
		d.unreleased.Add(-1)
		close(released)
	}
	return func(ctx context.Context) {
		if d.unreleased.Load() > many {
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
	}
}

// askForStreams records that a subscription wants more streams, and returns how many have lately.
func (d *demand) askForStreams(subscription string, now time.Time) int {
	const lately = 5 * time.Second
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.last == nil {
		d.last = map[string]time.Time{}
	}
	d.last[subscription] = now
	maps.DeleteFunc(d.last, func(_ string, at time.Time) bool { return now.Sub(at) > lately })
	return len(d.last)
}
