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

// Lanes for each table. The real service takes about 10 MB/s on each.
const (
	rowLanes    = 32
	letterLanes = 4
)

// destination is a table, the shelf whose rows go there, and the lanes between them.
type destination struct {
	pipeline *Pipeline
	table    Table
	shelf    *window.Partition
	letters  bool
	activity string // in problems
	note     string // where the table's identity is saved
	lanes    []*lane
	changed  chan struct{} // the layout did, or the table

	generation atomic.Int64                 // rises when the table turns out to be a new one
	prepared   atomic.Pointer[proto.Layout] // whose columns the table is known to have
	checks     atomic.Int64                 // begun so far

	mu       sync.Mutex
	lastErr  error
	identity string
}

func (p *Pipeline) newDestination(table Table, shelf *window.Partition) (*destination, error) {
	d := &destination{pipeline: p, table: table, shelf: shelf, changed: make(chan struct{}, 1), activity: "writing rows", note: "table"}
	lanes := rowLanes
	if d.letters = shelf == p.store.DeadLetters; d.letters {
		d.activity, d.note, lanes = "writing dead letters", "dead-letter table", letterLanes
	}
	for i := range lanes {
		d.lanes = append(d.lanes, &lane{destination: d, index: i, wake: make(chan struct{}, 1)})
	}
	for _, b := range shelf.Recovered() {
		l := d.lanes[b.Writer]
		l.batch, l.inherited, l.uncertain = b, true, true
	}
	identity, err := p.store.Metadata(d.note)
	d.identity = string(identity)
	return d, err
}

// ensure prepares the table, unless that was done for this layout.
func (d *destination) ensure(ctx context.Context, layout *proto.Layout) error {
	if d.prepared.Load() == layout {
		return nil
	}
	return d.verify(ctx)
}

func (d *destination) doubt() { d.prepared.Store(nil) }

// verify prepares the table, and forgets the ids that were written to an earlier one of its name.
// Lanes that ask together share an answer.
func (d *destination) verify(ctx context.Context) error {
	asked := d.checks.Load()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.checks.Load() == asked {
		d.checks.Add(1)
		d.lastErr = d.prepare(ctx)
	}
	return d.lastErr
}

func (d *destination) prepare(ctx context.Context) error {
	p := d.pipeline
	ctx, cancel := context.WithTimeout(ctx, p.deadline)
	defer cancel()
	layout := p.Layout()
	identity, err := d.table.Prepare(ctx, layout)
	if err != nil {
		return serviceError{err}
	}
	if identity != d.identity {
		if d.identity != "" {
			p.log.Warn("the table has been recreated, so the ids written to the old one are forgotten", zap.Bool("dead_letters", d.letters))
			d.noteChange()
		}
		if err := d.shelf.ClearDedupeIndex(map[string][]byte{d.note: []byte(identity)}); err != nil {
			return err
		}
		d.identity = identity
		d.generation.Add(1)
	}
	d.prepared.Store(layout)
	return nil
}

func (d *destination) noteChange() { signal(d.changed) }

// keep prepares the table and its views whenever the config changes, so that new columns have spread
// by the time that rows need them, and now and then to notice if the table was dropped.
// It calls tried after the first attempt, unless that ends the pipeline.
func (d *destination) keep(ctx context.Context, tried func()) {
	const period = 5 * time.Minute
	p := d.pipeline
	proven, staleViews := !p.strict, !d.letters && p.updateViews != nil
	for failures := 0; ctx.Err() == nil; {
		activity, err := "preparing the "+d.note, d.verify(ctx)
		if failures++; err != nil && !proven && fault.Classify(err).Stops(failures) {
			p.fail(err)
			return
		}
		tried()
		if p.problems.note(ctx, activity, err); err == nil && staleViews {
			err = d.keepViews(ctx)
			staleViews = err != nil
		}
		wait := period
		if proven = proven || d.prepared.Load() != nil; err == nil {
			failures = 0
		} else {
			wait = fault.Classify(err).Backoff(failures)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		case <-d.changed:
			staleViews = !d.letters && p.updateViews != nil
		}
	}
}

// keepViews can fail without holding up any row.
func (d *destination) keepViews(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, d.pipeline.deadline)
	defer cancel()
	err := d.pipeline.updateViews(attempt, d.pipeline.Layout())
	d.pipeline.problems.note(ctx, "updating the views", err)
	return err
}
