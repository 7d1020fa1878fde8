package ingest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/fault"
	"nestd/proto"
	"nestd/window"
)

// tableKind is what differs between a pipeline's two tables.
type tableKind struct {
	// name is also the metadata under which the table's identity is saved.
	name       string
	writing    string // the activity, in problems
	maxWriters int
}

var (
	rowTable        = &tableKind{"table", "writing rows", maxAppends}
	deadLetterTable = &tableKind{"dead-letter table", "writing dead letters", 4}
)

// destination keeps one table ready for the layout in force, and notices when it has been dropped and made again.
type destination struct {
	*core
	kind      *tableKind
	sink      Sink
	partition *window.Partition // whose rows go there
	changed   signal            // the layout did, or the table

	prepared atomic.Pointer[proto.Layout] // whose columns the table is known to have
	checks   atomic.Int64                 // begun so far
	checking sync.Mutex
	lastErr  error

	// The partition's remembered ids are those of the table that info names. They change together, under mu.
	mu   sync.RWMutex
	info TableInfo
}

func newDestination(c *core, kind *tableKind, sink Sink, partition *window.Partition) (*destination, error) {
	identity, err := c.store.Metadata(kind.name)
	return &destination{core: c, kind: kind, sink: sink, partition: partition, changed: newSignal(), info: TableInfo{Identity: string(identity)}}, err
}

func (d *destination) table() TableInfo {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.info
}

// whileTableIs calls do unless the table has another identity, which cannot change during the call.
func (d *destination) whileTableIs(identity string, do func()) (called bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.info.Identity != identity {
		return false
	}
	do()
	return true
}

// ensure prepares the table, unless that was done for the layout in force.
func (d *destination) ensure(ctx context.Context) error {
	if d.prepared.Load() == d.layouts.current() {
		return nil
	}
	return d.verify(ctx)
}

// invalidate makes the next ensure look at the table again.
func (d *destination) invalidate() { d.prepared.Store(nil) }

// verify prepares the table. Writers that ask together share an answer.
func (d *destination) verify(ctx context.Context) error {
	asked := d.checks.Load()
	d.checking.Lock()
	defer d.checking.Unlock()
	if d.checks.Load() == asked {
		d.checks.Add(1)
		d.lastErr = d.prepare(ctx)
	}
	return d.lastErr
}

// prepare forgets the ids that were written to an earlier table of the same name.
func (d *destination) prepare(ctx context.Context) error {
	layout := d.layouts.current()
	info, err := d.sink.Prepare(ctx, layout)
	if err != nil {
		return retryable(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if info.Identity != d.info.Identity {
		if d.info.Identity != "" {
			d.log.Warn("the table has been recreated, so the ids written to the old one are forgotten", zap.Bool("dead_letters", d.kind == deadLetterTable))
			d.changed.send()
		}
		if err := d.partition.ClearDedupeIndex(map[string][]byte{d.kind.name: []byte(info.Identity)}); err != nil {
			return err
		}
	}
	d.info = info
	d.prepared.Store(layout)
	return nil
}

// keep prepares the table and its views whenever the config changes, so that new columns have spread by the time that
// rows need them, and every few minutes, to notice if the table was dropped. It calls tried after each attempt that
// does not end the pipeline.
func (d *destination) keep(ctx context.Context, tried func()) error {
	const period = 5 * time.Minute
	hasViews := d.kind == rowTable && d.options.UpdateViews != nil
	proven, staleViews := !d.options.Strict, hasViews
	for failures := 1; ctx.Err() == nil; failures++ {
		err := d.verify(ctx)
		if err != nil && ctx.Err() == nil && (!isRetryable(err) || !proven && fault.Classify(err).Stops(failures)) {
			return err
		}
		tried()
		proven = proven || err == nil
		d.problems.record(ctx, "preparing the "+d.kind.name, err)
		if err == nil && staleViews {
			err = d.updateViews(ctx)
			staleViews = err != nil
		}
		wait := period
		if err == nil {
			failures = 0
		} else {
			wait = fault.Classify(err).Backoff(failures)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		case <-d.changed:
			staleViews = hasViews
		}
	}
	return nil
}

// updateViews can fail without holding up any row.
func (d *destination) updateViews(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, d.options.Deadline)
	defer cancel()
	err := d.options.UpdateViews(attempt, d.layouts.current())
	d.problems.record(ctx, "updating the views", err)
	return err
}
