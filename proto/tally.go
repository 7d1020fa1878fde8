package proto

import (
	"bytes"
	"sync"
	"unicode/utf8"
)

const (
	// OtherPaths stands in a Tally for the paths that it has no room for.
	OtherPaths = "(other)"
	// DataName stands in a path for a field's name that looks like a value.
	DataName = "*"

	pathEnd = 0xff // not UTF-8, so no path has it
)

// appendFieldName appends the name of an event's field for display. Some producers use values as names, and those must
// not be shown: what has the marks of an email address or a URL, no letter, many digits, or great length.
func appendFieldName(dst, name []byte) []byte {
	const maxLength, maxDigits = 64, 3
	if len(name) > maxLength {
		return append(dst, DataName...)
	}
	var digits, letters int
	for i, c := range name {
		switch {
		case (c|0x20)-'a' < 26 || c >= utf8.RuneSelf:
			letters++
		case c-'0' < 10:
			digits++
		case c == '@' && i > 0, c == '/', c == ':', c == '=':
			return append(dst, DataName...)
		}
	}
	if digits > maxDigits || letters == 0 {
		return append(dst, DataName...)
	}
	return append(dst, name...)
}

// Tally counts the fields that went to ExtraColumn, by path. It is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]*pathCount
	first  *pathCount // of the last event
	others int64
}

type pathCount struct {
	path      string
	count     int64
	following *pathCount // last time; events tend to have the same fields
}

// add counts the paths of one event, each of which is followed by pathEnd.
func (t *Tally) add(paths []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for expected := &t.first; len(paths) > 0; {
		end := bytes.IndexByte(paths, pathEnd)
		c := *expected
		if c == nil || c.path != string(paths[:end]) {
			c = t.find(paths[:end])
		}
		paths = paths[end+1:]
		if c == nil {
			t.others++
			continue
		}
		c.count++
		*expected, expected = c, &c.following
	}
}

// find returns nil if there is no room for a new path.
func (t *Tally) find(path []byte) *pathCount {
	const maxPaths, maxLength = 100, 100
	c := t.counts[string(path)]
	if c != nil || len(t.counts) >= maxPaths || len(path) > maxLength || string(path) == OtherPaths {
		return c
	}
	if t.counts == nil {
		t.counts = map[string]*pathCount{}
	}
	c = &pathCount{path: string(path)}
	t.counts[c.path] = c
	return c
}

// Counts returns a copy of the counts.
func (t *Tally) Counts() map[string]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := make(map[string]int64, len(t.counts)+1)
	for path, c := range t.counts {
		counts[path] = c.count
	}
	if t.others > 0 {
		counts[OtherPaths] = t.others
	}
	return counts
}
