package proto

import (
	"slices"
	"strings"

	"nestd/proto/spec"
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

// testedPaths gives those of each `when`. An event that `skip` lets pass would also pass without the fields that it tests.
func (l *Layout) testedPaths() (paths []spec.Path) {
	add := func(when spec.Match) {
		for _, c := range when {
			if c.TestsPath() {
				paths = append(paths, c.Path)
			}
		}
	}
	for _, level := range l.Levels() {
		add(level.When)
		for _, set := range level.ArraySets {
			add(set.When)
		}
	}
	return paths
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
	return slices.Concat(pathsOf(l.headerReaders()), pathsOf(l.Pipeline.Readers()), l.testedPaths(), l.expressionPaths())
}

func (l *Layout) ignoredAmong(paths []spec.Path) []spec.Path {
	return slices.DeleteFunc(paths, func(path spec.Path) bool { return !slices.ContainsFunc(l.Pipeline.Ignore, path.Under) })
}

// respelledPaths gives the paths that are read in several ways, so that no one column's spelling would serve the others.
// For a path that passes through a list, it gives the list's.
func (l *Layout) respelledPaths() (paths []spec.Path) {
	first := map[string]spec.Reader{}
	for _, r := range slices.Concat(l.headerReaders(), l.Pipeline.Readers()) {
		for _, path := range r.From {
			name := strings.ToLower(string(appendKeys([]byte(path.Meta), path.Keys)))
			other, seen := first[name]
			switch {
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
