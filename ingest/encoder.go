package ingest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto"
	"nestd/window"
)

// The Write API takes requests of 10 MiB.
const maxRequest, rowOverhead = 10_400_000, 6

// buffers hold rows. Sharing them keeps as many as there are appends under way, not writers.
var buffers sync.Pool

// encoder turns one writer's sealed batch into the rows that are sent, and events that cannot be sent into dead letters.
type encoder struct {
	*destination
	layout    *proto.Layout // of the next two
	folder    *proto.Folder
	rebuilder *proto.Rebuilder

	// The batch at hand, folded under layout.
	batch  *window.Batch
	shape  *proto.Column
	rows   [][]byte // nil if unfit is not
	size   proto.Size
	unfit  *revision
	buffer []byte
}

// refresh makes the folder that of the layout in force, which knows every column of the events sealed so far.
func (e *encoder) refresh() {
	if layout := e.layouts.current(); layout != e.layout {
		e.layout, e.folder, e.rebuilder, e.batch = layout, layout.NewFolder(), layout.NewRebuilder(), nil
		e.folder.Coverage = e.options.Coverage
	}
}

// encode makes the batch's rows, unless that has been done. It returns what must change if the table could not take them.
func (e *encoder) encode(b *window.Batch) (unfit *revision) {
	e.refresh()
	if e.batch == b {
		return e.unfit
	}
	e.release()
	e.batch = b
	if e.kind == deadLetterTable { // a dead letter is a row already
		e.shape = proto.DeadRow
		e.copyRows()
	} else {
		e.shape = e.layout.Row
		e.unfit = e.foldRows()
	}
	if e.unfit == nil {
		e.unfit = e.checkSize()
	}
	if e.unfit != nil {
		e.rows = nil
	}
	return e.unfit
}

func (e *encoder) borrowBuffer() {
	if spare, ok := buffers.Get().(*[]byte); ok {
		e.buffer = *spare
	}
	e.buffer = slices.Grow(e.buffer[:0], e.batch.Size)
}

func (e *encoder) copyRows() {
	e.borrowBuffer()
	for _, row := range e.batch.Rows {
		start := len(e.buffer)
		e.buffer = append(e.buffer, row.Events[0]...)
		e.rows = append(e.rows, e.buffer[start:])
	}
}

// foldRows looks at every row even after one has failed, so that one revision mends them all.
func (e *encoder) foldRows() *revision {
	e.borrowBuffer()
	var r revision
	firstKept := e.firstKeptDay()
	for i, row := range e.batch.Rows {
		if firstKept != proto.AllDays.First && e.day(row.Key) < firstKept {
			r.blameRow(i, row, Reason{proto.BadDay, fmt.Sprintf("its day is before %s, so the table's own partition expiry would delete it at once; "+
				"set partition.expire to a longer time", proto.Date(firstKept).Format(time.DateOnly))})
			continue
		}
		start := len(e.buffer)
		buffer, size, err := e.folder.Fold(e.buffer, row.Key, row.Events, row.Written)
		if err != nil {
			e.splitOverflow(&r, i, row)
			continue
		}
		e.buffer, e.rows = buffer, append(e.rows, buffer[start:])
		e.size.Nested += size.Nested
		e.size.Flat += size.Flat
	}
	if len(e.rows) < len(e.batch.Rows) {
		return &r
	}
	return nil
}

// firstKeptDay follows an expiry that the table has and the config lacks. The mapper sees to the config's own.
func (e *encoder) firstKeptDay() int32 {
	expiry := e.table().Expiry
	if expiry == 0 || e.layout.Pipeline.Partition.Expire > 0 {
		return proto.AllDays.First
	}
	return int32(e.now().Add(-expiry).Unix() / (24 * 60 * 60))
}

func (e *encoder) day(key []byte) int32 {
	wire, _ := e.layout.Row.Find(key, e.layout.Day)
	day, _ := protowire.ConsumeVarint(wire)
	return int32(day)
}

// splitOverflow cuts a row whose rollups overflow into rows that fold. An event that overflows alone is to blame.
func (e *encoder) splitOverflow(r *revision, i int, row window.Row) {
	start := 0
	for _, length := range e.folder.Split(row.Key, row.Events) {
		at := window.EventIndex{Row: i, Event: start}
		if start > 0 {
			r.cuts = append(r.cuts, at)
		}
		if length == 1 {
			if _, err := e.foldEvent(nil, at); err != nil {
				r.bad = append(r.bad, badEvent{at, rejectedFor(err.Error())})
			}
		}
		start += length
	}
}

// foldEvent appends a row of one event.
func (e *encoder) foldEvent(dst []byte, at window.EventIndex) ([]byte, error) {
	row := e.batch.Rows[at.Row]
	dst, _, err := e.folder.Fold(dst, row.Key, row.Events[at.Event:at.Event+1], row.Written)
	return dst, err
}

func (e *encoder) checkSize() *revision {
	switch {
	case len(e.buffer)+len(e.rows)*rowOverhead <= maxRequest:
		return nil
	case len(e.rows) > 1:
		return &revision{fewerRows: true}
	default:
		return new(halve(e.batch.Rows, map[int]string{0: fmt.Sprintf("its row has more than %d bytes", maxRequest)}))
	}
}

// probe is a row that has only the table's partition column.
func (e *encoder) probe(now time.Time) []byte {
	column, v := proto.DeadTime, now.UnixMicro()
	if e.kind == rowTable {
		column, v = e.layout.Day, int64(e.layout.DayOf(now))
	}
	return appendInt(nil, column, v)
}

// abandonBuffer keeps the rows' memory from being used again, since after a failure the sink's client may still be reading it.
func (e *encoder) abandonBuffer() { e.buffer = nil }

// release lets go of the batch at hand.
func (e *encoder) release() {
	if e.buffer != nil {
		buffers.Put(new(e.buffer))
	}
	*e = encoder{destination: e.destination, layout: e.layout, folder: e.folder, rebuilder: e.rebuilder}
}

// deadLetters makes the dead letters of a held event, and adds their reasons to a list.
func (e *encoder) deadLetters(now time.Time, key, body []byte, why Reason, reasons *[]Reason) (letters []window.DeadLetter) {
	for _, l := range e.rebuilder.Letters(now, key, body, why.Cause, why.Text) {
		letters, *reasons = append(letters, window.DeadLetter{ID: l.ID, Group: l.Group, Row: l.Row}), append(*reasons, why)
	}
	return letters
}

// conflictLetters makes dead letters of the events that reuse an id.
func (e *encoder) conflictLetters(now time.Time, conflicts []window.Conflict) (letters [][]window.DeadLetter, reasons []Reason) {
	e.refresh()
	for _, c := range conflicts {
		letters = append(letters, e.deadLetters(now, c.Key, c.Body, Reason{proto.ReusedID, e.rebuilder.ReusedIDReason()}, &reasons))
	}
	return letters, reasons
}

// rejection gives a revision in the store's terms. A revision that adds cuts keeps those that the rows already have.
func (e *encoder) rejection(now time.Time, rows []window.Row, r revision) (rejection window.Rejection, reasons []Reason) {
	e.refresh()
	for _, bad := range r.bad {
		row := rows[bad.Row]
		letters := e.deadLetters(now, row.Key, row.Events[bad.Event], bad.why, &reasons)
		rejection.Events = append(rejection.Events, window.RejectedEvent{EventIndex: bad.EventIndex, Letters: letters})
	}
	rejection.Cuts = r.cuts
	for i := 1; i < len(rows) && len(r.cuts) > 0; i++ {
		if slices.Equal(rows[i-1].Key, rows[i].Key) {
			rejection.Cuts = append(rejection.Cuts, window.EventIndex{Row: i})
		}
	}
	return rejection, reasons
}
