package backfill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
	"nestd/proto"
)

func TestMain(m *testing.M) {
	backstop := must(local.Start(local.Options{}))
	os.Setenv("GCE_METADATA_HOST", backstop.GRPCAddr)
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const sales = "test-project.shop.sales"

// world is a table, a state directory and some files. Its events have no id.
type world struct {
	*testing.T
	*warehouse.Warehouse
	bucket *cloudstorage.Bucket
	Options
	dir   string
	notes strings.Builder
}

func layoutWith(fields string) *proto.Layout {
	cfg := must(config.Parse("test.yaml", []byte(`
project: test-project
state: /state
pipelines:
  sales:
    subscription: sales
    table: shop.sales
    time: at
    key: {till: STRING}
    skip: {till: test}
    window: {max_age: 1ms, idle: 1ms, grace: 0s}
    arrays:
      sales: {fields: {at: TIMESTAMP, n: INT64}}
      more: {fields: {pad: STRING, `+fields+`}}
`), nil))
	return must(proto.NewLayout(cfg.Pipelines[0], proto.Numbering{}))
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	cloud := must(local.Start(local.Options{}))
	t.Cleanup(cloud.Close)
	w := &world{T: t, Warehouse: cloud.BigQuery, bucket: cloud.Bucket, dir: t.TempDir()}
	w.Options = Options{
		Layout: layoutWith(""), State: filepath.Join(w.dir, "state"), Files: files.Options{Stderr: &w.notes},
		Endpoints: gcp.Endpoints{BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr, Buckets: cloud.RESTURL}, Now: time.Now(), Log: zap.NewNop(),
	}
	return w
}

// events gives the sales from one number up to another, over five tills and two days; those of the second are so many years old.
func events(from, to, years, pad int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		at := time.Now().UTC().AddDate(-years*(n%2), 0, -2-n%2).Format(time.DateOnly)
		fmt.Fprintf(&text, `{"n":%d,"till":"t%d","at":"%sT12:00:00Z","pad":"%s"}`+"\n", n, n%5, at, strings.Repeat("x", pad))
	}
	return text.String()
}

func few(from, to int) string { return events(from, to, 0, 0) }

func (w *world) file(name, text string) string {
	path := filepath.Join(w.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		w.Fatal(err)
	}
	return path
}

func (w *world) try(ctx context.Context, paths ...string) (Result, error) {
	w.Paths = paths
	return Run(ctx, w.Options)
}

func (w *world) pipe(text string, then ...io.Reader) string {
	w.Files.Stdin = io.MultiReader(append([]io.Reader{strings.NewReader(text)}, then...)...)
	return "-"
}

func (w *world) want(line string, paths ...string) Result {
	w.Helper()
	result, err := w.try(w.Context(), paths...)
	if err != nil || result.String() != line {
		w.Fatalf("got %q, %v; want %q\n%s", result, err, line, &w.notes)
	}
	return result
}

func (w *world) wantError(text string, paths ...string) {
	w.Helper()
	if _, err := w.try(w.Context(), paths...); err == nil || !strings.Contains(err.Error(), text) {
		w.Fatalf("got %v, want %q", err, text)
	}
}

// wantEach checks that the table has the sales below n, once each.
func (w *world) wantEach(n int) {
	w.Helper()
	var got []int
	for _, text := range w.Rows(sales) {
		var row struct{ Sales []struct{ N int } }
		if err := json.Unmarshal(text, &row); err != nil {
			w.Fatal(err)
		}
		for _, sale := range row.Sales {
			got = append(got, sale.N)
		}
	}
	slices.Sort(got)
	if all := len(got); all != n || len(slices.Compact(got)) != n || n > 0 && got[n-1] != n-1 {
		w.Fatalf("the table has %d sales, want %d once each", all, n)
	}
}

func written(n int) string {
	return fmt.Sprintf("%d read = %d written + 0 duplicates + 0 skipped + 0 dead", n, n)
}

var brokenPipe = iotest.ErrReader(errors.New("broken pipe"))
