package sql

import (
	"fmt"
	"regexp"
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
func (t flatTable) leftovers() string {
	l, root := t.layout, &taken{}
	root.add(t.names(l.Time.From[0]), "TRUE")
	if clock := l.Pipeline.TimeOfDay; clock != nil {
		root.add(t.names(clock.From[0]), "TRUE")
	}
	if l.Pipeline.Skip.Expr() != "" {
		root.add([]string{skipColumn}, "TRUE")
	}
	for _, level := range l.Levels() {
		root.addColumns(slices.Concat(level.Key, level.Latest), level.Path, t.reaches(level))
	}
	for _, b := range t.branches {
		if b.set != nil {
			root.addColumns(b.set.Arrays, b.parent.Path, t.joins(b))
		}
		for _, c := range b.when {
			if c.Expr != "" {
				root.add([]string{whenColumn(b)}, "TRUE")
			} else if pins(&c) { // joining the branch tells the value
				root.add(t.names(c.Path), t.joins(b))
			}
		}
	}
	json := withoutIgnored(call("TO_JSON", root.rest(event, 0)), nil, l.Pipeline.Ignore)
	json = call("JSON_STRIP_NULLS", json, "remove_empty => TRUE")
	return `(SELECT IF(TO_JSON_STRING(_json) IN ("null", "{}"), NULL, _json) FROM UNNEST([` + json + "]) AS _json)"
}

// withoutIgnored removes the ignored fields from the JSON of the event's field that has these keys. A JSONPath can
// neither pass through a list nor ignore letter case, so the statement fails if such a field would stay.
func withoutIgnored(json string, keys []string, ignored []spec.Path) string {
	var paths, tests []string
	for _, field := range ignored {
		if field.Meta != "" || len(field.Keys) <= len(keys) || !slices.EqualFunc(field.Keys[:len(keys)], keys, strings.EqualFold) {
			continue
		}
		inner := field.Keys[len(keys):]
		if path, ok := jsonPath(inner); ok {
			paths = append(paths, path)
		}
		tests = append(tests, failIf(mayHold("_kept", inner), "a row has the ignored field "+field.String()+" in a list, or spelled otherwise"))
	}
	if tests == nil {
		return json
	}
	if paths != nil {
		json = call("JSON_REMOVE", append([]string{json}, paths...)...)
	}
	return "(SELECT _kept FROM UNNEST([" + json + "]) AS _kept WHERE " + all(tests) + ")"
}

// mayHold tests whether JSON has a value under the keys, in any letter case, or has the last key in a list on the way.
func mayHold(json string, keys []string) string {
	text := call("LOWER", call("TO_JSON_STRING", json))
	keys = each(keys, strings.ToLower)
	hasLast := func(text string) string {
		return call("REGEXP_CONTAINS", text, literal(regexp.QuoteMeta(jsonText(keys[len(keys)-1])+":")))
	}
	path, ok := jsonPath(keys)
	if !ok {
		return hasLast(text)
	}
	test := "CASE"
	for n := range keys {
		outer, _ := jsonPath(keys[:n])
		inner := call("JSON_QUERY", text, outer)
		test += " WHEN " + call("REGEXP_CONTAINS", inner, literal(`^\[`)) + " THEN " + hasLast(inner)
	}
	return test + " ELSE " + call("REGEXP_CONTAINS", call("JSON_QUERY", text, path), `"^[^n]"`) + " END" // anything but null
}

// addColumns takes the fields that some columns read, from the events for which a test holds.
func (t *taken) addColumns(columns []*proto.Column, under proto.ColumnPath, when string) {
	for _, r := range readers(columns, under, nil) {
		switch c := r.path.Leaf(); {
		case c.IsStruct():
			list := t.find(r.flatNames())
			list.isList = true
			list.addColumns(c.Fields, r.path, when)
		case r.source.Meta == computed: // it is no field of the event
			t.add(r.flatNames(), "TRUE")
		default:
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
