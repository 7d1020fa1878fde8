package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/ingest/table"
	"nestd/internal/gcp"
	"nestd/internal/query"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

const tryAgain = "check the network and the service's status, then try again"

// dataset checks what a pipeline has in BigQuery.
type dataset struct {
	Checker
	layout *proto.Layout
	client *table.Client
	grant  string // the fix for any missing permission
}

func (c Checker) warehouse(ctx context.Context, l *proto.Layout) {
	name := l.Pipeline.Table
	client, err := table.NewClient(ctx, c.Endpoints, name)
	if c.failed(err) {
		return
	}
	defer client.Close()
	d := dataset{c, l, client, fmt.Sprintf(
		"in BigQuery, run: GRANT `roles/bigquery.dataEditor` ON SCHEMA `%s.%s` TO \"serviceAccount:ACCOUNT\"", name.Project, name.Dataset)}
	if !d.reachable(ctx) {
		return
	}
	rows := d.table(ctx, client.Rows(), name, l.Row, "get", "updateData", "update", "getData")
	d.table(ctx, client.Letters(), name.With(spec.DeadSuffix), proto.DeadRow, "get", "updateData")
	if rows == nil {
		c.warn("the views are unchecked until the table has the config's columns", "start nestd with this config, then check again")
		return
	}
	jobs := &query.Jobs{Service: client.REST, Project: c.Config.Project, Location: rows.Location, Purpose: "check"}
	runs := dryRuns{d, jobs, sql.Existing{Columns: rows.Schema.Fields}}
	if runs.views(ctx) {
		runs.billedBytes(ctx)
	}
}

// reachable reports whether the dataset's tables are worth asking about.
func (d dataset) reachable(ctx context.Context) bool {
	name := d.layout.Pipeline.Table
	id := name.Project + ":" + name.Dataset
	found, err := d.client.REST.Datasets.Get(name.Project, name.Dataset).Context(ctx).Do()
	if err == nil {
		d.ok("dataset " + id + " exists, in " + found.Location)
		return true
	}
	switch fault.Classify(err) {
	case fault.Denied:
		d.warn("may not read dataset "+id+", or it does not exist; nestd can do without if its tables do", d.grant)
		return true
	case fault.Missing:
		d.warn("dataset "+id+" does not exist; nestd will create it in BigQuery's default location, if it has bigquery.datasets.create",
			"bq mk --dataset --location LOCATION "+id)
	case fault.SignIn:
		d.failed(gcp.SignInError(err))
	case fault.Invalid:
		d.fail(fmt.Sprintf("cannot read dataset %s: %v", id, err), "correct project or table in the config")
	default:
		d.fail(fmt.Sprintf("cannot read dataset %s: %v", id, err), tryAgain)
	}
	return false
}

func (d dataset) get(ctx context.Context, name spec.Table) (*bq.Table, error) {
	return d.client.REST.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
}

// table returns the table if it has all of the columns.
func (d dataset) table(ctx context.Context, t *table.Table, name spec.Table, row *proto.Column, permissions ...string) *bq.Table {
	exists, err := t.Check(ctx, d.layout)
	if d.failed(err) {
		return nil
	} else if !exists {
		d.warn("table "+name.String()+" does not exist; nestd will create it, if it has bigquery.tables.create", "if it has not, "+d.grant)
		return nil
	}
	found, err := d.get(ctx, name)
	if d.failed(err) {
		return nil
	}
	defer d.permissions(ctx, name, permissions)
	defer d.expiry(name, found)
	var have []*bq.TableFieldSchema
	if found.Schema != nil {
		have = found.Schema.Fields
	}
	if missing := missingColumns(have, row.Schema(), ""); missing != nil {
		d.ok("table " + name.String() + " fits the config, once nestd has added " + strings.Join(missing, ", "))
		return nil
	}
	d.ok("table " + name.String() + " fits the config")
	return found
}

// expiry warns of an expiry that the config did not ask for, such as one that an earlier release let a table inherit.
func (d dataset) expiry(name spec.Table, found *bq.Table) {
	alter := "in BigQuery, run: ALTER TABLE `" + name.String() + "` SET OPTIONS "
	if found.ExpirationTime != 0 {
		d.warn("BigQuery will delete the whole of "+name.Name+" at "+time.UnixMilli(found.ExpirationTime).UTC().Format(time.RFC3339),
			alter+"(expiration_timestamp = NULL)")
	}
	var own time.Duration
	if found.TimePartitioning != nil {
		own = time.Duration(found.TimePartitioning.ExpirationMs) * time.Millisecond
	}
	switch config := d.layout.Pipeline.Partition; {
	case own != 0 && config.Expire == 0 && !config.Forever:
		d.warn("BigQuery deletes the partitions of "+name.Name+" after "+formatDuration(own)+", which the config does not ask for",
			"set partition.expire to never, or to "+formatDuration(own)+" if that is intended")
	case config.Expire != 0 && (own == 0 || own > config.Expire):
		d.warn(name.Name+" keeps its partitions for longer than partition.expire, and nestd never shortens an expiry",
			fmt.Sprintf("%s(partition_expiration_days = %g)", alter, float64(config.Expire)/float64(day)))
	}
}

// missingColumns gives the paths of the wanted columns that a table does not have.
func missingColumns(have, want []*bq.TableFieldSchema, prefix string) (names []string) {
	for _, w := range want {
		if i := slices.IndexFunc(have, func(h *bq.TableFieldSchema) bool { return strings.EqualFold(h.Name, w.Name) }); i < 0 {
			names = append(names, prefix+w.Name)
		} else {
			names = append(names, missingColumns(have[i].Fields, w.Fields, prefix+w.Name+".")...)
		}
	}
	return names
}

var purposes = map[string]string{
	"get": "read the table's schema", "updateData": "append rows", "update": "add columns or update the views", "getData": "create the views",
}

func (d dataset) permissions(ctx context.Context, name spec.Table, verbs []string) {
	const prefix = "bigquery.tables."
	request := &bq.TestIamPermissionsRequest{}
	for _, verb := range verbs {
		request.Permissions = append(request.Permissions, prefix+verb)
	}
	resource := fmt.Sprintf("projects/%s/datasets/%s/tables/%s", name.Project, name.Dataset, name.Name)
	granted, err := d.client.REST.Tables.TestIamPermissions(resource, request).Context(ctx).Do()
	if err != nil {
		d.warn(fmt.Sprintf("BigQuery does not say what is granted on %s: %v", name.Name, err), tryAgain)
		return
	}
	for _, verb := range verbs {
		if slices.Contains(granted.Permissions, prefix+verb) {
			d.ok(prefix + verb + " is granted on " + name.Name)
		} else {
			d.fail(prefix+verb+" is missing on "+name.Name+", so nestd cannot "+purposes[verb], d.grant)
		}
	}
}
