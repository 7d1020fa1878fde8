package plan

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"nestd/examples"
	"nestd/internal/config"
	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/internal/trips"
	"nestd/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var midnight = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func layoutOf(text string) *proto.Layout {
	cfg := must(config.Parse("test.yaml", []byte(text), func(string) (string, bool) { return "", false }))
	return must(proto.NewLayout(cfg.Pipelines[0], proto.Numbering{}))
}

func sales(more string) *proto.Layout {
	return layoutOf(`
project: test-project
state: /state
pipelines:
  sales:
    subscription: sales
    table: shop.sales
    id: id
    time: at
    key: {till: STRING}
    arrays: {sales: {fields: {id: INT64, at: TIMESTAMP, n: INT64}}}
    ` + more)
}

func sale(id int, till string, after time.Duration) string {
	return fmt.Sprintf(`{"id":%d,"till":%q,"at":%q,"n":1}`+"\n", id, till, midnight.Add(after).Format(time.RFC3339Nano))
}

func reader(sample string) *files.Reader {
	return must(files.Open([]string{"-"}, files.Options{Stdin: strings.NewReader(sample)}))
}

func report(t testing.TB, sample string, o Options) *Report {
	t.Helper()
	o.Now = midnight
	r, err := Run(t.Context(), reader(sample), o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *Report) named(name string) *Line { return r.line(func(l Line) bool { return l.Name == name }) }

func (r *Report) codes() (codes []string) {
	for _, a := range r.Advice {
		codes = append(codes, a.Code)
	}
	return codes
}

func TestEachRuleClosesItsWindows(t *testing.T) {
	const m, h = time.Minute, time.Hour
	sample := sale(4, "a", 20*h) + sale(1, "a", 8*h) + sale(3, "a", 9*h+30*m) + sale(2, "a", 8*h+20*m) + sale(5, "b", 23*h)
	r := report(t, sample, Options{Layout: sales(""), Windows: []string{"1h", "idle=2h", "max_events=2", "grace=1m"}})
	for name, want := range map[string]struct {
		rows          int64
		median, worst time.Duration
	}{
		"whole day":    {2, 14*h + 45*m, 16*h + 15*m},
		"grace=1m":     {2, 14*h + 31*m, 16*h + m},
		"1h":           {4, h, h},
		"idle=2h":      {3, 2 * h, 3*h + 30*m},
		"max_events=2": {3, 20 * m, 10*h + 30*m},
	} {
		l := r.named(name)
		median, worst := time.Duration(l.MedianDelay)*time.Second, time.Duration(l.WorstDelay)*time.Second
		// A row has a key of 3 bytes, a day and _written of 8, and an event 3 columns of 8.
		if l.Rows != want.rows || median != want.median || worst != want.worst || l.NestedBytes != 19*want.rows+24*5 || l.FlatBytes != 27*5 {
			t.Errorf("%s: got %+v, want %+v", name, l, want)
		}
		if l.EqualsBacklog != (want.rows == 2) {
			t.Errorf("%s: EqualsBacklog is %v", name, l.EqualsBacklog)
		}
	}
}

// The model opens a window at a key's first tick, and closes it an hour later or a quarter past its day.
func TestShuffledSamplesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		var sample strings.Builder
		ticks := map[string][]time.Duration{}
		for id := range 600 {
			till, at := fmt.Sprint(random.IntN(6)), time.Duration(random.Int64N(int64(72*time.Hour)))
			sample.WriteString(sale(id, till, at))
			key := fmt.Sprint(till, "/", int(at/oneDay))
			ticks[key] = append(ticks[key], at.Truncate(3*time.Minute))
		}
		var rows int64
		for _, times := range ticks {
			closes := time.Duration(0)
			for _, at := range slices.Sorted(slices.Values(times)) {
				if at >= closes {
					rows, closes = rows+1, at+time.Hour
				}
			}
		}
		r := report(t, sample.String(), Options{Layout: sales(""), Windows: []string{"1h"}})
		if l := r.named("1h"); l.Rows != rows || l.Written != 600 || l.WorstDelay > 3600 || r.WholeDay().Rows != int64(len(ticks)) {
			t.Errorf("seed %d: got %+v and %d whole days; want %d rows and %d", seed, l, r.WholeDay().Rows, rows, len(ticks))
		}
	}
}

func TestSorterMergesRunsStably(t *testing.T) {
	sorted := must(newSorter(filepath.Join(t.TempDir(), "events"), 1000))
	defer sorted.close()
	mapper, random := feed.NewMapper(sales(""), midnight, proto.AllDays), rand.New(rand.NewPCG(1, 0))
	var want, got []proto.Event
	for id := range 500 {
		for b := range mapper.Events(&files.Record{Data: []byte(sale(id, "a", time.Duration(random.IntN(50))*time.Hour))}) {
			e := &b.Events[0]
			want = append(want, proto.Event{Key: bytes.Clone(e.Key), Day: e.Day, ID: e.ID, Body: bytes.Clone(e.Body)})
			if err := sorted.add(e); err != nil {
				t.Fatal(err)
			}
		}
	}
	slices.SortStableFunc(want, func(a, b proto.Event) int { return a.Time().Compare(b.Time()) })
	if err := sorted.flush(); err != nil || len(sorted.runs) < 10 {
		t.Fatal(err, sorted.runs)
	}
	err := sorted.each(func(e *proto.Event) error {
		got = append(got, proto.Event{Key: bytes.Clone(e.Key), Day: e.Day, ID: e.ID, Body: bytes.Clone(e.Body)})
		return nil
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the events came back otherwise: %v", err)
	}
}

func TestEveryEventIsAccountedFor(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	sample := sale(1, "a", 0) + sale(1, "a", 0) + sale(1, "a", time.Minute) + sale(2, "test", 0) + "oops\n" +
		`{"id":3,"till":"a"}` + "\n" + `{"id":4,"till":"a"}` + "\n" +
		`{"id":5,"till":"a","at":"0001-01-02T00:00:00Z"}` + "\n" + `{"id":6,"till":"a","at":"9999-12-30T00:00:00Z"}` + "\n" +
		`{"id":7,"till":"a","at":"2026-03-02T00:00:01Z","n":9223372036854775807}` + "\n"
	r := report(t, sample, Options{Layout: sales("skip: {till: test}\n    rollups: {total: {sum: sales.n}}")})
	for _, o := range []Outcome{r.Backlog, r.WholeDay().Outcome, r.named("5m").Outcome} {
		if r.Sample.Read != 10 || o.Written != 4 || o.Duplicates != 1 || o.Skipped != 1 || o.Dead != 4 || o.Rows != 4 {
			t.Errorf("read %d: %+v", r.Sample.Read, o)
		}
	}
	var dead []string
	for _, d := range r.DeadLetters {
		dead = append(dead, fmt.Sprint(d.Cause, " ", d.Events, " ", d.First))
	}
	if want := []string{"missing_value 2 stdin:6", "reused_id 1 ", "bad_json 1 stdin:5"}; !slices.Equal(dead, want) || r.Sample.OutOfRange != 2 {
		t.Errorf("got %q and %d out of range, want %q and 2", dead, r.Sample.OutOfRange, want)
	}
	if left := must(os.ReadDir(os.TempDir())); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}

// busy has an event each minute of a day, for tills with long names.
func busy(tills int) string {
	var sample strings.Builder
	for id := range 1440 {
		sample.WriteString(sale(id, fmt.Sprintf("%040d", id%tills), time.Duration(id)*time.Minute))
	}
	return sample.String()
}

func TestBadWindowNamesTheFix(t *testing.T) {
	_, err := Run(t.Context(), reader(busy(1)), Options{Layout: sales(""), Windows: []string{"1h,4h"}})
	if err == nil || !strings.Contains(err.Error(), "one setting for each --window") {
		t.Error(err)
	}
}

func BenchmarkPlan(b *testing.B) {
	const days, perDay = 2, 100_000
	var text []byte
	for i := range days * perDay {
		text = append(trips.Day{Date: midnight.AddDate(0, 0, i%days), Count: perDay}.Append(text, i/days), '\n')
	}
	sample, layout, settings := string(text), layoutOf(string(examples.Taxi)), 0
	for b.Loop() {
		settings += len(report(b, sample, Options{Layout: layout}).Windows)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(settings*days*perDay), "ns/event/setting")
}
