package window

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

// The two kinds of record in the dedupe index. Every value starts with the running time at which it was written.
const (
	packed = 0 // the ids and fingerprints of one window in one batch
	single = 1 // the fingerprint of the id in the key

	maxPackedIDs     = 1024
	maxPackedRecords = 8
	pairBytes        = 16
)

// epoch is a stretch of running time whose ids lie together, so that one range deletion drops them.
type epoch struct {
	Number uint32        `json:"number"`
	First  time.Duration `json:"first"`
	Last   time.Duration `json:"last"`
	Bytes  int64         `json:"bytes"`
	// Wanted is set once the epoch has expired: events that had arrived by then may still be its duplicates.
	Wanted int64 `json:"wanted,omitempty"`
}

// dedupeIndex remembers the ids of written events, each with a fingerprint of its values.
// Most windows pack them into one record per batch, which costs one look-up per window.
// A busy window, whose records would take ever longer to read, has a record for each id instead.
type dedupeIndex struct {
	partition partitionID
	ledger    *partitionLedger
	countOnly bool // ids take up budget, but are not stored
}

func (d *dedupeIndex) appendPrefix(dst []byte, e *epoch) []byte {
	return binary.BigEndian.AppendUint32(append(dst, dedupeSpace, d.partition), e.Number)
}

// beginEpoch starts a new epoch if the last is as long as ids are remembered, or has half their budget.
func (d *dedupeIndex) beginEpoch(running time.Duration, rules *Rules, budget int64) {
	l := d.ledger
	if n := len(l.Epochs); n > 0 {
		last := &l.Epochs[n-1]
		if rules.Batch || running-last.First <= rules.Remember && last.Bytes <= budget/2 {
			last.Last = running
			return
		}
	}
	l.Epochs = append(l.Epochs, epoch{Number: l.NextEpoch, First: running, Last: running})
	l.NextEpoch++
}

// add remembers the ids that a batch has written.
func (d *dedupeIndex) add(tx *tx, b *Batch, rules *Rules, budget int64) {
	if len(b.Rows) == 0 {
		return
	}
	d.beginEpoch(tx.ledger.Running, rules, budget)
	for i := range b.takes {
		d.addTake(tx, &d.ledger.Epochs[len(d.ledger.Epochs)-1], &b.takes[i])
	}
}

func (d *dedupeIndex) addTake(tx *tx, current *epoch, t *take) {
	put := func(key, value []byte) {
		current.Bytes += int64(len(key) + len(value))
		if !d.countOnly {
			tx.set(key, value)
		}
	}
	var buffer [32]byte
	prefix := append(d.appendPrefix(buffer[:0], current), t.window[:]...)
	value := binary.AppendUvarint(tx.scratch[:0], uint64(current.Last))
	header := len(value)
	if t.busy {
		for _, e := range sortedByID(t.entries) {
			if e.verdict.written() {
				put(binary.BigEndian.AppendUint64(append(prefix, single), e.id), binary.LittleEndian.AppendUint64(value[:header], e.fingerprint))
			}
		}
		return
	}
	for i := range t.entries {
		if e := &t.entries[i]; e.verdict.written() {
			value = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(value, e.id), e.fingerprint)
		}
	}
	if len(value) > header {
		put(binary.BigEndian.AppendUint64(append(prefix, packed), t.last().seq), value)
	}
	tx.scratch = value
}

// entryByID lets a sort compare ids without following pointers.
type entryByID struct {
	id uint64
	*entry
}

func sortedByID(entries []entry) []entryByID {
	sorted := make([]entryByID, len(entries))
	for i := range entries {
		sorted[i] = entryByID{entries[i].id, &entries[i]}
	}
	slices.SortFunc(sorted, func(a, b entryByID) int { return cmp.Compare(a.id, b.id) })
	return sorted
}

func (d *dedupeIndex) bytes() (n int64) {
	for _, e := range d.ledger.Epochs {
		n += e.Bytes
	}
	return n
}

// expiry is why an epoch should be dropped.
type expiry int

const (
	notExpired expiry = iota
	expiredByTime
	expiredForSpace
)

// expiry judges the oldest epoch. Ids from before the running time horizon have expired, but are kept, budget allowing,
// until the events that had arrived by then are gone. No held event arrived before oldestHeld.
func (d *dedupeIndex) expiry(horizon time.Duration, budget, oldestHeld int64) expiry {
	if len(d.ledger.Epochs) == 0 {
		return notExpired
	}
	oldest, overBudget := &d.ledger.Epochs[0], d.bytes() > budget
	if oldest.Last >= horizon {
		oldest.Wanted = 0
		if overBudget {
			return expiredForSpace
		}
		return notExpired
	}
	oldest.Wanted = cmp.Or(oldest.Wanted, d.ledger.Latest)
	if overBudget || oldestHeld > oldest.Wanted {
		return expiredByTime
	}
	return notExpired
}

func (d *dedupeIndex) dropOldest(tx *tx) {
	prefix := d.appendPrefix(nil, &d.ledger.Epochs[0])
	tx.deleteRange(prefix, prefixEnd(prefix))
	d.ledger.Epochs = d.ledger.Epochs[1:]
}
