package window

import (
	"errors"
	"time"
)

// collector fills one batch from a snapshot, and lists the windows that gave it nothing. It changes nothing in the store.
type collector struct {
	rules      *Rules
	batchBytes int
	maxRows    int
	cuts       map[uint64]bool
	sweep      *sweep
	snapshot   *snapshot

	batch   *Batch
	empty   []windowID      // have no entries
	sealed  []windowID      // are in another batch, whose ids are not in the dedupe index yet
	waiting []waitingWindow // are not due
}

// waitingWindow is a window that needs a new timer.
type waitingWindow struct {
	id      windowID
	times   times
	counted bool
	size    tally // of its distinct events, if counted
}

// fill takes the sweep's next windows until the batch is full, or there is enough to commit without it.
func (c *collector) fill() error {
	const maxWindows = 1 << 14
	b, events := c.batch, c.snapshot.events
	b.seq, b.dueSince = c.snapshot.seq, c.sweep.dueSince
	afterWholeTake := false
	for range min(len(c.sweep.windows), maxWindows) {
		if b.Size >= c.batchBytes || len(b.Rows) >= c.maxRows || events.failed != nil || c.snapshot.ids.failed != nil {
			break
		}
		id := c.sweep.windows[0]
		c.sweep.windows = c.sweep.windows[1:]
		if findTake(c.snapshot.sealed, id) != nil {
			c.sealed = append(c.sealed, id)
			continue
		}
		adjacent := afterWholeTake && events.isAt(id)
		afterWholeTake = false
		if !events.seek(id) {
			c.empty = append(c.empty, id)
			continue
		}
		mark := *b.arena
		w, err := c.read(id)
		if err != nil {
			return err
		}
		t := c.take(&w)
		if len(t.entries) == 0 {
			b.truncate(&mark)
			c.waiting = append(c.waiting, waitingWindow{id, c.times(&w), !w.skimmed, w.distinct})
			continue
		}
		t.adjacent, afterWholeTake = adjacent, !t.partial
		b.include(t)
	}
	return errors.Join(events.failed, c.snapshot.ids.failed)
}

// reading is what has been read of one window.
type reading struct {
	id          windowID
	entries     []entry
	first, last int64 // arrivals
	bytes       int   // of all bodies
	distinct    tally
	more        bool // entries follow
	skimmed     bool // its ends showed that it is not due, and its entries have no verdicts
}

func (c *collector) times(w *reading) times { return c.rules.times(w.id.day(), w.first, w.last) }
func (c *collector) due(w *reading) bool    { return c.times(w).within(c.sweep.cutoffs) }

// read copies and deduplicates the window that the cursor is at, until it has enough for a batch.
func (c *collector) read(id windowID) (reading, error) {
	// A window with more entries than this is not read to its end just to learn that it is not due.
	const skimEntries = 64
	// Bounds on reading a window that is mostly duplicates.
	const maxEntries, maxExcess = 1 << 18, 3

	events, ids := c.snapshot.events, c.snapshot.ids
	w := reading{id: id, first: never, last: closed, more: true}
	ids.begin(id, time.Duration(c.sweep.began-events.arrival())*time.Microsecond)
	want := max(c.rules.MaxBytes, c.batchBytes)
	for w.more && int(w.distinct.bytes) <= want && w.bytes <= maxExcess*want && len(w.entries) < maxEntries {
		judged, maxBytes := len(w.entries), w.bytes+want-int(w.distinct.bytes)
		if judged < skimEntries {
			c.copyEntries(&w, skimEntries, maxBytes)
			if err := c.skim(&w, len(w.entries) == skimEntries); err != nil || w.skimmed {
				return w, err
			}
		}
		c.copyEntries(&w, maxEntries, maxBytes)
		w.distinct = w.distinct.plus(ids.judge(w.entries[0].key, w.entries[judged:]))
	}
	return w, nil
}

// copyEntries reads on until the window ends, has maxEntries, or has more than maxBytes.
func (c *collector) copyEntries(w *reading, maxEntries, maxBytes int) {
	a, events := c.batch.arena, c.snapshot.events
	start := len(a.entries) - len(w.entries)
	for ; w.more && w.bytes <= maxBytes && len(a.entries)-start < maxEntries; w.more = events.step() {
		if e := events.copyTo(a); len(e.body) > 0 {
			w.bytes, w.first, w.last = w.bytes+len(e.body), min(w.first, e.arrival), max(w.last, e.arrival)
		}
	}
	w.entries = a.entries[start:]
}

// skim looks at the last arrival of a long window, if only that can make it due.
func (c *collector) skim(w *reading, long bool) error {
	if !long || !w.more || c.sweep.urgent[w.id] || w.first <= c.sweep.cutoffs[byAge] {
		return nil
	}
	newest, err := c.snapshot.events.lastArrival()
	w.last = max(w.last, newest)
	w.skimmed = !c.due(w)
	return err
}

// take returns what of a window should be written now: all of it if it is due, or else its full rows.
func (c *collector) take(w *reading) take {
	if w.skimmed {
		return take{}
	}
	key := w.entries[0].key
	n, restFits := c.cutRows(key, w.entries)
	if restFits && !w.more && (w.bytes == 0 || c.due(w)) || n == 0 && w.more {
		n = len(w.entries)
	}
	for i := 0; i < n && len(c.cuts) > 0; i++ {
		delete(c.cuts, w.entries[i].seq)
	}
	return take{
		window: w.id, key: key, entries: w.entries[:n],
		partial: w.more || n < len(w.entries), busy: c.snapshot.ids.busy(int(w.distinct.events)),
	}
}

// cutRows marks where each row starts. It returns how many entries make up full rows, and whether the batch has room for the rest.
func (c *collector) cutRows(key []byte, entries []entry) (full int, restFits bool) {
	rows := len(c.batch.Rows)
	var rowBytes, rowEvents, size int
	for i := range entries {
		e := &entries[i]
		if !e.verdict.written() {
			continue
		}
		if rowEvents > 0 && (rowBytes+len(e.body) > c.rules.MaxBytes || len(c.cuts) > 0 && c.cuts[e.seq]) {
			full, rowEvents = i, 0
		}
		if rowEvents == 0 {
			if rows == c.maxRows || size >= c.batchBytes {
				return i, false
			}
			e.verdict, rowBytes = startsRow, len(key)
			rows, size = rows+1, size+len(key)
		}
		rowEvents, rowBytes, size = rowEvents+1, rowBytes+len(e.body), size+len(e.body)
		if rowEvents == c.rules.MaxEvents || rowBytes >= c.rules.MaxBytes {
			full, rowEvents = i+1, 0
		}
	}
	return full, true
}
