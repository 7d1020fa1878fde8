package e2e

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"nestd/internal/daemon"
	"nestd/internal/local/warehouse"
)

func (w *world) drainer() daemon.Drain {
	return daemon.Drain{State: w.state, Endpoints: w.endpoints(), Log: w.log}
}

func (w *world) drain() []daemon.Drained {
	w.Helper()
	done, err := w.drainer().Run(w.Context())
	w.must(err)
	return done
}

func TestDrainWritesOpenWindowsAndAnUnconfirmedBatchAndPullsNothing(t *testing.T) {
	w := newWorld(t)
	given := w.failAppends(warehouse.Fault{Action: warehouse.CommitSilently})
	d := w.start(usual("{max_events: 5}"))
	w.publish(events(0, 8, 1)...)
	w.await("the append", func() bool { return given() == 1 })
	w.awaitAcks()
	_, err := w.drainer().Run(t.Context())
	w.wantError(err, "another nestd")
	d.stop()

	w.publish(event(8, "ann"))
	if done := w.drain(); len(done) != 1 || done[0].Written != 8 || w.sub.Stats().Undelivered != 1 {
		t.Errorf("drained %+v, and the subscription has %+v", done, w.sub.Stats())
	}
	if done := w.drain(); done[0].Written != 0 {
		t.Errorf("a second drain gave %+v", done)
	}
	w.wantOnce(8)
}

func TestAnInterruptedDrainSaysSoAndKeepsTheEvents(t *testing.T) {
	w := newWorld(t)
	w.stopHoldingTen()
	w.bq.Down()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := w.drainer().Run(ctx)
	w.wantError(err, "10 events are still held")
	w.bq.Up()
	w.drain()
	w.wantOnce(10)
}

func TestDrainIntoAnotherTable(t *testing.T) {
	w := newWorld(t)
	w.stopHoldingTen()
	drain := w.drainer()
	drain.Table = "rescued"
	_, err := drain.Run(t.Context())
	w.must(err)
	if !slices.Equal(w.numbers("acme.data.rescued"), upTo(10)) {
		t.Errorf("the other table has %v", w.numbers("acme.data.rescued"))
	}
	w.wantRows(0)
}

// snapshot copies the state of a daemon that is running, as a disk's snapshot would.
func (w *world) snapshot() string {
	w.Helper()
	dir := w.TempDir()
	w.must(os.CopyFS(dir, os.DirFS(w.state)))
	return dir
}

func TestWhatWasAckedIsOnTheDisk(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(held))
	w.publish(events(0, 100, 7)...)
	w.awaitAcks()
	w.state = w.snapshot()
	d.stop()
	w.drain()
	w.wantOnce(100)
}

// The stream goes on after the snapshot, so the restored state's offsets are stale.
func TestARestoredSnapshotLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sealed bool }{"open windows": {}, "an unconfirmed batch": {true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual("{max_events: 5}"))
			w.publish(events(0, 5, 1)...)
			d.settle(5)
			w.publish(events(5, 8, 1)...)
			if c.sealed {
				w.bq.OnAppend(func(warehouse.Append) warehouse.Fault { return warehouse.Fault{Action: warehouse.Fail} })
				w.publish(events(8, 10, 1)...)
				d.awaitProblem("writing rows")
			}
			w.awaitAcks()
			snapshot := w.snapshot()
			w.bq.OnAppend(nil)
			w.publish(events(8, 30, 1)...)
			w.awaitAcks()
			d.flush(30)
			d.stop()

			w.state = snapshot
			d = w.start(usual(quick))
			w.publish(events(30, 50, 1)...)
			d.settle(28)
			if got := slices.Compact(w.numbers(table)); !slices.Equal(got, upTo(50)) {
				t.Errorf("the table has %v", got)
			}
		})
	}
}
