package window

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// deduplicator tells the new events of one window at a time from repeats, by the dedupe index as it was when opened.
type deduplicator struct {
	comparer Comparer
	epochs   []*pebble.Iterator
	prefixes [][]byte      // of each epoch's keys
	horizon  time.Duration // the running time before which ids have expired
	forever  bool          // no id expires
	failed   error

	// These describe the current window.
	window  windowID
	oldest  time.Duration     // its horizon
	seen    map[uint64]uint64 // fingerprints by id
	singles []int             // the epochs that have single records for it
	records int               // packed ones
	packed  int               // the ids in them
	key     []byte
}

// openDeduplicator reads nothing yet. The caller must close it, even after an error.
func (d *dedupeIndex) openDeduplicator(db *database, running time.Duration, rules *Rules, comparer Comparer) (*deduplicator, error) {
	r := &deduplicator{comparer: comparer, horizon: running - rules.Remember, forever: rules.Batch}
	for i := 0; i < len(d.ledger.Epochs) && !d.countOnly; i++ {
		prefix := d.appendPrefix(nil, &d.ledger.Epochs[i])
		it, err := db.iterate(prefix)
		if err != nil {
			return r, err
		}
		r.epochs, r.prefixes = append(r.epochs, it), append(r.prefixes, prefix)
	}
	return r, nil
}

// begin loads a window's packed ids, as they were remembered when its first event arrived, this long ago.
func (r *deduplicator) begin(id windowID, waited time.Duration) {
	if r.seen == nil || len(r.seen) > maxPackedIDs/8 { // clearing takes as long as the map has ever been
		r.seen = map[uint64]uint64{}
	}
	clear(r.seen)
	r.window, r.singles, r.records, r.oldest = id, r.singles[:0], 0, r.horizon-max(waited, 0)
	if r.forever {
		r.oldest = math.MinInt64
	}
	for i, it := range r.epochs {
		prefix := r.prefix(i)
		for valid := it.SeekGE(prefix); valid && bytes.HasPrefix(it.Key(), prefix); valid = it.Next() {
			if it.Key()[len(prefix)] == single {
				r.singles = append(r.singles, i)
				break
			}
			r.records++
			for pairs := r.unexpired(it.Value()); len(pairs) > 0; pairs = pairs[pairBytes:] {
				r.seen[binary.LittleEndian.Uint64(pairs)] = binary.LittleEndian.Uint64(pairs[8:])
			}
		}
		r.failed = errors.Join(r.failed, it.Error())
	}
	r.packed = len(r.seen)
}

func (r *deduplicator) prefix(epoch int) []byte {
	r.key = append(append(r.key[:0], r.prefixes[epoch]...), r.window[:]...)
	return r.key
}

// unexpired returns what follows a value's running time, or nil if that is too long ago.
func (r *deduplicator) unexpired(value []byte) []byte {
	written, n := binary.Uvarint(value)
	if time.Duration(written) < r.oldest {
		return nil
	}
	return value[n:]
}

// busy reports whether this many more ids of the window should each get a record of its own.
func (r *deduplicator) busy(ids int) bool {
	return len(r.singles) > 0 || r.records >= maxPackedRecords || r.packed+ids > maxPackedIDs
}

// judge gives the window's next entries their verdicts, and returns the size of those that are new.
// Of the events with one id, the first to arrive is the new one.
func (r *deduplicator) judge(key []byte, entries []entry) (distinct tally) {
	if len(r.singles) > 0 {
		r.loadSingles(sortedByID(entries))
	}
	for i := range entries {
		e := &entries[i]
		if len(e.body) == 0 {
			continue
		}
		switch earlier, seen := r.seen[e.id]; {
		case !seen:
			e.verdict, e.fingerprint = joinsRow, r.comparer.Fingerprint(e.body)
			r.seen[e.id] = e.fingerprint
			distinct = distinct.plus(tally{uint32(len(e.body)), 1})
		case r.comparer.Repeats(key, e.body, earlier):
			e.verdict = duplicate
		default:
			e.verdict = reusesID
		}
	}
	return distinct
}

func (r *deduplicator) loadSingles(sorted []entryByID) {
	for _, i := range r.singles {
		it := r.epochs[i]
		for _, e := range sorted {
			r.key = binary.BigEndian.AppendUint64(append(r.prefix(i), single), e.id)
			if !it.SeekGE(r.key) {
				break
			}
			if !bytes.Equal(it.Key(), r.key) {
				continue
			}
			if fingerprint := r.unexpired(it.Value()); fingerprint != nil {
				r.seen[e.id] = binary.LittleEndian.Uint64(fingerprint)
			}
		}
		r.failed = errors.Join(r.failed, it.Error())
	}
}

// close returns the bytes that it read from files. Errors are left in failed.
func (r *deduplicator) close() (read int64) { return closeIterators(r.epochs...) }
