package proto

import (
	"bytes"
	"slices"
	"time"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// source is the paths that one value may come from, in order of preference.
type source []place

// place is a path made ready for look-up.
type place struct {
	spec.Path
	node *node // nil for a part of the message
	// yields says that a blank string here is NULL, and so gives way to the next path.
	yields bool
}

func newSource(scope *node, stored bool, paths ...spec.Path) source {
	s := make(source, len(paths))
	for i, path := range paths {
		if s[i].Path = path; path.Meta == "" {
			s[i].node = scope.reach(path.Keys, stored)
		}
	}
	return s
}

func (s source) String() string {
	if s[0].node != nil {
		return s[0].node.path
	}
	return s[0].String()
}

// find returns the tape index of the first value that is not NULL, or 0.
func (e *Encoder) find(s source) int32 {
	for i := range s {
		var at int32
		if n := s[i].node; n != nil {
			at = n.at
		} else {
			at = e.messagePart(s[i].Path)
		}
		switch it := &e.tape.items[at]; {
		case at == 0:
		case e.isNull(it), s[i].yields && it.kind == value.KindString && len(bytes.TrimSpace(it.text)) == 0:
			it.use = taken
		default:
			return at
		}
	}
	return 0
}

// take is find for a value that will be stored. The same value under an older name is taken with it;
// a different one is left over.
func (e *Encoder) take(s source) int32 {
	at := e.find(s)
	if at == 0 {
		return 0
	}
	it := &e.tape.items[at]
	it.use = taken
	for i := 1; i < len(s); i++ {
		if twin := e.find(s[i : i+1]); twin != 0 && isScalar(it.kind) && isScalar(e.tape.items[twin].kind) && bytes.Equal(e.tape.items[twin].text, it.text) {
			e.tape.items[twin].use = taken
		}
	}
	return at
}

func isScalar(kind value.Kind) bool { return kind != value.KindObject && kind != value.KindArray }

// messagePart puts a part of the message on the tape, after the event, and returns its index or 0.
func (e *Encoder) messagePart(path spec.Path) int32 {
	t := &e.tape
	start := len(t.texts)
	switch path.Meta {
	case spec.MessageID:
		t.texts = append(t.texts, e.message.ID...)
	case spec.PublishTime:
		if e.message.PublishTime.IsZero() {
			return 0
		}
		t.texts = e.message.PublishTime.UTC().AppendFormat(t.texts, time.RFC3339Nano)
	case spec.Attribute:
		text, ok := e.message.attribute(path.Keys[0])
		if !ok {
			return 0
		}
		t.texts = append(t.texts, text...)
	}
	t.items = append(t.items, item{kind: value.KindString, text: t.texts[start:]})
	return int32(len(t.items) - 1)
}

// condition is a spec.Condition made ready for look-up.
type condition struct {
	source source
	values []string
	open   bool // it matches every value
}

func newConditions(scope *node, match spec.Match) (conditions []condition) {
	for _, c := range match {
		conditions = append(conditions, condition{newSource(scope, false, c.Path), c.Values, slices.Contains(c.Values, spec.AnyValue)})
	}
	return conditions
}

// pins reports whether a match tells the value.
func (c *condition) pins() bool { return len(c.values) == 1 && !c.open }

func (e *Encoder) matches(conditions []condition) bool {
	for _, c := range conditions {
		at := e.find(c.source)
		if at == 0 {
			return false
		}
		it := &e.tape.items[at]
		listed := isScalar(it.kind) && slices.ContainsFunc(c.values, func(v string) bool { return v == string(it.text) })
		if !listed && !c.open {
			return false
		}
	}
	return true
}
