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

// freshID stands in a sample for digits that differ each time that its curl line runs. As text it suits the types that ids have.
const freshID = "000000000017"

// node is a JSON value: a literal, or else an object.
type node struct {
	literal string
	members map[string]*node
}

func newSample(layout *proto.Layout, now time.Time) *sample {
	p := layout.Pipeline
	s := &sample{attributes: map[string]string{}, now: now.In(layout.Zone)}
	s.set(p.Time.From[0], s.literal(&p.Time))
	if p.TimeOfDay != nil {
		s.set(p.TimeOfDay.From[0], s.literal(p.TimeOfDay))
	}
	wanted := slices.Clone(p.Key)
	if len(p.Arrays) == 0 {
		wanted = append(wanted, p.Latest...)
	}
	var present []spec.Path // must have a value, of any kind
	for arrays := p.Arrays; len(arrays) > 0; arrays = arrays[0].Arrays {
		wanted = append(wanted, arrays[0].Key...)
		for _, c := range arrays[0].When {
			if c.TestsPath() && c.Values[0] != spec.AnyValue {
				s.set(c.Path, quote(c.Values[0]))
			} else if c.TestsPath() {
				present = append(present, c.Path)
			}
		}
	}
	for _, r := range p.Readers() {
		isID := slices.ContainsFunc(p.ID, r.From[0].Equal)
		switch {
		case r.List != nil || r.Repeated:
		case isID && (r.Type == value.String || r.Type == value.Bytes || r.Type.Summable()):
			s.set(r.From[0], quote(freshID))
		case isID || r.Required || slices.Contains(wanted, r.Column) || slices.ContainsFunc(present, r.From[0].Equal):
			s.set(r.From[0], s.literal(&r.Field))
		}
	}
	for _, path := range slices.Concat(p.ID, present) {
		s.set(path, quote(freshID))
	}
	return s
}

// set leaves alone a path that has a value.
func (s *sample) set(path spec.Path, literal string) {
	switch path.Meta {
	case "":
		n := &s.event
		for _, key := range path.Keys {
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
		withFreshID(s.event.String()) + ` | base64 | tr -d '\n')"` + withFreshID(rest)
}

// withFreshID quotes text for a POSIX shell, with a command that draws random digits in place of freshID.
func withFreshID(text string) string {
	parts := strings.Split(text, freshID)
	for i := range parts {
		parts[i] = shellWord(parts[i])
	}
	return strings.Join(parts, `"$(printf %012u $(od -An -N4 -tu4 /dev/urandom))"`)
}
