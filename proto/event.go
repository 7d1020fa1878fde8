package proto

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// The bits of a tape item's Mark.
const (
	entered uint8 = 1 << iota // a path leads through it, so its contents are judged one by one
	taken                     // it is stored, or need not be, so it is no leftover
	ignored                   // it is in no JSON column and no leftovers
	hidden                    // it is ignored, and the config does not read it either
	hashed
)

// event is the decoded event at hand, in which paths are looked up. Items are named by their index on the tape,
// where 0 is the event itself and also stands for "absent".
type event struct {
	message *Message
	tape    *decode.Tape
	root    *node // of every path that starts at the event
	nulls   []string

	count    uint64  // of events so far, which tells this one from the last
	altered  bool    // some value is hidden or hashed
	clearing []*node // where it clears values of `latest`
	encoded  int     // bytes of the columns that are finished
}

func (e *event) start(tape *decode.Tape) {
	e.tape, e.altered, e.encoded, e.clearing = tape, false, 0, e.clearing[:0]
	e.count++
	e.mark(0, entered)
}

func (e *event) mark(i int32, bits uint8) { e.tape.Items[i].Mark |= bits }

func (e *event) isHidden(i int32) bool { return e.tape.Items[i].Mark&hidden != 0 }

func (e *event) kind(i int32) value.Kind { return e.tape.Items[i].Kind }

func (e *event) isScalar(i int32) bool { return e.kind(i) < value.KindObject }

// isNull reports whether an item is null, or a string that the config says means NULL.
func (e *event) isNull(i int32) bool {
	return e.tape.Items[i].Kind == value.KindNull || e.nulls != nil && e.isNullText(i)
}

func (e *event) isNullText(i int32) bool {
	return e.kind(i) == value.KindString && e.isOneOf(i, e.nulls)
}

func (e *event) isBlank(i int32) bool {
	return e.kind(i) == value.KindString && len(bytes.TrimSpace(e.tape.Text(i))) == 0
}

func (e *event) isOneOf(i int32, texts []string) bool {
	text := e.tape.Text(i)
	return slices.ContainsFunc(texts, func(candidate string) bool { return candidate == string(text) })
}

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
		s[i].Path = path
		if path.Meta == "" {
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

// find returns the first item that is not NULL, or 0. A zero that a schema implied gives way to a value that was sent.
func (e *event) find(s source) (implied int32) {
	for i := range s {
		var at int32
		if n := s[i].node; n != nil {
			at = n.at
		} else {
			at = e.messagePart(s[i].Path)
		}
		switch it := &e.tape.Items[at]; {
		case at == 0:
		case it.Kind == value.KindNull, e.nulls != nil && e.isNullText(at), s[i].yields && e.isBlank(at):
			it.Mark |= taken
		case it.Implied:
			implied = cmp.Or(implied, at)
		default:
			return at
		}
	}
	return implied
}

// take marks the item that find gave as stored. The same value under an older name is taken with it;
// a different one is left over.
func (e *event) take(s source, at int32) {
	e.tape.Items[at].Mark |= taken
	if len(s) > 1 {
		e.takeTwins(s, at)
	}
}

func (e *event) takeTwins(s source, at int32) {
	for i := 1; i < len(s); i++ {
		twin := e.find(s[i : i+1])
		if twin != 0 && e.isScalar(at) && e.isScalar(twin) && bytes.Equal(e.tape.Text(twin), e.tape.Text(at)) {
			e.mark(twin, taken)
		}
	}
}

// clearedBy gives the node at which the event says that a value is gone: by an empty list, or by a null there or
// around it. It returns nil if there is none.
func (e *event) clearedBy(s source) *node {
	found := e.find(s)
	for i := range s {
		n := s[i].node
		for n != nil && n.at == 0 {
			n = n.parent
		}
		switch {
		case n == nil:
		case found == 0 && e.isNull(n.at), n.at == found && e.kind(found) == value.KindArray && e.tape.Items[found].End == found+1:
			return n
		}
	}
	return nil
}

// messagePart puts a part of the message on the tape, after the event, and returns its index or 0.
func (e *event) messagePart(path spec.Path) int32 {
	text := e.tape.Spare()
	switch path.Meta {
	case spec.MessageID:
		text = append(text, e.message.ID...)
	case spec.PublishTime:
		if e.message.PublishTime.IsZero() {
			return 0
		}
		text = e.message.PublishTime.UTC().AppendFormat(text, time.RFC3339Nano)
	case spec.Attribute:
		attribute, ok := e.message.Attribute(path.Keys[0])
		if !ok {
			return 0
		}
		text = append(text, attribute...)
	}
	e.tape.Add(nil, value.KindString, e.tape.Keep(text))
	return e.tape.Len() - 1
}
