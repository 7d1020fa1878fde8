// Package daemon runs the pipelines of a config file against Google's services, and follows that file's changes.
package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/ingest/subscription"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// Options say what a daemon runs.
type Options struct {
	Config    *config.Config
	Endpoints gcp.Endpoints
	Log       *zap.Logger
	// File, if set, is what Config was read from. It is reloaded when it changes, and at each Hangup.
	File   *File
	Hangup <-chan os.Signal
	// Days is that of ingest.Options.
	Days   func(*proto.Layout, time.Time) proto.Days
	Tuning Tuning
	// ShowRefusals logs BigQuery's reason for an append that it refuses without blaming a row. It may quote an event.
	ShowRefusals bool
}

// Tuning overrides the settings of these names in ingest.Options and subscription.Options, where it is not zero.
type Tuning struct {
	Deadline, RenewAfter, Silence, Parting time.Duration
	MaxStreams                             int
}

// Daemon is the running pipelines.
type Daemon struct {
	options Options
	started time.Time
	failure chan error
	pulls   *subscription.Pool

	// Only Run's goroutine changes these.
	mu       sync.Mutex
	config   *config.Config
	units    []*Runner
	reload   Reload
	stopping bool
}

// Status is a daemon at one moment.
type Status struct {
	Started   time.Time
	Config    *config.Config
	Pipelines []ingest.Status
	Reload    Reload
	Stopping  bool
}

// Reload is how the last change of the config file went.
type Reload struct {
	At      time.Time // zero if there has been none
	Refusal string    // "" if it is in force
}

// Open opens every pipeline's state, and calls no service yet. Run must follow.
func Open(ctx context.Context, o Options) (*Daemon, error) {
	d := &Daemon{options: o, config: o.Config, started: time.Now(), failure: make(chan error, 1)}
	d.pulls = &subscription.Pool{Endpoints: o.Endpoints, Options: subscription.Options{
		Silence: o.Tuning.Silence, Parting: o.Tuning.Parting, MaxStreams: o.Tuning.MaxStreams,
	}}
	if err := d.checkRemoved(); err != nil {
		return nil, err
	}
	var err error
	d.units, err = d.openUnits(ctx, o.Config, o.Config.Pipelines, true)
	if err != nil {
		return nil, errors.Join(err, d.pulls.Close())
	}
	return d, nil
}

func (d *Daemon) openUnits(ctx context.Context, cfg *config.Config, pipelines []*spec.Pipeline, strict bool) (units []*Runner, _ error) {
	for _, p := range pipelines {
		u, err := d.openUnit(ctx, cfg, p, strict)
		if err != nil {
			return nil, errors.Join(inPipeline(p.Name, err), closeUnits(units))
		}
		units = append(units, u)
	}
	return units, nil
}

func (d *Daemon) openUnit(ctx context.Context, cfg *config.Config, p *spec.Pipeline, strict bool) (*Runner, error) {
	const leastMemory = 6 << 20
	log, dir := d.options.Log.With(zap.String("pipeline", p.Name)), ""
	if !cfg.Stateless() {
		dir = filepath.Join(cfg.State, p.Name)
	}
	options := StoreOptions(dir, log)
	options.Budget, options.Memory = budget(cfg, p), max(options.Memory/int64(len(cfg.Pipelines)), leastMemory)
	member, err := d.pulls.Join(ctx, p.Name, p.Subscription, Holding(cfg, p))
	if err != nil {
		return nil, err
	}
	store, err := window.Open(options)
	if err != nil {
		return nil, err
	}
	tuning := d.options.Tuning
	u, err := Connect(ctx, d.options.Endpoints, ingest.Options{
		Config: p, Store: store, Subscription: member, Strict: strict, Log: log,
		Days: d.options.Days, Deadline: tuning.Deadline, RenewAfter: tuning.RenewAfter,
	}, p.Table)
	if err != nil {
		return nil, err
	}
	u.Tables.ShowRefusals = d.options.ShowRefusals
	return u, nil
}

// Holding says how much a pipeline keeps unacked. It is nil unless the config has state: none.
func Holding(cfg *config.Config, p *spec.Pipeline) *subscription.Holding {
	if !cfg.Stateless() {
		return nil
	}
	return &subscription.Holding{Budget: budget(cfg, p), MaxAge: p.Window.MaxAge}
}

// each runs a function for all units at once, since they share the time that a stop may take.
func each(units []*Runner, do func(*Runner) error) error {
	errs := make([]error, len(units))
	var all sync.WaitGroup
	for i, u := range units {
		all.Go(func() { errs[i] = do(u) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func closeUnits(units []*Runner) error { return each(units, (*Runner).Close) }

// checkRemoved refuses to leave behind the events of a pipeline that the config no longer has.
func (d *Daemon) checkRemoved() error {
	if d.config.Stateless() {
		return nil
	}
	for _, name := range storesIn(d.config.State) {
		if find(d.config, name) != nil {
			continue
		}
		store, err := window.Open(StoreOptions(filepath.Join(d.config.State, name), d.options.Log))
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

// storesIn lists the pipelines that a state directory has.
func storesIn(state string) (names []string) {
	entries, _ := os.ReadDir(state) // opening a store there tells what is wrong with it
	for _, entry := range entries {
		if window.IsStore(filepath.Join(state, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func find(cfg *config.Config, name string) *spec.Pipeline {
	if i := slices.IndexFunc(cfg.Pipelines, func(p *spec.Pipeline) bool { return p.Name == name }); i >= 0 {
		return cfg.Pipelines[i]
	}
	return nil
}

// Run runs until ctx ends or a pipeline fails, and then closes everything.
func (d *Daemon) Run(ctx context.Context) (err error) {
	const pollEvery = 500 * time.Millisecond
	d.start(d.units)
	var poll <-chan time.Time
	if d.options.File != nil {
		poll = time.Tick(pollEvery)
	}
	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-d.failure:
		case <-poll:
			d.follow(ctx, false)
		case <-d.options.Hangup:
			d.follow(ctx, true)
		}
	}
	d.update(func() { d.stopping = true })
	err = errors.Join(err, closeUnits(d.units), d.pulls.Close())
	for _, s := range d.Status().Pipelines {
		d.options.Log.Info("stopped", zap.String("pipeline", s.Config.Name), zap.Int64("held", s.Held))
	}
	return err
}

func (d *Daemon) start(units []*Runner) {
	for _, u := range units {
		announce(d.options.Log, u.Layout(), u.Status(), d.config)
		u.Start(d.fail)
	}
}

func (d *Daemon) fail(err error) {
	select {
	case d.failure <- err:
	default:
	}
}

func (d *Daemon) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// Flush closes every window, and waits until Run has written them or ctx ends.
func (d *Daemon) Flush(ctx context.Context) {
	var units []*Runner
	d.update(func() { units = d.units })
	_ = each(units, func(u *Runner) error { u.Flush(ctx); return nil })
}

// Status never waits for a disk or a service.
func (d *Daemon) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := Status{Started: d.started, Config: d.config, Reload: d.reload, Stopping: d.stopping}
	for _, u := range d.units {
		s.Pipelines = append(s.Pipelines, u.Status())
	}
	return s
}
