package sql

import (
	"slices"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
	"nestd/proto/spec"
)

// table is a layout, and the columns that earlier configs left in its table.
type table struct {
	*proto.Layout
	existing []*bq.TableFieldSchema
}

// entityDay lists the columns that tell rows of _daily apart. BigQuery prunes partitions through a GROUP BY or a
// PARTITION BY only if the day is in it, so they all use this.
func (t table) entityDay() []string { return each(append(slices.Clip(t.Key), t.Day), column) }

func (t table) stampColumns() []*proto.Column {
	return each(t.Stamps, func(s proto.Stamp) *proto.Column { return s.Time })
}

// columns lists the top-level columns that the config has.
func (t table) columns() []*proto.Column { return current(t.Row.Fields) }

func current(columns []*proto.Column) []*proto.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *proto.Column) bool { return c.Retired })
}

func (t table) groupOf(array *proto.Column) int {
	return slices.IndexFunc(t.ArraySets, func(g *proto.ArraySet) bool { return slices.Contains(g.Arrays, array) })
}

// own finds a column of nestd's in each of the arrays that has it, or had it under an earlier config.
func (t table) own(arrays []*proto.Column, own string) (expressions []string) {
	for _, array := range arrays {
		c, stored := array.Child(own), schemaField(t.existing, array.Name)
		if c != nil && !c.Retired || stored != nil && schemaField(stored.Fields, own) != nil {
			expressions = append(expressions, column(array)+"."+name(own))
		}
	}
	return expressions
}

func schemaField(fields []*bq.TableFieldSchema, name string) *bq.TableFieldSchema {
	for _, f := range fields {
		if strings.EqualFold(f.Name, name) {
			return f
		}
	}
	return nil
}

// holders lists the column at trail, then the group's other columns that read the same field. Rows written before
// a column was added have only the others.
func holders(g *proto.ArraySet, trail proto.ColumnPath) []string {
	found := []string{field(row, trail...)}
	want, ok := proto.Source(trail)
	if !ok {
		return found
	}
	for _, r := range readers(g.Arrays, nil, nil) {
		c := r.trail.Leaf()
		if c != trail.Leaf() && !c.Repeated && c.Type == want.Type && samePath(r.source, want.From[0]) {
			found = append(found, field(row, r.trail...))
		}
	}
	return found
}

func samePath(a, b spec.Path) bool { return a.Meta == b.Meta && slices.Equal(a.Keys, b.Keys) }

// reader is a scalar or list column, and the event's field that it reads.
type reader struct {
	trail  proto.ColumnPath
	source spec.Path
}

// readers lists the scalars and lists in the columns, looking into STRUCTs and arrays but not into the event's own
// lists. Trails start with trail, and sources with keys.
func readers(columns []*proto.Column, trail proto.ColumnPath, keys []string) (found []reader) {
	for _, c := range current(columns) {
		if c.IsOwn() {
			continue
		}
		r := reader{append(slices.Clip(trail), c), spec.Path{Keys: keys}}
		if c.Field != nil && len(c.Field.From) > 0 {
			r.source = spec.Path{Meta: c.Field.From[0].Meta, Keys: slices.Concat(keys, c.Field.From[0].Keys)}
		}
		if c.IsStruct() && (!c.Repeated || c.Field == nil) {
			found = append(found, readers(c.Fields, r.trail, r.source.Keys)...)
		} else {
			found = append(found, r)
		}
	}
	return found
}
