package dev

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// sample is a small message that a pipeline accepts: it has the time, id and key, what is required, and what a `when` asks for.
type sample struct {
	event      node
	attributes map[string]string
	now        time.Time
}

// node is a JSON value: a literal, or else an object.
type node struct {
	literal string
	members map[string]*node
}

func newSample(layout *proto.Layout, now time.Time) *sample {
	p := layout.Pipeline
	s := &sample{attributes: map[string]string{}, now: now.In(layout.Zone)}
	s.fill(nil, []*spec.Field{&p.Time}, always)
	if len(p.Arrays) > 0 {
		for _, c := range p.Arrays[0].When {
			if c.Values[0] != spec.AnyValue {
				s.set(nil, c.Path, quote(c.Values[0]))
			}
		}
	}
	s.fill(nil, p.Key, always)
	s.fill(nil, p.Latest, func(f *spec.Field) bool { return f.Required || len(p.Arrays) == 0 })
	needed := slices.Clone(p.ID)
	if len(p.Arrays) > 0 {
		for _, c := range p.Arrays[0].When {
			needed = append(needed, c.Path)
		}
	}
	for _, a := range p.Arrays {
		s.fill(nil, a.Fields, func(f *spec.Field) bool {
			return f.Required || slices.ContainsFunc(needed, func(path spec.Path) bool { return path.String() == f.From[0].String() })
		})
	}
	for _, path := range needed {
		s.set(nil, path, `"1"`)
	}
	return s
}

func always(*spec.Field) bool { return true }

func (s *sample) fill(under []string, fields []*spec.Field, wanted func(*spec.Field) bool) {
	for _, f := range fields {
		switch {
		case f.Repeated:
		case len(f.Fields) > 0 && len(f.From) > 0:
			s.fill(slices.Concat(under, f.From[0].Keys), f.Fields, wanted)
		case len(f.Fields) > 0:
			s.fill(under, f.Fields, wanted)
		case wanted(f):
			s.set(under, f.From[0], s.literal(f))
		}
	}
}

// set leaves alone a path that has a value.
func (s *sample) set(under []string, path spec.Path, literal string) {
	switch path.Meta {
	case "":
		n := &s.event
		for _, key := range slices.Concat(under, path.Keys) {
			if n.members == nil {
				n.members = map[string]*node{}
			}
			if n.members[key] == nil {
				n.members[key] = &node{literal: literal}
			}
			n = n.members[key]
		}
	case spec.Attribute:
		if _, ok := s.attributes[path.Keys[0]]; !ok {
			text := literal
			_ = json.Unmarshal([]byte(literal), &text) // a number stays as it is
			s.attributes[path.Keys[0]] = text
		}
	}
}

func (s *sample) literal(f *spec.Field) string {
	layouts := map[value.Type]string{value.Timestamp: time.RFC3339, value.Datetime: time.DateTime, value.Date: time.DateOnly, value.Time: time.TimeOnly}
	units := map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
	switch {
	case layouts[f.Type] != "" && strings.Contains(f.Format, "%"):
		return quote(timefmt.Format(s.now, f.Format))
	case units[f.Unit] != 0:
		return strconv.FormatInt(s.now.UnixNano()/int64(units[f.Unit]), 10)
	case layouts[f.Type] != "":
		return quote(s.now.Format(layouts[f.Type]))
	case f.Type == value.String:
		return `"a1"`
	case f.Type == value.Bytes:
		return `"abcd"` // both hex and base64
	case f.Type == value.Bool:
		return "true"
	case f.Type == value.Geography:
		return `"POINT(0 0)"`
	default:
		return "1"
	}
}

func (n *node) String() string {
	if n.members == nil && n.literal != "" {
		return n.literal
	}
	var members []string
	for _, key := range slices.Sorted(maps.Keys(n.members)) {
		members = append(members, quote(key)+":"+n.members[key].String())
	}
	return "{" + strings.Join(members, ",") + "}"
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

// curl is a shell command that publishes the sample.
func (s *sample) curl(url string) string {
	rest := `"}]}`
	if len(s.attributes) > 0 {
		attributes, _ := json.Marshal(s.attributes) // strings cannot fail
		rest = `","attributes":` + string(attributes) + `}]}`
	}
	return "curl " + shellWord(url) + ` -H 'Content-Type: application/json' -d '{"messages":[{"data":"'"$(printf %s ` +
		shellWord(s.event.String()) + ` | base64 | tr -d '\n')"` + shellWord(rest)
}
