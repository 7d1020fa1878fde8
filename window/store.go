// Package window holds events durably, per (entity, day), until their window closes. It then drops duplicates
// and seals the rest into batches that stay the same until they are confirmed. It knows nothing of Google's
// services or of what an event's bytes mean, and it has no clock.
//
// Adding an event reads nothing from the store. What makes that safe:
//
//   - A window's first entry carries the entity's key.
//   - A window that has entries is named by a ticket, or is in a sealed batch.
//   - A window with a known size in Partition.open has both, for entries that no batch has taken. An event for
//     any other window brings its own key and ticket; one too many does no harm.
//
// One mutex orders all changes. Only waiting for the disk happens outside it.
package window

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Store is one pipeline's events and dead letters.
type Store struct {
	Rows, DeadLetters *Partition

	disk        *disk
	distinct    bool
	maxInFlight int // bytes of one shelf's sealed batches
	stats       atomic.Pointer[Stats]

	mu         sync.Mutex
	ledger     ledger
	bodies     *bodies
	scratch    []byte
	unmeasured int64 // bytes committed
}

// Comparer tells a redelivered event from another event that reuses its id.
// The store calls it from one goroutine at a time.
type Comparer interface {
	// Fingerprint hashes an event's values.
	Fingerprint(body []byte) uint64
	// Repeats reports whether an event has the values of the earlier one with this fingerprint.
	Repeats(body []byte, earlier uint64) bool
}

// Totals account for every event since the store was made: Received is the sum of the five after it.
type Totals struct {
	Received   int64 `json:"received"`
	Written    int64 `json:"written"`
	Duplicates int64 `json:"duplicates"`
	Skipped    int64 `json:"skipped"`
	Dead       int64 `json:"dead"`
	Held       int64 `json:"held"` // dead letters not yet written too
	Rows       int64 `json:"rows"`
}

// ledger is saved with every commit.
type ledger struct {
	Totals
	Format    int            `json:"format"`
	HeldBytes int64          `json:"held_bytes"`
	Seq       uint64         `json:"seq"`
	Running   time.Duration  `json:"running"`
	Shelves   [2]shelfLedger `json:"shelves"`
}

type shelfLedger struct {
	Keys      int64   `json:"keys"` // entries that carry one
	Latest    int64   `json:"latest_arrival"`
	Written   int64   `json:"written"` // the latest Row.Written
	MaxBytes  int     `json:"max_bytes"`
	MaxEvents int     `json:"max_events"`
	Epochs    []epoch `json:"epochs"`
	NextEpoch uint32  `json:"next_epoch"`
}

// Open opens a store, or makes one. Configure must come before any event is added or sealed.
func Open(options Options) (*Store, error) {
	disk, err := openDisk(options)
	if err != nil {
		return nil, err
	}
	s := &Store{disk: disk, distinct: options.Distinct, maxInFlight: int(options.Memory / 2)}
	disk.batch = disk.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * s.CommitBytes())) // dead letters are larger than their input
	if s.InMemory() {
		s.bodies = &bodies{}
	}
	s.Rows, s.DeadLetters = newPartition(s, 0, options.BatchBytes), newPartition(s, 1, options.BatchBytes)
	if err := s.load(); err != nil {
		return nil, errors.Join(&CorruptError{options.Dir, err}, disk.close())
	}
	return s, nil
}

func (s *Store) load() error {
	saved, err := s.get([]byte{ledgerKey})
	if saved != nil {
		err = json.Unmarshal(saved, &s.ledger)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(s.Rows.load(), s.DeadLetters.load()); err != nil {
		return err
	}
	s.publish()
	s.measure()
	return nil
}

// Configure sets the rules and the codec, for open windows too, and durably saves notes with them.
func (s *Store) Configure(rules Rules, codec Comparer, notes map[string][]byte) error {
	if err := s.disk.markFormat(); err != nil {
		return err
	}
	err := s.change(func(w *pebble.Batch) error {
		if s.ledger.Format < Format {
			s.ledger.Format = Format
			for _, p := range []*Partition{s.Rows, s.DeadLetters} {
				for b := range p.unconfirmed {
					set(w, p.batchKey(b.Writer), b.appendManifest(nil))
				}
			}
		}
		s.Rows.configure(w, rules, codec)
		s.DeadLetters.configure(w, letterRules(rules), letterCodec{})
		setNotes(w, notes)
		return nil
	})
	return errors.Join(err, s.Sync())
}

// letterCodec takes all letters of one message and position for the same.
type letterCodec struct{}

func (letterCodec) Fingerprint([]byte) uint64   { return 0 }
func (letterCodec) Repeats([]byte, uint64) bool { return true }

// Metadata returns what was saved under a name, or nil.
func (s *Store) Metadata(name string) ([]byte, error) { return s.get(noteKey(name)) }

func setNotes(w *pebble.Batch, notes map[string][]byte) {
	for name, text := range notes {
		set(w, noteKey(name), text)
	}
}

func (s *Store) get(key []byte) ([]byte, error) {
	value, closer, err := s.disk.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, s.disk.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// change runs one commit: all of it reaches the disk or none, by the next Sync at the latest.
// After an error, memory may be ahead of the disk, so the store takes no more changes.
func (s *Store) change(write func(*pebble.Batch) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.disk.broken(); err != nil {
		return err
	}
	w := s.disk.batch
	defer w.Reset()
	err := write(w)
	if err == nil {
		saved, _ := json.Marshal(&s.ledger) // numbers cannot fail
		set(w, []byte{ledgerKey}, saved)
		err = w.Commit(pebble.NoSync)
	}
	if err != nil {
		return s.disk.fail(fmt.Errorf("updating the state: %w", err))
	}
	s.publish()
	// Often enough that no burst can overshoot the budget by much.
	if s.unmeasured += int64(w.Len()); s.unmeasured > int64(s.CommitBytes()) {
		s.unmeasured = 0
		s.measure()
	}
	return nil
}

// A batch without an index only appends to memory, so its methods cannot fail.
func set(w *pebble.Batch, key, value []byte)        { _ = w.Set(key, value, nil) }
func remove(w *pebble.Batch, key []byte)            { _ = w.Delete(key, nil) }
func removeRange(w *pebble.Batch, from, end []byte) { _ = w.DeleteRange(from, end, nil) }

// Sync returns once everything added so far would survive a power cut.
func (s *Store) Sync() error { return s.SyncWithin(context.Background(), 0) }

// SyncWithin is Sync, but lets a Remote wait up to patience, or until ctx ends, for other writes to share its commit.
func (s *Store) SyncWithin(ctx context.Context, patience time.Duration) error {
	return s.disk.sync(ctx, patience)
}

// InMemory reports whether the store ends with the process.
func (s *Store) InMemory() bool { return s.disk.inMemory() }

func (s *Store) nextSeq() uint64 {
	s.ledger.Seq++
	return s.ledger.Seq
}

// scan visits the keys with a prefix, from a key on, until visit returns false.
func (s *Store) scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	it, err := s.disk.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: after(prefix)})
	if err != nil {
		return err
	}
	for valid := it.First(); valid && visit(it.Key(), it.Value()); valid = it.Next() {
	}
	return it.Close()
}

// Close saves the running time and releases the directory.
func (s *Store) Close() error {
	if s.disk.broken() != nil {
		return s.disk.close()
	}
	return errors.Join(s.change(func(*pebble.Batch) error { return nil }), s.Sync(), s.disk.close())
}
