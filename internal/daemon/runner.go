package daemon

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/ingest/table"
	"nestd/internal/gcp"
	"nestd/proto/spec"
	"nestd/window"
)

// Runner is a pipeline with its own store and its own BigQuery client.
type Runner struct {
	*ingest.Pipeline
	Tables *table.Client

	stop    context.CancelFunc
	stopped chan struct{}
}

// StoreOptions suit a store that is alone in its process: in a directory, or in memory if that is "".
func StoreOptions(dir string, log *zap.Logger) window.Options {
	return window.Options{Dir: dir, Budget: space(dir), Memory: 72 << 20, Log: log.Sugar()}
}

// Connect opens a pipeline whose options have a config, a store and a log, and gives it a BigQuery client
// for the table named. It closes the store if it fails.
func Connect(ctx context.Context, endpoints gcp.Endpoints, o ingest.Options, name spec.Table) (_ *Runner, err error) {
	u := &Runner{}
	if u.Tables, err = table.NewClient(ctx, endpoints, name); err != nil {
		return nil, errors.Join(err, o.Store.Close())
	}
	o.Rows, o.Letters, o.UpdateViews = u.Tables.Rows(), u.Tables.Letters(), u.Tables.UpdateViews
	if u.Pipeline, err = ingest.Open(o); err != nil {
		u.Tables.Close()
		return nil, err
	}
	return u, nil
}

// Start runs the pipeline until Close. If it ends before that, failed gets the reason.
func (u *Runner) Start(failed func(error)) {
	ctx, stop := context.WithCancel(context.Background())
	u.stop, u.stopped = stop, make(chan struct{})
	go func() {
		defer close(u.stopped)
		if err := u.Run(ctx); err != nil {
			failed(inPipeline(u.name(), err))
		}
	}()
}

// Stop waits for a started pipeline to end.
func (u *Runner) Stop() {
	if u.stop != nil {
		u.stop()
		<-u.stopped
	}
}

// Close stops the pipeline, and closes its store and clients.
func (u *Runner) Close() error {
	u.Stop()
	u.Tables.Close()
	return u.Pipeline.Close()
}

func (u *Runner) name() string { return u.Layout().Pipeline.Name }

func inPipeline(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pipeline %s: %w", name, err)
}
