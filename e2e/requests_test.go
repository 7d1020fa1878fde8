package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"nestd/internal/control"
	"nestd/internal/daemon"
	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/window"
)

func (w *world) client() daemon.Client {
	return daemon.Client{State: w.state, Pipeline: "events", Timeout: patience, Endpoints: w.endpoints(), Log: w.log}
}

func (r *replica) forgetUser(user string) *control.Forget {
	return &control.Forget{Subject: control.Subject(r.status().Config), Entities: []proto.Entity{{&user}}}
}

// stateHas reports whether any file or object of the state contains a text.
func (w *world) stateHas(text string) (found bool) {
	w.Helper()
	for _, content := range w.cloud.Bucket.Contents() {
		found = found || bytes.Contains(content, []byte(text))
	}
	_ = filepath.WalkDir(w.state, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // directories, and files that have just gone, have none
		found = found || bytes.Contains(content, []byte(text))
		return nil
	})
	return found
}

// holdForErasure has a daemon write events 0 and 1 and a dead letter, and hold events 2 and 3. The even ones are of "the-secret".
func (w *world) holdForErasure() *replica {
	w.Helper()
	r := w.start(usual(heldBriefly))
	w.publish(event(0, "the-secret"), event(1, "other"), `{"user":"the-secret"}`)
	w.awaitEvents(2)
	w.publish(eventOn(openDay, 2, "the-secret"), eventOn(openDay, 3, "other"))
	w.awaitAcks()
	w.await("the batch to be confirmed", func() bool { return r.status().Written == 2 })
	return r
}

func TestForgetAndFlushReachTheState(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"running", "stopped", "bucket"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if name == "bucket" {
				w.inBucket()
			}
			r := w.holdForErasure()
			forget := r.forgetUser("the-secret")
			if name == "stopped" {
				r.stop()
			}
			for _, dryRun := range []bool{true, false} {
				forget.DryRun = dryRun
				erased, err := w.client().Forget(t.Context(), forget)
				w.must(err)
				if left := w.stateHas("the-secret"); erased != (window.Holdings{Events: 1, IDs: 1}) || left != dryRun {
					t.Errorf("dry run %t: erased %+v; the state has the entity: %t", dryRun, erased, left)
				}
			}
			flushed, err := w.client().Flush(t.Context())
			w.must(err)
			if len(flushed) != 1 || flushed[0].Totals.Written != 1 {
				t.Errorf("flushed %+v, want one event", flushed)
			}
			w.wantNumbers([]int{0, 1, 3})
			if name != "stopped" {
				w.publish(event(4, "other"))
				w.awaitEvents(4)
			}
		})
	}
}

func TestForgetRefusesAnotherConfig(t *testing.T) {
	w := newWorld(t)
	r := w.holdForErasure()
	forget := r.forgetUser("the-secret")
	forget.Subject = edit(forget.Subject, "STRING", "INT64")
	_, err := w.client().Forget(t.Context(), forget)
	w.wantError(err, "give the config that nestd runs with")
	if held := r.status().Held; held != 2 {
		t.Errorf("%d events are held, want 2", held)
	}
}

func TestFlushGivesUpWhileBigQueryIsDown(t *testing.T) {
	w := newWorld(t)
	r := w.holdForErasure()
	w.bq.OnAppend(func(warehouse.Append) warehouse.Fault { return warehouse.Fault{Action: warehouse.BreakBeforeCommit} })
	client := w.client()
	client.Timeout = 100 * time.Millisecond
	_, err := client.Flush(t.Context())
	w.wantError(err, "not done after 100ms")
	r.stop()
}

func TestFlushCommand(t *testing.T) {
	w := newWorld(t)
	w.holdForErasure()
	p := w.command("flush", "--config", w.config)
	w.must(p.Run())
	w.wantText(p.stdout.String(), "events: 2 written + 0 duplicates + 0 dead; 2 rows in "+table)
	w.wantNumbers(upTo(4))
}
