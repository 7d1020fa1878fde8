package backfill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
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
	"nestd/proto/spec"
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

func TestOneRowForEachKeyAndDayAndOnlyOnce(t *testing.T) {
	w := newWorld(t)
	w.Budget = 32 << 20 // for several commits
	text := events(0, 4000, 0, 1000) + `{"till":"test"}`
	w.want("4001 read = 4000 written + 0 duplicates + 1 skipped + 0 dead", w.file("a", text))
	again := w.want("4001 read = 0 written + 4001 duplicates + 0 skipped + 0 dead", w.pipe(text))
	w.wantEach(4000)
	if w.TableStats(sales).Rows != 10 || again.Earlier != 4001 || w.Table(sales+spec.FlatSuffix) == nil {
		t.Errorf("got %+v, then %+v, and tables %v", w.TableStats(sales), again, w.Tables())
	}
	var size int64
	_ = filepath.WalkDir(w.State, func(_ string, entry fs.DirEntry, _ error) error {
		size += must(entry.Info()).Size()
		return nil
	})
	if size > 64<<10 {
		t.Errorf("the state still has %d bytes", size)
	}
}

func TestIdenticalRecordsAreSeparateEvents(t *testing.T) {
	w := newWorld(t)
	w.want(written(3), w.pipe(strings.Repeat(few(0, 1), 3)))
}

func TestLaterInput(t *testing.T) {
	w := newWorld(t)
	a, b := w.file("a", few(0, 50)), w.file("b", few(50, 100))
	w.want(written(100), a, b)
	w.want("160 read = 60 written + 100 duplicates + 0 skipped + 0 dead", w.file("c", few(110, 160)), b, w.file("a", few(0, 50)+few(100, 110)))
	w.want("50 read = 0 written + 50 duplicates + 0 skipped + 0 dead", w.file("older copy", few(0, 50)))

	w.wantError("starts like", w.file("b", few(50, 70)+few(160, 161)+few(71, 100)))
	w.wantError("starts like", w.pipe(few(50, 70)))
	w.wantError("stdin:2: an earlier backfill wrote this same record", w.pipe(few(160, 161)+few(51, 100)))
	w.wantError("stdin:51: an earlier backfill wrote this same record", w.pipe(few(50, 100)+few(0, 50)))
	w.wantEach(160)

	w.want(written(10), w.file("b", few(160, 170)))
	w.Again = true
	w.want(written(10), b)
	w.Again = false
	if w.DropTable(sales) != nil {
		t.Fatal("cannot drop the table")
	}
	w.want(written(10), b)
}

func TestBadRecords(t *testing.T) {
	w := newWorld(t)
	path := w.file("a", few(0, 5)+"oops\n"+`{"till":"t1"}`+"\n"+few(5, 10))
	w.MaxBad = 1
	w.wantError(path+":6: not a JSON object", path)
	w.wantError("--max-bad-records 2", path)
	if len(w.Tables()) > 0 {
		t.Errorf("made %v", w.Tables())
	}
	w.MaxBad = 2
	w.want("12 read = 10 written + 0 duplicates + 0 skipped + 2 dead", path)
	w.want("12 read = 0 written + 12 duplicates + 0 skipped + 0 dead", path)
	if dead := w.Rows(sales + spec.DeadSuffix); len(dead) != 2 || !strings.Contains(fmt.Sprintf("%s", dead), `"nestd_line":"7"`) {
		t.Errorf("got %s", dead)
	}
}

func TestInterruptedWhileReading(t *testing.T) {
	text, start := events(0, 5000, 12, 1000), events(0, 4000, 12, 1000)
	edited := strings.Replace(text, `"n":7,"till":"t2"`, `"n":7,"till":"t3"`, 1)
	for name, resume := range map[string]func(*world){
		"resuming":                 func(w *world) { w.want(written(5000), w.pipe(text)) },
		"starting over":            func(w *world) { w.want(written(5000), w.file("a", edited)) },
		"another input, config or": func(w *world) { w.Layout = layoutWith("x: BOOL"); w.want(written(5000), w.pipe(text)) },
		"the first": func(w *world) {
			w.wantError("run this command again", w.pipe(edited))
			w.want(written(5000), w.pipe(edited))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Budget = 32 << 20 // for commits smaller than the start
			w.wantError("broken pipe", w.pipe(start, brokenPipe))
			w.wantEach(0)
			resume(w)
			w.wantEach(5000)
			if w.TableStats(sales).Rows > 11 || !strings.Contains(w.notes.String(), name) {
				t.Errorf("got %+v and %q", w.TableStats(sales), &w.notes)
			}
		})
	}
}

func TestInterruptedAtRandomCalls(t *testing.T) {
	text := events(0, 6000, 12, 1000)
	for seed, budget := range []int64{0, 0, 4 << 20, 4 << 20} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(uint64(seed), 0))
			w.Budget, w.Again = budget, seed == 1
			for run := 0; ; run++ {
				ctx, interrupt := context.WithCancel(t.Context())
				left := make(chan struct{}, 4*run+random.IntN(20))
				call := func() {
					select {
					case left <- struct{}{}:
					default:
						interrupt()
					}
				}
				w.OnCall(func(string) error { call(); return nil })
				w.OnAppend(func(warehouse.Append) warehouse.Fault {
					call()
					if ctx.Err() != nil {
						return warehouse.Fault{Action: warehouse.CommitSilently}
					}
					return warehouse.Fault{}
				})
				result, err := w.try(ctx, w.pipe(text))
				whole := result.String() == written(6000) && result.Loaded == 3000
				// A run can finish an earlier one's job, say so, and only then be interrupted.
				toldBefore := result.Earlier == 6000 && strings.Contains(w.notes.String(), "ended with "+written(6000))
				if err != nil && ctx.Err() == nil || err == nil && (run == 0 || !whole && !toldBefore) {
					t.Fatalf("run %d: %#v, %v", run, result, err)
				}
				interrupt()
				if err == nil {
					break
				}
			}
			w.wantEach(6000)
		})
	}
}

func TestAJobThatWasWritingIsFinishedFirst(t *testing.T) {
	w := newWorld(t)
	ctx, interrupt := context.WithCancel(t.Context())
	w.OnAppend(func(warehouse.Append) warehouse.Fault {
		interrupt()
		return warehouse.Fault{Action: warehouse.CommitSilently}
	})
	if _, err := w.try(ctx, w.pipe(few(0, 20))); err == nil {
		t.Fatal("it was not interrupted")
	}
	w.OnAppend(nil)
	w.Layout = layoutWith("x: BOOL")
	w.want(written(5), w.pipe(few(20, 25)))
	w.wantEach(25)
	if !strings.Contains(w.notes.String(), written(20)) {
		t.Error(&w.notes)
	}
}

func TestPastTheBudget(t *testing.T) {
	w := newWorld(t)
	w.Budget = 4 << 20
	text := events(0, 5000, 0, 1000)
	w.wantError("nothing was written", w.file("a", text+"oops"))
	w.wantEach(0)
	w.wantError("events written so far", w.pipe(text+"oops"))
	w.wantError("run that again", w.pipe(few(9000, 9001)))
	w.want(written(5000), w.pipe(text))
	w.wantEach(5000)
}

func TestRepeatsAreFoundAfterWritingHasStartedEarly(t *testing.T) {
	const distinct = 40_000 // whose ids take more than a daemon would spare of this budget
	w := newWorld(t)
	w.Budget = 2 << 20
	w.Layout.Pipeline.ID = []spec.Path{{Keys: []string{"n"}}}
	w.Layout = must(proto.NewLayout(w.Layout.Pipeline, proto.Numbering{}))
	text := few(0, distinct)
	w.want(fmt.Sprintf("%d read = %d written + 1000 duplicates + 0 skipped + 0 dead", distinct+1000, distinct), w.pipe(text+few(0, 1000)))
	w.wantEach(distinct)
	if !strings.Contains(w.notes.String(), "writing starts now") {
		t.Errorf("writing did not start early: %s", &w.notes)
	}
}

func TestEventsOfOneTimeKeepTheOrderOfTheFiles(t *testing.T) {
	w := newWorld(t)
	at, order := w.Now.UTC().Format(time.RFC3339), rand.New(rand.NewPCG(1, 0)).Perm(300)
	var texts [2]string
	for i, n := range order {
		texts[i/150] += fmt.Sprintf(`{"n":%d,"at":%q}`+"\n", n, at)
	}
	w.want(written(300), w.file("b", texts[0]), w.file("a", texts[1]))
	var row struct{ Sales []struct{ N int } }
	if err := json.Unmarshal(w.Rows(sales)[0], &row); err != nil {
		t.Fatal(err)
	}
	if !slices.EqualFunc(row.Sales, order, func(sale struct{ N int }, n int) bool { return sale.N == n }) {
		t.Errorf("got %v, want %v", row.Sales, order)
	}
}

func TestOneBackfillAtATime(t *testing.T) {
	w := newWorld(t)
	defer must(claim(tableDir(w.Options))).Close()
	w.wantError("another backfill", w.pipe(few(0, 1)))
}
