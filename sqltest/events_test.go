package sqltest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// draft is a random event.
type draft struct {
	fields     map[string]json.RawMessage
	given      map[string]bool // the fields that _flat must give back
	setsLatest bool
	hasElement bool
}

func (d draft) json(keep func(field string) bool) string {
	fields := maps.Clone(d.fields)
	maps.DeleteFunc(fields, func(field string, _ json.RawMessage) bool { return !keep(field) })
	text, _ := json.Marshal(fields) // valid JSON cannot fail
	return string(text)
}

func (d draft) String() string { return d.json(func(string) bool { return true }) }

// events draws events that the pipeline stores. Their ids rise. Times tie often, fall on both sides of the gaps, and span two days.
func (w *world) events() (events []draft) {
	for n := range 24 {
		at := time.Date(2026, 5, 1, 6+24*(w.IntN(5)/4), 10*w.IntN(10), 0, 500_000_000*(w.IntN(4)/3), time.UTC)
		d := draft{
			fields: map[string]json.RawMessage{
				"at":   fmt.Appendf(nil, "%q", at.Format(time.RFC3339Nano)),
				"kind": fmt.Appendf(nil, `"%c"`, "abcd"[w.IntN(4)]),
				"tier": {"12"[w.IntN(2)]},
			},
			given: map[string]bool{"at": true, "surplus": true},
		}
		if n > 0 && w.IntN(3) == 0 {
			d.fields["at"] = json.RawMessage(`"2026-05-01T06:30:00Z"`)
		}
		for _, s := range w.id {
			d.fields[s.name] = map[string][]byte{"id": fmt.Appendf(nil, `"é%02d"`, n/len(w.id)), "seq": fmt.Append(nil, n+10)}[s.name]
		}
		w.set(&d, w.order, 0.8)
		w.set(&d, w.root.key[:min(len(w.root.key), 1)], 0.8)
		w.set(&d, []source{{name: "surplus", values: []string{`"more"`}}}, 0.2)
		if w.fill(&d, w.root) || d.setsLatest {
			events = append(events, d)
		}
	}
	return events
}

// set gives the event some of the sources, and reports whether it gave any.
func (w *world) set(d *draft, sources []source, chance float64) (filled bool) {
	for _, s := range w.pick(sources, chance) {
		if s.values != nil {
			d.fields[s.name] = []byte(s.values[w.IntN(len(s.values))])
			filled = true
		}
	}
	return filled
}

// fill gives the event the fields that a node reads, and reports whether it has an element there.
func (w *world) fill(d *draft, n *node) (hasElement bool) {
	w.set(d, n.fields, 0.7)
	w.set(d, n.key, map[bool]float64{true: 0.1, false: 0.85}[n == w.root])
	d.setsLatest = w.set(d, n.latest, 0.4) || d.setsLatest
	hasElement = n.fields != nil
	joinedAny := false
	for _, child := range n.children {
		c := child.when
		if strings.Contains(c.kinds, string(d.fields["kind"][1])) && strings.Contains(c.tiers, string(d.fields["tier"])) || c == otherwise && !joinedAny {
			joinedAny = true
			hasElement = w.fill(d, child) || hasElement
		}
	}
	if hasElement {
		d.hasElement = true
		for _, field := range names(slices.Concat(n.key, n.fields)) {
			d.given[field] = true
		}
	}
	return hasElement
}

// cut deals the events to windows at random, and repeats some in a later window.
//
// A row does not say which event gave a latest value. So a repeat that ties with another event is left out: across
// rows, it would win as the later arrival.
func (w *world) cut(events []draft) (windows [][]int) {
	windows = make([][]int, 2+w.IntN(3))
	for i, d := range events {
		first := w.IntN(len(windows))
		windows[first] = append(windows[first], i)
		ties := len(slices.DeleteFunc(slices.Clone(events), func(other draft) bool { return string(other.fields["at"]) != string(d.fields["at"]) })) > 1
		if later := w.IntN(len(windows)); later > first && (!ties || !d.setsLatest) {
			windows[later] = append(windows[later], i)
		}
	}
	return windows
}
