package ingest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"nestd/internal/config"
	"nestd/proto"
	"nestd/window"
)

// This harness runs the pipeline's own goroutines, which the simulation stands in for, under synctest's clock.

const harnessYAML = `
project: test-project
state: /state
pipelines:
  p:
    subscription: events
    table: d.t
    time: {from: at, also: ["@publish_time"]}
    key: {k: STRING}
    arrays: {e: {fields: {n: INT64, text: STRING}}}
    rollups: {total: {sum: e.n}}
    window: {grace: 1h}
`

type harness struct {
	*testing.T
	*Pipeline
	pubsub             *queueSubscription
	table, deadLetters *memoryTable

	// These may be changed before start.
	yaml    string
	storage window.Options
	options Options
	// blind hides from the pipeline that the sink of rows can validate them, as load jobs cannot.
	blind bool
	stop  func() // does what SIGTERM does, and closes the store
}

// test runs body in a bubble, with a pipeline that is not started yet.
func test(t *testing.T, ack AckMode, body func(h *harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := &harness{T: t, pubsub: &queueSubscription{queue: make(chan []proto.Message, 10_000)}, table: &memoryTable{}, deadLetters: &memoryTable{}}
		h.yaml, h.storage = harnessYAML, window.Options{Budget: 1 << 30, Memory: 8 << 20}
		h.options = Options{Subscription: h.pubsub, Ack: ack, Strict: true}
		if ack == AckWhenSynced {
			h.storage.Dir, h.storage.FS = "/state", vfs.NewMem()
		}
		body(h)
	})
}

func testBothModes(t *testing.T, body func(h *harness)) {
	t.Run("on disk", func(t *testing.T) { test(t, AckWhenSynced, body) })
	t.Run("in memory", func(t *testing.T) { test(t, AckWhenWritten, body) })
}

func (h *harness) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *harness) configure(old, new string) { h.yaml = strings.Replace(h.yaml, old, new, 1) }

func (h *harness) open() {
	parsed, err := config.Parse("test.yaml", []byte(h.yaml), nil)
	h.check(err)
	o := h.options
	o.Config, o.Rows, o.DeadLetters = parsed.Pipelines[0], NewStreamSink(h.table, 0), NewStreamSink(h.deadLetters, 0)
	if h.blind {
		o.Rows = blindSink{o.Rows}
	}
	o.Store, err = window.Open(h.storage)
	h.check(err)
	h.Pipeline, err = Open(o)
	h.check(err)
}

func (h *harness) start() {
	h.open()
	ctx, cancel := context.WithCancel(h.Context())
	p, ended := h.Pipeline, make(chan error)
	go func() { ended <- p.Run(ctx) }()
	h.stop = sync.OnceFunc(func() {
		began := time.Now()
		cancel()
		h.check(<-ended)
		h.check(p.Close())
		if took := time.Since(began); took >= 10*time.Second {
			h.Errorf("stopping took %s, and SIGKILL comes after 10s", took)
		}
	})
	h.Cleanup(h.stop)
}

// publish delivers the same text in this many messages, one to a delivery.
func (h *harness) publish(text string, messages int) {
	for range messages {
		h.pubsub.publish(time.Now(), text)
	}
}

// within waits for at most this much of the bubble's time.
func (h *harness) within(limit time.Duration, what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("not so after %s: %s; %+v", limit, what, h.Status())
		}
	}
}

func (h *harness) awaitReceived(events int64) {
	h.Helper()
	h.within(time.Minute, fmt.Sprint(events, " events are received"), func() bool { return h.Status().Received == events })
	synctest.Wait()
}

func (h *harness) flush() {
	h.Helper()
	ctx, cancel := context.WithTimeout(h.Context(), time.Hour)
	defer cancel()
	h.check(h.Flush(ctx))
}

func (h *harness) expect(written, acked, nacked int64) {
	h.Helper()
	if got, want := [3]int64{int64(len(h.table.values())), h.pubsub.acked.Load(), h.pubsub.nacked.Load()}, [3]int64{written, acked, nacked}; got != want {
		h.Fatalf("written, acked and nacked are %v, want %v", got, want)
	}
}
