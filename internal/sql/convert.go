package sql

import (
	"fmt"
	"slices"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// event is the row of the flat table, once Convert's first step has read it.
const event = row + "._event"

// Convert is the statement that nests a flat table's rows into the pipeline's table, as the daemon would have.
// It fails, and writes nothing, where the daemon would have made a dead letter.
func Convert(l *proto.Layout, from spec.Table) string {
	t := table{Layout: l}
	s := &steps{last: tableName(from)}
	t.addFlatRows(s)
	t.addOneEventRows(s)
	t.addEvents(s)
	return "INSERT INTO " + tableName(l.Pipeline.Table) + " (" + list(each(t.columns(), columnName)) + ")\n" +
		s.finish(t.merged(), t.groupByEntityDay())
}

// addFlatRows gives each event that is not skipped, with its time, its id hash, the groups it joins and its leftovers.
func (t table) addFlatRows(s *steps) {
	items, filter := []string{row + " AS _event"}, "WHERE TRUE"
	for i, g := range t.ArraySets {
		if len(g.When) > 0 {
			items = append(items, fmt.Sprint(t.matches(g.When), " AS _joins", i))
		}
	}
	if len(t.Pipeline.Skip) > 0 {
		filter = "WHERE NOT " + t.matches(t.Pipeline.Skip)
	}
	s.add("_flat", items, filter)

	when := t.read(t.Time, reach(event, t.flatNames(t.Time.From[0])))
	s.add("_read", []string{"*",
		as(orFail(when, "a row has no time"), "_time"),
		as(t.flatID(), "_id"),
		as(t.leftovers(), "_leftovers")})
}

func (t table) joins(group int) string {
	if len(t.ArraySets[group].When) == 0 {
		return "TRUE"
	}
	return fmt.Sprint("_row._joins", group)
}

func failure(problem string) string {
	return call("ERROR", literal("nestd: "+problem+"; convert from a view that corrects such rows or leaves them out"))
}

func failIf(test, problem string) string {
	return "WHERE " + call("IF", test, failure(problem), "TRUE")
}

func orFail(expression, problem string) string {
	return "IFNULL(" + expression + ", " + failure(problem) + ")"
}

// flatNames leads to a field in the flat table. A part of the message, or a field whose name no column could have,
// goes by the name of the column that reads it.
func (t table) flatNames(source spec.Path) []string {
	if names := sourceNames(source); names != nil && source.Meta == "" {
		return names
	}
	for _, r := range readers(slices.Concat(t.Key, t.Latest, t.Arrays), nil, nil) {
		if samePath(r.source, source) {
			return r.flatNames()
		}
	}
	if names := sourceNames(source); names != nil {
		return names
	}
	return source.Keys
}

func (r reader) flatNames() []string {
	if names := sourceNames(r.source); names != nil && r.source.Meta == "" {
		return names
	}
	return []string{r.trail.Leaf().Name}
}

func reach(from string, names []string) string {
	for _, n := range names {
		from += "." + name(n)
	}
	return from
}

// matches tests a row of the flat table itself. It is never NULL.
func (t table) matches(conditions spec.Match) string {
	tests := each(conditions, func(c spec.Condition) string {
		at := reach(row, t.flatNames(c.Path))
		if slices.Contains(c.Values, spec.AnyValue) {
			return "NOT " + call("TO_JSON_STRING", at) + " IN (" + list(append([]string{`"null"`}, each(t.Pipeline.Nulls, jsonLiteral)...)) + ")"
		}
		return t.text(at) + " IN (" + list(each(c.Values, literal)) + ")"
	})
	return "IFNULL(" + all(tests) + ", FALSE)"
}

// flatID hashes the id. Without one, every row is an event, and gets the same hash each time it is converted.
func (t table) flatID() string {
	if len(t.ID) == 0 {
		content := call("TO_JSON_STRING", event)
		return call("FARM_FINGERPRINT", call("CONCAT", content, cast("ROW_NUMBER() OVER (PARTITION BY "+content+")", value.String)))
	}
	parts := each(t.ID, func(part spec.Field) string { return t.read(part, reach(event, t.flatNames(part.From[0]))) })
	if len(parts) == 1 && t.ID[0].Type == value.String {
		parts[0] = call("NULLIF", parts[0], `""`)
	}
	return call("FARM_FINGERPRINT", t.idText(parts))
}

// addOneEventRows gives each event as a row of the table. _shape lends the table's own STRUCT types, at no cost.
func (t table) addOneEventRows(s *steps) {
	shapes := []string{"COUNT(*) AS _none"}
	for _, c := range slices.Concat(t.Latest, t.Arrays) {
		shapes = append(shapes, as(call("ANY_VALUE", column(c)), c.Name))
	}
	shape := selectFrom(shapes, tableName(t.Pipeline.Table), "WHERE "+column(t.Day)+" = "+date(time.Time{}))

	items := []string{as(call("DATE", "_row._time", literal(t.Pipeline.Zone)), t.Day.Name), "_row._time", "_row._leftovers"}
	for _, c := range slices.Concat(t.Key, t.Latest) {
		expression, _ := assemble(c, field("_shape", c), t.leafReader(event, []*proto.Column{c}, 0))
		items = append(items, as(expression, c.Name))
	}
	for _, array := range t.Arrays {
		items = append(items, as(call("IF", t.joins(t.groupOf(array)), "["+t.element(array)+"]", "[]"), array.Name))
	}
	s.add("_nested", items, "CROSS JOIN (\n"+indent(shape)+"\n) AS _shape", failIf("_row._id IS NULL", "a row has no id"))

	stamps, unset := []string{"*"}, []string(nil)
	for _, stamp := range t.Stamps {
		test := absent(stamp.Value.Leaf(), field(row, stamp.Value...))
		stamps, unset = append(stamps, as(unless([]string{test}, "_row._time"), stamp.Time.Name)), append(unset, test)
	}
	homeless := append(each(t.Arrays, func(array *proto.Column) string { return absent(array, column(array)) }),
		"(_row._leftovers IS NOT NULL OR "+all(unset)+")")
	s.add("_stamped", stamps, failIf(all(homeless), "a row matches no array's when, and is not just latest values"))
}

func (t table) element(array *proto.Column) string {
	template, read := field("_shape", array)+"[SAFE_OFFSET(0)]", t.leafReader(event, array.Fields, 0)
	fields, _ := assembleFields(array, template, func(c *proto.Column, template string) string {
		switch c.Name {
		case proto.IDColumn, proto.TimeColumn:
			return row + "." + c.Name
		case proto.ExtraColumn: // of the first array joined
			earlier := []string{"FALSE"}
			for i := range t.groupOf(array) {
				earlier = append(earlier, t.joins(i))
			}
			return call("IF", some(earlier), "NULL", "_row._leftovers")
		default:
			return read(c, template)
		}
	})
	return refill(template, fields)
}

// leafReader reads the scalars and lists of some columns from an object of the flat row, inside depth lists.
func (t table) leafReader(object string, columns []*proto.Column, depth int) leafFunc {
	sources := map[*proto.Column]string{}
	for _, r := range readers(columns, nil, nil) {
		sources[r.trail.Leaf()] = reach(object, r.flatNames())
	}
	return func(c *proto.Column, template string) string {
		problem := "a row has no value for the required column " + c.Name
		if !c.Repeated {
			if c.Field.Required {
				return orFail(t.read(*c.Field, sources[c]), problem)
			}
			return t.read(*c.Field, sources[c])
		}
		item := fmt.Sprint("_item", depth)
		var content string
		if template += "[SAFE_OFFSET(0)]"; c.IsStruct() {
			fields, _ := assembleFields(c, template, t.leafReader(item, c.Fields, depth+1))
			content = refill(template, fields)
		} else {
			content = t.read(*c.Field, item)
		}
		if c.Field.Required {
			return call("IF", absent(c, sources[c]), failure(problem), mapList(sources[c], item, content))
		}
		return mapList(sources[c], item, content)
	}
}

func mapList(array, item, expression string) string {
	return fmt.Sprintf("ARRAY(SELECT %s FROM UNNEST(%s) AS %s WITH OFFSET AS %[3]s_offset ORDER BY %[3]s_offset)", expression, array, item)
}
