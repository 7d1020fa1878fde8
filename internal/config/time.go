package config

import (
	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// time reads the event's time: a TIMESTAMP, or else a DATE and a time of day.
func (l *columnLoader) time(n *yaml.Node) (t spec.Field, timeOfDay *spec.Field) {
	s := l.timeSection(n, timeSection)
	clock := s.values["time_of_day"]
	if clock == nil {
		return l.timePart(s, value.Timestamp), nil
	}
	return l.timePart(s, value.Date), new(l.timePart(l.timeSection(clock, timeOfDaySection), value.Time))
}

// timeSection takes a bare path as a section that has only from.
func (l *columnLoader) timeSection(n *yaml.Node, kind sectionKind) section {
	if n.Kind == yaml.MappingNode {
		return l.section(n, kind)
	}
	return section{node: n, values: map[string]*yaml.Node{"from": n}}
}

func (l *columnLoader) timePart(s section, kind value.Type) spec.Field {
	f := spec.Field{Type: kind}
	l.need(s, "from", "from: with the path of the event's time")
	l.source(&f, s, scope{})
	for _, path := range f.From {
		if path.Meta == spec.MessageID {
			l.fail(s.node, "@message_id is not a time; use @publish_time, or a path in the event")
		} else if path.Meta == spec.PublishTime && kind != value.Timestamp {
			l.fail(s.node, "@publish_time is a whole time; use it alone, without time_of_day")
		}
	}
	return f
}

// shareTimeSpelling gives one format and unit to a part of the time, and to the columns of its type that read its
// path and have none.
func (l *columnLoader) shareTimeSpelling(n *yaml.Node, part *spec.Field, p *spec.Pipeline) {
	var twins []*spec.Field
	for _, r := range p.Readers() {
		if r.Type == part.Type && !r.Repeated && r.List == nil && r.From[0].Under(part.From[0]) && part.From[0].Under(r.From[0]) {
			twins = append(twins, r.Column)
		}
	}
	spelled := func(f *spec.Field) bool { return f.Format != "" || f.Unit != "" }
	if !spelled(part) {
		for _, f := range twins {
			if !spelled(f) {
				continue
			}
			if spelled(part) && (f.Format != part.Format || f.Unit != part.Unit) {
				l.fail(n, "columns read this path with different formats or units; say which is the time's, as in time: {from: …, format: …}")
			}
			part.Format, part.Unit = f.Format, f.Unit
		}
	}
	for _, f := range twins {
		if !spelled(f) {
			f.Format, f.Unit = part.Format, part.Unit
		}
	}
}
