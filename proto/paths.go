package proto

import (
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// These methods list the paths that a layout reads, each from the event.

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

func (l *Layout) readers() []spec.Reader {
	return slices.Concat(l.headerReaders(), l.Pipeline.Readers(), l.testReaders())
}

func (l *Layout) expressionPaths() (paths []spec.Path) {
	for _, p := range l.programs {
		for _, keys := range p.Paths {
			paths = append(paths, spec.Path{Keys: keys})
		}
	}
	return paths
}

// readPaths gives every path whose value decides how an event is stored.
func (l *Layout) readPaths() []spec.Path {
	return append(pathsOf(l.readers()), l.expressionPaths()...)
}

func (l *Layout) ignoredAmong(paths []spec.Path) []spec.Path {
	return slices.DeleteFunc(paths, func(path spec.Path) bool { return !slices.ContainsFunc(l.Pipeline.Ignore, path.Under) })
}

// respelledPaths gives the paths that are read in several ways, so that no one column's spelling would serve the others.
// For a path that passes through a list, it gives the list's.
func (l *Layout) respelledPaths() (paths []spec.Path) {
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
			case r.List != nil:
				paths = append(paths, *r.List)
			default:
				paths = slices.Concat(paths, r.From, other.From)
			}
		}
	}
	return paths
}
