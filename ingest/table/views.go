package table

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

// Labels of nestd's views, beside sql.OwnerLabel.
const (
	// widthLabel is the number of columns in the config that the view was made from.
	widthLabel = "nestd-columns"
	// schemaLabel is a hash of the table's schema when the view was last written. BigQuery works out
	// a view's own schema only then, so a new nested column needs an update even if the query is the same.
	schemaLabel = "nestd-schema"
)

// rollout is how long replicas on old and new configs may run side by side.
const rollout = 30 * time.Minute

// views keeps a table's views in step with the config and with the table.
type views struct {
	table       resource
	firstLayout atomic.Pointer[proto.Layout] // any other layout comes from a reload
}

func (v *views) update(ctx context.Context, layout *proto.Layout) error {
	table, err := v.table.get(ctx)
	if table == nil {
		return err
	}
	if layout.Pipeline.Table != v.table.name {
		return nil // the views would read the config's table, not this one
	}
	v.firstLayout.CompareAndSwap(nil, layout)
	existing, err := v.existing(ctx, table)
	if err != nil {
		return err
	}
	wanted, err := sql.Views(layout, existing)
	columns := countColumns(layout.Row.Schema())
	for _, want := range wanted {
		one := view{resource: resource{v.table.rest, want.Table}, want: want, table: table, columns: columns, reloaded: v.firstLayout.Load() != layout}
		err = errors.Join(err, one.update(ctx))
	}
	return err
}

// existing adds to the table's schema the _flat view, which records what renamed columns read.
func (v *views) existing(ctx context.Context, table *bq.Table) (sql.Existing, error) {
	existing := sql.Existing{Columns: table.Schema.Fields}
	flat, err := resource{v.table.rest, v.table.name.With(spec.FlatSuffix)}.get(ctx)
	if flat != nil {
		existing.Flat = queryOf(flat)
	}
	return existing, err
}

// view is the work of bringing one view up to date.
type view struct {
	resource
	want     sql.View
	table    *bq.Table // that it reads
	columns  int       // in the config
	reloaded bool      // the config has changed since the start
}

func (v view) update(ctx context.Context) error {
	have, err := v.get(ctx)
	if err != nil {
		return err
	}
	if have != nil && (have.Labels[sql.OwnerLabel] != sql.Owner || queryOf(have) == "") {
		if queryOf(have) == v.want.Query {
			return nil
		}
		return fault.Mismatch(fmt.Sprintf("%s exists and is not nestd's view, so it was left alone; rename or drop it", v.name))
	}
	written, err := v.write(ctx, have)
	if hasStatus(err, http.StatusConflict) {
		return nil // a replica was quicker
	}
	if err != nil {
		return err
	}
	return v.clearExpiry(ctx, written)
}

// write creates, replaces or updates the view as needed, and returns it.
func (v view) write(ctx context.Context, have *bq.Table) (*bq.Table, error) {
	want := v.definition()
	if have == nil {
		return v.insert(ctx, want)
	}
	sameQuery := queryOf(have) == v.want.Query
	switch {
	case !sameQuery && !v.reloaded && v.widenedLately(have):
		return nil, fault.Mismatch(fmt.Sprintf("%s was just made from a config with more columns, which another replica may be running; "+
			"it is left so for up to %.0f minutes, or until this config is reloaded with a change", v.name, rollout.Minutes()))
	case v.want.Materialized && (!sameQuery || have.CreationTime < v.table.CreationTime):
		// Its query cannot be changed, and it stays bound to a table that was dropped. It holds no data of its own.
		if err := v.delete(ctx); err != nil {
			return nil, err
		}
		return v.insert(ctx, want)
	case !v.want.Materialized && (!sameQuery || have.Labels[schemaLabel] != want.Labels[schemaLabel]):
		return v.patch(ctx, want, "")
	default:
		return have, nil
	}
}

// clearExpiry removes what the view inherited from its dataset. A materialized view's partitions follow its table's.
func (v view) clearExpiry(ctx context.Context, have *bq.Table) error {
	partitionMs := partitionExpiry(have)
	if partitionMs != partitionExpiry(v.table) {
		partitionMs = 0
	}
	if have.ExpirationTime == 0 && partitionMs == partitionExpiry(have) {
		return nil
	}
	_, err := v.patch(ctx, resetExpiry(have, partitionMs), "")
	return err
}

func (v view) definition() *bq.Table {
	hash := fnv.New64a()
	writeColumns(hash, v.table.Schema.Fields)
	definition := &bq.Table{Description: v.want.Description, Labels: map[string]string{
		sql.OwnerLabel: sql.Owner, widthLabel: strconv.Itoa(v.columns), schemaLabel: strconv.FormatUint(hash.Sum64(), 16),
	}}
	if !v.want.Materialized {
		definition.View = &bq.ViewDefinition{Query: v.want.Query, ForceSendFields: []string{"UseLegacySql"}}
		return definition
	}
	definition.MaterializedView = &bq.MaterializedViewDefinition{Query: v.want.Query}
	if p := v.table.TimePartitioning; p != nil && strings.EqualFold(p.Field, v.want.Day) { // it can only follow its table
		definition.TimePartitioning = &bq.TimePartitioning{Type: p.Type, Field: v.want.Day}
	}
	return definition
}

// widenedLately reports whether the view was written a short while ago from a config with more columns.
func (v view) widenedLately(have *bq.Table) bool {
	had, _ := strconv.Atoi(have.Labels[widthLabel])
	changed := int64(have.LastModifiedTime)
	return had > v.columns && changed >= v.table.CreationTime && time.Since(time.UnixMilli(changed)) < rollout
}

func countColumns(columns []*bq.TableFieldSchema) int {
	n := len(columns)
	for _, c := range columns {
		n += countColumns(c.Fields)
	}
	return n
}

func writeColumns(w io.Writer, columns []*bq.TableFieldSchema) {
	for _, c := range columns {
		fmt.Fprintf(w, "%q %s(", c.Name, typeName(c))
		writeColumns(w, c.Fields)
		fmt.Fprint(w, ")")
	}
}

func queryOf(table *bq.Table) string {
	switch {
	case table.View != nil:
		return table.View.Query
	case table.MaterializedView != nil:
		return table.MaterializedView.Query
	default:
		return ""
	}
}
