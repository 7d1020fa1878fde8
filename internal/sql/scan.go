package sql

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nestd/proto"
)

// scan is the step that unnests rows of the table's shape, at every depth, and the steps that follow it.
//
// Its result has a row for each element and header of its parts. The columns are the key, the day, _part (an index
// into parts), and whatever later steps ask for, leaf by leaf, so that BigQuery bills no leaf that a query does not
// need. A column is NULL on rows that lie outside its array or group.
type scan struct {
	*steps
	layout *proto.Layout
	schema schema
	parts  []*part
	entity []string // the columns that tell apart the rows to be made

	step     *step
	elements map[*proto.Column]string      // within step: the element of each array and group
	offsets  map[*proto.Column]string      // within step: its offset
	selected map[string]string             // the alias of each expression in step
	aliases  []string                      // those aliases, in order
	sources  map[string][]proto.ColumnPath // the table's columns that each of them reads
	named    int
}

// newScan adds the step. piece is a further column of its input that tells rows apart, if there is one.
func newScan(input *steps, l *proto.Layout, existing schema, parts []*part, piece ...string) *scan {
	s := &scan{
		steps: input, layout: l, schema: existing, parts: parts, entity: append(entityDay(l), piece...),
		elements: map[*proto.Column]string{}, offsets: map[*proto.Column]string{}, selected: map[string]string{},
		sources: map[string][]proto.ColumnPath{},
	}
	s.step = s.add("_unnested", append(slices.Clone(s.entity), "0 AS _part"))
	if len(parts) > 1 {
		s.step.items[len(s.entity)] = "_part"
		s.step.clauses = []string{"CROSS JOIN UNNEST([" + list(s.numbers(func(*part) bool { return true })) + "]) AS _part"}
	}
	for _, p := range parts {
		s.unnest(p)
	}
	s.keepFilledRows()
	return s
}

func (s *scan) numbers(chosen func(*part) bool) (numbers []string) {
	for i, p := range s.parts {
		if chosen(p) {
			numbers = append(numbers, strconv.Itoa(i))
		}
	}
	return numbers
}

// unnest joins a part's arrays, and the groups on the way that no earlier part has joined.
func (s *scan) unnest(p *part) {
	for _, group := range lineage(p.level)[1:] {
		if s.elements[group.Column] == "" {
			s.joinElements(group.Path, func(other *part) bool { return other.within(group) })
		}
	}
	if p.set == nil {
		return
	}
	first, isPart := p.set.Arrays[0], func(other *part) bool { return other == p }
	array := func(c *proto.Column) string { return s.stored(below(p.level.Path, c)) }
	if s.schema.firstArrayIsWhole(p) {
		s.joinElements(below(p.level.Path, first), isPart)
	} else {
		longest := combine("GREATEST", each(p.set.Arrays, func(c *proto.Column) string { return length(array(c)) }))
		s.offsets[first] = s.alias("offset")
		s.join("UNNEST(GENERATE_ARRAY(0, "+longest+" - 1)) AS "+s.offsets[first], isPart)
	}
	for _, c := range p.set.Arrays {
		s.offsets[c] = s.offsets[first]
		if s.elements[c] == "" {
			s.elements[c] = array(c) + "[SAFE_OFFSET(" + s.offsets[c] + ")]"
		}
	}
}

func (s *scan) joinElements(path proto.ColumnPath, onParts func(*part) bool) {
	c := path.Leaf()
	element, offset := s.alias(c.Name), s.alias("offset")
	s.join("UNNEST("+s.stored(path)+") AS "+element+" WITH OFFSET AS "+offset, onParts)
	s.elements[c], s.offsets[c] = element, offset
}

func (s *scan) join(unnest string, onParts func(*part) bool) {
	if numbers := s.numbers(onParts); len(numbers) < len(s.parts) {
		unnest += " ON _part IN (" + list(numbers) + ")"
	}
	s.step.clauses = append(s.step.clauses, "LEFT JOIN "+unnest)
}

// keepFilledRows drops the rows of NULLs that the joins give for empty arrays, except those that stand for a level.
func (s *scan) keepFilledRows() {
	var tests []string
	for i, p := range s.parts {
		var test string
		switch {
		case p.covers == nil:
			test = present(s.offsets[p.set.Arrays[0]])
		case p.covers.Parent != nil:
			test = present(s.offsets[p.covers.Column])
		default:
			continue
		}
		if len(s.parts) > 1 {
			test = fmt.Sprintf("(_part != %d OR %s)", i, test)
		}
		tests = append(tests, test)
	}
	if tests != nil {
		s.step.clauses = append(s.step.clauses, "WHERE "+strings.Join(tests, "\n  AND "))
	}
}

var notInAlias = regexp.MustCompile(`\W`)

// alias makes a new name that recalls the hint. No column of a table starts as it does, with _ and a digit.
func (s *scan) alias(hint string) string {
	const maxHint, maxHinted = 16, 200
	s.named++
	if s.named > maxHinted { // a wide table needs the room, since a view has at most 256K characters
		return fmt.Sprintf("_%d_", s.named)
	}
	hint = strings.Trim(notInAlias.ReplaceAllString(hint, ""), "_")
	return fmt.Sprintf("_%d_%s", s.named, hint[:min(len(hint), maxHint)])
}

// stored reaches a column from within the scan's own step. An array or group that is joined gives its element.
// A scalar that the table lacks, such as a renamed column's stamp of a later `order`, is NULL.
func (s *scan) stored(path proto.ColumnPath) string {
	if n := len(path) - 1; n >= 0 && !path[n].IsStruct() && !path[n].Repeated && s.schema.inside(path[:n]).find(path[n].Name) == nil {
		return cast("NULL", path[n].Type)
	}
	for i, c := range slices.Backward(path) {
		if element := s.elements[c]; element != "" {
			return field(element, path[i+1:]...)
		}
	}
	return field(row, path...)
}

// first gives later steps the first of some columns that has a value.
func (s *scan) first(hint string, paths []proto.ColumnPath) string {
	return s.selects(s.firstStored(paths), hint, paths...)
}

// firstStored reaches the first of some columns that has a value, from within the scan's own step.
func (s *scan) firstStored(paths []proto.ColumnPath) string {
	return combine("COALESCE", each(paths, s.stored))
}

// selects has the scan compute an expression of some of the table's columns, and gives the column by which later
// steps read it.
func (s *scan) selects(expression, hint string, sources ...proto.ColumnPath) string {
	key := fmt.Sprint(expression, sources) // columns that the table lacks have one expression
	if s.selected[key] == "" {
		alias := s.alias(hint)
		s.selected[key], s.aliases = alias, append(s.aliases, alias)
		s.step.items, s.sources[alias] = append(s.step.items, expression+" AS "+alias), sources
	}
	return row + "." + s.selected[key]
}

// aliasOf gives the name of a column that a step reads.
func aliasOf(column string) string { return strings.TrimPrefix(column, row+".") }

// column gives later steps the table's column at a path.
func (s *scan) column(path proto.ColumnPath) string {
	if stored := s.stored(path); slices.Contains(s.entity, stored) {
		return stored
	}
	return s.selects(s.stored(path), path.Leaf().Name, path)
}

// of gives later steps a column of a level.
func (s *scan) of(level *proto.Level, path ...*proto.Column) string {
	return s.column(below(level.Path, path...))
}

// offset gives the offset of a row's element in an array or a group. It is NULL on rows that lie outside that.
func (s *scan) offset(array *proto.Column) string { return s.selects(s.offsets[array], "offset") }

// is tests for the rows of a part.
func (s *scan) is(p *part) string {
	if p.set != nil {
		return present(s.offset(p.set.Arrays[0]))
	}
	return fmt.Sprint("_row._part = ", slices.Index(s.parts, p))
}

// scanQuery is a SELECT over the last of a scan's steps.
type scanQuery struct {
	*scan
	names, values []string
}

func (q *scanQuery) addColumn(name, value string) {
	q.names, q.values = append(q.names, name), append(q.values, value)
}

func (q scanQuery) String() string {
	items := make([]string, len(q.names))
	for i, name := range q.names {
		items[i] = as(q.values[i], name)
	}
	return q.finish(items)
}
