package window

import (
	"encoding/binary"
	"math/bits"
)

// entry is an event in the store. Its value is:
//
//	arrival  8 bytes: epoch microseconds
//	id       8 bytes
//	receipt  varint
//	key      length, then the entity's key; empty unless the entry may be the first of its window
//	body     empty in an entry that is kept only for its key
type entry struct {
	seq     uint64
	arrival int64
	id      uint64
	receipt uint64
	key     []byte
	body    []byte

	fingerprint uint64
	verdict     verdict
	slot        uint32 // in Store.bodies
}

// verdict is what a sealed batch does with an entry. It is a stored format.
type verdict byte

const (
	keyOnly   verdict = iota
	startsRow         // it is written, as the first event of a row
	joinsRow          // it is written
	duplicate
	reusesID
)

func (v verdict) written() bool { return v == startsRow || v == joinsRow }

func (e *entry) size() int {
	varint := func(v uint64) int { return (bits.Len64(v|1) + 6) / 7 }
	return 16 + varint(e.receipt) + varint(uint64(len(e.key))) + len(e.key) + len(e.body)
}

func (e *entry) appendTo(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(e.arrival))
	dst = binary.LittleEndian.AppendUint64(dst, e.id)
	dst = binary.AppendUvarint(dst, e.receipt)
	dst = binary.AppendUvarint(dst, uint64(len(e.key)))
	return append(append(dst, e.key...), e.body...)
}

func readEntry(seq uint64, value []byte) entry {
	e := entry{seq: seq, arrival: int64(binary.LittleEndian.Uint64(value)), id: binary.LittleEndian.Uint64(value[8:])}
	receipt, n := binary.Uvarint(value[16:])
	keyLength, m := binary.Uvarint(value[16+n:])
	rest := value[16+n+m:]
	e.receipt, e.key, e.body = receipt, rest[:keyLength], rest[keyLength:]
	return e
}

// count adds the entry to what the store holds, or with sign -1 takes it away.
func (e *entry) count(l *ledger, s *Partition, sign int64) {
	l.HeldBytes += sign * int64(len(eventKey{})+e.size())
	if len(e.body) > 0 {
		l.Held += sign
	}
	if len(e.key) > 0 {
		s.ledger.Keys += sign
	}
}
