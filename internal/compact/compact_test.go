package compact

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/table"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/proto"
)

// These tests script BigQuery's answers. The module in /sqltest compacts real rows.

var mayFirst = time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)

type fixture struct {
	Compactor
	warehouse *warehouse.Warehouse
	merges    atomic.Int64
	onMerge   func() error
}

// newFixture has a table in which the first and the third of three days need merging.
func newFixture(t *testing.T) *fixture {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load("../../examples/taxi.yaml")
	must(err)
	f := &fixture{Compactor: Compactor{Project: cfg.Project}, onMerge: func() error { return nil }}
	f.Layout, err = proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	must(err)
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{Querier: f.answer}})
	must(err)
	t.Cleanup(cloud.Close)
	t.Setenv("GCE_METADATA_HOST", cloud.GRPCAddr)
	f.warehouse = cloud.BigQuery
	must(f.warehouse.CreateDataset("my-project", "analytics"))
	must(f.create(table.Definition(f.Layout)))
	f.BigQuery, err = gcp.Endpoints{BigQuery: cloud.RESTURL}.REST(t.Context())
	must(err)
	return f
}

func (f *fixture) create(definition *bq.Table) error {
	definition.TableReference = &bq.TableReference{ProjectId: "my-project", DatasetId: "analytics", TableId: "taxi_trips"}
	return f.warehouse.CreateTable(definition)
}

func (f *fixture) answer(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
	if strings.HasPrefix(q.SQL, "MERGE") {
		if q.DryRun {
			return warehouse.Result{Statistics: bq.JobStatistics2{TotalBytesProcessed: 500}}, nil
		}
		f.merges.Add(1)
		return warehouse.Result{Statistics: bq.JobStatistics2{TotalBytesBilled: 100}}, f.onMerge()
	}
	return warehouse.Result{
		Schema: &bq.TableSchema{Fields: []*bq.TableFieldSchema{{Name: "d", Type: "DATE"}, {Name: "n", Type: "INT64"}, {Name: "s", Type: "INT64"}, {Name: "m", Type: "INT64"}}},
		Rows: []json.RawMessage{
			[]byte(`{"d":"2026-05-01","n":9,"s":2,"m":2}`), []byte(`{"d":"2026-05-02","n":5,"s":1,"m":0}`), []byte(`{"d":"2026-05-03","n":7,"s":1,"m":1}`),
		},
		Statistics: bq.JobStatistics2{TotalBytesBilled: 1},
	}, nil
}

func (f *fixture) run(t *testing.T) (merges []Merge, billed int64, err error) {
	billed, err = f.Run(t.Context(), Days{mayFirst, mayFirst.AddDate(0, 0, 2)}, func(m Merge) { merges = append(merges, m) })
	return merges, billed, err
}

func TestDryRunChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.DryRun = true
	merges, billed, err := f.run(t)
	want := []Merge{{Before: Count{mayFirst, 9, 2, 2}, Bytes: 500}, {Before: Count{mayFirst.AddDate(0, 0, 2), 7, 1, 1}, Bytes: 500}}
	if err != nil || !slices.Equal(merges, want) || billed != 1 || f.merges.Load() != 0 {
		t.Errorf("got %v, %d bytes, %d merges run, %v", merges, billed, f.merges.Load(), err)
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	f := newFixture(t)
	var calls atomic.Int64
	f.warehouse.OnCall(func(string) error {
		if n := calls.Add(1); n == 1 || n == 7 || n == 9 {
			return status.Error(codes.Unavailable, "later")
		}
		return nil
	})
	if _, billed, err := f.run(t); err != nil || billed != 203 || f.merges.Load() != 2 {
		t.Errorf("%d bytes, %d merges, %v", billed, f.merges.Load(), err)
	}
}

func TestAColumnAddedMeanwhileStopsTheNextDay(t *testing.T) {
	f := newFixture(t)
	f.onMerge = func() error {
		wider := table.Definition(f.Layout)
		wider.Schema.Fields = append(wider.Schema.Fields, &bq.TableFieldSchema{Name: "note", Type: "STRING"})
		return errors.Join(f.warehouse.DropTable(f.Layout.Pipeline.Table.String()), f.create(wider))
	}
	if _, _, err := f.run(t); err == nil || !strings.Contains(err.Error(), "column note") || f.merges.Load() != 1 {
		t.Errorf("%d merges, %v", f.merges.Load(), err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for want, sabotage := range map[string]func(*fixture){
		"day 2026-05-01: merge: job nestd_compact_": func(f *fixture) { f.onMerge = func() error { return errors.New("too big") } },
		"compaction needs bigquery.jobs.create":     func(f *fixture) { f.warehouse.Deny(warehouse.JobsCreate) },
		"`nestd run` creates the table":             func(f *fixture) { f.Layout.Pipeline.Table.Name = "other" },
	} {
		f := newFixture(t)
		sabotage(f)
		if merges, _, err := f.run(t); err == nil || !strings.Contains(err.Error(), want) || merges != nil {
			t.Errorf("got %v, %v; want %q", merges, err, want)
		}
	}
}

func TestRecentDaysAreThePipelines(t *testing.T) {
	got := Recent(newFixture(t).Layout, mayFirst.Add(26*time.Hour)) // still the first in Chicago
	if want := (Days{mayFirst.AddDate(0, 0, -7), mayFirst}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
