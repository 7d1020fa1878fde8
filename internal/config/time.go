package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

func (l *loader) time(n *yaml.Node) spec.Field {
	f := spec.Field{Type: value.Timestamp}
	s := section{node: n, values: map[string]*yaml.Node{"from": n}}
	if n.Kind == yaml.MappingNode {
		s = l.section(n, timeSection)
	}
	l.need(s, "from", "from: with the path of the event's time")
	l.source(&f, s, scope{})
	if slices.ContainsFunc(f.From, func(p spec.Path) bool { return p.Meta == spec.MessageID }) {
		l.fail(n, "@message_id is not a time; use @publish_time, or a path in the event")
	}
	return f
}

// shareTimeSpelling gives one format and unit to the time and the TIMESTAMP columns that read its path and have none.
func (l *loader) shareTimeSpelling(n *yaml.Node, p *spec.Pipeline) {
	var twins []*spec.Field
	for _, column := range eventColumns(p) {
		twins = append(twins, timestampsAt(p.Time.From[0], column)...)
	}
	spelled := func(f *spec.Field) bool { return f.Format != "" || f.Unit != "" }
	if !spelled(&p.Time) {
		for _, f := range twins {
			if !spelled(f) {
				continue
			}
			if spelled(&p.Time) && (f.Format != p.Time.Format || f.Unit != p.Time.Unit) {
				l.fail(n, "columns read this path with different formats or units; say which is the time's, as in time: {from: …, format: …}")
			}
			p.Time.Format, p.Time.Unit = f.Format, f.Unit
		}
	}
	for _, f := range twins {
		if !spelled(f) {
			f.Format, f.Unit = p.Time.Format, p.Time.Unit
		}
	}
}

// timestampsAt finds the TIMESTAMP columns, at or below f, whose first path is this one.
func timestampsAt(path spec.Path, f *spec.Field) (found []*spec.Field) {
	if len(f.From) > 0 {
		from := f.From[0]
		steps := min(len(from.Keys), len(path.Keys))
		if f.Repeated || from.Meta != path.Meta || !slices.EqualFunc(from.Keys, path.Keys[:steps], strings.EqualFold) {
			return nil
		}
		if path.Keys = path.Keys[steps:]; f.Type == value.Timestamp && len(path.Keys) == 0 {
			return []*spec.Field{f}
		}
	}
	for _, member := range f.Fields {
		found = append(found, timestampsAt(path, member)...)
	}
	return found
}
