package daemon

import (
	"errors"
	"io/fs"
	"os"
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
	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/window"
)

// Each fixture was written by the release that introduced its format, and must never be made again. It has events under
// two versions of its config, open windows, a written row's remembered ids, an unconfirmed batch, duplicates and a dead
// letter. Those of format 2 also have groups, an order and a cleared value.
func TestEachFormatIsDrainedWhole(t *testing.T) {
	t.Setenv("GCE_METADATA_HOST", "127.0.0.1:1")
	format2 := window.Totals{Received: 8, Written: 5, Duplicates: 2, Dead: 1, Rows: 3}
	for fixture, c := range map[string]struct {
		rows string
		want window.Totals
	}{
		"format1":        {"format1.jsonl", window.Totals{Received: 10, Written: 7, Duplicates: 2, Dead: 1, Rows: 4}},
		"format2":        {"format2.jsonl", format2},
		"format2-bucket": {"format2.jsonl", format2},
	} {
		t.Run(fixture, func(t *testing.T) {
			cloud, drain := restore(t, fixture)
			expectDrained(t, drain, c.want)

			var rows []string
			for _, row := range cloud.BigQuery.Rows("acme.shop.orders") {
				rows = append(rows, regexp.MustCompile(`,"_written":"[^"]+"`).ReplaceAllString(string(row), ""))
			}
			slices.Sort(rows)
			want, err := os.ReadFile("testdata/" + c.rows)
			if got := strings.Join(rows, "\n") + "\n"; err != nil || got != string(want) {
				t.Errorf("rows:\n%swant:\n%s%v", got, want, err)
			}
			if letters := cloud.BigQuery.Rows("acme.shop.orders_dead"); len(letters) != 1 || !strings.Contains(string(letters[0]), "missing_value") {
				t.Errorf("dead letters: %s", letters)
			}

			add(t, drain, `{"user":"a","id":"a1","at":"2026-03-01T10:00:01Z","amount":1.5}`)
			expectDrained(t, drain, window.Totals{Received: 1, Duplicates: 1})
		})
	}
}

// restore copies a fixture to a directory or to the embedded bucket.
func restore(t *testing.T, fixture string) (*local.Cloud, Drain) {
	t.Helper()
	tableCreated := func() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) } // as the state knows it
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{AnyDate: true, Now: tableCreated}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	endpoints := gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr, Buckets: cloud.RESTURL}
	drain, saved := Drain{State: t.TempDir(), Endpoints: endpoints, Log: zaptest.NewLogger(t)}, os.DirFS("testdata/"+fixture)
	if strings.HasSuffix(fixture, "-bucket") {
		drain.State = "gs://" + cloudstorage.Name
		err = fs.WalkDir(saved, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(saved, name)
			cloud.Bucket.Tamper(name, content)
			return err
		})
	} else {
		err = os.CopyFS(drain.State, saved)
	}
	if err != nil {
		t.Fatal(err)
	}
	return cloud, drain
}

func expectDrained(t *testing.T, drain Drain, want window.Totals) {
	t.Helper()
	done, err := drain.Run(t.Context())
	if err != nil || len(done) != 1 || done[0].Totals != want {
		t.Fatalf("drained %+v, %v; want %+v", done, err, want)
	}
}

// add stores an event under the config that the state has saved.
func add(t *testing.T, d Drain, event string) {
	t.Helper()
	err := withStores(t.Context(), d.Endpoints, d.State, d.Log, func(Stores) error { return nil }, func(stores Stores) error {
		store, err := window.Open(stores.Options("orders", d.Log))
		if err != nil {
			return err
		}
		layout, err := ingest.SavedLayout(store)
		if err != nil {
			return err
		}
		p, err := ingest.Open(ingest.Options{Config: layout.Pipeline, Store: store})
		if err != nil {
			return err
		}
		var in ingest.Input
		for b := range feed.NewMapper(p.Layout(), time.Now(), proto.AllDays).Events(&files.Record{Data: []byte(event)}) {
			in.Add(b.Events, b.Letters)
		}
		return errors.Join(p.Ingest(&in), p.Close())
	})
	if err != nil {
		t.Fatal(err)
	}
}
