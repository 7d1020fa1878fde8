package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zaptest"

	"nestd/ingest"
	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/window"
)

// testdata/format1 was written by the first release, and must never be made again. It has events under two versions
// of its config, open windows, the rest of a window whose first row was written, that row's remembered ids,
// an unconfirmed batch, duplicates, and a dead letter.
func TestFormat1IsDrainedWhole(t *testing.T) {
	t.Setenv("GCE_METADATA_HOST", "127.0.0.1:1")
	state, log := t.TempDir(), zaptest.NewLogger(t)
	if err := os.CopyFS(state, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	tableCreated := func() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) } // as the state knows it
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{AnyDate: true, Now: tableCreated}})
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	endpoints := gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr}
	drain := func(want window.Totals) {
		t.Helper()
		done, err := Drain{State: state, Endpoints: endpoints, Log: log}.Run(t.Context())
		if err != nil || len(done) != 1 || done[0].Totals != want {
			t.Fatalf("drained %+v, %v; want %+v", done, err, want)
		}
	}
	drain(window.Totals{Received: 10, Written: 7, Duplicates: 2, Dead: 1, Rows: 4})

	var rows []string
	for _, row := range cloud.BigQuery.Rows("acme.shop.orders") {
		rows = append(rows, regexp.MustCompile(`,"_written":"[^"]+"`).ReplaceAllString(string(row), ""))
	}
	slices.Sort(rows)
	want, err := os.ReadFile("testdata/format1.jsonl")
	if got := strings.Join(rows, "\n") + "\n"; err != nil || got != string(want) {
		t.Errorf("rows:\n%swant:\n%s%v", got, want, err)
	}
	if letters := cloud.BigQuery.Rows("acme.shop.orders_dead"); len(letters) != 1 || !strings.Contains(string(letters[0]), "missing_value") {
		t.Errorf("dead letters: %s", letters)
	}

	add(t, filepath.Join(state, "orders"), `{"user":"a","id":"a1","at":"2026-03-01T10:00:01Z","amount":1.5}`)
	drain(window.Totals{Received: 1, Duplicates: 1})
}

// add stores an event under the config that a store has saved.
func add(t *testing.T, dir, event string) {
	t.Helper()
	store, err := window.Open(StoreOptions(dir, zaptest.NewLogger(t)))
	if err != nil {
		t.Fatal(err)
	}
	layout, err := ingest.SavedLayout(store)
	if err != nil {
		t.Fatal(err)
	}
	p, err := ingest.Open(ingest.Options{Config: layout.Pipeline, Store: store})
	if err != nil {
		t.Fatal(err)
	}
	var in ingest.Input
	for b := range feed.NewMapper(p.Layout(), time.Now(), proto.AllDays).Events(&files.Record{Data: []byte(event)}) {
		in.Add(b.Events, b.Letters)
	}
	if err := errors.Join(p.Ingest(&in), p.Close()); err != nil {
		t.Fatal(err)
	}
}
