package sql

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// flatColumn is a column of _flat, at any depth: one field of the events, whichever columns of the table hold it.
type flatColumn struct {
	name     string
	source   spec.Path
	kind     value.Type // zero for a STRUCT
	repeated bool
	fields   []*flatColumn

	holders []proto.ColumnPath // from the row, or inside a list from that list's column
	isDay   bool
	isTime  bool
	tested  bool // by a `when`, which may tell its value
}

// flatColumns names the columns of _flat as a flat table of the same events would. Its rows are those of the parts.
// The former fields, which are gone from the config, get no columns of their own.
func flatColumns(l *proto.Layout, parts []*part, former map[*spec.Field]bool) ([]*flatColumn, error) {
	top := &flatColumn{fields: []*flatColumn{{name: l.Day.Name, kind: value.Date, isDay: true, holders: []proto.ColumnPath{{l.Day}}}}}
	all, branches := readers(l.Row.Fields, nil, nil), allBranches(l)
	for _, level := range l.Levels() {
		if !reaches(parts, level) { // nothing says which events gave the group its values
			all = slices.DeleteFunc(all, func(r reader) bool { return slices.Contains(r.path, level.Column) })
			branches = slices.DeleteFunc(branches, func(b branch) bool { return b.column == level.Column })
		}
	}
	if err := top.fill(all, former); err != nil {
		return nil, err
	}
	eventTime, names := &flatColumn{source: l.Time.From[0], kind: value.Timestamp}, sourceNames(l.Time.From[0])
	if l.Pipeline.TimeOfDay != nil { // that field has only the date
		names = nil
	}
	placed, ok := top.place(names, eventTime)
	if !ok {
		placed, _ = top.place([]string{proto.TimeColumn}, eventTime)
	}
	placed.isTime = true
	for _, b := range branches {
		for _, c := range b.when {
			if c.TestsPath() {
				top.placeTested(c.Path, branches)
			}
		}
	}
	return top.fields, nil
}

// fill places each reader under its source's name or, if that is illegal or taken, under its own.
func (c *flatColumn) fill(all []reader, former map[*spec.Field]bool) error {
	var renamed, displaced, earlier []reader
	for _, r := range all { // a column named for its source has first claim on that name
		if keys := r.source.Keys; former[r.path.Leaf().Field] {
			earlier = append(earlier, r)
		} else if r.source.Meta != "" {
			displaced = append(displaced, r)
		} else if !strings.EqualFold(keys[len(keys)-1], r.path.Leaf().Name) {
			renamed = append(renamed, r)
		} else if _, ok := c.place(sourceNames(r.source), r.flatColumn()); !ok {
			displaced = append(displaced, r)
		}
	}
	for _, r := range renamed {
		if _, ok := c.place(sourceNames(r.source), r.flatColumn()); !ok {
			displaced = append(displaced, r)
		}
	}
	for _, r := range displaced {
		holder, ok := c.place([]string{r.path.Leaf().Name}, r.flatColumn())
		if !ok && r.source.Meta == computed {
			_, ok = c.place([]string{underscored(r.path)}, r.flatColumn())
		}
		if !ok {
			return clash(holder, r)
		}
	}
	for _, r := range earlier {
		c.inherit(r)
	}
	order := make(map[*proto.Column]int, len(all))
	for i, r := range all {
		order[r.path.Leaf()] = i + 1
	}
	return c.finish(order, former)
}

// inherit gives a former column's values to the columns that read its field now.
func (c *flatColumn) inherit(former reader) {
	leaf := former.path.Leaf()
	for _, f := range c.fields {
		if f.isObject() {
			f.inherit(former)
			continue
		}
		now, _ := proto.Source(f.holders[0])
		if f.kind == leaf.Type && f.repeated == leaf.Repeated && readsPath(append([]spec.Path{f.source}, now.From...), former.source) {
			f.holders = append(f.holders, former.path)
		}
	}
}

// finish puts the columns in the config's order, and names the columns inside each list.
func (c *flatColumn) finish(order map[*proto.Column]int, former map[*spec.Field]bool) error {
	for _, f := range c.fields {
		if !f.repeated {
			if err := f.finish(order, former); err != nil {
				return err
			}
			continue
		}
		var inner []reader
		for _, holder := range f.holders {
			inner = append(inner, readers(holder.Leaf().Fields, holder, nil)...)
		}
		if err := f.fill(inner, former); err != nil {
			return err
		}
	}
	slices.SortStableFunc(c.fields, func(a, b *flatColumn) int { return order[a.firstHolder().Leaf()] - order[b.firstHolder().Leaf()] })
	return nil
}

func (c *flatColumn) firstHolder() proto.ColumnPath {
	if len(c.holders) == 0 {
		return c.fields[0].firstHolder()
	}
	return c.holders[0]
}

func (r reader) flatColumn() *flatColumn {
	leaf := r.path.Leaf()
	return &flatColumn{source: r.source, kind: leaf.Type, repeated: leaf.Repeated, holders: []proto.ColumnPath{r.path}}
}

// place puts a column at the names, or joins it to the same column there. Otherwise it returns what is in the way.
func (c *flatColumn) place(names []string, arrival *flatColumn) (placed *flatColumn, ok bool) {
	if len(names) == 0 {
		return nil, false
	}
	i := slices.IndexFunc(c.fields, func(f *flatColumn) bool { return strings.EqualFold(f.name, names[0]) })
	switch {
	case i < 0 && len(names) == 1:
		arrival.name, c.fields = names[0], append(c.fields, arrival)
		return arrival, true
	case i < 0:
		parent := &flatColumn{name: names[0]}
		c.fields = append(c.fields, parent)
		return parent.place(names[1:], arrival)
	case len(names) > 1 && c.fields[i].isObject():
		return c.fields[i].place(names[1:], arrival)
	case len(names) == 1 && c.fields[i].sameAs(arrival):
		c.fields[i].holders = append(c.fields[i].holders, arrival.holders...)
		return c.fields[i], true
	default:
		return c.fields[i], false
	}
}

func (c *flatColumn) isObject() bool { return c.kind == 0 && !c.repeated }

// sameAs takes fields that differ only in letter case for one, unless the config gives them columns of different names.
func (c *flatColumn) sameAs(other *flatColumn) bool {
	if c.kind != other.kind || c.repeated != other.repeated || !samePathFold(c.source, other.source) {
		return false
	}
	return c.source.Equal(other.source) || len(c.holders) == 0 || len(other.holders) == 0 ||
		strings.EqualFold(c.holders[0].Leaf().Name, other.holders[0].Leaf().Name)
}

func samePathFold(a, b spec.Path) bool {
	return a.Meta == b.Meta && slices.EqualFunc(a.Keys, b.Keys, strings.EqualFold)
}

func clash(holder *flatColumn, r reader) error {
	if holder.isDay {
		return fmt.Errorf("column %s and the day column would both be %s in the _flat view; give the day column another name, such as day: event_%[2]s",
			r.path, holder.name)
	}
	fix := "rename the second"
	if leaf := r.path.Leaf(); len(leaf.Field.From) > 0 {
		fix += fmt.Sprintf(", as in %s_2: {from: %s, …}", leaf.Name, leaf.Field.From[0])
	}
	return fmt.Errorf("columns %s and %s would both be %s in the _flat view, but differ in type or source; %s", holder.firstHolder(), r.path, holder.name, fix)
}

var (
	legalName    = regexp.MustCompile(`^[\pL\pN\pM\p{Pc}\p{Pd} &%=+:'<>#|]+$`)
	reservedName = regexp.MustCompile(`(?i)^(_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER|_CHANGE_|_extra$|_time$|_start_)`)
)

// sourceNames gives the column names that lead to a field in a flat table, or none if no table could have them.
func sourceNames(source spec.Path) []string {
	const maxName, maxDepth = 300, 7 // half of BigQuery's 15 levels, which leaves room for lists
	names := source.Keys
	if len(names) == 0 {
		names = []string{strings.TrimPrefix(string(source.Meta), "@")}
	}
	illegal := func(name string) bool {
		return !legalName.MatchString(name) || reservedName.MatchString(name) || utf8.RuneCountInString(name) > maxName
	}
	if len(names) > maxDepth || slices.ContainsFunc(names, illegal) {
		return nil
	}
	return names
}

// placeTested marks the columns of a field that `when` tests, or adds one if its values are listed and its name is free.
func (c *flatColumn) placeTested(source spec.Path, branches []branch) {
	if c.markTested(source) {
		return
	}
	var values []string
	for _, b := range branches {
		if test := b.condition(source); test != nil {
			values = append(values, test.Values...)
		}
	}
	if slices.ContainsFunc(values, func(v string) bool { return v != spec.AnyValue }) {
		c.place(sourceNames(source), &flatColumn{source: source, kind: typeOf(values), tested: true})
	}
}

func (c *flatColumn) markTested(source spec.Path) (found bool) {
	castable := []value.Type{value.String, value.Int64, value.Float64, value.Numeric, value.BigNumeric, value.Bool, value.Date}
	for _, f := range c.fields {
		if f.isObject() {
			found = f.markTested(source) || found
		} else if samePathFold(f.source, source) {
			f.tested, found = !f.repeated && slices.Contains(castable, f.kind), true
		}
	}
	return found
}

// typeOf is the type that a flat table would give these values.
func typeOf(values []string) value.Type {
	notBool := func(v string) bool { return v != "true" && v != "false" }
	notInteger := func(v string) bool {
		n, err := strconv.ParseInt(v, 10, 64)
		return err != nil || strconv.FormatInt(n, 10) != v
	}
	switch {
	case !slices.ContainsFunc(values, notBool):
		return value.Bool
	case !slices.ContainsFunc(values, notInteger):
		return value.Int64
	default:
		return value.String
	}
}
