package ingest

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Bounds on what may await its sync and ack.
const (
	maxUnackedCommits = 64
	maxUnsyncedBytes  = 32 << 20 // Pub/Sub stops a stream at twice that
	maxUnackedBytes   = 96 << 20 // of messages, which bounds the memory of their ack ids while syncs or acks are slow
)

// acker acks messages at the moment that Options.Ack names.
type acker struct {
	*core
	leases  *leases
	commits chan struct{}       // has one element for each commit between admit and the end of acknowledge
	bytes   atomic.Int64        // of those commits' messages
	room    *semaphore.Weighted // what is left of maxUnackedBytes
}

func newAcker(c *core, leases *leases) *acker {
	return &acker{core: c, leases: leases, commits: make(chan struct{}, maxUnackedCommits), room: semaphore.NewWeighted(maxUnackedBytes)}
}

// admit waits until one more commit may await its ack. It returns how long the store may put off the commit's sync,
// to share that with later commits.
func (a *acker) admit(s stored) (patience time.Duration) {
	a.commits <- struct{}{}
	_ = a.room.Acquire(context.Background(), roomFor(s)) // only an ended context fails
	if bytes := a.bytes.Add(int64(s.bytes)); bytes >= maxUnsyncedBytes || len(a.commits) > maxUnackedCommits*3/4 {
		return 0
	}
	return a.syncPatience()
}

// roomFor is at most what the commits that are waiting patiently leave free, so admit never waits out their patience.
func roomFor(s stored) int64 { return min(int64(s.bytes), maxUnackedBytes-maxUnsyncedBytes) }

// acknowledge acks an admitted commit's messages after its sync. Under AckWhenWritten it acks only those that wait
// for no event. When hurry ends, the sync is put off no longer.
func (a *acker) acknowledge(ctx, hurry context.Context, s stored, patience time.Duration) error {
	defer func() {
		a.bytes.Add(-int64(s.bytes))
		a.room.Release(roomFor(s))
		<-a.commits
	}()
	if a.options.Ack == AckWhenSynced {
		if err := a.store.SyncWithin(hurry, patience); err != nil {
			return err
		}
	}
	a.ack(ctx, a.leases.release(s.leases))
	return nil
}

// written acks the messages whose last events have these receipts. It goes on for a moment after ctx has ended,
// since a message that was written and not acked would be written again.
func (a *acker) written(ctx context.Context, receipts []uint64) {
	ctx, cancel := outlive(ctx, lastAcks)
	defer cancel()
	a.ack(ctx, a.leases.settle(receipts))
}

// ack can fail without loss: the messages come again, and their events are duplicates.
func (a *acker) ack(ctx context.Context, ackIDs []string) {
	if len(ackIDs) > 0 {
		a.problems.record(ctx, "acknowledging messages", a.options.Subscription.Ack(ctx, ackIDs))
	}
}
