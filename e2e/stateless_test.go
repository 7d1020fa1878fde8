package e2e

import (
	"strings"
	"testing"
	"time"

	"nestd/internal/daemon"
)

func TestStatelessRenewsLeasesAndAcksOnlyWhatIsWritten(t *testing.T) {
	w := newWorld(t).stateless()
	d := w.startTuned(usual(held), daemon.Tuning{RenewAfter: 100 * time.Millisecond})
	const count = 4000 // their ack ids need several requests
	w.publish(events(0, count, 10)...)
	d.awaitReceived(count)
	w.await("a receipt and two renewals for each message", func() bool { return w.sub.Stats().Extended >= 3*count })
	if s := w.sub.Stats(); s.Acked > 0 || s.Redelivered > 0 {
		t.Errorf("with the windows open, the subscription has %+v", s)
	}
	d.flush(count)
	w.wantOnce(count)
}

func TestStatelessAcksAMessageOnlyWithItsLastEvent(t *testing.T) {
	w := newWorld(t).stateless()
	d := w.start(usual("{grace: 50ms}"))
	w.publish(event(0, "ann")+eventOn(openDay, 1, "ann"), eventOn(openDay, 1, "ann"), event(2, "bob"))
	w.await("the day that has ended", func() bool { return d.status().Written == 2 && w.sub.Stats().Acked > 0 })
	if s := w.sub.Stats(); s.Unacked != 2 {
		t.Errorf("%d messages are unacked, want the one with a held event, and its duplicate", s.Unacked)
	}
	d.flush(4)
	w.wantOnce(3)
}

func TestStatelessStopWritesAndAcks(t *testing.T) {
	w := newSerialWorld(t).stateless()
	d := w.start(usual(held))
	w.publish(events(0, 500, 50)...)
	d.awaitReceived(500)
	d.stop()
	w.wantOnce(500)
	if s := w.sub.Stats(); s.Unacked > 0 {
		t.Errorf("the subscription has %+v", s)
	}
}

// Package ingest checks, on a virtual clock, that such a stop ends within ten seconds.
func TestStatelessStopGivesBackWhatBigQueryDoesNotTake(t *testing.T) {
	for name, outage := range map[string]func(*world){"down": func(w *world) { w.bq.Down() }, "silent": func(w *world) { w.stall() }} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).stateless() // in parallel only with the other outage
			d := w.start(usual(held))
			w.publish(events(0, 100, 10)...)
			d.awaitReceived(100)
			outage(w)
			d.stop()
			if s := w.sub.Stats(); s.Acked > 0 || s.Nacked != 100 {
				t.Errorf("the subscription has %+v", s)
			}
			w.bq.Up()
			w.bq.OnAppend(nil)
			w.start(usual(quick)).settle(100)
			w.wantOnce(100)
		})
	}
}

// unhurried lets a busy machine give back all the messages that were on their way at a stop.
var unhurried = daemon.Tuning{Parting: 30 * time.Second}

// bulky is the usual pipeline with a small budget, and publishBulk gives it three times that.
func bulky(window string) string {
	return edit(usual(window, "budget: 16MiB"), "n: INT64", "n: INT64, note: STRING")
}

func (w *world) publishBulk() (count int) {
	const noteBytes = 50_000
	count = 3 * (16 << 20) / noteBytes
	for _, body := range events(0, count, 100) {
		w.publish(edit(body, "}", `,"note":"`+strings.Repeat("x", noteBytes)+`"}`))
	}
	return count
}

func TestPullingStopsAtTheBudgetAndResumes(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.bq.Down()
		d := w.start(bulky(quick))
		count := w.publishBulk()
		w.await("a pause", func() bool { return d.status().Paused })
		if s := d.status(); s.Held > int64(count)/2 {
			w.Errorf("%d of %d events are held, in %d bytes", s.Held, count, s.Bytes)
		}
		w.bq.Up()
		d.settle(count)
		w.wantOnce(count)
	})
}

func TestWindowsCloseEarlyNearTheBudget(t *testing.T) {
	w := newWorld(t).stateless()
	d := w.start(bulky(held))
	count := w.publishBulk()
	w.await("more than the budget to pass", func() bool { return d.status().Written > int64(count)/2 })
	d.flush(count)
	w.wantOnce(count)
}

func TestAStopGivesBackTheMessagesThatWereOnTheirWay(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.startTuned(withNote(usual(held)), unhurried)
		w.publishBulk()
		d.awaitReceived(1)
		d.stop()
		if s := w.sub.Stats(); s.Unacked != s.Undelivered {
			w.Errorf("%d messages are left to wait out their leases", s.Unacked-s.Undelivered)
		}
	})
}
