package ingest

import (
	"maps"
	"slices"
	"sync"
	"time"

	"nestd/ingest/fault"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// Status is a pipeline at one moment. It holds no event's contents.
type Status struct {
	Config *spec.Pipeline
	// Stats' totals last as long as the store; Counts start with the process.
	window.Stats
	Counts
	Unmapped map[string]int64
	// Overdue is how long ago the oldest window that is still held fell due. It includes waiting for a backlog.
	Overdue time.Duration
	// Lag is the age of the messages being read.
	Lag time.Duration
	// Receiving says that the subscription has been seen to work, and has not kept failing since.
	Receiving bool
	Paused    bool // for want of room
	Problems  []Problem
	// Stuck says that some work has overrun every deadline, which no outage explains and a restart may cure.
	Stuck bool
}

// Counts are what a pipeline has done.
type Counts struct {
	Size    proto.Size
	Letters map[proto.Cause]int64 // as they are made; a redelivered one counts again
	// Reasons counts the same dead letters. Text is "" for rare reasons, and for BigQuery's, which may quote a value.
	Reasons      map[Reason]int64
	AppendErrors map[fault.Kind]int64
	Appends      [len(AppendBounds) + 1]uint64 // by the first of AppendBounds that they took no longer than
	AppendTime   time.Duration
	Resent       int64
}

// Reason is why an event is a dead letter.
type Reason struct {
	Cause proto.Cause
	Text  string
}

// AppendBounds sort appends by how long they took.
var AppendBounds = [...]time.Duration{
	10 * time.Millisecond, 30 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond,
	time.Second, 3 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Status never waits for the disk or a service.
func (p *Pipeline) Status() Status {
	const stuckAfter = 5 * time.Minute
	now := p.now()
	s := Status{Config: p.Layout().Pipeline, Stats: p.store.Stats(), Problems: p.problems.list()}
	if p.source != nil {
		s.Receiving, s.Paused = p.source.puller.receiving.Load(), p.source.puller.paused.Load()
	}
	s.Counts, s.Unmapped = p.counters.snapshot(), p.unmapped.Counts()
	if !s.NextClose.IsZero() {
		s.Overdue = max(now.Sub(s.NextClose), 0)
	}
	s.Lag = p.progress.lag(now)
	s.Stuck = !s.DiskLow && p.watchdog.longest() > stuckAfter
	return s
}

// counters keeps a pipeline's Counts.
type counters struct {
	mu     sync.Mutex
	counts Counts
}

func (c *counters) update(change func(*Counts)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts.Letters == nil {
		c.counts.Letters, c.counts.Reasons, c.counts.AppendErrors = map[proto.Cause]int64{}, map[Reason]int64{}, map[fault.Kind]int64{}
	}
	change(&c.counts)
}

func (c *counters) countDeadLetters(reasons []Reason) {
	const maxReasons = 50
	c.update(func(counts *Counts) {
		for _, r := range reasons {
			counts.Letters[r.Cause]++
			if r.Cause == proto.Rejected || counts.Reasons[r] == 0 && len(counts.Reasons) >= maxReasons {
				r.Text = ""
			}
			counts.Reasons[r]++
		}
	})
}

func (c *counters) countRows(size proto.Size) {
	c.update(func(counts *Counts) {
		counts.Size.Nested += size.Nested
		counts.Size.Flat += size.Flat
	})
}

func (c *counters) countAppend(took time.Duration, err error) {
	c.update(func(counts *Counts) {
		bucket, _ := slices.BinarySearch(AppendBounds[:], took)
		counts.Appends[bucket]++
		counts.AppendTime += took
		if err != nil {
			counts.AppendErrors[fault.Classify(err)]++
		}
	})
}

func (c *counters) countResent() { c.update(func(counts *Counts) { counts.Resent++ }) }

func (c *counters) snapshot() (counts Counts) {
	c.update(func(current *Counts) {
		counts = *current
		counts.Letters, counts.Reasons, counts.AppendErrors = maps.Clone(current.Letters), maps.Clone(current.Reasons), maps.Clone(current.AppendErrors)
	})
	return counts
}

// watchdog knows what work is under way, and since when.
type watchdog struct {
	mu    sync.Mutex
	began map[*time.Time]struct{}
}

func (w *watchdog) busy() (done func()) {
	began := new(time.Now())
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began == nil {
		w.began = map[*time.Time]struct{}{}
	}
	w.began[began] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.began, began)
	}
}

func (w *watchdog) longest() (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for began := range w.began {
		longest = max(longest, time.Since(*began))
	}
	return longest
}
