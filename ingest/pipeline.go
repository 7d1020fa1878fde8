// Package ingest moves one pipeline's events from their source to their table.
//
//	puller → mapperPool → gatherer → committer → acker      messages in
//	                                     │ intake
//	                                window.Store
//	                                     │ writerPool
//	              writer: seal → fold → place → write → confirm      rows out, to a Sink
//
// Commands that read files have no subscription. They map events themselves, and pass them to Pipeline.Ingest.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// AckMode is the moment at which a message is acked.
type AckMode int

// The moments of ack.
const (
	// AckWhenSynced acks a message once its events are durable in the store.
	AckWhenSynced AckMode = iota
	// AckWhenWritten acks a message once its events are in their tables. It is for a store that ends with the
	// process, so stopping writes the open windows first.
	AckWhenWritten
)

// DefaultDeadline is how long a call to a service may go unanswered.
const DefaultDeadline = 20 * time.Second

// Options are a pipeline's parts.
type Options struct {
	Config *spec.Pipeline
	// Store is open, and is closed with the pipeline.
	Store             *window.Store
	Rows, DeadLetters Sink
	// UpdateViews, if set, is called once the table has the layout's columns.
	UpdateViews func(context.Context, *proto.Layout) error

	// Subscription is nil if the caller passes events to Ingest.
	Subscription Subscription
	Ack          AckMode
	// Schemas may be nil. Its definitions are saved in the store.
	Schemas Schemas
	// Batch is for events that have no time of arrival, such as those of files. Windows then close only by size,
	// by a flush or for want of space, and no id is ever forgotten.
	Batch bool
	// Strict makes Run end if the subscription or a table is missing or denied at the first try.
	Strict bool
	Log    *zap.Logger

	// Coverage, if set, learns what mapping and folding make of the config.
	Coverage *proto.Coverage

	// Now defaults to time.Now.
	Now func() time.Time
	// Days gives the days whose messages are taken. It defaults to those that the Write API takes.
	Days func(*proto.Layout, time.Time) proto.Days
	// Deadline bounds checking the subscription and updating the views. It defaults to DefaultDeadline.
	Deadline time.Duration
	// RenewAfter is the age at which a message's first lease is extended. It defaults to half of Lease.
	RenewAfter time.Duration
}

// Pipeline wires a source, a store and two sinks together, and runs them.
type Pipeline struct {
	*core
	intake            *intake
	source            *source // nil without a subscription
	rows, deadLetters *writerPool

	life    context.Context // ends when Run returns
	endLife context.CancelFunc
}

// Open readies a pipeline without calling any service. It refuses a config that does not fit
// the events that the store holds, and then closes the store.
func Open(o Options) (*Pipeline, error) {
	p, err := open(o)
	if err != nil {
		return nil, errors.Join(err, o.Store.Close())
	}
	return p, nil
}

func open(o Options) (*Pipeline, error) {
	o.Log, o.Deadline, o.RenewAfter = cmp.Or(o.Log, zap.NewNop()), cmp.Or(o.Deadline, DefaultDeadline), cmp.Or(o.RenewAfter, Lease/2)
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Days == nil {
		o.Days = (*proto.Layout).Streamable
	}
	p := &Pipeline{core: newCore(o)}
	p.life, p.endLife = context.WithCancel(context.Background())
	if err := p.layouts.resume(o.Config); err != nil {
		return nil, err
	}
	if err := loadSchemas(o.Store, o.Schemas); err != nil {
		return nil, err
	}
	rows, err := newDestination(p.core, rowTable, o.Rows, o.Store.Rows)
	if err != nil {
		return nil, err
	}
	deadLetters, err := newDestination(p.core, deadLetterTable, o.DeadLetters, o.Store.DeadLetters)
	if err != nil {
		return nil, err
	}
	p.intake = &intake{core: p.core}
	var acks *acker
	if o.Subscription != nil {
		p.source = newSource(p.core, p.intake)
		acks = p.source.acker
	}
	p.rows, p.deadLetters = newWriterPool(rows, newSignal(), acks), newWriterPool(deadLetters, p.deadLettersAdded, acks)
	return p, nil
}

// Layout is that of the config in force.
func (p *Pipeline) Layout() *proto.Layout { return p.layouts.current() }

// Store is the store that the pipeline was opened with.
func (p *Pipeline) Store() *window.Store { return p.store }

// Ingest stores the input in one commit, and empties it. The commit is durable after the store's next Sync.
func (p *Pipeline) Ingest(in *Input) error { return p.intake.ingest(in) }

// Propose checks a new config. Its layout can be given to Adopt, unless the pipeline has to be opened anew for it.
func (p *Pipeline) Propose(cfg *spec.Pipeline) (layout *proto.Layout, reopen bool, err error) {
	return p.layouts.propose(cfg)
}

// Adopt puts a proposed layout in force, for open windows too.
func (p *Pipeline) Adopt(layout *proto.Layout) error {
	if err := p.layouts.adopt(layout); err != nil {
		return err
	}
	for _, pool := range p.pools() {
		pool.destination.changed.send()
		pool.wake.send()
	}
	return nil
}

// Flush closes the windows that are open now, and waits until Run has written them. Under AckWhenWritten it also waits
// for their acks. Messages that arrive meanwhile do not prolong it. It fails if ctx ends or Run returns first.
func (p *Pipeline) Flush(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errStopped) })()
	p.flushes.Add(1)
	defer p.flushes.Add(-1)
	p.rows.wake.send()
	p.deadLetters.wake.send()
	if err := p.store.Flush(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if !p.rows.awaitSteps(ctx) || !p.deadLetters.awaitSteps(ctx) {
		return context.Cause(ctx)
	}
	return nil
}

// WriteDue writes the windows that are due, on the caller's goroutine, and stops at the first failure.
// It takes the place of Run where the sinks are local or the clock is virtual.
func (p *Pipeline) WriteDue(ctx context.Context) error {
	if err := p.rows.writeDue(ctx); err != nil {
		return err
	}
	return p.deadLetters.writeDue(ctx)
}

// WriteAll closes every window, and writes them as WriteDue does.
func (p *Pipeline) WriteAll(ctx context.Context) error {
	p.closeAll.Store(true)
	defer p.closeAll.Store(false)
	return p.WriteDue(ctx)
}

// Close closes the store. Run must have returned.
func (p *Pipeline) Close() error { return p.store.Close() }

func (p *Pipeline) pools() [2]*writerPool { return [2]*writerPool{p.rows, p.deadLetters} }
