// Package forget erases entities from a pipeline's state, its table and its dead letters.
package forget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/internal/control"
	"nestd/internal/daemon"
	"nestd/internal/dead"
	"nestd/internal/gcp"
	"nestd/internal/query"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/window"
)

// Job is the erasure of some entities of one pipeline.
type Job struct {
	Layout   *proto.Layout
	Entities []proto.Entity
	DryRun   bool
	// Project runs and pays for the queries.
	Project string
	// Client reaches the pipeline's store. Its State is "" if there is none to erase from.
	Client daemon.Client
}

// Report counts what a job erased or, in a dry run, found.
type Report struct {
	State       window.Holdings
	Rows        int64
	DeadLetters int64
	// Unreadable counts the dead letters that are kept though their key cannot be read.
	Unreadable int64
}

// Run erases from the state first. That settles the rows and dead letters in flight, so the deletions that follow miss none.
// It can be interrupted and repeated.
func (j Job) Run(ctx context.Context) (r Report, err error) {
	stored := j.Layout.HashEntities(j.Entities)
	keys := make([][]byte, len(stored))
	for i, entity := range stored {
		if keys[i], err = j.Layout.EntityKey(entity); err != nil {
			return r, err
		}
	}
	slices.SortFunc(keys, bytes.Compare)
	keys = slices.CompactFunc(keys, bytes.Equal)

	if j.Client.State != "" {
		r.State, err = j.Client.Forget(ctx, &control.Forget{Subject: control.Subject(j.Layout.Pipeline), Entities: stored, DryRun: j.DryRun})
		if errors.Is(err, daemon.ErrNoStore) {
			return r, fmt.Errorf("%s has no state of pipeline %s; run this where nestd runs, or give --state none to erase from BigQuery alone",
				j.Client.State, j.Client.Pipeline)
		} else if err != nil {
			return r, fmt.Errorf("erasing from the state: %w", err)
		}
	}
	if r.Rows, err = j.eraseRows(ctx, keys); err != nil {
		return r, fmt.Errorf("erasing from %s: %w", j.Layout.Pipeline.Table, explain(err))
	}
	matcher := newLetterMatcher(j.Layout, keys, slices.Concat(j.Entities, stored))
	box, err := dead.Open(ctx, j.Client.Endpoints, j.Project, j.Layout.Pipeline)
	if err == nil {
		r.DeadLetters, err = box.Delete(ctx, matcher.matches, j.DryRun)
	}
	r.Unreadable = matcher.unreadable
	return r, err
}

// eraseRows counts before it deletes, since a count reads only the key's columns, and so makes a repeated run cheap.
func (j Job) eraseRows(ctx context.Context, keys [][]byte) (total int64, _ error) {
	service, err := j.Client.Endpoints.REST(ctx)
	if err != nil {
		return 0, err
	}
	name := j.Layout.Pipeline.Table
	table, err := fault.RetryValue(ctx, func(ctx context.Context) (*bq.Table, error) {
		return service.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
	})
	if err != nil {
		return 0, err
	}
	jobs := &query.Jobs{Service: service, Project: j.Project, Location: table.Location, Purpose: "forget"}
	for _, erasure := range sql.Forget(j.Layout, keys) {
		var rows int64
		err := jobs.Run(ctx, erasure.Count, func(row query.Row) (err error) {
			rows, err = strconv.ParseInt(row[0], 10, 64)
			return err
		})
		if err == nil && rows > 0 && !j.DryRun {
			err = jobs.Run(ctx, erasure.Delete, func(query.Row) error { return nil })
		}
		if err != nil {
			return total, err
		}
		total += rows
	}
	return total, nil
}

func explain(err error) error {
	switch fault.Classify(err) {
	case fault.Denied:
		return fmt.Errorf("%w; this needs roles/bigquery.jobUser on the project, and roles/bigquery.dataEditor on the dataset", err)
	case fault.Missing:
		return fmt.Errorf("%w; check project and table in the config", err)
	case fault.SignIn:
		return gcp.SignInError(err)
	default:
		return err
	}
}
