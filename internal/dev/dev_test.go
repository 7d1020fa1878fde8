package dev

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"go.uber.org/goleak"

	"nestd/internal/config"
	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/proto"
)

func TestMain(m *testing.M) {
	// managedwriter leaves a goroutine to sleep for 20 seconds behind each connection.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1"))
}

const usual = `
    id: id
    time: ts
    key: {user: STRING}
    skip: {kind: ping}
    arrays: {items: {fields: {id: STRING, n: INT64, message: {type: STRING, from: "@message_id"}}}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, pipeline string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("test", []byte("project: acme\nstate: none\npipelines:\n  main:\n    subscription: s\n    table: data.events"+pipeline), nil)
	must(t, err)
	return cfg
}

func event(id int, user string) string {
	return fmt.Sprintf(`{"id":"e%d","user":%q,"ts":"1999-01-0%dT12:00:00Z","n":%d}`+"\n", id, user, 1+id%2, id)
}

func read(t *testing.T, text io.Reader) *files.Reader {
	t.Helper()
	reader, err := files.Open([]string{"-"}, files.Options{Stdin: text})
	must(t, err)
	return reader
}

func replay(t *testing.T, pipeline, out string, text io.Reader) (report string, err error) {
	t.Helper()
	var printed strings.Builder
	err = Replay(t.Context(), Options{Config: parse(t, pipeline), Events: read(t, text), Out: out, Report: &printed})
	return printed.String(), err
}

type row struct {
	User  string `parquet:"user,optional"`
	Items []struct {
		N       int64  `parquet:"n,optional"`
		Message string `parquet:"message,optional"`
	} `parquet:"items,list"`
}

func landed(t *testing.T, out string) (rows []row) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(out, "events", "day=*", "*.parquet"))
	must(t, err)
	for _, path := range paths {
		some, err := parquet.ReadFile[row](path)
		must(t, err)
		rows = append(rows, some...)
	}
	return rows
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

// delay is an empty stretch of a file that takes a while to read.
type delay time.Duration

func (d delay) Read([]byte) (int, error) {
	time.Sleep(time.Duration(d))
	return 0, io.EOF
}

func TestOnlySizeCutsAWindowHoweverSlowTheFile(t *testing.T) {
	t.Parallel()
	var halves [2]strings.Builder
	const count = 40_000 // each half is several of the reader's buffers
	for id := range count {
		halves[2*id/count].WriteString(event(id, fmt.Sprint("u", id%50)))
	}
	for window, want := range map[string]int{"{grace: 1ms, idle: 1ms, max_age: 1ms}": 50, "{max_events: 300}": 150} {
		out := t.TempDir()
		slow := io.MultiReader(strings.NewReader(halves[0].String()), delay(400*time.Millisecond), strings.NewReader(halves[1].String()))
		report, err := replay(t, usual+"    window: "+window, out, slow)
		must(t, err)
		wantText(t, report, "40,000 read = 40,000 written")
		if got := len(landed(t, out)); got != want {
			t.Errorf("with %s there are %d rows, want %d", window, got, want)
		}
	}
}

func TestTheReportAccountsForEveryLine(t *testing.T) {
	t.Parallel()
	text := event(0, "ann\u202e") + event(0, "ann\u202e") + `{"kind":"ping"}` + "\n" +
		strings.Replace(event(0, "ann\u202e"), `"n":0`, `"n":9`, 1) + "oops\n" +
		strings.Repeat(strings.Replace(event(2, "bob"), `"n":2`, `"n":"x"`, 1), 2) +
		`{"big":"` + strings.Repeat("x", 10_000_000) + `"}` + "\n"
	out := t.TempDir()
	report, err := replay(t, usual, out, strings.NewReader(text))
	must(t, err)
	wantText(t, report, `user: "ann\u202e"`, "8 read = 1 written + 1 duplicates + 1 skipped + 5 dead", "2 × ", ":4\n", ":5\n", ":6\n", ":8\n")

	paths, err := parquetFiles(filepath.Join(out, "events_dead"))
	must(t, err)
	var causes []string
	for _, path := range paths {
		letters, err := parquet.ReadFile[struct {
			Cause string `parquet:"cause,optional"`
		}](filepath.Join(out, "events_dead", path))
		must(t, err)
		for _, l := range letters {
			causes = append(causes, l.Cause)
		}
	}
	slices.Sort(causes)
	if !slices.Equal(causes, []string{"bad_json", "bad_value", "bad_value", "over_limit", "reused_id"}) {
		t.Errorf("the dead letters' causes are %q", causes)
	}
}

func TestTheReportNamesWhatHadNoEffect(t *testing.T) {
	t.Parallel()
	report, err := replay(t, `
    time: date
    skip: {kind: png}
    latest: {state: STRING}
    arrays:
      all: {fields: {clock: TIME, typo: STRING}}
      sales: {when: {kind: sale}, fields: {n: INT64}}
`, t.TempDir(), strings.NewReader("date,clock,state\n2026-03-04,01:00,idle\n2026-03-04,02:00,idle\n2026-03-04,03:00,busy\n"))
	must(t, err)
	wantText(t, report, "never had a value: all.typo\n", "never matched: skip, when of sales\n", "overwrote, which only an array would keep: 1 of state\n",
		"time: {from: date, time_of_day: clock}")
}

func TestSavedMessagesKeepTheirIDsAndAttributes(t *testing.T) {
	t.Parallel()
	message := func(id, data string) string {
		return fmt.Sprintf(`{"message":{"data":%q,"attributes":{"user":"ann"},"messageId":%q,"publishTime":"1999-01-01T00:00:00Z"}}`+"\n",
			base64.StdEncoding.EncodeToString([]byte(data)), id)
	}
	out, batch := t.TempDir(), string(zstd.EncodeTo(nil, []byte(`{"n":1} {"n":2}`)))
	report, err := replay(t, `
    time: "@publish_time"
    key: {user: {type: STRING, from: "@attributes.user"}}
    arrays: {items: {fields: {n: INT64, message: {type: STRING, from: "@message_id"}}}}
`, out, strings.NewReader(message("7", batch)+message("7", batch)+message("8", `{"n":"x"}`)))
	must(t, err)
	wantText(t, report, "day: 1999-01-01", "5 read = 2 written + 2 duplicates + 0 skipped + 1 dead", "first at stdin:3")
	if got := fmt.Sprint(landed(t, out)); got != "[{ann [{1 7} {2 7}]}]" {
		t.Errorf("got %s", got)
	}
}

func TestMessageIDsAreThoseOfABackfill(t *testing.T) {
	t.Parallel()
	out, text := t.TempDir(), event(0, "ann")
	_, err := replay(t, usual, out, strings.NewReader(text))
	must(t, err)
	layout, err := proto.NewLayout(parse(t, usual).Pipelines[0], proto.Numbering{})
	must(t, err)
	record, err := read(t, strings.NewReader(text)).Next()
	must(t, err)
	var events []proto.Event
	for b := range feed.NewMapper(layout, time.Now(), proto.AllDays).Events(record) {
		events = b.Events
		break
	}
	// A protobuf string follows its length.
	if id := landed(t, out)[0].Items[0].Message; id == "" || !strings.Contains(string(events[0].Body), string(rune(len(id)))+id) {
		t.Errorf("message id %q is not in %q", id, events[0].Body)
	}
}

func listing(t *testing.T, dir string) (paths []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func TestASecondRunReplacesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	_, err := replay(t, usual, out, strings.NewReader(event(0, "ann")+event(1, "ann")+"oops\n"))
	must(t, err)
	theirs := filepath.Join(out, "events", "day=1999-01-02", "notes.txt")
	must(t, os.WriteFile(theirs, nil, 0o600))

	report, err := replay(t, usual, out, strings.NewReader(event(2, "bob")))
	must(t, err)
	wantText(t, report, "replaces the earlier run")
	after := listing(t, out)
	if rows := landed(t, out); len(rows) != 1 || rows[0].User != "bob" || slices.Contains(after, "events_dead") || !slices.Contains(after, "events/day=1999-01-02/notes.txt") {
		t.Errorf("the rows are %+v, in %q", rows, after)
	}

	must(t, os.Rename(theirs, theirs+".parquet"))
	_, err = replay(t, usual, out, strings.NewReader(event(2, "bob")))
	wantText(t, fmt.Sprint(err), "notes.txt.parquet", "--out")
	if now := listing(t, out); len(now) != len(after) {
		t.Errorf("a refused run left %q", now)
	}
}

// interruption ends a context when it is read.
type interruption context.CancelFunc

func (cancel interruption) Read([]byte) (int, error) {
	cancel()
	return 0, io.EOF
}

func TestARunThatFailsLeavesTheEarlierOutput(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	_, err := replay(t, usual, out, strings.NewReader(event(0, "ann")))
	must(t, err)
	before := listing(t, out)

	ctx, cancel := context.WithCancel(t.Context())
	events := read(t, io.MultiReader(strings.NewReader(event(2, "bob")), interruption(cancel)))
	wantText(t, fmt.Sprint(Replay(ctx, Options{Config: parse(t, usual), Events: events, Out: out, Report: io.Discard})), "canceled")
	if _, err = replay(t, usual, out, strings.NewReader("")); err == nil {
		t.Error("an empty file is no error")
	}
	if after := listing(t, out); !slices.Equal(after, before) {
		t.Errorf("the output went from %q to %q", before, after)
	}
}

func TestTheSampleEventSuitsItsPipeline(t *testing.T) {
	t.Parallel()
	for _, pipeline := range []string{usual, `
    id: [meta.seq, "@attributes.source"]
    time: {from: meta.at, format: "%d/%m/%Y %H:%M"}
    timezone: Asia/Tokyo
    key: {device: {type: BYTES, format: hex}, tenant: {type: INT64, from: "@attributes.tenant"}, born: DATE}
    arrays:
      first:
        when: {kind: [sale, "it's"], level: "*"}
        fields: {seq: {type: INT64, from: meta.seq}, place: {from: where, fields: {open: {type: BOOL, required: true}}}}
`, `
    time: {from: at, unit: ms}
    key: {kind: STRING}
    latest: {level: FLOAT64}
`, `
    id: id
    time: {from: date, format: "%d.%m.%Y", time_of_day: clock}
    arrays:
      invoices:
        key: {invoice: {type: INT64, required: true}}
        arrays: {lines: {when: {kind: line}, fields: {n: INT64, twice: {type: INT64, expr: n * 2}}}}
`} {
		layout, err := proto.NewLayout(parse(t, pipeline).Pipelines[0], proto.Numbering{})
		must(t, err)
		now := time.Now()
		s := newSample(layout, now)
		var batch proto.Batch
		batch.Reset(now, layout.Streamable(now))
		layout.NewMapper().Map(&proto.Message{Data: []byte(s.event.String()), ID: []byte("1"), PublishTime: now, Attributes: s.attributes}, &batch)
		if len(batch.Events) != 1 || batch.Events[0].Day != layout.DayOf(now) {
			t.Errorf("%s gives %d events, and the dead letters %q", &s.event, len(batch.Events), fmt.Sprint(batch.Letters))
		}
	}
}
