// Package daemon runs the pipelines of a config file against Google's services, and follows that file's changes.
package daemon

import (
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/proto"
	"nestd/window/bucket"
)

// Options say what a daemon runs.
type Options struct {
	Config    *config.Config
	Endpoints gcp.Endpoints
	Log       *zap.Logger
	// File, if set, is what Config was read from. It is read again at each Hangup, and every Poll unless that is 0.
	File   *File
	Hangup <-chan os.Signal
	Poll   time.Duration
	// Days is that of ingest.Options.
	Days func(*proto.Layout, time.Time) proto.Days
	// Coverage, if set, gives the ingest.Options.Coverage of each pipeline.
	Coverage func(pipeline string) *proto.Coverage
	Tuning   Tuning
	// ShowRefusals logs BigQuery's reason for an append that it refuses without blaming a row. It may quote an event.
	ShowRefusals bool
}

// Tuning overrides the settings of these names in the options of ingest, subscription and bucket, where it is not zero.
type Tuning struct {
	Deadline, RenewAfter, Silence, Parting, Heartbeat time.Duration
	MaxStreams                                        int
}

// Daemon runs a group of pipelines whenever this instance is the writer of its state.
type Daemon struct {
	options Options
	bucket  *Bucket // nil unless the state is in one
	changes chan loaded
	board   board
}

// Open opens a state that is in a directory or in memory, and calls no service yet. Run must follow.
func Open(ctx context.Context, o Options) (_ *Daemon, err error) {
	d := &Daemon{options: o, changes: make(chan loaded, 1)}
	d.board.status = Status{Started: time.Now(), Config: o.Config}
	if bucket.IsURL(o.Config.State) {
		d.board.role = BucketStatus{Role: TakingOver, Instance: Instance()}
		d.bucket, err = connectBucket(ctx, o.Endpoints, o.Config.State, o.Log, o.Tuning)
	} else {
		d.board.group, err = openGroup(ctx, &d.options, Stores{State: o.Config.State}, o.Config, true)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Run runs until ctx ends or a pipeline fails, and then closes everything.
func (d *Daemon) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if o := d.options; o.File != nil {
		// Run does not wait for this goroutine, since a read of the file may never return.
		go watcher{o.File, o.Poll, o.Hangup, o.Log}.run(ctx, d.changes)
	}
	if d.bucket != nil {
		defer d.bucket.Close()
		return rotation{d}.run(ctx)
	}
	g := d.board.group
	err := d.serve(ctx, g)
	err = errors.Join(err, g.close())
	d.logStopped()
	return err
}

// serve starts a group, and applies changes of the config until ctx ends, a pipeline fails or the stores end.
func (d *Daemon) serve(ctx context.Context, g *group) error {
	defer g.pulls.Hurry()
	defer context.AfterFunc(ctx, g.pulls.Hurry)() // a reload may be waiting for a pull to end
	g.start(g.runners)
	for {
		select {
		case <-ctx.Done():
			d.board.update(func() { d.board.status.Stopping = true })
			return nil
		case <-g.stores.ended():
			return g.stores.Volume.Err()
		case err := <-g.failure:
			return g.stores.Explain(err)
		case change := <-d.changes:
			d.reload(change, func(cfg *config.Config) error { return g.stores.Explain(reconfigure(ctx, g, cfg)) })
		}
	}
}

// reload makes a changed config the daemon's, if it is valid and apply takes it.
func (d *Daemon) reload(change loaded, apply func(*config.Config) error) {
	err, current := change.err, d.config()
	if err == nil && (change.config.State != current.State || change.config.Listen != current.Listen) {
		err = errors.New("state and listen change only at a restart; undo that change, or restart nestd")
	}
	if err == nil {
		err = apply(change.config)
	}
	outcome := Reload{At: time.Now()}
	switch {
	case errors.Is(err, bucket.ErrFenced): // that says nothing of the config, so it is tried again as a standby
		select {
		case d.changes <- change:
		default: // a newer one is waiting
		}
		return
	case err != nil:
		outcome.Refusal = err.Error()
		d.options.Log.Error("the new config is refused, and the old one stays in force", zap.String("error", outcome.Refusal))
	default:
		current = change.config
		d.options.Log.Info("the new config is in force")
	}
	d.board.update(func() { d.board.status.Config, d.board.status.Reload = current, outcome })
}

// config is the one in force. Only Run's goroutine may call it.
func (d *Daemon) config() *config.Config { return d.board.status.Config }

func (d *Daemon) logStopped() {
	for _, s := range d.Status().Pipelines {
		d.options.Log.Info("stopped", zap.String("pipeline", s.Config.Name), zap.Int64("held", s.Held))
	}
}

// Flush closes every window, and waits until Run has written them or ctx ends.
func (d *Daemon) Flush(ctx context.Context) error {
	_, runners := d.board.read(d.bucket)
	return each(runners, func(r *Runner) error { return r.Flush(ctx) })
}

// Pipeline gives the running pipeline of a name, or nil.
func (d *Daemon) Pipeline(name string) *ingest.Pipeline {
	_, runners := d.board.read(d.bucket)
	for _, r := range runners {
		if r.Layout().Pipeline.Name == name {
			return r.Pipeline
		}
	}
	return nil
}

// Status never waits for a disk or a service.
func (d *Daemon) Status() Status {
	s, _ := d.board.read(d.bucket)
	return s
}
