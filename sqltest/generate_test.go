package sqltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// world is a random pipeline.
type world struct {
	*rand.Rand
	config    string
	root      *node
	id, order []source
	named     int
}

// node is a plain array, a group or the row.
type node struct {
	when                condition
	key, latest, fields []source
	children            []*node
}

// total is a rollup that some column allows.
type total struct{ op, path string }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	w.id, w.order = w.pick(idSources, 0.6), w.pick(orderSources, 0.3)
	lines := []string{"time: at", "timezone: " + []string{"UTC", "Asia/Kolkata"}[w.IntN(2)]}
	w.root = &node{when: always, key: w.pick(keySources, 0.3)}
	settings, _ := w.level(w.root, 0)
	if w.id != nil {
		lines = append(lines, "id: ["+strings.Join(names(w.id), ", ")+"]")
	}
	// A part of the order needs a column that reads it.
	w.order = slices.DeleteFunc(w.order, func(s source) bool { return !slices.Contains(names(w.root.sources()), s.name) })
	if len(w.order) > 0 {
		lines = append(lines, "order: ["+strings.Join(names(w.order), ", ")+"]")
	}
	w.config = strings.Join(append(lines, settings...), "\n")
	return w
}

// level draws the contents of the row or a group. It gives their config, and the rollups that the level above may have.
func (w *world) level(n *node, depth int) (settings []string, own []total) {
	n.latest = w.pick(latestSources, 0.2)
	for _, section := range []struct {
		name    string
		sources []source
	}{{"key", n.key}, {"latest", n.latest}} {
		if section.sources != nil {
			text, totals := w.columns(section.sources, section.name == "latest")
			settings, own = append(settings, section.name+": "+text), append(own, totals...)
		}
	}
	var arrays []string
	var inner []total
	count := 1 + w.IntN(3-min(depth, 1))
	if n.latest != nil && w.IntN(5) == 0 {
		count = 0
	}
	for i := range count {
		child := &node{when: conditions[max(0, w.IntN(len(conditions)+1)-1)]}
		if i > 0 && i == count-1 && w.IntN(2) == 0 && !slices.ContainsFunc(n.children, func(c *node) bool { return c.when == always }) {
			child.when = otherwise
		}
		name := w.name([]string{"from", "hits", "größen"}[i])
		text, totals := w.array(child, depth)
		n.children, arrays = append(n.children, child), append(arrays, fmt.Sprintf("%s: {%s%s}", name, child.when.yaml, text))
		inner = append(inner, total{"count", name})
		for _, t := range totals {
			inner = append(inner, total{t.op, name + "." + t.path})
		}
	}
	if count == 0 {
		return settings, own
	}
	var rollups []string
	for range 1 + w.IntN(4) {
		t, name := inner[w.IntN(len(inner))], w.name("total")
		rollups = append(rollups, fmt.Sprintf("%s: {%s: %s}", name, t.op, t.path))
		own = append(own, total{[]string{"max", "last"}[w.IntN(2)], name})
		if t.op == "count" || t.op == "distinct" {
			own = append(own, total{"sum", name})
		}
	}
	separator := ",\n" + strings.Repeat("  ", depth+1)
	return append(settings, "arrays: {"+separator[1:]+strings.Join(arrays, separator)+"}", "rollups: {"+strings.Join(rollups, ", ")+"}"), append(own, inner...)
}

// array draws a plain array or a group.
func (w *world) array(n *node, depth int) (config string, totals []total) {
	if depth == len(groupKeySources) || w.IntN(depth+2) > 0 {
		n.fields = slices.Concat(w.pick(elementSources, 0.2), w.pick(slices.Concat(w.id, w.order, []source{atSource}), 0.5))
		if n.fields == nil {
			n.fields = elementSources[:1]
		}
		config, totals = w.columns(n.fields, true)
		return "fields: " + config, totals
	}
	kind := w.IntN(3)
	if kind > 0 {
		n.key = groupKeySources[depth : depth+1]
	}
	settings, totals := w.level(n, depth+1)
	if kind < 2 {
		settings = append(settings, fmt.Sprintf("gap: %dm", 20-10*min(depth, 1)))
	}
	return strings.Join(settings, ", "), totals
}

func (w *world) name(stem string) string {
	w.named++
	return fmt.Sprint(stem, w.named)
}

func (w *world) pick(sources []source, chance float64) (picked []source) {
	for _, s := range sources {
		if w.Float64() < chance {
			picked = append(picked, s)
		}
	}
	return picked
}

func names(sources []source) (names []string) {
	for _, s := range sources {
		names = append(names, s.name)
	}
	return names
}

// columns renames some sources and may wrap some in a STRUCT.
func (w *world) columns(sources []source, mayWrap bool) (config string, totals []total) {
	var plain, wrapped []string
	for _, s := range sources {
		name, list, path := s.name, &plain, ""
		if name[0] == '_' || w.IntN(3) == 0 {
			name = w.name("column")
		}
		if mayWrap && w.IntN(4) == 0 {
			list, path = &wrapped, "order."
		}
		*list = append(*list, fmt.Sprintf("%s: {%s, from: %s}", name, s.column, s.name))
		for _, t := range s.totals {
			op, inner, _ := strings.Cut(t, " ")
			totals = append(totals, total{op, path + name + inner})
		}
	}
	if wrapped != nil {
		plain = append(plain, "order: {fields: {"+strings.Join(wrapped, ", ")+"}}")
	}
	return "{" + strings.Join(plain, ", ") + "}", totals
}

// sources lists what the node and those inside it read.
func (n *node) sources() []source {
	sources := slices.Concat(n.key, n.latest, n.fields)
	for _, child := range n.children {
		sources = append(sources, child.sources()...)
	}
	return sources
}
