package proto

import (
	"cmp"
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// The methods here say what a layout reads of an event. Their paths start at the event.

// headerReaders gives the time and each part of the id and the order.
func (l *Layout) headerReaders() []spec.Reader {
	var readers []spec.Reader
	for _, f := range slices.Concat([]spec.Field{l.Time}, l.ID, l.Order) {
		readers = append(readers, spec.Reader{Field: f})
	}
	if f := l.Pipeline.TimeOfDay; f != nil {
		readers = append(readers, spec.Reader{Field: *f})
	}
	return readers
}

func pathsOf(readers []spec.Reader) (paths []spec.Path) {
	for _, r := range readers {
		paths = append(paths, r.From...)
	}
	return paths
}

// testReaders gives the paths that each `when` tests: as text, or without a type where any value will do.
// It leaves out `skip`, since an event that passed it would also pass without the fields that it tests.
func (l *Layout) testReaders() (readers []spec.Reader) {
	l.Row.walk(func(array *Column) {
		for _, c := range array.when {
			if !c.TestsPath() {
				continue
			}
			r := spec.Reader{Field: spec.Field{From: []spec.Path{c.Path}}}
			if c.Values[0] != spec.AnyValue {
				r.Type = value.String
			}
			readers = append(readers, r)
		}
	})
	return readers
}

// expressionReaders gives the paths that expressions name. They see a value as it was sent, as a JSON column does.
func (l *Layout) expressionReaders() (readers []spec.Reader) {
	for _, p := range l.programs {
		for _, keys := range p.Paths {
			readers = append(readers, spec.Reader{Field: spec.Field{Type: value.JSON, From: []spec.Path{{Keys: keys}}}})
		}
	}
	return readers
}

// readers gives every reading that decides how an event is stored.
func (l *Layout) readers() []spec.Reader {
	return slices.Concat(l.headerReaders(), l.Pipeline.Readers(), l.testReaders(), l.expressionReaders())
}

// ignoredButRead gives the paths that are read although they are under `ignore`.
func (l *Layout) ignoredButRead() []spec.Path {
	ignore := withFlatKeys(l.Pipeline.Ignore)
	return slices.DeleteFunc(pathsOf(l.readers()), func(path spec.Path) bool { return !slices.ContainsFunc(ignore, path.Under) })
}

// preserves reports whether an event that l encoded still has every value that an earlier layout read, in the spelling
// that it needs. That holds for each value that l reads in the same way, or else leaves alone.
func (l *Layout) preserves(earlier *Layout) bool {
	readers := l.readers()
	touched := slices.Concat(pathsOf(readers), l.Pipeline.Ignore)
	if l.Pipeline.Hash != nil {
		touched = append(touched, l.Pipeline.Hash.Paths...)
	}
	for _, r := range earlier.readers() {
		for _, path := range r.From {
			overlaps := func(other spec.Path) bool { return other.Under(path) || path.Under(other) }
			readsAlike := func(now spec.Reader) bool {
				return now.Spelling(nil) == r.Spelling(nil) && slices.ContainsFunc(now.From, path.Equal)
			}
			newlyIgnored := func(ignored spec.Path) bool {
				return overlaps(ignored) && !slices.ContainsFunc(earlier.Pipeline.Ignore, ignored.Under) && !path.Under(ignored)
			}
			switch {
			case slices.ContainsFunc(touched, overlaps) && !slices.ContainsFunc(readers, readsAlike),
				slices.ContainsFunc(l.Pipeline.Ignore, newlyIgnored),
				!slices.Equal(hashing(earlier, overlaps), hashing(l, overlaps)):
				return false
			}
		}
	}
	return true
}

// verbatimPaths gives the paths whose values no column's spelling can stand in for: those that expressions read, the
// parts of a time, and those that are read in several ways. For a path that passes through a list, it gives the list's.
func (l *Layout) verbatimPaths() []spec.Path {
	paths := pathsOf(l.expressionReaders())
	if f := l.Pipeline.TimeOfDay; f != nil {
		paths = slices.Concat(paths, l.Time.From, f.From)
	}
	first := map[string]spec.Reader{}
	for _, r := range l.readers() {
		for _, path := range r.From {
			name := strings.ToLower(string(appendKeys([]byte(path.Meta), path.Keys)))
			other, seen := first[name]
			switch {
			case r.Type == 0:
			case !seen:
				first[name] = r
			case sameReading(r.Field, other.Field, max(len(r.From), len(other.From))):
			case r.List != nil || other.List != nil:
				paths = append(paths, *cmp.Or(r.List, other.List))
			default:
				paths = slices.Concat(paths, r.From, other.From)
			}
		}
	}
	return paths
}
