// Package warehouse is an in-memory BigQuery without SQL: datasets and tables over REST, the Storage
// Write API, and load jobs, with faults on demand. Its Go methods name tables project.dataset.table.
package warehouse

import (
	"context"
	"net/http"
	"time"

	pb "cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc"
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

// Warehouse is the service as a whole: its catalog, its two APIs, and the faults that tests inject.
type Warehouse struct {
	*catalog
	*injector
	writes *writeAPI
	jobs   *jobRunner
	stop   context.CancelFunc
}

// New gives an empty warehouse.
func New(opts Options) *Warehouse {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	faults := &injector{}
	db := &catalog{opts: opts, faults: faults, datasets: map[string]*bq.Dataset{}, tables: map[string]*table{}}
	// Streams differ between runs, or a writer's saved offsets would be checked against another run's stream.
	db.serial.Store(time.Now().UnixMicro())
	life, stop := context.WithCancel(context.Background())
	return &Warehouse{
		catalog: db, injector: faults, stop: stop,
		writes: &writeAPI{db: db, faults: faults, life: life, connections: map[*connection]struct{}{}},
		jobs:   &jobRunner{db: db, faults: faults, jobs: map[string]*job{}, uploads: map[string]*upload{}},
	}
}

// Register serves the Storage Write API.
func (w *Warehouse) Register(server *grpc.Server) { pb.RegisterBigQueryWriteServer(server, w.writes) }

// Handler serves the REST API, with or without /bigquery/v2 before each path.
func (w *Warehouse) Handler() http.Handler { return restAPI{w.catalog, w.injector, w.jobs}.routes() }

// Close abandons late commits. Call it once the servers have stopped.
func (w *Warehouse) Close() {
	w.stop()
	w.writes.late.Wait()
}

// Stats gives the counters as of now.
func (w *Warehouse) Stats() Stats {
	defer w.catalog.lock()()
	defer w.jobs.lock()()
	stats := w.writes.totals
	stats.OpenConnections, stats.Jobs = len(w.writes.connections), len(w.jobs.jobs)
	return stats
}

// Down breaks every connection and fails every call as unavailable, until Up.
func (w *Warehouse) Down() {
	unlock := w.injector.lock()
	w.injector.faults.down = true
	unlock()
	w.writes.breakConnections(errDown)
}

// AbortConnections ends the open connections as ten idle minutes would.
func (w *Warehouse) AbortConnections() {
	w.writes.breakConnections(status.Error(codes.Aborted, "Closing the stream because it has been inactive for 600 seconds."))
}

// FinalizeStreams finalizes every stream of a table.
func (w *Warehouse) FinalizeStreams(table string) {
	defer w.catalog.lock()()
	if t := w.tables[table]; t != nil {
		for _, s := range t.streams {
			s.finalized = !s.isDefault
		}
	}
}

// ExpireStreams forgets every stream of a table, as three idle days would.
func (w *Warehouse) ExpireStreams(table string) {
	defer w.catalog.lock()()
	if t := w.tables[table]; t != nil {
		clear(t.streams)
	}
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

func invalid(message string) error { return status.Error(codes.InvalidArgument, message) }

func notFound(kind, name string) error {
	return status.Errorf(codes.NotFound, "Not found: %s %s", kind, name)
}

func duplicate(kind, name string) error {
	return status.Errorf(codes.AlreadyExists, "Already Exists: %s %s", kind, name)
}
