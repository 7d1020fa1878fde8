package sql

import (
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
)

// current leaves out the columns that only earlier configs had.
func current(columns []*proto.Column) []*proto.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *proto.Column) bool { return c.Retired })
}

// below extends a path.
func below(path proto.ColumnPath, columns ...*proto.Column) proto.ColumnPath {
	return append(slices.Clip(path), columns...)
}

// underscored makes one name of a path.
func underscored(path proto.ColumnPath) string { return strings.Join(path.Names(), "_") }

// entityDay lists the columns that tell rows of _daily apart. BigQuery prunes partitions through a GROUP BY or a
// PARTITION BY only if the day is in it, so they all start with these.
func entityDay(l *proto.Layout) []string { return each(below(l.Key, l.Day), column) }

// reader is a scalar or list column, and the event's field that it reads.
type reader struct {
	path   proto.ColumnPath
	source spec.Path
}

// computed is the Meta of a reader's source if the column has an expression, which is then the only key.
const computed spec.Meta = "@expr"

// readers lists the scalars and lists that take their values from events. It looks into STRUCTs, arrays and groups,
// but not into the event's own lists. Paths start with path, and sources with keys.
func readers(columns []*proto.Column, path proto.ColumnPath, keys []string) (found []reader) {
	for _, c := range current(columns) {
		r := reader{below(path, c), spec.Path{Keys: keys}}
		switch {
		case c.Field == nil:
			found = append(found, readers(c.Fields, r.path, keys)...)
			continue
		case c.Field.Expr != "":
			r.source = spec.Path{Meta: computed, Keys: []string{c.Field.Expr}}
		case len(c.Field.From) > 0:
			r.source = spec.Path{Meta: c.Field.From[0].Meta, Keys: slices.Concat(keys, c.Field.From[0].Keys)}
		}
		if c.IsStruct() && !c.Repeated {
			found = append(found, readers(c.Fields, r.path, r.source.Keys)...)
		} else {
			found = append(found, r)
		}
	}
	return found
}

// blank is a NULL of the expression's type.
func blank(expression string) string { return call("IF", "FALSE", expression, "NULL") }

// refill gives a STRUCT of the template's type with these fields set by name. The template is a blank, so any other
// field is NULL. BigQuery assigns STRUCTs by position, and a table whose config has grown has its fields in
// another order than the config.
func refill(template string, fields []string) string {
	return "(SELECT AS STRUCT " + template + ".* REPLACE (" + list(fields) + "))"
}

// leafFunc gives the value of the scalar or list at a path.
type leafFunc func(path proto.ColumnPath) string

// assemble builds the column at a path from its leaves, and gives the tests that all hold if they are absent.
// A STRUCT is then NULL. template gives a blank of the column at a path.
func assemble(path proto.ColumnPath, template, leaf leafFunc) (expression string, absences []string) {
	c := path.Leaf()
	if !c.IsStruct() || c.Repeated {
		expression = leaf(path)
		return expression, []string{absent(c, expression)}
	}
	fields, absences := assembleFields(path, template, leaf)
	return unless(absences, refill(template(path), fields)), absences
}

// assembleFields builds those fields of the STRUCT at a path that take their values from events.
func assembleFields(path proto.ColumnPath, template, leaf leafFunc) (fields, absences []string) {
	for _, f := range path.Leaf().Fields {
		if f.Field != nil {
			expression, tests := assemble(below(path, f), template, leaf)
			fields, absences = append(fields, as(expression, f.Name)), append(absences, tests...)
		}
	}
	return fields, absences
}
