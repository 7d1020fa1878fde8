package sql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nestd/proto"
	"nestd/proto/value"
)

// addEvents takes steps that end in rows of the table's shape, and adds those that give each element once.
// The result has the key, the day, the entity-day's `latest` values and their times, the carried columns, and:
//
//	_group      the number of the group of aligned arrays
//	each array  as one element, which is NULL in other groups and in rows written before the array was added
//	_id, _time  the event's id hash and time; NULL in rows that hold neither, whose elements are all kept
//	_copy       tells those elements apart
//
// Each input row also gives some rows with a NULL _group, so that a row with no elements is not lost.
func (t table) addEvents(s *steps, carried ...string) {
	t.addLatest(s, carried)
	t.addSlots(s, carried)

	var ids, texts, times []string
	for _, g := range t.ArraySets {
		id, text := t.id(g)
		ids, texts, times = append(ids, id), append(texts, text), append(times, t.time(g))
	}
	identified := []string{"*", as(byGroup("_row._group", ids, "INT64"), "_id"), as(byGroup("_row._group", times, "TIMESTAMP"), "_time")}
	identity := append(t.entityDay(), "_row._group", "_row._id")
	if slices.ContainsFunc(texts, func(text string) bool { return text != "NULL" }) {
		identified, identity = append(identified, as(byGroup("_row._group", texts, ""), "_id_text")), append(identity, "_row._id_text")
	}
	s.add("_identified", identified)
	s.add("_events",
		[]string{"*", "ROW_NUMBER() OVER (PARTITION BY " + list(identity) + " ORDER BY _row._time, _row._offset) AS _copy"},
		"WHERE TRUE", "QUALIFY _copy = 1 OR _row._id IS NULL")
}

// byGroup picks one of the expressions by a group's number. With no groups it is a NULL of the type.
func byGroup(number string, expressions []string, kind string) string {
	if len(expressions) == 0 {
		return "CAST(NULL AS " + kind + ")"
	}
	text := "CASE " + number
	for i, expression := range expressions {
		text += fmt.Sprintf(" WHEN %d THEN %s", i, expression)
	}
	return text + " END"
}

// addLatest gives every row of an entity-day the same `latest` values, the newest, leaf by leaf.
func (t table) addLatest(s *steps, carried []string) {
	if len(t.Latest) == 0 {
		return
	}
	partition := "PARTITION BY " + list(t.entityDay())
	kept := slices.Concat(t.entityDay(), each(t.Arrays, column), carried)
	newest := slices.Concat(kept, each(t.Latest, column))
	leaves := map[*proto.Column]string{}
	for i, stamp := range t.Stamps {
		leaf, at, alias := stamp.Value.Leaf(), field(row, stamp.Value...), "_newest"+strconv.Itoa(i)
		order := []string{absent(leaf, at), column(stamp.Time) + " DESC", orderable(leaf, at) + " DESC"}
		over := " OVER (" + partition + " ORDER BY " + list(order) + ")"
		newest = append(newest, as(call("FIRST_VALUE", at)+over, alias), as(call("FIRST_VALUE", column(stamp.Time))+over, stamp.Time.Name))
		if leaves[leaf] = row + "." + alias; leaf.Repeated {
			leaves[leaf] = call("IFNULL", leaves[leaf], "[]")
		}
	}
	s.add("_newest", newest)
	for _, c := range t.Latest {
		rebuilt, _ := assemble(c, column(c), func(leaf *proto.Column, _ string) string { return leaves[leaf] })
		kept = append(kept, as(rebuilt, c.Name))
	}
	s.add("_latest", append(kept, each(t.stampColumns(), column)...))
}

// orderable stands in for the values that ORDER BY does not take.
func orderable(c *proto.Column, expression string) string {
	if c.Repeated || !c.Type.Ordered() {
		return call("TO_JSON_STRING", expression)
	}
	return expression
}

// leafFunc gives the value of a scalar or a list, whose type is that of the template.
type leafFunc func(c *proto.Column, template string) string

// assemble builds a column of the template's type from its leaves. A STRUCT is NULL if they are all absent.
func assemble(c *proto.Column, template string, leaf leafFunc) (expression string, absences []string) {
	if !c.IsStruct() || c.Repeated {
		expression = leaf(c, template)
		return expression, []string{absent(c, expression)}
	}
	fields, absences := assembleFields(c, template, leaf)
	return unless(absences, refill(template, fields)), absences
}

func assembleFields(c *proto.Column, template string, leaf leafFunc) (fields, absences []string) {
	for _, f := range current(c.Fields) {
		expression, tests := assemble(f, field(template, f), leaf)
		fields, absences = append(fields, as(expression, f.Name)), append(absences, tests...)
	}
	return fields, absences
}

// addSlots gives a row for each offset of each group. Offset -1 stands for the input row itself.
func (t table) addSlots(s *steps, carried []string) {
	items := slices.Concat(t.entityDay(), each(t.Latest, column), each(t.stampColumns(), column), carried)
	if len(t.ArraySets) == 0 {
		s.add("_slots", append(items, "CAST(NULL AS INT64) AS _group", "-1 AS _offset"))
		return
	}
	number, size, joins := "0", groupLength(t.ArraySets[0]), []string(nil)
	if len(t.ArraySets) > 1 {
		number, size = "_number", byGroup("_number", each(t.ArraySets, groupLength), "")
		joins = []string{fmt.Sprintf("CROSS JOIN UNNEST(GENERATE_ARRAY(0, %d)) AS _number", len(t.ArraySets)-1)}
	}
	items = append(items, "IF(_offset < 0, NULL, "+number+") AS _group", "_offset")
	for _, array := range t.Arrays {
		element := column(array) + "[SAFE_OFFSET(_offset)]"
		if len(t.ArraySets) > 1 {
			element = fmt.Sprintf("IF(_number = %d, %s, NULL)", t.groupOf(array), element)
		}
		items = append(items, as(element, array.Name))
	}
	s.add("_slots", items, append(joins, "CROSS JOIN UNNEST(GENERATE_ARRAY(-1, "+size+" - 1)) AS _offset")...)
}

// groupLength asks every array, because a row lacks those that were added after it was written.
func groupLength(g *proto.ArraySet) string {
	return fold("GREATEST", each(g.Arrays, func(array *proto.Column) string { return length(column(array)) }))
}

func (t table) time(g *proto.ArraySet) string {
	times := t.own(g.Arrays, proto.TimeColumn)
	if !g.Time.Leaf().IsOwn() {
		times = append(times, holders(g, g.Time)...)
	}
	return fold("COALESCE", times)
}

// id gives an element's id hash, and the text that was hashed, or NULL unless all rows hold that.
func (t table) id(g *proto.ArraySet) (hash, text string) {
	hashes := t.own(g.Arrays, proto.IDColumn)
	if g.ID == nil {
		return fold("COALESCE", hashes), "NULL"
	}
	text = t.idText(each(g.ID, func(part proto.ColumnPath) string { return fold("COALESCE", holders(g, part)) }))
	hash = call("FARM_FINGERPRINT", text)
	if len(hashes) > 0 {
		return call("COALESCE", append(hashes, hash)...), "NULL"
	}
	return hash, text
}

// idText spells the parts of an id as proto.Layout describes.
func (t table) idText(parts []string) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		switch t.ID[i].Type {
		case value.Int64:
			part = cast(part, value.String)
		case value.Timestamp:
			part = cast(call("UNIX_MICROS", part), value.String)
		case value.Date:
			part = cast(call("UNIX_DATE", part), value.String)
		}
		if len(parts) == 1 {
			return part
		}
		prefix := call("CONCAT", cast(call("BYTE_LENGTH", part), value.String), `":"`)
		texts[i] = cast(prefix, value.Bytes) + ", " + cast(part, value.Bytes)
	}
	return "CONCAT(" + strings.Join(texts, ", ") + ")"
}

func cast(expression string, to value.Type) string {
	return "CAST(" + expression + " AS " + to.String() + ")"
}
