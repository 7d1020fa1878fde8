package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
)

// regrouping is a chain of GROUP BY steps, one for each depth of groups, from the deepest up to the table's row.
// The step for a depth leaves one row for each element of every level at that depth or above.
type regrouping struct {
	groups
	deepest    int
	aggregates []aggregate
}

// aggregate is a value that one step of a regrouping computes, and that later steps combine.
type aggregate struct {
	alias      string
	from, to   int // the depths of the first and last steps that have it
	expression string
	combine    func(partial string) string
}

func newRegrouping(g groups) *regrouping {
	return &regrouping{groups: g, deepest: slices.Max(each(g.levels(), depth))}
}

func depth(level *proto.Level) int { return len(level.Path) }

// aggregate declares an aggregate, and gives the column by which the step after its last reads it.
func (r *regrouping) aggregate(hint string, a aggregate) string {
	i := slices.IndexFunc(r.aggregates, func(b aggregate) bool {
		return a.expression == b.expression && a.from == b.from && a.to == b.to
	})
	if i < 0 {
		a.alias = r.alias(hint)
		i, r.aggregates = len(r.aggregates), append(r.aggregates, a)
	}
	return row + "." + r.aggregates[i].alias
}

// keep passes on, to a level's step, a column of the scan that is the same on all rows of each of its elements.
func (r *regrouping) keep(level *proto.Level, hint, column string) string {
	return r.aggregate(hint, aggregate{from: r.deepest, to: depth(level), expression: anyValue(column), combine: anyValue})
}

// anyValue relies on ANY_VALUE passing over NULLs, as GoogleSQL documents.
func anyValue(expression string) string { return call("ANY_VALUE", expression) }

func concatenated(arrays string) string { return call("ARRAY_CONCAT_AGG", arrays) }

// collect aggregates the values that are not NULL into an array, in order.
func collect(value string, order []string) string {
	return "ARRAY_AGG(" + value + " IGNORE NULLS ORDER BY " + list(order) + ")"
}

// choice asks for the values of the row that comes first in an order, among those that pass a test.
type choice struct {
	test          string
	values, order []string
	reversed      bool
}

// choose declares the aggregate for a choice. It gives the chosen row's values, and its keys in the order.
func (r *regrouping) choose(hint string, from, to int, c choice) (values, keys []string) {
	members := slices.Concat(c.values, c.order)
	first := func(candidate string, order []string) string {
		if c.reversed {
			order = descending(order)
		}
		return strings.TrimSuffix(collect(candidate, order), ")") + " LIMIT 1)[SAFE_OFFSET(0)]"
	}
	fields := func(of string) (fields []string) {
		for i := range members {
			fields = append(fields, fmt.Sprint(of, "._", i))
		}
		return fields
	}
	named := make([]string, len(members))
	for i, member := range members {
		named[i] = fmt.Sprint(member, " AS _", i)
	}
	chosen := fields(r.aggregate(hint, aggregate{
		from: from, to: to,
		expression: first(call("IF", c.test, call("STRUCT", named...), "NULL"), c.order),
		combine:    func(partial string) string { return first(partial, fields(partial)[len(c.values):]) },
	}))
	return chosen[:len(c.values):len(c.values)], chosen[len(c.values):]
}

// addSteps adds the steps, once every aggregate has been declared.
func (r *regrouping) addSteps() {
	for d := r.deepest; d >= 0; d-- {
		var key []string
		for _, level := range r.levels() {
			if depth(level) <= d {
				key = append(key, r.key(level)...)
			}
		}
		items := slices.Clone(key)
		for _, a := range r.aggregates {
			if a.from == d {
				items = append(items, a.expression+" AS "+a.alias)
			} else if a.to <= d && d < a.from {
				items = append(items, a.combine(row+"."+a.alias)+" AS "+a.alias)
			}
		}
		r.add(fmt.Sprint("_depth", d), items, "GROUP BY "+list(key))
	}
}
