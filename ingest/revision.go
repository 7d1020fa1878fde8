package ingest

import (
	"sync"
	"time"

	"nestd/proto"
	"nestd/window"
)

// revision is what must change in a batch before its events are sealed again.
type revision struct {
	bad       []badEvent          // become dead letters
	cuts      []window.EventIndex // start rows
	fewerRows bool
}

type badEvent struct {
	window.EventIndex
	why Reason
}

func rejectedFor(reason string) Reason {
	return Reason{proto.Rejected, "BigQuery cannot take it: " + reason + "; correct the value, or change its column"}
}

func (r *revision) blameRow(i int, row window.Row, why Reason) {
	for event := range row.Events {
		r.bad = append(r.bad, badEvent{window.EventIndex{Row: i, Event: event}, why})
	}
}

// halve narrows down a fault that cannot be put on single events: it halves the batch, and each row that has a reason.
// A row of one event is to blame.
func halve(rows []window.Row, reasons map[int]string) revision {
	r := revision{fewerRows: true}
	for i, row := range rows {
		switch reason, atFault := reasons[i]; {
		case !atFault:
		case len(row.Events) > 1:
			r.cuts = append(r.cuts, window.EventIndex{Row: i, Event: len(row.Events) / 2})
		default:
			r.blameRow(i, row, rejectedFor(reason))
		}
	}
	return r
}

// screenFor is how long batches are screened after the last rejection. A rejection costs a stream, and a project may
// open 10,000 an hour. With this, one table spends at most 200 an hour on them.
const screenFor = 10 * time.Minute

// rejections is what one table's writers have learned from the batches that it did not take.
type rejections struct {
	mu      sync.Mutex
	last    time.Time
	maxRows int // in a batch; 0 for any number
}

func (r *rejections) record(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = now
}

func (r *rejections) recent(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Sub(r.last).Abs() < screenFor
}

func (r *rejections) rowLimit() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.maxRows
}

func (r *rejections) limitRows(rows int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.maxRows = max(rows, 1)
}

// relax doubles the limit on rows, and lifts it once no batch could reach it.
func (r *rejections) relax() {
	const beyondAnyBatch = 1 << 20
	r.mu.Lock()
	defer r.mu.Unlock()
	r.maxRows *= 2
	if r.maxRows > beyondAnyBatch {
		r.maxRows = 0
	}
}
