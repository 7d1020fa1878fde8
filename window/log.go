package window

import (
	"encoding/binary"
	"math/bits"
)

// entry is an event in the log. Its value is:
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
	slot        uint32 // in bodies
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

func readArrival(value []byte) int64 { return int64(binary.LittleEndian.Uint64(value)) }

func readEntry(seq uint64, value []byte) entry {
	e := entry{seq: seq, arrival: readArrival(value), id: binary.LittleEndian.Uint64(value[8:])}
	receipt, n := binary.Uvarint(value[16:])
	keyLength, m := binary.Uvarint(value[16+n:])
	rest := value[16+n+m:]
	e.receipt, e.key, e.body = receipt, rest[:keyLength], rest[keyLength:]
	return e
}

// eventLog stores a partition's entries, by window and in order of arrival, and counts them in the ledger.
type eventLog struct {
	partition partitionID
	ledger    *partitionLedger
	bodies    *bodies
	// The ledger's Seq when events were last added, to any day and to each.
	lastAddedToAny uint64
	lastAdded      map[int32]uint64
}

// put writes an entry, and may change its body.
func (l *eventLog) put(tx *tx, id windowID, e *entry) {
	l.count(tx, e.counts(), +1)
	e.body = l.bodies.put(e.body)
	key := newEventKey(l.partition, id, e.seq)
	op := tx.batch.SetDeferred(len(key), e.size())
	copy(op.Key, key[:])
	e.appendTo(op.Value[:0])
	_ = op.Finish() // only a batch with an index can fail
}

func (l *eventLog) recordAdded(tx *tx, day int32) {
	l.lastAddedToAny, l.lastAdded[day] = tx.ledger.Seq, tx.ledger.Seq
}

// keepKey puts the window's key in the place of a deleted entry, for the entries that follow it.
func (l *eventLog) keepKey(tx *tx, t *take, deleted *entry) {
	l.put(tx, t.window, &entry{seq: deleted.seq, arrival: deleted.arrival, key: t.key})
}

// release takes a deleted entry out of the counts.
func (l *eventLog) release(tx *tx, e *entry) {
	l.count(tx, e.counts(), -1)
	l.bodies.drop(e)
}

// logCounts is what some entries add to the ledger.
type logCounts struct{ bytes, events, keys int64 }

func (e *entry) counts() logCounts {
	return logCounts{int64(len(eventKey{}) + e.size()), int64(min(len(e.body), 1)), int64(min(len(e.key), 1))}
}

func (c logCounts) plus(d logCounts) logCounts {
	return logCounts{c.bytes + d.bytes, c.events + d.events, c.keys + d.keys}
}

func (l *eventLog) count(tx *tx, c logCounts, sign int64) {
	tx.ledger.HeldBytes += sign * c.bytes
	tx.ledger.Held += sign * c.events
	l.ledger.Keys += sign * c.keys
}

// deleteRange deletes from the start of one window up to an entry of the same or a later one.
func (l *eventLog) deleteRange(tx *tx, first, last windowID, lastSeq uint64) {
	from, end := newEventKey(l.partition, first, firstSeq), newEventKey(l.partition, last, lastSeq+1)
	tx.deleteRange(from[:], end[:])
}

func (l *eventLog) delete(tx *tx, id windowID, e *entry) {
	key := newEventKey(l.partition, id, e.seq)
	tx.delete(key[:])
}

// deleteTaken deletes a batch's entries: long runs as ranges, which Pebble can drop without reading them again.
func (l *eventLog) deleteTaken(tx *tx, b *Batch) {
	const minRange = 256
	for takes := b.takes; len(takes) > 0; {
		// A range across windows would also delete what has arrived between them since they were read.
		day, n, entries := takes[0].window.day(), 1, len(takes[0].entries)
		undisturbed := l.lastAdded[day] <= b.seq
		for ; undisturbed && n < len(takes) && takes[n].adjacent && takes[n].window.day() == day; n++ {
			entries += len(takes[n].entries)
		}
		run, last := takes[:n], &takes[n-1]
		takes = takes[n:]
		if entries >= minRange {
			l.deleteRange(tx, run[0].window, last.window, last.last().seq)
			continue
		}
		for _, t := range run {
			for i := range t.entries {
				l.delete(tx, t.window, &t.entries[i])
			}
		}
	}
}
