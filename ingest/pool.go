package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"nestd/ingest/fault"
)

// writerPool sets a table's writers to work when windows are due. It starts another only when those at work are not
// keeping up, so a quiet pipeline uses one stream.
type writerPool struct {
	destination *destination
	writers     []*writer
	wake        signal // something may be due

	mu       sync.Mutex
	slots    []slot // by writer
	working  int    // the slots that are active
	stepping int    // the slots that are in a step
	stepped  notifier
}

// slot is what the pool knows of one writer.
type slot struct {
	active   bool // it has a goroutine
	stepping bool // rather than waiting to retry
	failing  bool
	steps    int // that it has ended
}

func newWriterPool(d *destination, wake signal, acks *acker) *writerPool {
	p := &writerPool{destination: d, wake: wake, slots: make([]slot, d.kind.maxWriters)}
	rejections := &rejections{}
	for i := range d.kind.maxWriters {
		p.writers = append(p.writers, &writer{destination: d, index: i, acks: acks, rejections: rejections, behind: wake, encoder: encoder{destination: d}})
	}
	for _, b := range d.partition.Recovered() {
		p.writers[b.Writer].recover(b)
	}
	return p
}

// run returns when ctx ends, or with the first error that retrying cannot cure.
func (p *writerPool) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for ctx.Err() == nil {
		due := p.destination.partition.Due(p.destination.watermark())
		if due && p.destination.kind == deadLetterTable {
			if err := p.awaitSharedSync(ctx); err != nil {
				group.Go(func() error { return err })
				break
			}
		}
		for _, w := range p.activate(due) {
			group.Go(func() error { return p.work(ctx, w) })
		}
		tick := p.destination.tick()
		if p.destination.flushes.Load() > 0 {
			tick = 5 * time.Millisecond
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-time.After(tick):
		}
	}
	err := group.Wait()
	for _, w := range p.writers {
		w.close()
	}
	return err
}

// awaitSharedSync lets dead letters collect until the sync that the acks wait for anyway. They are due at once,
// so a trickle of them would otherwise cost a sync each.
func (p *writerPool) awaitSharedSync(ctx context.Context) error {
	d := p.destination
	p.mu.Lock()
	busy := p.working > 0
	p.mu.Unlock()
	if busy || d.flushes.Load() > 0 || d.options.Subscription == nil {
		return nil
	}
	return d.store.SyncWithin(ctx, d.syncPatience())
}

// activate picks the writers to start: those that have recovered a batch, and one more if a window is due.
func (p *writerPool) activate(due bool) (picked []*writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range p.writers {
		if p.slots[i].active || w.batch == nil && (!due || p.working >= p.destination.sink.Concurrency()) {
			continue
		}
		p.slots[i].active, due = true, false
		p.working++
		picked = append(picked, w)
	}
	return picked
}

// work steps a writer until nothing is due, or the sink wants fewer writers.
func (p *writerPool) work(ctx context.Context, w *writer) error {
	d := p.destination
	var retrier fault.Retrier
	for p.stepped.await(ctx, func() bool { return p.beginStep(w) }) && ctx.Err() == nil {
		result, err := w.step(ctx)
		if result != stepWorked { // a new stream alone is no progress, and the next failure should wait longer
			retrier.Reset()
		}
		if isRetryable(err) && retrier.Failures() > 0 {
			d.problems.record(ctx, d.kind.writing, err)
		}
		if p.endStep(w, result, err != nil || retrier.Failures() > 0) {
			return nil
		}
		if isRetryable(err) {
			retrier.Wait(ctx, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// beginStep reports whether one more step may be under way, and counts it if so.
func (p *writerPool) beginStep(w *writer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stepping >= p.destination.sink.Concurrency() {
		return false
	}
	p.slots[w.index].stepping = true
	p.stepping++
	return true
}

// endStep reports whether the writer stops: when nothing is due, or between batches if it is one too many.
func (p *writerPool) endStep(w *writer, result stepResult, failing bool) (stops bool) {
	defer p.stepped.notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	d, s := p.destination, &p.slots[w.index]
	recovered := s.failing && !failing
	stops = !failing && (result == stepIdle || w.batch == nil && p.working > d.sink.Concurrency())
	*s = slot{active: !stops, failing: failing, steps: s.steps + 1}
	p.stepping--
	if stops {
		p.working--
	}
	if recovered && !slices.ContainsFunc(p.slots, func(s slot) bool { return s.failing }) {
		d.problems.clear(d.kind.writing)
	}
	return stops
}

// awaitSteps waits for the steps that are under way now. It returns false if ctx ends first.
func (p *writerPool) awaitSteps(ctx context.Context) bool {
	p.mu.Lock()
	before := slices.Clone(p.slots)
	p.mu.Unlock()
	return p.stepped.await(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		for i, s := range before {
			if s.stepping && p.slots[i].steps == s.steps {
				return false
			}
		}
		return true
	})
}

// writeDue does the work of run on the caller's goroutine, until nothing is due or something fails.
func (p *writerPool) writeDue(ctx context.Context) error {
	for i, w := range p.writers {
		for more := i == 0 || w.batch != nil; more; {
			if err := ctx.Err(); err != nil {
				return err
			}
			result, err := w.step(ctx)
			if err != nil {
				return err
			}
			more = result != stepIdle
		}
	}
	return nil
}
