package proto

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/dgryski/go-farm"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/value"
)

// header is what places an event in a window and in the order.
type header struct {
	time  int64 // epoch microseconds
	day   int32
	id    uint64
	order []byte // as a record has it
}

// headerReader reads the header of the event at hand.
type headerReader struct {
	fields          *fieldEncoder
	time, timeOfDay *field
	id, order       []*field
	calendar        calendar

	header header
	wire   []byte
}

func newHeaderReader(l *Layout, fields *fieldEncoder) *headerReader {
	r := &headerReader{fields: fields, time: fields.prepareUnstored(l.Time), calendar: calendar{zone: l.Zone}}
	if f := l.Pipeline.TimeOfDay; f != nil {
		r.timeOfDay = fields.prepareUnstored(*f)
	}
	for _, part := range l.ID {
		r.id = append(r.id, fields.prepareUnstored(part))
	}
	for _, part := range l.Order {
		r.order = append(r.order, fields.prepareUnstored(part))
	}
	return r
}

// read refuses an event outside days. The header is valid until the next call.
func (r *headerReader) read(position int, days Days) (_ *header, err error) {
	h := &r.header
	if h.time, err = r.readTime(); err != nil {
		return nil, err
	}
	h.day = r.calendar.day(h.time)
	if h.day < days.First || h.day > days.Last {
		return nil, eventErrorf(BadDay, "field %s: its day is outside %s to %s, so BigQuery would refuse the row or expire it at once; "+
			"correct the time, or check partition.expire and load old days with nestd backfill",
			r.time.source.String(), Date(days.First).Format(time.DateOnly), Date(days.Last).Format(time.DateOnly))
	}
	if h.id, err = r.readID(position); err != nil {
		return nil, err
	}
	h.order, err = r.appendOrder(reuse(h.order))
	return h, err
}

// appendRequired appends the wire of a value that every event must have.
func (r *headerReader) appendRequired(dst []byte, f *field, at int32, role string) ([]byte, error) {
	err := value.ErrNull
	if at != 0 {
		dst, err = r.fields.appendWire(dst, f, at)
	}
	switch {
	case err == nil:
		return dst, nil
	case errors.Is(err, value.ErrNull):
		return dst, r.fields.missing(f, ", the event's "+role+", is missing or null", "name another field as "+role)
	default:
		return dst, f.explain(err)
	}
}

func (r *headerReader) appendTimePart(dst []byte, f *field, role string) ([]byte, error) {
	e := r.fields.event
	at := e.find(f.source)
	if at != 0 {
		e.take(f.source, at)
	}
	return r.appendRequired(dst, f, at, role)
}

func (r *headerReader) readTime() (micros int64, err error) {
	if r.wire, err = r.appendTimePart(reuse(r.wire), r.time, "time"); err != nil {
		return 0, err
	}
	if r.timeOfDay == nil {
		v, _ := protowire.ConsumeVarint(r.wire)
		return int64(v), nil
	}
	dateEnd := len(r.wire)
	if r.wire, err = r.appendTimePart(r.wire, r.timeOfDay, "time_of_day"); err != nil {
		return 0, err
	}
	if micros, err = r.time.parser.Instant(r.wire[:dateEnd], r.wire[dateEnd:]); err != nil {
		return 0, r.time.explain(err)
	}
	return micros, nil
}

// readID gives the id hash that Layout.ID describes.
func (r *headerReader) readID(position int) (_ uint64, err error) {
	e := r.fields.event
	if len(r.id) == 0 {
		return originHash(e.message.ID, position), nil
	}
	text := r.wire[:0]
	for _, part := range r.id {
		start, at := len(text), e.find(part.source)
		if at != 0 && len(r.id) == 1 && e.isScalar(at) && e.tape.Items[at].Blank() {
			at = 0 // an empty id tells no events apart
		}
		if text, err = r.appendRequired(text, part, at, "id"); err != nil {
			return 0, err
		}
		if part.column.Type.Wire() == protowire.VarintType {
			v, _ := protowire.ConsumeVarint(text[start:])
			text = strconv.AppendInt(text[:start], int64(v), 10)
		}
		if len(r.id) > 1 {
			var prefix [24]byte
			text = slices.Insert(text, start, append(strconv.AppendInt(prefix[:0], int64(len(text)-start), 10), ':')...)
		}
	}
	r.wire = text
	return farm.Fingerprint64(text), nil
}

// originHash identifies the event at a position of a message, however often that is delivered.
func originHash(messageID []byte, position int) uint64 {
	var buffer [64]byte
	text := append(append(buffer[:0], messageID...), '/')
	return farm.Fingerprint64(strconv.AppendInt(text, int64(position), 10))
}

func (r *headerReader) appendOrder(dst []byte) ([]byte, error) {
	for _, part := range r.order {
		err := value.ErrNull
		if at := r.fields.event.find(part.source); at != 0 {
			r.wire, err = r.fields.appendWire(r.wire[:0], part, at)
		}
		switch {
		case err == nil:
			dst = protowire.AppendBytes(append(dst, 1), r.wire)
		case errors.Is(err, value.ErrNull):
			dst = append(dst, 0)
		default:
			return dst, part.explain(err)
		}
	}
	return dst, nil
}

// appendOrderColumns appends each part of an order that is not NULL and has a column.
func appendOrderColumns(dst []byte, columns []*Column, order cursor) []byte {
	for _, column := range columns {
		if wire, ok := order.orderPart(); ok && column != nil {
			dst = column.appendWire(dst, wire)
		}
	}
	return dst
}
