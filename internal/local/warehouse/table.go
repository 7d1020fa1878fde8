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
	streams    map[string]*writeStream // by name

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
func (db *catalog) commit(t *table, c checked) error {
	if len(c.rows) > 0 {
		layout, err := c.layout.For(t.schema)
		if err != nil {
			return invalid(err.Error())
		}
		batch := Batch{Table: t.definition.TableReference.TableId, Partition: partitioning(t.definition).column, Layout: layout, Rows: c.rows}
		if t.definition.Clustering != nil {
			batch.Cluster = t.definition.Clustering.Fields
		}
		if db.opts.Sink == nil {
			t.batches = append(t.batches, batch)
		} else if err := db.opts.Sink.Write(batch); err != nil {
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

func (db *catalog) contents(name string) (contents, error) {
	defer db.lock()()
	t := db.tables[name]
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

// Insert adds JSON objects to a table, all or none, as a load job would: their dates may be any.
func (db *catalog) Insert(name string, objects ...json.RawMessage) error {
	_, err := db.insert(name, objects)
	return err
}

func (db *catalog) insert(name string, objects []json.RawMessage) (TableStats, error) {
	current, err := db.contents(name)
	if err != nil {
		return TableStats{}, err
	}
	good, err := encodeObjects(current.schema, objects)
	if err != nil {
		return TableStats{}, err
	}
	if db.opts.CountOnly {
		good = checked{size: TableStats{Rows: good.size.Rows}}
	}
	defer db.lock()()
	t := db.tables[name]
	if t == nil || t.definition.Type != "TABLE" {
		return TableStats{}, notFound("Table", name)
	}
	return good.size, db.commit(t, good)
}
