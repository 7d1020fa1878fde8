package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"nestd/ingest"
	"nestd/ingest/table"
	"nestd/internal/gcp"
	"nestd/proto/spec"
)

// Runner is a pipeline with its own store and its own BigQuery client.
type Runner struct {
	*ingest.Pipeline
	Tables *table.Client

	subscription ingest.Subscription // nil unless it belongs to a group
	running      context.Context     // ends at Stop
	stop         context.CancelFunc
	stopped      sync.WaitGroup
	users        sync.RWMutex // read-locked by use, so that the store is not closed under it
}

// Connect opens a pipeline whose options have a config, a store and a log, and gives it a BigQuery client
// for the table named. It closes the store if it fails.
func Connect(ctx context.Context, endpoints gcp.Endpoints, o ingest.Options, name spec.Table) (_ *Runner, err error) {
	r := &Runner{}
	if r.Tables, err = table.NewClient(ctx, endpoints, name); err != nil {
		return nil, errors.Join(err, o.Store.Close())
	}
	o.Rows, o.DeadLetters = ingest.NewStreamSink(r.Tables.Rows(), o.Deadline), ingest.NewStreamSink(r.Tables.Letters(), o.Deadline)
	o.UpdateViews = r.Tables.UpdateViews
	if r.Pipeline, err = ingest.Open(o); err != nil {
		r.Tables.Close()
		return nil, err
	}
	return r, nil
}

// Start runs the pipeline until Close. If it ends before that, failed gets the reason.
func (r *Runner) Start(failed func(error)) {
	r.users.Lock()
	defer r.users.Unlock()
	r.running, r.stop = context.WithCancel(context.Background())
	r.stopped.Go(func() {
		if err := r.Run(r.running); err != nil {
			failed(inPipeline(r.name(), err))
		}
	})
}

var errNotRunning = errors.New("the pipeline is being stopped or restarted; try again")

// use lets another goroutine work with the running pipeline. Stop cancels that work, and waits for it.
func (r *Runner) use(ctx context.Context, work func(context.Context) error) error {
	r.users.RLock()
	defer r.users.RUnlock()
	if r.running == nil || r.running.Err() != nil {
		return inPipeline(r.name(), errNotRunning)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.running, func() { cancel(errNotRunning) })()
	return inPipeline(r.name(), work(ctx))
}

// Stop waits for a started pipeline to end.
func (r *Runner) Stop() {
	if r.stop != nil {
		r.stop()
		r.users.Lock()
		defer r.users.Unlock()
		r.stopped.Wait()
	}
}

// Close stops the pipeline, and closes its store and clients.
func (r *Runner) Close() error {
	r.Stop()
	r.Tables.Close()
	return r.Pipeline.Close()
}

func (r *Runner) name() string { return r.Layout().Pipeline.Name }

func inPipeline(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pipeline %s: %w", name, err)
}
