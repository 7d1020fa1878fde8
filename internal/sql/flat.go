package sql

import (
	"fmt"
	"slices"

	"nestd/proto"
)

// eventViews writes the views that have a row for each event: _flat and _unnested.
type eventViews struct {
	layout  *proto.Layout // with the columns that were renamed
	schema  schema
	history history
	parts   []*part
	shown   []*part // the parts whose rows are events
	columns []*flatColumn
}

func newEventViews(configured *proto.Layout, existing Existing) (eventViews, error) {
	v := eventViews{schema: schemaOf(configured, existing.Columns), history: newHistory(configured, existing.Flat)}
	var err error
	if v.layout, err = v.history.withFormer(configured, v.schema); err != nil {
		return v, err
	}
	v.parts = slices.DeleteFunc(partsOf(v.layout.Level), func(p *part) bool {
		return p.isExtras() && v.schema.inside(p.level.Path).find(proto.ExtrasColumn) == nil // only a renamed column asks for it
	})
	for _, p := range v.parts {
		if p.set != nil && !p.isExtras() || takesBareEvents(p.level) {
			v.shown = append(v.shown, p)
		}
	}
	if v.columns, err = flatColumns(v.layout, v.shown, v.history.former); err != nil {
		return v, fmt.Errorf("pipeline %s: %w", configured.Pipeline.Name, err)
	}
	return v, nil
}

// flat gives each event once, with the merged values of its row and groups. A row or a group's element whose events
// all left no element gets one row, from its header.
func (v eventViews) flat() scanQuery {
	s := newScan(stepsFrom(v.layout.Pipeline.Table), v.layout, v.schema, v.parts)
	dropRepeats(s)
	g := joinSessions(s)
	mergeLatest(g)
	isEvent := each(v.shown, func(p *part) string {
		if p.set != nil {
			return s.is(p)
		}
		element := g.identity(p.level)
		return all([]string{s.is(p), "COUNTIF(NOT " + s.is(p) + ")" + over(element) + " = 0", "ROW_NUMBER()" + over(element) + " = 1"})
	})
	if len(elementParts(v.shown)) < len(v.shown) {
		s.add("_events", []string{"*"}, "WHERE TRUE", "QUALIFY "+some(isEvent))
	} else {
		s.add("_events", []string{"*"}, "WHERE "+some(isEvent))
	}
	return v.finish(g, "_row._copy")
}

// unnested gives the events as each row holds them. It compares no rows, and so reads no more than its columns.
func (v eventViews) unnested() scanQuery {
	parts := each(v.shown, func(p *part) *part {
		if p.set == nil {
			return p
		}
		return &part{level: p.level, set: p.set} // it covers no level, so an empty array gives no row
	})
	s := newScan(stepsFrom(v.layout.Pipeline.Table), v.layout, v.schema, parts)
	if len(elementParts(parts)) < len(parts) {
		s.add("_events", []string{"*"}, "WHERE "+some(each(parts, func(p *part) string {
			if p.set != nil {
				return s.is(p)
			}
			return s.is(p) + " AND " + isEmpty(s, p.level)
		})))
	}
	if overlap(v.shown) {
		event := append(entityDay(v.layout), written(s), eventID(s), "_row._part")
		s.add("_numbered", []string{"*", "ROW_NUMBER()" + over(event) + " AS _copy"})
		return v.finish(groups{scan: s}, written(s), "_row._copy")
	}
	return v.finish(groups{scan: s})
}

// isEmpty tests, on a header's row, that the stored row or group's element has no elements.
func isEmpty(s *scan, level *proto.Level) string {
	var tests []string
	for _, c := range current(level.Column.Fields) {
		if c.Repeated && c.Field == nil && s.schema.inside(level.Path).find(c.Name) != nil {
			tests = append(tests, "NOT EXISTS (SELECT 1 FROM UNNEST("+field(s.stored(level.Path), c)+"))")
		}
	}
	return s.selects(all(tests), "empty")
}

// finish names the values. If an event may have several elements, it first puts together those that have its id and
// agree in the further columns.
func (v eventViews) finish(g groups, further ...string) scanQuery {
	q, values := scanQuery{scan: g.scan}, flatValues{g, v.shown}
	for _, c := range v.columns {
		expression, _ := c.expression(values.places, 0)
		q.addColumn(c.name, expression)
	}
	for _, level := range g.levels() {
		if level.Gap > 0 && reaches(v.shown, level) {
			q.addColumn(startColumn(level), values.sessionStart(level))
		}
	}
	q.addColumn(proto.ExtraColumn, values.extra())
	if overlap(v.shown) {
		joinElements(g, further)
	}
	return q
}

// joinElements adds the step that makes one row of the elements that an event gave to several sets.
func joinElements(g groups, further []string) {
	id := eventID(g.scan)
	event := slices.Concat(g.entity, further, []string{id, call("IF", id+" IS NULL", "_row._part", "NULL")})
	items := slices.Clone(g.entity)
	for _, alias := range g.aliases {
		if column := row + "." + alias; !slices.Contains(event, column) {
			items = append(items, anyValue(column)+" AS "+alias)
		}
	}
	for _, level := range g.levels() {
		if start := g.starts[level]; start != "" {
			items = append(items, anyValue(start)+" AS "+aliasOf(start))
		}
	}
	g.add("_whole", items, "GROUP BY "+list(event))
}

// reaches reports whether any of the parts lies in a level.
func reaches(parts []*part, level *proto.Level) bool {
	return slices.ContainsFunc(parts, func(p *part) bool { return p.within(level) })
}

// startColumn names the column that has the time at which an event's session began.
func startColumn(group *proto.Level) string {
	const maxName = 300
	name := "_start_" + underscored(group.Path)
	if len(name) > maxName {
		return fmt.Sprint("_start_", depth(group), "_", group.Column.Number)
	}
	return name
}
