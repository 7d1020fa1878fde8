package warehouse

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// catalog holds the datasets and their tables.
type catalog struct {
	opts   Options
	faults *injector
	serial atomic.Int64

	mu       sync.Mutex // guards all below, and every table and stream
	datasets map[string]*bq.Dataset
	tables   map[string]*table
}

func (db *catalog) lock() (unlock func()) {
	db.mu.Lock()
	return db.mu.Unlock
}

// unique gives text fit for an id or an etag.
func (db *catalog) unique() string { return fmt.Sprintf("%x", db.serial.Add(1)) }

// Datasets names every dataset as project:dataset, sorted.
func (db *catalog) Datasets() []string {
	defer db.lock()()
	return slices.Sorted(maps.Keys(db.datasets))
}

// Tables names every table and view, sorted.
func (db *catalog) Tables() []string {
	defer db.lock()()
	return slices.Sorted(maps.Keys(db.tables))
}

// Table gives a table's or view's definition, which must not be changed, or nil.
func (db *catalog) Table(name string) *bq.Table {
	defer db.lock()()
	if t := db.tables[name]; t != nil {
		return t.describe()
	}
	return nil
}

// TableStats gives a table's size; a missing table is empty.
func (db *catalog) TableStats(name string) TableStats {
	defer db.lock()()
	if t := db.tables[name]; t != nil {
		return t.size
	}
	return TableStats{}
}

// Rows gives the rows kept in memory, in commit order, as rows.Value.JSON renders them.
// A missing table has none.
func (db *catalog) Rows(name string) []json.RawMessage {
	var rendered []json.RawMessage
	kept, _ := db.contents(name)
	for _, row := range kept.from(0) {
		rendered = append(rendered, row.JSON(kept.schema))
	}
	return rendered
}

// CreateDataset adds a dataset.
func (db *catalog) CreateDataset(project, dataset string) error {
	_, err := db.createDataset(bq.Dataset{DatasetReference: &bq.DatasetReference{ProjectId: project, DatasetId: dataset}})
	return err
}

func (db *catalog) createDataset(d bq.Dataset) (*bq.Dataset, error) {
	ref := d.DatasetReference
	if !datasetID.MatchString(ref.DatasetId) || len(ref.DatasetId) > maxIDBytes {
		return nil, invalid(fmt.Sprintf("Invalid dataset ID %q. Dataset IDs must be alphanumeric (plus underscores) and must be at most 1024 characters long.", ref.DatasetId))
	}
	defer db.lock()()
	d.Kind, d.Id, d.Etag = "bigquery#dataset", ref.ProjectId+":"+ref.DatasetId, db.unique()
	if db.datasets[d.Id] != nil {
		return nil, duplicate("Dataset", d.Id)
	}
	if d.Location == "" {
		d.Location = location
	}
	d.CreationTime = db.opts.Now().UnixMilli()
	db.datasets[d.Id] = &d
	return &d, nil
}

// CreateTable adds a table or view to an existing dataset.
func (db *catalog) CreateTable(definition *bq.Table) error {
	d := *definition
	ref := d.TableReference
	if !tableID.MatchString(ref.TableId) || len(ref.TableId) > maxIDBytes {
		return invalid(fmt.Sprintf("Invalid table ID %q.", ref.TableId))
	}
	schema, err := checkDefinition(&d)
	if err != nil {
		return err
	}
	defer db.lock()()
	dataset := db.datasets[ref.ProjectId+":"+ref.DatasetId]
	if dataset == nil {
		return notFound("Dataset", ref.ProjectId+":"+ref.DatasetId)
	}
	if db.tables[tableName(ref)] != nil {
		return duplicate("Table", tableName(ref))
	}
	now := db.opts.Now()
	d.Kind, d.Id, d.Etag, d.Location = "bigquery#table", dataset.Id+"."+ref.TableId, db.unique(), dataset.Location
	d.CreationTime, d.LastModifiedTime = now.UnixMilli(), uint64(now.UnixMilli())
	inheritExpiry(&d, dataset)
	t := &table{definition: &d, schema: schema, streams: map[string]*writeStream{}}
	if db.faults.current().lag > 0 {
		t.visibleAt = now.Add(db.faults.current().lag)
	}
	db.tables[tableName(ref)] = t
	return nil
}

// DropTable deletes a table or view. Its streams are lost, even if it is created again.
func (db *catalog) DropTable(name string) error {
	defer db.lock()()
	if db.tables[name] == nil {
		return notFound("Table", name)
	}
	delete(db.tables, name)
	return nil
}

func (db *catalog) patchTable(name, etag string, patch json.RawMessage) (*bq.Table, error) {
	defer db.lock()()
	t := db.tables[name]
	if t == nil {
		return nil, notFound("Table", name)
	}
	old := t.definition
	if etag != "" && etag != old.Etag {
		return nil, status.Error(codes.FailedPrecondition, "Precondition check failed.")
	}
	current, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	d := &bq.Table{}
	if err := json.Unmarshal(mergePatch(current, patch), d); err != nil {
		return nil, invalid("Invalid JSON payload received: " + err.Error())
	}
	schema, err := checkDefinition(d)
	if err != nil {
		return nil, err
	}
	if d.Type != old.Type || partitioning(d) != partitioning(old) {
		return nil, invalid("Cannot change the type or partitioning of table " + name)
	}
	if old.MaterializedView != nil && d.MaterializedView.Query != old.MaterializedView.Query {
		return nil, invalid("Cannot change the query of materialized view " + name)
	}
	if d.Type == "TABLE" {
		if err := checkAdditive(t.schema, schema, ""); err != nil {
			return nil, invalid("Provided Schema does not match Table " + name + ". " + status.Convert(err).Message())
		}
	}
	now := db.opts.Now()
	d.TableReference, d.CreationTime = old.TableReference, old.CreationTime
	d.Etag, d.LastModifiedTime = db.unique(), uint64(now.UnixMilli())
	if db.faults.current().lag > 0 {
		t.oldSchema, t.schemaVisibleAt = t.writerSchema(now), now.Add(db.faults.current().lag)
	}
	t.definition, t.schema = d, schema
	return t.describe(), nil
}

func (db *catalog) dataset(id string) (*bq.Dataset, error) {
	defer db.lock()()
	if d := db.datasets[id]; d != nil {
		return d, nil
	}
	return nil, notFound("Dataset", id)
}

func (db *catalog) dropDataset(id string, withContents bool) error {
	defer db.lock()()
	if db.datasets[id] == nil {
		return notFound("Dataset", id)
	}
	for name, t := range db.tables {
		if !strings.HasPrefix(t.definition.Id, id+".") {
			continue
		}
		if !withContents {
			return invalid("Dataset " + id + " is still in use")
		}
		delete(db.tables, name)
	}
	delete(db.datasets, id)
	return nil
}
