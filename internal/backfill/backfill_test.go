package backfill

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/proto/spec"
)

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
