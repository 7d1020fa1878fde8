package sql

import (
	"fmt"
	"slices"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

func (t table) flat() (string, error) {
	columns, err := t.flatColumns()
	if err != nil {
		return "", err
	}
	s := &steps{last: tableName(t.Pipeline.Table)}
	t.addEvents(s)
	if t.takesBareEvents() {
		t.addBareEvents(s)
	} else {
		s.add("_stored", []string{"*"}, "WHERE _row._group IS NOT NULL")
	}
	if t.groupsOverlap() {
		t.addWholeEvents(s)
	}
	items := each(columns, func(c *flatColumn) string {
		expression, _ := c.expression(t.eventValues, 0)
		return as(expression, c.name)
	})
	if len(t.Arrays) > 0 {
		items = append(items, as(t.extra(), proto.ExtraColumn))
	}
	return s.finish(items), nil
}

// takesBareEvents reports whether an event may set `latest` values and join no array.
func (t table) takesBareEvents() bool {
	return len(t.Latest) > 0 && !slices.ContainsFunc(t.ArraySets, func(g *proto.ArraySet) bool { return len(g.When) == 0 })
}

// addBareEvents keeps the elements, and one row for an entity-day that has none: all that is left of its events.
func (t table) addBareEvents(s *steps) {
	newest := "(SELECT MAX(_stamp) FROM UNNEST([" + list(each(t.stampColumns(), column)) + "]) AS _stamp)"
	s.add("_counted", []string{"*", "COUNT(_row._group) OVER (PARTITION BY " + list(t.entityDay()) + ") AS _elements"})
	s.add("_stored", []string{"* REPLACE (IF(_row._group IS NULL, " + newest + ", _row._time) AS _time)"},
		"WHERE _row._group IS NOT NULL OR _row._elements = 0 AND _row._copy = 1")
}

// groupsOverlap reports whether an event may join several groups.
func (t table) groupsOverlap() bool {
	for i, g := range t.ArraySets {
		if slices.ContainsFunc(t.ArraySets[:i], func(other *proto.ArraySet) bool { return !exclusive(g, other) }) {
			return true
		}
	}
	return false
}

func exclusive(a, b *proto.ArraySet) bool {
	return slices.ContainsFunc(a.When, func(mine spec.Condition) bool {
		theirs := condition(b, mine.Path)
		if theirs == nil || !samePath(mine.Path, theirs.Path) || slices.Contains(theirs.Values, spec.AnyValue) {
			return false
		}
		return !slices.ContainsFunc(mine.Values, func(v string) bool { return v == spec.AnyValue || slices.Contains(theirs.Values, v) })
	})
}

// addWholeEvents puts together the elements that one event gave to several groups.
func (t table) addWholeEvents(s *steps) {
	items := append(t.entityDay(), "_row._time")
	for _, c := range t.Latest {
		items = append(items, as(call("ANY_VALUE", column(c)), c.Name))
	}
	for _, c := range t.Arrays {
		items = append(items, as("ARRAY_AGG("+column(c)+" IGNORE NULLS)[SAFE_OFFSET(0)]", c.Name))
	}
	for i := range t.ArraySets {
		items = append(items, fmt.Sprintf("LOGICAL_OR(_row._group = %d) AS _joined%[1]d", i))
	}
	s.add("_whole", items, t.groupByEntityDay()+", _row._time, _row._id, _row._copy, IF(_row._id IS NULL, _row._group, NULL)")
}

func (t table) joined(group int) string {
	if t.groupsOverlap() {
		return fmt.Sprint("_row._joined", group)
	}
	return fmt.Sprint("_row._group = ", group)
}

func (t table) extra() string { return fold("COALESCE", t.own(t.Arrays, proto.ExtraColumn)) }

// held is a place where a flat column's value may be. column is nil unless that is a column of the table.
type held struct {
	column     *proto.Column
	expression string
}

// eventValues lists where a field of the event itself may be. The entity's `latest` value stands in only for
// events whose own value was not kept.
func (t table) eventValues(c *flatColumn) (places []held) {
	if c.isTime {
		return []held{{nil, "_row._time"}}
	}
	var latest []proto.ColumnPath
	var keeping []string // tests for the groups that keep the event's own value
	for _, trail := range c.holders {
		place := held{trail.Leaf(), field(row, trail...)}
		switch group := t.groupOf(trail[0]); {
		case group >= 0:
			places, keeping = append(places, place), append(keeping, t.joined(group))
		case slices.Contains(t.Latest, trail[0]):
			latest = append(latest, trail)
		default:
			return []held{place}
		}
	}
	if c.tested {
		told, pinning := t.toldValues(c)
		places, keeping = append(places, told...), append(keeping, pinning...)
	}
	for _, trail := range latest {
		expression := field(row, trail...)
		if len(keeping) > 0 {
			expression = call("IF", some(keeping), "NULL", expression)
		}
		places = append(places, held{trail.Leaf(), expression})
	}
	if len(places) == 0 {
		return []held{{nil, cast("NULL", c.kind)}}
	}
	return places
}

// toldValues gives the values that joining a group implies. Where a `when` lists several, the value is in _extra.
func (t table) toldValues(c *flatColumn) (places []held, pinning []string) {
	typed := func(text string) string {
		if c.kind == value.String {
			return text
		}
		return "SAFE_" + cast(text, c.kind)
	}
	inExtra := false
	for i, g := range t.ArraySets {
		switch test := condition(g, c.source); {
		case test == nil:
		case pins(test):
			places = append(places, held{nil, call("IF", t.joined(i), typed(literal(test.Values[0])), "NULL")})
			pinning = append(pinning, t.joined(i))
		case !slices.ContainsFunc(c.holders, func(trail proto.ColumnPath) bool { return t.groupOf(trail[0]) == i }):
			inExtra = true
		}
	}
	if path, ok := jsonPath(c.source.Keys); ok && inExtra && c.source.Meta == "" {
		places = append(places, held{nil, typed(call("JSON_VALUE", t.extra(), path))})
	}
	return places, pinning
}

// expression gives the column's value, and the tests that all hold where it has none. depth counts the lists around it.
func (c *flatColumn) expression(find func(*flatColumn) []held, depth int) (expression string, absences []string) {
	if c.isObject() {
		fields, absences := c.fieldExpressions(find, depth)
		return unless(absences, call("STRUCT", fields...)), absences
	}
	places := find(c)
	values := each(places, func(h held) string { return h.expression })
	if !c.repeated {
		expression = fold("COALESCE", values)
		return expression, []string{expression + " IS NULL"}
	}
	size := fold("GREATEST", each(values, length))
	if c.kind == 0 {
		return c.zip(places, size, depth+1), []string{size + " = 0"}
	}
	for _, v := range values {
		expression += " WHEN ARRAY_LENGTH(" + v + ") > 0 THEN " + v
	}
	return "CASE" + expression + " ELSE [] END", []string{size + " = 0"}
}

func (c *flatColumn) fieldExpressions(find func(*flatColumn) []held, depth int) (fields, absences []string) {
	for _, f := range c.fields {
		expression, tests := f.expression(find, depth)
		fields, absences = append(fields, as(expression, f.name)), append(absences, tests...)
	}
	return fields, absences
}

// zip rebuilds one of the event's lists of objects from the columns that each hold some of its fields.
func (c *flatColumn) zip(lists []held, size string, depth int) string {
	offset := fmt.Sprint("_offset", depth)
	fields, _ := c.fieldExpressions(func(f *flatColumn) (places []held) {
		for _, trail := range f.holders {
			for _, l := range lists {
				if i := slices.Index(trail, l.column); i >= 0 {
					places = append(places, held{trail.Leaf(), field(l.expression+"[SAFE_OFFSET("+offset+")]", trail[i+1:]...)})
				}
			}
		}
		return places
	}, depth)
	return fmt.Sprintf("ARRAY(SELECT AS STRUCT %s FROM UNNEST(GENERATE_ARRAY(0, %s - 1)) AS %s ORDER BY %[3]s)", list(fields), size, offset)
}
