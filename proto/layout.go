// Package proto is the shape of a row. A Layout has the table's columns, a Mapper turns decoded events into records
// of protobuf bytes, and a Folder makes one row of a window's records. It knows no storage and no network.
package proto

import (
	"slices"
	"time"

	"nestd/proto/decode"
	"nestd/proto/decode/schema"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// The columns that nestd adds. docs/architecture.md says where and when.
const (
	ExtraColumn   = "_extra"   // JSON: the event's fields that no column took
	ExtrasColumn  = "_extras"  // an array for the leftovers of events that join no other
	IDColumn      = "_id"      // INT64: the event's id hash
	TimeColumn    = "_time"    // TIMESTAMP: the event's time; in a group, that of its first event
	EndColumn     = "_end"     // TIMESTAMP: the time of a session's last event
	OrderColumn   = "_order"   // the first part of the pipeline's order; _order2 is the second
	SeqColumn     = "_seq"     // INT64: the event's rank within its row
	WrittenColumn = "_written" // TIMESTAMP: when the row was sealed
)

// Layout is a pipeline's table, column by column. It does not change once made.
type Layout struct {
	Pipeline *spec.Pipeline
	Zone     *time.Location
	Row      *Column // its Fields are the table's columns, in order

	*Level  // the row's
	Day     *Column
	Written *Column

	// Time, ID and Order say how an event's time and each part of its id and order are read. Paths start at the event.
	// A part of the id that no column types has Type STRING. Without ID, the id is the text "MESSAGE_ID/POSITION".
	//
	// The id hash is FARM_FINGERPRINT of the id's text: a STRING's or BYTES' own bytes, or the decimal digits
	// of an INT64, of a TIMESTAMP's epoch microseconds or of a DATE's epoch days. Several parts are each
	// written as LENGTH:TEXT, with the length in bytes, and joined.
	Time  spec.Field
	ID    []spec.Field
	Order []spec.Field

	version  int
	mapping  uint64
	mappings []Mapping           // of the last versions, this one included
	programs map[*string]program // by the address of their source
	verbatim []spec.Path
	schema   decode.Schema // compiled from the pipeline's, or nil
}

// NewLayout lays out a pipeline's table, keeping the field numbers of before. It fails with a *RetypeError
// if a column of before would change its type.
func NewLayout(p *spec.Pipeline, before Numbering) (*Layout, error) {
	zone, err := p.Location()
	if err != nil {
		return nil, err
	}
	l := &Layout{Pipeline: p, Zone: zone, Row: &Column{}, version: before.Version, mapping: mappingHash(p)}
	l.Level = &Level{Column: l.Row}
	l.Key = l.Row.addFields(p.Key)
	l.Day = l.Row.add(&Column{Name: p.Day, Type: value.Date})
	l.addContents(p.Root())
	l.findReadings()
	for _, level := range l.Levels() {
		level.addOwnColumns(l)
	}
	l.Written = l.Row.add(&Column{Name: WrittenColumn, Type: value.Timestamp})
	earlier := before.Mappings
	switch {
	case l.mapping != before.Mapping:
		l.version++
	case earlier == nil && l.testReaders() != nil:
		// Format 1 dropped some tested values that are leftovers now, so its events are of a version of their own.
		earlier = withMapping(nil, p, before.Version, before.Columns)
		l.version++
	}
	if err := l.Row.number(before.Columns, l.version); err != nil {
		return nil, err
	}
	l.mappings = withMapping(earlier, p, l.version, l.Row.Fields)
	if err := l.compile(); err != nil {
		return nil, err
	}
	l.findCompared()
	l.verbatim = l.verbatimPaths()
	if p.Schema != nil {
		if l.schema, err = schema.Compile(p.Schema); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// findReadings fills in Time, ID and Order from the columns that read the same paths.
func (l *Layout) findReadings() {
	var keys, elements []ColumnPath
	for _, level := range l.Levels() {
		keys = append(keys, leaves(level.Path, level.Key)...)
		elements = append(elements, level.elementLeaves(level.Arrays)...)
	}
	l.Time = l.Pipeline.Time
	for _, path := range elements {
		f, ok := Source(path)
		if ok && len(l.Time.From) == 1 && sameReading(l.Time, f, 1) {
			l.Time.From = f.From // with the column's older names
		}
	}
	for _, path := range l.Pipeline.ID {
		l.ID = append(l.ID, idPart(path, slices.Concat(keys, elements)))
	}
	for _, path := range l.Pipeline.Order {
		part, _ := l.Pipeline.OrderField(path)
		l.Order = append(l.Order, part)
	}
}

// idPart reads a part of the id as the first column on its path does, so that 7 and "7.0" are one INT64 id.
func idPart(path spec.Path, candidates []ColumnPath) spec.Field {
	idTypes := []value.Type{value.String, value.Bytes, value.Int64, value.Timestamp, value.Date}
	for _, candidate := range candidates {
		f, ok := Source(candidate)
		if ok && !f.Repeated && slices.Contains(idTypes, f.Type) && f.From[0].Equal(path) {
			return f
		}
	}
	return spec.Field{Type: value.String, From: []spec.Path{path}}
}

// Source says how the column at the end of a path reads an event, with paths that start at the event.
// It reports false for a column that is inside one of the event's own lists, is computed, or reads no event.
func Source(path ColumnPath) (spec.Field, bool) {
	if f := path.Leaf().Field; f == nil || f.Expr != "" {
		return spec.Field{}, false
	}
	source := *path.Leaf().Field
	for _, c := range slices.Backward(path[:len(path)-1]) {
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
	return a.Spelling(nil) == b.Spelling(nil) && a.Repeated == b.Repeated &&
		len(a.From) >= n && len(b.From) >= n && slices.EqualFunc(a.From[:n], b.From[:n], spec.Path.Equal)
}

// holder finds the column that always has the value of f, or returns nil.
func holder(f spec.Field, candidates []ColumnPath) ColumnPath {
	for _, path := range candidates {
		if source, ok := Source(path); ok && sameReading(f, source, max(len(f.From), len(source.From))) {
			return path
		}
	}
	return nil
}
