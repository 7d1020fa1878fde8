package ingest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// billedRemote counts its commits. One commit serves all who wait for it, and happens when the least patient of them says.
type billedRemote struct {
	vfs.FS
	mu        sync.Mutex
	commits   int
	failure   error
	committed notifier
}

func (r *billedRemote) Commit(ctx context.Context, patience time.Duration) error {
	committed := r.committed.next()
	select {
	case <-committed:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-committed:
	default:
		r.commits++
		r.committed.notify()
	}
	return r.failure
}

func (r *billedRemote) Purge(context.Context) error { return nil }
func (r *billedRemote) Tune(*pebble.Options)        {}

func (h *harness) useRemote() *billedRemote {
	remote := &billedRemote{FS: vfs.NewMem()}
	h.storage.FS, h.storage.Remote = nil, remote
	return remote
}

func TestAcksAndDeadLettersShareBilledSyncs(t *testing.T) {
	for text, most := range map[string]int{"{}": 30, "bad": 70} { // in 100 s, with 200 commits
		test(t, AckWhenSynced, func(h *harness) {
			remote := h.useRemote()
			h.start()
			for range 200 {
				h.publish(text, 1)
				time.Sleep(500 * time.Millisecond)
			}
			if acked := h.pubsub.acked.Load(); acked < 185 {
				h.Errorf("%s: only %d are acked", text, acked)
			}
			h.stop()
			if remote.commits > most {
				h.Errorf("%s: %d commits", text, remote.commits)
			}
		})
	}
}

func TestStoreThatFailsEndsRunAndItsMessagesAreGivenBack(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		remote, fenced := h.useRemote(), errors.New("fenced")
		h.open()
		time.AfterFunc(time.Second, func() {
			remote.mu.Lock()
			defer remote.mu.Unlock()
			remote.failure = fenced
		})
		h.publish("{}", 10)
		if err := h.Pipeline.Run(h.Context()); !errors.Is(err, fenced) {
			h.Errorf("got %v", err)
		}
		_ = h.Close() // it may fail in the same way
		h.expect(0, 0, 10)
	})
}

func TestIntakeWaitsWhileManyBytesAwaitTheirAck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, commit, admitted := newAcker(&core{}, nil), stored{bytes: maxUnsyncedBytes}, 0
		go func() {
			for range 4 {
				a.admit(commit)
				admitted++
			}
		}()
		synctest.Wait()
		if admitted != 3 {
			t.Errorf("%d commits of 32 MiB were admitted at once", admitted)
		}
		a.room.Release(roomFor(commit))
	})
}
