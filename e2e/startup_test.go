package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local/warehouse"
)

func TestAWrongSetUpEndsTheDaemonWithTheFix(t *testing.T) {
	t.Parallel()
	ordered := func(w *world) {
		w.stateless().sub.Delete()
		w.sub = w.subscribe(&pubsubpb.Subscription{Name: "events", EnableMessageOrdering: true})
	}
	for name, c := range map[string]struct {
		setUp func(*world)
		want  []string
	}{
		"no subscription":     {func(w *world) { w.sub.Delete() }, []string{"subscriptions/events does not exist", "gcloud pubsub subscriptions create"}},
		"subscription denied": {func(w *world) { w.sub.Deny() }, []string{"roles/pubsub.subscriber"}},
		"not served":          {func(w *world) { w.sub.Refuse(status.Error(codes.Unimplemented, "404")) }, []string{"does not serve this call"}},
		"BigQuery denied":     {func(w *world) { w.bq.Deny() }, []string{"roles/bigquery.dataEditor"}},
		"read-only table": {func(w *world) {
			w.createTable("events", `[{"name":"user","type":"STRING"}]`)
			w.bq.Deny(warehouse.TablesUpdateData)
		}, []string{"may not write to", "roles/bigquery.dataEditor"}},
		"another type":      {func(w *world) { w.createTable("events", `[{"name":"user","type":"INTEGER"}]`) }, []string{"column user is INT64", "STRING"}},
		"a required column": {func(w *world) { w.createTable("events", `[{"name":"theirs","type":"STRING","mode":"REQUIRED"}]`) }, []string{"theirs is REQUIRED"}},
		"ordered":           {ordered, []string{"ordering", "state directory"}},
		"ordered, unseen":   {func(w *world) { ordered(w); w.sub.HideSettings() }, []string{"ordering", "state directory"}},
		"state is a file":   {func(w *world) { w.must(os.WriteFile(w.state, nil, 0o600)) }, []string{"set state to a directory"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.setUp(w)
			w.publish(event(0, "ann"))
			w.wantError(w.refusal(usual(quick)), c.want...)
			if s := w.sub.Stats(); s.Acked > 0 {
				t.Errorf("the subscription has %+v", s)
			}
		})
	}
}

func TestASecondDaemonOnADirectoryIsRefused(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(quick))
	w.wantError(w.refusal(usual(quick)), "another nestd", w.state)
	w.publish(event(0, "ann"))
	d.settle(1)
	w.wantOnce(1)
}

// stopHoldingTen leaves the first ten events in open windows.
func (w *world) stopHoldingTen() {
	w.Helper()
	d := w.start(usual(held))
	w.publish(events(0, 10, 3)...)
	w.awaitAcks()
	d.stop()
}

func TestStateThatCannotBeReadIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ files, content, want string }{
		"newer format":     {"FORMAT", "99\n", "run the newer nestd"},
		"garbled format":   {"FORMAT", "\x00", "seek the subscription back"},
		"garbled manifest": {"MANIFEST-*", "not a manifest at all", "seek the subscription back"},
		"no manifest":      {"MANIFEST-*", "", "seek the subscription back"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.stopHoldingTen()
			paths, err := filepath.Glob(filepath.Join(w.state, "events", c.files))
			w.must(err)
			for _, path := range paths {
				w.must(os.Remove(path))
				if c.content != "" {
					w.must(os.WriteFile(path, []byte(c.content), 0o600))
				}
			}
			w.wantError(w.refusal(usual(quick)), c.want)
		})
	}
}

// regroupings are changes that held events cannot follow.
var regroupings = map[string]string{
	"key":      edit(usual(held), "{user: STRING}", "{user: STRING, team: STRING}"),
	"id":       edit(usual(held), "id: id", "id: n"),
	"time":     edit(usual(held), "time: ts", "time: at"),
	"timezone": usual(held, "timezone: Asia/Tokyo"),
	"when":     edit(usual(held), "fields:", "when: {n: '*'}\n        fields:"),
	"table":    edit(usual(held), "data.events", "data.elsewhere"),
	"pipeline": edit(usual(held), "events:", "renamed:"),
}

func TestAChangeThatHeldEventsCannotFollowNeedsADrain(t *testing.T) {
	t.Parallel()
	for name, changed := range regroupings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.stopHoldingTen()
			w.wantError(w.refusal(changed), name, "10 events are held", "nestd drain")
			w.drain()
			w.wantOnce(10)
			d := w.start(changed)
			w.await("the stream", func() bool { return w.sub.Stats().OpenStreams > 0 })
			d.stop()
		})
	}
}
