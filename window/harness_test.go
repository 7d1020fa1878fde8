package window

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const day = 24 * time.Hour

// midnight starts day 0 of the tests.
var midnight = time.Date(2026, time.May, 1, 0, 0, 0, 0, time.UTC)

func defaultRules() Rules {
	return Rules{
		Grace: 15 * time.Minute, MaxAge: 26 * time.Hour, MaxBytes: 4 << 20, Remember: day,
		DayEnd: func(n int32) time.Time { return midnight.AddDate(0, 0, int(n)+1) },
	}
}

// textComparer is for events that are their own text.
type textComparer struct{}

func (textComparer) Fingerprint(body []byte) uint64              { return xxh3.Hash(body) }
func (textComparer) Repeats(_, body []byte, earlier uint64) bool { return xxh3.Hash(body) == earlier }

func textLetter(key, body []byte, reason string) []DeadLetter {
	row := fmt.Appendf(nil, "%s/%s(%s)", key, body, reason)
	return []DeadLetter{{ID: xxh3.Hash(row), Row: row}}
}

// harness is a store with a clock, whose subscription is read up to the present unless it lags.
type harness struct {
	testing.TB
	*Store
	options Options
	rules   Rules
	now     time.Time
	lag     time.Duration
	quiet   time.Duration
}

func testOptions() Options {
	return Options{Dir: "/state", FS: vfs.NewCrashableMem(), Budget: 1 << 30, Memory: 8 << 20}
}

func newHarness(t testing.TB, options Options, rules Rules) *harness {
	h := &harness{TB: t, options: options, rules: rules, now: midnight}
	h.open()
	t.Cleanup(h.close)
	return h
}

func (h *harness) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *harness) open() {
	h.Helper()
	store, err := Open(h.options)
	h.check(err)
	h.Store = store
	h.configure()
}

func (h *harness) configure() { h.check(h.Configure(h.rules, textComparer{}, nil)) }

func (h *harness) close() {
	if h.Store != nil {
		h.check(h.Close())
	}
	h.Store = nil
}

func (h *harness) restart() {
	h.close()
	h.open()
}

// crash keeps only what was synced.
func (h *harness) crash() {
	h.options.FS = h.options.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
	h.restart()
}

// event reads "key:id" or "key:id=value". The part after the key is the body.
func event(day int32, text string) Event {
	key, body, _ := strings.Cut(text, ":")
	id, _, _ := strings.Cut(body, "=")
	return Event{Key: []byte(key), Day: day, ID: xxh3.HashString(id), Body: []byte(body)}
}

func (h *harness) addOn(day int32, events ...string) {
	h.Helper()
	var in Arrivals
	for _, text := range events {
		in.Events = append(in.Events, event(day, text))
	}
	h.check(h.Add(h.now, in))
}

func (h *harness) add(events ...string) { h.addOn(0, events...) }

// series spells n events by a format with one number.
func series(format string, n int) (events []string) {
	for i := range n {
		events = append(events, fmt.Sprintf(format, i))
	}
	return events
}

func (h *harness) wait(d time.Duration) (forgotEarly bool) {
	h.now = h.now.Add(d)
	forgotEarly, err := h.Advance(d)
	h.check(err)
	return forgotEarly
}

func (h *harness) watermark() Watermark {
	return Watermark{Now: h.now, Published: h.now.Add(-h.lag), Quiet: h.quiet}
}

// seal returns nil if nothing is due.
func (h *harness) seal(p *Partition, m Watermark, writer int) *Batch {
	h.Helper()
	for range 1000 {
		if !p.Due(m) {
			return nil
		}
		b, err := p.Seal(m, Position{Writer: writer, Stream: "stream", Offset: 7}, 0)
		h.check(err)
		if b != nil {
			return b
		}
	}
	h.Fatal("always due, and never a batch")
	return nil
}

// spell gives each row as "key:event,event".
func spell(b *Batch) (rows []string) {
	for _, row := range b.Rows {
		rows = append(rows, fmt.Sprintf("%s:%s", row.Key, bytes.Join(row.Events, []byte(","))))
	}
	return rows
}

func (h *harness) confirm(p *Partition, b *Batch) (receipts []uint64) {
	h.Helper()
	var letters [][]DeadLetter
	for _, c := range b.Conflicts {
		letters = append(letters, textLetter(c.Key, c.Body, ""))
	}
	receipts, err := p.Confirm(h.now, b, letters)
	h.check(err)
	return receipts
}

// write confirms all that is due, and returns its rows sorted.
func (h *harness) write(p *Partition, m Watermark) (rows []string) {
	h.Helper()
	for b := h.seal(p, m, 0); b != nil; b = h.seal(p, m, 0) {
		rows = append(rows, spell(b)...)
		h.confirm(p, b)
	}
	if t := h.Stats().Totals; t.Received != t.Written+t.Duplicates+t.Skipped+t.Dead+t.Held {
		h.Fatalf("the totals do not balance: %+v", t)
	}
	slices.Sort(rows)
	return rows
}

func (h *harness) flush() []string { return h.write(h.Rows, Watermark{Now: h.now, Flush: true}) }

// writeAll flushes, and checks that every event was written.
func (h *harness) writeAll() {
	h.Helper()
	h.flush()
	if t := h.Stats().Totals; t.Written != t.Received {
		h.Fatalf("not all was written: %+v", t)
	}
}

// letters writes the dead letters that are due.
func (h *harness) letters() (letters []string) {
	for _, row := range h.write(h.DeadLetters, h.watermark()) {
		_, letter, _ := strings.Cut(row, ":")
		letters = append(letters, letter)
	}
	slices.Sort(letters)
	return letters
}

func (h *harness) same(got []string, want ...string) {
	h.Helper()
	if !slices.Equal(got, want) {
		h.Fatalf("at %v:\n got %.500s\nwant %.500s", h.now.Sub(midnight), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// expect says which rows are due now.
func (h *harness) expect(rows ...string) {
	h.Helper()
	h.same(h.write(h.Rows, h.watermark()), rows...)
}

// expectAfter says that nothing is due until this long from now, to the second, and then these rows.
func (h *harness) expectAfter(d time.Duration, rows ...string) {
	h.Helper()
	h.wait(d - time.Second)
	h.expect()
	h.wait(time.Second)
	h.expect(rows...)
}

func countEvents(rows []string) (n int) {
	for _, row := range rows {
		n += strings.Count(row, ",") + 1
	}
	return n
}
