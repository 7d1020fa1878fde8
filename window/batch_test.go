package window

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func (h *harness) sealAll(writer int) *Batch {
	return h.seal(h.Rows, Watermark{Now: h.now, Flush: true}, writer)
}

func TestSealedBatchOutlastsPowerCutAndNewRules(t *testing.T) {
	rules := defaultRules()
	rules.MaxEvents = 2
	h := newHarness(t, testOptions(), rules)
	h.add("a:1", "a:1", "a:2", "a:2=other", "a:3", "a:4", "a:5")
	sealed := h.seal(h.Rows, h.watermark(), 3)
	rows, position := spell(sealed), sealed.Position
	h.same(rows, "a:1,2", "a:3,4")
	h.add("a:6", "a:1")
	h.check(h.Sync())

	h.rules.MaxEvents = 0
	h.crash()
	saved := h.Rows.Recovered()
	if len(saved) != 1 || saved[0].Position != position {
		t.Fatalf("saved %+v, want one batch at %+v", saved, position)
	}
	h.same(spell(saved[0]), rows...)
	if b := h.sealAll(0); b != nil {
		t.Fatalf("sealed %v while its duplicates could not be told", spell(b))
	}
	h.confirm(h.Rows, saved[0])
	h.add("a:4")
	h.same(h.flush(), "a:5,6")
	h.same(h.letters(), "a/2=other()")
}

func TestPlaceOutlastsPowerCut(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1")
	b, err := h.Rows.Seal(Watermark{Now: h.now, Flush: true}, Position{Writer: 2}, 0)
	h.check(err)
	at := Position{Writer: 2, Table: "table", Stream: "stream", Offset: 9}
	h.check(h.Rows.Place(b, at))
	h.crash()
	if recovered := h.Rows.Recovered(); len(recovered) != 1 || recovered[0].Position != at {
		t.Errorf("recovered %+v, want one batch at %+v", recovered, at)
	}
}

func TestArrivalsBetweenSealAndConfirmStay(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add(series("old%d:1", 2000)...)
	b := h.sealAll(0)
	h.add(series("new%d:1", 500)...)
	h.add(series("old%d:2", 500)...)
	h.confirm(h.Rows, b)
	if rows := h.flush(); len(rows) != 1000 || countEvents(rows) != 1000 {
		t.Errorf("%d rows of %d events are left, want 1000 of each", len(rows), countEvents(rows))
	}
}

// Long runs of windows are deleted as ranges. A timer whose window is gone must not hide an open one among them.
func TestRangeDeletionSparesOpenWindows(t *testing.T) {
	rules := defaultRules()
	rules.MaxEvents, rules.MaxAge = 2, time.Hour
	h := newHarness(t, testOptions(), rules)
	keys := series("k%d", 1500)
	slices.SortFunc(keys, func(a, b string) int { return compareIDs(newWindowID(0, []byte(a)), newWindowID(0, []byte(b))) })
	open, gone := keys[700], keys[701]
	var events []string
	for _, key := range slices.Delete(keys, 700, 701) {
		events = append(events, key+":1")
	}
	h.add(append(events, gone+":2")...)
	h.expect(gone + ":1,2")
	h.wait(30 * time.Minute)
	h.add(open + ":1")
	h.wait(30 * time.Minute)
	if rows := h.write(h.Rows, h.watermark()); len(rows) != 1498 {
		t.Fatalf("%d rows were due, want 1498", len(rows))
	}
	h.expectAfter(30*time.Minute, open+":1")
}

func TestRejectRemovesNamedEventsAndCutsRows(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:bad", "a:1", "a:bad", "a:2", "a:worse", "a:3", "a:4")
	b := h.sealAll(0)
	bad := func(event int) RejectedEvent {
		return RejectedEvent{EventIndex{0, event}, textLetter(b.Rows[0].Key, b.Rows[0].Events[event], "no")}
	}
	_, err := h.Rows.Reject(h.now, b, Rejection{Events: []RejectedEvent{bad(0), bad(3)}, Cuts: []EventIndex{{0, 5}}})
	h.check(err)
	h.expect("a:1,2,3")
	h.same(h.letters(), "a/bad(no)", "a/worse(no)")
	h.add("a:bad=corrected")
	h.same(h.flush(), "a:4,bad=corrected")
}

func TestReceiptsComeBackOnceWritten(t *testing.T) {
	h := newHarness(t, Options{Budget: 1 << 30, Memory: 8 << 20}, defaultRules())
	in := Arrivals{DeadLetters: []DeadLetter{{ID: 1, Row: []byte("letter"), Receipt: 4}}}
	for i, text := range []string{"a:1", "a:1", "a:1=other"} {
		e := event(0, text)
		e.Receipt = uint64(i + 1)
		in.Events = append(in.Events, e)
	}
	h.check(h.Add(h.now, in))
	if got := h.confirm(h.Rows, h.sealAll(0)); !slices.Equal(got, []uint64{1, 2}) {
		t.Errorf("the row gave receipts %v, want those of the event and its duplicate", got)
	}
	if got := h.confirm(h.DeadLetters, h.seal(h.DeadLetters, h.watermark(), 0)); !slices.Equal(slices.Sorted(slices.Values(got)), []uint64{3, 4}) {
		t.Errorf("the letters gave receipts %v, want 3 and 4", got)
	}
}

func TestARejectedEventsDuplicateWaitsForItsDeadLetter(t *testing.T) {
	h := newHarness(t, Options{Budget: 1 << 30, Memory: 8 << 20}, defaultRules())
	first, again := event(0, "a:bad"), event(0, "a:bad")
	first.Receipt, again.Receipt = 1, 2
	h.check(h.Add(h.now, Arrivals{Events: []Event{first, again}}))
	b := h.sealAll(0)
	early, err := h.Rows.Reject(h.now, b, Rejection{Events: []RejectedEvent{{EventIndex{0, 0}, textLetter(first.Key, first.Body, "no")}}})
	h.check(err)
	late := h.confirm(h.DeadLetters, h.seal(h.DeadLetters, h.watermark(), 0))
	if stats := h.Stats(); len(early) > 0 || len(late) != 2 || stats.Dead != 1 || stats.Duplicates != 1 || stats.Received != 2 {
		t.Errorf("receipts %v came before the letter was written and %v after; totals %+v", early, late, stats.Totals)
	}
}

func TestBatchesInFlightAreBounded(t *testing.T) {
	options := testOptions()
	options.Memory, options.BatchBytes = 1<<20, 100_000
	h := newHarness(t, options, defaultRules())
	h.add(series("k%d:"+strings.Repeat("x", 1000), 1000)...)
	var batches []*Batch
	for b := h.sealAll(0); b != nil; b = h.sealAll(len(batches)) {
		batches = append(batches, b)
	}
	if len(batches) < 2 || len(batches) > 6 { // half the memory, and the batch that crosses it
		t.Errorf("%d batches of 100 kB are in flight with 1 MiB of memory", len(batches))
	}
	for _, b := range batches {
		h.confirm(h.Rows, b)
	}
	h.writeAll()
}

func TestWrittenRisesWithinAWindow(t *testing.T) {
	rules := defaultRules()
	rules.MaxEvents = 1
	h := newHarness(t, testOptions(), rules)
	written := func(b *Batch) (times []int64) {
		for _, row := range b.Rows {
			times = append(times, row.Written-midnight.UnixMicro())
		}
		return times
	}
	h.add("a:1", "a:2")
	h.sealAll(0)
	h.now = h.now.Add(-time.Hour)
	h.crash()
	recovered := h.Rows.Recovered()[0]
	got := written(recovered)
	h.confirm(h.Rows, recovered)
	for _, pause := range []time.Duration{0, 2 * time.Hour} {
		h.wait(pause)
		h.add(fmt.Sprint("a:", pause))
		b := h.sealAll(0)
		got = append(got, written(b)...)
		h.confirm(h.Rows, b)
	}
	if want := []int64{0, 1, 2, time.Hour.Microseconds()}; !slices.Equal(got, want) {
		t.Errorf("rows were written at %v, want %v", got, want)
	}
}

func TestSealHonoursMaxRows(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "b:1", "c:1")
	b, err := h.Rows.Seal(Watermark{Now: h.now, Flush: true}, Position{}, 2)
	h.check(err)
	if len(b.Rows) != 2 || !b.Behind {
		t.Errorf("sealed %v, behind: %t; want two rows of three", spell(b), b.Behind)
	}
	h.confirm(h.Rows, b)
	h.writeAll()
}
