// Package window holds events durably, per (entity, day), until their window closes. It then drops duplicates
// and seals the rest into batches that stay the same until they are confirmed. It knows nothing of Google's
// services or of what an event's bytes mean, and it has no clock.
//
// A Store has one Partition for rows and one for dead letters. Each is made of an event log, timers,
// a dedupe index and an outbox.
//
// Adding an event reads nothing from the disk. These invariants make that safe:
//
//   - A window's first entry carries the entity's key.
//   - A window that has entries is named by a timer, or is in a sealed batch.
//   - A window whose size is known to openWindows has both, for the entries that no batch has taken.
//     An event for any other window brings its own key and timer; a spare one does no harm.
//
// One mutex, the commit lock, orders all changes. Nothing reads or syncs the disk while holding it.
package window

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Options say where a store lives and how large it may be.
type Options struct {
	Dir string // "" keeps it in memory
	// FS replaces the operating system's file system.
	FS vfs.FS
	// Remote, if set, replaces FS.
	Remote Remote
	// Budget is the space that it may take.
	Budget int64
	// Memory is about what its buffers may take.
	Memory int64
	// BatchBytes is the size at which a batch is full. The default suits the Write API.
	BatchBytes int
	// Distinct promises that no id comes twice. Ids then count against the budget, but are not stored.
	Distinct bool
	// Log takes the errors of background work. After Fatalf, which must not return, the disk is not to be trusted.
	Log Logger
}

// Logger is a subset of zap's SugaredLogger.
type Logger = pebble.Logger

// Comparer tells a redelivered event from another event that reuses its id.
// The store calls it from one goroutine at a time, and never under the commit lock.
type Comparer interface {
	// Fingerprint hashes an event's values.
	Fingerprint(body []byte) uint64
	// Repeats reports whether an event has the values of the earlier one with this fingerprint.
	Repeats(key, body []byte, earlier uint64) bool
}

// Store is one pipeline's events, dead letters and metadata, in one database.
type Store struct {
	Rows, DeadLetters *Partition

	db      *database
	commits *committer
	space   *space
}

// Open opens a store, or makes one. Configure must come before any event is added or sealed.
func Open(options Options) (*Store, error) {
	db, err := openDatabase(options)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, space: newSpace(db, options.Budget)}
	s.commits = newCommitter(db, s.committed)
	s.Rows, s.DeadLetters = newPartition(s, rowPartition, options), newPartition(s, letterPartition, options)
	if err := s.load(); err != nil {
		return nil, errors.Join(&CorruptError{options.Dir, err}, db.close())
	}
	return s, nil
}

func (s *Store) partitions() [2]*Partition { return [2]*Partition{s.Rows, s.DeadLetters} }

func (s *Store) load() error {
	saved, err := s.db.get([]byte{ledgerKey})
	if saved != nil {
		err = json.Unmarshal(saved, &s.commits.ledger)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(s.Rows.load(), s.DeadLetters.load()); err != nil {
		return err
	}
	s.committed(0)
	s.space.measure()
	return nil
}

// committed publishes the store's new contents after a commit of this many bytes. The commit lock is held.
func (s *Store) committed(bytes int) {
	l, rows, letters := &s.commits.ledger, s.Rows, s.DeadLetters
	c := &contents{
		Totals: l.Totals, openWindows: rows.open.count(rows.ledger.Keys),
		events: l.HeldBytes, ids: rows.ids.bytes() + letters.ids.bytes(), idsAreFree: rows.rules.Batch,
		bodies: rows.events.bodies.size() + letters.events.bodies.size(), sweeping: rows.schedule.sweeping,
	}
	next := min(rows.nextClose(), letters.nextClose())
	if next != never && l.Held > 0 {
		c.nextClose = time.UnixMicro(next)
	}
	s.space.update(c, bytes)
}

// Configure sets the rules and the comparer, for open windows too, and durably saves metadata with them.
// It also brings a store of an earlier format up to date, so an older release can still open one whose config was refused.
func (s *Store) Configure(rules Rules, comparer Comparer, metadata map[string][]byte) error {
	if err := s.db.markFormat(); err != nil {
		return err
	}
	resume := s.pauseSealing()
	err := s.commits.run(func(tx *tx) {
		if tx.ledger.Format < Format {
			tx.ledger.Format = Format
			s.Rows.outbox.saveAll(tx)
			s.DeadLetters.outbox.saveAll(tx)
		}
		s.Rows.configure(tx, rules, comparer)
		s.DeadLetters.configure(tx, letterRules(rules), letterComparer{})
		tx.setMetadata(metadata)
	})
	resume()
	if err != nil {
		return err
	}
	return s.Sync()
}

// pauseSealing waits for any Seal under way, and holds off the next until resume is called.
func (s *Store) pauseSealing() (resume func()) {
	for _, p := range s.partitions() {
		p.sealer.mu.Lock()
		p.sealer.dropSnapshot()
	}
	return func() {
		for _, p := range s.partitions() {
			p.sealer.mu.Unlock()
		}
	}
}

// letterComparer treats all dead letters with one id as the same.
type letterComparer struct{}

func (letterComparer) Fingerprint([]byte) uint64          { return 0 }
func (letterComparer) Repeats(_, _ []byte, _ uint64) bool { return true }

// Metadata returns what was saved under a name, or nil.
func (s *Store) Metadata(name string) ([]byte, error) { return s.db.get(metadataKey(name)) }

// Sync returns once everything added so far would survive a power cut.
func (s *Store) Sync() error { return s.SyncWithin(context.Background(), 0) }

// SyncWithin is Sync, but lets a Remote wait up to patience, or until ctx ends, for other writes to share its commit.
func (s *Store) SyncWithin(ctx context.Context, patience time.Duration) error {
	return s.db.sync(ctx, patience)
}

// InMemory reports whether the store ends with the process.
func (s *Store) InMemory() bool { return s.db.inMemory() }

// Advance counts running time, and drops the ids that have been remembered for long enough.
// It reports whether it had to drop some early, for want of space.
func (s *Store) Advance(elapsed time.Duration) (droppedEarly bool, err error) {
	expired := false
	s.commits.locked(func() {
		s.commits.ledger.Running += elapsed
		for _, p := range s.partitions() {
			expired = p.idExpiry() != notExpired || expired
		}
	})
	if !expired {
		return false, nil
	}
	err = s.commits.run(func(tx *tx) {
		for _, p := range s.partitions() {
			for why := p.idExpiry(); why != notExpired; why = p.idExpiry() {
				p.ids.dropOldest(tx)
				droppedEarly = droppedEarly || why == expiredForSpace
			}
		}
	})
	return droppedEarly, err
}

// Flush closes the windows that are open now, and waits until their events and dead letters have been confirmed.
// Others must be sealing and confirming meanwhile. Events may go on arriving, and do not prolong the wait.
func (s *Store) Flush(ctx context.Context) error {
	if err := s.Rows.flush(ctx); err != nil {
		return err
	}
	return s.DeadLetters.flush(ctx)
}

// Stats never waits, even if the store is waiting for its disk.
func (s *Store) Stats() Stats { return s.space.stats() }

// CommitBytes is about how much input one Add should bring: enough to be cheap, but little beside the budget.
func (s *Store) CommitBytes() int { return int(s.space.logLimit() / 3) }

// SetBudget changes the space that the store may take.
func (s *Store) SetBudget(bytes int64) { s.space.budget.Store(bytes) }

// Charge counts memory that the caller holds for the store's events against the budget. Negative bytes give it back.
func (s *Store) Charge(bytes int64) { s.space.charged.Add(bytes) }

// Reclaim measures the store's files, and frees what it can if they have reached the budget.
// Call it about once a second, from one goroutine.
func (s *Store) Reclaim(ctx context.Context) error {
	s.dropIdleSnapshots()
	return s.space.reclaim(ctx)
}

func (s *Store) dropIdleSnapshots() {
	for _, p := range s.partitions() {
		p.sealer.dropIdleSnapshot()
	}
}

// Close saves the running time and releases the directory.
func (s *Store) Close() error {
	defer s.pauseSealing()()
	if s.db.broken() != nil {
		return s.db.close()
	}
	return errors.Join(s.commits.run(func(*tx) {}), s.Sync(), s.db.close())
}
