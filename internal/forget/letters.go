package forget

import (
	"regexp"
	"slices"
	"strings"

	"nestd/internal/dead"
	"nestd/proto"
	"nestd/proto/decode"
	"nestd/proto/spec"
)

// letterMatcher tells which dead letters are of some entities.
type letterMatcher struct {
	mapper  *proto.Mapper
	keys    map[string]bool
	sources []keySource
	// byValue finds the entities whose first value that is not NULL has some text.
	byValue map[columnValue][]proto.Entity
	// unreadable counts the letters whose key could not be read, and that do not seem to name any of the entities.
	unreadable int64
}

type columnValue struct {
	column int
	text   string
}

// keySource finds the values of one key column in a message that cannot be decoded.
type keySource struct {
	fields     *regexp.Regexp // nil if the column reads none
	attributes []string
}

// newLetterMatcher takes the entities' keys, and each way in which an event may spell them.
func newLetterMatcher(layout *proto.Layout, keys [][]byte, spellings []proto.Entity) *letterMatcher {
	m := &letterMatcher{mapper: layout.NewMapper(), keys: map[string]bool{}, byValue: map[columnValue][]proto.Entity{}}
	for _, key := range keys {
		m.keys[string(key)] = true
	}
	for _, entity := range spellings {
		if i := slices.IndexFunc(entity, func(text *string) bool { return text != nil }); i >= 0 {
			first := columnValue{i, *entity[i]}
			m.byValue[first] = append(m.byValue[first], entity)
		}
	}
	for _, c := range layout.Key {
		m.sources = append(m.sources, newKeySource(c.Field.From))
	}
	return m
}

func newKeySource(paths []spec.Path) (s keySource) {
	var names []string
	for _, path := range paths {
		switch path.Meta {
		case spec.Attribute:
			s.attributes = append(s.attributes, path.Keys[0])
		case "":
			names = append(names, regexp.QuoteMeta(path.Keys[len(path.Keys)-1]))
		}
	}
	if names != nil {
		s.fields = regexp.MustCompile(`"(?i:` + strings.Join(names, "|") + `)"\s*:\s*("(?:[^"\\]|\\.)*"|[^\s,"{}\[\]]+)`)
	}
	return s
}

// matches reads the letter's key as the pipeline would. Where that fails, or the letter may hold a whole message
// with several events, it looks for the key's fields in the text.
func (m *letterMatcher) matches(l dead.DeadLetter) bool {
	key, err := m.mapper.Key(&l.Message)
	if err == nil && m.keys[string(key)] {
		return true
	}
	if err == nil && l.Cause != proto.BadJSON && l.Cause != proto.OverLimit {
		return false
	}
	named := m.names(&l.Message)
	if !named && err != nil {
		m.unreadable++
	}
	return named
}

// names reports whether a message has all the values of any entity under the key's field names.
func (m *letterMatcher) names(message *proto.Message) bool {
	found, data := map[columnValue]bool{}, decode.Readable(message.Data, message.Attributes)
	for i, source := range m.sources {
		for _, name := range source.attributes {
			if text, ok := message.Attribute(name); ok {
				found[columnValue{i, text}] = true
			}
		}
		if source.fields == nil {
			continue
		}
		for _, match := range source.fields.FindAllSubmatch(data, -1) {
			if text := scalarText(match[1]); text != nil {
				found[columnValue{i, *text}] = true
			}
		}
	}
	hasAll := func(entity proto.Entity) bool {
		for i, text := range entity {
			if text != nil && !found[columnValue{i, *text}] {
				return false
			}
		}
		return true
	}
	for value := range found {
		if slices.ContainsFunc(m.byValue[value], hasAll) {
			return true
		}
	}
	return false
}
