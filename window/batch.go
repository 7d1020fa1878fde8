package window

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
)

// Position is where a batch is appended.
type Position struct {
	Writer int
	Stream string
	Offset int64
}

// Batch is rows that are sealed: until Confirm or Reject, a restart finds the same events in the same rows,
// at the same position. After either, its bytes are no longer valid.
type Batch struct {
	Position
	// Rows is empty if the windows held nothing but duplicates and reused ids.
	Rows []Row
	// Conflicts are the events that reuse the id of an event with other values. They are in no row.
	Conflicts []Conflict
	// Behind says that more is due, and no other lane is waiting to seal it.
	Behind bool
	// Size is the bytes of its keys and events.
	Size int

	written int64 // the time of the first row of each window
	takes   []take
	seq     uint64 // the store's, when the windows were read
	since   int64  // when the first of them fell due
	*arena
}

// Row is the distinct events of one row, in order of arrival.
type Row struct {
	Key    []byte
	Events [][]byte
	// Written is when the row was sealed, in epoch microseconds. It rises strictly from each row of a window
	// to the next, whatever the clock does.
	Written int64

	take, first int // the indexes of its take, and of its first entry there
}

// Conflict is an event that reuses an id.
type Conflict struct{ Key, Body []byte }

// take is the entries of one window in a batch: always its earliest ones.
type take struct {
	window  windowID
	key     []byte
	entries []entry

	partial  bool // entries that lack a key follow
	revisit  bool // the window has entries that no ticket names
	adjacent bool // no entry lay between it and the take before
	busy     bool // its ids are remembered one by one
}

func (t *take) written() (n int) {
	for i := range t.entries {
		if t.entries[i].verdict.written() {
			n++
		}
	}
	return n
}

// arena is the memory of a batch. Slices of it stay valid when it grows.
type arena struct {
	bytes   []byte
	entries []entry
	bodies  [][]byte
}

var arenas sync.Pool

func (s *Partition) newArena() *arena {
	if a, ok := arenas.Get().(*arena); ok {
		return a
	}
	return &arena{bytes: make([]byte, 0, min(s.batchBytes, defaultBatchBytes)*3/2)}
}

func (a *arena) release() {
	clear(a.entries)
	clear(a.bodies)
	*a = arena{a.bytes[:0], a.entries[:0], a.bodies[:0]}
	arenas.Put(a)
}

func (a *arena) keep(seq uint64, value []byte) *entry {
	a.bytes = append(a.bytes, value...)
	a.entries = append(a.entries, readEntry(seq, a.bytes[len(a.bytes)-len(value):]))
	return &a.entries[len(a.entries)-1]
}

// include adds a take, and the rows that its verdicts make.
func (b *Batch) include(t take) {
	start, written := 0, b.written
	for i := range t.entries {
		e := &t.entries[i]
		if e.verdict == startsRow {
			b.Rows, start = append(b.Rows, Row{Key: t.key, Written: written, take: len(b.takes), first: i}), len(b.bodies)
			written++
			b.Size += len(t.key)
		}
		if e.verdict == reusesID {
			b.Conflicts = append(b.Conflicts, Conflict{t.key, e.body})
		}
		if b.Size += len(e.body); e.verdict.written() {
			b.bodies = append(b.bodies, e.body)
			b.Rows[len(b.Rows)-1].Events = b.bodies[start:]
		}
	}
	b.takes = append(b.takes, t)
}

// appendManifest freezes the batch without copying its events. It writes the offset and the stream, and then
// for each take: its window, whether it is partial, and a verdict for each entry.
func (b *Batch) appendManifest(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(b.written))
	dst = binary.AppendUvarint(dst, uint64(b.Offset))
	dst = append(binary.AppendUvarint(dst, uint64(len(b.Stream))), b.Stream...)
	for _, t := range b.takes {
		header := uint64(len(t.entries)) << 1
		if t.partial {
			header++
		}
		dst = binary.AppendUvarint(append(dst, t.window[:]...), header)
		for i := range t.entries {
			dst = append(dst, byte(t.entries[i].verdict))
		}
	}
	return dst
}

func (s *Partition) loadBatches() (err error) {
	prefix := []byte{batchSpace, s.index}
	scanErr := s.store.scan(prefix, prefix, func(key, manifest []byte) bool {
		var b *Batch
		if b, err = s.loadBatch(int(key[len(prefix)]), manifest); err == nil {
			s.saved = append(s.saved, b)
			s.hold(b)
		}
		return err == nil
	})
	return errors.Join(scanErr, err)
}

func (s *Partition) loadBatch(lane int, manifest []byte) (*Batch, error) {
	number := func() int {
		v, n := binary.Uvarint(manifest)
		manifest = manifest[n:]
		return int(v)
	}
	cut := func(n int) (b []byte) {
		b, manifest = manifest[:n], manifest[n:]
		return b
	}
	written := s.ledger.Latest
	if s.store.ledger.Format >= 2 {
		written = int64(number())
	}
	b := &Batch{written: written, Position: Position{Writer: lane, Offset: int64(number())}, since: never, arena: s.newArena()}
	b.Stream = string(cut(number()))
	r, err := s.newReader(b.arena, false)
	if err != nil {
		return nil, err
	}
	defer r.close()
	for len(manifest) > 0 {
		t := take{window: windowID(cut(len(windowID{}))), revisit: true}
		header := number()
		verdicts, start := cut(header>>1), len(b.entries)
		for more := r.seek(t.window); more && len(b.entries)-start < len(verdicts); more = r.step() {
			r.keep().verdict = verdict(verdicts[len(b.entries)-start-1])
		}
		if t.entries = b.entries[start:]; len(t.entries) != len(verdicts) {
			return nil, errors.Join(r.err(), fmt.Errorf("a sealed batch lacks %d of its events", len(verdicts)-len(t.entries)))
		}
		t.key, t.partial = t.entries[0].key, header&1 == 1
		b.include(t)
	}
	return b, r.err()
}

// Recovered returns, once, the batches that were sealed before Open and never confirmed.
// Any of them may have been appended.
func (s *Partition) Recovered() []*Batch {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	saved := s.saved
	s.saved = nil
	for _, b := range saved {
		for _, t := range b.takes {
			for i := range t.entries {
				if e := &t.entries[i]; e.verdict.written() {
					e.fingerprint = s.codec.Fingerprint(e.body)
				}
			}
		}
	}
	return saved
}
