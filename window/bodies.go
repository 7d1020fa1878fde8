package window

import (
	"bytes"
	"encoding/binary"
)

// bodies keeps the events of a store that is in memory. Pebble gets a slot number in place of each, since it would only
// copy them from memory to memory, several times over. A nil *bodies leaves them to Pebble.
type bodies struct {
	slots  [][]byte
	free   []uint32
	bytes  int64
	number [4]byte
}

// put returns what an entry's value should have for its body, valid until the next call.
func (b *bodies) put(body []byte) []byte {
	if b == nil || len(body) == 0 {
		return body
	}
	slot := uint32(len(b.slots))
	if n := len(b.free); n > 0 {
		slot, b.free = b.free[n-1], b.free[:n-1]
	} else {
		b.slots = append(b.slots, nil)
	}
	b.slots[slot] = bytes.Clone(body)
	b.bytes += footprint(b.slots[slot])
	return binary.LittleEndian.AppendUint32(b.number[:0], slot)
}

// view returns the slots, or nil if Pebble has the bodies. A slot may be read without the commit lock for as long as its entry is held.
func (b *bodies) view() [][]byte {
	if b == nil {
		return nil
	}
	return b.slots
}

func (b *bodies) drop(e *entry) {
	if b != nil && len(e.body) > 0 {
		b.bytes -= footprint(b.slots[e.slot])
		b.slots[e.slot], b.free = nil, append(b.free, e.slot)
	}
}

func (b *bodies) size() int64 {
	if b == nil {
		return 0
	}
	return b.bytes
}

func footprint(body []byte) int64 {
	const sliceHeader = 24
	return int64(cap(body)) + sliceHeader
}
