package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// sectionKind is a mapping with fixed keys.
type sectionKind struct {
	where string
	keys  []string
}

var (
	topSection      = sectionKind{"at the top level", []string{"project", "state", "listen", "pipelines"}}
	pipelineSection = sectionKind{"in a pipeline", []string{
		"subscription", "table", "id", "time", "timezone", "day", "key", "latest", "arrays", "rollups",
		"ignore", "skip", "nulls", "window", "cluster_by", "partition", "summary", "budget",
		"schema", "events", "order", "hash", "hash_key", "reused_ids",
	}}
	windowSection    = sectionKind{"under window", []string{"grace", "idle", "max_age", "max_bytes", "max_events", "remember"}}
	partitionSection = sectionKind{"under partition", []string{"require_filter", "expire"}}
	summarySection   = sectionKind{"under summary", []string{"by"}}
	arraySection     = sectionKind{"in an array", []string{"when", "fields", "key", "gap", "latest", "arrays", "rollups", "description"}}
	columnSection    = sectionKind{"in a column", []string{
		"type", "from", "also", "format", "unit", "required", "repeated", "fields",
		"currency", "expr", "clearable", "description", "policy_tags",
	}}
	timeSection      = sectionKind{"under time", []string{"from", "also", "format", "unit", "time_of_day"}}
	timeOfDaySection = sectionKind{"under time_of_day", []string{"from", "also", "format"}}
	schemaSection    = sectionKind{"under schema", []string{"file", "message"}}
	hashKeySection   = sectionKind{"under hash_key", []string{"env", "file"}}
	rollupSection    = sectionKind{"in a rollup", append(opNames(), "description")}

	sectionKinds = []sectionKind{
		topSection, pipelineSection, windowSection, partitionSection, summarySection,
		arraySection, columnSection, timeSection, timeOfDaySection, schemaSection, hashKeySection, rollupSection,
	}
)

func opNames() (names []string) {
	for _, op := range spec.Ops {
		names = append(names, string(op))
	}
	return names
}

// Keys lists every key that a config can have, sorted.
func Keys() []string {
	var keys []string
	for _, kind := range sectionKinds {
		keys = append(keys, kind.keys...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

type section struct {
	node    *yaml.Node
	values  map[string]*yaml.Node
	garbled bool // it has had a problem that may explain a missing key
}

// nodeReader reads single nodes of a file. Its methods, and those of the loaders that embed it, record problems and
// go on with zero values, so that one run finds several.
type nodeReader struct{ problems }

func (l *nodeReader) section(n *yaml.Node, kind sectionKind) section {
	s, before := section{node: n, values: map[string]*yaml.Node{}}, l.count
	for _, e := range l.entries(n, "keys such as "+kind.keys[0]) {
		if slices.Contains(kind.keys, e.key.Value) {
			s.values[e.key.Value] = e.value
		} else {
			l.fail(e.key, "unknown key %s %s; %s", quote(e.key.Value), kind.where, kind.advise(e))
		}
	}
	s.garbled = l.count > before
	return s
}

// advise says what to do with an entry whose key does not belong in this kind of section.
func (kind sectionKind) advise(e entry) string {
	if _, isType := value.ParseType(e.value.Value); isType && slices.Contains(kind.keys, "fields") && closest(e.key.Value, kind.keys) == "" {
		return "columns go under fields"
	}
	for _, other := range sectionKinds {
		if slices.Contains(other.keys, e.key.Value) {
			return "it belongs " + other.where
		}
	}
	if key, _, joined := strings.Cut(e.key.Value, ":"); joined && slices.Contains(kind.keys, key) {
		return "put a space after the colon"
	}
	return choose(e.key.Value, kind.keys)
}

// need gives the value of a key that must be there, or nil.
func (l *nodeReader) need(s section, key, example string) *yaml.Node {
	n := s.values[key]
	if n == nil && !s.garbled {
		l.fail(s.node, "%s is missing; add %s", key, example)
	}
	return n
}

type entry struct{ key, value *yaml.Node }

// entries reads a mapping whose keys are text. A missing or null one is empty.
func (l *nodeReader) entries(n *yaml.Node, of string) []entry {
	return slices.DeleteFunc(l.pairs(n, of), func(e entry) bool {
		if e.key.Kind != yaml.ScalarNode {
			l.fail(e.key, "a key must be text; remove the brackets or put quotes around it")
		}
		return e.key.Kind != yaml.ScalarNode
	})
}

func (l *nodeReader) pairs(n *yaml.Node, of string) (entries []entry) {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		l.fail(n, "found %s; write a mapping (name: value) of %s", describe(n), of)
		return nil
	}
	for pair := range slices.Chunk(n.Content, 2) {
		entries = append(entries, entry{pair[0], pair[1]})
	}
	return entries
}

// items reads a list, or a single value as a list of one. A missing or null one is empty.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case isNull(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	default:
		return []*yaml.Node{n}
	}
}

// literal reads a scalar as it was typed, even if YAML would make it null, a number or a boolean.
func (l *nodeReader) literal(n *yaml.Node) string {
	if n.Kind != yaml.ScalarNode {
		l.fail(n, "found %s; write a single value", describe(n))
	}
	return n.Value
}

// text reads a scalar that is neither null nor empty.
func (l *nodeReader) text(n *yaml.Node) string {
	text := l.literal(n)
	if text == "" {
		l.fail(n, "the value is empty; give one, or remove the key")
	} else if isNull(n) {
		l.fail(n, "null is no value here; give one, remove the key, or write %s if you mean that text", quote(text))
	}
	return text
}

func (l *nodeReader) boolean(n *yaml.Node, fallback bool) bool {
	if n == nil {
		return fallback
	}
	switch text := l.text(n); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		l.fail(n, "%s is not a boolean; write true or false", quote(text))
	}
	return false
}

// check records err, if there is one, as a problem at n.
func (l *nodeReader) check(n *yaml.Node, err error) {
	if err != nil {
		l.fail(n, "%s", err.Error())
	}
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

func isEmpty(n *yaml.Node) bool { return isNull(n) || n.Kind != yaml.ScalarNode && len(n.Content) == 0 }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return quote(n.Value)
	}
}
