package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/gcp"
	"nestd/proto/spec"
	"nestd/window"
	"nestd/window/bucket"
)

// Drain is the work of writing what a state holds, under the configs saved in it.
type Drain struct {
	State     string
	Pipeline  string // "" for all
	Table     string // if set, a table of the same dataset to write to instead of the pipeline's
	Endpoints gcp.Endpoints
	Log       *zap.Logger
	// ShowRefusals is that of Options.
	ShowRefusals bool
}

// Drained is what became of the events that one pipeline held.
type Drained struct {
	Pipeline string
	Table    spec.Table
	window.Totals
}

// Run waits out any outage. If ctx ends first, what is not written stays held. A daemon that is writing a state in
// a bucket stands by meanwhile.
func (d Drain) Run(ctx context.Context) (done []Drained, err error) {
	check := func(stores Stores) error {
		_, err := d.choose(stores.Names())
		return err
	}
	err = withStores(ctx, d.Endpoints, d.State, d.Log, check, func(stores Stores) (err error) {
		done, err = d.drainAll(ctx, stores)
		return err
	})
	return done, err
}

// withStores lets a command work on a state that check accepts. In a bucket, it becomes the writer for that long.
func withStores(ctx context.Context, endpoints gcp.Endpoints, state string, log *zap.Logger, check, work func(Stores) error) error {
	if !bucket.IsURL(state) {
		if err := check(Stores{State: state}); err != nil {
			return err
		}
		return work(Stores{State: state})
	}
	connection, err := ConnectBucket(ctx, endpoints, state, log)
	if err != nil {
		return err
	}
	defer connection.Close()
	stores, err := connection.Acquire(ctx, check)
	if err != nil {
		return err
	}
	defer stores.Release()
	if err = work(stores); err == nil {
		err = stores.Volume.Purge(ctx) // there may be no later writer to delete what is dead
	}
	return stores.Explain(err)
}

// choose gives the stores to drain, of those that there are.
func (d Drain) choose(names []string) ([]string, error) {
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s holds no state of nestd's; name the directory or the bucket that the config's state names", d.State)
	case d.Pipeline != "" && !slices.Contains(names, d.Pipeline):
		return nil, fmt.Errorf("%s has no pipeline %s; it has %s", d.State, d.Pipeline, strings.Join(names, ", "))
	case d.Pipeline != "":
		return []string{d.Pipeline}, nil
	case d.Table != "" && len(names) > 1:
		return nil, errors.New("--table needs --pipeline, since the state has several")
	}
	return names, nil
}

func (d Drain) drainAll(ctx context.Context, stores Stores) (done []Drained, failures error) {
	names, err := d.choose(stores.Names())
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		drained, err := d.drain(ctx, stores, name)
		if err == nil {
			done = append(done, drained)
		}
		failures = errors.Join(failures, inPipeline(name, err))
	}
	return done, failures
}

func (d Drain) drain(ctx context.Context, stores Stores, name string) (Drained, error) {
	log := d.Log.With(zap.String("pipeline", name))
	store, err := window.Open(stores.Options(name, log))
	if err != nil {
		return Drained{}, err
	}
	layout, err := ingest.SavedLayout(store)
	if layout == nil {
		return Drained{Pipeline: name}, errors.Join(err, store.Close())
	}
	before, target := store.Stats().Totals, layout.Pipeline.Table
	target.Name = cmp.Or(d.Table, target.Name)
	if before.Held == 0 {
		return Drained{Pipeline: name, Table: target}, store.Close()
	}
	r, err := Connect(ctx, d.Endpoints, ingest.Options{Config: layout.Pipeline, Store: store, Strict: true, Log: log}, target)
	if err != nil {
		return Drained{}, err
	}
	r.Tables.ShowRefusals = d.ShowRefusals
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	r.Start(failed)
	// A flush does not wait for events that arrived after it began, as all seem to have if this machine's clock is
	// behind the daemon's. If it fails, ctx has the cause once the pipeline is closed.
	for r.Flush(ctx) == nil && store.Stats().Held > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	err, after := r.Close(), store.Stats().Totals
	if after.Held > 0 {
		err = errors.Join(fmt.Errorf("%d events are still held: %w", after.Held, context.Cause(ctx)), err)
	}
	return Drained{name, target, window.Totals{
		Received: before.Held, Written: after.Written - before.Written, Duplicates: after.Duplicates - before.Duplicates,
		Dead: after.Dead - before.Dead, Rows: after.Rows - before.Rows,
	}}, err
}
