package protobuf

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/decode"
)

// occurrence is one field as it stands on the wire. A field may occur several times, anywhere in its message.
type occurrence struct {
	bits  uint64 // a number, or where its bytes start (high half) and end in the datum
	slot  uint32 // the field's index; for an unknown field, the count of fields plus its number
	place uint32 // where it starts in the datum, times 8, plus its wire type
}

func (o occurrence) wire() protowire.Type   { return protowire.Type(o.place & 7) }
func (o occurrence) span() (start, end int) { return int(o.bits >> 32), int(uint32(o.bits)) }

func spanBits(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

// scanner finds the fields of the messages in one datum.
type scanner struct {
	data  []byte
	stack []occurrence // those of the message at hand, above those of the messages around it
}

func malformed() *decode.Mismatch {
	return decode.Misfit("the data ends early, or a tag or length is wrong")
}

// scan pushes the fields of a message that was sent in these pieces, which Protobuf merges. It gives them in order of
// slot, and for each slot in the order sent. The caller pops them.
func (s *scanner) scan(m *message, pieces []occurrence) ([]occurrence, *decode.Mismatch) {
	base, sorted, last := len(s.stack), true, uint32(0)
	for _, piece := range pieces {
		for at, end := piece.span(); at < end; {
			tag, n := s.varint(at, end)
			number, wire := protowire.DecodeTag(tag)
			if n < 0 || number < protowire.MinValidNumber || number > protowire.MaxValidNumber {
				return nil, malformed()
			}
			o := occurrence{slot: uint32(len(m.fields)) + uint32(number), place: uint32(at)<<3 | uint32(wire)}
			i := m.find(number, wire)
			if i >= 0 {
				o.slot = uint32(i)
			}
			o.bits, at = s.value(number, wire, at+n, end)
			switch {
			case at < 0 && i >= 0:
				return nil, malformed().In(m.fields[i].key)
			case at < 0:
				return nil, malformed()
			case len(s.stack) > decode.MaxValues:
				return nil, decode.Exceeded(decode.ErrTooManyValues)
			}
			s.stack = append(s.stack, o)
			sorted, last = sorted && o.slot >= last, o.slot
		}
	}
	found := s.stack[base:]
	if m.oneofs > 0 {
		found = dropReplaced(m, found)
	}
	if !sorted {
		slices.SortFunc(found, func(a, b occurrence) int { return cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.place, b.place)) })
	}
	return found, nil
}

func (s *scanner) varint(at, end int) (v uint64, n int) {
	if at < end && s.data[at] < 0x80 {
		return uint64(s.data[at]), 1
	}
	return protowire.ConsumeVarint(s.data[at:end])
}

// value reads what follows a tag, and gives an occurrence's bits. next is negative if it is malformed.
func (s *scanner) value(number protowire.Number, wire protowire.Type, at, end int) (bits uint64, next int) {
	n := -1
	switch wire {
	case protowire.VarintType:
		bits, n = s.varint(at, end)
	case protowire.Fixed64Type:
		bits, n = protowire.ConsumeFixed64(s.data[at:end])
	case protowire.Fixed32Type:
		var narrow uint32
		narrow, n = protowire.ConsumeFixed32(s.data[at:end])
		bits = uint64(narrow)
	case protowire.BytesType:
		if size, prefix := s.varint(at, end); prefix > 0 && size <= uint64(end-at-prefix) {
			n = prefix + int(size)
			bits = spanBits(at+prefix, at+n)
		}
	case protowire.StartGroupType:
		var inside []byte
		inside, n = protowire.ConsumeGroup(number, s.data[at:end])
		bits = spanBits(at, at+len(inside))
	}
	if n < 0 {
		return 0, -1
	}
	return bits, at + n
}

// dropReplaced removes each occurrence that comes before another member of its oneof. found is in the order sent.
func dropReplaced(m *message, found []occurrence) []occurrence {
	const unseen, closed = 0, -1
	var few [8]int
	winners := append(few[:0], make([]int, m.oneofs+1)...) // by oneof: the last member's slot plus 1
	kept := len(found)
	for _, o := range slices.Backward(found) {
		if slot := int(o.slot); slot < len(m.fields) && m.fields[slot].oneof > 0 {
			winner := &winners[m.fields[slot].oneof]
			if *winner != unseen && *winner != slot+1 {
				*winner = closed
				continue
			}
			*winner = slot + 1
		}
		kept--
		found[kept] = o
	}
	return found[kept:]
}

// cutSlot splits off the leading occurrences that have this slot.
func cutSlot(found []occurrence, slot int) (own, rest []occurrence) {
	n := 0
	for n < len(found) && int(found[n].slot) == slot {
		n++
	}
	return found[:n], found[n:]
}
