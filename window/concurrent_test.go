package window

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestAddDoesNotWaitForASealThatIsReading(t *testing.T) { synctest.Test(t, testAddDuringSlowRead) }

func testAddDuringSlowRead(t *testing.T) {
	var slow atomic.Bool
	options, resume := testOptions(), make(chan struct{})
	options.FS = errorfs.Wrap(options.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && filepath.Ext(op.Path) == ".sst" && slow.Load() {
			<-resume
		}
		return nil
	}))
	h := newHarness(t, options, defaultRules())
	h.add("a:1")
	h.check(h.db.Flush())
	synctest.Wait()
	slow.Store(true)
	sealed := make(chan *Batch, 1)
	go func() { sealed <- h.sealAll(0) }()
	synctest.Wait()
	h.add("b:2")
	h.check(h.Sync())
	if len(sealed) > 0 || !h.Rows.Due(h.watermark()) {
		t.Error("no seal was under way")
	}
	close(resume)
	b := <-sealed
	h.same(spell(b), "a:1")
	h.confirm(h.Rows, b)
	h.same(h.flush(), "b:2")
}

// interruptingComparer runs a function in the middle of a seal, as another goroutine could.
type interruptingComparer struct {
	textComparer
	interrupt func()
}

func (c interruptingComparer) Fingerprint(body []byte) uint64 {
	c.interrupt()
	return c.textComparer.Fingerprint(body)
}

// Events are added, and batches confirmed and rejected, between and during seals. Each event must be written once,
// in order and under its key, and no full row may wait for a time rule.
func TestChangesDuringSealsLoseNothing(t *testing.T) {
	for seed := range uint64(60) {
		random, options, rules := rand.New(rand.NewPCG(seed, 1)), testOptions(), defaultRules()
		options.BatchBytes, options.Memory = 10+random.IntN(200), 1<<20
		if seed%3 == 0 {
			options.Dir = ""
		}
		rules.MaxEvents, rules.MaxAge, rules.Idle = 2+random.IntN(8), 10*time.Minute, 3*time.Minute
		m := &model{harness: newHarness(t, options, rules), random: random, added: map[string]int{}, written: map[string]int{}}
		interrupt := func() {
			if random.IntN(8) == 0 && !m.ending {
				m.change()
			}
		}
		m.check(m.Configure(rules, interruptingComparer{interrupt: interrupt}, nil))
		for range 150 {
			m.change()
			m.wait(time.Duration(random.IntN(40)) * time.Second)
			m.sealSome(m.watermark())
		}
		m.ending = true
		m.finish(m.watermark())
		for key, n := range m.added {
			if n-m.written[key] >= rules.MaxEvents {
				t.Errorf("seed %d: %s has %d events left, a full row", seed, key, n-m.written[key])
			}
		}
		m.wait(rules.MaxAge)
		m.finish(m.watermark())
		if s := m.Stats(); fmt.Sprint(m.added) != fmt.Sprint(m.written) || s.Held != 0 || s.OpenWindows != 0 {
			t.Errorf("seed %d: added %v, wrote %v; %+v", seed, m.added, m.written, s)
		}
		m.close()
	}
}

// model numbers each key's events, and checks that they are confirmed in that order.
type model struct {
	*harness
	random         *rand.Rand
	added, written map[string]int
	sealed         [3]*Batch // by writer
	ending         bool
}

func (m *model) change() {
	if writer := m.random.IntN(2 * len(m.sealed)); writer < len(m.sealed) {
		m.settle(writer)
		return
	}
	var events []string
	for range 1 + m.random.IntN(8) {
		key := fmt.Sprint("k", m.random.IntN(1+m.random.IntN(12)))
		events = append(events, fmt.Sprintf("%s:%d", key, m.added[key]))
		m.added[key]++
		if m.random.IntN(4) == 0 {
			events = append(events, fmt.Sprintf("%s:%d", key, m.random.IntN(m.added[key])))
		}
	}
	m.add(events...)
}

func (m *model) settle(writer int) {
	b := m.sealed[writer]
	if b == nil {
		return
	}
	m.sealed[writer] = nil
	if !m.ending && m.random.IntN(5) == 0 {
		_, err := m.Rows.Reject(m.now, b, Rejection{})
		m.check(err)
		return
	}
	for _, row := range b.Rows {
		for _, body := range row.Events {
			key := string(row.Key)
			if string(body) != fmt.Sprint(m.written[key]) {
				m.Fatalf("got event %s of %q, want %d", body, key, m.written[key])
			}
			m.written[key]++
		}
	}
	m.confirm(m.Rows, b)
}

func (m *model) sealSome(w Watermark) (busy bool) {
	for writer := range m.sealed {
		if m.sealed[writer] == nil {
			m.sealed[writer] = m.seal(m.Rows, w, writer)
		}
		busy = busy || m.sealed[writer] != nil
	}
	return busy
}

func (m *model) finish(w Watermark) {
	for m.sealSome(w) {
		for writer := range m.sealed {
			m.settle(writer)
		}
	}
}

// writeUntil seals and confirms, and calls between, each second until an operation that waits for that has ended.
func (h *harness) writeUntil(operation func() error, between func()) (rows []string) {
	h.Helper()
	done := make(chan error, 1)
	go func() { done <- operation() }()
	h.eventually("the operation has ended", func() bool {
		synctest.Wait()
		h.wait(time.Second)
		between()
		rows = append(append(rows, h.write(h.Rows, h.watermark())...), h.letters()...)
		return len(done) > 0
	})
	h.check(<-done)
	return rows
}

func TestFlushWritesWhatWasHeldWhileMoreArrives(t *testing.T) { synctest.Test(t, testFlush) }

func testFlush(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "a:1=other", "b:1")
	inFlight := h.sealAll(1)
	h.add("c:1")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := h.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with nobody writing, Flush gave %v", err)
	}
	h.expect()
	_, err := h.Rows.Reject(h.now, inFlight, Rejection{})
	h.check(err)
	rows := h.writeUntil(func() error { return h.Flush(t.Context()) }, func() { h.add(fmt.Sprint("later:", h.now.Unix())) })
	h.same(rows, "a:1", "b:1", "c:1", "a/1=other()")
	if rest := h.flush(); len(rest) != 1 || !strings.HasPrefix(rest[0], "later:") {
		t.Errorf("left %v, want the window that opened meanwhile", rest)
	}
}

// Format 1 gave the windows of a rejected batch an urgent timer without a time of arrival, and no other.
func TestFlushWaitsForEventsFromBeforeTheClockWentBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testOptions(), defaultRules())
		h.add("a:1")
		h.now = h.now.Add(-time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := h.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("with nobody writing, Flush gave %v", err)
		}
		h.same(h.writeUntil(func() error { return h.Flush(t.Context()) }, func() {}), "a:1")
	})
}

func TestFlushWaitsForWindowsThatFormat1Rejected(t *testing.T) {
	synctest.Test(t, testFlushAfterFormat1)
}

func testFlushAfterFormat1(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "b:1")
	b := h.sealAll(0)
	h.check(h.commits.run(func(tx *tx) {
		h.Rows.outbox.remove(tx, b)
		h.Rows.timers.setUrgent(tx, never, []windowID{b.takes[0].window, b.takes[1].window})
	}))
	h.restart()
	h.same(h.writeUntil(func() error { return h.Flush(t.Context()) }, func() {}), "a:1", "b:1")
}
