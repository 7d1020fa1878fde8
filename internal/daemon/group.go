package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/ingest/subscription"
	"nestd/ingest/topicschema"
	"nestd/internal/config"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// group is the open pipelines of one config.
type group struct {
	options *Options
	stores  Stores
	pulls   *subscription.Pool
	failure chan error // takes the first error that ends a pipeline

	// One goroutine changes these, and reads them without the mutex.
	mu      sync.Mutex
	config  *config.Config
	runners []*Runner

	stopAnswering func() // nil until the group is started
}

// openGroup opens every pipeline's store, and calls no service but the bucket. strict is that of ingest.Options.
func openGroup(ctx context.Context, o *Options, stores Stores, cfg *config.Config, strict bool) (_ *group, err error) {
	g := &group{options: o, stores: stores, config: cfg, failure: make(chan error, 1)}
	g.pulls = &subscription.Pool{Endpoints: o.Endpoints, Options: subscription.Options{
		Silence: o.Tuning.Silence, Parting: o.Tuning.Parting, MaxStreams: o.Tuning.MaxStreams,
	}}
	if err := g.checkRemoved(); err != nil {
		return nil, err
	}
	if g.runners, err = g.openAll(ctx, cfg, cfg.Pipelines, strict); err != nil {
		return nil, errors.Join(err, g.pulls.Close())
	}
	return g, nil
}

// openAll opens the pipelines together, so that in a bucket they share their commits.
func (g *group) openAll(ctx context.Context, cfg *config.Config, pipelines []*spec.Pipeline, strict bool) ([]*Runner, error) {
	runners := make([]*Runner, len(pipelines))
	err := each(pipelines, func(p *spec.Pipeline) (err error) {
		runners[slices.Index(pipelines, p)], err = g.open(ctx, cfg, p, strict)
		return inPipeline(p.Name, err)
	})
	if err != nil {
		return nil, errors.Join(err, closeAll(slices.DeleteFunc(runners, func(r *Runner) bool { return r == nil })))
	}
	return runners, nil
}

func (g *group) open(ctx context.Context, cfg *config.Config, p *spec.Pipeline, strict bool) (*Runner, error) {
	const leastMemory = 2 << 20
	o := g.options
	log := o.Log.With(zap.String("pipeline", p.Name))
	options := g.stores.Options(p.Name, log)
	options.Budget, options.Memory = budget(cfg, p), max(options.Memory/int64(len(cfg.Pipelines)), leastMemory)
	member, err := g.pulls.Join(ctx, p.Name, p.Subscription, Holding(cfg, p))
	if err != nil {
		return nil, err
	}
	store, err := window.Open(options)
	if err != nil {
		return nil, err
	}
	var coverage *proto.Coverage
	if o.Coverage != nil {
		coverage = o.Coverage(p.Name)
	}
	r, err := Connect(ctx, o.Endpoints, ingest.Options{
		Config: p, Store: store, Subscription: member, Ack: ackMode(cfg), Strict: strict, Log: log,
		Schemas: topicschema.NewRegistry(topicschema.OfSubscription(o.Endpoints, p.Subscription)),
		Days:    o.Days, Coverage: coverage, Deadline: o.Tuning.Deadline, RenewAfter: o.Tuning.RenewAfter,
	}, p.Table)
	if err != nil {
		return nil, err
	}
	r.Tables.ShowRefusals, r.subscription = o.ShowRefusals, member
	return r, nil
}

func ackMode(cfg *config.Config) ingest.AckMode {
	if cfg.Stateless() {
		return ingest.AckWhenWritten
	}
	return ingest.AckWhenSynced
}

// Holding says how much a pipeline keeps unacked. It is nil unless the config has state: none.
func Holding(cfg *config.Config, p *spec.Pipeline) *subscription.Holding {
	if !cfg.Stateless() {
		return nil
	}
	return &subscription.Holding{Budget: budget(cfg, p), MaxAge: p.Window.MaxAge}
}

// checkRemoved refuses to leave behind the events of a pipeline that the config no longer has.
func (g *group) checkRemoved() error {
	for _, name := range g.stores.Names() {
		if find(g.config, name) != nil {
			continue
		}
		store, err := window.Open(g.stores.Options(name, g.options.Log))
		if err != nil {
			return err
		}
		if err := errors.Join(refuseRemoval(name, store), store.Close()); err != nil {
			return err
		}
	}
	return nil
}

func refuseRemoval(name string, store *window.Store) error {
	if held := store.Stats().Held; held > 0 {
		return &ingest.HeldError{Change: "cannot remove or rename pipeline " + name, Held: held}
	}
	return nil
}

func find(cfg *config.Config, name string) *spec.Pipeline {
	if i := slices.IndexFunc(cfg.Pipelines, func(p *spec.Pipeline) bool { return p.Name == name }); i >= 0 {
		return cfg.Pipelines[i]
	}
	return nil
}

func (g *group) start(runners []*Runner) {
	for _, r := range runners {
		announce(g.options.Log, r.Layout(), r.Status(), g.config)
		r.Start(g.fail)
	}
	if g.stopAnswering == nil {
		g.stopAnswering = g.answerRequests()
	}
}

func (g *group) fail(err error) {
	select {
	case g.failure <- err:
	default:
	}
}

// current may be called from any goroutine.
func (g *group) current() (*config.Config, []*Runner) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.config, g.runners
}

// close stops the pipelines and closes their stores.
func (g *group) close() error {
	if g.stopAnswering != nil {
		defer g.stopAnswering() // last, since a command opens the stores itself once nobody answers
	}
	return errors.Join(closeAll(g.runners), g.pulls.Close())
}

// release is close for the writer of a volume. It ends the volume before it closes the stores, because Pebble would
// wait for a compaction, which in a bucket may take minutes.
func (g *group) release() {
	_ = each(g.runners, func(r *Runner) error {
		r.Stop()
		return r.Store().Sync() // without it, the next writer settles the last batches as after a crash
	})
	g.stores.Release()
	_ = g.close() // the stores can no longer commit
}

// each calls a function for all items at once. Pipelines share the time that a stop may take.
func each[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(item) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func closeAll(runners []*Runner) error { return each(runners, (*Runner).Close) }
