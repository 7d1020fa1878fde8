package window

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// The ids of written events are remembered, each with a fingerprint of its values. Most windows pack them into
// one record per batch, which costs one look-up per window. A busy window, whose records would take ever longer
// to read, has a key for each id instead. Every value starts with the running time at which it was written.
const (
	packed, single = 0, 1

	maxPackedIDs     = 1024
	maxPackedRecords = 8
	pairBytes        = 16
)

// epoch is a stretch of running time whose ids lie together, so that one range deletion forgets them.
type epoch struct {
	Number uint32        `json:"number"`
	First  time.Duration `json:"first"`
	Last   time.Duration `json:"last"`
	Bytes  int64         `json:"bytes"`
	// Wanted is set once the epoch is over: events that had arrived by then may still be its duplicates.
	Wanted int64 `json:"wanted,omitempty"`
}

func (s *Partition) epochPrefix(dst []byte, e *epoch) []byte {
	return binary.BigEndian.AppendUint32(append(dst, rememberSpace, s.index), e.Number)
}

// currentEpoch starts a new one when the last is as long as ids are remembered, or has half their space.
func (s *Partition) currentEpoch() *epoch {
	l, running := s.ledger, s.store.ledger.Running
	if n := len(l.Epochs); n == 0 || !s.rules.Batch && (running-l.Epochs[n-1].First > s.rules.Remember || l.Epochs[n-1].Bytes > s.store.rememberBudget()/2) {
		l.Epochs = append(l.Epochs, epoch{Number: l.NextEpoch, First: running})
		l.NextEpoch++
	}
	current := &l.Epochs[len(l.Epochs)-1]
	current.Last = running
	return current
}

func (s *Partition) remember(w *pebble.Batch, t *take) {
	if t.written() == 0 {
		return
	}
	var buffer [32]byte
	current := s.currentEpoch()
	keep := func(key, value []byte) {
		if current.Bytes += int64(len(key) + len(value)); !s.store.distinct {
			set(w, key, value)
		}
	}
	prefix := append(s.epochPrefix(buffer[:0], current), t.window[:]...)
	value := binary.AppendUvarint(s.store.scratch[:0], uint64(current.Last))
	stamp := len(value)
	if t.busy {
		for _, e := range sortedByID(t.entries) {
			if e.verdict.written() {
				keep(binary.BigEndian.AppendUint64(append(prefix, single), e.id), binary.LittleEndian.AppendUint64(value[:stamp], e.fingerprint))
			}
		}
	} else {
		for i := range t.entries {
			if e := &t.entries[i]; e.verdict.written() {
				value = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(value, e.id), e.fingerprint)
			}
		}
		keep(binary.BigEndian.AppendUint64(append(prefix, packed), t.entries[len(t.entries)-1].seq), value)
	}
	s.store.scratch = value
}

func sortedByID(entries []entry) []*entry {
	type keyed struct {
		id    uint64
		entry *entry
	}
	order := make([]keyed, len(entries))
	for i := range entries {
		order[i] = keyed{entries[i].id, &entries[i]}
	}
	slices.SortFunc(order, func(a, b keyed) int { return cmp.Compare(a.id, b.id) })
	sorted := make([]*entry, len(order))
	for i, k := range order {
		sorted[i] = k.entry
	}
	return sorted
}

func (s *Partition) rememberedBytes() (n int64) {
	for _, e := range s.ledger.Epochs {
		n += e.Bytes
	}
	return n
}

// stale reports whether the oldest epoch should be forgotten, and whether that is for want of space.
func (s *Partition) stale() (stale, early bool) {
	if len(s.ledger.Epochs) == 0 || s.rules.Batch {
		return false, false
	}
	oldest, crowded := &s.ledger.Epochs[0], s.rememberedBytes() > s.store.rememberBudget()
	if s.store.ledger.Running-oldest.Last <= s.rules.Remember {
		oldest.Wanted = 0
		return crowded, crowded
	}
	oldest.Wanted = cmp.Or(oldest.Wanted, s.ledger.Latest)
	allTicketed := !s.sweep.active() && len(s.sealed) == 0 && s.next[atOnce] == never
	return crowded || s.ledger.Keys == 0 || allTicketed && s.next[byAge] > oldest.Wanted, false
}

func (s *Partition) forgetOldest(w *pebble.Batch) {
	prefix := s.epochPrefix(nil, &s.ledger.Epochs[0])
	removeRange(w, prefix, after(prefix))
	s.ledger.Epochs = s.ledger.Epochs[1:]
}

// ClearDedupeIndex drops every remembered id, as is right when their table is gone, and saves notes in the same commit.
func (s *Partition) ClearDedupeIndex(notes map[string][]byte) error {
	return s.store.change(func(w *pebble.Batch) error {
		for len(s.ledger.Epochs) > 0 {
			s.forgetOldest(w)
		}
		setNotes(w, notes)
		return nil
	})
}

// memory tells the new events of one window at a time from repeats.
type memory struct {
	shelf  *Partition
	epochs []*pebble.Iterator
	failed error

	window  windowID
	oldest  time.Duration     // the running time before which ids do not count
	seen    map[uint64]uint64 // fingerprints by id
	singles []int             // the epochs that have keys for single ids of the window
	records int
	packed  int
	key     []byte
}

// recall loads a window's packed ids, as they were remembered when its first event arrived, this long ago.
func (m *memory) recall(id windowID, waited time.Duration) error {
	s := m.shelf
	for i := len(m.epochs); i < len(s.ledger.Epochs) && !s.store.distinct; i++ {
		prefix := s.epochPrefix(nil, &s.ledger.Epochs[i])
		it, err := s.store.disk.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: after(prefix)})
		if err != nil {
			return err
		}
		m.epochs = append(m.epochs, it)
	}
	if m.seen == nil || len(m.seen) > maxPackedIDs/8 { // clearing takes as long as the map has ever been
		m.seen = map[uint64]uint64{}
	}
	clear(m.seen)
	m.window, m.singles, m.records = id, m.singles[:0], 0
	m.oldest = s.store.ledger.Running - s.rules.Remember - max(waited, 0)
	for i, it := range m.epochs {
		prefix := m.prefix(i)
		for valid := it.SeekGE(prefix); valid && bytes.HasPrefix(it.Key(), prefix); valid = it.Next() {
			if it.Key()[len(prefix)] == single {
				m.singles = append(m.singles, i)
				break
			}
			m.records++
			for pairs := m.unexpired(it.Value()); len(pairs) > 0; pairs = pairs[pairBytes:] {
				m.seen[binary.LittleEndian.Uint64(pairs)] = binary.LittleEndian.Uint64(pairs[8:])
			}
		}
		m.failed = errors.Join(m.failed, it.Error())
	}
	m.packed = len(m.seen)
	return m.failed
}

func (m *memory) prefix(epoch int) []byte {
	m.key = append(m.shelf.epochPrefix(m.key[:0], &m.shelf.ledger.Epochs[epoch]), m.window[:]...)
	return m.key
}

// unexpired gives what follows a value's running time, or nil if that is too long ago.
func (m *memory) unexpired(value []byte) []byte {
	written, n := binary.Uvarint(value)
	if !m.shelf.rules.Batch && time.Duration(written) < m.oldest {
		return nil
	}
	return value[n:]
}

// busy reports whether this many more ids of the window should be remembered one by one.
func (m *memory) busy(ids int) bool {
	return len(m.singles) > 0 || m.records >= maxPackedRecords || m.packed+ids > maxPackedIDs
}

// judge gives the window's next entries their verdicts, and counts those that are new. The first of an id stays.
func (m *memory) judge(entries []entry, distinct *tally) {
	if len(m.singles) > 0 {
		m.recallSingles(sortedByID(entries))
	}
	codec := m.shelf.codec
	for i := range entries {
		e := &entries[i]
		if len(e.body) == 0 {
			continue
		}
		switch earlier, seen := m.seen[e.id]; {
		case !seen:
			e.verdict, e.fingerprint = joinsRow, codec.Fingerprint(e.body)
			m.seen[e.id] = e.fingerprint
			distinct.events, distinct.bytes = distinct.events+1, distinct.bytes+uint32(len(e.body))
		case codec.Repeats(e.body, earlier):
			e.verdict = duplicate
		default:
			e.verdict = reusesID
		}
	}
}

func (m *memory) recallSingles(sorted []*entry) {
	for _, i := range m.singles {
		it := m.epochs[i]
		for _, e := range sorted {
			m.key = binary.BigEndian.AppendUint64(append(m.prefix(i), single), e.id)
			if !it.SeekGE(m.key) {
				break
			}
			if !bytes.Equal(it.Key(), m.key) {
				continue
			}
			if fingerprint := m.unexpired(it.Value()); fingerprint != nil {
				m.seen[e.id] = binary.LittleEndian.Uint64(fingerprint)
			}
		}
		m.failed = errors.Join(m.failed, it.Error())
	}
}
