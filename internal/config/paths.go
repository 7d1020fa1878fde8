package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

// path reads a dotted path, an @ path, or a list of literal keys.
func (l *nodeReader) path(n *yaml.Node) (p spec.Path) {
	if n.Kind == yaml.SequenceNode {
		if len(n.Content) == 0 {
			l.fail(n, "the path is empty; list its keys, outermost first")
		}
		for _, key := range n.Content {
			p.Keys = append(p.Keys, l.literal(key))
		}
		return p
	}
	text := l.text(n)
	if name, ok := strings.CutPrefix(text, string(spec.Attribute)+"."); ok && name != "" {
		return spec.Path{Meta: spec.Attribute, Keys: []string{name}}
	}
	if meta := spec.Meta(text); meta == spec.MessageID || meta == spec.PublishTime {
		return spec.Path{Meta: meta}
	}
	p.Keys = strings.Split(text, ".")
	if strings.HasPrefix(text, "@") {
		l.fail(n, "%s is no part of a message; use @message_id, @publish_time or @attributes.NAME, or [%s] for an event's own key", quote(text), quote(text))
	} else if slices.Contains(p.Keys, "") {
		l.fail(n, "the path %s has an empty step; remove the stray dot, or write [%s] for a key with dots in it", quote(text), quote(text))
	}
	return p
}

// privatePath reads a path of ignore or hash. One that could not match is refused, since the value would be stored in the clear.
func (l *privacyLoader) privatePath(n *yaml.Node, pipeline *spec.Pipeline) spec.Path {
	p := l.path(n)
	if n.Kind != yaml.ScalarNode { // literal keys are meant as they stand
		return p
	}
	list := spec.Path{Keys: pipeline.Events}
	if len(list.Keys) > 0 && len(p.Keys) > len(list.Keys) && p.Under(list) {
		l.fail(n, "paths start at each event, not at its envelope; write %s, or [[%s]] if each event has such a field of its own",
			quote(strings.Join(p.Keys[len(list.Keys):], ".")), strings.Join(p.Keys, ", "))
	} else if wildcard.MatchString(n.Value) {
		l.fail(n, "a path has no wildcards or indexes, and passes through lists by itself; name each field, as in items.email, or write [[%s]] for a key of that very name", quote(n.Value))
	}
	return p
}

var wildcard = regexp.MustCompile(`(^|\.)\*($|\.)|\[(\d*|\*)\]\.`)

func (l *pipelineLoader) id(n *yaml.Node) (paths []spec.Path) {
	if n != nil && isEmpty(n) {
		l.fail(n, "id is empty; give the path of an event's id, or remove the key to use the message id")
	}
	for _, item := range items(n) {
		paths = append(paths, l.path(item))
	}
	return paths
}

func (l *privacyLoader) ignore(n *yaml.Node, pipeline *spec.Pipeline) (paths []spec.Path) {
	for _, item := range items(n) {
		p := l.privatePath(item, pipeline)
		if p.Meta != "" {
			l.fail(item, "%s is no field of the event: a row has it only if a column reads it, and a dead letter always does; remove it from ignore, and hash an attribute to hide it", string(p.Meta))
		}
		paths = append(paths, p)
	}
	return paths
}

func (l *columnLoader) match(n *yaml.Node) (m spec.Match) {
	if !isNull(n) && n.Kind == yaml.ScalarNode {
		if n.Value == "otherwise" {
			return spec.Match{{Otherwise: true}}
		}
		m = spec.Match{{Expr: l.text(n)}}
		l.expressions.nodes[&m[0].Expr] = n
		return m
	}
	for _, e := range l.pairs(n, "paths, each with a value or a list of values") {
		key := *e.key
		if key.Kind == yaml.ScalarNode {
			key.Tag = "!!str" // a field may be called null
		}
		c := spec.Condition{Path: l.path(&key)}
		if isEmpty(e.value) {
			l.fail(e.value, `nothing matches null or an empty list; give a value, "*" for any value, or "null" for that text`)
		}
		for _, item := range items(e.value) {
			switch {
			case isNull(item):
				l.fail(item, `nothing matches null; remove it, or write "null" for that text`)
			case item.Kind == yaml.MappingNode:
				l.fail(item, "found a mapping; write a value or a list, and reach into an object with a dotted path, as in a.b: value")
			}
			c.Values = append(c.Values, l.literal(item))
		}
		slices.Sort(c.Values)
		c.Values = slices.Compact(c.Values)
		if slices.Contains(c.Values, spec.AnyValue) {
			c.Values = []string{spec.AnyValue}
		}
		m = append(m, c)
	}
	slices.SortFunc(m, func(a, b spec.Condition) int { return comparePaths(a.Path, b.Path) })
	for i := 1; i < len(m); i++ {
		if comparePaths(m[i-1].Path, m[i].Path) == 0 {
			l.fail(n, "the path %s is here twice; list its values once", quote(m[i].Path.String()))
		}
	}
	return m
}

func comparePaths(a, b spec.Path) int {
	return cmp.Or(cmp.Compare(a.Meta, b.Meta), slices.Compare(a.Keys, b.Keys))
}
