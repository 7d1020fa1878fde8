package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

const maxClusterColumns = 4

// arrayColumns gives each array as a repeated STRUCT of its columns, for rollups to name.
func (l *levelLoader) arrayColumns(arrays []*spec.Array) (columns []*spec.Field) {
	for _, a := range arrays {
		columns = append(columns, &spec.Field{Name: a.Name, Repeated: true, Fields: l.columnsOf(a)})
	}
	return columns
}

func (l *levelLoader) columnsOf(a *spec.Array) []*spec.Field {
	return slices.Concat(a.Fields, a.Key, a.Latest, l.arrayColumns(a.Arrays), l.rollupColumns[a])
}

// find looks a column up as BigQuery does, ignoring case. what says what it should have been.
func (l *nodeReader) find(n *yaml.Node, name string, among []*spec.Field, what string) *spec.Field {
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

// rollups fills in the Rollups of a pipeline's root or of a group.
func (l *levelLoader) rollups(n *yaml.Node, a *spec.Array, in scope) {
	arrays := l.arrayColumns(a.Arrays)
	for _, e := range l.entries(n, "rollups, such as trips: {count: details}") {
		s := l.section(e.value, rollupSection)
		r := spec.Rollup{Name: l.columns.declare(e.key, in), Description: l.description(s.values["description"])}
		delete(s.values, "description")
		if len(s.values) != 1 && !s.garbled {
			l.fail(e.value, "a rollup has exactly one of %s; write {count: ARRAY} or {sum: ARRAY.COLUMN}", strings.Join(opNames(), ", "))
		}
		if l.full() {
			break
		}
		if len(s.values) != 1 {
			continue
		}
		for op, of := range s.values {
			r.Op = spec.Op(op)
			l.rollupColumns[a] = append(l.rollupColumns[a], &spec.Field{Name: r.Name, Type: l.rollupOf(of, &r, arrays)})
		}
		a.Rollups = append(a.Rollups, r)
	}
}

// rollupOf fills in r.Of, and gives the type of the result.
func (l *levelLoader) rollupOf(n *yaml.Node, r *spec.Rollup, arrays []*spec.Field) value.Type {
	f, what := &spec.Field{Fields: arrays}, "an array, where a rollup's path starts"
	for name := range strings.SplitSeq(l.literal(n), ".") {
		f = l.find(n, name, f.Fields, what)
		if f == nil {
			return 0
		}
		r.Of = append(r.Of, f.Name)
		what = "a column of " + strings.Join(r.Of, ".")
	}
	switch {
	case r.Op == spec.Count:
	case f.Fields != nil:
		l.fail(n, "%s needs single values, and %s is a STRUCT; name one of its columns, such as %s.%s", string(r.Op), quote(n.Value), n.Value, f.Fields[0].Name)
	case r.Op == spec.Sum && !f.Type.Summable():
		l.fail(n, "%s is %s, which has no sum; use count, or a column of INT64, FLOAT64, NUMERIC or BIGNUMERIC", quote(n.Value), f.Type.String())
	case r.Op == spec.Distinct && !f.Type.Ordered():
		l.fail(n, "%s is %s, whose values cannot be compared; use count, or another column", quote(n.Value), f.Type.String())
	case (r.Op == spec.Min || r.Op == spec.Max) && !f.Type.Ordered():
		l.fail(n, "%s is %s, which has no order; use count, or another column", quote(n.Value), f.Type.String())
	}
	return r.Op.Result(f.Type)
}

func (l *pipelineLoader) clusterBy(n *yaml.Node, p *spec.Pipeline, columns []*spec.Field) (names []string) {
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
	columns = append(columns, &spec.Field{Name: p.Day, Type: value.Date})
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

func (l *pipelineLoader) order(n *yaml.Node, p *spec.Pipeline) (paths []spec.Path) {
	for _, item := range items(n) {
		path := l.path(item)
		if _, found := p.OrderField(path); !found {
			l.fail(item, "order compares %s as the type of the column that reads it, and no column of single, ordered values does; add one, such as an INT64", quote(path.String()))
		} else if slices.ContainsFunc(paths, path.Equal) {
			l.fail(item, "%s is listed twice; keep one", quote(path.String()))
		}
		paths = append(paths, path)
	}
	return paths
}

func (l *pipelineLoader) summary(n *yaml.Node, p *spec.Pipeline) *spec.Summary {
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
func (l *nodeReader) columnList(n *yaml.Node, among []*spec.Field, what string) (columns []*spec.Field) {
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
