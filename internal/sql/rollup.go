package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// operand is what a rollup reads: a column on the rows of the innermost array or group of its path.
type operand struct {
	depth  int    // of the regrouping's step that aggregates those rows
	isRow  string // tests for them
	column string // NULL on other rows; empty if the rollup counts the rows themselves
	isList bool
	rest   proto.ColumnPath // from an item of the list down
	order  func() []string  // sorts the rows
}

// operand follows a rollup's path from a level.
func (n nester) operand(level *proto.Level, path proto.ColumnPath) operand {
	for len(path) > 0 && groupOf(level, path[0]) != nil {
		level, path = groupOf(level, path[0]), path[1:]
	}
	var o operand
	var p *part
	if len(path) > 0 {
		p = n.partOf(path[0])
	}
	if p != nil {
		o = operand{depth: n.deepest, isRow: n.is(p), order: func() []string { return elementOrder(n.scan, p) }}
	} else {
		o = operand{depth: depth(level) - 1, isRow: n.inside(level), order: func() []string { _, order := n.firstEvent(level); return order }}
	}
	if len(path) == 0 || p != nil && len(path) == 1 {
		return o
	}
	if i := slices.IndexFunc(path, func(c *proto.Column) bool { return c.Repeated && c.Field != nil }); i >= 0 {
		path, o.rest, o.isList = path[:i+1], path[i+1:], true
	}
	switch {
	case p != nil:
		o.column = n.of(level, path...)
	case slices.Contains(level.Latest, path[0]):
		o.column = n.latest(level, path)
	default:
		o.column = call("IF", o.isRow, n.value(level, path[0]), "NULL")
	}
	return o
}

// items gives the FROM clause over the values in an operand's list, the value, and the keys that sort them.
func (o operand) items() (from, item string, order []string) {
	var joins []string
	unnest := func(array string) {
		item = fmt.Sprint("_item", len(joins))
		joins = append(joins, fmt.Sprintf("UNNEST(%s) AS %s WITH OFFSET AS %[2]s_offset", array, item))
		order = append(order, item+"_offset")
	}
	unnest(o.column)
	for _, c := range o.rest {
		item = field(item, c)
		if c.Repeated {
			unnest(item)
		}
	}
	return "FROM " + strings.Join(joins, " CROSS JOIN "), item, order
}

// rollup computes a rollup from the merged elements. It reads only the leaf at the end of its path.
func (n nester) rollup(level *proto.Level, r proto.Rollup) string {
	o := n.operand(level, r.Of)
	declare := func(expression, combiner string) string {
		combine := func(partial string) string { return call(combiner, partial) }
		return n.aggregate(r.Column.Name, aggregate{from: o.depth, to: depth(level), expression: expression, combine: combine})
	}
	switch r.Op {
	case spec.Count:
		return call("IFNULL", declare(o.count(), "SUM"), "0")
	case spec.Distinct:
		return "(SELECT COUNT(DISTINCT _value) FROM UNNEST(" + declare(o.values(), "ARRAY_CONCAT_AGG") + ") AS _value)"
	case spec.First, spec.Last:
		end := o.end(r.Op == spec.Last)
		chosen, _ := n.choose(r.Column.Name, o.depth, depth(level), choice{present(end), []string{end}, o.order(), r.Op == spec.Last})
		return chosen[0]
	default:
		function := strings.ToUpper(string(r.Op))
		return declare(o.total(function, r.Column.Type), function)
	}
}

func (o operand) count() string {
	switch {
	case o.column == "":
		return call("COUNTIF", o.isRow)
	case o.isList:
		from, item, _ := o.items()
		return "SUM((SELECT COUNTIF(" + present(item) + ") " + from + "))"
	default:
		return call("COUNTIF", present(o.column))
	}
}

// values aggregates an array that has each of the operand's values at least once.
func (o operand) values() string {
	if !o.isList {
		return "ARRAY_AGG(DISTINCT " + o.column + " IGNORE NULLS)"
	}
	from, item, _ := o.items()
	return concatenated("ARRAY(SELECT " + item + " " + from + " WHERE " + present(item) + ")")
}

// end gives a row's first or last value.
func (o operand) end(last bool) string {
	if !o.isList {
		return o.column
	}
	from, item, order := o.items()
	if last {
		order = descending(order)
	}
	return "(SELECT " + item + " " + from + " WHERE " + present(item) + " ORDER BY " + list(order) + " LIMIT 1)"
}

// total aggregates with SUM, MIN or MAX.
func (o operand) total(function string, kind value.Type) string {
	from, item := "", o.column
	if o.isList {
		from, item, _ = o.items()
	}
	if kind == value.Float64 { // changes no value; emulators otherwise take a nested 2.0 for an integer
		item = call("IEEE_DIVIDE", item, "1")
	}
	if o.isList {
		item = "(SELECT " + call(function, item) + " " + from + ")"
	}
	return call(function, item)
}
