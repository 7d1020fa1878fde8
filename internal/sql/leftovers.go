package sql

import (
	"fmt"
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
)

// taken is a column of a flat table that the config reads, in whole or in part.
type taken struct {
	name   string
	when   []string // it is taken whole if any of these holds
	isList bool
	fields []*taken
}

// leftovers gives the flat row's other columns as the JSON of _extra, or NULL if none has a value.
func (t table) leftovers() string {
	root := &taken{}
	root.add(t.flatNames(t.Time.From[0]), "TRUE")
	root.addColumns(slices.Concat(t.Key, t.Latest), "TRUE")
	for i, g := range t.ArraySets {
		root.addColumns(g.Arrays, t.joins(i))
		for _, c := range g.When {
			if !slices.Contains(c.Values, spec.AnyValue) {
				root.add(t.flatNames(c.Path), t.isTold(c.Path))
			}
		}
	}
	json := call("TO_JSON", root.rest(event, 0))
	for _, ignored := range t.Pipeline.Ignore {
		if path, ok := jsonPath(ignored.Keys); ok && ignored.Meta == "" {
			json = call("JSON_REMOVE", json, path)
		}
	}
	json = call("JSON_STRIP_NULLS", json, "remove_empty => TRUE")
	return `(SELECT IF(TO_JSON_STRING(_json) IN ("null", "{}"), NULL, _json) FROM UNNEST([` + json + "]) AS _json)"
}

// isTold tests that a field which `when` reads need not be kept: no group joined leaves its value in doubt.
func (t table) isTold(source spec.Path) string {
	pinning, doubting := []string(nil), []string{"FALSE"}
	for i, g := range t.ArraySets {
		if c := condition(g, source); c != nil && pins(c) {
			pinning = append(pinning, t.joins(i))
		} else if c != nil {
			doubting = append(doubting, t.joins(i))
		}
	}
	return some(append(pinning, "NOT "+some(doubting)))
}

func (t *taken) addColumns(columns []*proto.Column, when string) {
	for _, r := range readers(columns, nil, nil) {
		if c := r.trail.Leaf(); c.IsStruct() {
			list := t.find(r.flatNames())
			list.isList = true
			list.addColumns(c.Fields, when)
		} else {
			t.add(r.flatNames(), when)
		}
	}
}

func (t *taken) add(names []string, when string) {
	if found := t.find(names); !slices.Contains(found.when, when) {
		found.when = append(found.when, when)
	}
}

func (t *taken) find(names []string) *taken {
	for _, n := range names {
		i := slices.IndexFunc(t.fields, func(f *taken) bool { return strings.EqualFold(f.name, n) })
		if i < 0 {
			i, t.fields = len(t.fields), append(t.fields, &taken{name: n})
		}
		t = t.fields[i]
	}
	return t
}

// rest is the value with NULL in place of all that is taken.
func (t *taken) rest(value string, depth int) string {
	if slices.Contains(t.when, "TRUE") {
		return "NULL"
	}
	if t.isList {
		item := fmt.Sprint("_item", depth)
		value = mapList(value, item, t.restOfFields(item, depth+1))
	} else if len(t.fields) > 0 {
		value = t.restOfFields(value, depth)
	}
	if len(t.when) > 0 {
		return call("IF", some(t.when), "NULL", value)
	}
	return value
}

func (t *taken) restOfFields(object string, depth int) string {
	fields := each(t.fields, func(f *taken) string { return as(f.rest(object+"."+name(f.name), depth), f.name) })
	return "(SELECT AS STRUCT " + object + ".* REPLACE (" + list(fields) + "))"
}
