package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local/warehouse"
)

func TestABadEventIsOneDeadLetterWhileItsNeighboursWait(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(usual(held))
		deep := strings.Repeat("[", 2000) + strings.Repeat("]", 2000)
		bad := map[string]string{ // to the start of "cause: reason"
			`{"id":"x","user":`: "bad_json",
			edit(event(90, "ann"), `"n":90`, `"n":"ninety"`):    "bad_value: n",
			edit(event(91, "ann"), `"id":"e91",`, ""):           "missing_value: id",
			edit(event(92, "ann"), `"n":92`, `"n":1,"n":2`):     "repeated_key: n",
			eventOn("1999-01-01", 93, "ann"):                    "bad_day: ts",
			edit(event(94, "ann"), `"n":94`, `"x":`+deep):       "over_limit",
			strings.Repeat("\xff", 9_900_000) /* near 10 MB */ : "bad_json",
		}
		sent := 0
		for body := range bad {
			w.publish(event(sent, "ann"))
			if body[0] == '{' {
				sent++
				body = event(sent, "ann") + "\n" + body
			}
			w.publish(body)
			sent++
		}
		w.await("the dead letters", func() bool { return d.status().Dead == int64(len(bad)) })
		w.wantRows(0)
		d.flush(sent + len(bad))
		w.wantNumbers(upTo(sent))
		for _, l := range w.letters() {
			want, known := bad[string(l.Data)]
			cause, field, _ := strings.Cut(want, ": ")
			if !known || l.Cause != cause || !strings.Contains(l.Reason, field) {
				w.Errorf("%.80q is dead for %s: %s; want %s", l.Data, l.Cause, l.Reason, want)
			}
		}
	})
}

// reject has BigQuery refuse every row that has an event for which bad is true.
func (w *world) reject(bad func(n int) bool) {
	w.bq.RejectRows(func(name string, raw json.RawMessage) bool {
		var r row
		if name != table || json.Unmarshal(raw, &r) != nil {
			return false
		}
		for _, item := range r.Items {
			if bad(item.N) {
				return true
			}
		}
		return false
	})
}

func TestOnlyTheEventsThatBigQueryRejectsAreDead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ count, users, every, listed int }{
		"one in a large row":    {count: 300, users: 1, every: 299},
		"incomplete row_errors": {count: 200, users: 20, every: 17, listed: 1},
		"a flood":               {count: 2000, users: 500, every: 2, listed: 100},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(w *world) {
				bad := func(n int) bool { return n%c.every == c.every-1 }
				w.reject(bad)
				w.bq.LimitRowErrors(c.listed)
				d := w.start(usual(held))
				w.publish(events(0, c.count, c.users)...)
				d.flush(c.count)
				w.wantNumbers(slices.DeleteFunc(upTo(c.count), bad))
				letters := w.letters()
				if len(letters) != c.count/c.every || slices.ContainsFunc(letters, func(l letter) bool { return l.Cause != "rejected" }) {
					w.Errorf("%d dead letters, want %d rejected ones", len(letters), c.count/c.every)
				}
				const writers = 32 + 4 // of rows, and of dead letters
				if created := w.bq.Stats().StreamsCreated; created > writers {
					w.Errorf("rejected rows cost %d streams", created)
				}
			})
		})
	}
}

func TestARejectedEventCanBeSentAgain(t *testing.T) {
	w := newWorld(t)
	w.reject(func(int) bool { return true })
	d := w.start(usual(quick))
	w.publish(event(0, "ann"))
	d.settle(1)
	w.bq.RejectRows(nil)
	w.publish(string(w.letters()[0].Data))
	d.settle(2)
	w.wantNumbers(upTo(1))
}

// The first attempt might yet commit, so the rejection of the second does not free its offset.
func TestARejectionAfterAnUnknownOutcomeRepeatsAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	release := make(chan time.Time)
	w.failAppends(warehouse.Fault{Action: warehouse.CommitLate, At: release})
	w.reject(func(n int) bool { return n == 9 })
	d := w.start(usual(held))
	w.publish(events(0, 10, 2)...)
	d.flush(10)
	w.bq.RejectRows(nil)
	close(release)
	w.publish(event(9, "u1"))
	d.flush(11)
	w.wantNumbers(upTo(10))
}

func TestADeadLetterThatBigQueryRejectsIsKept(t *testing.T) {
	w := newWorld(t)
	w.bq.RejectRows(func(name string, _ json.RawMessage) bool { return name == deadTable })
	d := w.start(usual(quick))
	w.publish("not json", event(0, "ann"))
	d.awaitProblem("writing dead letters")
	w.bq.RejectRows(nil)
	d.settle(2)
	if letters := w.letters(); len(letters) != 1 || string(letters[0].Data) != "not json" {
		t.Errorf("the dead letters are %+v", letters)
	}
}

func TestLogsAndStatusHoldNoEventContents(t *testing.T) {
	w := newWorld(t)
	const secret = "hunter2"
	quoting := warehouse.Fault{Action: warehouse.Fail, Err: status.Error(codes.InvalidArgument, "Invalid value: "+secret)}
	w.failAppends(quoting, quoting, quoting)
	w.bq.RejectRows(func(name string, raw json.RawMessage) bool {
		return name == table && bytes.Contains(raw, []byte(`"e1"`))
	})
	d := w.start(usual(quick))
	w.publish(secret, event(0, secret), event(1, secret), edit(event(0, secret), `"n":0`, `"n":5`),
		edit(event(2, "ann"), `"n":2`, `"n":"`+secret+`"`), edit(event(3, "ann"), `"n":3`, `"n":3,"more":"`+secret+`"`))
	d.awaitProblem("writing rows")
	shown := fmt.Sprintf("%+v", d.status())
	d.settle(6)
	d.stop()
	shown += w.logged()
	if strings.Contains(shown, secret) {
		t.Errorf("an event's contents are in: %s", shown)
	}
}
