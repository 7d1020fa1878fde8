package warehouse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local/rows"
)

var (
	datasetID = regexp.MustCompile(`^\w+$`)
	tableID   = regexp.MustCompile(`^[\pL\pM\pN\p{Pc}\p{Pd}\p{Zs}]+$`)
)

const maxIDBytes = 1024

// table is a table or view. Its definition and schema are replaced, never changed.
type table struct {
	definition *bq.Table
	schema     *rows.Column
	size       TableStats
	batches    []Batch

	// The Write API sees the table from visibleAt, and oldSchema until schemaVisibleAt.
	visibleAt, schemaVisibleAt time.Time
	oldSchema                  *rows.Column
}

func tableName(ref *bq.TableReference) string {
	return ref.ProjectId + "." + ref.DatasetId + "." + ref.TableId
}

func (t *table) describe() *bq.Table {
	d := *t.definition
	d.NumRows, d.NumBytes, d.NumTotalLogicalBytes = uint64(t.size.Rows), t.size.LogicalBytes, t.size.LogicalBytes
	return &d
}

func (t *table) writerSchema(now time.Time) *rows.Column {
	if now.Before(t.schemaVisibleAt) {
		return t.oldSchema
	}
	return t.schema
}

// CreateDataset adds a dataset.
func (w *Warehouse) CreateDataset(project, dataset string) error {
	_, err := w.createDataset(bq.Dataset{DatasetReference: &bq.DatasetReference{ProjectId: project, DatasetId: dataset}})
	return err
}

func (w *Warehouse) createDataset(d bq.Dataset) (*bq.Dataset, error) {
	ref := d.DatasetReference
	if !datasetID.MatchString(ref.DatasetId) || len(ref.DatasetId) > maxIDBytes {
		return nil, invalid(fmt.Sprintf("Invalid dataset ID %q. Dataset IDs must be alphanumeric (plus underscores) and must be at most 1024 characters long.", ref.DatasetId))
	}
	defer w.lock()()
	d.Kind, d.Id, d.Etag = "bigquery#dataset", ref.ProjectId+":"+ref.DatasetId, w.unique()
	if w.datasets[d.Id] != nil {
		return nil, duplicate("Dataset", d.Id)
	}
	if d.Location == "" {
		d.Location = location
	}
	d.CreationTime = w.opts.Now().UnixMilli()
	w.datasets[d.Id] = &d
	return &d, nil
}

// CreateTable adds a table or view to an existing dataset.
func (w *Warehouse) CreateTable(definition *bq.Table) error {
	d := *definition
	ref := d.TableReference
	if !tableID.MatchString(ref.TableId) || len(ref.TableId) > maxIDBytes {
		return invalid(fmt.Sprintf("Invalid table ID %q.", ref.TableId))
	}
	schema, err := checkDefinition(&d)
	if err != nil {
		return err
	}
	defer w.lock()()
	dataset := w.datasets[ref.ProjectId+":"+ref.DatasetId]
	if dataset == nil {
		return notFound("Dataset", ref.ProjectId+":"+ref.DatasetId)
	}
	if w.tables[tableName(ref)] != nil {
		return duplicate("Table", tableName(ref))
	}
	now := w.opts.Now()
	d.Kind, d.Id, d.Etag, d.Location = "bigquery#table", dataset.Id+"."+ref.TableId, w.unique(), dataset.Location
	d.CreationTime, d.LastModifiedTime = now.UnixMilli(), uint64(now.UnixMilli())
	inheritExpiry(&d, dataset)
	t := &table{definition: &d, schema: schema}
	if w.faults.lag > 0 {
		t.visibleAt = now.Add(w.faults.lag)
	}
	w.tables[tableName(ref)] = t
	return nil
}

// inheritExpiry gives a new table or view its dataset's default expiry, unless it has one of its own:
// that of partitions if it is partitioned and there is one, or else that of the whole table.
func inheritExpiry(d *bq.Table, dataset *bq.Dataset) {
	switch {
	case d.TimePartitioning != nil && dataset.DefaultPartitionExpirationMs > 0:
		inherited := *d.TimePartitioning
		inherited.ExpirationMs = cmp.Or(inherited.ExpirationMs, dataset.DefaultPartitionExpirationMs)
		d.TimePartitioning = &inherited
	case dataset.DefaultTableExpirationMs > 0:
		d.ExpirationTime = cmp.Or(d.ExpirationTime, d.CreationTime+dataset.DefaultTableExpirationMs)
	}
}

// DropTable deletes a table or view. Its streams are lost, even if it is created again.
func (w *Warehouse) DropTable(name string) error {
	defer w.lock()()
	if w.tables[name] == nil {
		return notFound("Table", name)
	}
	delete(w.tables, name)
	w.forgetStreams(name)
	return nil
}

func (w *Warehouse) patchTable(name, etag string, patch json.RawMessage) (*bq.Table, error) {
	defer w.lock()()
	t := w.tables[name]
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
	now := w.opts.Now()
	d.TableReference, d.CreationTime = old.TableReference, old.CreationTime
	d.Etag, d.LastModifiedTime = w.unique(), uint64(now.UnixMilli())
	if w.faults.lag > 0 {
		t.oldSchema, t.schemaVisibleAt = t.writerSchema(now), now.Add(w.faults.lag)
	}
	t.definition, t.schema = d, schema
	return t.describe(), nil
}

// mergePatch applies RFC 7386: objects merge, null deletes, and anything else replaces.
func mergePatch(current, patch json.RawMessage) json.RawMessage {
	var members, changes map[string]json.RawMessage
	if json.Unmarshal(patch, &changes) != nil || json.Unmarshal(current, &members) != nil {
		return patch
	}
	for key, change := range changes {
		if string(change) == "null" {
			delete(members, key)
		} else {
			members[key] = mergePatch(members[key], change)
		}
	}
	merged, _ := json.Marshal(members) // every member was just parsed
	return merged
}

// checked is rows that are fit to commit.
type checked struct {
	layout *rows.Layout
	rows   [][]byte
	size   TableStats
}

// commit stores rows. The caller holds the lock.
func (w *Warehouse) commit(t *table, c checked) error {
	if len(c.rows) > 0 {
		layout, err := c.layout.For(t.schema)
		if err != nil {
			return invalid(err.Error())
		}
		batch := Batch{Table: t.definition.TableReference.TableId, Partition: partitioning(t.definition).column, Layout: layout, Rows: c.rows}
		if t.definition.Clustering != nil {
			batch.Cluster = t.definition.Clustering.Fields
		}
		if w.opts.Sink == nil {
			t.batches = append(t.batches, batch)
		} else if err := w.opts.Sink.Write(batch); err != nil {
			return status.Error(codes.Internal, err.Error())
		}
	}
	t.size.Rows += c.size.Rows
	t.size.LogicalBytes += c.size.LogicalBytes
	return nil
}

// contents is the rows of a table or query at one moment.
type contents struct {
	schema  *rows.Column
	batches []Batch
}

func (w *Warehouse) contents(name string) (contents, error) {
	defer w.lock()()
	t := w.tables[name]
	if t == nil {
		return contents{}, notFound("Table", name)
	}
	return contents{t.schema, t.batches}, nil
}

func (c contents) count() (n int) {
	for _, b := range c.batches {
		n += len(b.Rows)
	}
	return n
}

// from yields each row's index and value, starting at an index. The value lasts until the next.
func (c contents) from(start int) iter.Seq2[int, *rows.Value] {
	return func(yield func(int, *rows.Value) bool) {
		var row rows.Value
		first := 0
		for _, b := range c.batches {
			for i, layout := max(start-first, 0), b.Layout; i < len(b.Rows); i++ {
				var err error
				if layout, err = layout.For(c.schema); err == nil {
					err = layout.Decode(b.Rows[i], &row)
				}
				if err != nil { // rows are checked, and schemas only grow
					panic(fmt.Sprintf("a committed row of %s is unreadable: %v", b.Table, err))
				}
				if !yield(first+i, &row) {
					return
				}
			}
			first += len(b.Rows)
		}
	}
}
