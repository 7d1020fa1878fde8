package bucket

import (
	"context"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// eagerBytes is how much may wait for a commit before none is delayed any longer.
	eagerBytes = 4 << 20
	// collectEvery is also the least time for which a dead object is kept, so that a preview can still read it.
	collectEvery = 20 * time.Second
	// listEvery is how often garbage is looked for when none is expected.
	listEvery = time.Hour
)

// Volume is the stores of one prefix, for as long as this instance is their writer. In a preview, it is a copy
// whose changes stay in memory.
type Volume struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	fs        *fileSystem
	commits   *committer
	shared    atomic.Pointer[time.Time] // when a patient caller last stopped waiting
	heartbeat time.Duration
	preview   bool
}

// newVolume opens a snapshot for the writer of a fence, or as a preview if the record is no fence.
func newVolume(state *State, s *Snapshot, fence record) *Volume {
	v := &Volume{heartbeat: state.heartbeat, preview: !fence.Fence}
	v.ctx, v.end = context.WithCancelCause(context.Background())
	v.shared.Store(&time.Time{})
	c := state.log.client
	c.persistent = !v.preview
	slot := max(s.Slot, fence.Slot)
	dir := newDirectory(s, slot)
	v.fs = &fileSystem{vfs.NewMem(), dir, &tableStore{ctx: v.ctx, client: c, cache: state.cache, readOnly: v.preview, fail: v.fail}}
	v.commits = &committer{
		log: commitLog{c}, dir: dir, instance: fence.Instance, token: fence.Token,
		turn: make(chan struct{}, 1), last: committed{slot: slot, at: time.Now()},
	}
	v.fs.tables.warm(s.entries)
	return v
}

// Stores gives the names of the stores that the volume has.
func (v *Volume) Stores() (names []string) {
	for _, p := range v.fs.dir.paths() {
		names = append(names, path.Dir(p))
	}
	return slices.Compact(names)
}

// Commit returns once everything written to the volume so far is in the bucket. Each commit is billed, so patient
// callers share one for each period of patience, unless ctx ends or much is waiting. It waits out any outage.
func (v *Volume) Commit(ctx context.Context, patience time.Duration) error {
	if v.preview {
		return v.Err()
	}
	r := v.commits.join(false)
	if patience > 0 && v.fs.dir.unsavedBytes() < eagerBytes {
		select {
		case <-r.done:
		case <-time.After(patience - time.Since(*v.shared.Load())):
		case <-ctx.Done():
		case <-v.ctx.Done():
		}
		v.shared.Store(new(time.Now()))
	}
	return v.commits.finish(v.ctx, r, v.fail)
}

// Collect deletes the objects that the newest commit has no use for.
func (v *Volume) Collect(ctx context.Context) error { return v.collect(ctx, v.commits.newest().live) }

// Purge returns once no object has a byte of any file that Pebble has deleted.
func (v *Volume) Purge(ctx context.Context) error {
	if err := v.commits.finish(v.ctx, v.commits.join(true), v.fail); err != nil {
		return err
	}
	return v.Collect(ctx)
}

func (v *Volume) collect(ctx context.Context, live liveSet) error {
	ctx, cancel := v.bound(ctx)
	defer cancel()
	v.fs.tables.cache.evictIf(func(s *span) bool { return !live.hasTable(s.table.id) })
	return collectGarbage(ctx, v.commits.log, live)
}

// bound returns a context that also ends with the volume.
func (v *Volume) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(v.ctx, func() { cancel(v.Err()) })
	return ctx, func() { stop(); cancel(nil) }
}

// Maintain starts the heartbeat and the collection of garbage, which run until the volume ends.
func (v *Volume) Maintain() {
	v.running.Go(v.beat)
	v.running.Go(v.collectRegularly)
}

func (v *Volume) beat() {
	for sleep(v.ctx, v.heartbeat-time.Since(v.commits.newest().at)) {
		if time.Since(v.commits.newest().at) >= v.heartbeat {
			_ = v.Commit(v.ctx, 0) // a failure ends the volume
		}
	}
}

func (v *Volume) collectRegularly() {
	var collected liveSet
	listed := time.Now()
	for live := v.commits.newest().live; sleep(v.ctx, collectEvery); live = v.commits.newest().live {
		if !live.hasLost(collected) && time.Since(listed) < listEvery {
			continue
		}
		if err := v.collect(v.ctx, live); err != nil {
			_ = v.fail(err)
		}
		collected, listed = live, time.Now()
	}
}

// Done is closed when the volume has ended. From then on, commits and reads of the bucket fail with Err.
func (v *Volume) Done() <-chan struct{} { return v.ctx.Done() }

// Err is nil until the volume has ended. It is then ErrFenced, ErrClosed, or what is wrong with the state.
func (v *Volume) Err() error { return context.Cause(v.ctx) }

func (v *Volume) fail(err error) error {
	v.end(v.commits.log.explain(v.ctx, v.commits.newest().slot, v.commits.token, err))
	return v.Err()
}

// Close ends the volume without a commit. Until ctx ends, it first tries to raise the boundary to just below the
// newest slot, so that the next instance notices if that slot's object has been lost.
func (v *Volume) Close(ctx context.Context) {
	if !v.preview && v.Err() == nil {
		_ = v.commits.log.raiseBoundary(ctx, v.commits.newest().slot-1) // the state is whole without it
	}
	v.Abandon()
}

// Abandon ends the volume at once, and with it every call that waits for the bucket.
func (v *Volume) Abandon() {
	v.end(ErrClosed)
	v.running.Wait()
}
