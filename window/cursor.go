package window

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// cursor reads the event log as it was when the cursor was opened: windows in rising order, each in order of arrival.
type cursor struct {
	partition partitionID
	events    *pebble.Iterator
	probe     *pebble.Iterator // looks at a window's end without moving events
	slots     [][]byte         // the bodies, if the store is in memory

	window windowID
	bounds [2]eventKey
	// limit keeps the read of one window from running on through the tombstones of others.
	// A dense cursor has none, since a step usually lands on the next window that it wants.
	limit  []byte
	valid  bool
	failed error
	kept   int64 // bytes copied out
}

// openCursor reads nothing yet. A dense cursor suits a reader that wants most of the windows that it passes.
func (l *eventLog) openCursor(db *database, dense bool) (*cursor, error) {
	events, err := db.iterate([]byte{eventSpace, l.partition})
	c := &cursor{partition: l.partition, events: events, slots: l.bodies.view()}
	if !dense {
		c.limit = c.bounds[1][:]
	}
	return c, err
}

// compare compares the window that the cursor is in with id. The cursor must be valid.
func (c *cursor) compare(id windowID) int {
	window, _ := splitEventKey(c.events.Key())
	return compareIDs(window, id)
}

// isAt reports whether the last move ended in this window.
func (c *cursor) isAt(id windowID) bool { return c.valid && c.compare(id) == 0 }

// seek goes to a window's first entry, and reports whether it has one.
func (c *cursor) seek(id windowID) bool {
	c.window, c.bounds = id, [2]eventKey{newEventKey(c.partition, id, firstSeq), newEventKey(c.partition, id, lastSeq)}
	if !c.valid || c.compare(id) < 0 {
		c.moved(c.events.SeekGEWithLimit(c.bounds[0][:], c.limit))
	}
	return c.isAt(id)
}

// step goes to the next entry, and reports whether it is in the same window.
func (c *cursor) step() bool {
	c.moved(c.events.NextWithLimit(c.limit))
	return c.isAt(c.window)
}

// moved keeps any error, which Pebble would clear at the next seek.
func (c *cursor) moved(state pebble.IterValidityState) {
	c.valid = state == pebble.IterValid
	if !c.valid && c.failed == nil {
		c.failed = c.events.Error()
	}
}

// copyTo appends the current entry to an arena.
func (c *cursor) copyTo(a *arena) *entry {
	_, seq := splitEventKey(c.events.Key())
	value := c.events.Value()
	c.kept += int64(len(value))
	e := a.add(seq, value)
	if c.slots != nil && len(e.body) > 0 {
		e.slot = binary.LittleEndian.Uint32(e.body)
		e.body = c.slots[e.slot]
	}
	return e
}

// arrival is that of the current entry.
func (c *cursor) arrival() int64 { return readArrival(c.events.Value()) }

// lastArrival is that of the current window's last entry.
func (c *cursor) lastArrival() (_ int64, err error) {
	if c.probe == nil {
		if c.probe, err = c.events.Clone(pebble.CloneOptions{}); err != nil {
			return 0, err
		}
	}
	if !c.probe.SeekLT(c.bounds[1][:]) {
		return 0, errors.Join(c.probe.Error(), errors.New("a window's last event is missing"))
	}
	return readArrival(c.probe.Value()), nil
}

// close returns the bytes that the cursor read from files and did not keep. Errors are left in failed.
func (c *cursor) close() (wasted int64) { return closeIterators(c.events, c.probe) - c.kept }

// closeIterators returns the bytes that they read from files. Their errors must have been looked at already.
func closeIterators(iterators ...*pebble.Iterator) (read int64) {
	for _, it := range iterators {
		if it != nil {
			stats := it.Stats().InternalStats
			read += int64(stats.BlockBytes - stats.BlockBytesInCache)
			_ = it.Close()
		}
	}
	return read
}
