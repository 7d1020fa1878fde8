package infer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nestd/proto/decode"
	"nestd/proto/spec"
)

// proposal is everything that a config says.
type proposal struct {
	fields
	options   *Options
	source    string // the file that names the pipeline
	envelope  []string
	time      eventTime
	id        *column // may be nil
	key       []*column
	group     *group    // may be nil
	constants []*column // in each row of the sample, and in neither the key nor the group
	personal  []personalField
}

func propose(ctx context.Context, events *sample, o *Options, d *dialect, sampled bool, w *warnings) (*proposal, error) {
	p := &proposal{options: o, source: events.firstFile}
	if o.Schema != nil {
		events.types = o.Schema.compiled.Fields()
	}
	if !sampled {
		p.source = o.Schema.path
	}
	root, err := p.findShape(ctx, events, d)
	if err == nil && sampled {
		err = events.check()
	}
	if err != nil {
		return nil, err
	}
	events.warn(w)
	p.events, p.columns, p.personal = events.events, eventColumns(root, w), personalFields(root, nil)
	if len(p.columns) == 0 {
		return nil, fmt.Errorf("the events in %s have no fields in common: give a sample of the events that are published", p.source)
	}
	if p.nulls, err = chooseTypes(p.columns, events, o.Decimal, w); err != nil {
		return nil, err
	}
	orders := &orderChooser{columns: p.columns, now: o.Now, order: o.DateOrder, ask: o.AskOrder}
	for c := range leaves(p.columns) {
		if err := orders.settle(c); err != nil {
			return nil, err
		}
	}
	if p.time, err = (timeChooser{&p.fields, o, orders, w}).choose(); err != nil {
		return nil, err
	}
	for _, f := range p.personal {
		w.add("%s seems to hold %s; the config's comments show how to hash or ignore it", (&column{path: f.path}).label(), f.holds)
	}
	return p, p.chooseLayout(ctx, events, newCellReader(root, &p.fields, p.time.column, d.zone))
}

// findShape surveys the records. If they are envelopes, it then surveys the events inside them.
func (p *proposal) findShape(ctx context.Context, events *sample, d *dialect) (*node, error) {
	records, err := survey(ctx, events, d)
	if err != nil {
		return nil, err
	}
	records.declare(events.types, 0)
	switch flag := p.options.Events; flag {
	case none:
	case "":
		p.envelope = findEnvelope(records)
	default:
		p.envelope = strings.Split(flag, ".")
	}
	if p.envelope == nil {
		return records, nil
	}
	own := records.elementsAt(p.envelope)
	if own == nil {
		return nil, fmt.Errorf("--events %q: the sample has no list at that path; name one, with dots between its keys", p.options.Events)
	}
	events.decoding.Events = p.envelope
	root, err := survey(ctx, events, d)
	root.declare(unwrapTypes(events.types, p.envelope), 0)
	for _, n := range root.children {
		n.inherited = own.byKey[n.key] == nil
	}
	return root, err
}

// eventColumns gives the events' columns, without the rare keys of events whose keys are data.
func eventColumns(root *node, w *warnings) []*column {
	if all := len(root.children); root.isMap() {
		root.children = slices.DeleteFunc(root.children, func(n *node) bool { return n.seen*20 < root.objects })
		if len(root.children) < all || root.overflow {
			w.add("the events have many rare keys; those get no column, and are kept in _extra")
		}
	}
	return columnsOf(root, nil)
}

// chooseLayout picks the id, the key and the group. The id is checked on all events, the others on the first.
func (p *proposal) chooseLayout(ctx context.Context, events *sample, reader *cellReader) error {
	if err := p.takeFlags(); err != nil {
		return err
	}
	ids, firstEvents := newIDChooser(&p.fields, p.time.column, p.key, events.table), newProfile(reader.columns, p.events)
	err := events.each(ctx, "weighing keys", func(event *decode.Tape, _ place) {
		reader.read(event)
		ids.add(reader.cells)
		firstEvents.add(reader.day, reader.cells)
	})
	if err != nil {
		return err
	}
	if p.options.ID == "" {
		p.id = ids.choose()
	}
	perEvent := []*column{p.time.column, p.time.clock, p.id}
	if len(p.options.Key) == 0 {
		keys := keyChooser{&p.fields, firstEvents, perEvent}
		p.key = keys.choose()
		if p.key == nil && !p.options.KeyOptional {
			return keys.askForKey()
		}
	}
	placed := slices.Concat(perEvent, p.key)
	p.group = findGroup(firstEvents, &p.fields, p.key, placed)
	const evidence = 10 // rows of several events
	if rows := firstEvents.partition(p.key...); p.group == nil && rows.shared >= evidence {
		p.constants = columnsIn(constantColumns(firstEvents, rows, placed))
	}
	return nil
}

// takeFlags finds the fields of --id and --key.
func (p *proposal) takeFlags() (err error) {
	if flag := p.options.ID; flag != "" && flag != none {
		if p.id, err = p.find("--id", flag); err != nil {
			return err
		}
		if n := p.missing(p.id); n > 0 {
			return fmt.Errorf("--id %s: it is missing in %s, which would be dead letters; name another field, or leave --id out",
				p.id.label(), count(n, "event"))
		}
		p.id.makeExact()
	}
	if slices.Equal(p.options.Key, []string{none}) {
		return nil
	}
	for _, name := range p.options.Key {
		c, err := p.find("--key", name)
		if err != nil {
			return err
		}
		if !slices.Contains(p.key, c) {
			c.makeExact()
			p.key = append(p.key, c)
		}
	}
	return nil
}

func (p *proposal) choices() (choices []string) {
	time, id, key := string(spec.PublishTime), "none; each message counts as an event of its own", "none; each day's events share a row"
	if p.time.column != nil {
		time = p.time.label()
	}
	if p.time.clock != nil {
		time += " and " + p.time.clock.label()
	}
	if p.id != nil {
		id = p.id.label()
	}
	if p.key != nil {
		key = labels(p.key)
	}
	if p.envelope != nil {
		choices = append(choices, "events: "+printable(strings.Join(p.envelope, ".")))
	}
	choices = append(choices, "time:   "+time, "id:     "+id, "key:    "+key)
	if p.group != nil {
		choices = append(choices, "group:  "+labels(p.group.key))
	}
	return choices
}
