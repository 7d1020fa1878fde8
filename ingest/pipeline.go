package ingest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// Options are a pipeline's parts.
type Options struct {
	Config *spec.Pipeline
	// Store is open, and is closed with the pipeline. If it is in memory, messages are acked only once written.
	Store *window.Store
	// Subscription is nil if events are added to the store by the caller.
	Subscription  Subscription
	Rows, Letters Table
	// UpdateViews, if set, is called once the table has the layout's columns.
	UpdateViews func(context.Context, *proto.Layout) error
	// Strict makes Run end if the subscription or a table is missing or denied at the first try.
	Strict bool
	Log    *zap.Logger

	// Now defaults to time.Now.
	Now func() time.Time
	// Days gives the days whose events are taken. It defaults to those that the Write API takes.
	Days func(*proto.Layout, time.Time) proto.Days
	// Deadline is how long any call to BigQuery may go unanswered. It defaults to 20 seconds.
	Deadline time.Duration
	// RenewAfter is the age at which a lease is extended. It defaults to half of Lease.
	RenewAfter time.Duration
}

// Pipeline is one subscription's way into one table.
type Pipeline struct {
	store         *window.Store
	subscription  Subscription
	rows, letters *destination
	updateViews   func(context.Context, *proto.Layout) error
	strict        bool
	log           *zap.Logger
	now           func() time.Time
	days          func(*proto.Layout, time.Time) proto.Days
	deadline      time.Duration

	layout   atomic.Pointer[proto.Layout]
	flushing atomic.Bool
	paused   atomic.Bool
	fail     context.CancelCauseFunc // ends Run

	intake struct {
		sync.Mutex
		wanted   chan struct{} // asks the holder to commit now
		encoder  *proto.Mapper
		batch    proto.Batch
		arrivals window.Arrivals
	}
	leases   leases
	progress progress
	counters counters
	unmapped proto.Tally
	problems problems
	watchdog watchdog
}

// Open readies a pipeline without calling any service. It refuses a config that does not fit
// the events that the store holds, and then closes the store.
func Open(o Options) (_ *Pipeline, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, o.Store.Close())
		}
	}()
	p := &Pipeline{
		store: o.Store, subscription: o.Subscription, updateViews: o.UpdateViews, strict: o.Strict,
		log: cmp.Or(o.Log, zap.NewNop()), now: o.Now, days: o.Days, deadline: cmp.Or(o.Deadline, 20*time.Second),
	}
	if p.now == nil {
		p.now = time.Now
	}
	if p.days == nil {
		p.days = (*proto.Layout).Streamable
	}
	p.problems.log, p.intake.wanted = p.log, make(chan struct{}, 1)
	p.leases = leases{store: o.Store, renewAfter: cmp.Or(o.RenewAfter, Lease/2), held: map[uint64]*lease{}}
	layout, err := p.resume(o.Config)
	if err != nil {
		return nil, err
	}
	if err := p.adopt(layout); err != nil {
		return nil, err
	}
	if p.rows, err = p.newDestination(o.Rows, o.Store.Rows); err != nil {
		return nil, err
	}
	p.letters, err = p.newDestination(o.Letters, o.Store.DeadLetters)
	return p, err
}

// Layout is that of the config in force.
func (p *Pipeline) Layout() *proto.Layout { return p.layout.Load() }

// Store is the store that the pipeline was opened with.
func (p *Pipeline) Store() *window.Store { return p.store }

// Close closes the store. Run must have returned.
func (p *Pipeline) Close() error { return p.store.Close() }
