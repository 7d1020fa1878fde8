package sql

import (
	"fmt"
	"slices"

	"nestd/proto"
	"nestd/proto/value"
)

// flatValues finds an event's values among the columns of a scan.
type flatValues struct {
	groups
	shown []*part
}

// held is a place where a flat column's value may be. column is nil unless that is a column of the table.
type held struct {
	column     *proto.Column
	expression string
}

// places lists where a field of the event itself may be. A latest value stands in only for events whose own value
// was not kept, and that of an inner group comes before an outer one's.
func (v flatValues) places(c *flatColumn) (places []held) {
	if c.isTime {
		return []held{{nil, v.time()}}
	}
	var entity []held // the key and the day hold a field for every event
	var latest []proto.ColumnPath
	var keeping []string // tests for the events whose own value is kept
	for _, path := range c.holders {
		level := v.levelOf(path)
		switch top := path[depth(level)]; {
		case slices.Contains(level.Latest, top):
			latest = append(latest, path)
		case slices.Contains(level.Arrays, top):
			places, keeping = append(places, held{path.Leaf(), v.column(path)}), append(keeping, v.joined(top))
		case level.Parent != nil: // a group's key
			places, keeping = append(places, held{path.Leaf(), v.column(path)}), append(keeping, v.joined(level.Column))
		default:
			entity = append(entity, held{path.Leaf(), v.column(path)})
		}
	}
	if entity != nil {
		return entity
	}
	if c.tested {
		told, pinning := v.told(c)
		places, keeping = append(places, told...), append(keeping, pinning...)
	}
	slices.SortStableFunc(latest, func(a, b proto.ColumnPath) int { return depth(v.levelOf(b)) - depth(v.levelOf(a)) })
	for _, path := range latest {
		expression := v.column(path)
		if len(keeping) > 0 {
			expression = call("IF", some(keeping), "NULL", expression)
		}
		places = append(places, held{path.Leaf(), expression})
	}
	if len(places) == 0 {
		return []held{{nil, cast("NULL", c.kind)}}
	}
	return places
}

// levelOf gives the innermost level on a path.
func (v flatValues) levelOf(path proto.ColumnPath) *proto.Level {
	level := v.layout.Level
	for groupOf(level, path[depth(level)]) != nil {
		level = groupOf(level, path[depth(level)])
	}
	return level
}

// joined tests for the events that joined an array or a group.
func (v flatValues) joined(array *proto.Column) string { return present(v.offset(array)) }

// time is an element's own. A header's is that of the newest value that its events left.
func (v flatValues) time() string {
	times := each(elementParts(v.shown), func(p *part) string { return eventTime(v.scan, p) })
	for _, p := range v.shown { // inner levels come first
		if p.set != nil {
			continue
		}
		stamps := each(p.level.Stamps, func(s proto.Stamp) string { return v.of(p.level, s.Time) })
		if len(stamps) > 0 {
			times = append(times, "(SELECT MAX(_stamp) FROM UNNEST(["+list(stamps)+"]) AS _stamp)")
		}
		if p.level.Parent != nil {
			times = append(times, v.of(p.level, p.level.First.Time))
		}
	}
	return combine("COALESCE", times)
}

// sessionStart is the start of the merged session or, if sessions have not been joined, of the stored one.
func (v flatValues) sessionStart(group *proto.Level) string {
	if start := v.starts[group]; start != "" {
		return call("TIMESTAMP_MICROS", start)
	}
	return v.of(group, group.First.Time)
}

func (v flatValues) extra() string {
	extras := []string{cast("NULL", value.JSON)} // in case no array has the column
	for _, p := range elementParts(v.shown) {
		extras = append(extras, each(v.schema.own(p, proto.ExtraColumn, value.JSON), v.column)...)
	}
	return combine("COALESCE", extras[min(1, len(extras)-1):])
}

// told gives the values that joining a branch implies. Any other value is in _extra.
func (v flatValues) told(c *flatColumn) (places []held, pinning []string) {
	typed := func(text string) string {
		if c.kind == value.String {
			return text
		}
		return "SAFE_" + cast(text, c.kind)
	}
	for _, b := range allBranches(v.layout) {
		if test := b.condition(c.source); test != nil && pins(test) && v.offsets[b.column] != "" {
			places = append(places, held{nil, call("IF", v.joined(b.column), typed(literal(test.Values[0])), "NULL")})
			pinning = append(pinning, v.joined(b.column))
		}
	}
	inExtra := slices.ContainsFunc(elementParts(v.shown), func(p *part) bool { return !keeps(p, c) })
	if path, ok := jsonPath(c.source.Keys); ok && inExtra && c.source.Meta == "" {
		places = append(places, held{nil, typed(call("JSON_VALUE", v.extra(), path))})
	}
	return places, pinning
}

// keeps reports whether a part's elements have a tested field's value in a column, or by meeting a condition.
func keeps(p *part, c *flatColumn) bool {
	pinned := slices.ContainsFunc(p.route(), func(b branch) bool { test := b.condition(c.source); return test != nil && pins(test) })
	return pinned || slices.ContainsFunc(c.holders, func(path proto.ColumnPath) bool { return crosses(path, p.set.Arrays) })
}

func crosses(path proto.ColumnPath, columns []*proto.Column) bool {
	return slices.ContainsFunc(path, func(c *proto.Column) bool { return slices.Contains(columns, c) })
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
		expression = combine("COALESCE", values)
		return expression, []string{expression + " IS NULL"}
	}
	size := combine("GREATEST", each(values, length))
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
		for _, path := range f.holders {
			for _, l := range lists {
				if i := slices.Index(path, l.column); i >= 0 {
					places = append(places, held{path.Leaf(), field(l.expression+"[SAFE_OFFSET("+offset+")]", path[i+1:]...)})
				}
			}
		}
		return places
	}, depth)
	return fmt.Sprintf("ARRAY(SELECT AS STRUCT %s FROM UNNEST(GENERATE_ARRAY(0, %s - 1)) AS %s ORDER BY %[3]s)", list(fields), size, offset)
}
