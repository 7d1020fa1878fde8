package proto

import (
	"bytes"
	"cmp"
	"slices"
)

// groupFolder sorts some events into the elements of a group.
type groupFolder struct {
	level    *Level
	contents *levelFolder
	isKey    []bool // by field number

	members  []member
	elements [][]member
	pieces   []piece
}

// member is an event's piece of a group, cut after its key.
type member struct {
	key []byte
	piece
}

func newGroupFolder(level *Level, contents *levelFolder) *groupFolder {
	g := &groupFolder{level: level, contents: contents, isKey: make([]bool, len(level.Column.byNumber))}
	for _, c := range level.Key {
		g.isKey[c.Number] = true
	}
	return g
}

// fold appends the group's elements. The pieces are in order. seq is nil if the elements have no SeqColumn.
func (g *groupFolder) fold(dst []byte, pieces []piece, seq *Column, coverage *Coverage) (_ []byte, err error) {
	defer g.letGo()
	g.partition(pieces)
	column, size := g.level.Column, g.contents.size
	for _, members := range g.elements {
		first, last := members[0], members[len(members)-1]
		out, start := column.begin(dst)
		out = g.level.First.appendColumns(append(out, first.key...), first.event)
		if g.level.End != nil {
			out = g.level.End.appendInt(out, last.event.time)
		}
		if seq != nil {
			out = seq.appendInt(out, int64(first.event.rank))
		}
		total, added := column.logicalBytes(out[start:])
		size.Nested += int64(total)
		size.Flat += int64(len(members) * (total - added))

		g.pieces = emptied(g.pieces)
		for _, m := range members {
			g.pieces = append(g.pieces, m.piece)
		}
		if out, err = g.contents.fold(out, g.pieces, coverage); err != nil {
			return out, err
		}
		dst = column.end(out, start)
	}
	return dst, nil
}

// partition fills elements: one for each key, cut at each pause longer than the gap, in the order of their first events.
func (g *groupFolder) partition(pieces []piece) {
	for _, p := range pieces {
		g.members = append(g.members, g.cutKey(p))
	}
	slices.SortFunc(g.members, func(a, b member) int {
		if c := bytes.Compare(a.key, b.key); c != 0 {
			return c
		}
		return cmp.Compare(a.event.rank, b.event.rank)
	})
	gap, start := g.level.Gap.Microseconds(), 0
	for i, m := range g.members {
		end := i + 1
		if end == len(g.members) || !bytes.Equal(m.key, g.members[end].key) || gap > 0 && g.members[end].event.time-m.event.time > gap {
			g.elements, start = append(g.elements, g.members[start:end]), end
		}
	}
	slices.SortFunc(g.elements, func(a, b []member) int { return cmp.Compare(a[0].event.rank, b[0].event.rank) })
}

func (g *groupFolder) cutKey(p piece) member {
	rest := p.wire
	for len(rest) > 0 {
		column, _, after := g.level.Column.next(rest)
		if !g.isKey[column.Number] {
			break
		}
		rest = after
	}
	return member{p.wire[:len(p.wire)-len(rest)], piece{p.event, rest}}
}

func (g *groupFolder) letGo() {
	g.members, g.elements, g.pieces = emptied(g.members), emptied(g.elements), emptied(g.pieces)
}

// appendColumns appends an event's time and order.
func (p *Position) appendColumns(dst []byte, e *heldEvent) []byte {
	return appendOrderColumns(p.Time.appendInt(dst, e.time), p.Order, e.order)
}
