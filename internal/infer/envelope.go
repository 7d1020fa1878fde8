package infer

import (
	"slices"

	"nestd/proto/spec"
	"nestd/proto/value"
)

var (
	// eventListWords name a list of events.
	eventListWords = wordSet("events records batch")
	// resultListWords name the list in an API's answer or in a batch, but may also name a part of one event.
	resultListWords = wordSet("data results rows value values entries features hits messages logs readings measurements docs")
)

// findEnvelope gives the path of the list that holds the events, or nil if each record is an event itself.
// An order with its lines is one event: the order has the time, and the list is not named like one of events.
func findEnvelope(root *node) (path []string) {
	columns := columnsOf(root, nil)
	isLoadTime := func(c *column) bool { return c.words.mentions(loadWords) }
	rootHasTime, most := hasTime(slices.DeleteFunc(slices.Clone(columns), isLoadTime)), 0
	for _, c := range columns {
		if c.fields == nil {
			continue
		}
		list, timed := c.node, hasTime(c.fields)
		usual := list.lists*2 > root.objects
		const long = 50 // as are the lists in the parts that a large file is cut into
		wholeFile := root.objects == 1 && list.element.objects > 1 || list.element.objects >= long*max(root.objects, 1)
		var wraps bool
		switch {
		case c.words.endsIn(eventListWords):
			wraps = timed || usual
		case c.words.endsIn(resultListWords):
			wraps = usual && (timed || wholeFile)
		default:
			wraps = usual && timed && !rootHasTime || wholeFile && (timed || !rootHasTime) && list.element.objects > len(columns)
		}
		if wraps && list.element.objects >= most {
			path, most = c.path, list.element.objects
		}
	}
	return path
}

// elementsAt gives what the list at a path holds, or nil if there is no such list.
func (n *node) elementsAt(path []string) *node {
	for _, key := range path {
		i := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key })
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	return n.element
}

func hasTime(columns []*column) bool {
	return slices.ContainsFunc(columns, func(c *column) bool {
		return c.single() && (c.declaredType() == value.Timestamp || c.scalar.nearest(func(r *reading) bool {
			return r.spec.Type == value.Timestamp && (r.use == always || r.use == forEpochs && c.words.isTime())
		}) != nil)
	})
}

// unwrapTypes gives the declared fields of an envelope's events: their own, and then those that they inherit.
func unwrapTypes(envelope []*spec.Field, path []string) []*spec.Field {
	if len(path) == 0 {
		return envelope
	}
	own, inherited := cutList(envelope, path)
	return append(own, slices.DeleteFunc(inherited, func(f *spec.Field) bool {
		return slices.ContainsFunc(own, func(o *spec.Field) bool { return o.Name == f.Name })
	})...)
}

// cutList gives the fields of the list at a path, and a copy of the fields without that list.
func cutList(fields []*spec.Field, path []string) (inside, rest []*spec.Field) {
	for _, f := range fields {
		switch {
		case f.Name != path[0]:
			rest = append(rest, f)
		case len(path) == 1:
			inside = slices.Clone(f.Fields)
		default:
			object := *f
			inside, object.Fields = cutList(f.Fields, path[1:])
			if len(object.Fields) > 0 {
				rest = append(rest, &object)
			}
		}
	}
	return inside, rest
}
