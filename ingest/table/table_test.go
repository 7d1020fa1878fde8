package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/ingest/fault"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/proto/spec"
)

const (
	rowsTable = "test.shop.sales"
	day       = 24 * time.Hour
)

var name = spec.Table{Project: "test", Dataset: "shop", Name: "sales"}

// fixture is a client of the embedded BigQuery.
type fixture struct {
	*testing.T
	*Client
	bq *warehouse.Warehouse
}

func newFixture(t *testing.T, dataset bq.Dataset) fixture {
	t.Parallel()
	cloud, err := local.Start(local.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	f := fixture{T: t, bq: cloud.BigQuery}
	f.Client, err = NewClient(t.Context(), gcp.Endpoints{BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr}, name)
	f.must(err)
	t.Cleanup(f.Close)
	dataset.DatasetReference = &bq.DatasetReference{DatasetId: name.Dataset}
	_, err = f.REST.Datasets.Insert(name.Project, &dataset).Do()
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// layoutOf takes the array's fields, and more of the pipeline's settings, as YAML.
func layoutOf(t *testing.T, fields string, more ...string) *proto.Layout {
	t.Helper()
	cfg, err := config.Parse("test", fmt.Appendf(nil, `{project: test, state: unused, pipelines: {main: {subscription: sales, table: shop.sales,
		time: at, key: {user: STRING}, arrays: {items: {fields: {%s}}}, rollups: {sold: {count: items}}, summary: {by: [user]}, %s}}}`,
		fields, strings.Join(more, ", ")), nil)
	if err != nil {
		t.Fatal(err)
	}
	layout, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// prepare makes both tables and the views, and returns the table of rows.
func (f fixture) prepare(layout *proto.Layout) *Table {
	f.Helper()
	rows := f.Rows()
	_, rowsErr := rows.Prepare(f.Context(), layout)
	_, lettersErr := f.Letters().Prepare(f.Context(), layout)
	f.must(errors.Join(rowsErr, lettersErr, f.UpdateViews(f.Context(), layout)))
	return rows
}

func (f fixture) patch(change *bq.Table) {
	f.Helper()
	_, err := f.REST.Tables.Patch(name.Project, name.Dataset, name.Name, change).Do()
	f.must(err)
}

// recreate drops the table, and makes it again with a later creation time.
func (f fixture) recreate(layout *proto.Layout) {
	f.Helper()
	f.must(f.bq.DropTable(rowsTable))
	for dropped := time.Now().UnixMilli(); time.Now().UnixMilli() == dropped; {
	}
	_, err := f.Rows().Prepare(f.Context(), layout)
	f.must(err)
}

func (f fixture) stream(t *Table) string {
	f.Helper()
	stream, err := t.NewStream(f.Context())
	f.must(err)
	return stream
}

func (f fixture) wantKind(err error, kind fault.Kind, text string) {
	f.Helper()
	if err == nil || fault.Classify(err) != kind || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, which is %s; want %s and %q", err, fault.Classify(err), kind, text)
	}
}

// oneRow has only the key.
func oneRow(layout *proto.Layout, user string) [][]byte {
	tag := protowire.AppendTag(nil, layout.Row.Child("user").Number, protowire.BytesType)
	return [][]byte{protowire.AppendString(tag, user)}
}

func TestNothingKeepsItsDatasetsDefaultExpiry(t *testing.T) {
	for kind, dataset := range map[string]bq.Dataset{
		"partitions": {DefaultPartitionExpirationMs: (30 * day).Milliseconds()},
		"tables":     {DefaultTableExpirationMs: (60 * day).Milliseconds()},
		"both":       {DefaultPartitionExpirationMs: (30 * day).Milliseconds(), DefaultTableExpirationMs: (60 * day).Milliseconds()},
	} {
		for setting, want := range map[string]time.Duration{"partition: {}": 0, "partition: {expire: 90d}": 90 * day} {
			t.Run(kind+" "+setting, func(t *testing.T) {
				f := newFixture(t, dataset)
				if got := f.prepare(layoutOf(t, "n: INT64", setting)).Expiry(); got != want {
					t.Errorf("Expiry is %s, want %s", got, want)
				}
				if len(f.bq.Tables()) < 5 {
					t.Errorf("there are only %v", f.bq.Tables())
				}
				for _, name := range f.bq.Tables() {
					table := f.bq.Table(name)
					partitions := time.Duration(partitionExpiry(table)) * time.Millisecond
					if table.ExpirationTime != 0 || partitions != want && (table.Type == "TABLE" || partitions != 0) || table.Labels[newLabel] != "" {
						t.Errorf("%s expires at %d, its partitions after %s, and has labels %v", name, table.ExpirationTime, partitions, table.Labels)
					}
				}
			})
		}
	}
}

func TestAnInheritedExpiryIsClearedByTheNextStart(t *testing.T) {
	f, layout := newFixture(t, bq.Dataset{DefaultPartitionExpirationMs: day.Milliseconds()}), layoutOf(t, "n: INT64")
	f.bq.Deny(warehouse.TablesUpdate)
	_, err := f.Rows().Prepare(t.Context(), layout)
	f.wantKind(err, fault.Denied, "may not update")
	f.bq.Allow()
	if got := f.prepare(layout).Expiry(); got != 0 {
		t.Errorf("partitions expire after %s", got)
	}
}

func TestAnExistingExpiryIsOnlyEverLengthened(t *testing.T) {
	for _, c := range []struct {
		have    time.Duration
		setting string
		want    time.Duration
	}{
		{30 * day, "", 30 * day},
		{30 * day, "expire: 7d", 30 * day},
		{30 * day, "expire: 90d", 90 * day},
		{30 * day, "expire: never", 0},
		{0, "expire: 7d", 0},
	} {
		t.Run(fmt.Sprint(c.have, " ", c.setting), func(t *testing.T) {
			f := newFixture(t, bq.Dataset{})
			f.prepare(layoutOf(t, "n: INT64"))
			f.patch(&bq.Table{TimePartitioning: withExpiry(f.bq.Table(rowsTable).TimePartitioning, c.have.Milliseconds())})
			reported := f.prepare(layoutOf(t, "n: INT64", "partition: {"+c.setting+"}")).Expiry()
			if got := partitionExpiry(f.bq.Table(rowsTable)); got != c.want.Milliseconds() || reported != c.want {
				t.Errorf("the table has %d ms and Expiry gives %s, want %s", got, reported, c.want)
			}
		})
	}
}

func TestViewsFollowTheirTable(t *testing.T) {
	f, layout := newFixture(t, bq.Dataset{}), layoutOf(t, "n: INT64")
	f.prepare(layout)
	changed := func(change func()) (suffixes string) {
		etags := map[string]string{}
		for _, name := range f.bq.Tables() {
			etags[name] = f.bq.Table(name).Etag
		}
		change()
		f.must(f.UpdateViews(t.Context(), layout))
		for _, suffix := range []string{spec.FlatSuffix, spec.SummarySuffix} {
			if f.bq.Table(rowsTable+suffix).Etag != etags[rowsTable+suffix] {
				suffixes += suffix
			}
		}
		return suffixes
	}
	addColumn := func() {
		table, err := f.REST.Tables.Get(name.Project, name.Dataset, name.Name).Do()
		f.must(err)
		table.Schema.Fields = append(table.Schema.Fields, &bq.TableFieldSchema{Name: "theirs", Type: "STRING"})
		f.patch(&bq.Table{Schema: table.Schema})
	}
	if got := changed(func() {}); got != "" {
		t.Errorf("with no change, %s were written", got)
	}
	if got := changed(func() { f.recreate(layout) }); got != spec.SummarySuffix {
		t.Errorf("for a recreated table, %q were written", got)
	}
	if got := changed(addColumn); got != spec.FlatSuffix {
		t.Errorf("for a wider table, %q were written", got)
	}
}

func TestADenialIsCheckedAgainstTheTable(t *testing.T) {
	layout, denial := layoutOf(t, "n: INT64"), status.Error(codes.PermissionDenied, "or it may not exist")
	denyAppends := func(f fixture) {
		f.bq.OnAppend(func(warehouse.Append) warehouse.Fault { return warehouse.Fault{Action: warehouse.Fail, Err: denial} })
	}
	t.Run("missing", func(t *testing.T) {
		f := newFixture(t, bq.Dataset{})
		_, err := f.Rows().NewStream(t.Context())
		f.wantKind(err, fault.Missing, "does not exist")
	})
	t.Run("new", func(t *testing.T) {
		f := newFixture(t, bq.Dataset{})
		f.bq.SetLag(time.Hour)
		_, err := f.prepare(layout).NewStream(t.Context())
		f.wantKind(err, fault.NotVisible, "too new")
	})
	t.Run("really denied", func(t *testing.T) {
		f := newFixture(t, bq.Dataset{})
		rows := f.prepare(layout)
		f.bq.Deny(warehouse.TablesUpdateData)
		_, err := rows.NewStream(t.Context())
		f.wantKind(err, fault.Denied, "roles/bigquery.dataEditor")
	})
	t.Run("a stream of the table", func(t *testing.T) {
		f := newFixture(t, bq.Dataset{})
		rows := f.prepare(layout)
		denyAppends(f)
		f.wantKind(rows.Append(t.Context(), f.stream(rows), 0, layout.Row, oneRow(layout, "ann")), fault.NotVisible, "too new")
	})
	t.Run("a stream of an earlier table", func(t *testing.T) {
		f := newFixture(t, bq.Dataset{})
		rows := f.prepare(layout)
		stream := f.stream(rows)
		f.recreate(layout)
		denyAppends(f)
		for _, writer := range []*Table{rows, f.Rows()} { // the second is as after a restart
			f.wantKind(writer.Append(t.Context(), stream, 0, layout.Row, oneRow(layout, "ann")), fault.Missing, "created again")
		}
	})
}

func TestAnInvalidAppendShowsItsReasonOnlyIfThatQuotesNoRow(t *testing.T) {
	f, layout := newFixture(t, bq.Dataset{}), layoutOf(t, "n: INT64")
	rows := f.prepare(layout)
	stream := f.stream(rows)
	retyped := layoutOf(t, "n: STRING")
	f.wantKind(rows.Append(t.Context(), stream, 0, retyped.Row, oneRow(retyped, "ann")), fault.Invalid, "items.n")

	f.bq.OnAppend(func(warehouse.Append) warehouse.Fault {
		return warehouse.Fault{Action: warehouse.Fail, Err: status.Error(codes.InvalidArgument, "cannot parse 'ann', an invalid proto schema")}
	})
	err := rows.Append(t.Context(), stream, 0, layout.Row, oneRow(layout, "ann"))
	f.wantKind(err, fault.Refused, "--show-refusals")
	if strings.Contains(err.Error(), "'ann'") {
		t.Errorf("the error quotes the row: %v", err)
	}
	f.ShowRefusals = true
	f.wantKind(rows.Append(t.Context(), stream, 0, layout.Row, oneRow(layout, "ann")), fault.Refused, "cannot parse 'ann'")
}

func TestAPendingStreamChecksRowsAndWritesNone(t *testing.T) {
	f, layout := newFixture(t, bq.Dataset{Location: "EU"}), layoutOf(t, "n: INT64") // which needs the routing header
	rows := f.prepare(layout)
	f.bq.RejectRows(func(_ string, row json.RawMessage) bool { return strings.Contains(string(row), "bob") })
	stream, err := rows.NewPendingStream(t.Context())
	f.must(err)
	f.wantKind(rows.Append(t.Context(), stream, -1, layout.Row, oneRow(layout, "bob")), fault.BadRows, "1 rows")
	f.must(rows.Append(t.Context(), stream, -1, layout.Row, oneRow(layout, "ann")))
	count, err := rows.Finalize(t.Context(), stream)
	f.must(err)
	if stats := f.bq.Stats(); count != 1 || len(f.bq.Rows(rowsTable)) != 0 || stats.Connections != 1 {
		t.Errorf("the stream has %d rows and the table %s, after %+v", count, f.bq.Rows(rowsTable), stats)
	}
}

func TestDescriptionsAndPolicyTagsReachNewAndExistingColumns(t *testing.T) {
	const tag = "projects/test/locations/us/taxonomies/1/policyTags/2"
	plain := layoutOf(t, "n: INT64")
	annotated := layoutOf(t, "n: {type: INT64, description: Units, policy_tags: ["+tag+"]}")
	for name, configs := range map[string][]*proto.Layout{
		"a new table":             {annotated},
		"an existing column":      {plain, annotated},
		"a new column":            {layoutOf(t, "m: INT64"), annotated},
		"removed from the config": {annotated, plain},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, bq.Dataset{})
			for _, layout := range configs {
				f.prepare(layout)
			}
			n := column(column(f.bq.Table(rowsTable).Schema.Fields, "items").Fields, "n")
			if n.Description != "Units" || fmt.Sprint(policyTags(n)) != "["+tag+"]" {
				t.Errorf("the column is %+v", n)
			}
			if data := column(f.bq.Table(rowsTable+spec.DeadSuffix).Schema.Fields, "data"); fmt.Sprint(policyTags(data)) != "["+tag+"]" {
				t.Errorf("the dead letters' events have the policy tags %v", policyTags(data))
			}
			etag := f.bq.Table(rowsTable).Etag
			f.prepare(configs[len(configs)-1])
			if f.bq.Table(rowsTable).Etag != etag {
				t.Error("the same config changed the table again")
			}
		})
	}
}

func column(columns []*bq.TableFieldSchema, name string) *bq.TableFieldSchema {
	return columns[slices.IndexFunc(columns, func(c *bq.TableFieldSchema) bool { return c.Name == name })]
}
