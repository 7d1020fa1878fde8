package ingest

import (
	"testing"

	"nestd/window"
)

func TestWrittenIDsOutlastChangesThatKeepTheirWindows(t *testing.T) {
	const arrays = "arrays: {e: {fields: {n: INT64, text: STRING}}}"
	for name, c := range map[string]struct {
		old, new   string
		duplicates int64
	}{
		"a column is removed": {", text: STRING", "", 1},
		"when changes":        {arrays, `arrays: {e: {when: {n: "*"}, fields: {n: INT64, text: STRING}}}`, 1},
		"the key changes":     {"key: {k: STRING}", "key: {k: STRING, other: STRING}", 0},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, AckWhenSynced, func(h *harness) {
				const event = `{"id":"a","at":"2000-01-01T00:00:00Z","k":"k","n":1,"text":"t"}`
				h.configure("key:", "id: id\n    key:")
				h.start()
				h.write(event, 1)
				h.stop()
				h.configure(c.old, c.new)
				h.start()
				h.write(event, 1)
				want := window.Totals{Received: 2, Written: 2 - c.duplicates, Duplicates: c.duplicates, Rows: 2 - c.duplicates}
				if got := h.Status().Totals; got != want {
					h.Errorf("got %+v, want %+v", got, want)
				}
			})
		})
	}
}

func TestEachRowOfAWindowIsWrittenLaterThanTheLast(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.configure("grace: 1h", "max_events: 1")
		h.start()
		h.write(`{"n":1} {"n":2} {"n":3}`, 3)
		h.expectRows(3, 3, 0)
		var last int64
		for _, row := range h.table.landed() {
			written := row.get("_written").number
			if written <= last {
				h.Errorf("_written is %d after %d", written, last)
			}
			last = written
		}
	})
}
