package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/internal/daemon"
)

func withNote(pipelines string) string { return edit(pipelines, "n: INT64", "note: STRING, n: INT64") }

func noted(id int) string { return edit(event(id, "u0"), "}", `,"note":"new"}`) }

func TestNewWindowSettingsApplyToOpenWindows(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(usual(held))
		w.publish(events(0, 10, 2)...)
		d.awaitReceived(10)
		d.reload(usual(quick))
		d.settle(10)
		w.wantOnce(10)
		w.wantRows(2)
	})
}

func TestAConfigMapsSwapOfLinksIsSeen(t *testing.T) {
	w := newWorld(t)
	dir := filepath.Dir(w.config)
	mount := func(version, pipelines string) {
		w.must(os.Mkdir(filepath.Join(dir, version), 0o700))
		w.must(os.WriteFile(filepath.Join(dir, version, "nestd.yaml"), w.configText(pipelines), 0o600))
		w.must(os.Symlink(version, filepath.Join(dir, "..new")))
		w.must(os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
	}
	mount("v1", usual(held))
	w.must(os.Symlink("..data/nestd.yaml", w.config))
	d, err := w.launch(w.config, daemon.Tuning{})
	w.must(err)
	w.publish(events(0, 10, 2)...)
	mount("v2", usual(quick))
	d.settle(10)
	w.wantOnce(10)
}

func TestHangupReloadsAFileThatHasNotChanged(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(held))
	if refusal := d.afterChange(func() { d.hangup <- syscall.SIGHUP }); refusal != "" {
		t.Error(refusal)
	}
}

func TestARefusedConfigLeavesTheOldOneRunning(t *testing.T) {
	t.Parallel()
	type refused struct{ pipelines, want string }
	cases := map[string]refused{
		"not YAML":                  {"  events: [", "nestd.yaml:"},
		"unknown key":               {usual(quick, "windw: {}"), "windw"},
		"retyped":                   {edit(usual(quick), "n: INT64", "n: STRING"), "items.n"},
		"the table has it as INT64": {usual(quick, "latest: {theirs: STRING}"), "column theirs is INT64"},
		"good for only one":         {pipeline("other", quick) + regroupings["key"], "nestd drain"},
	}
	for name, changed := range regroupings {
		cases[name] = refused{changed, "nestd drain"}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.createTable("events", `[{"name":"theirs","type":"INTEGER"}]`)
			d := w.start(usual(held))
			w.publish(events(0, 10, 2)...)
			w.awaitAcks()
			w.wantText(d.afterChange(func() { w.writeConfig(c.pipelines) }), c.want)
			w.wantText(w.logged(), "the old one stays in force")
			w.publish(events(10, 20, 2)...)
			w.awaitAcks()
			if len(d.Status().Pipelines) != 1 || d.status().Held != 20 {
				t.Errorf("something of the new config is in force: %+v", d.Status())
			}
			d.reload(usual(quick))
			d.settle(20)
			w.wantOnce(20)
			w.wantRows(2)
		})
	}
}

func TestAConfigFileThatCannotBeReadIsNoRefusedChange(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(held))
	w.must(os.Remove(w.config))
	w.await("the warning", func() bool { return w.logs.FilterMessageSnippet("cannot read the config").Len() > 0 })
	if reload := d.Status().Reload; !reload.At.IsZero() {
		w.Errorf("a failed read counts as a change: %+v", reload)
	}
	d.reload(usual(quick))
}

func TestAnAddedColumnAndArrayReachOpenWindowsTheTableAndItsViews(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(usual(held))
		w.publish(event(0, "u0"))
		d.awaitReceived(1)
		d.reload(withNote(usual(held, "  costs:", "    fields: {price: INT64}")))
		w.publish(edit(edit(noted(1), "}", `,"price":5}`), "12:00", "13:00"), event(0, "u0"))
		d.flush(3)
		w.wantOnce(2)
		w.wantRows(1)
		var got struct {
			Items []struct{ Note string }
			Costs []struct{ Price int }
		}
		w.must(json.Unmarshal(w.bq.Rows(table)[0], &got))
		if len(got.Costs) != 2 || got.Costs[0].Price != 0 || got.Costs[1].Price != 5 || got.Items[0].Note != "" || got.Items[1].Note != "new" {
			w.Errorf("the arrays are not aligned: %+v", got)
		}
		w.await("the views", func() bool {
			flat, daily := w.bq.Table(table+"_flat"), w.bq.Table(table+"_daily")
			return flat != nil && daily != nil && strings.Contains(flat.View.Query, "price") && strings.Contains(daily.View.Query, "costs")
		})
	})
}

func TestARemovedColumnKeepsTheValuesThatAreHeld(t *testing.T) {
	w := newWorld(t)
	d := w.start(withNote(usual(held)))
	w.publish(noted(0))
	d.awaitReceived(1)
	d.reload(usual(quick))
	d.settle(1)
	w.wantOnce(1)
	w.wantText(string(w.bq.Rows(table)[0]), `"new"`)
}

func TestPipelinesAreAddedAndRemovedWhileAnotherRuns(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(held))
	w.publish(events(0, 10, 2)...)
	d.reload(usual(held) + pipeline("other", quick)) // its subscription is not there yet, which must not end the daemon
	w.await("its problem", func() bool { return len(d.Status().Pipelines[1].Problems) > 0 })
	other := w.subscribe(&pubsubpb.Subscription{Name: "other"})
	w.publishTo("other", events(0, 5, 2)...)
	w.await("the other table", func() bool { return d.Status().Pipelines[1].Written == 5 })
	d.reload(usual(held))
	w.await("its stream to end", func() bool { return other.Stats().OpenStreams == 0 })
	d.flush(10)
	w.wantOnce(10)
	w.wantRows(2)
}

func TestWithNothingHeldTheTableAndSubscriptionCanChange(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(usual(quick))
		w.publish(events(0, 10, 2)...)
		d.settle(10)
		w.subscribe(&pubsubpb.Subscription{Name: "other"})
		d.reload(edit(pipeline("other", quick), "other:", "events:"))
		w.publishTo("other", events(0, 10, 2)...)
		w.await("the same events in the other table", func() bool { return slices.Equal(w.numbers("acme.data.other"), upTo(10)) })
		w.wantOnce(10)
	})
}

func TestReplicasOnOldAndNewConfigsOverlap(t *testing.T) {
	w := newWorld(t).stateless()
	hasNote := func(name string) bool {
		definition, _ := json.Marshal(w.bq.Table(name))
		return strings.Contains(string(definition), "note")
	}
	newer := w.start(withNote(usual(quick)))
	w.await("the new column", func() bool { return hasNote(table) && hasNote(table+"_flat") })
	w.config += ".old"
	older := w.start(usual(quick))
	older.awaitProblem("more columns")
	sent := 0
	w.await("both to write", func() bool {
		w.publish(noted(sent))
		sent++
		return older.status().Written > 0 && newer.status().Written > 0
	})
	older.stop()
	w.sub.ExpireLeases()
	w.awaitAcks()
	if got := slices.Compact(w.numbers(table)); !slices.Equal(got, upTo(sent)) {
		t.Errorf("the table has %d of %d events", len(got), sent)
	}
	if !hasNote(table) || !hasNote(table+"_flat") {
		t.Errorf("after the old replica, the table has the column: %t; the view: %t", hasNote(table), hasNote(table+"_flat"))
	}

	w.config = strings.TrimSuffix(w.config, ".old")
	newer.reload(usual(quick))
	w.await("a reload to take the column out of the view", func() bool { return !hasNote(table + "_flat") })
}
