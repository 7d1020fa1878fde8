package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
)

// groups says which rows of a scan belong to one element of a group, whichever rows of the table they came from.
type groups struct {
	*scan
	starts map[*proto.Level]string // for each group with a gap, the start of a row's session in microseconds
}

// joinSessions adds the steps that find each row's session. A stored session is a span of time without a long pause.
// So spans that overlap, or are at most the gap apart, are one session, and a late event's span can bridge two.
func joinSessions(s *scan) groups {
	g := groups{s, map[*proto.Level]string{}}
	for _, level := range g.levels() {
		if level.Gap == 0 {
			continue
		}
		start := micros(s.of(level, level.First.Time))
		end := call("IFNULL", micros(s.of(level, level.End)), start) // NULL in rows from before the gap was set
		window := strings.TrimSuffix(over(g.identity(level), start), ")")
		reached, session := s.alias("reached"), s.alias("session")
		s.add(s.alias("spans"), []string{"*",
			fmt.Sprintf("MAX(%s)%s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS %s", end, window, reached)})

		continues := fmt.Sprintf("%s - _row.%s <= %d", start, reached, level.Gap.Microseconds())
		s.add(s.alias("sessions"), []string{"*", fmt.Sprintf("MAX(IF(%s, NULL, %s))%s) AS %s", continues, start, window, session)})
		g.starts[level] = row + "." + session
	}
	return g
}

// levels lists the levels that the scan reaches, each before those that it contains.
func (g groups) levels() []*proto.Level {
	return slices.DeleteFunc(g.layout.Levels(), func(level *proto.Level) bool { return !reaches(g.parts, level) })
}

// inside tests for the rows that lie in a group.
func (g groups) inside(group *proto.Level) string {
	return g.selects(present(g.offsets[group.Column]), "in_"+group.Column.Name)
}

// key lists the columns that tell a level's elements apart within one element of its parent.
func (g groups) key(level *proto.Level) []string {
	if level.Parent == nil {
		return g.entity
	}
	key := []string{g.inside(level)}
	for _, c := range level.Key {
		key = append(key, g.of(level, c))
	}
	if start := g.starts[level]; start != "" {
		key = append(key, start)
	}
	return key
}

// identity lists the columns that tell a level's elements apart across the table.
func (g groups) identity(level *proto.Level) []string {
	return slices.Concat(each(lineage(level), g.key)...)
}

// mergeLatest adds a step that gives all rows of a level's element its newest latest values and their stamps, leaf
// by leaf. A cleared value has a stamp, so it competes like any other. Rows for which a test of last holds lose.
func mergeLatest(g groups, last ...string) {
	var replaced, newest []string
	for _, level := range g.levels() {
		for _, stamp := range level.Stamps {
			leaf, at := stamp.Value.Leaf(), position(g.scan, level, stamp.Position)
			latest := g.of(level, stamp.Value...)
			unset := "(" + absent(leaf, latest) + " AND " + at[0] + " IS NULL)"
			// The value breaks ties among rows without _written, as it did within them.
			order := slices.Concat(last, []string{unset}, descending(at), descending([]string{written(g.scan), orderable(leaf, latest)}))
			for _, c := range append(at, latest) {
				replaced = append(replaced, aliasOf(c))
				newest = append(newest, call("FIRST_VALUE", c)+over(g.identity(level), order...)+" AS "+aliasOf(c))
			}
		}
	}
	if newest != nil {
		g.add("_newest", append([]string{"* EXCEPT (" + list(replaced) + ")"}, newest...))
	}
}

// orderable stands in for the values that ORDER BY does not take.
func orderable(c *proto.Column, expression string) string {
	if c.Repeated || !c.Type.Ordered() {
		return call("TO_JSON_STRING", expression)
	}
	return expression
}
