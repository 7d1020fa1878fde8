package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// event is the row of the flat table, once Convert's first step has read it.
const event = row + "._event"

// Convert is the statement that nests a flat table's rows into the pipeline's table, as the daemon would have.
// It fails, and writes nothing, where the daemon would have made a dead letter. It starts with comments that name
// what SQL cannot compute, and the flat table must therefore supply.
//
// It makes a table row of each event, and then merges those as compaction does.
func Convert(l *proto.Layout, from spec.Table) string {
	flat, input := newFlatTable(l), stepsFrom(from)
	flat.addEvents(input)
	addOneEventRows(input, flat)
	input.add("_weighed", []string{"*", load(l) + " AS _load"})
	cutPieces(input, l)
	n := newNester(newScan(input, l, schemaOf(l, nil), partsOf(l.Level), pieceColumn))
	insert := "INSERT INTO " + tableName(l.Pipeline.Table) + " (" + list(each(current(l.Row.Fields), columnName)) + ")\n"
	return flat.notes() + insert + n.finish(n.row(pieceWritten))
}

// flatTable knows where a flat table has each thing that the config reads.
type flatTable struct {
	cellReader
	layout   *proto.Layout
	branches []branch
}

func newFlatTable(l *proto.Layout) flatTable {
	return flatTable{cellReader{l.Pipeline.Zone, l.Pipeline.Nulls}, l, allBranches(l)}
}

// skipColumn, whenColumn and exprColumn name the columns in which a flat table supplies the values of expressions.
const skipColumn = "_skip"

func whenColumn(b branch) string { return "_when_" + underscored(below(b.parent.Path, b.column)) }

func exprColumn(path proto.ColumnPath) string { return "_expr_" + underscored(path) }

// notes lists, as comments, what the flat table must supply.
func (t flatTable) notes() string {
	var notes []string
	p := t.layout.Pipeline
	var computedColumns func(found []reader)
	computedColumns = func(found []reader) {
		for _, r := range found {
			if r.source.Meta == computed {
				notes = append(notes, fmt.Sprintf("column %s: %s, with the value of %s", name(r.path.String()), name(exprColumn(r.path)), literal(r.source.Keys[0])))
			}
			computedColumns(readers(r.path.Leaf().Fields, r.path, nil))
		}
	}
	computedColumns(readers(t.layout.Row.Fields, nil, nil))
	for _, b := range t.branches {
		if b.when.Expr() != "" {
			notes = append(notes, fmt.Sprintf("when of %s: the BOOL %s, with the value of %s", columnName(b.column), name(whenColumn(b)), literal(b.when.Expr())))
		}
	}
	if p.Skip.Expr() != "" {
		notes = append(notes, fmt.Sprintf("skip: the BOOL %s, with the value of %s", name(skipColumn), literal(p.Skip.Expr())))
	}
	for _, path := range hashedPaths(p) {
		notes = append(notes, fmt.Sprintf("hash: %s, already replaced by its HMAC", name(strings.Join(t.names(path), "."))))
	}
	if notes == nil {
		return ""
	}
	return "-- SQL cannot compute these. Convert from a view of the flat table that supplies them:\n--   " + strings.Join(notes, "\n--   ") + "\n"
}

func hashedPaths(p *spec.Pipeline) []spec.Path {
	if p.Hash == nil {
		return nil
	}
	return p.Hash.Paths
}

// addEvents gives each event that is not skipped, with the branches that it joins, its time, id, order and leftovers.
func (t flatTable) addEvents(s *steps) {
	p, items := t.layout.Pipeline, []string{row + " AS _event"}
	for i, b := range t.branches {
		if len(b.when) > 0 && !b.when.Otherwise() {
			items = append(items, fmt.Sprint(t.matches(b.when, whenColumn(b)), " AS _matches", i))
		}
	}
	var tests []string
	if len(p.Skip) > 0 {
		tests = append(tests, "NOT "+t.matches(p.Skip, skipColumn))
	}
	for _, path := range hashedPaths(p) {
		isHashed := call("REGEXP_CONTAINS", call("TO_JSON_STRING", reach(row, t.names(path))), `r'^(null|"[0-9a-f]{64}")$'`)
		tests = append(tests, failIf("NOT "+isHashed, "a row has the field "+path.String()+" without its hash"))
	}
	s.add("_flat", items, "WHERE "+all(tests))

	items = []string{"*", as(orFail(t.time(), "a row has no time"), "_time"), as(t.id(), "_id"), as(t.leftovers(), "_leftovers")}
	for i, part := range t.layout.Order {
		items = append(items, as(t.cell(part), orderColumn(i)))
	}
	s.add("_read", items)
}

// cell reads a field whose path starts at the event.
func (t flatTable) cell(f spec.Field) string { return t.read(f, reach(event, t.names(f.From[0]))) }

func (t flatTable) time() string {
	day, clock := t.layout.Time, t.layout.Pipeline.TimeOfDay
	if clock == nil {
		return t.cell(day)
	}
	day.Type = value.Date
	return call("TIMESTAMP", call("DATETIME", t.cell(day), t.cell(*clock)), literal(t.zone))
}

// id hashes the id. Without one, every row is an event, and gets the same hash each time it is converted.
func (t flatTable) id() string {
	if len(t.layout.ID) == 0 {
		content := call("TO_JSON_STRING", event)
		return call("FARM_FINGERPRINT", call("CONCAT", content, cast("ROW_NUMBER()"+over([]string{content}), value.String)))
	}
	parts := each(t.layout.ID, t.cell)
	if len(parts) == 1 && t.layout.ID[0].Type == value.String {
		parts[0] = call("NULLIF", parts[0], `""`)
	}
	return idHash(t.layout, parts)
}

// reaches tests for the events that join a level.
func (t flatTable) reaches(level *proto.Level) string {
	if level.Parent == nil {
		return "TRUE"
	}
	return t.joins(groupBranch(level))
}

// joins tests for the events that join a branch.
func (t flatTable) joins(b branch) string {
	matches := func(b branch) string {
		return fmt.Sprint("_row._matches", slices.IndexFunc(t.branches, func(other branch) bool { return other.column == b.column }))
	}
	var tests []string
	if outer := t.reaches(b.parent); outer != "TRUE" {
		tests = append(tests, outer)
	}
	switch {
	case b.when.Otherwise():
		for _, other := range branchesOf(b.parent) {
			if !other.when.Otherwise() {
				tests = append(tests, "NOT "+matches(other))
			}
		}
	case len(b.when) > 0:
		tests = append(tests, matches(b))
	}
	return all(tests)
}

// matches tests a row of the flat table itself. It is never NULL. supplied is the column for an expression.
func (t flatTable) matches(conditions spec.Match, supplied string) string {
	tests := each(conditions, func(c spec.Condition) string {
		if c.Expr != "" {
			return reach(row, []string{supplied})
		}
		at := reach(row, t.names(c.Path))
		if slices.Contains(c.Values, spec.AnyValue) {
			return "NOT " + call("TO_JSON_STRING", at) + " IN (" + list(append([]string{`"null"`}, each(t.nulls, jsonLiteral)...)) + ")"
		}
		return t.text(at) + " IN (" + list(each(c.Values, literal)) + ")"
	})
	return "IFNULL(" + all(tests) + ", FALSE)"
}

// names leads to a field in the flat table. A part of the message, or a field whose name no column could have,
// goes by the name of the column that reads it.
func (t flatTable) names(source spec.Path) []string {
	names := sourceNames(source)
	if names != nil && source.Meta == "" {
		return names
	}
	for _, r := range readers(t.layout.Row.Fields, nil, nil) {
		if r.source.Equal(source) {
			return r.flatNames()
		}
	}
	if names != nil {
		return names
	}
	return source.Keys
}

// flatNames leads to the reader's field in a flat table, or in an item of the list that the reader lies in.
func (r reader) flatNames() []string {
	if r.source.Meta == computed {
		return []string{exprColumn(r.path)}
	}
	if names := sourceNames(r.source); names != nil && r.source.Meta == "" {
		return names
	}
	return []string{r.path.Leaf().Name}
}

func reach(from string, names []string) string {
	for _, n := range names {
		from += "." + name(n)
	}
	return from
}

func failure(problem string) string {
	return call("ERROR", literal("nestd: "+problem+"; convert from a view that corrects such rows or leaves them out"))
}

// failIf is a test that holds unless it fails the statement.
func failIf(test, problem string) string { return call("IF", test, failure(problem), "TRUE") }

func orFail(expression, problem string) string { return call("IFNULL", expression, failure(problem)) }
