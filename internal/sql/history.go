package sql

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// A renamed column stays in the table under its old name, with the older rows' values. _flat and _unnested read it
// too, which needs the field that it read. The table's schema does not say, and a daemon may have no state. So _flat
// records it in a comment, which each version of the view takes over from the one before.

const originsComment = "-- For nestd, the sources of the columns: "

// origin says what a column took from events. A column with none read the field of its own name.
type origin struct {
	From     *spec.Path `json:"from,omitempty"`
	Computed bool       `json:"computed,omitempty"`
	Array    bool       `json:"array,omitempty"`
	When     spec.Match `json:"when,omitempty"`
}

// history knows the origin of the columns that a table has or had, by their paths in lower case.
type history struct {
	origins map[string]origin
	former  map[*spec.Field]bool // the fields that withFormer has added
}

// newHistory adds a layout's columns to those that an earlier _flat view records.
func newHistory(l *proto.Layout, flatQuery string) history {
	h := history{map[string]origin{}, map[*spec.Field]bool{}}
	if _, rest, found := strings.Cut(flatQuery, originsComment); found {
		line, _, _ := strings.Cut(rest, "\n")
		text, _ := strconv.Unquote(line)
		var earlier map[string]origin
		if json.Unmarshal([]byte(text), &earlier) == nil && earlier != nil { // a view that was edited has no history
			h.origins = earlier
		}
	}
	h.record(l.Row, "")
	for _, b := range allBranches(l) {
		if b.set != nil {
			for _, array := range b.set.Arrays {
				h.origins[strings.ToLower(below(b.parent.Path, array).String())] = origin{Array: true, When: b.when}
			}
		}
	}
	return h
}

func (h history) record(parent *proto.Column, prefix string) {
	for _, c := range current(parent.Fields) {
		path := prefix + strings.ToLower(c.Name)
		delete(h.origins, path)
		switch f := c.Field; {
		case f == nil:
		case f.Expr != "":
			h.origins[path] = origin{Computed: true}
		case len(f.From) > 0 && (c.IsStruct() || !f.From[0].Equal(spec.Path{Keys: []string{c.Name}})):
			h.origins[path] = origin{From: &f.From[0]}
		}
		h.record(c, path+".")
	}
}

// comment is the line that newHistory reads.
func (h history) comment() string {
	text, _ := json.Marshal(h.origins) // plain data cannot fail
	return originsComment + literal(string(text)) + "\n"
}

// withFormer gives a layout that also has the table's other columns, if they read a field that the config still reads.
func (h history) withFormer(l *proto.Layout, existing schema) (*proto.Layout, error) {
	p := *l.Pipeline
	root := formerFinder{h, p.Readers()}.level(p.Root(), l.Level, existing, "")
	if len(h.former) == 0 {
		return l, nil
	}
	p.Key, p.Latest, p.Arrays = root.Key, root.Latest, root.Arrays
	return proto.NewLayout(&p, proto.Numbering{})
}

// formerFinder copies a pipeline's columns, and adds their predecessors from the table's schema.
type formerFinder struct {
	history
	readers []spec.Reader
}

// level does so for the row or a group. prefix is the path to it.
func (f formerFinder) level(a *spec.Array, level *proto.Level, existing schema, prefix string) *spec.Array {
	widened := *a
	var keys, latest, arrays schema
	for _, c := range existing {
		have := level.Column.Child(c.Name)
		switch configured := have != nil && !have.Retired; {
		case configured && slices.Contains(level.Latest, have), !configured && hasStamp(existing, c, proto.TimeColumn):
			latest = append(latest, c)
		case configured:
		case f.origins[prefix+strings.ToLower(c.Name)].Array:
			arrays = append(arrays, c)
		case len(c.Fields) == 0:
			keys = append(keys, c)
		}
	}
	keyFinder := formerFinder{f.history, (&spec.Pipeline{Key: a.Key}).Readers()}
	widened.Key, widened.Latest = keyFinder.fields(a.Key, keys, prefix, nil), f.fields(a.Latest, latest, prefix, nil)

	widened.Arrays = each(a.Arrays, func(inner *spec.Array) *spec.Array {
		column := level.Column.Child(inner.Name)
		stored, path := existing.inside(proto.ColumnPath{column}), prefix+strings.ToLower(inner.Name)+"."
		if inner.IsGroup() {
			return f.level(inner, groupOf(level, column), stored, path)
		}
		return &spec.Array{Name: inner.Name, When: inner.When, Fields: f.fields(inner.Fields, stored, path, nil)}
	})
	for _, c := range arrays { // it is aligned with an array that has its `when`
		path := prefix + strings.ToLower(c.Name)
		i := slices.IndexFunc(a.Arrays, func(inner *spec.Array) bool {
			return !inner.IsGroup() && (len(inner.When)+len(f.origins[path].When) == 0 || reflect.DeepEqual(inner.When, f.origins[path].When))
		})
		if i < 0 {
			continue
		}
		if fields := f.fields(nil, c.Fields, path+".", nil); fields != nil {
			widened.Arrays = append(widened.Arrays, &spec.Array{Name: c.Name, When: a.Arrays[i].When, Fields: fields})
		}
	}
	return &widened
}

// hasStamp reports whether a column is, or has a leaf that is, a latest value.
func hasStamp(siblings schema, c *bq.TableFieldSchema, prefix string) bool {
	stamp := prefix + "_" + c.Name
	return siblings.find(stamp) != nil || slices.ContainsFunc(c.Fields, func(f *bq.TableFieldSchema) bool { return hasStamp(siblings, f, stamp) })
}

// fields does so for the columns of a STRUCT, whose sources start with these keys.
func (f formerFinder) fields(configured []*spec.Field, existing schema, prefix string, keys []string) (fields []*spec.Field) {
	widen := func(field spec.Field, stored schema) (*spec.Field, spec.Path) {
		source := spec.Path{Keys: keys}
		if len(field.From) > 0 {
			source = spec.Path{Meta: field.From[0].Meta, Keys: slices.Concat(keys, field.From[0].Keys)}
		}
		field.Fields = f.fields(field.Fields, stored, prefix+strings.ToLower(field.Name)+".", source.Keys)
		return &field, source
	}
	for _, field := range configured {
		widened, _ := widen(*field, existing.inside(proto.ColumnPath{{Name: field.Name}}))
		fields = append(fields, widened)
	}
	for _, c := range existing {
		was := f.origins[prefix+strings.ToLower(c.Name)]
		isConfigured := slices.ContainsFunc(configured, func(field *spec.Field) bool { return strings.EqualFold(field.Name, c.Name) })
		if isConfigured || was.Computed || strings.HasPrefix(c.Name, "_") {
			continue
		}
		field := spec.Field{Name: c.Name, Repeated: c.Mode == "REPEATED"}
		field.Type, _ = value.ParseType(c.Type) // zero for a STRUCT
		if was.From != nil {
			field.From = []spec.Path{*was.From}
		} else if len(c.Fields) == 0 || field.Repeated {
			field.From = []spec.Path{{Keys: []string{c.Name}}}
		}
		if former, source := widen(field, c.Fields); former.Fields != nil || f.isRead(former, source) {
			fields, f.former[former] = append(fields, former), true
		}
	}
	return fields
}

func (f formerFinder) isRead(former *spec.Field, source spec.Path) bool {
	return slices.ContainsFunc(f.readers, func(r spec.Reader) bool {
		return r.Type == former.Type && r.Repeated == former.Repeated && readsPath(r.From, source)
	})
}

// readsPath allows for a producer's rename, after which a column reads the old field under `also`.
func readsPath(from []spec.Path, source spec.Path) bool {
	return slices.ContainsFunc(from, func(path spec.Path) bool { return samePathFold(path, source) })
}
