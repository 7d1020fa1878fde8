package ingest

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"nestd/proto"
	"nestd/window"
)

// core is the state that all stages of a pipeline share. The stages meet only here and in the store.
type core struct {
	options Options // with the defaults filled in
	store   *window.Store
	now     func() time.Time
	log     *zap.Logger

	layouts  layouts
	progress progress
	flushes  atomic.Int32 // calls of Flush that are waiting
	closeAll atomic.Bool  // every window is due

	deadLettersAdded signal

	problems problems
	counters counters
	watchdog watchdog
	unmapped proto.Tally
}

func newCore(o Options) *core {
	c := &core{options: o, store: o.Store, now: o.Now, log: o.Log, deadLettersAdded: newSignal()}
	c.layouts.store, c.layouts.batch = o.Store, o.Batch
	c.problems.log = o.Log
	return c
}

// watermark tells the store what it needs to know to close windows. Without a subscription there is no backlog to wait for.
func (c *core) watermark() window.Watermark {
	w := window.Watermark{Now: c.now(), Flush: c.closeAll.Load()}
	w.Published = w.Now
	if c.options.Subscription != nil {
		w.Published, w.Quiet = c.progress.at(w.Now)
	}
	return w
}

// tolerance is the delay that nestd allows itself beside the window's rules: a tenth of the shortest one.
func (c *core) tolerance() time.Duration { return rules(c.layouts.current()).Shortest() / 10 }

// syncPatience is how long a store whose syncs are billed may put one off, to share it with later commits.
func (c *core) syncPatience() time.Duration { return min(c.tolerance(), 5*time.Second) }

// tick is how often windows are checked, and how long messages are gathered for one commit.
func (c *core) tick() time.Duration { return min(max(c.tolerance(), 50*time.Millisecond), time.Second) }

// charge counts memory that is in flight against the budget, if that is a budget of memory. Negative bytes give it back.
func (c *core) charge(bytes int) {
	if c.store.InMemory() {
		c.store.Charge(int64(bytes))
	}
}
