package proto

import (
	"slices"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// restorer puts one record's values back where the config's paths found them.
type restorer struct {
	layout    *Layout
	root      tree
	originals tree
}

// restoreEvent gives the JSON of an event that the layout maps to this record again.
func restoreEvent(l *Layout, key []byte, r *record) []byte {
	s := &restorer{layout: l}
	s.originals.mergeOriginals(r.originals)
	s.restoreColumns(&s.root, l.Row, slices.Concat(key, r.payload))
	if l.Time.From[0].Meta == "" && l.Pipeline.TimeOfDay == nil && !s.isOriginal(&s.root, &l.Time) {
		s.root.reach(l.Time.From[0].Keys).offer(s.spell(&l.Time, protowire.AppendVarint(nil, uint64(r.time))))
	}
	s.root.mergeOriginals(r.originals)
	s.restoreTested(l.Row, r.payload)
	var data jx.Encoder
	s.root.write(&data)
	return data.Bytes()
}

func (t *tree) mergeOriginals(originals cursor) {
	for len(originals) > 0 {
		target := t
		for _, key := range originals.keys() {
			target = target.sentMember(key)
		}
		target.merge(originals.bytes(), true)
	}
}

// isOriginal reports whether the originals have a value under one of its older names, where it must stay.
func (s *restorer) isOriginal(scope *tree, f *spec.Field) bool {
	has := func(path spec.Path) bool { return path.Meta == "" && s.originals.has(path.Keys) }
	return scope == &s.root && !has(f.From[0]) && slices.ContainsFunc(f.From[1:], has) && slices.ContainsFunc(s.layout.verbatim, f.From[0].Equal)
}

func (s *restorer) spell(f *spec.Field, wire []byte) []byte {
	return value.NewParser(f.Spelling(s.layout.Zone)).AppendJSON(nil, wire)
}

// restoreColumns restores a message of parent's fields, whose paths start at scope.
func (s *restorer) restoreColumns(scope *tree, parent *Column, message []byte) {
	lengths := map[*Column]int{}
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		message = rest
		f := column.Field
		switch {
		case column.IsStruct() && (f == nil || len(f.From) == 0):
			s.restoreColumns(scope, column, wire)
			continue
		case column.Name == ExtraColumn:
			s.root.merge(wire, false)
			continue
		case column.IsOwn(), column == s.layout.Day, column.fromMessage, f != nil && (f.Expr != "" || s.isOriginal(scope, f)):
			continue
		case f == nil: // retired, and its path forgotten
			f = &spec.Field{Type: column.Type, From: []spec.Path{{Keys: []string{column.Name}}}}
		}
		target := scope.reach(f.From[0].Keys)
		if column.Repeated {
			target = target.element(lengths[column])
			lengths[column]++
		}
		switch {
		case column.IsStruct():
			s.restoreColumns(target, column, wire)
		case column.Type == value.JSON:
			target.merge(wire, true)
		default:
			target.offer(s.spell(f, wire))
		}
	}
}

// restoreTested gives back the values that the `when` of each joined array and group tells.
func (s *restorer) restoreTested(parent *Column, message []byte) {
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		message = rest
		for _, c := range column.when {
			if c.TestsPath() && c.Path.Meta == "" && !s.root.has(c.Path.Keys) {
				s.root.reach(c.Path.Keys).offer(testedValue(c))
			}
		}
		if column.isArray() && column.IsStruct() {
			s.restoreTested(column, wire)
		}
	}
}

// testedValue gives the JSON of a value that met the condition, and of which nothing was stored.
func testedValue(c spec.Condition) []byte {
	if c.Values[0] == spec.AnyValue {
		return []byte("{}")
	}
	var text jx.Writer
	text.Str(c.Values[0])
	return text.Buf
}
