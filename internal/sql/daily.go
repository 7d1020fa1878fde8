package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

func (t table) daily() string {
	s := &steps{last: tableName(t.Pipeline.Table)}
	t.addEvents(s)
	return s.finish(t.merged(), t.groupByEntityDay())
}

func (t table) groupByEntityDay() string { return "GROUP BY " + list(t.entityDay()) }

// merged lists the table's columns as aggregates of what addEvents gives.
func (t table) merged() []string {
	return each(t.columns(), func(c *proto.Column) string {
		if c == t.Day || slices.Contains(t.Key, c) {
			return column(c)
		}
		if slices.Contains(t.Arrays, c) {
			return as(t.mergedArray(c), c.Name)
		}
		if i := slices.IndexFunc(t.Rollups, func(r proto.Rollup) bool { return r.Column == c }); i >= 0 {
			return as(t.rollup(t.Rollups[i]), c.Name)
		}
		return as(call("ANY_VALUE", column(c)), c.Name)
	})
}

func (t table) mergedArray(array *proto.Column) string {
	group, element := t.groupOf(array), column(array)
	if len(t.ArraySets[group].Arrays) > 1 {
		// Where a row lacks this array, an element of NULLs keeps it aligned with the others.
		element = fmt.Sprintf("IF(_row._group = %d, IFNULL(%[2]s, (SELECT AS STRUCT %[2]s.*)), NULL)", group, element)
	}
	return "IFNULL(ARRAY_AGG(" + element + " IGNORE NULLS ORDER BY _row._time, _row._id, _row._copy), [])"
}

func (t table) rollup(r proto.Rollup) string {
	switch {
	case r.Op != spec.Count:
		function := strings.ToUpper(string(r.Op))
		return call(function, across(function, column(r.Of[0]), r.Of[1:], func(leaf string) string {
			if r.Column.Type == value.Float64 { // changes no value; emulators otherwise take a nested 2.0 for an integer
				return call("IEEE_DIVIDE", leaf, "1")
			}
			return leaf
		}))
	case len(r.Of) == 1:
		return fmt.Sprintf("COUNTIF(_row._group = %d)", t.groupOf(r.Of[0]))
	default:
		one := func(leaf string) string { return "IF(" + leaf + " IS NULL, 0, 1)" }
		return "IFNULL(SUM(" + across("SUM", column(r.Of[0]), r.Of[1:], one) + "), 0)"
	}
}

// across follows a trail from a STRUCT, measures what is at its end, and aggregates over each list on the way.
func across(function, from string, trail proto.ColumnPath, measure func(leaf string) string) string {
	for i, c := range trail {
		if from = field(from, c); c.Repeated {
			item := fmt.Sprint("_item", len(trail)-i)
			return fmt.Sprintf("(SELECT %s(%s) FROM UNNEST(%s) AS %s)", function, across(function, item, trail[i+1:], measure), from, item)
		}
	}
	return measure(from)
}
