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
	d.views(ctx, rows)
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
	var have []*bq.TableFieldSchema
	if found.Schema != nil {
		have = found.Schema.Fields
	}
	if missing := lacking(have, row.Schema(), ""); missing != nil {
		d.ok("table " + name.String() + " fits the config, once nestd has added " + strings.Join(missing, ", "))
		return nil
	}
	d.ok("table " + name.String() + " fits the config")
	return found
}

func lacking(have, want []*bq.TableFieldSchema, prefix string) (names []string) {
	for _, w := range want {
		if i := slices.IndexFunc(have, func(h *bq.TableFieldSchema) bool { return strings.EqualFold(h.Name, w.Name) }); i < 0 {
			names = append(names, prefix+w.Name)
		} else {
			names = append(names, lacking(have[i].Fields, w.Fields, prefix+w.Name+".")...)
		}
	}
	return names
}

var purposes = map[string]string{
	"get": "open a stream", "updateData": "append rows", "update": "add columns or update the views", "getData": "create the views",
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

func (d dataset) views(ctx context.Context, rows *bq.Table) {
	views, err := sql.Views(d.layout, sql.Existing{Columns: rows.Schema.Fields})
	if d.failed(err) {
		return
	}
	for _, view := range views {
		if found, err := d.get(ctx, view.Table); err == nil && found.Labels[sql.OwnerLabel] != sql.Owner && (found.View == nil || found.View.Query != view.Query) {
			d.fail(view.Table.String()+" exists and is not nestd's view, so nestd will leave it alone", "rename or drop it")
		}
	}
	jobs := &query.Jobs{Service: d.client.REST, Project: d.Config.Project, Location: rows.Location, Purpose: "check"}
	for _, view := range views {
		_, err := jobs.Estimate(ctx, view.OneDay(time.Now()))
		switch {
		case err == nil:
			d.ok("view " + view.Table.Name + " passes a dry run")
		case fault.Classify(err) == fault.Denied:
			d.warn(fmt.Sprintf("may not run queries, so the views are unchecked; the daemon runs none, but compact and dead do: %v", err),
				"gcloud projects add-iam-policy-binding "+d.Config.Project+" --member serviceAccount:ACCOUNT --role roles/bigquery.jobUser")
			return
		case fault.Classify(err) == fault.Invalid:
			d.fail(fmt.Sprintf("BigQuery refuses view %s: %v", view.Table.Name, err),
				"`nestd check --print views` shows its SQL; if the table is partitioned by another column and requires a filter, lift that requirement")
		default:
			d.fail(fmt.Sprintf("cannot try view %s: %v", view.Table.Name, err), tryAgain)
			return
		}
	}
}
