package window

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// outbox holds the batches that are sealed and not yet confirmed. A window is in at most one of them.
//
// Each is saved as a manifest, without a copy of its events:
//
//	written  varint: the time of its first rows; absent in format 1
//	table    length, then the text; absent in format 1
//	offset   varint
//	stream   length, then the name
//	for each take: its window; twice the number of its entries, plus 1 if it is partial; and each entry's verdict
type outbox struct {
	partition partitionID
	ledger    *partitionLedger
	batches   []*Batch
	recovered []*Batch // those found at Open, until the caller takes them
}

func (o *outbox) key(b *Batch) []byte { return []byte{batchSpace, o.partition, byte(b.Writer)} }

func (o *outbox) add(tx *tx, b *Batch) {
	o.batches = append(o.batches, b)
	o.save(tx, b)
}

func (o *outbox) save(tx *tx, b *Batch) {
	for i := range b.Rows {
		o.ledger.Written = max(o.ledger.Written, b.Rows[i].Written)
	}
	m := binary.AppendUvarint(tx.scratch[:0], uint64(b.written))
	m = append(binary.AppendUvarint(m, uint64(len(b.Table))), b.Table...)
	m = binary.AppendUvarint(m, uint64(b.Offset))
	m = append(binary.AppendUvarint(m, uint64(len(b.Stream))), b.Stream...)
	for _, t := range b.takes {
		header := uint64(len(t.entries)) << 1
		if t.partial {
			header++
		}
		m = binary.AppendUvarint(append(m, t.window[:]...), header)
		for i := range t.entries {
			m = append(m, byte(t.entries[i].verdict))
		}
	}
	tx.set(o.key(b), m)
	tx.scratch = m
}

// saveAll rewrites every manifest in the present format.
func (o *outbox) saveAll(tx *tx) {
	for _, b := range o.batches {
		o.save(tx, b)
	}
}

func (o *outbox) remove(tx *tx, b *Batch) {
	tx.delete(o.key(b))
	o.batches = slices.DeleteFunc(o.batches, func(other *Batch) bool { return other == b })
}

func (o *outbox) bytes() (n int) {
	for _, b := range o.batches {
		n += b.Size
	}
	return n
}

func (o *outbox) dueSince() int64 {
	since := int64(never)
	for _, b := range o.batches {
		since = min(since, b.dueSince)
	}
	return since
}

func (o *outbox) oldestArrival() int64 {
	oldest := int64(never)
	for _, b := range o.batches {
		oldest = min(oldest, b.oldest)
	}
	return oldest
}

// findTake returns the take of a window in any of the batches, or nil.
func findTake(batches []*Batch, id windowID) *take {
	for _, b := range batches {
		if t := b.find(id); t != nil {
			return t
		}
	}
	return nil
}

// load rebuilds the batches from their manifests and the event log.
func (o *outbox) load(db *database, events *eventLog, format int) (err error) {
	prefix := []byte{batchSpace, o.partition}
	scanErr := db.scan(prefix, prefix, func(key, value []byte) bool {
		b, m := newBatch(Position{Writer: int(key[len(prefix)])}, 0, 0), manifest(value)
		b.written = o.ledger.Latest
		if format >= 2 {
			b.written = int64(m.number())
			b.Table = string(m.bytes(int(m.number())))
		}
		b.Offset = int64(m.number())
		b.Stream = string(m.bytes(int(m.number())))
		err = m.loadTakes(b, db, events)
		o.batches = append(o.batches, b)
		return err == nil
	})
	o.recovered = slices.Clone(o.batches)
	return errors.Join(scanErr, err)
}

// manifest is the part of a saved batch that has not been parsed yet.
type manifest []byte

func (m *manifest) number() uint64 {
	v, n := binary.Uvarint(*m)
	*m = (*m)[n:]
	return v
}

func (m *manifest) bytes(n int) (b []byte) {
	b, *m = (*m)[:n], (*m)[n:]
	return b
}

func (m *manifest) loadTakes(b *Batch, db *database, events *eventLog) error {
	c, err := events.openCursor(db, false)
	if err != nil {
		return err
	}
	defer c.close()
	for len(*m) > 0 {
		t := take{window: windowID(m.bytes(len(windowID{}))), revisit: true}
		header := m.number()
		verdicts, start := m.bytes(int(header>>1)), len(b.entries)
		for more := c.seek(t.window); more && len(verdicts) > 0; more = c.step() {
			c.copyTo(b.arena).verdict, verdicts = verdict(verdicts[0]), verdicts[1:]
		}
		if len(verdicts) > 0 {
			return errors.Join(c.failed, fmt.Errorf("a sealed batch lacks %d of its events", len(verdicts)))
		}
		t.entries = b.entries[start:]
		t.key, t.partial = t.entries[0].key, header&1 == 1
		b.include(t)
	}
	return c.failed
}
