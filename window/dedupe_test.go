package window

import (
	"fmt"
	"testing"
	"time"
)

func TestIDsAreRemembered(t *testing.T) {
	// Ids are packed, or kept one by one for a window with many of them or with many rows.
	for _, size := range []struct{ rows, events int }{{1, 3}, {1, 2 * maxPackedIDs}, {2 * maxPackedRecords, 2}} {
		t.Run(fmt.Sprintf("%d rows of %d", size.rows, size.events), func(t *testing.T) {
			h := newHarness(t, testOptions(), defaultRules())
			events := series("a:%d", size.rows*size.events)
			for row := range size.rows {
				h.add(events[row*size.events:][:size.events]...)
				h.flush()
			}
			h.wait(day)
			h.restart()
			h.add(events...)
			h.add("a:new", "a:0=other", "b:0")
			h.addOn(1, "a:1")
			h.same(h.flush(), "a:1", "a:new", "b:0")
			h.same(h.letters(), "a/0=other()")
			if got := h.Stats().Duplicates; got != int64(len(events)) {
				t.Errorf("%d duplicates, want %d", got, len(events))
			}

			h.wait(time.Second)
			h.add(events...)
			h.add("a:new")
			if got := countEvents(h.flush()); got != len(events) {
				t.Errorf("%d events are new again after a day, want %d", got, len(events))
			}
		})
	}
}

func TestTimeSpentStoppedDoesNotAgeIDs(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1")
	h.flush()
	h.now = h.now.Add(30 * day)
	h.restart()
	h.wait(time.Hour)
	h.add("a:1")
	h.same(h.flush())
}

func TestDuplicateIsJudgedAsOfItsArrival(t *testing.T) {
	rules := defaultRules()
	rules.Remember = time.Hour
	h := newHarness(t, testOptions(), rules)
	h.add("a:1")
	h.flush()
	h.wait(time.Minute)
	h.add("a:1", "a:2")
	for range 23 {
		h.wait(time.Hour)
		h.expect()
	}
	h.restart()
	h.wait(5 * day) // BigQuery is down
	h.expect("a:2")
}

func TestOldIDsGiveBackTheirSpace(t *testing.T) {
	rules := defaultRules()
	rules.Remember, rules.MaxAge = time.Hour, 30*time.Minute
	h := newHarness(t, testOptions(), rules)
	var early int64
	for round := range 100 { // something is always held
		h.add(series(fmt.Sprintf("k%d-%%d:1", round), 50)...)
		if h.wait(10 * time.Minute) {
			t.Fatal("forgot early")
		}
		h.write(h.Rows, h.watermark())
		if round < 20 {
			early = max(early, h.Stats().Live)
		}
	}
	if live := h.Stats().Live; live > early*3/2 {
		t.Errorf("%d bytes are live, after at most %d in the first hours", live, early)
	}
	h.flush()
	h.wait(2 * time.Hour)
	if h.Stats().Live != 0 {
		t.Errorf("%d bytes are live with nothing held or remembered", h.Stats().Live)
	}
}

func TestIDsAreForgottenEarlyForSpace(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	const budget = 400_000
	h.SetBudget(budget)
	forgotEarly := false
	for round := range 20 {
		h.add(series(fmt.Sprintf("k%d:%%d", round), 1000)...)
		h.flush()
		forgotEarly = h.wait(time.Second) || forgotEarly
	}
	if live := h.Stats().Live; !forgotEarly || live > int64(idShares[rowPartition]*budget) {
		t.Errorf("forgot early: %t, with %d bytes of ids", forgotEarly, live)
	}
	h.add("k0:0", "k19:0")
	h.same(h.flush(), "k0:0")
}

func TestClearingOneDedupeIndexLeavesTheOther(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	arrive := func() {
		h.check(h.Add(h.now, Arrivals{Events: []Event{event(0, "a:1")}, DeadLetters: []DeadLetter{{ID: 1, Row: []byte("letter")}}}))
	}
	arrive()
	h.same(append(h.flush(), h.letters()...), "a:1", "letter")
	h.check(h.Rows.ClearDedupeIndex(map[string][]byte{"table": []byte("second")}))
	h.restart()
	arrive()
	h.same(append(h.flush(), h.letters()...), "a:1")
	if note, err := h.Metadata("table"); string(note) != "second" {
		t.Errorf("the note is %q, %v", note, err)
	}
}

func TestARedeliveredFloodOfLettersIsWrittenOnce(t *testing.T) {
	for _, perGroup := range []uint64{1, 1000, 3 * maxPackedIDs} {
		h := newHarness(t, testOptions(), defaultRules())
		arrive := func(from, to uint64) int {
			var in Arrivals
			for id := from; id < to; id++ {
				in.DeadLetters = append(in.DeadLetters, DeadLetter{ID: id, Group: id / perGroup, Row: []byte("letter")})
			}
			h.check(h.Add(h.now, in))
			return len(h.letters())
		}
		first := arrive(0, 2500)
		h.restart()
		if second := arrive(1200, 4000); first != 2500 || second != 1500 {
			t.Errorf("with %d in a group, %d letters were written and then %d", perGroup, first, second)
		}
	}
}

func TestBatchModeKeepsWindowsOpenAndIDsForGood(t *testing.T) {
	rules := defaultRules()
	rules.Batch = true
	h := newHarness(t, testOptions(), rules)
	h.SetBudget(400_000)
	for round := range 30 {
		h.add(series(fmt.Sprintf("k%d:%%d", round), 1000)...)
		h.flush()
		h.wait(day)
	}
	h.add("k0:0", "k0:new")
	h.wait(100 * day)
	h.expect()
	h.now = midnight
	h.expect()
	h.same(h.flush(), "k0:new")
}
