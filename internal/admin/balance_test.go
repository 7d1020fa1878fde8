package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"

	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
)

const balanceConfig = `{project: test, state: %q, pipelines: {sales: {subscription: sales, table: shop.sales, id: n, time: "@publish_time",
  key: {till: INT64}, arrays: {items: {fields: {n: INT64, note: STRING}}}, skip: {note: ping}, window: {max_age: 100ms}}}}`

// runDaemon serves a daemon's pages until stop.
func runDaemon(t *testing.T, cfg *config.Config, cloud *local.Cloud) (s *Server, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	endpoints := gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr}
	d, err := daemon.Open(ctx, daemon.Options{Config: cfg, Endpoints: endpoints, Log: zap.NewNop()})
	done := make(chan error)
	stop = sync.OnceFunc(func() { cancel(); noError(t, <-done) })
	noError(t, err)
	go func() { done <- d.Run(ctx) }()
	t.Cleanup(stop)
	s = serve(t)
	s.Watch(d.Status)
	return s, stop
}

// scrapeUntil checks the balance of every scrape on the way.
func scrapeUntil(t *testing.T, s *Server, what string, reached func(metric func(string) float64) bool) (metric func(string) float64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		values := scrape(t, s)
		metric = func(name string) float64 { return values["nestd_"+name+`{pipeline="sales"}`] }
		sum := metric("events_written_total") + metric("events_duplicate_total") + metric("events_skipped_total") + metric("events_dead_total") + metric("events_held")
		if sum != metric("events_received_total") || time.Now().After(deadline) {
			t.Fatalf("out of balance, or out of time, while waiting for %s: %v", what, values)
		}
		if reached(metric) {
			return metric
		}
	}
}

func TestMetricsBalanceThroughFaultsAndARestart(t *testing.T) {
	const topic = "projects/test/topics/sales"
	cloud, err := local.Start(local.Options{})
	noError(t, err)
	t.Cleanup(cloud.Close)
	t.Setenv("GCE_METADATA_HOST", cloud.GRPCAddr)
	noError(t, cloud.PubSub.CreateTopic(&pubsubpb.Topic{Name: topic}))
	subscription, err := cloud.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: "projects/test/subscriptions/sales", Topic: topic})
	noError(t, err)
	cfg, err := config.Parse("test", fmt.Appendf(nil, balanceConfig, t.TempDir()), nil)
	noError(t, err)

	var appends atomic.Int64
	cloud.BigQuery.OnAppend(func(warehouse.Append) warehouse.Fault {
		fates := []warehouse.Action{warehouse.CommitThenBreak, warehouse.Proceed, warehouse.Fail, warehouse.Proceed, warehouse.BreakBeforeCommit, warehouse.Proceed}
		return warehouse.Fault{Action: fates[min(int(appends.Add(1)-1), 4*len(fates)-1)%len(fates)]}
	})
	cloud.BigQuery.RejectRows(func(table string, row json.RawMessage) bool {
		return table == "test.shop.sales" && bytes.Contains(row, []byte("poison"))
	})
	random, serial, sent := rand.New(rand.NewPCG(6, 6)), 0, map[string]float64{}
	send := func(fate, event string) {
		sent[fate]++
		sent["received"]++
		noError(t, cloud.PubSub.Publish(t.Context(), topic, &pubsubpb.PubsubMessage{Data: []byte(event)}))
	}
	publish := func() {
		for range 200 {
			serial++
			event := fmt.Sprintf(`{"n":%d,"till":%d}`, serial, random.IntN(20))
			send("written", event)
			switch random.IntN(12) {
			case 0:
				send("duplicate", event)
			case 1:
				send("skipped", `{"note":"ping"}`)
			case 2:
				send("dead", `{"n":"many"}`)
			}
		}
		send("dead", fmt.Sprintf(`{"n":%d,"till":99,"note":"poison"}`, -serial))
	}
	settled := func(metric func(string) float64) bool {
		return metric("events_received_total") == sent["received"] && metric("events_held") == 0
	}

	s, stop := runDaemon(t, cfg, cloud)
	publish()
	scrapeUntil(t, s, "the first events", settled)
	if errors := scrape(t, s)[`nestd_append_errors_total{kind="transient",pipeline="sales"}`]; errors == 0 {
		t.Error("no failed append was counted")
	}
	cloud.BigQuery.Down()
	publish()
	scrapeUntil(t, s, "the outage to show", func(metric func(string) float64) bool {
		return metric("problems") > 0 && metric("overdue_seconds") > 0 && subscription.Stats().Unacked == 0
	})
	stop()

	s, _ = runDaemon(t, cfg, cloud)
	metric := scrapeUntil(t, s, "the outage to show again", func(metric func(string) float64) bool { return metric("problems") > 0 })
	if metric("events_held") < 200 || metric("events_received_total") != sent["received"] {
		t.Errorf("after a restart, %v are held of %v received", metric("events_held"), metric("events_received_total"))
	}
	for _, probe := range []string{"health", "ready"} {
		if code, body := call(t, s, http.MethodGet, probe); code != http.StatusOK || body[:7] != "waiting" {
			t.Errorf("/%s in an outage: %d %s", probe, code, body)
		}
	}
	cloud.BigQuery.Up()
	publish()
	metric = scrapeUntil(t, s, "all events", settled)

	for fate, want := range sent {
		if got := metric("events_" + fate + "_total"); got != want {
			t.Errorf("%s: got %v, want %v", fate, got, want)
		}
	}
	rows, events := cloud.BigQuery.Rows("test.shop.sales"), 0
	for _, row := range rows {
		events += bytes.Count(row, []byte(`"n":`))
	}
	letters := len(cloud.BigQuery.Rows("test.shop.sales_dead"))
	if float64(events) != sent["written"] || float64(letters) != sent["dead"] || float64(len(rows)) != metric("rows_written_total") {
		t.Errorf("the tables have %d events in %d rows, and %d letters; sent %v", events, len(rows), letters, sent)
	}
}
