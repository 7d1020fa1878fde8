package proto

import (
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
	verbatim, unstored source
	tests              bool // some `when` tests a path

	json    jsonWriter
	tested  []*condition
	text    []byte
	encoded []byte
}

func newOriginals(l *Layout, e *event) *originals {
	verbatim := slices.Concat(l.expressionPaths(), l.respelledPaths())
	if f := l.Pipeline.TimeOfDay; f != nil {
		verbatim = slices.Concat(verbatim, l.Time.From, f.From)
	}
	unstored := l.ignoredAmong(l.readPaths())
	return &originals{event: e, verbatim: eventPlaces(e, verbatim), unstored: eventPlaces(e, unstored), tests: l.testReaders() != nil, json: jsonWriter{event: e}}
}

// eventPlaces prepares those paths that lead into the event, each once and in a fixed order.
func eventPlaces(e *event, paths []spec.Path) source {
	paths = slices.DeleteFunc(paths, func(path spec.Path) bool { return path.Meta != "" })
	slices.SortFunc(paths, func(a, b spec.Path) int { return slices.Compare(a.Keys, b.Keys) })
	return newSource(e.root, false, slices.CompactFunc(paths, spec.Path.Equal)...)
}

// collect gives a record's originals. It must run after the columns are encoded and before the leftovers are,
// since it also takes the values that `when` tests.
func (o *originals) collect(row *levelEncoder) ([]byte, error) {
	e := o.event
	o.encoded = reuse(o.encoded)
	if o.tests {
		if err := o.takeTested(row); err != nil {
			return nil, err
		}
	}
	for i := range o.verbatim {
		p := &o.verbatim[i]
		it := &e.tape.Items[p.node.at]
		isLeftover := p.node.parent == e.root && it.Mark&^hashed == 0 && !it.Implied
		if p.node == e.root || p.node.at != 0 && !isLeftover {
			if err := o.add(p); err != nil {
				return nil, err
			}
		}
	}
	for i := range o.unstored {
		if p := &o.unstored[i]; p.node.at != 0 && e.tape.Items[p.node.at].Mark&taken == 0 {
			if err := o.add(p); err != nil {
				return nil, err
			}
		}
	}
	return o.encoded, nil
}

// takeTested keeps out of the leftovers each value that the `when` of a joined array or group tells.
func (o *originals) takeTested(row *levelEncoder) error {
	o.tested = row.appendTested(o.tested[:0])
	for _, c := range o.tested {
		p := &c.source[0]
		if p.node == nil {
			continue
		}
		switch it := &o.event.tape.Items[p.node.at]; {
		case it.Kind == value.KindArray: // it may hold nothing that is stored, yet "*" matched it
			o.addText(p, []byte("[]"))
		case c.pins():
			it.Mark |= taken
		case it.Implied:
			if err := o.add(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *originals) add(p *place) (err error) {
	o.text, err = o.json.appendValue(reuse(o.text), p.node.at, hidden)
	o.addText(p, o.text)
	return err
}

func (o *originals) addText(p *place, text []byte) {
	o.encoded = protowire.AppendBytes(appendKeys(o.encoded, p.Keys), text)
}
