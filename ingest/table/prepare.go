package table

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest/fault"
	"nestd/proto"
)

// preparer creates a table, and keeps its definition in step with the config.
type preparer struct {
	table  resource
	define func(*proto.Layout) *bq.Table
	merger merger

	permitted atomic.Bool  // IAM has been asked, and did not refuse
	created   atomic.Int64 // the table's creation time at the last Prepare, in epoch milliseconds
	expiry    atomic.Int64 // its partition expiry then, in milliseconds
}

// Prepare creates the table, or adds what it lacks. It never drops or retypes a column, or shortens an expiry.
// The identity that it returns changes if the table is dropped and created again.
func (p *preparer) Prepare(ctx context.Context, layout *proto.Layout) (identity string, err error) {
	const races = 5
	var table *bq.Table
	for range races { // replicas may be doing the same
		table, err = p.createOrUpdate(ctx, layout)
		if !hasStatus(err, http.StatusConflict) && !hasStatus(err, http.StatusPreconditionFailed) {
			break
		}
	}
	if err != nil && fault.Classify(err) == fault.Denied && firstPolicyTags(layout.Row.Schema()) != nil {
		return "", fmt.Errorf("%w; policy_tags also need bigquery.tables.setCategory and datacatalog.taxonomies.get", err)
	}
	if err != nil {
		return "", err
	}
	p.created.Store(table.CreationTime)
	p.expiry.Store(partitionExpiry(table))
	return p.table.name.String() + "@" + strconv.FormatInt(table.CreationTime, 10), nil
}

// Expiry is the age at which the table deletes its partitions, as of the last Prepare. Zero is never.
func (p *preparer) Expiry() time.Duration { return time.Duration(p.expiry.Load()) * time.Millisecond }

// Check changes nothing. It returns a fault.Mismatch if the table exists and Prepare could not make it fit.
func (p *preparer) Check(ctx context.Context, layout *proto.Layout) (exists bool, err error) {
	table, err := p.table.get(ctx)
	if table == nil {
		return false, err
	}
	_, err = p.change(table, layout)
	return true, err
}

func (p *preparer) createOrUpdate(ctx context.Context, layout *proto.Layout) (*bq.Table, error) {
	table, err := p.table.get(ctx)
	switch {
	case err != nil:
	case table == nil:
		table, err = p.table.insert(ctx, markNew(p.define(layout)))
	default:
		err = p.checkPermission(ctx)
	}
	if err != nil {
		return nil, err
	}
	change, err := p.change(table, layout)
	if change == nil {
		return table, err
	}
	return p.table.patch(ctx, change, table.Etag)
}

// checkPermission finds out now, and not when the first window closes, that rows could not be appended.
func (p *preparer) checkPermission(ctx context.Context) error {
	if p.permitted.Load() {
		return nil
	}
	if granted, known := p.table.mayAppend(ctx); known && !granted {
		return p.table.explain("write to", &googleapi.Error{Code: http.StatusForbidden, Message: appendPermission + " is missing"})
	}
	p.permitted.Store(true)
	return nil
}

// change gives the patch that makes a table fit the layout, or nil if it needs none.
func (p *preparer) change(table *bq.Table, layout *proto.Layout) (*bq.Table, error) {
	if table.Type != "" && table.Type != "TABLE" {
		return nil, fault.Mismatch(fmt.Sprintf("%s is a %s, not a table; name another table", p.table.name, table.Type))
	}
	var have []*bq.TableFieldSchema
	if table.Schema != nil {
		have = table.Schema.Fields
	}
	fields, changed, err := p.merger.merge(have, p.define(layout).Schema.Fields, "")
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", p.table.name, err)
	}
	change := expiryChange(table, layout.Pipeline.Partition)
	if changed {
		if change == nil {
			change = &bq.Table{}
		}
		change.Schema = &bq.TableSchema{Fields: fields}
	}
	return change, nil
}
