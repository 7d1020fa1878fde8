package sql

import (
	"fmt"
	"slices"
	"time"

	"nestd/proto"
	"nestd/proto/value"
)

// addOneEventRows gives each event of a flat table as a row of the pipeline's table, without its rollups.
// A flat table does not say which row arrived first, so _written follows time, then order, then the id's values.
func addOneEventRows(s *steps, flat flatTable) {
	l, b := flat.layout, rowBuilder{flat}
	// _shape lends the table's own STRUCT types. It reads no partition, and so costs nothing.
	shapes := []string{"COUNT(*) AS _none"}
	for _, c := range current(l.Row.Fields) {
		if c.IsStruct() {
			shapes = append(shapes, as(anyValue(column(c)), c.Name))
		}
	}
	shape := selectFrom(shapes, tableName(l.Pipeline.Table), "WHERE "+column(l.Day)+" = "+date(time.Time{}))

	items := append(b.fields(l.Level), as(call("DATE", "_row._time", literal(l.Pipeline.Zone)), l.Day.Name))
	var arrival []string
	for i, key := range slices.Concat(b.position(), each(l.ID, flat.cell), []string{"_row._id"}) {
		items, arrival = append(items, fmt.Sprint(key, " AS _arrival", i)), append(arrival, fmt.Sprint("_row._arrival", i))
	}
	s.add("_nested", items, "CROSS JOIN (\n"+indent(shape)+"\n) AS _shape",
		"WHERE "+failIf("_row._id IS NULL", "a row has no id"),
		"  AND "+failIf("NOT "+b.stores(l.Level), "a row matches no array's when, and sets no latest value"))

	id := arrival[len(arrival)-1]
	s.add("_arrived", []string{
		"* EXCEPT (" + list(each(arrival, aliasOf)) + ")",
		as(call("TIMESTAMP_MICROS", "ROW_NUMBER()"+over(entityDay(l), arrival...)), l.Written.Name),
	}, "WHERE TRUE", "QUALIFY ROW_NUMBER()"+over(append(entityDay(l), id), arrival...)+" = 1")
}

// rowBuilder writes the columns of a row that holds one event of a flat table.
type rowBuilder struct{ flat flatTable }

// position gives the event's time and order.
func (b rowBuilder) position() []string {
	position := []string{"_row._time"}
	for i := range b.flat.layout.Order {
		position = append(position, row+"."+orderColumn(i))
	}
	return position
}

// fields gives a level's columns, by name.
func (b rowBuilder) fields(level *proto.Level) (fields []string) {
	stamp := func(at proto.Position, unset ...string) {
		for i, c := range positionColumns(at) {
			key := b.position()[i]
			if unset != nil {
				key = unless(unset, key)
			}
			fields = append(fields, as(key, c.Name))
		}
	}
	read := b.leaves(event, level.Path, slices.Concat(level.Key, level.Latest), 0)
	for _, c := range slices.Concat(level.Key, level.Latest) {
		expression, _ := assemble(below(level.Path, c), shapeOf, read)
		fields = append(fields, as(expression, c.Name))
	}
	for _, s := range level.Stamps {
		stamp(s.Position, absent(s.Value.Leaf(), read(below(level.Path, s.Value...))))
	}
	if level.Parent != nil {
		stamp(level.First)
	}
	if level.End != nil {
		fields = append(fields, as("_row._time", level.End.Name))
	}
	array := func(c *proto.Column, joins, element string) {
		fields = append(fields, as(call("IF", joins, "["+element+"]", "[]"), c.Name))
	}
	for _, set := range level.ArraySets {
		for _, c := range set.Arrays {
			array(c, b.flat.joins(setBranch(level, set)), b.element(below(level.Path, c)))
		}
	}
	for _, group := range level.Groups {
		array(group.Column, b.flat.reaches(group), refill(shapeOf(group.Path), b.fields(group)))
	}
	if level.Extras != nil {
		c := level.Extras.Arrays[0]
		array(c, present("_row._leftovers")+" AND "+b.keepsLeftovers(c), b.element(below(level.Path, c)))
	}
	return fields
}

// shapeOf gives a blank of the STRUCT at a path, or of an element of the array there.
func shapeOf(path proto.ColumnPath) string {
	shape := "_shape"
	for _, c := range path {
		shape = field(shape, c)
		if c.Repeated {
			shape += "[SAFE_OFFSET(0)]"
		}
	}
	return blank(shape)
}

func (b rowBuilder) element(path proto.ColumnPath) string {
	array := path.Leaf()
	fields, _ := assembleFields(path, shapeOf, b.leaves(event, path, array.Fields, 0))
	for _, c := range current(array.Fields) {
		switch {
		case c.Name == proto.ExtraColumn:
			fields = append(fields, as(call("IF", b.keepsLeftovers(array), "_row._leftovers", "NULL"), c.Name))
		case c.IsOwn() && c.Name != proto.SeqColumn: // the id, the time or a part of the order
			fields = append(fields, as(column(c), c.Name))
		}
	}
	return refill(shapeOf(path), fields)
}

// keepsLeftovers tests, of the events that reach an array, for those whose leftovers go to it. They go to the first
// plain array that the event joins or, if there is none, to the _extras of the first level at which the event ends.
func (b rowBuilder) keepsLeftovers(array *proto.Column) string {
	var earlier []string
	for _, home := range b.homes() {
		if home.array == array {
			return all(append(earlier, home.takes))
		}
		earlier = append(earlier, "NOT ("+home.takes+")")
	}
	return "FALSE"
}

// home is an array that has an _extra, and the test for the events whose leftovers it could take.
type home struct {
	array *proto.Column
	takes string
}

func (b rowBuilder) homes() (homes []home) {
	for _, br := range b.flat.branches {
		if br.set != nil {
			homes = append(homes, home{br.column, b.flat.joins(br)})
		}
	}
	for _, level := range b.flat.layout.Levels() {
		if level.Extras != nil {
			homes = append(homes, home{level.Extras.Arrays[0], b.endsAt(level)})
		}
	}
	return homes
}

// endsAt tests for the events that reach a level and join nothing in it.
func (b rowBuilder) endsAt(level *proto.Level) string {
	return all(append(each(branchesOf(level), func(br branch) string { return "NOT (" + b.flat.joins(br) + ")" }), b.flat.reaches(level)))
}

// stores tests, of the events that reach a level, for those that leave something in it.
func (b rowBuilder) stores(level *proto.Level) string {
	if level.Parent != nil && len(branchesOf(level)) == 0 { // its key is worth storing alone
		return "TRUE"
	}
	read := b.leaves(event, level.Path, level.Latest, 0)
	tests := each(level.Stamps, func(s proto.Stamp) string {
		return "NOT " + absent(s.Value.Leaf(), read(below(level.Path, s.Value...)))
	})
	for _, set := range level.ArraySets {
		tests = append(tests, b.flat.joins(setBranch(level, set)))
	}
	for _, group := range level.Groups {
		tests = append(tests, call("IF", b.flat.reaches(group), b.stores(group), "FALSE"))
	}
	return some(tests)
}

// leaves reads the scalars and lists of the columns under a path from an object of the flat row, inside depth lists.
func (b rowBuilder) leaves(object string, under proto.ColumnPath, columns []*proto.Column, depth int) leafFunc {
	sources := map[*proto.Column]string{}
	for _, r := range readers(columns, under, nil) {
		sources[r.path.Leaf()] = reach(object, r.flatNames())
	}
	return func(path proto.ColumnPath) string {
		c := path.Leaf()
		var read string
		if c.Repeated {
			read = b.list(path, sources[c], depth)
		} else {
			read = b.scalar(path, sources[c])
		}
		if !c.Field.Required {
			return read
		}
		return call("IF", absent(c, read), failure("a row has no value for the required column "+c.Name), read)
	}
}

// scalar reads a value. A JSON value loses what the config ignores inside it.
func (b rowBuilder) scalar(path proto.ColumnPath, source string) string {
	c := path.Leaf()
	read := b.flat.read(*c.Field, source)
	if c.Type != value.JSON || c.Field.Expr != "" {
		return read
	}
	var keys []string
	for _, outer := range path {
		if outer.Field != nil && len(outer.Field.From) > 0 {
			keys = append(keys, outer.Field.From[0].Keys...)
		}
	}
	return withoutIgnored(read, keys, b.flat.layout.Pipeline.Ignore)
}

func (b rowBuilder) list(path proto.ColumnPath, source string, depth int) string {
	c, item := path.Leaf(), fmt.Sprint("_item", depth)
	if !c.IsStruct() {
		return mapList(source, item, b.scalar(path, item))
	}
	fields, _ := assembleFields(path, shapeOf, b.leaves(item, path, c.Fields, depth+1))
	return mapList(source, item, refill(shapeOf(path), fields))
}
