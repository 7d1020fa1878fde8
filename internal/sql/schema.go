package sql

import (
	"fmt"
	"slices"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
	"nestd/proto/value"
)

// schema is the columns that a table really has: the config's, and those that earlier configs left.
type schema []*bq.TableFieldSchema

// schemaOf takes a table's columns, or with nil assumes that it has just the layout's.
func schemaOf(l *proto.Layout, existing []*bq.TableFieldSchema) schema {
	if existing == nil {
		return l.Row.Schema()
	}
	return existing
}

func (s schema) index(name string) int {
	return slices.IndexFunc(s, func(f *bq.TableFieldSchema) bool { return strings.EqualFold(f.Name, name) })
}

// find returns nil if there is no such column.
func (s schema) find(name string) *bq.TableFieldSchema {
	if i := s.index(name); i >= 0 {
		return s[i]
	}
	return nil
}

// inside gives the fields of the STRUCT at a path.
func (s schema) inside(path proto.ColumnPath) schema {
	for _, c := range path {
		f := s.find(c.Name)
		if f == nil {
			return nil
		}
		s = f.Fields
	}
	return s
}

// own finds a column of nestd's in each array of a set that has it, or had it under an earlier config.
func (s schema) own(p *part, name string, kind value.Type) (found []proto.ColumnPath) {
	for _, array := range p.set.Arrays {
		path, c := below(p.level.Path, array), &proto.Column{Name: name, Type: kind}
		if f := s.inside(path).find(name); f != nil && typeName(f) == c.TypeName() {
			found = append(found, below(path, c))
		}
	}
	return found
}

// holders lists where the elements of a set keep a value that the layout keeps at a path: in nestd's column for it,
// at the path, or in another column that reads the same field. Rows of earlier configs have only some of these.
func (s schema) holders(p *part, ownName string, path proto.ColumnPath) []proto.ColumnPath {
	found := s.own(p, ownName, path.Leaf().Type)
	if path.Leaf().IsOwn() && len(found) > 0 {
		return found
	}
	return append(found, sameSource(p, path)...)
}

// sameSource lists the column at a path, then the set's other columns that read the same field.
func sameSource(p *part, path proto.ColumnPath) []proto.ColumnPath {
	found := []proto.ColumnPath{path}
	want, ok := proto.Source(path)
	if !ok {
		return found
	}
	for _, r := range readers(p.set.Arrays, p.level.Path, nil) {
		if c := r.path.Leaf(); c != path.Leaf() && !c.Repeated && c.Type == want.Type && r.source.Equal(want.From[0]) {
			found = append(found, r.path)
		}
	}
	return found
}

// firstArrayIsWhole reports whether a set's first array has an element for each of the set's events in every row.
// A row lacks the arrays that were added after it was written. Every config gives the first array of each set an
// _extra field, so the schema shows whether another array has ever been first.
func (s schema) firstArrayIsWhole(p *part) bool {
	siblings, first := s.inside(p.level.Path), p.set.Arrays[0]
	for i, f := range siblings {
		c := p.level.Column.Child(f.Name)
		inSet, removed := slices.Contains(p.set.Arrays[1:], c), c == nil || c.Retired
		wasFirst := schema(f.Fields).find(proto.ExtraColumn) != nil
		if inSet && (wasFirst || i < siblings.index(first.Name)) || removed && wasFirst && len(p.set.Arrays) > 1 {
			return false
		}
	}
	return true
}

// CheckColumns reports a difference between the config's columns and the table's that rules compaction out.
func CheckColumns(l *proto.Layout, existing []*bq.TableFieldSchema) error {
	plain := map[*proto.Column]bool{}
	for _, level := range l.Levels() {
		for _, array := range level.Arrays {
			plain[array] = true
		}
	}
	return schema(existing).check(l.Row, "", plain)
}

// check compares a STRUCT's fields. Compaction moves the elements of plain arrays whole, so those may have columns
// of nestd's that the config no longer needs. Elsewhere it may empty those that held an order that the config has dropped.
func (s schema) check(parent *proto.Column, path string, plain map[*proto.Column]bool) error {
	for _, f := range s {
		c := parent.Child(f.Name)
		onlyOrders := f.Name == proto.SeqColumn || f.Name == proto.EndColumn || strings.HasPrefix(f.Name, proto.OrderColumn)
		switch {
		case (c == nil || c.Retired) && (onlyOrders || strings.HasPrefix(f.Name, "_") && (plain[parent] || parent.IsOwn())):
		case c == nil || c.Retired:
			return fmt.Errorf("it has a column %s%s that the config lacks, whose values a merge could lose; "+
				"use the config that the daemon runs, or add the column to the config", path, f.Name)
		case typeName(f) != c.TypeName():
			return fmt.Errorf("its column %s%s is %s, but the config says %s; use the config that the daemon runs", path, f.Name, typeName(f), c.TypeName())
		default:
			if err := schema(f.Fields).check(c, path+f.Name+".", plain); err != nil {
				return err
			}
		}
	}
	for _, c := range current(parent.Fields) {
		if s.find(c.Name) == nil {
			return fmt.Errorf("it lacks the config's column %s%s; start the daemon with this config, which adds it", path, c.Name)
		}
	}
	return nil
}

func typeName(f *bq.TableFieldSchema) string {
	kind, scalar := value.ParseType(f.Type)
	if !scalar && len(f.Fields) == 0 {
		return f.Type
	}
	return (&proto.Column{Type: kind, Repeated: f.Mode == "REPEATED"}).TypeName()
}
