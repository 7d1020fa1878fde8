package sql

import (
	"slices"

	"nestd/proto"
)

// nester builds the table's columns from a scan, as the daemon would if it had held all the events at once.
// Each expression that it gives for a level's column reads the regrouping's step for that level.
type nester struct {
	*regrouping
	ranks map[*proto.Column]string // for each array and group that has _seq, the new value
}

// newNester adds the steps that merge a scan's rows. Rows for which a test of last holds give no latest values.
func newNester(s *scan, last ...string) nester {
	dropRepeats(s)
	g := joinSessions(s)
	mergeLatest(g, last...)
	n := nester{newRegrouping(g), map[*proto.Column]string{}}
	n.addRanks()
	return n
}

// addRanks numbers the elements that have _seq anew, since the stored numbers compare only within one row.
func (n nester) addRanks() {
	items := []string{"*"}
	rank := func(array *proto.Column, order []string) {
		alias := n.alias("rank")
		items, n.ranks[array] = append(items, "DENSE_RANK()"+over(n.entity, order...)+" AS "+alias), row+"."+alias
	}
	for _, p := range elementParts(n.parts) {
		for _, array := range p.set.Arrays {
			if seqColumn(array) != nil {
				rank(array, elementOrder(n.scan, p))
			}
		}
	}
	for _, level := range n.levels() {
		if seqColumn(level.Column) != nil {
			rank(level.Column, groupOrder(n.scan, level))
		}
	}
	if len(items) > 1 {
		n.add("_ranked", items)
	}
}

// row gives the table's columns, with this value for _written, and ends the regrouping.
func (n nester) row(written string) []string {
	values := each(current(n.layout.Row.Fields), func(c *proto.Column) string {
		if c == n.layout.Written {
			return written
		}
		return n.value(n.layout.Level, c)
	})
	n.addSteps()
	return values
}

// value gives one of a level's columns.
func (n nester) value(level *proto.Level, c *proto.Column) string {
	if c == n.layout.Day || slices.Contains(level.Key, c) {
		return n.of(level, c)
	}
	if slices.Contains(level.Latest, c) {
		return n.latest(level, proto.ColumnPath{c})
	}
	if p := n.partOf(c); p != nil {
		return n.array(p, c)
	}
	if group := groupOf(level, c); group != nil {
		return n.group(group)
	}
	if i := slices.IndexFunc(level.Rollups, func(r proto.Rollup) bool { return r.Column == c }); i >= 0 {
		return n.rollup(level, level.Rollups[i])
	}
	if i := slices.Index(positionColumns(level.First), c); i >= 0 {
		_, order := n.firstEvent(level)
		return order[i]
	}
	switch c {
	case level.End:
		greatest := func(partial string) string { return call("MAX", partial) }
		end := greatest(micros(call("IFNULL", n.of(level, c), n.of(level, level.First.Time))))
		return call("TIMESTAMP_MICROS", n.aggregate(c.Name, aggregate{from: n.deepest, to: depth(level), expression: end, combine: greatest}))
	case seqColumn(level.Column):
		rank, _ := n.firstEvent(level)
		return rank[0]
	default: // a stamp
		return n.keep(level, c.Name, n.of(level, c))
	}
}

// partOf returns nil unless the column is a plain array.
func (n nester) partOf(array *proto.Column) *part {
	for _, p := range elementParts(n.parts) {
		if slices.Contains(p.set.Arrays, array) {
			return p
		}
	}
	return nil
}

// groupOf returns nil unless the column is one of the level's groups.
func groupOf(level *proto.Level, c *proto.Column) *proto.Level {
	if i := slices.IndexFunc(level.Groups, func(group *proto.Level) bool { return group.Column == c }); i >= 0 {
		return level.Groups[i]
	}
	return nil
}

// template gives a blank of the STRUCT at a path in a level, or of the group's element itself.
func (n nester) template(level *proto.Level, path proto.ColumnPath) string {
	return n.keep(level, "type", n.selects(blank(n.stored(below(level.Path, path...))), "type"))
}

// latest gives a latest column, or a field of one.
func (n nester) latest(level *proto.Level, path proto.ColumnPath) string {
	template := func(path proto.ColumnPath) string { return n.template(level, path) }
	expression, _ := assemble(path, template, func(path proto.ColumnPath) string {
		leaf := n.keep(level, path.Leaf().Name, n.of(level, path...))
		if path.Leaf().Repeated {
			return call("IFNULL", leaf, "[]")
		}
		return leaf
	})
	return expression
}

// array moves the elements whole, so that they keep the fields that earlier configs gave them.
func (n nester) array(p *part, array *proto.Column) string {
	element := n.of(p.level, array)
	if rank := n.ranks[array]; rank != "" {
		element = refill(element, []string{as(rank, proto.SeqColumn)})
	} else if len(p.set.Arrays) > 1 { // where a row lacks this array, an element of NULLs keeps it aligned
		element = call("IFNULL", element, "(SELECT AS STRUCT "+element+".*)")
	}
	elements := collect(call("IF", n.is(p), element, "NULL"), elementOrder(n.scan, p))
	return call("IFNULL", n.aggregate(array.Name, aggregate{from: n.deepest, to: depth(p.level), expression: elements, combine: concatenated}), "[]")
}

func (n nester) group(group *proto.Level) string {
	fields := each(current(group.Column.Fields), func(c *proto.Column) string { return as(n.value(group, c), c.Name) })
	_, order := n.firstEvent(group)
	elements := collect(call("IF", n.inside(group), refill(n.template(group, nil), fields), "NULL"), order)
	at := depth(group.Parent)
	return call("IFNULL", n.aggregate(group.Column.Name, aggregate{from: at, to: at, expression: elements}), "[]")
}

// firstEvent gives, for an element of a group, its new _seq if it has one, and the keys that sort it among the others.
func (n nester) firstEvent(group *proto.Level) (rank, order []string) {
	earliest := choice{test: n.inside(group), order: groupOrder(n.scan, group)}
	if rank := n.ranks[group.Column]; rank != "" {
		earliest.values = []string{rank}
	}
	return n.choose("first", n.deepest, depth(group), earliest)
}
