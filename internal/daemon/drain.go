package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/gcp"
	"nestd/proto/spec"
	"nestd/window"
)

// Drain is the work of writing what a stopped daemon's state directory holds, under the configs saved in it.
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

// Run waits out any outage. If ctx ends first, what is not written stays held.
func (d Drain) Run(ctx context.Context) (done []Drained, _ error) {
	names := storesIn(d.State)
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s holds no state of nestd's; name the directory that the config's state names", d.State)
	case d.Pipeline != "" && !slices.Contains(names, d.Pipeline):
		return nil, fmt.Errorf("%s has no pipeline %s; it has %s", d.State, d.Pipeline, strings.Join(names, ", "))
	case d.Pipeline != "":
		names = []string{d.Pipeline}
	case d.Table != "" && len(names) > 1:
		return nil, errors.New("--table needs --pipeline, since the directory has several")
	}
	var failures error
	for _, name := range names {
		drained, err := d.drain(ctx, name)
		if failures = errors.Join(failures, inPipeline(name, err)); err == nil {
			done = append(done, drained)
		}
	}
	return done, failures
}

func (d Drain) drain(ctx context.Context, name string) (Drained, error) {
	log := d.Log.With(zap.String("pipeline", name))
	store, err := window.Open(StoreOptions(filepath.Join(d.State, name), log))
	if err != nil {
		return Drained{}, err
	}
	layout, err := ingest.SavedLayout(store)
	if layout == nil {
		return Drained{Pipeline: name}, errors.Join(err, store.Close())
	}
	before, target := store.Stats().Totals, layout.Pipeline.Table
	if target.Name = cmp.Or(d.Table, target.Name); before.Held == 0 {
		return Drained{Pipeline: name, Table: target}, store.Close()
	}
	u, err := Connect(ctx, d.Endpoints, ingest.Options{Config: layout.Pipeline, Store: store, Strict: true, Log: log}, target)
	if err != nil {
		return Drained{}, err
	}
	u.Tables.ShowRefusals = d.ShowRefusals
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	u.Start(failed)
	u.Flush(ctx)
	err, after := u.Close(), store.Stats().Totals
	if after.Held > 0 {
		err = errors.Join(fmt.Errorf("%d events are still held: %w", after.Held, context.Cause(ctx)), err)
	}
	return Drained{name, target, window.Totals{
		Received: before.Held, Written: after.Written - before.Written, Duplicates: after.Duplicates - before.Duplicates,
		Dead: after.Dead - before.Dead, Rows: after.Rows - before.Rows,
	}}, err
}
