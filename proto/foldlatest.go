package proto

import "bytes"

// latestFolder keeps the newest value of each leaf of a level's `latest`.
type latestFolder struct {
	level  *Level
	leaves map[*Column]*newest // retired leaves too, once an event has had them
	clears map[*Column]*Column // the leaf that each stamp's time column stands for
	filled []*newest
}

// newest is the value that a leaf has so far: one field, a list's run of them, or none if it was cleared.
type newest struct {
	event  *heldEvent // nil if no event has set or cleared it
	fields []byte
}

func newLatestFolder(level *Level) *latestFolder {
	f := &latestFolder{level: level, leaves: map[*Column]*newest{}, clears: map[*Column]*Column{}}
	for _, stamp := range level.Stamps {
		f.clears[stamp.Time] = stamp.Value.Leaf()
	}
	return f
}

// merge takes in a message of parent's fields, from an event that comes after all those before it.
func (f *latestFolder) merge(parent *Column, message []byte, e *heldEvent, coverage *Coverage) {
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		for column.Repeated && len(rest) > 0 {
			following, _, after := parent.next(rest)
			if following != column {
				break
			}
			rest = after
		}
		switch {
		case column.IsOwn():
			if leaf := f.clears[column]; leaf != nil {
				f.set(leaf, nil, e, coverage)
			}
		case column.IsStruct() && !column.Repeated:
			f.merge(column, wire, e, coverage)
		default:
			f.set(column, message[:len(message)-len(rest)], e, coverage)
		}
		message = rest
	}
}

func (f *latestFolder) set(leaf *Column, fields []byte, e *heldEvent, coverage *Coverage) {
	n := f.leaves[leaf]
	if n == nil {
		n = &newest{}
		f.leaves[leaf] = n
	}
	if n.event == nil {
		f.filled = append(f.filled, n)
	}
	if coverage != nil && n.fields != nil && !bytes.Equal(n.fields, fields) {
		coverage.recordOverwrite(leaf)
	}
	n.event, n.fields = e, fields
}

// appendColumns appends the values and their stamps.
func (f *latestFolder) appendColumns(dst []byte) []byte {
	if len(f.filled) == 0 {
		return dst
	}
	dst = f.appendValues(dst, f.level.Column)
	for i := range f.level.Stamps {
		stamp := &f.level.Stamps[i]
		if n := f.leaves[stamp.Value.Leaf()]; n != nil && n.event != nil {
			dst = stamp.appendColumns(dst, n.event)
		}
	}
	return dst
}

func (f *latestFolder) appendValues(dst []byte, parent *Column) []byte {
	for _, column := range parent.Fields {
		if column.IsStruct() && !column.Repeated {
			out, start := column.begin(dst)
			out = f.appendValues(out, column)
			if len(out) > start {
				dst = column.end(out, start)
			}
		} else if n := f.leaves[column]; n != nil {
			dst = append(dst, n.fields...)
		}
	}
	return dst
}

func (f *latestFolder) reset() {
	for _, n := range f.filled {
		*n = newest{}
	}
	f.filled = f.filled[:0]
}
