// Package warehouse is an in-memory BigQuery without SQL: datasets and tables over REST, the Storage
// Write API, and load jobs, with faults on demand. Its Go methods name tables project.dataset.table.
package warehouse

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local/rows"
)

const location = "US"

// Options configures a Warehouse.
type Options struct {
	// AnyDate keeps appended rows whatever their partition. Otherwise those more than 3,650 days back or
	// 1 year ahead are refused, and those older than the table's partition expiration vanish.
	AnyDate bool
	// CountOnly counts appended rows without reading or keeping them.
	CountOnly bool
	// Sink takes committed rows, which are then not kept in memory.
	Sink Sink
	// Querier answers queries. Without one, dry runs succeed and other queries fail.
	Querier Querier
	// Now tells the time, for partition ranges and propagation; by default, time.Now.
	Now func() time.Time
}

// Sink stores committed rows.
type Sink interface {
	// Write takes all of a batch, and may keep it; or none, and the append or load job fails.
	Write(Batch) error
}

// Batch is checked rows of one table, committed together.
type Batch struct {
	Table     string   // the name within its dataset
	Partition string   // the partition column, if any
	Cluster   []string // the clustering columns
	Layout    *rows.Layout
	Rows      [][]byte
}

// Warehouse holds datasets, tables, write streams and jobs.
type Warehouse struct {
	opts Options
	life context.Context
	stop context.CancelFunc
	late sync.WaitGroup // appends that are yet to commit

	mu          sync.Mutex // guards all below, and every table and stream
	datasets    map[string]*bq.Dataset
	tables      map[string]*table
	streams     map[string]*writeStream
	connections map[*connection]struct{}
	jobs        map[string]*job
	uploads     map[string]*upload
	serial      int64
	totals      Stats
	faults      faults
}

// Stats counts what clients have done.
type Stats struct {
	StreamsCreated  int
	Connections     int // ever opened
	OpenConnections int
	Appends         int // received, whatever became of them
	Jobs            int
}

// TableStats is the size of a table.
type TableStats struct {
	Rows         int64
	LogicalBytes int64 // zero with CountOnly
}

// New gives an empty warehouse.
func New(opts Options) *Warehouse {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	life, stop := context.WithCancel(context.Background())
	return &Warehouse{
		opts: opts, life: life, stop: stop,
		datasets: map[string]*bq.Dataset{}, tables: map[string]*table{}, streams: map[string]*writeStream{},
		connections: map[*connection]struct{}{}, jobs: map[string]*job{}, uploads: map[string]*upload{},
		// Streams differ between runs, or a writer's saved offsets would be checked against a stranger.
		serial: time.Now().UnixMicro(),
	}
}

// Close abandons late commits. Call it once the servers have stopped.
func (w *Warehouse) Close() {
	w.stop()
	w.late.Wait()
}

func (w *Warehouse) lock() (unlock func()) {
	w.mu.Lock()
	return w.mu.Unlock
}

// unique gives text fit for an id or an etag. The caller holds the lock.
func (w *Warehouse) unique() string {
	w.serial++
	return fmt.Sprintf("%x", w.serial)
}

// Stats gives the counters as of now.
func (w *Warehouse) Stats() Stats {
	defer w.lock()()
	stats := w.totals
	stats.OpenConnections, stats.Jobs = len(w.connections), len(w.jobs)
	return stats
}

// Datasets names every dataset as project:dataset, sorted.
func (w *Warehouse) Datasets() []string {
	defer w.lock()()
	return slices.Sorted(maps.Keys(w.datasets))
}

// Tables names every table and view, sorted.
func (w *Warehouse) Tables() []string {
	defer w.lock()()
	return slices.Sorted(maps.Keys(w.tables))
}

// Table gives a table's or view's definition, which must not be changed, or nil.
func (w *Warehouse) Table(name string) *bq.Table {
	defer w.lock()()
	if t := w.tables[name]; t != nil {
		return t.describe()
	}
	return nil
}

// TableStats gives a table's size; a missing table is empty.
func (w *Warehouse) TableStats(name string) TableStats {
	defer w.lock()()
	if t := w.tables[name]; t != nil {
		return t.size
	}
	return TableStats{}
}

// Rows gives the rows kept in memory, in commit order, as rows.Value.JSON renders them.
// A missing table has none.
func (w *Warehouse) Rows(name string) []json.RawMessage {
	var rendered []json.RawMessage
	kept, _ := w.contents(name)
	for _, row := range kept.from(0) {
		rendered = append(rendered, row.JSON(kept.schema))
	}
	return rendered
}

func invalid(message string) error { return status.Error(codes.InvalidArgument, message) }

func notFound(kind, name string) error {
	return status.Errorf(codes.NotFound, "Not found: %s %s", kind, name)
}

func duplicate(kind, name string) error {
	return status.Errorf(codes.AlreadyExists, "Already Exists: %s %s", kind, name)
}
