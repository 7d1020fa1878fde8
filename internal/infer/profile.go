package infer

import (
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"nestd/proto/decode"
	"nestd/proto/value"
)

const (
	maxProfileCells  = 16 << 20
	maxProfileEvents = 300_000
)

// cell is a value as it would be stored. The zero cell is NULL.
type cell struct {
	hash uint64
	size int // logical bytes
}

// cellReader reads the single columns of events.
type cellReader struct {
	columns []*column
	root    *node
	index   map[*node]int
	parsers []*value.Parser
	nulls   []string
	time    *column
	zone    *time.Location

	cells []cell
	day   uint64 // stands for the event's day
	wire  []byte
}

func newCellReader(root *node, f *fields, eventTime *column, zone *time.Location) *cellReader {
	r := &cellReader{columns: f.singles(), root: root, index: map[*node]int{}, nulls: f.nulls, time: eventTime, zone: zone}
	for i, c := range r.columns {
		r.index[c.node], r.parsers = i, append(r.parsers, value.NewParser(c.spec))
	}
	r.cells = make([]cell, len(r.columns))
	return r
}

// read fills r.cells and r.day.
func (r *cellReader) read(event *decode.Tape) {
	clear(r.cells)
	r.day = 0
	r.readObject(event, 0, r.root)
}

func (r *cellReader) readObject(event *decode.Tape, object int32, parent *node) {
	for i := object + 1; i < event.Items[object].End; i = event.Items[i].End {
		n := parent.byKey[string(event.Items[i].Key)]
		if at, isColumn := r.index[n]; isColumn {
			r.readCell(event, i, at)
		} else if n != nil && event.Items[i].Kind == value.KindObject {
			r.readObject(event, i, n)
		}
	}
}

func (r *cellReader) readCell(event *decode.Tape, i int32, at int) {
	var err error
	switch kind := event.Items[i].Kind; {
	case kind == value.KindString && slices.Contains(r.nulls, string(event.Text(i))):
		return
	case kind == value.KindObject:
		r.wire, err = r.parsers[at].Append(r.wire[:0], value.Token{Kind: kind, Text: event.AppendJSON(nil, i, nil)})
	default:
		r.wire, err = event.AppendWire(r.wire[:0], i, r.parsers[at])
	}
	if err != nil {
		return // NULL, or a dead letter that the trial will report
	}
	c := r.columns[at]
	r.cells[at] = cell{hash: xxh3.Hash(r.wire) | 1, size: c.spec.Type.LogicalBytes(r.wire)}
	if c == r.time && c.spec.Type == value.Date {
		r.day = r.cells[at].hash
	} else if c == r.time {
		t := time.UnixMicro(integerOf(r.wire)).In(r.zone)
		r.day = uint64(t.Year()<<9 | t.YearDay())
	}
}

// profile holds hashes of the first events' cells, column by column, to try keys and groups on.
type profile struct {
	days    []uint64
	vectors []*vector
	room    int
}

// vector is one column of a profile.
type vector struct {
	*column
	hashes        []uint32 // 0 is NULL
	filled, bytes int
}

func newProfile(columns []*column, events int) *profile {
	p := &profile{room: min(events, maxProfileEvents, maxProfileCells/max(len(columns), 1))}
	for _, c := range columns {
		p.vectors = append(p.vectors, &vector{column: c, hashes: make([]uint32, 0, p.room)})
	}
	return p
}

func (p *profile) add(day uint64, cells []cell) {
	if len(p.days) == p.room {
		return
	}
	p.days = append(p.days, day)
	for i, c := range cells {
		v := p.vectors[i]
		v.hashes = append(v.hashes, uint32(c.hash))
		if c.hash != 0 {
			v.filled, v.bytes = v.filled+1, v.bytes+c.size
		}
	}
}

// distinct counts the different values that are not NULL.
func (v *vector) distinct() int {
	hashes := slices.Compact(slices.Sorted(slices.Values(v.hashes)))
	if len(hashes) > 0 && hashes[0] == 0 {
		return len(hashes) - 1
	}
	return len(hashes)
}

// partition is the profile's events, divided among rows or among the elements of a group.
type partition struct {
	firstOf []int32 // for each event, the first of its part
	parts   int
	shared  int // the parts that have several events
}

// partition divides the events by their day and these columns.
func (p *profile) partition(columns ...*column) partition {
	labels := slices.Clone(p.days)
	for _, v := range p.vectors {
		if slices.Contains(columns, v.column) {
			for i, hash := range v.hashes {
				labels[i] = mix(mix(0, labels[i]), uint64(hash))
			}
		}
	}
	result := partition{firstOf: make([]int32, len(labels))}
	firsts, shared := map[uint64]int32{}, map[int32]bool{}
	for i, label := range labels {
		first, seen := firsts[label]
		if seen {
			shared[first] = true
		} else {
			first, firsts[label] = int32(i), int32(i)
		}
		result.firstOf[i] = first
	}
	result.parts, result.shared = len(firsts), len(shared)
	return result
}

// constant reports whether the events of each part agree on a column, NULLs included.
func (p partition) constant(v *vector) bool {
	for i, first := range p.firstOf {
		if v.hashes[i] != v.hashes[first] {
			return false
		}
	}
	return true
}

// mix adds a hash to a running one.
func mix(running, hash uint64) uint64 {
	running = (running ^ hash) * 0x9e3779b97f4a7c15
	return running ^ running>>29
}
