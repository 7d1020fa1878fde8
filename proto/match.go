package proto

import (
	"slices"

	"nestd/proto/spec"
)

// matcher decides whether the event at hand meets a `when` or a `skip`.
type matcher struct {
	event      *event
	conditions []condition
	expression *expression
	otherwise  bool // the level decides instead
}

// condition is a spec.Condition that tests a path, made ready for look-up.
type condition struct {
	source source
	values []string
	open   bool // it matches every value
}

// pins reports whether a match tells the value.
func (c *condition) pins() bool { return len(c.values) == 1 && !c.open }

// newMatcher returns nil for an empty match.
func newMatcher(match spec.Match, fields *fieldEncoder) *matcher {
	if len(match) == 0 {
		return nil
	}
	m := &matcher{event: fields.event, otherwise: match.Otherwise()}
	for i, c := range match {
		if c.Expr != "" {
			m.expression = newExpression(fields.layout.programs[&match[i].Expr], fields)
		} else if c.TestsPath() {
			m.conditions = append(m.conditions, condition{newSource(fields.event.root, false, c.Path), c.Values, slices.Contains(c.Values, spec.AnyValue)})
		}
	}
	return m
}

func (m *matcher) matches() (bool, error) {
	if m.expression != nil {
		return m.expression.matches()
	}
	for i := range m.conditions {
		c := &m.conditions[i]
		at := m.event.find(c.source)
		if at == 0 || !c.open && (!m.event.isScalar(at) || !m.event.isOneOf(at, c.values)) {
			return false, nil
		}
	}
	return true, nil
}

// choice is a `when`, and whether the event at hand joins the arrays or the group that have it.
type choice struct {
	when   *matcher // nil takes every event
	joined bool
}

// choose decides each of a level's choices.
func choose(choices []*choice) (err error) {
	taken := false
	for _, c := range choices {
		c.joined = c.when == nil
		if c.when != nil && !c.when.otherwise {
			if c.joined, err = c.when.matches(); err != nil {
				return err
			}
		}
		taken = taken || c.joined
	}
	for _, c := range choices {
		if c.when != nil && c.when.otherwise {
			c.joined = !taken
		}
	}
	return nil
}
