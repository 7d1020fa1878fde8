package proto

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Level is the columns of the row, or of a group's element.
type Level struct {
	Column *Column    // the row, or the group's repeated STRUCT
	Path   ColumnPath // to Column; nil for the row
	Parent *Level
	When   spec.Match
	Gap    time.Duration

	Key       []*Column
	Latest    []*Column
	Stamps    []Stamp // one for each leaf of Latest
	Rollups   []Rollup
	Arrays    []*Column   // those with an element for each event
	ArraySets []*ArraySet // of Arrays, in the order of their first arrays
	Groups    []*Level
	Extras    *ArraySet // of ExtrasColumn alone; nil if every event here joins an array or a group

	First Position // of a group's first event
	End   *Column  // EndColumn, if Gap is set
}

// ArraySet is the arrays of a level that have the same `when`, and so stay aligned by offset.
type ArraySet struct {
	When   spec.Match
	Arrays []*Column
	Time   ColumnPath   // where an element's time is: a user's column, or TimeColumn
	ID     []ColumnPath // the user's columns, here or in a key, that hold each part of the id; nil if IDColumn is used
	Order  []ColumnPath // where each part of an element's order is: a user's column, or nestd's
}

// Position is the columns of a level that say where an event stands in the order: its time, and each part of `order`.
type Position struct {
	Time  *Column
	Order []*Column
}

// Stamp pairs a leaf of `latest` with the position of the event that gave its value, or cleared it.
type Stamp struct {
	Value ColumnPath // from the level's own columns down
	Position
}

// Rollup is a column that is computed over a level's elements.
type Rollup struct {
	Column *Column
	Op     spec.Op
	Of     ColumnPath // from the level's own columns down
	// Seq is the SeqColumn of the innermost array of Of. First and Last need it where Of crosses a group,
	// since offsets then say nothing of the order.
	Seq *Column
}

// Levels lists this level and every group inside it, each before those that it contains.
func (v *Level) Levels() []*Level {
	levels := []*Level{v}
	for _, group := range v.Groups {
		levels = append(levels, group.Levels()...)
	}
	return levels
}

// addContents adds the user's columns that follow the key.
func (v *Level) addContents(contents *spec.Array) {
	v.Latest = v.Column.addFields(contents.Latest)
	for _, a := range contents.Arrays {
		column := v.Column.add(&Column{Name: a.Name, Repeated: true, when: a.When, Annotations: spec.Annotations{Description: a.Description}})
		if a.IsGroup() {
			group := &Level{Column: column, Path: v.Path.then(column), Parent: v, When: a.When, Gap: a.Gap, Key: column.addFields(a.Key)}
			group.addContents(a)
			v.Groups = append(v.Groups, group)
			continue
		}
		column.addFields(a.Fields)
		v.Arrays = append(v.Arrays, column)
		i := slices.IndexFunc(v.ArraySets, func(set *ArraySet) bool { return sameMatch(set.When, a.When) })
		if i < 0 {
			i, v.ArraySets = len(v.ArraySets), append(v.ArraySets, &ArraySet{When: a.When})
		}
		v.ArraySets[i].Arrays = append(v.ArraySets[i].Arrays, column)
	}
	for _, r := range contents.Rollups {
		v.addRollup(r)
	}
	takesAll := slices.ContainsFunc(contents.Arrays, func(a *spec.Array) bool { return len(a.When) == 0 || a.When.Otherwise() })
	if !takesAll && (v.Parent != nil || v.Latest != nil) {
		v.Extras = &ArraySet{}
	}
}

func sameMatch(a, b spec.Match) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }

func (v *Level) addRollup(from spec.Rollup) {
	r := Rollup{Op: from.Op}
	var arrays []*Column
	parent := v.Column
	for _, name := range from.Of {
		parent = parent.Child(name)
		r.Of = append(r.Of, parent)
		if parent.isArray() {
			arrays = append(arrays, parent)
		}
	}
	r.Column = v.Column.add(&Column{Name: from.Name, Type: r.Op.Result(parent.Type), Annotations: spec.Annotations{Description: from.Description}})
	if r.Op != spec.Count && r.Op != spec.Distinct { // it may show a protected value
		r.Column.PolicyTags = parent.PolicyTags
	}
	if innermost := arrays[len(arrays)-1]; len(arrays) > 1 && (r.Op == spec.First || r.Op == spec.Last) {
		r.Seq = innermost.Child(SeqColumn)
		if r.Seq == nil {
			r.Seq = innermost.add(&Column{Name: SeqColumn, Type: value.Int64})
		}
	}
	v.Rollups = append(v.Rollups, r)
}

// addOwnColumns adds what SQL needs to merge this level across rows.
func (v *Level) addOwnColumns(l *Layout) {
	if v.Parent != nil {
		v.First = v.addPosition(l, "")
	}
	if v.Gap > 0 {
		v.End = v.Column.add(&Column{Name: EndColumn, Type: value.Timestamp})
	}
	for _, leaf := range leaves(nil, v.Latest) {
		v.Stamps = append(v.Stamps, Stamp{leaf, v.addPosition(l, v.stampSuffix(leaf))})
	}
	for _, set := range v.ArraySets {
		v.addElementColumns(l, set)
	}
	if v.Extras != nil {
		v.Extras.Arrays = []*Column{v.Column.add(&Column{Name: ExtrasColumn, Repeated: true})}
		v.addElementColumns(l, v.Extras)
	}
}

func (v *Level) addPosition(l *Layout, suffix string) Position {
	p := Position{Time: v.Column.add(&Column{Name: TimeColumn + suffix, Type: value.Timestamp})}
	for i := range l.Order {
		column := l.orderColumn(i)
		column.Name += suffix
		if len(column.Name) > maxNameLength {
			column.Name = l.orderColumn(i).Name + hashedSuffix(suffix)
		}
		p.Order = append(p.Order, v.Column.add(column))
	}
	return p
}

// orderColumn makes a column for part i of the order.
func (l *Layout) orderColumn(i int) *Column {
	column := &Column{Name: OrderColumn, Type: l.Order[i].Type, Annotations: spec.Annotations{PolicyTags: l.Order[i].PolicyTags}}
	if i > 0 {
		column.Name += strconv.Itoa(i + 1)
	}
	return column
}

const maxNameLength = 300

func (v *Level) stampSuffix(leaf ColumnPath) string {
	suffix := "_" + strings.Join(leaf.Names(), "_")
	if len(TimeColumn+suffix) > maxNameLength || v.Column.Child(TimeColumn+suffix) != nil { // a.b beside a_b
		return hashedSuffix(leaf.String())
	}
	return suffix
}

func hashedSuffix(name string) string {
	return fmt.Sprintf("_%016x", xxh3.HashString(strings.ToLower(name)))
}

// addElementColumns looks for each event's id, time and order among the user's columns, and adds nestd's own to the
// set's first array where they are not.
func (v *Level) addElementColumns(l *Layout, set *ArraySet) {
	first, held := set.Arrays[0], v.elementLeaves(set.Arrays)
	own := func(c *Column) ColumnPath { return v.Path.then(first).then(first.add(c)) }
	var keys []ColumnPath
	for level := v; level != nil; level = level.Parent {
		keys = append(leaves(level.Path, level.Key), keys...)
	}
	for _, part := range l.ID {
		set.ID = append(set.ID, holder(part, slices.Concat(keys, held)))
	}
	if len(set.ID) == 0 || slices.ContainsFunc(set.ID, func(path ColumnPath) bool { return path == nil }) {
		set.ID = nil
		own(&Column{Name: IDColumn, Type: value.Int64})
	}
	set.Time = holder(l.Time, held)
	if set.Time == nil || l.Pipeline.TimeOfDay != nil {
		set.Time = own(&Column{Name: TimeColumn, Type: value.Timestamp})
	}
	for i, part := range l.Order {
		path := holder(part, held)
		if path == nil {
			path = own(l.orderColumn(i))
		}
		set.Order = append(set.Order, path)
	}
	own(&Column{Name: ExtraColumn, Type: value.JSON})
}

func (v *Level) elementLeaves(arrays []*Column) (found []ColumnPath) {
	for _, array := range arrays {
		found = append(found, leaves(v.Path.then(array), array.Fields)...)
	}
	return found
}
