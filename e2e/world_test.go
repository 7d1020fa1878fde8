package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/internal/local/warehouse"
)

// The usual pipeline reads subscription "events" into this table.
const (
	table     = "acme.data.events"
	deadTable = table + "_dead"
)

// Window settings that close a window at once, and never.
const (
	quick = "{max_age: 50ms}"
	held  = "{max_age: 40m, grace: 40m}"
)

// world is Google's side, a state directory and a config file. Daemons come and go in it.
type world struct {
	*testing.T
	cloud  *local.Cloud
	bq     *warehouse.Warehouse
	sub    *broker.Subscription
	state  string // a directory, or "none"
	config string // its path
	// writeAPI, if set, is the address of a proxy for it.
	writeAPI string
	log      *zap.Logger
	logs     *observer.ObservedLogs
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld is for a test that needs the daemon to act within seconds. It runs while no other test does,
// since parallel tests under the race detector can keep a goroutine waiting for that long.
func newSerialWorld(t *testing.T) *world {
	dir := t.TempDir()
	cloud, err := local.Start(local.Options{})
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.DebugLevel)
	w := &world{
		T: t, cloud: cloud, bq: cloud.BigQuery, log: zap.New(core), logs: logs,
		state: filepath.Join(dir, "state"), config: filepath.Join(dir, "nestd.yaml"),
	}
	t.Cleanup(func() {
		cloud.Close()
		if t.Failed() {
			t.Log("the daemons logged:\n" + w.logged())
		}
	})
	w.sub = w.subscribe(&pubsubpb.Subscription{Name: "events"})
	return w
}

// inBothModes runs a test with a state directory and with state: none.
func inBothModes(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("disk", func(t *testing.T) { test(newWorld(t)) })
	t.Run("none", func(t *testing.T) { test(newWorld(t).stateless()) })
}

func (w *world) stateless() *world {
	w.state = "none"
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) endpoints() gcp.Endpoints {
	return gcp.Endpoints{PubSub: w.cloud.GRPCAddr, BigQuery: w.cloud.RESTURL, Storage: cmp.Or(w.writeAPI, w.cloud.GRPCAddr), Buckets: w.cloud.RESTURL}
}

func topic(name string) string { return "projects/acme/topics/" + name }

// subscribe takes a short name, and gives the subscription a topic of the same.
func (w *world) subscribe(settings *pubsubpb.Subscription) *broker.Subscription {
	w.Helper()
	settings.Name, settings.Topic = "projects/acme/subscriptions/"+settings.Name, topic(settings.Name)
	_ = w.cloud.PubSub.CreateTopic(&pubsubpb.Topic{Name: settings.Topic}) // it may be there from an earlier subscription
	s, err := w.cloud.PubSub.CreateSubscription(settings)
	w.must(err)
	return s
}

// pipeline is the YAML of the usual pipeline under another name, which its subscription and table share.
func pipeline(name, window string, more ...string) string {
	return fmt.Sprintf(`  %[1]s:
    subscription: %[1]s
    table: data.%[1]s
    id: id
    time: ts
    window: %[2]s
    key: {user: STRING}
    arrays:
      items:
        fields: {id: STRING, n: INT64}
    %[3]s
`, name, window, strings.Join(more, "\n    "))
}

func usual(window string, more ...string) string { return pipeline("events", window, more...) }

// edit replaces text that must be there.
func edit(text, old, replacement string) string {
	if !strings.Contains(text, old) {
		panic(old + " is not in " + text)
	}
	return strings.Replace(text, old, replacement, 1)
}

func (w *world) configText(pipelines string) []byte {
	return fmt.Appendf(nil, "project: acme\nstate: %q\nlisten: 127.0.0.1:0\npipelines:\n%s", w.state, pipelines)
}

func (w *world) writeConfig(pipelines string) {
	w.Helper()
	w.must(os.WriteFile(w.config, w.configText(pipelines), 0o600))
}

// A day that has ended, and one that will not end during a test.
var (
	pastDay = time.Now().UTC().AddDate(0, 0, -3).Format(time.DateOnly)
	openDay = time.Now().UTC().AddDate(0, 0, 2).Format(time.DateOnly)
)

func eventOn(day string, id int, user string) string {
	return fmt.Sprintf(`{"id":"e%d","user":%q,"ts":"%sT12:00:00Z","n":%d}`, id, user, day, id)
}

func event(id int, user string) string { return eventOn(pastDay, id, user) }

// events are those numbered from up to but not including to, spread over some users.
func events(from, to, users int) (all []string) {
	for id := from; id < to; id++ {
		all = append(all, event(id, fmt.Sprint("u", id%users)))
	}
	return all
}

func (w *world) publish(bodies ...string) { w.Helper(); w.publishTo("events", bodies...) }

func (w *world) publishTo(name string, bodies ...string) {
	w.Helper()
	var messages []*pubsubpb.PubsubMessage
	for _, body := range bodies {
		messages = append(messages, &pubsubpb.PubsubMessage{Data: []byte(body)})
	}
	w.must(w.cloud.PubSub.Publish(w.Context(), topic(name), messages...))
}

// patience is how long anything may take on a busy machine.
const patience = 2 * time.Minute

func (w *world) await(what string, happened func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("gave up waiting for " + what)
		}
	}
}

func (w *world) awaitAcks() {
	w.Helper()
	w.await("every ack", func() bool { return w.sub.Stats().Unacked == 0 })
}

// failAppends gives each of the next appends of rows the next of these faults, and returns how many have been given.
func (w *world) failAppends(faults ...warehouse.Fault) (given func() int) {
	var count atomic.Int64
	w.bq.OnAppend(func(a warehouse.Append) warehouse.Fault {
		if a.Table == table {
			if n := int(count.Add(1)); n <= len(faults) {
				return faults[n-1]
			}
		}
		return warehouse.Fault{}
	})
	return func() int { return min(int(count.Load()), len(faults)) }
}

type row struct {
	User  string
	Day   string
	Items []struct {
		ID   string
		N    int
		Note *string
	}
}

type letter struct {
	Cause, Reason string
	Data          []byte
	MessageID     string `json:"message_id"`
	Attributes    map[string]string
}

func read[Row row | letter](w *world, name string) []Row {
	w.Helper()
	raw := w.bq.Rows(name)
	rows := make([]Row, len(raw))
	for i := range raw {
		w.must(json.Unmarshal(raw[i], &rows[i]))
	}
	return rows
}

func (w *world) rows() []row       { w.Helper(); return read[row](w, table) }
func (w *world) letters() []letter { w.Helper(); return read[letter](w, deadTable) }

// numbers are those of a table's events, sorted.
func (w *world) numbers(name string) (all []int) {
	w.Helper()
	for _, r := range read[row](w, name) {
		for _, item := range r.Items {
			all = append(all, item.N)
		}
	}
	slices.Sort(all)
	return all
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func (w *world) awaitEvents(n int) {
	w.Helper()
	w.await(fmt.Sprint(n, " events in the table"), func() bool { return len(w.numbers(table)) >= n })
}

// wantOnce checks that the table has each of the first n events once, and that there is no dead letter.
func (w *world) wantOnce(n int) {
	w.Helper()
	w.wantNumbers(upTo(n))
	if letters := w.letters(); len(letters) > 0 {
		w.Errorf("%d dead letters, the first for: %s", len(letters), letters[0].Reason)
	}
}

func (w *world) wantNumbers(want []int) {
	w.Helper()
	if got := w.numbers(table); !slices.Equal(got, want) {
		w.Errorf("the table has %d events, want %d: %.300s", len(got), len(want), fmt.Sprint(got))
	}
}

func (w *world) wantRows(want int) {
	w.Helper()
	if got := len(w.rows()); got != want {
		w.Errorf("the table has %d rows, want %d", got, want)
	}
}

func (w *world) wantText(got string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.Errorf("%q is missing from: %s", part, got)
		}
	}
}

func (w *world) wantError(err error, parts ...string) {
	w.Helper()
	if err == nil {
		w.Fatalf("no error, want one with %q", parts)
	}
	w.wantText(err.Error(), parts...)
}

func (w *world) logged() string {
	var text strings.Builder
	for _, entry := range w.logs.All() {
		fmt.Fprintln(&text, entry.Time.Format("05.000"), entry.Level, entry.Message, entry.ContextMap())
	}
	return text.String()
}
