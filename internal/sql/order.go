package sql

import (
	"slices"
	"strconv"
	"strings"

	"nestd/proto"
	"nestd/proto/value"
)

// This file says what identifies an event, and in which order events stand: by time, then by the pipeline's `order`,
// then by arrival. Across rows, arrival is _written, with NULL first. Within a row it is the event's place.

func written(s *scan) string { return s.of(s.layout.Level, s.layout.Written) }

// eventTime gives the time of a set's elements.
func eventTime(s *scan, p *part) string {
	return s.first("time", s.schema.holders(p, proto.TimeColumn, p.set.Time))
}

// position gives the time and the `order` values that a level keeps for a latest value or a first event.
func position(s *scan, level *proto.Level, at proto.Position) []string {
	return each(positionColumns(at), func(c *proto.Column) string { return s.of(level, c) })
}

func positionColumns(at proto.Position) []*proto.Column {
	return append([]*proto.Column{at.Time}, at.Order...)
}

// elementOrder lists the keys that sort a set's elements. It needs dropRepeats.
func elementOrder(s *scan, p *part) []string {
	keys := []string{eventTime(s, p)}
	for i, path := range p.set.Order {
		keys = append(keys, s.first("order", s.schema.holders(p, orderColumn(i), path)))
	}
	// Rows without _written broke ties by id, within a row and across rows.
	keys = append(keys, written(s), call("IF", written(s)+" IS NULL", eventID(s), "NULL"))
	for _, array := range p.set.Arrays {
		if seq := seqColumn(array); seq != nil {
			keys = append(keys, s.of(p.level, array, seq))
		}
	}
	// The last two only make the order total, which keeps the set's arrays aligned.
	return append(keys, s.offset(p.set.Arrays[0]), eventID(s), "_row._copy")
}

func orderColumn(i int) string {
	if i == 0 {
		return proto.OrderColumn
	}
	return proto.OrderColumn + strconv.Itoa(i+1)
}

// groupOrder lists the keys that sort a group's stored elements by their first events.
func groupOrder(s *scan, group *proto.Level) []string {
	keys := append(position(s, group, group.First), written(s))
	if seq := seqColumn(group.Column); seq != nil {
		keys = append(keys, s.of(group, seq))
	}
	keys = append(keys, s.offset(group.Column))
	for _, c := range group.Key { // only to make the order total
		keys = append(keys, s.of(group, c))
	}
	return keys
}

// seqColumn returns nil unless the array's elements hold their rank within the row.
func seqColumn(array *proto.Column) *proto.Column {
	if c := array.Child(proto.SeqColumn); c != nil && !c.Retired {
		return c
	}
	return nil
}

// dropRepeats keeps, of the events of an entity-day that have one id, the first to arrive. Elements without an id
// are all kept, and the new column _copy tells them apart.
func dropRepeats(s *scan) {
	parts := elementParts(s.parts)
	if len(parts) == 0 {
		return
	}
	event := append(entityDay(s.layout), eventID(s))
	place := combine("COALESCE", each(parts, func(p *part) string { return s.offset(p.set.Arrays[0]) }))
	isFirst := "_copy = 1"
	if len(parts) > 1 { // an id's later use may have joined other arrays
		isFirst += " AND RANK()" + over(event, written(s)) + " = 1"
	}
	s.add("_once", []string{"*", "ROW_NUMBER()" + over(append(event, "_row._part"), written(s), place) + " AS _copy"},
		"WHERE TRUE", "QUALIFY "+eventID(s)+" IS NULL OR "+isFirst)
}

// eventID gives the id hash of each element. It is NULL for headers.
func eventID(s *scan) string {
	var cases []string
	var sources []proto.ColumnPath
	for _, p := range elementParts(s.parts) {
		own := s.schema.own(p, proto.IDColumn, value.Int64)
		parts := each(p.set.ID, func(path proto.ColumnPath) []proto.ColumnPath { return sameSource(p, path) })
		hashes := each(own, s.stored)
		if len(parts) > 0 {
			hashes = append(hashes, idHash(s.layout, each(parts, s.firstStored)))
		}
		if len(hashes) > 0 {
			cases = append(cases, "WHEN "+present(s.offsets[p.set.Arrays[0]])+" THEN "+combine("COALESCE", hashes))
			sources = slices.Concat(sources, own, slices.Concat(parts...))
		}
	}
	if cases == nil {
		return s.selects(cast("NULL", value.Int64), "id")
	}
	return s.selects("CASE "+strings.Join(cases, " ")+" END", "id", sources...)
}

// idHash hashes the parts of an id as proto.Layout describes.
func idHash(l *proto.Layout, parts []string) string {
	parts = slices.Clone(parts)
	for i, part := range parts {
		switch l.ID[i].Type {
		case value.Int64:
			parts[i] = cast(part, value.String)
		case value.Timestamp:
			parts[i] = cast(micros(part), value.String)
		case value.Date:
			parts[i] = cast(call("UNIX_DATE", part), value.String)
		}
	}
	if len(parts) > 1 {
		parts = each(parts, func(part string) string {
			prefix := call("CONCAT", cast(call("BYTE_LENGTH", part), value.String), `":"`)
			return cast(prefix, value.Bytes) + ", " + cast(part, value.Bytes)
		})
	}
	return call("FARM_FINGERPRINT", combine("CONCAT", parts))
}
