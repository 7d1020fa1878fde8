package proto

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// levelFolder merges what some events give to the row, or to one element of a group.
type levelFolder struct {
	level   *Level
	version int
	size    *Size

	arrays   []*arrayFolder // in the table's order, retired ones too
	byNumber []*arrayFolder // nil for the other columns
	aligned  [][]*arrayFolder
	latest   *latestFolder
	rollups  []*rollupFolder
}

// arrayFolder collects the elements of one array or group.
type arrayFolder struct {
	column    *Column
	group     *groupFolder // nil for an element for each event
	seq       *Column      // SeqColumn, if a rollup needs it
	holdsTime bool         // a user's column here, or in an aligned array, has the event's time
	pieces    []piece
}

func newLevelFolder(level *Level, version int, size *Size) *levelFolder {
	v := &levelFolder{level: level, version: version, size: size, byNumber: make([]*arrayFolder, len(level.Column.byNumber)), latest: newLatestFolder(level)}
	for _, c := range level.Column.Fields {
		// A retired array is told from a retired list in `latest` by the stamp that the latter has.
		if c.isArray() && (!c.Retired || level.Column.Child(TimeColumn+"_"+c.Name) == nil) {
			a := &arrayFolder{column: c}
			if seq := c.Child(SeqColumn); seq != nil && !seq.Retired {
				a.seq = seq
			}
			v.arrays, v.byNumber[c.Number] = append(v.arrays, a), a
		}
	}
	for _, set := range level.ArraySets {
		var aligned []*arrayFolder
		for _, c := range set.Arrays {
			v.byNumber[c.Number].holdsTime = !set.Time.Leaf().IsOwn()
			aligned = append(aligned, v.byNumber[c.Number])
		}
		v.aligned = append(v.aligned, aligned)
	}
	for _, group := range level.Groups {
		v.byNumber[group.Column.Number].group = newGroupFolder(group, newLevelFolder(group, version, size))
	}
	for _, r := range level.Rollups {
		v.rollups = append(v.rollups, &rollupFolder{Rollup: r, parent: level.Column})
	}
	return v
}

// fold appends all of the level's columns but its key and its position. The pieces are in order, and have no key.
func (v *levelFolder) fold(dst []byte, pieces []piece, coverage *Coverage) (_ []byte, err error) {
	defer v.letGo()
	for _, p := range pieces {
		v.distribute(p, coverage)
	}
	arraysStart := len(dst)
	for _, a := range v.arrays {
		if a.group == nil {
			dst = v.appendElements(dst, a)
		} else if dst, err = a.group.fold(dst, a.pieces, a.seq, coverage); err != nil {
			return dst, err
		}
	}
	arraysEnd := len(dst)
	dst = v.latest.appendColumns(dst)
	for _, r := range v.rollups {
		if dst, err = r.appendColumn(dst, dst[arraysStart:arraysEnd]); err != nil {
			return dst, err
		}
	}
	total, _ := v.level.Column.logicalBytes(dst[arraysEnd:])
	v.size.Nested += int64(total)
	return dst, nil
}

// distribute hands an event's `latest` values, which come first, and its elements to their folders.
func (v *levelFolder) distribute(p piece, coverage *Coverage) {
	latest := p.wire
	for message := p.wire; len(message) > 0; {
		column, wire, rest := v.level.Column.next(message)
		if a := v.byNumber[column.Number]; a != nil {
			latest = latest[:min(len(latest), len(p.wire)-len(message))]
			a.pieces = append(a.pieces, piece{p.event, wire})
		}
		message = rest
	}
	if len(latest) > 0 {
		v.latest.merge(v.level.Column, latest, p.event, coverage)
		total, added := v.level.Column.logicalBytes(latest)
		v.size.Flat += int64(total - added)
	}
	if p.event.version != v.version {
		v.realign(p.event)
	}
}

// realign gives an event an empty element in each array that was added to one of its sets after it was encoded.
func (v *levelFolder) realign(e *heldEvent) {
	joined := func(a *arrayFolder) bool { return len(a.pieces) > 0 && a.pieces[len(a.pieces)-1].event == e }
	for _, set := range v.aligned {
		if !slices.ContainsFunc(set, joined) {
			continue
		}
		for _, a := range set {
			if !joined(a) {
				a.pieces = append(a.pieces, piece{event: e})
			}
		}
	}
}

func (v *levelFolder) appendElements(dst []byte, a *arrayFolder) []byte {
	for _, p := range a.pieces {
		total, added := a.column.logicalBytes(p.wire)
		var buffer [16]byte
		seq := buffer[:0]
		if a.seq != nil {
			seq = a.seq.appendInt(seq, int64(p.event.rank))
			v.size.Nested += int64(a.seq.Type.LogicalBytes(nil))
		}
		dst = protowire.AppendVarint(a.column.appendTag(dst), uint64(len(p.wire)+len(seq)))
		dst = append(append(dst, p.wire...), seq...)
		v.size.Nested += int64(total)
		v.size.Flat += int64(total - added)
		p.event.hasTime = p.event.hasTime || a.holdsTime
	}
	return dst
}

func (v *levelFolder) letGo() {
	for _, a := range v.arrays {
		a.pieces = emptied(a.pieces)
	}
	v.latest.reset()
}
