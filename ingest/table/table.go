// Package table is a pipeline's tables in BigQuery: it creates and widens them through the tables API,
// and appends to them through the Storage Write API.
package table

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"cloud.google.com/go/bigquery/storage/managedwriter"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/proto"
	"nestd/proto/spec"
)

// Client is a connection to BigQuery for one pipeline.
type Client struct {
	REST   *bq.Service
	writer *managedwriter.Client
	ctx    context.Context // managedwriter keeps the contexts that it is given
	cancel context.CancelFunc
	name   spec.Table

	firstLayout atomic.Pointer[proto.Layout] // that views were asked for; any other comes from a reload
}

// NewClient connects lazily. name is the table of the rows.
func NewClient(ctx context.Context, endpoints gcp.Endpoints, name spec.Table) (_ *Client, err error) {
	c := &Client{name: name}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if c.REST, err = endpoints.REST(c.ctx); err == nil {
		c.writer, err = managedwriter.NewClient(c.ctx, name.Project, endpoints.StorageOptions()...)
		err = gcp.SignInError(err)
	}
	if err != nil {
		c.cancel()
		return nil, err
	}
	return c, nil
}

// Close ends every connection.
func (c *Client) Close() {
	c.cancel() // first, or closing waits for a connection that is being opened
	_ = c.writer.Close()
}

// Table implements ingest.Table.
type Table struct {
	*Client
	name   spec.Table
	define func(*proto.Layout) *bq.Table

	mu          sync.Mutex
	connections map[string]*connection // by stream
	permitted   bool
}

// Rows is the table of nested rows.
func (c *Client) Rows() *Table { return c.table(c.name, Definition) }

// Letters is the dead-letter table.
func (c *Client) Letters() *Table { return c.table(c.name.With(spec.DeadSuffix), DeadDefinition) }

func (c *Client) table(name spec.Table, define func(*proto.Layout) *bq.Table) *Table {
	return &Table{Client: c, name: name, define: define, connections: map[string]*connection{}}
}

func explain(name spec.Table, action string, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.Classify(err) == fault.Denied:
		return fmt.Errorf("may not %s %s; grant nestd's account roles/bigquery.dataEditor on dataset %s, and create that if it is missing: %w",
			action, name, name.Dataset, err)
	case fault.Classify(err) == fault.SignIn:
		return gcp.SignInError(err)
	default:
		return fmt.Errorf("cannot %s %s: %w", action, name, err)
	}
}
