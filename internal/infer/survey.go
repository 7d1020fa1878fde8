package infer

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

const (
	maxNodes  = 4000 // keeps a table well under BigQuery's 10,000 columns
	maxFields = 500  // in an object inside the event; past it, the object is a map
	maxDepth  = 11   // BigQuery nests 15 levels, and a group and an array take two
)

// node is what the sample has at one path.
type node struct {
	key       string
	children  []*node // in order of first appearance
	byKey     map[string]*node
	element   *node       // what its lists hold
	declared  *spec.Field // by a schema, or nil
	inherited bool        // from an envelope
	sightings
}

// sightings counts the values at a node in one pass over the sample.
type sightings struct {
	seen, nulls, objects, lists int
	instants                    int // objects that are a time in seconds and nanoseconds
	scalar                      scalar
	overflow                    bool    // it has keys or levels that are not followed
	twins                       []*node // siblings whose keys differ only in case
	withTwin                    bool    // one object had this key and a twin's
	lastObject                  int     // its parent's count of objects, when last seen
}

// surveyor adds events to a tree of nodes.
type surveyor struct {
	dialect *dialect
	event   *decode.Tape
	at      place
	nodes   int
	seconds *value.Parser
	text    []byte
}

// survey learns the events' shape. Spellings of a key that never meet in an object are one field to the
// mapper, so they are merged and the sample is read again.
func survey(ctx context.Context, events *sample, d *dialect) (*node, error) {
	root, s := &node{}, surveyor{dialect: d, seconds: value.NewParser(value.Spec{Type: value.Timestamp})}
	for {
		err := events.each(ctx, "finding types", func(event *decode.Tape, at place) {
			s.event, s.at = event, at
			s.visit(root, 0, 0)
		})
		if err != nil || !root.mergeSpellings() {
			return root, err
		}
		root.forget()
	}
}

func (s *surveyor) visit(n *node, i int32, depth int) {
	n.seen++
	items := s.event.Items
	switch item := &items[i]; {
	case item.Kind == value.KindNull:
		n.nulls++
	case item.Kind != value.KindObject && item.Kind != value.KindArray:
		n.scalar.form = item.Typed().Form
		n.scalar.observe(value.Token{Kind: item.Kind, Text: s.event.Text(i)}, s.at, s.dialect)
	case depth > 0 && (n.overflow || depth >= maxDepth):
		n.overflow = true
	case item.Kind == value.KindArray:
		n.lists++
		if n.element == nil {
			n.element = &node{}
		}
		for j := i + 1; j < item.End; j = items[j].End {
			s.visit(n.element, j, depth+1)
		}
	default:
		s.visitObject(n, i, depth)
	}
}

func (s *surveyor) visitObject(n *node, i int32, depth int) {
	n.objects++
	items := s.event.Items
	if depth > 0 && s.isInstant(i) {
		n.instants++
		n.scalar.observe(value.Token{Kind: value.KindObject, Text: s.text}, s.at, s.dialect)
	}
	for j := i + 1; j < items[i].End; j = items[j].End {
		child := n.byKey[string(items[j].Key)]
		if child == nil && (s.nodes >= maxNodes || depth > 0 && len(n.children) >= maxFields) {
			n.overflow = true
			continue
		}
		if child == nil {
			s.nodes++
			child = n.addChild(string(items[j].Key))
		}
		child.lastObject = n.objects
		for _, twin := range child.twins {
			if twin.lastObject == n.objects {
				child.withTwin, twin.withTwin = true, true
			}
		}
		s.visit(child, j, depth+1)
	}
}

// isInstant reports whether a TIMESTAMP column would take an object. It leaves the object's JSON in s.text.
func (s *surveyor) isInstant(i int32) bool {
	members := s.event.Items[i+1 : s.event.Items[i].End]
	if len(members) > 2 || !slices.ContainsFunc(members, func(m decode.Item) bool { return bytes.Contains(m.Key, []byte("ec")) }) {
		return false // no key is like "seconds"
	}
	s.text = s.event.AppendJSON(s.text[:0], i, nil)
	_, err := s.seconds.Append(nil, value.Token{Kind: value.KindObject, Text: s.text})
	return err == nil
}

func (n *node) addChild(key string) *node {
	child := &node{key: key}
	if n.byKey == nil {
		n.byKey = map[string]*node{}
	}
	n.byKey[key] = child
	n.adopt(child)
	return child
}

func (n *node) adopt(child *node) {
	for _, sibling := range n.children {
		if strings.EqualFold(sibling.key, child.key) {
			sibling.twins, child.twins = append(sibling.twins, child), append(child.twins, sibling)
		}
	}
	n.children = append(n.children, child)
}

// mergeSpellings drops each key that is another spelling of an earlier one, and reports whether there was any.
func (n *node) mergeSpellings() (merged bool) {
	n.children = slices.DeleteFunc(n.children, func(child *node) bool {
		if len(child.twins) == 0 || child.withTwin || slices.ContainsFunc(child.twins, func(t *node) bool { return t.withTwin }) {
			return false
		}
		first := child.twins[0]
		if first.twins == nil { // it came earlier, and stays
			n.byKey[child.key], merged = first, true
			return true
		}
		child.twins = nil
		return false
	})
	for _, child := range n.children {
		merged = child.mergeSpellings() || merged
	}
	return n.element != nil && n.element.mergeSpellings() || merged
}

// forget clears the counts and keeps the keys, for another pass.
func (n *node) forget() {
	children := n.children
	n.sightings, n.children = sightings{}, nil
	for _, child := range children {
		child.forget()
		n.adopt(child)
	}
	if n.element != nil {
		n.element.forget()
	}
}

// declare records a schema's fields among an object's, and adds those that the sample lacks.
func (n *node) declare(fields []*spec.Field, depth int) {
	for _, f := range fields {
		child := n.byKey[f.Name]
		if child == nil {
			child = n.addChild(f.Name)
		}
		child.declared = f
		object, inner := child, depth+1
		if f.Repeated {
			if child.element == nil {
				child.element = &node{}
			}
			object, inner = child.element, depth+2
		}
		if f.Fields != nil && inner >= maxDepth {
			child.overflow = true
		} else {
			object.declare(f.Fields, inner)
		}
	}
}

// dataKey matches the keys that are values: numbers, dates, email addresses, URLs and UUIDs.
var dataKey = regexp.MustCompile(`^\d|.@.|://|^[[:xdigit:]]{8}-[[:xdigit:]]{4}-`)

// isMap reports whether an object's keys are data, such as ids or dates, rather than names of fields.
func (n *node) isMap() bool {
	const few = 16
	var seen, numbered, rare, data int
	for _, child := range n.children {
		if child.declared != nil {
			return false
		}
		seen += child.seen
		if child.seen <= 2 {
			rare++
		}
		if strings.ContainsAny(child.key, digits) {
			numbered++
		}
		if dataKey.MatchString(child.key) {
			data++
		}
	}
	keys := len(n.children)
	sparse := keys > few && seen*4 < keys*n.objects
	return n.overflow || data*2 > keys || sparse && max(numbered, rare)*2 > keys
}

// holdsOnly reports whether these objects or lists are all of n's values.
func (n *node) holdsOnly(these int) bool { return these > 0 && these+n.nulls == n.seen }

// holdsInstants reports whether n's objects are all times. Seconds that all fall before 1980 are durations.
func (n *node) holdsInstants() bool {
	const year1980 = 315532800e6
	r := n.scalar.fitting(func(r *reading) bool { return r.spec.Type == value.Timestamp })
	return n.instants > 0 && n.instants == n.objects && n.lists == 0 && r != nil && r.greatest > year1980
}
