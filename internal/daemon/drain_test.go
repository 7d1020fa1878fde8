package daemon

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap/zaptest"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/proto"
	"nestd/window"
)

// The machine that drains has no hash key, and its clock is an hour behind the daemon's.
func TestDrainNeedsOnlyTheState(t *testing.T) {
	t.Setenv("GCE_METADATA_HOST", "127.0.0.1:1")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Parse("test", []byte(`{project: acme, state: none, pipelines: {orders: {
		subscription: orders, table: shop.orders, id: id, time: "@publish_time", key: {user: STRING}, hash: user, hash_key: {env: KEY},
		arrays: {carts: {key: {cart: STRING}, arrays: {lines: {fields: {n: INT64, twice: {type: INT64, expr: 2 * n}}}}}}}}}`),
		func(name string) (string, bool) { return map[string]string{"KEY": "secret"}[name], name == "KEY" })
	check(err)
	state, log := t.TempDir(), zaptest.NewLogger(t)
	store, err := window.Open(StoreOptions(filepath.Join(state, "orders"), log))
	check(err)
	p, err := ingest.Open(ingest.Options{Config: cfg.Pipelines[0], Store: store, Now: func() time.Time { return time.Now().Add(time.Hour) }})
	check(err)
	const events = `{"id":1,"user":"a","cart":"x","n":1} {"id":1,"user":"a","cart":"x","n":1} {"id":1,"user":"a","cart":"x","n":2}`
	var in ingest.Input
	for b := range feed.NewMapper(p.Layout(), time.Now(), proto.AllDays).Events(&files.Record{Data: []byte(events)}) {
		in.Add(b.Events, b.Letters)
	}
	check(errors.Join(p.Ingest(&in), p.Close()))

	cloud, err := local.Start(local.Options{})
	check(err)
	defer cloud.Close()
	endpoints := gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr}
	done, err := Drain{State: state, Endpoints: endpoints, Log: log}.Run(t.Context())
	check(err)
	if want := (window.Totals{Received: 3, Written: 1, Duplicates: 1, Dead: 1, Rows: 1}); len(done) != 1 || done[0].Totals != want {
		t.Errorf("drained %+v, want %+v", done, want)
	}
}
