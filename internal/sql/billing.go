package sql

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
)

// Probe is one question, asked of a pipeline's table and of each view, to compare what they cost.
type Probe struct {
	Name     string // narrow or wide
	Question string
	// Key and Value are the columns that the narrow question needs. Key is nil if the pipeline has none.
	Key, Value proto.ColumnPath
	Readings   []Reading
}

// Reading is a probe's query of the table or of one view.
type Reading struct {
	Suffix string // of the view; empty for the table
	Query  string // it holds the view's own query, so the view need not exist
	// Columns are the leaves that BigQuery bills. An array that a view sorts counts whole.
	Columns []proto.ColumnPath
}

// Probes gives a narrow and a wide question about one day.
func Probes(l *proto.Layout, existing Existing, day time.Time) ([]Probe, error) {
	events, err := newEventViews(l, existing)
	if err != nil {
		return nil, err
	}
	narrow, wide := Probe{Name: "narrow", Value: narrowColumn(l, events.columns)}, Probe{Name: "wide", Question: "every column"}
	function, onDay := "COUNT", "WHERE "+column(l.Day)+" = "+date(day)
	if narrow.Value.Leaf().Type.Summable() {
		function = "SUM"
	}
	narrow.Question = "the " + strings.ToLower(function) + " of " + narrow.Value.Leaf().Name
	needed := []proto.ColumnPath{narrow.Value}
	if len(l.Key) > 0 && narrow.Value[0] != l.Key[0] {
		narrow.Key = proto.ColumnPath{l.Key[0]}
		narrow.Question, needed = narrow.Question+" by "+l.Key[0].Name, append(needed, narrow.Key)
	}
	// ask takes the value, and the key if there is one, as an input spells them.
	ask := func(input string, columns []string, joins ...string) string {
		clauses := append(joins, onDay)
		if len(columns) > 1 {
			clauses = append(clauses, "GROUP BY "+columns[1])
		}
		return selectFrom(append(slices.Clone(columns[1:]), call(function, columns[0])+" AS _answer"), input, clauses...)
	}
	nestedValue, joins := unnestTo(narrow.Value)
	nested := append([]string{nestedValue}, each(needed[1:], func(path proto.ColumnPath) string { return field(row, path...) })...)
	flatNames := each(needed, func(path proto.ColumnPath) []string { return flatNamesOf(events.columns, path) })

	table := tableName(l.Pipeline.Table)
	narrow.Readings = []Reading{{"", ask(table, nested, joins...), append(slices.Clone(needed), proto.ColumnPath{l.Day})}}
	wide.Readings = []Reading{{"", selectFrom([]string{"*"}, table, onDay), leavesOf(nil, l.Row)}}
	views := []struct {
		suffix string
		scanQuery
	}{{spec.UnnestedSuffix, events.unnested()}, {spec.FlatSuffix, events.flat()}, {spec.DailySuffix, daily(l, schemaOf(l, existing.Columns))}}
	for _, v := range views {
		input := "(\n" + indent(v.String()) + "\n)"
		query := ask(input, each(flatNames, func(names []string) string { return reach(row, names) }))
		selected := each(flatNames, func(names []string) string { return names[0] })
		if v.suffix == spec.DailySuffix {
			query, selected = ask(input, nested, joins...), each(needed, func(path proto.ColumnPath) string { return path[0].Name })
		}
		narrow.Readings = append(narrow.Readings, Reading{v.suffix, query, v.reads(append(selected, l.Day.Name))})
		wide.Readings = append(wide.Readings, Reading{v.suffix, selectFrom([]string{"*"}, input, onDay), v.reads(v.names)})
	}
	return []Probe{narrow, wide}, nil
}

// narrowColumn picks what an analyst is likely to add up: a column that a rollup sums, another number in an array,
// or whatever there is.
func narrowColumn(l *proto.Layout, columns []*flatColumn) proto.ColumnPath {
	candidates := []proto.ColumnPath{{l.Day}}
	for _, r := range readers(l.Row.Fields, nil, nil) {
		if !r.path.Leaf().Repeated && flatNamesOf(columns, r.path) != nil {
			candidates = append(candidates, r.path)
		}
	}
	score := func(path proto.ColumnPath) (score int) {
		c := path.Leaf()
		isSummed := slices.ContainsFunc(l.Levels(), func(level *proto.Level) bool {
			return slices.ContainsFunc(level.Rollups, func(r proto.Rollup) bool { return r.Op == spec.Sum && r.Of.Leaf() == c })
		})
		isElement := slices.ContainsFunc(l.Levels(), func(level *proto.Level) bool { return crosses(path, level.Arrays) })
		for _, merit := range []bool{isElement, isSummed, c.Type.Summable(), c != l.Day && !slices.Contains(l.Key, c)} {
			score *= 2
			if merit {
				score++
			}
		}
		return score
	}
	return slices.MaxFunc(candidates, func(a, b proto.ColumnPath) int { return cmp.Compare(score(a), score(b)) })
}

// flatNamesOf leads to the column of _flat that shows a column of the table, or returns nil.
func flatNamesOf(columns []*flatColumn, path proto.ColumnPath) []string {
	for _, c := range columns {
		if slices.ContainsFunc(c.holders, func(holder proto.ColumnPath) bool { return holder.String() == path.String() }) {
			return []string{c.name}
		}
		if inner := flatNamesOf(c.fields, path); inner != nil {
			return append([]string{c.name}, inner...)
		}
	}
	return nil
}

// unnestTo reaches a column from the table's row, and gives the joins that this needs.
func unnestTo(path proto.ColumnPath) (expression string, joins []string) {
	expression = row
	for _, c := range path {
		expression = field(expression, c)
		if c.Repeated {
			item := fmt.Sprint("_item", len(joins))
			expression, joins = item, append(joins, "CROSS JOIN UNNEST("+expression+") AS "+item)
		}
	}
	return expression, joins
}

// leavesOf lists the scalars and lists of scalars in the column at a path.
func leavesOf(path proto.ColumnPath, c *proto.Column) (leaves []proto.ColumnPath) {
	if !c.IsStruct() {
		return []proto.ColumnPath{path}
	}
	for _, f := range current(c.Fields) {
		leaves = append(leaves, leavesOf(below(path, f), f)...)
	}
	return leaves
}

var ownName = regexp.MustCompile(`\b_\w+`)

// reads lists the table's leaves that some of the query's columns depend on. Like BigQuery's planner, it goes back
// through the steps, and keeps their clauses and those items that a later step uses.
func (q scanQuery) reads(names []string) []proto.ColumnPath {
	var kept []string
	for i, name := range q.names {
		if slices.Contains(names, name) {
			kept = append(kept, q.values[i])
		}
	}
	used := func() []string { return ownName.FindAllString(strings.Join(kept, " "), -1) }
	for _, step := range slices.Backward(q.queries[1:]) {
		kept = append(kept, step.clauses...)
		aliases := used()
		for _, item := range step.items {
			if slices.Contains(aliases, item[strings.LastIndex(item, " ")+1:]) {
				kept = append(kept, item)
			}
		}
	}
	var paths []proto.ColumnPath
	for _, c := range below(q.layout.Key, q.layout.Day) {
		if strings.Contains(strings.Join(kept, " "), column(c)) {
			paths = append(paths, proto.ColumnPath{c})
		}
	}
	for _, alias := range used() {
		paths = append(paths, q.sources[alias]...)
	}
	found := map[string]proto.ColumnPath{}
	for _, path := range paths {
		for _, leaf := range leavesOf(path, path.Leaf()) {
			found[leaf.String()] = leaf
		}
	}
	return each(slices.Sorted(maps.Keys(found)), func(name string) proto.ColumnPath { return found[name] })
}
