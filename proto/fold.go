package proto

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Size is logical bytes as BigQuery bills them: of some rows, and of their events in a flat table.
type Size struct{ Nested, Flat int64 }

// Folder makes rows of events, whichever earlier layout encoded them. It is for one goroutine.
type Folder struct {
	layout  *Layout
	isArray []bool // by field number
	newest  map[*Column]newest
	events  []body
	scratch []byte
}

// newest is the value that a leaf of `latest` has so far: one field, or a list's run of them.
type newest struct {
	time   int64
	fields []byte
}

// NewFolder returns a folder of rows for the layout.
func (l *Layout) NewFolder() *Folder {
	f := &Folder{layout: l, newest: map[*Column]newest{}, isArray: make([]bool, len(l.Row.byNumber))}
	for _, c := range l.Row.Fields {
		// A retired array is told from a retired list in `latest` by the time that the latter has.
		retired := c.Retired && c.Repeated && l.Row.Child(TimeColumn+"_"+c.Name) == nil
		f.isArray[c.Number] = retired || slices.Contains(l.Arrays, c)
	}
	return f
}

// Fold appends the row of one window's events, which are distinct and in any order.
// It fails only if a rollup overflows, which fewer events may not.
func (f *Folder) Fold(dst, key []byte, bodies [][]byte) ([]byte, Size, error) {
	row := f.layout.Row
	defer f.letGo()
	for _, b := range bodies {
		f.events = append(f.events, b)
	}
	slices.SortFunc(f.events, func(a, b body) int { return cmp.Or(cmp.Compare(a.time(), b.time()), cmp.Compare(a.id(), b.id())) })

	const dayBytes, timeBytes = 8, 8
	keyBytes, _ := row.logicalBytes(key)
	nested, flat := keyBytes, 0
	dst = append(dst, key...)
	elementsStart := len(dst)
	for _, event := range f.events {
		version, _, payload := event.open()
		latest, elements := f.cut(payload)
		f.mergeLatest(row, latest, event.time())
		if dst = append(dst, elements...); version != f.layout.version {
			dst = f.appendMissing(dst, elements)
		}
		latestBytes, _ := row.logicalBytes(latest)
		elementBytes, added := row.logicalBytes(elements)
		nested += elementBytes
		flat += keyBytes - dayBytes + latestBytes + elementBytes - added
		if !f.holdsTime(elements) {
			flat += timeBytes
		}
	}
	elementsEnd := len(dst)
	if len(f.newest) > 0 {
		dst = f.appendStamps(f.appendLatest(dst, row))
	}
	for _, r := range f.layout.Rollups {
		var err error
		if dst, err = f.appendRollup(dst, dst[elementsStart:elementsEnd], r); err != nil {
			return dst, Size{}, fmt.Errorf("rollup %s: %w; give %s a wider type", r.Column.Name, err, r.Of)
		}
	}
	totalsBytes, _ := row.logicalBytes(dst[elementsEnd:])
	return dst, Size{int64(nested + totalsBytes), int64(flat)}, nil
}

// letGo drops the events, each of which would keep its whole batch in memory.
func (f *Folder) letGo() {
	clear(f.events)
	clear(f.newest)
	f.events = f.events[:0]
}

// cut parts a payload's `latest` values from the elements that follow them.
func (f *Folder) cut(payload []byte) (latest, elements []byte) {
	for elements = payload; len(elements) > 0; {
		column, _, rest := f.layout.Row.next(elements)
		if f.isArray[column.Number] {
			break
		}
		elements = rest
	}
	return payload[:len(payload)-len(elements)], elements
}

func (f *Folder) joined(elements []byte, array *Column) bool {
	_, found := f.layout.Row.Find(elements, array)
	return found
}

func (f *Folder) joinedGroup(elements []byte, g *ArraySet) bool {
	return slices.ContainsFunc(g.Arrays, func(array *Column) bool { return f.joined(elements, array) })
}

// holdsTime reports whether one of the user's columns has the event's time. A flat table would need it too.
func (f *Folder) holdsTime(elements []byte) bool {
	return slices.ContainsFunc(f.layout.ArraySets, func(g *ArraySet) bool {
		return !g.Time.Leaf().IsOwn() && (len(g.When) == 0 || f.joinedGroup(elements, g))
	})
}

// appendMissing gives an event an empty element in each array that was added after it was encoded.
func (f *Folder) appendMissing(dst, elements []byte) []byte {
	for _, g := range f.layout.ArraySets {
		if !f.joinedGroup(elements, g) {
			continue
		}
		for _, array := range g.Arrays {
			if !f.joined(elements, array) {
				dst = array.appendWire(dst, nil)
			}
		}
	}
	return dst
}

// mergeLatest takes in the values of an event that is no older than those before it.
func (f *Folder) mergeLatest(parent *Column, message []byte, time int64) {
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		for column.Repeated && len(rest) > 0 {
			following, _, after := parent.next(rest)
			if following != column {
				break
			}
			rest = after
		}
		fields := message[:len(message)-len(rest)]
		message = rest
		if column.IsStruct() && !column.Repeated {
			f.mergeLatest(column, wire, time)
			continue
		}
		if old, ok := f.newest[column]; !ok || old.time < time || greater(parent, column, fields, old.fields) {
			f.newest[column] = newest{time, fields}
		}
	}
}

func greater(parent, column *Column, a, b []byte) bool {
	if column.Repeated {
		return bytes.Compare(a, b) > 0
	}
	_, a, _ = parent.next(a)
	_, b, _ = parent.next(b)
	return column.Type.Compare(a, b) > 0
}

func (f *Folder) appendLatest(dst []byte, parent *Column) []byte {
	for _, column := range parent.Fields {
		if !column.IsStruct() || column.Repeated {
			dst = append(dst, f.newest[column].fields...)
			continue
		}
		out, start := column.begin(dst)
		if out = f.appendLatest(out, column); len(out) > start {
			dst = column.end(out, start)
		}
	}
	return dst
}

func (f *Folder) appendStamps(dst []byte) []byte {
	for _, s := range f.layout.Stamps {
		if leaf, ok := f.newest[s.Value.Leaf()]; ok {
			dst = s.Time.appendInt(dst, leaf.time)
		}
	}
	return dst
}

func (f *Folder) appendRollup(dst, elements []byte, r Rollup) (_ []byte, err error) {
	kind := r.Of.Leaf().Type
	var count int64
	var sum value.Sum
	var chosen []byte
	f.layout.Row.each(elements, r.Of, func(wire []byte) {
		switch count++; {
		case r.Op == spec.Count:
		case r.Op == spec.Sum:
			sum.Add(kind, wire)
		case count == 1 || beats(r.Op, kind, wire, chosen):
			chosen = wire
		}
	})
	switch {
	case r.Op == spec.Count:
		return r.Column.appendInt(dst, count), nil
	case count == 0:
		return dst, nil
	case r.Op == spec.Sum:
		if f.scratch, err = sum.Append(f.scratch[:0], kind); err != nil {
			return dst, err
		}
		chosen = f.scratch
	}
	return r.Column.appendWire(dst, chosen), nil
}

// beats follows GoogleSQL, where NaN is both the MIN and the MAX.
func beats(op spec.Op, kind value.Type, wire, chosen []byte) bool {
	if op == spec.Min || isNaN(kind, wire) || isNaN(kind, chosen) {
		return kind.Compare(wire, chosen) < 0
	}
	return kind.Compare(wire, chosen) > 0
}

func isNaN(kind value.Type, wire []byte) bool {
	return kind == value.Float64 && math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(wire)))
}
