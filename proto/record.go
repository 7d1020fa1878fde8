package proto

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// record is an event's Body, taken apart. A body is a stored format:
//
//	time     8 bytes: epoch microseconds
//	id       8 bytes: the id hash
//	version  varint: of the Numbering that it was encoded with
//	origin   length, then its message's id, its position, the publish time or 0, and the attributes that the config reads
//	notes    only if it has any: a zero byte, which starts no protobuf field; length and order; length and originals
//	payload  fields of the row: its `latest` values, and one element for each array or group that it joined
//
// In the payload, the time column of a stamp says that the event clears that stamp's value.
type record struct {
	time    int64
	version int
	origin  []byte
	// order has each part of the pipeline's order: a zero for NULL, or else a one, a length and the wire.
	order []byte
	// originals has the values that the payload cannot give back to a dead letter: each one's path, then its JSON.
	originals []byte
	payload   []byte
}

const notesMarker = 0

func bodyTime(body []byte) int64 { return int64(binary.LittleEndian.Uint64(body)) }

// appendBody appends all of a body but the payload, which must follow.
func (r *record) appendBody(dst []byte, id uint64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.time))
	dst = binary.LittleEndian.AppendUint64(dst, id)
	dst = protowire.AppendVarint(dst, uint64(r.version))
	dst = protowire.AppendBytes(dst, r.origin)
	if len(r.order)+len(r.originals) > 0 {
		dst = protowire.AppendBytes(protowire.AppendBytes(append(dst, notesMarker), r.order), r.originals)
	}
	return dst
}

func (r *record) read(body []byte) {
	const timeAndID = 16
	rest := cursor(body[timeAndID:])
	r.time, r.version, r.origin, r.order, r.originals = bodyTime(body), int(rest.number()), rest.bytes(), nil, nil
	if len(rest) > 0 && rest[0] == notesMarker {
		rest = rest[1:]
		r.order, r.originals = rest.bytes(), rest.bytes()
	}
	r.payload = rest
}

// appendOrigin appends all of an origin but the attributes.
func appendOrigin(dst []byte, m *Message, position int) []byte {
	var published int64
	if !m.PublishTime.IsZero() {
		published = m.PublishTime.UnixMicro()
	}
	dst = protowire.AppendBytes(dst, m.ID)
	dst = protowire.AppendVarint(dst, uint64(position))
	return protowire.AppendVarint(dst, uint64(published))
}

func appendAttribute(origin []byte, name, text string) []byte {
	return protowire.AppendString(protowire.AppendString(origin, name), text)
}

// published gives the publish time in epoch microseconds, or 0 if the record has none.
func (r *record) published() int64 {
	origin := cursor(r.origin)
	origin.bytes()
	origin.number()
	return int64(origin.number())
}

// message gives what the record kept of its message, without data.
func (r *record) message() Message {
	origin := cursor(r.origin)
	m := Message{ID: origin.bytes(), Position: int(origin.number()), Attributes: map[string]string{}}
	if published := origin.number(); published != 0 {
		m.PublishTime = time.UnixMicro(int64(published))
	}
	for len(origin) > 0 {
		name := origin.bytes()
		m.Attributes[string(name)] = string(origin.bytes())
	}
	return m
}

// cursor reads varints and length-prefixed bytes that nestd wrote, and so are well formed.
type cursor []byte

func (c *cursor) number() uint64 {
	v, n := protowire.ConsumeVarint(*c)
	*c = (*c)[n:]
	return v
}

func (c *cursor) bytes() []byte {
	size := c.number()
	b := (*c)[:size:size]
	*c = (*c)[size:]
	return b
}

// orderPart reads the next part of a record's order. It reports false for NULL.
func (c *cursor) orderPart() (wire []byte, ok bool) {
	if len(*c) == 0 || c.number() == 0 {
		return nil, false
	}
	return c.bytes(), true
}

func appendKeys(dst []byte, keys []string) []byte {
	dst = protowire.AppendVarint(dst, uint64(len(keys)))
	for _, key := range keys {
		dst = protowire.AppendString(dst, key)
	}
	return dst
}

func (c *cursor) keys() []string {
	keys := make([]string, c.number())
	for i := range keys {
		keys[i] = string(c.bytes())
	}
	return keys
}
