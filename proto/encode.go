package proto

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dgryski/go-farm"
	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Event is one event, encoded once and for all.
type Event struct {
	Key  []byte // the row's key columns and day: equal for the events of one window
	Day  int32
	ID   uint64
	Body []byte
}

// Time is the event's own time.
func (e *Event) Time() time.Time { return time.UnixMicro(body(e.Body).time()) }

// Batch collects what becomes of some messages. Its bytes are valid until Reset.
type Batch struct {
	Events  []Event
	Letters []DeadLetter
	Skipped int

	now   time.Time
	days  Days
	bytes []byte
}

// Reset empties the batch for messages that arrive now. An event outside days will be a dead letter.
func (b *Batch) Reset(now time.Time, days Days) {
	*b = Batch{Events: b.Events[:0], Letters: b.Letters[:0], now: now, days: days, bytes: b.bytes[:0]}
}

// Encoder turns messages into events. It is for one goroutine.
type Encoder struct {
	// Unmapped counts the fields that no column took.
	Unmapped *Tally

	layout           *Layout
	root, ignored    *node
	skip             []condition
	time             *field
	id               []*field
	key, latest      []*field
	groups           []*group
	arrays           []*array // by field number
	readsPublishTime bool
	readsAttributes  []string
	calendar         calendar

	// The event at hand.
	message    *Message
	tape       tape
	eventStart int
	path       []byte
	json       jx.Writer
	scratch    []byte
}

type group struct {
	when   []condition
	first  *array
	joined bool
}

type array struct {
	column          *Column
	group           *group
	fields          []*field
	id, time, extra *Column // nestd's own, where it has to fill them
}

var errTooLarge = &flaw{OverLimit, fmt.Sprintf("larger than %d bytes once encoded, which no row can hold; split it", MaxEventBytes)}

// NewEncoder returns an encoder of events for the layout.
func (l *Layout) NewEncoder() *Encoder {
	e := &Encoder{Unmapped: &Tally{}, layout: l, root: &node{}, ignored: &node{}, calendar: calendar{zone: l.Zone}}
	unstored := func(f spec.Field) *field { return newField(e.root, &Column{Type: f.Type, Field: &f}, l.Zone) }
	e.skip, e.time = newConditions(e.root, l.Pipeline.Skip), unstored(l.Time)
	for _, part := range l.ID {
		e.id = append(e.id, unstored(part))
	}
	e.key, e.latest = newFields(e.root, l.Key, l.Zone), newFields(e.root, l.Latest, l.Zone)
	for _, g := range l.ArraySets {
		e.addGroup(g)
	}
	slices.SortFunc(e.arrays, func(a, b *array) int { return cmp.Compare(a.column.Number, b.column.Number) })
	for _, path := range l.Pipeline.Ignore {
		if path.Meta == "" {
			e.ignored.reach(path.Keys, false)
		}
	}
	for _, path := range l.paths() {
		e.readsPublishTime = e.readsPublishTime || path.Meta == spec.PublishTime
		if path.Meta == spec.Attribute && !slices.Contains(e.readsAttributes, path.Keys[0]) {
			e.readsAttributes = append(e.readsAttributes, path.Keys[0])
		}
	}
	return e
}

func (e *Encoder) addGroup(g *ArraySet) {
	joined := &group{when: newConditions(e.root, g.When)}
	for _, c := range g.Arrays {
		live := func(name string) *Column {
			if own := c.Child(name); own != nil && !own.Retired {
				return own
			}
			return nil
		}
		a := &array{c, joined, newFields(e.root, c.Fields, e.layout.Zone), live(IDColumn), live(TimeColumn), live(ExtraColumn)}
		joined.first = cmp.Or(joined.first, a)
		e.arrays = append(e.arrays, a)
	}
	e.groups = append(e.groups, joined)
}

// paths lists the paths whose values decide how an event is stored.
func (l *Layout) paths() []spec.Path {
	paths := slices.Concat(l.Time.From, l.Pipeline.ID)
	for _, trail := range slices.Concat(leaves(nil, l.Key), leaves(nil, l.Latest), l.elementLeaves(l.Arrays)) {
		if f := trail.Leaf().Field; f != nil {
			paths = append(paths, f.From...)
		}
	}
	for _, g := range l.ArraySets {
		for _, c := range g.When {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// Encode adds each event of a message to the batch: as an Event, as a DeadLetter, or as skipped.
func (e *Encoder) Encode(m *Message, out *Batch) {
	e.message = m
	data := bytes.TrimPrefix(m.Data, byteOrderMark)
	var err error
	if isObject(data) {
		if err = e.tape.parse(data); err == nil {
			out.reject(m, m.Data, m.Position, e.encodeEvent(m.Position, out))
			return
		}
	}
	parts, ok := split(data)
	switch {
	case !ok && isObject(data):
		out.reject(m, m.Data, m.Position, err)
	case !ok:
		out.reject(m, m.Data, m.Position, e.tape.parse(data))
	case len(parts) > MaxMessageEvents:
		out.reject(m, m.Data, m.Position, errTooManyEvents)
	default:
		e.encodeParts(parts, out)
	}
}

func (e *Encoder) encodeParts(parts [][]byte, out *Batch) {
	// Each letter repeats its message's attributes. Past this many bytes in all, they keep only those that the config reads.
	const maxRepeated = 16 << 20
	m, letters, attributeBytes := *e.message, len(out.Letters), 0
	for name, text := range m.Attributes {
		attributeBytes += len(name) + len(text)
	}
	for i, part := range parts {
		err := e.tape.parse(part)
		if err == nil {
			err = e.encodeEvent(m.Position+i, out)
		}
		if err != nil && (len(out.Letters)-letters)*attributeBytes > maxRepeated {
			m.Attributes, attributeBytes = readOrigin(e.appendOrigin(nil, 0)).Attributes, 0
		}
		out.reject(&m, part, m.Position+i, err)
	}
}

// encodeEvent encodes the event on the tape. It adds nothing to the batch if it fails.
func (e *Encoder) encodeEvent(position int, out *Batch) error {
	e.tape.enter(0)
	if err := e.tape.bind(e.root, 0); err != nil {
		return err
	}
	if len(e.skip) > 0 && e.matches(e.skip) {
		out.Skipped++
		return nil
	}
	micros, day, err := e.readTime(out.days)
	if err != nil {
		return err
	}
	id, err := e.readID(position)
	if err != nil {
		return err
	}

	e.eventStart = len(out.bytes)
	dst, err := e.appendFields(out.bytes, e.key)
	if err != nil {
		return err
	}
	dst = e.layout.Day.appendInt(dst, int64(day))
	bodyStart := len(dst)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(micros))
	dst = binary.LittleEndian.AppendUint64(dst, id)
	dst = protowire.AppendVarint(dst, uint64(e.layout.version))
	e.scratch = e.appendOrigin(e.scratch[:0], position)
	if dst, err = e.appendPayload(protowire.AppendBytes(dst, e.scratch), micros, id); err != nil {
		return err
	}
	if len(dst)-e.eventStart > MaxEventBytes {
		return errTooLarge
	}
	out.bytes = dst
	out.Events = append(out.Events, Event{Key: dst[e.eventStart:bodyStart], Day: day, ID: id, Body: dst[bodyStart:]})
	return nil
}

// readWire parses a value that every event must have, into scratch space.
func (e *Encoder) readWire(dst []byte, f *field, at int32, role string) ([]byte, error) {
	err := value.ErrNull
	if at != 0 {
		dst, err = e.parse(dst, f, at)
	}
	if errors.Is(err, value.ErrNull) {
		return dst, flawf(MissingValue, "field %s, the event's %s, is missing or null; send it, or name another field as %s", f.source.String(), role, role)
	}
	return dst, err
}

func (e *Encoder) readTime(days Days) (micros int64, day int32, err error) {
	if e.scratch, err = e.readWire(e.scratch[:0], e.time, e.take(e.time.source), "time"); err != nil {
		return 0, 0, err
	}
	v, _ := protowire.ConsumeVarint(e.scratch)
	micros = int64(v)
	if day = e.calendar.day(micros); day < days.First || day > days.Last {
		return 0, 0, flawf(BadDay, "field %s: its day is outside %s to %s, so BigQuery would refuse the row or expire it at once; "+
			"correct the time, or check partition.expire and load old days with nestd backfill",
			e.time.source.String(), Date(days.First).Format(time.DateOnly), Date(days.Last).Format(time.DateOnly))
	}
	return micros, day, nil
}

// readID gives the id hash that Layout.ID describes.
func (e *Encoder) readID(position int) (_ uint64, err error) {
	if len(e.id) == 0 {
		return originHash(e.message.ID, position), nil
	}
	text := e.scratch[:0]
	for _, part := range e.id {
		start, at := len(text), e.find(part.source)
		if at != 0 && len(e.id) == 1 && isScalar(e.tape.items[at].kind) && len(e.tape.items[at].text) == 0 {
			at = 0 // an empty id tells no events apart
		}
		if text, err = e.readWire(text, part, at, "id"); err != nil {
			return 0, err
		}
		if part.column.Type.Wire() == protowire.VarintType {
			v, _ := protowire.ConsumeVarint(text[start:])
			text = strconv.AppendInt(text[:start], int64(v), 10)
		}
		if len(e.id) > 1 {
			var prefix [24]byte
			text = slices.Insert(text, start, append(strconv.AppendInt(prefix[:0], int64(len(text)-start), 10), ':')...)
		}
	}
	e.scratch = text
	return farm.Fingerprint64(text), nil
}
