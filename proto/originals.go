package proto

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// originals collects the values that a record's columns and leftovers cannot give back, so that a dead letter made of
// the record still has them and replays to the same record. Most configs have none.
type originals struct {
	event *event
	// verbatim is what must come back as it was spelled. unstored is ignored but needed, unless a column has it.
	verbatim, unstored []*node
	tests              bool // some `when` tests a path

	json    jsonWriter
	tested  []*condition
	text    []byte
	encoded []byte
	err     error
	tagged  bool // some value needs a tag of decode.DecodedAttribute
}

func newOriginals(l *Layout, e *event) *originals {
	unstored := l.ignoredButRead()
	return &originals{event: e, verbatim: eventNodes(e, l.verbatim), unstored: eventNodes(e, unstored), tests: l.testReaders() != nil, json: jsonWriter{event: e}}
}

// eventNodes prepares those paths that lead into the event, each once and in a fixed order.
func eventNodes(e *event, paths []spec.Path) (nodes []*node) {
	slices.SortFunc(paths, func(a, b spec.Path) int { return slices.Compare(a.Keys, b.Keys) })
	for _, path := range paths {
		if path.Meta == "" {
			nodes = append(nodes, e.root.reach(path.Keys, false))
		}
	}
	return slices.Compact(nodes)
}

// collect gives a record's originals. It must run after the columns are encoded and before the leftovers are,
// since it also takes the values that `when` tests.
func (o *originals) collect(row *levelEncoder) ([]byte, error) {
	e := o.event
	o.encoded, o.tagged, o.err = reuse(o.encoded), false, nil
	if o.tests {
		o.takeTested(row)
	}
	for _, n := range e.clearing {
		o.add(n)
	}
	for _, n := range o.verbatim {
		it := &e.tape.Items[n.at]
		isLeftover := n.parent == e.root && it.Mark&^hashed == 0 && !it.Implied
		if n == e.root || n.at != 0 && !isLeftover {
			o.add(n)
		}
	}
	for _, n := range o.unstored {
		if n.at != 0 && e.tape.Items[n.at].Mark&taken == 0 {
			o.add(n)
		}
	}
	return o.encoded, o.err
}

// takeTested keeps out of the leftovers each value that the `when` of a joined array or group tells.
func (o *originals) takeTested(row *levelEncoder) {
	o.tested = row.appendTested(o.tested[:0])
	for _, c := range o.tested {
		n := c.source[0].node
		if n == nil {
			continue
		}
		switch it := &o.event.tape.Items[n.at]; {
		case it.Kind == value.KindArray: // it may hold nothing that is stored, yet "*" matched it
			o.addText(n, []byte("[]"))
		case c.pins():
			it.Mark |= taken
		case it.Implied:
			o.add(n)
		}
	}
}

func (o *originals) add(n *node) {
	var err error
	if form := o.event.tape.Items[n.at].Typed().Form; form == value.FormEnum || form == value.FormBytes {
		o.text, o.tagged = o.event.tape.AppendTagged(reuse(o.text), n.at), true
	} else {
		o.text, err = o.json.appendValue(reuse(o.text), n.at, hidden)
	}
	o.addText(n, o.text)
	o.err = cmp.Or(o.err, err)
}

func (o *originals) addText(n *node, text []byte) {
	o.addSentKeys(n, 0)
	o.encoded = protowire.AppendBytes(o.encoded, text)
}

// addSentKeys adds the path to a node as appendKeys would, in the letter case that the event has it.
// below counts the keys that follow n's.
func (o *originals) addSentKeys(n *node, below uint64) {
	if n.parent == nil {
		o.encoded = protowire.AppendVarint(o.encoded, below)
		return
	}
	o.addSentKeys(n.parent, below+1)
	o.encoded = protowire.AppendBytes(o.encoded, o.event.tape.Items[n.at].Key)
}
