// Package bucket keeps Pebble databases under a prefix of an object store, with one writer at a time.
//
// Each table is an object. Every other file is kept in a log of numbered objects, of which each commit adds one.
// An instance becomes the writer by adding a fence to the log: the writer before it then finds its next slot taken.
// No promise depends on a clock. docs/state.md describes the layout and the protocol.
package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// Names are how the names of a state's lasting objects start, after its prefix.
var Names = []string{boundaryName, logPrefix, tablePrefix}

// Options describe a state and the instance that uses it.
type Options struct {
	// URL names the prefix in errors.
	URL string
	// Instance is how other instances will name this one.
	Instance string
	// CacheBytes is the memory for parts of tables. It defaults to 48 MiB.
	CacheBytes int64
	// Heartbeat is the longest that a writer goes without a commit. It defaults to 10 seconds. A writer is silent
	// once the log has not grown for three times as long.
	Heartbeat time.Duration
	// Backoff gives the wait after a call has failed so many times in a row.
	Backoff func(failures int) time.Duration
}

// State is one instance's access to the state under a prefix. Its methods wait out an outage, until their context
// ends, and fail if access is refused.
type State struct {
	log       commitLog
	instance  string
	heartbeat time.Duration
	cache     *cache
}

// New calls nothing yet.
func New(objects Objects, o Options) *State {
	c := client{objects: objects, url: o.URL, backoff: o.Backoff, outage: &outage{calls: map[*Trouble]struct{}{}}}
	return &State{commitLog{c}, o.Instance, cmp.Or(o.Heartbeat, 10*time.Second), newCache(cmp.Or(o.CacheBytes, 48<<20))}
}

// Trouble returns the call that has been failing for longest. Its Err is nil if none is.
func (s *State) Trouble() Trouble { return s.log.outage.oldest() }

// Preview calls check with a copy of the newest state, and changes nothing in the bucket. If the writer deletes
// objects of that state meanwhile, it starts again.
func (s *State) Preview(ctx context.Context, check func(*Volume) error) (*Snapshot, error) {
	const tries = 5
	for try := 1; ; try++ {
		head, err := s.log.head(ctx)
		if err != nil {
			return nil, err
		}
		snapshot, err := loadSnapshot(ctx, s.log, head)
		if err != nil {
			if try < tries && errors.Is(s.log.explain(ctx, head, "", err), ErrFenced) {
				continue
			}
			return nil, err
		}
		v := newVolume(s, snapshot, record{})
		stop := context.AfterFunc(ctx, v.Abandon)
		err = check(v)
		err = cmp.Or(context.Cause(ctx), v.Err(), err)
		stop()
		v.Abandon()
		s.cache.evictIf(func(sp *span) bool { return sp.data == nil }) // their reads have ended with the preview
		if !errors.Is(err, ErrFenced) {
			return snapshot, err
		}
	}
}

// TakeOver makes this instance the writer, whatever the last one is doing. The state may be newer than the preview.
func (s *State) TakeOver(ctx context.Context, previewed *Snapshot) (*Volume, error) {
	if err := s.log.ensureBoundary(ctx, previewed.Slot); err != nil {
		return nil, err
	}
	// A busy writer makes two calls for each slot and this loop makes one, so it catches up. It does not ask whose
	// an object is: after a fence of its own, another does no harm.
	for slot := previewed.Slot + 1; ; slot++ {
		fence := s.newFence(slot)
		err := s.log.put(ctx, slotName(slot), 0, fence.encode(nil)...)
		if errors.Is(err, ErrConflict) {
			continue
		} else if err != nil {
			return nil, err
		}
		err = s.log.checkBoundary(ctx, slot)
		if err == nil {
			return s.open(ctx, previewed, fence)
		} else if !errors.Is(err, errSlotTaken) {
			return nil, err
		}
		if slot, err = s.log.head(ctx); err != nil {
			return nil, err
		}
	}
}

// Resume makes this instance the writer only if nothing has been committed since the preview. Otherwise it returns
// ErrFenced, so of several standbys one takes over.
func (s *State) Resume(ctx context.Context, previewed *Snapshot) (*Volume, error) {
	fence := s.newFence(previewed.Slot + 1)
	err := s.log.append(ctx, fence, nil)
	if errors.Is(err, errSlotTaken) {
		return nil, ErrFenced
	} else if err != nil {
		return nil, err
	}
	return s.open(ctx, previewed, fence)
}

func (s *State) newFence(slot int64) record {
	return record{Slot: slot, Instance: s.instance, Token: rand.Text(), Fence: true}
}

// open gives the state as of the slot before a fence.
func (s *State) open(ctx context.Context, snapshot *Snapshot, fence record) (_ *Volume, err error) {
	if snapshot.Slot != fence.Slot-1 {
		if snapshot, err = loadSnapshot(ctx, s.log, fence.Slot-1); err != nil {
			return nil, s.log.explain(ctx, fence.Slot, fence.Token, err)
		}
	}
	return newVolume(s, snapshot, fence), nil
}

// AwaitSilence returns the newest slot once the writer is silent. It tells seen which instance is
// writing. Time in which the bucket does not answer is not counted, since the writer could not reach it either.
func (s *State) AwaitSilence(ctx context.Context, seen func(instance string)) (slot int64, _ error) {
	s.cache.evictIf(func(*span) bool { return true })
	log, silence, watchEvery := s.log, 3*s.heartbeat, s.heartbeat/2
	log.persistent = true
	var since time.Time
	for asked := time.Now(); ; asked = time.Now() {
		head, err := log.head(ctx)
		if err != nil {
			return 0, err
		}
		switch {
		case head != slot || since.IsZero():
			slot, since = head, time.Now()
			if newest, err := log.read(ctx, head); err == nil { // it may be deleted already, or of a newer layout
				seen(newest.Instance)
			}
		case time.Since(asked) > watchEvery:
			since = time.Now()
		case time.Since(since) >= silence:
			return slot, nil
		}
		if !sleep(ctx, watchEvery) {
			return 0, context.Cause(ctx)
		}
	}
}
