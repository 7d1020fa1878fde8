package config

import (
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

// levelLoader reads the tree of a row's arrays and groups, with their rollups.
type levelLoader struct {
	*nodeReader
	columns       *columnLoader
	rollupColumns map[*spec.Array][]*spec.Field // the name and type of each rollup
}

// level reads the key, latest and arrays of a pipeline or of a group.
func (l *levelLoader) level(a *spec.Array, s section, in scope) {
	a.Key = l.columns.key(s.values["key"], in)
	latest := in
	latest.inLatest = true
	a.Latest = l.columns.fields(s.values["latest"], latest)
	entries := l.entries(s.values["arrays"], "arrays, each under its name")
	for _, e := range entries {
		a.Arrays = append(a.Arrays, l.array(e, in))
	}
	takesAll := slices.IndexFunc(a.Arrays, func(inner *spec.Array) bool { return len(inner.When) == 0 })
	for i, inner := range a.Arrays {
		if inner.When.Otherwise() && takesAll >= 0 {
			l.fail(entries[i].key, "array %s takes every event, so otherwise leaves none for %s; give the former a when", quote(a.Arrays[takesAll].Name), quote(inner.Name))
		}
	}
}

func (l *levelLoader) array(e entry, in scope) *spec.Array {
	s := l.section(e.value, arraySection)
	a := &spec.Array{Name: l.columns.declare(e.key, in), When: l.columns.match(s.values["when"]), Description: l.description(s.values["description"])}
	groupKey := firstKey(s, "key", "gap", "latest", "arrays", "rollups")
	switch fields := s.values["fields"]; {
	case groupKey == "":
		if n := l.need(s, "fields", "fields: with the array's "+columnsAndTypes); n != nil {
			a.Fields = l.columns.members(n, in.inner())
		}
	case fields != nil:
		l.fail(s.values[groupKey], "an array with fields has an element for each event, so it takes no %s; for a group, give it key or gap, and move fields into arrays: {events: {fields: …}}", groupKey)
	default:
		l.group(a, s, in.inner())
	}
	return a
}

func firstKey(s section, keys ...string) string {
	if i := slices.IndexFunc(keys, func(key string) bool { return s.values[key] != nil }); i >= 0 {
		return keys[i]
	}
	return ""
}

func (l *levelLoader) group(a *spec.Array, s section, in scope) {
	if in.depth >= maxDepth { // its arrays need one more
		l.fail(s.node, "this group's arrays would be nested deeper than BigQuery's 15 levels; merge two groups, with both keys")
		return
	}
	before := l.count
	a.Gap = l.gap(s.values["gap"])
	l.level(a, s, in)
	switch {
	case l.count > before || s.garbled:
	case !a.IsGroup():
		l.fail(s.node, "group %s does not say what its elements stand for; add key, as in key: {invoice: STRING}, or gap, as in gap: 30m", quote(a.Name))
	case a.Key == nil && a.Latest == nil && a.Arrays == nil:
		l.fail(s.node, "group %s stores nothing of its events; add arrays, as in arrays: {events: {fields: {name: STRING}}}, or latest", quote(a.Name))
	default:
		l.rollups(s.values["rollups"], a, in)
	}
}

func (l *levelLoader) gap(n *yaml.Node) time.Duration {
	if n == nil {
		return 0
	}
	gap, err := ParseDuration(l.text(n))
	l.check(n, err)
	if gap < time.Microsecond {
		l.fail(n, "a gap of %s is no pause; give a longer time, such as 30m", quote(n.Value))
	}
	return gap
}
