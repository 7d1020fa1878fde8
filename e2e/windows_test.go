package e2e

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func publishedAt(day string) *timestamppb.Timestamp {
	t, _ := time.Parse(time.DateOnly, day)
	return timestamppb.New(t.Add(13 * time.Hour))
}

func TestTimeRulesCloseAWindowAndNoSooner(t *testing.T) {
	t.Parallel()
	const length = 700 * time.Millisecond
	for name, c := range map[string]struct{ window, day string }{
		"grace":   {"{grace: 700ms}", pastDay},
		"idle":    {"{idle: 700ms}", openDay},
		"max_age": {"{max_age: 700ms}", openDay},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual(c.window))
			w.await("the stream", func() bool { return w.sub.Stats().OpenStreams > 0 })
			began := time.Now()
			w.publish(eventOn(c.day, 0, "ann"), eventOn(c.day, 1, "ann"))
			d.settle(2)
			if time.Since(began) < length {
				t.Errorf("the window closed after %s", time.Since(began))
			}
			w.wantOnce(2)
			w.wantRows(1)
		})
	}
}

func TestGraceWaitsForTheDayToEnd(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual("{grace: 100ms}"))
	w.publish(eventOn(openDay, 1, "ann"), event(0, "ann"))
	w.await("the day that has ended", func() bool { return d.status().Written > 0 })
	w.wantOnce(1)
	if s := d.status(); s.Held != 1 || s.OpenWindows != 1 {
		t.Errorf("%d events are held in %d windows, want the open day's", s.Held, s.OpenWindows)
	}
	w.wantText(w.logged(), "the first row is due", "projects/acme/subscriptions/events", table)
}

func TestMaxAgeClosesAWindowThatIsNeverIdle(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual("{idle: 1h, max_age: 300ms}"))
	sent := 0
	w.await("a row", func() bool {
		w.publish(eventOn(openDay, sent, "ann"))
		sent++
		return len(w.rows()) > 0
	})
	d.settle(sent)
	w.wantOnce(sent)
}

func TestMaxEventsCutsFullRowsAndHoldsTheRest(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual("{max_events: 10}"))
	w.publish(events(0, 25, 1)...)
	w.await("two rows", func() bool { return d.status().Rows == 2 && d.status().Held == 5 })
	d.flush(25)
	w.wantOnce(25)
	w.wantRows(3)
}

// An entity's events are further apart than grace, but the backlog shows that more may be behind them.
func TestASlowBacklogStillGivesOneRowPerEntityAndDay(t *testing.T) {
	w := newSerialWorld(t)
	d := w.start(usual("{grace: 2s}"))
	w.await("the stream", func() bool { return w.sub.Stats().OpenStreams > 0 })
	const count, users = 70, 60
	for _, body := range events(0, count, users) {
		w.must(w.cloud.PubSub.Publish(t.Context(), topic("events"), &pubsubpb.PubsubMessage{Data: []byte(body), PublishTime: publishedAt(pastDay)}))
		time.Sleep(50 * time.Millisecond)
	}
	d.settle(count)
	w.wantOnce(count)
	w.wantRows(users)
}

func TestLiveTrafficDoesNotKeepOtherWindowsOpen(t *testing.T) {
	w := newWorld(t)
	w.start(usual("{grace: 500ms}"))
	w.publish(event(0, "quiet"))
	sent := 1
	w.await("the quiet user's row", func() bool {
		w.publish(eventOn(openDay, sent, "busy"))
		sent++
		return len(w.rows()) > 0
	})
	w.wantOnce(1)
}

func TestLateEventsRepeatsAndReusedIDsAcrossARestart(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(held))
	w.publish(event(0, "ann"), event(1, "ann"), event(1, "ann"))
	d.flush(3)
	w.publish(event(2, "ann"))
	d.awaitReceived(4)
	w.awaitAcks()
	d.stop()
	w.wantOnce(2)

	d = w.start(usual(held))
	w.publish(event(0, "ann"), event(2, "ann"), event(3, "ann"), edit(event(1, "ann"), `"n":1`, `"n":77`))
	if totals := d.flush(8); totals.Duplicates != 3 || totals.Dead != 1 {
		t.Errorf("totals are %+v, want 3 duplicates and 1 dead", totals)
	}
	w.wantNumbers(upTo(4))
	w.wantRows(2)
	reused := w.letters()[0]
	w.wantText(reused.Cause+string(reused.Data), "reused_id", "77")
}

func TestRedeliveriesAreDuplicatesWithoutAnID(t *testing.T) {
	w := newWorld(t)
	w.sub.LoseAcks(true)
	d := w.start(edit(usual(quick), "    id: id\n", ""))
	w.publish(event(0, "ann")+event(1, "ann"), "not json")
	w.await("the first writes", func() bool { return d.status().Written == 2 && d.status().Dead == 1 })
	w.sub.ExpireLeases()
	d.awaitReceived(6)
	w.sub.LoseAcks(false)
	w.sub.ExpireLeases()
	d.settle(6)
	w.wantNumbers(upTo(2))
	if letters := w.letters(); len(letters) != 1 {
		t.Errorf("%d dead letters, want 1", len(letters))
	}
}
