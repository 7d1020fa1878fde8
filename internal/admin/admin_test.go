package admin

import (
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/proto"
	"nestd/window"
)

func TestMain(m *testing.M) {
	const sleeper = "cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1" // outlives its connection
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction(sleeper))
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T) *Server {
	s, err := Listen(t.Context(), "127.0.0.1:0", "v-test", zap.NewNop())
	noError(t, err)
	t.Cleanup(s.Close)
	return s
}

func showing(t *testing.T, status daemon.Status) *Server {
	s := serve(t)
	s.Watch(func() daemon.Status { return status })
	return s
}

func call(t *testing.T, s *Server, method, path string) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, nil)
	noError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	noError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	noError(t, err)
	return response.StatusCode, string(text)
}

// scrape gives each series by its name and labels.
func scrape(t *testing.T, s *Server) map[string]float64 {
	t.Helper()
	code, body := call(t, s, http.MethodGet, "metrics")
	if code != http.StatusOK {
		t.Fatalf("/metrics: %d %s", code, body)
	}
	values := map[string]float64{}
	for line := range strings.Lines(body) {
		if cut := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			noError(t, err)
			values[line[:cut]] = value
		}
	}
	return values
}

func taxiStatus(t *testing.T) daemon.Status {
	cfg, err := config.Load("../../examples/taxi.yaml")
	noError(t, err)
	p := ingest.Status{Config: cfg.Pipelines[0]}
	p.Totals = window.Totals{Received: 1500, Written: 1000, Duplicates: 30, Skipped: 20, Dead: 10, Held: 440, Rows: 100}
	p.Size, p.Bytes, p.Budget, p.NextClose = proto.Size{Nested: 650, Flat: 1000}, 1<<20, 1<<30, time.Now().Add(3*time.Hour)
	return daemon.Status{Started: time.Now(), Config: cfg, Pipelines: []ingest.Status{p}}
}

func expectIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestProbes(t *testing.T) {
	outage := []ingest.Problem{{Activity: "writing rows", Message: "unavailable"}}
	for _, c := range []struct {
		body          string
		health, ready int
		change        func(*daemon.Status)
	}{
		{"running\n", 200, 200, func(*daemon.Status) {}},
		{"running\n", 200, 200, func(s *daemon.Status) { s.Reload.Refusal = "no" }},
		{"starting\n", 200, 503, func(s *daemon.Status) { *s = daemon.Status{} }},
		{"waiting\ntaxi: trouble writing rows\n", 200, 200, func(s *daemon.Status) { s.Pipelines[0].Problems = outage }},
		{"waiting\ntaxi: not pulling until there is room\n", 200, 200, func(s *daemon.Status) { s.Pipelines[0].Paused = true }},
		{"starting\n", 200, 503, inBucket(daemon.BucketStatus{Role: daemon.TakingOver})},
		{"waiting\ntrouble reaching the bucket\n", 200, 200, inBucket(daemon.BucketStatus{Role: daemon.TakingOver, Outage: "503"})},
		{"standby\n", 200, 200, inBucket(daemon.BucketStatus{Role: daemon.Standby})},
		{"stopping\n", 200, 503, func(s *daemon.Status) { s.Stopping, s.Pipelines[0].Problems = true, outage }},
		{"stuck\ntaxi: work has overrun every deadline\n", 503, 503, func(s *daemon.Status) { s.Pipelines[0].Stuck = true }},
	} {
		status := taxiStatus(t)
		c.change(&status)
		s := showing(t, status)
		for path, want := range map[string]int{"health": c.health, "ready": c.ready} {
			if code, body := call(t, s, http.MethodGet, path); code != want || body != c.body {
				t.Errorf("/%s: got %d %q, want %d %q", path, code, body, want, c.body)
			}
		}
		word, _, _ := strings.Cut(c.body, "\n")
		_, page := call(t, s, http.MethodGet, "")
		expectIn(t, page, "<title>nestd: "+word)
	}
}

// inBucket makes a status that of an instance which is not the writer.
func inBucket(b daemon.BucketStatus) func(*daemon.Status) {
	return func(s *daemon.Status) { s.Bucket, s.Pipelines = &b, nil }
}

func TestPageAndMetricsSayWhichInstanceWrites(t *testing.T) {
	status := taxiStatus(t)
	status.Bucket = &daemon.BucketStatus{Role: daemon.Writer, Instance: "old", Writer: "old"}
	writer := showing(t, status)
	inBucket(daemon.BucketStatus{Role: daemon.Standby, Instance: "old", Writer: "<new>", Refusal: "cannot change key", Since: time.Now()})(&status)
	standby := showing(t, status)

	_, page := call(t, writer, http.MethodGet, "")
	expectIn(t, page, "instance old is the writer")
	_, page = call(t, standby, http.MethodGet, "")
	expectIn(t, page, "instance old is a standby", "&lt;new&gt; writes the state", "cannot change key")
	for s, want := range map[*Server][2]float64{writer: {1, 0}, standby: {0, 1}} {
		if values := scrape(t, s); [2]float64{values["nestd_writer"], values["nestd_bucket_problem"]} != want {
			t.Errorf("got %v and %v, want %v", values["nestd_writer"], values["nestd_bucket_problem"], want)
		}
	}
}

func TestOnlyReads(t *testing.T) {
	s := serve(t)
	if code, _ := call(t, s, http.MethodPost, ""); code != http.StatusMethodNotAllowed {
		t.Errorf("POST /: %d", code)
	}
	if code, _ := call(t, s, http.MethodGet, "debug/pprof/"); code != http.StatusNotFound {
		t.Errorf("an unknown path: %d", code)
	}
}

func TestBusyPort(t *testing.T) {
	address := serve(t).listener.Addr().String()
	if _, err := Listen(t.Context(), address, "", zap.NewNop()); err == nil {
		t.Error("two servers share a port")
	} else {
		expectIn(t, err.Error(), address+" is in use", "set listen")
	}
}

func TestMetrics(t *testing.T) {
	status := taxiStatus(t)
	p := &status.Pipelines[0]
	status.Reload.Refusal, p.Overdue, p.Paused = "no", 90*time.Second, true
	p.Appends[0], p.Appends[2], p.Appends[len(ingest.AppendBounds)], p.AppendTime = 1, 2, 4, time.Minute
	p.Letters, p.Unmapped = map[proto.Cause]int64{proto.BadDay: 3}, map[string]int64{"a\xff": 1, "a\xfe": 2, "\"\n": 4}
	values := scrape(t, showing(t, status))
	for series, want := range map[string]float64{
		`nestd_build_info{version="v-test"}`:                              1,
		`nestd_config_reload_ok`:                                          0,
		`nestd_overdue_seconds{pipeline="taxi"}`:                          90,
		`nestd_pull_paused{pipeline="taxi"}`:                              1,
		`nestd_nested_bytes_total{pipeline="taxi"}`:                       650,
		`nestd_append_duration_seconds_bucket{pipeline="taxi",le="0.03"}`: 1,
		`nestd_append_duration_seconds_bucket{pipeline="taxi",le="30"}`:   3,
		`nestd_append_duration_seconds_count{pipeline="taxi"}`:            7,
		`nestd_append_errors_total{kind="quota",pipeline="taxi"}`:         0,
		`nestd_dead_letters_total{pipeline="taxi",reason="bad_day"}`:      3,
		`nestd_dead_letters_total{pipeline="taxi",reason="rejected"}`:     0,
		`nestd_unmapped_fields_total{path="a�",pipeline="taxi"}`:          3,
		`nestd_unmapped_fields_total{path="\"\n",pipeline="taxi"}`:        4,
	} {
		if got, ok := values[series]; !ok || got != want {
			t.Errorf("%s: got %v (there: %t), want %v", series, got, ok, want)
		}
	}
	if values["go_goroutines"] == 0 {
		t.Error("the Go runtime's metrics are missing")
	}
}

func TestPage(t *testing.T) {
	status := taxiStatus(t)
	_, page := call(t, showing(t, status), http.MethodGet, "")
	expectIn(t, page, "1,500", "every event accounted for", "90.0%", "35.0%", "in 3h", "grace 15m, max_age 26h", "company STRING, taxi_id STRING")

	status.Pipelines[0].Held--
	_, page = call(t, showing(t, status), http.MethodGet, "")
	expectIn(t, page, "1 unaccounted for")
}

func TestPageHidesExpandedVariables(t *testing.T) {
	const text = `
project: ${PROJECT}
state: /state/${PROJECT}
pipelines:
  hits: {subscription: hits, table: web.hits, time: at, key: {user: STRING}, skip: {token: "${TOKEN}"}, arrays: {hits: {fields: {page: STRING}}}}`
	cfg, err := config.Parse("test.yaml", []byte(text), func(name string) (string, bool) {
		value, ok := map[string]string{"PROJECT": "secret-project", "TOKEN": "secret-token"}[name]
		return value, ok
	})
	noError(t, err)
	p := ingest.Status{Config: cfg.Pipelines[0], Problems: []ingest.Problem{{Activity: "writing rows", Message: "cannot read secret-project.web.hits"}}}
	s := showing(t, daemon.Status{Config: cfg, Pipelines: []ingest.Status{p}})
	_, page := call(t, s, http.MethodGet, "")
	_, metrics := call(t, s, http.MethodGet, "metrics")
	expectIn(t, page, "token is ${TOKEN}", "cannot read ${PROJECT}.web.hits")
	if strings.Contains(page+metrics, "secret-") {
		t.Errorf("a variable's value is shown:\n%s", page)
	}
}

func TestHistoryIsBoundedAndFitsTheChart(t *testing.T) {
	var h history
	random, status, now := rand.New(rand.NewPCG(1, 2)), taxiStatus(t), time.Now()
	for range 400 {
		p := &status.Pipelines[0]
		p.Received += random.Int64N(1 << random.IntN(30))
		if random.IntN(50) == 0 {
			p.Received = 0
		}
		now = now.Add(sampleEvery + time.Duration(random.IntN(1000)))
		h.record(now, status)
		path := newChart(h.of("taxi")).Received.Path
		for number := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune("MVH ", r) }) {
			if n, err := strconv.ParseFloat(number, 64); err != nil || !(n >= 0 && n <= 100) {
				t.Fatalf("%s is outside the chart: %s", number, path)
			}
		}
	}
	if got, want := len(h.of("taxi")), int(historySpan/sampleEvery); got != want {
		t.Errorf("%d samples, want %d", got, want)
	}
	h.record(now, daemon.Status{})
	if h.of("taxi") != nil {
		t.Error("a removed pipeline's samples are kept")
	}
}

func TestChartGivesEventsASecond(t *testing.T) {
	now := time.Now()
	c := newChart([]sample{{now.Add(-30 * time.Second), 0, 0, 0}, {now, 4500, 15, 0}})
	if c.Received.Rate != "150" || c.Written.Rate != "0.5" || c.Rates[0] != "200" || c.Received.Path != "M50.00 25.00V25.00H100.00" {
		t.Errorf("got %+v", c)
	}
}
