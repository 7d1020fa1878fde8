package window

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Shares of the budget.
const (
	crowdedShare  = 0.7  // held events past it close the oldest windows early
	fullShare     = 0.9  // past it nothing should be added; the rest is room to seal and confirm
	rememberShare = 0.25 // the most for one shelf's remembered ids
)

// Stats is a store at one moment.
type Stats struct {
	Totals
	OpenWindows int64
	// NextClose is the earliest that a window can fall due, or fell due and is not written yet. It is zero if none is held.
	NextClose time.Time
	Bytes     int64 // what counts against the budget
	Live      int64 // of that, held events and remembered ids, without what awaits compaction
	Budget    int64
	DiskLow   bool // the file system is nearly full, whatever the budget says

	// wanted is Pebble's part of Live. It does not fall during a sweep, whose garbage is best compacted once there is all of it.
	wanted int64
	bodies int64 // the other part

	exempt int64 // remembered ids that do not count against the budget

	sweeping bool
}

func (s Stats) inPebble() int64 { return max(s.Live-s.bodies, 0) }

// Full reports whether adding should stop until there is room.
func (s Stats) Full() bool { return s.DiskLow || float64(s.Bytes) >= fullShare*float64(s.Budget) }

// Stats does not wait for the store, even if that is waiting for its disk.
func (s *Store) Stats() Stats {
	stats := *s.stats.Load()
	outside := s.disk.outside.Load()
	stats.Bytes, stats.Live = max(stats.Live, s.disk.size.Load()+stats.bodies)+outside, stats.Live+outside
	stats.Budget, stats.DiskLow = s.disk.budget.Load()+stats.exempt, s.disk.low.Load() || s.disk.waiting.Load() > 0
	return stats
}

func (s *Store) publish() {
	stats := &Stats{Totals: s.ledger.Totals, OpenWindows: s.Rows.openWindows()}
	stats.Live = s.ledger.HeldBytes + s.Rows.rememberedBytes() + s.DeadLetters.rememberedBytes()
	stats.bodies, stats.sweeping = s.bodies.size(), s.Rows.sweep.active()
	if s.Rows.rules.Batch {
		stats.exempt = int64(float64(stats.Live-s.ledger.HeldBytes) / crowdedShare * 2)
	}
	stats.wanted = max(stats.inPebble(), s.Rows.sweep.live)
	if next := min(s.Rows.nextClose(), s.DeadLetters.nextClose()); next != never && stats.Held > 0 {
		stats.NextClose = time.UnixMicro(next)
	}
	s.stats.Store(stats)
}

func (s *Partition) nextClose() int64 {
	if s.ledger.Keys == 0 {
		return never
	}
	next := s.rules.closing(s.next)
	if s.sweep.active() {
		next = min(next, s.sweep.since)
	}
	for b := range s.unconfirmed {
		next = min(next, b.since)
	}
	return next
}

// CommitBytes is about how much input one Add should bring: enough to be cheap, but little beside the budget.
func (s *Store) CommitBytes() int { return int(s.disk.memTable / 3) }

// SetBudget changes the space that the store may take.
func (s *Store) SetBudget(bytes int64) { s.disk.budget.Store(bytes) }

// Charge counts memory that the caller holds for the store's events against the budget. Negative bytes give it back.
func (s *Store) Charge(bytes int64) { s.disk.outside.Add(bytes) }

func (s *Store) rememberBudget() int64 { return int64(rememberShare * float64(s.disk.budget.Load())) }

// crowded reports whether the oldest windows should close early.
func (s *Store) crowded() bool {
	stats := s.Stats()
	share := crowdedShare
	if stats.Full() { // with less than this held, compaction alone makes room
		share /= 2
	}
	return stats.DiskLow || float64(stats.Live) > share*float64(stats.Budget)
}

// Advance counts running time, and forgets the ids that have been remembered for long enough.
// It reports whether it had to forget some early, for want of space.
func (s *Store) Advance(elapsed time.Duration) (forgotEarly bool, err error) {
	s.mu.Lock()
	s.ledger.Running += elapsed
	rows, _ := s.Rows.stale()
	letters, _ := s.DeadLetters.stale()
	s.mu.Unlock()
	if !rows && !letters {
		return false, nil
	}
	err = s.change(func(w *pebble.Batch) error {
		for _, shelf := range []*Partition{s.Rows, s.DeadLetters} {
			for stale, early := shelf.stale(); stale; stale, early = shelf.stale() {
				shelf.forgetOldest(w)
				forgotEarly = forgotEarly || early
			}
		}
		return nil
	})
	return forgotEarly, err
}

// measure looks at the store's files, and returns the size of its tables.
func (s *Store) measure() int64 {
	d := s.disk
	metrics := d.db.Metrics()
	tables := metrics.Total().TablesSize
	size, memTables := metrics.DiskSpaceUsage(), metrics.MemTable.Size+metrics.MemTable.ZombieSize
	if d.trimCache(int64(memTables)); s.InMemory() {
		size += memTables
	}
	d.size.Store(int64(size))
	if usage, err := d.fs.GetDiskUsage(d.dir); d.lock != nil && err == nil {
		// Room to flush, and to compact whatever is there.
		d.low.Store(int64(usage.AvailBytes) < 4*d.memTable+min(tables, 1<<30))
	}
	d.compactor.weigh(metrics, s.Stats(), 2*d.memTable)
	return tables
}

// Reclaim measures the store's files, and if it is full of what has been deleted, compacts them all.
func (s *Store) Reclaim(ctx context.Context) error {
	if err := s.disk.broken(); err != nil {
		return err
	}
	const slack = 1.3
	if tables := s.measure(); !s.Stats().Full() || float64(tables) < slack*float64(s.stats.Load().inPebble())+float64(s.disk.memTable) {
		return nil
	}
	s.disk.compactor.forced.Store(true)
	err := s.disk.db.Compact(ctx, []byte{0}, []byte{0xff}, false)
	s.disk.compactor.forced.Store(false)
	if s.measure(); errors.Is(err, ctx.Err()) {
		return nil
	}
	return s.disk.explain(err)
}
