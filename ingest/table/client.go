// Package table is a pipeline's tables in BigQuery: it creates and updates them through the tables API,
// and appends to them through the Storage Write API.
package table

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	storage "cloud.google.com/go/bigquery/storage/apiv1"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/proto"
	"nestd/proto/spec"
)

// Client is one pipeline's connection to BigQuery.
type Client struct {
	REST *bq.Service
	// ShowRefusals puts the text of each fault.Refusal in its error, although it may quote an event.
	ShowRefusals bool

	writer *storage.BigQueryWriteClient
	name   spec.Table
	views  views
}

// NewClient connects lazily. name is the table of the rows.
func NewClient(ctx context.Context, endpoints gcp.Endpoints, name spec.Table) (*Client, error) {
	ctx = context.WithoutCancel(ctx) // credentials keep it, to refresh their tokens
	rest, err := endpoints.REST(ctx)
	if err != nil {
		return nil, err
	}
	writer, err := storage.NewBigQueryWriteClient(ctx, endpoints.StorageOptions()...)
	if err != nil {
		return nil, gcp.SignInError(err)
	}
	return &Client{REST: rest, writer: writer, name: name, views: views{table: resource{rest, name}}}, nil
}

// Close ends every connection.
func (c *Client) Close() { _ = c.writer.Close() } // it fails only if it is closed already

// Table is one table: its definition, and the streams that write to it.
type Table struct {
	*preparer
	*streams
}

// Rows is the table of nested rows.
func (c *Client) Rows() *Table { return c.table(c.name, Definition, merger{}) }

// Letters is the dead-letter table.
func (c *Client) Letters() *Table {
	return c.table(c.name.With(spec.DeadSuffix), DeadDefinition, merger{keepTags: true}) // the config's tag is only a default here
}

func (c *Client) table(name spec.Table, define func(*proto.Layout) *bq.Table, m merger) *Table {
	p := &preparer{table: resource{c.REST, name}, define: define, merger: m}
	return &Table{p, &streams{client: c, table: p.table, tableCreated: &p.created, open: map[string]*stream{}}}
}

// UpdateViews makes the table's views what the layout says. The table must have been prepared.
func (c *Client) UpdateViews(ctx context.Context, layout *proto.Layout) error {
	return c.views.update(ctx, layout)
}

// resource makes the tables API's calls for one table or view. Its errors name the table and the fix.
type resource struct {
	rest *bq.Service
	name spec.Table
}

func (r resource) path() string {
	return fmt.Sprintf("projects/%s/datasets/%s/tables/%s", r.name.Project, r.name.Dataset, r.name.Name)
}

// get returns nil if there is no such table.
func (r resource) get(ctx context.Context) (*bq.Table, error) {
	table, err := r.rest.Tables.Get(r.name.Project, r.name.Dataset, r.name.Name).Context(ctx).Do()
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	return table, r.explain("read", err)
}

// insert creates the table, and first its dataset if that is missing.
func (r resource) insert(ctx context.Context, table *bq.Table) (*bq.Table, error) {
	project, dataset := r.name.Project, r.name.Dataset
	table.TableReference = &bq.TableReference{ProjectId: project, DatasetId: dataset, TableId: r.name.Name}
	created, err := r.rest.Tables.Insert(project, dataset, table).Context(ctx).Do()
	if hasStatus(err, http.StatusNotFound) {
		reference := &bq.DatasetReference{ProjectId: project, DatasetId: dataset}
		_, err = r.rest.Datasets.Insert(project, &bq.Dataset{DatasetReference: reference}).Context(ctx).Do()
		if err != nil && !hasStatus(err, http.StatusConflict) {
			return nil, r.explain("create the dataset of", err)
		}
		created, err = r.rest.Tables.Insert(project, dataset, table).Context(ctx).Do()
	}
	return created, r.explain("create", err)
}

// patch applies a change. With an etag, it fails if the table has changed since that was read.
func (r resource) patch(ctx context.Context, change *bq.Table, etag string) (*bq.Table, error) {
	call := r.rest.Tables.Patch(r.name.Project, r.name.Dataset, r.name.Name, change)
	if etag != "" {
		call.Header().Set("If-Match", etag)
	}
	patched, err := call.Context(ctx).Do()
	return patched, r.explain("update", err)
}

func (r resource) delete(ctx context.Context) error {
	err := r.rest.Tables.Delete(r.name.Project, r.name.Dataset, r.name.Name).Context(ctx).Do()
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return r.explain("replace", err)
}

const appendPermission = "bigquery.tables.updateData"

// mayAppend asks IAM whether rows may be appended. known is false if BigQuery does not say.
func (r resource) mayAppend(ctx context.Context) (granted, known bool) {
	request := &bq.TestIamPermissionsRequest{Permissions: []string{appendPermission}}
	answer, err := r.rest.Tables.TestIamPermissions(r.path(), request).Context(ctx).Do()
	if err != nil {
		return false, false
	}
	return slices.Contains(answer.Permissions, appendPermission), true
}

func (r resource) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	switch fault.Classify(err) {
	case fault.Denied:
		return fmt.Errorf("may not %s %s; grant nestd's account roles/bigquery.dataEditor on dataset %s, and create that if it is missing: %w",
			action, r.name, r.name.Dataset, err)
	case fault.SignIn:
		return gcp.SignInError(err)
	case fault.Unsupported:
		return fmt.Errorf("cannot %s %s; %s: %w", action, r.name, gcp.WrongEndpoint, err)
	default:
		return fmt.Errorf("cannot %s %s: %w", action, r.name, err)
	}
}

func hasStatus(err error, code int) bool {
	rest, ok := errors.AsType[*googleapi.Error](err)
	return ok && rest.Code == code
}
