package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
)

func TestStopLeavesWindowsOnDisk(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.start()
		h.publish("{}", 100)
		h.awaitReceived(100)
		h.stop()
		h.expect(0, 100, 0)
		h.start()
		h.flush()
		h.expect(100, 100, 0)
	})
}

func TestStatelessStopWritesAndAcks(t *testing.T) {
	test(t, AckWhenWritten, func(h *harness) {
		h.start()
		h.publish(`{} "bad"`, 100)
		h.within(time.Minute, "the dead letters are written", func() bool { return len(h.deadLetters.landed()) == 100 })
		h.expect(0, 0, 0)
		h.stop()
		h.expect(100, 100, 0)
	})
}

func TestStatelessStopInOutageGivesMessagesBack(t *testing.T) {
	test(t, AckWhenWritten, func(h *harness) {
		h.table.stalled.Store(true)
		h.start()
		h.publish("{}", 100)
		h.awaitReceived(100)
		h.stop()
		h.expect(0, 0, 100)
	})
}

func TestBatchThatLandsAtTheLastMomentIsAcked(t *testing.T) {
	test(t, AckWhenWritten, func(h *harness) {
		h.table.before = func(context.Context, string, int) error { time.Sleep(writeUntil - 200*time.Millisecond); return nil }
		h.pubsub.onAck = func(ctx context.Context) error { sleep(ctx, 600*time.Millisecond); return ctx.Err() }
		h.start()
		h.publish("{}", 10)
		h.awaitReceived(10)
		h.stop()
		h.expect(10, 10, 0)
	})
}

func TestHeldMessagesGetLongLeasesAndOnlyFailedRenewalsAreRepeated(t *testing.T) {
	test(t, AckWhenWritten, func(h *harness) {
		var mu sync.Mutex
		var renewals []string
		h.pubsub.onExtend = func(ackIDs []string, lease time.Duration) error {
			mu.Lock()
			defer mu.Unlock()
			renewals = append(renewals, strings.Join(ackIDs, ",")+" for "+lease.String())
			if len(renewals) == 1 {
				return &fault.Partial{AckIDs: []string{"2"}, Err: errUnavailable}
			}
			return nil
		}
		h.start()
		h.publish("{}", 3)
		time.Sleep(5 * time.Minute)
		h.stop()
		if want := []string{"1,2,3 for 10m0s", "2 for 10m0s"}; !slices.Equal(renewals, want) {
			h.Errorf("got %q, want %q", renewals, want)
		}
	})
}

func TestOutagePausesPullingAtTheBudget(t *testing.T) {
	testBothModes(t, func(h *harness) {
		const messages = 3000
		h.storage.Budget = 16 << 20
		h.table.stalled.Store(true)
		h.start()
		h.publish(`{"text":"`+strings.Repeat("x", 10_000)+`"}`, messages)
		h.within(time.Minute, "pulling is paused", func() bool { return h.Status().Paused })
		if s := h.Status(); s.Live > s.Budget {
			h.Errorf("paused with %d bytes held, and a budget of %d", s.Live, s.Budget)
		}
		h.within(time.Minute, "the waiting messages are renewed", func() bool { return h.pubsub.renewed.Load() > 0 })
		h.table.stalled.Store(false)
		h.within(10*time.Minute, "all are taken or given back", func() bool { return h.Status().Received+h.pubsub.nacked.Load() == messages })
		h.flush()
		h.stop()
		taken := h.Status().Received
		h.expect(taken, taken, messages-taken)
	})
}

func TestStrictStartEndsOnDeniedTable(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.refusal = status.Error(codes.PermissionDenied, "denied")
		h.publish("{}", 100)
		h.open()
		if err := h.Pipeline.Run(h.Context()); err == nil || fault.Classify(err) != fault.Denied {
			h.Errorf("got %v, want the refusal", err)
		}
		h.check(h.Close())
		h.expect(0, 0, 0)
	})
}

func TestFlushEndsWhileMessagesKeepComing(t *testing.T) {
	test(t, AckWhenWritten, func(h *harness) {
		h.table.before = func(context.Context, string, int) error { time.Sleep(3 * time.Second); return nil }
		h.pubsub.onAck = func(context.Context) error { time.Sleep(500 * time.Millisecond); return nil }
		h.start()
		h.publish("{}", 10)
		h.awaitReceived(10)
		ctx, cancel := context.WithCancel(h.Context())
		defer cancel()
		go func() {
			for sleep(ctx, 100*time.Millisecond) {
				h.publish("{}", 1)
			}
		}()
		h.flush()
		if written, acked := len(h.table.values()), h.pubsub.acked.Load(); written < 10 || acked < 10 {
			h.Errorf("%d are written and %d acked, want the 10 that were held", written, acked)
		}
	})
}

func TestFlushFailsOnceRunHasReturned(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.stalled.Store(true)
		h.start()
		h.publish("{}", 1)
		h.awaitReceived(1)
		time.AfterFunc(time.Minute, h.stop)
		if err := h.Flush(h.Context()); !errors.Is(err, errStopped) {
			h.Errorf("got %v", err)
		}
	})
}
