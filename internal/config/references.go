package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

const maxClusterColumns = 4

// arrayColumns gives each array as a repeated STRUCT that shares its fields.
func arrayColumns(p *spec.Pipeline) (columns []*spec.Field) {
	for _, a := range p.Arrays {
		columns = append(columns, &spec.Field{Name: a.Name, Repeated: true, Fields: a.Fields})
	}
	return columns
}

// eventColumns gives the top-level columns that are read from events.
func eventColumns(p *spec.Pipeline) []*spec.Field {
	return slices.Concat(p.Key, p.Latest, arrayColumns(p))
}

// find looks a column up as BigQuery does, ignoring case. what says what it should have been.
func (l *loader) find(n *yaml.Node, name string, among []*spec.Field, what string) *spec.Field {
	if i := slices.IndexFunc(among, func(f *spec.Field) bool { return strings.EqualFold(f.Name, name) }); i >= 0 {
		return among[i]
	}
	names := make([]string, len(among))
	for i, f := range among {
		names[i] = f.Name
	}
	l.fail(n, "%s is not %s; %s", quote(name), what, choose(name, names))
	return nil
}

// rollups fills in p.Rollups, and gives their columns.
func (l *loader) rollups(n *yaml.Node, p *spec.Pipeline, top scope) (columns []*spec.Field) {
	arrays := arrayColumns(p)
	for _, e := range l.entries(n, "rollups, such as trips: {count: details}") {
		r := spec.Rollup{Name: l.declare(e.key, top)}
		s := l.section(e.value, rollupSection)
		if len(s.values) != 1 && !s.garbled {
			l.fail(e.value, "a rollup has exactly one of count, sum, min and max; write {count: ARRAY} or {sum: ARRAY.COLUMN}")
		}
		if l.full() {
			break
		}
		if len(s.values) != 1 {
			continue
		}
		for op, of := range s.values {
			r.Op = spec.Op(op)
			columns = append(columns, &spec.Field{Name: r.Name, Type: l.rollupOf(of, &r, arrays)})
		}
		p.Rollups = append(p.Rollups, r)
	}
	return columns
}

// rollupOf fills in r.Of, and gives the type of the result.
func (l *loader) rollupOf(n *yaml.Node, r *spec.Rollup, arrays []*spec.Field) value.Type {
	f, what := &spec.Field{Fields: arrays}, "an array, where a rollup's path starts"
	for name := range strings.SplitSeq(l.literal(n), ".") {
		if f = l.find(n, name, f.Fields, what); f == nil {
			return 0
		}
		r.Of = append(r.Of, f.Name)
		what = "a column of " + strings.Join(r.Of, ".")
	}
	switch {
	case r.Op == spec.Count:
		return value.Int64
	case f.Fields != nil:
		l.fail(n, "%s needs single values, and %s is a STRUCT; name one of its columns, such as %s.%s", string(r.Op), quote(n.Value), n.Value, f.Fields[0].Name)
	case r.Op == spec.Sum && !f.Type.Summable():
		l.fail(n, "%s is %s, which has no sum; use count, or a column of INT64, FLOAT64, NUMERIC or BIGNUMERIC", quote(n.Value), f.Type.String())
	case !f.Type.Ordered():
		l.fail(n, "%s is %s, which has no order; use count, or another column", quote(n.Value), f.Type.String())
	}
	return f.Type
}

func (l *loader) clusterBy(n *yaml.Node, p *spec.Pipeline, rollups []*spec.Field) (names []string) {
	if n == nil {
		for _, f := range p.Key {
			if f.Type.Clusterable() && len(names) < maxClusterColumns {
				names = append(names, f.Name)
			}
		}
		return names
	}
	if list := items(n); len(list) > maxClusterColumns {
		l.fail(list[maxClusterColumns], "BigQuery clusters by at most 4 columns; keep those that queries filter on most")
		return nil
	}
	columns := slices.Concat(eventColumns(p), rollups, []*spec.Field{{Name: p.Day, Type: value.Date}})
	for i, f := range l.columnList(n, columns, "a top-level column") {
		switch {
		case f.Repeated || f.Fields != nil:
			l.fail(items(n)[i], "BigQuery cannot cluster by %s, an ARRAY or STRUCT; choose a key, latest or rollup column of single values", quote(f.Name))
		case !f.Type.Clusterable():
			l.fail(items(n)[i], "BigQuery cannot cluster by %s, a %s; choose a column of another type", quote(f.Name), f.Type.String())
		}
		names = append(names, f.Name)
	}
	return names
}

func (l *loader) summary(n *yaml.Node, p *spec.Pipeline) *spec.Summary {
	if isNull(n) {
		return nil
	}
	if l.stateIsNone {
		l.fail(n, "a summary would count the events that state: none can repeat; remove it and query the _daily view, or give state a directory")
	} else if p.Rollups == nil {
		l.fail(n, "a summary adds up rollups, and there are none; add rollups, or remove it")
	}
	var summary spec.Summary
	for _, f := range l.columnList(l.section(n, summarySection).values["by"], p.Key, "a key column") {
		summary.By = append(summary.By, f.Name)
	}
	return &summary
}

// columnList reads a list of distinct columns, up to the first that is wrong.
func (l *loader) columnList(n *yaml.Node, among []*spec.Field, what string) (columns []*spec.Field) {
	for _, item := range items(n) {
		f := l.find(item, l.literal(item), among, what)
		if f == nil {
			break
		}
		if slices.Contains(columns, f) {
			l.fail(item, "%s is listed twice; keep one", quote(f.Name))
			break
		}
		columns = append(columns, f)
	}
	return columns
}
