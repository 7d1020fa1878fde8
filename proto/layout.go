// Package proto is the shape of a row: the table's columns, their protobuf descriptor, the encoding of
// JSON events as wire bytes, and the folding of such events into one row. It knows no storage and no network.
package proto

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// The columns that nestd adds to the first array of a group. Only ExtraColumn is always there.
const (
	ExtraColumn = "_extra" // JSON: the event's fields that no column took
	IDColumn    = "_id"    // INT64: the event's id hash
	TimeColumn  = "_time"  // TIMESTAMP: the event's time
)

// Layout is a pipeline's table, column by column. It does not change once made.
type Layout struct {
	Pipeline *spec.Pipeline
	Zone     *time.Location
	Row      *Column // its Fields are the table's columns, in order

	Key       []*Column
	Day       *Column
	Latest    []*Column
	Stamps    []Stamp // one for each leaf of Latest
	Rollups   []Rollup
	Arrays    []*Column
	ArraySets []*ArraySet // in the order of their first arrays

	// Time and ID say how an event's time and each part of its id are read. Paths start at the event.
	// A part that no column types has Type STRING. Without ID, the id is the text "MESSAGE_ID/POSITION".
	//
	// The id hash is FARM_FINGERPRINT of the id's text: a STRING's or BYTES' own bytes, or the decimal digits
	// of an INT64, of a TIMESTAMP's epoch microseconds or of a DATE's epoch days. Several parts are each
	// written as LENGTH:TEXT, with the length in bytes, and joined. Elements are ordered by time, then
	// by id hash as an INT64.
	Time spec.Field
	ID   []spec.Field

	version int
	mapping uint64
}

// ArraySet is the arrays that have the same `when`, and so stay aligned by offset.
type ArraySet struct {
	When   spec.Match
	Arrays []*Column
	Time   ColumnPath   // where an element's time is: a user's column, or TimeColumn
	ID     []ColumnPath // the user's columns, here or in the key, that hold each part of the id; nil if IDColumn is used
}

// Stamp pairs a leaf of `latest` with the top-level TIMESTAMP column that holds the time of its value.
// Of two values with the same time, the greater is kept.
type Stamp struct {
	Value ColumnPath
	Time  *Column
}

// Rollup is a top-level total.
type Rollup struct {
	Column *Column
	Op     spec.Op
	Of     ColumnPath
}

// NewLayout lays out a pipeline's table, keeping the field numbers of before. It fails with a *RetypeError
// if a column of before would change its type.
func NewLayout(p *spec.Pipeline, before Numbering) (*Layout, error) {
	zone, err := p.Location()
	if err != nil {
		return nil, err
	}
	l := &Layout{Pipeline: p, Zone: zone, Row: &Column{}, version: before.Version, mapping: mappingHash(p)}
	if l.mapping != before.Mapping {
		l.version++
	}
	l.Key = l.Row.addFields(p.Key)
	l.Day = l.Row.add(&Column{Name: p.Day, Type: value.Date})
	l.Latest = l.Row.addFields(p.Latest)
	l.addArrays()
	l.addRollups()
	l.addStamps()
	l.findTimeAndID()
	if err := l.Row.number(nil, before.Columns, l.version); err != nil {
		return nil, err
	}
	return l, nil
}

// Numbering is what a later NewLayout needs to read the events that this layout encodes.
func (l *Layout) Numbering() Numbering {
	return Numbering{Version: l.version, Mapping: l.mapping, Columns: l.Row.Fields}
}

func mappingHash(p *spec.Pipeline) uint64 {
	mapping, _ := json.Marshal(spec.Pipeline{ // plain data cannot fail
		ID: p.ID, Time: p.Time, Key: p.Key, Latest: p.Latest, Arrays: p.Arrays, Ignore: p.Ignore, Nulls: p.Nulls,
	})
	return xxh3.Hash(mapping)
}

func (l *Layout) addArrays() {
	for _, a := range l.Pipeline.Arrays {
		array := l.Row.add(&Column{Name: a.Name, Repeated: true})
		array.addFields(a.Fields)
		l.Arrays = append(l.Arrays, array)
		i := slices.IndexFunc(l.ArraySets, func(g *ArraySet) bool { return sameMatch(g.When, a.When) })
		if i < 0 {
			i, l.ArraySets = len(l.ArraySets), append(l.ArraySets, &ArraySet{When: a.When})
		}
		l.ArraySets[i].Arrays = append(l.ArraySets[i].Arrays, array)
	}
}

func sameMatch(a, b spec.Match) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }

func (l *Layout) addRollups() {
	for _, r := range l.Pipeline.Rollups {
		var of ColumnPath
		for parent, i := l.Row, 0; i < len(r.Of); i++ {
			parent = parent.Child(r.Of[i])
			of = append(of, parent)
		}
		column := &Column{Name: r.Name, Type: of.Leaf().Type}
		if r.Op == spec.Count {
			column.Type = value.Int64
		}
		l.Rollups = append(l.Rollups, Rollup{l.Row.add(column), r.Op, of})
	}
}

func (l *Layout) addStamps() {
	for _, leaf := range leaves(nil, l.Latest) {
		l.Stamps = append(l.Stamps, Stamp{leaf, l.Row.add(&Column{Name: l.stampName(leaf), Type: value.Timestamp})})
	}
}

func (l *Layout) stampName(leaf ColumnPath) string {
	const maxName = 300
	name := TimeColumn + "_" + strings.Join(leaf.Names(), "_")
	if len(name) > maxName || l.Row.Child(name) != nil { // a.b beside a_b
		return fmt.Sprintf("%s_%016x", TimeColumn, xxh3.HashString(strings.ToLower(leaf.String())))
	}
	return name
}

// findTimeAndID looks for each event's time and id among the user's columns, and adds nestd's own where they are not.
func (l *Layout) findTimeAndID() {
	keys := leaves(nil, l.Key)
	l.Time = l.Pipeline.Time
	for _, trail := range elementLeaves(l.Arrays) {
		f, ok := Source(trail)
		if ok && len(l.Time.From) == 1 && sameReading(l.Time, f, 1) {
			l.Time.From = f.From // with the column's older names
		}
	}
	for _, path := range l.Pipeline.ID {
		l.ID = append(l.ID, idPart(path, slices.Concat(keys, elementLeaves(l.Arrays))))
	}
	for _, g := range l.ArraySets {
		first, held := g.Arrays[0], elementLeaves(g.Arrays)
		for _, part := range l.ID {
			g.ID = append(g.ID, holder(part, slices.Concat(keys, held)))
		}
		if len(g.ID) == 0 || slices.ContainsFunc(g.ID, func(t ColumnPath) bool { return t == nil }) {
			g.ID = nil
			first.add(&Column{Name: IDColumn, Type: value.Int64})
		}
		if g.Time = holder(l.Time, held); g.Time == nil {
			g.Time = ColumnPath{first, first.add(&Column{Name: TimeColumn, Type: value.Timestamp})}
		}
		first.add(&Column{Name: ExtraColumn, Type: value.JSON})
	}
}

func elementLeaves(arrays []*Column) (found []ColumnPath) {
	for _, array := range arrays {
		found = append(found, leaves(ColumnPath{array}, array.Fields)...)
	}
	return found
}

// Source says how the column at the end of a trail reads an event, with paths that start at the event.
// It reports false for a column that is inside one of the event's own lists, or that reads no event.
func Source(trail ColumnPath) (spec.Field, bool) {
	if trail.Leaf().Field == nil {
		return spec.Field{}, false
	}
	source := *trail.Leaf().Field
	for _, c := range slices.Backward(trail[:len(trail)-1]) {
		if c.Field == nil || len(c.Field.From) == 0 {
			continue
		}
		if c.Repeated {
			return spec.Field{}, false
		}
		var paths []spec.Path
		for _, outer := range c.Field.From {
			for _, inner := range source.From {
				paths = append(paths, spec.Path{Keys: slices.Concat(outer.Keys, inner.Keys)})
			}
		}
		source.From = paths
	}
	return source, true
}

// sameReading reports whether two fields get the same value from their first n paths.
func sameReading(a, b spec.Field, n int) bool {
	return a.Type == b.Type && a.Repeated == b.Repeated && a.Format == b.Format && a.Unit == b.Unit &&
		len(a.From) >= n && len(b.From) >= n && slices.EqualFunc(a.From[:n], b.From[:n], samePath)
}

func samePath(a, b spec.Path) bool { return a.Meta == b.Meta && slices.Equal(a.Keys, b.Keys) }

// holder finds the column that always has the value of f.
func holder(f spec.Field, candidates []ColumnPath) ColumnPath {
	for _, trail := range candidates {
		if source, ok := Source(trail); ok && sameReading(f, source, max(len(f.From), len(source.From))) {
			return trail
		}
	}
	return nil
}

// idPart reads a part of the id as the first column on its path does, so that 7 and "7.0" are one INT64 id.
func idPart(path spec.Path, candidates []ColumnPath) spec.Field {
	idTypes := []value.Type{value.String, value.Bytes, value.Int64, value.Timestamp, value.Date}
	for _, trail := range candidates {
		f, ok := Source(trail)
		if ok && !f.Repeated && slices.Contains(idTypes, f.Type) && samePath(f.From[0], path) {
			return f
		}
	}
	return spec.Field{Type: value.String, From: []spec.Path{path}}
}
