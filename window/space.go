package window

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"
)

// Shares of the budget.
const (
	crowdedShare = 0.7 // held events past it close the oldest windows early
	fullShare    = 0.9 // past it nothing should be added; the rest is room to seal and confirm
	// overheadShare is the most that logs, memtables and the manifest count for. Closing windows does not shrink them.
	overheadShare = 0.33
	// logsPerBudget limits one write-ahead log, of which there are up to four.
	logsPerBudget = 16
)

// largestCompaction is the most that one compaction is assumed to write.
const largestCompaction = 1 << 30

// idShares is the most that each partition's remembered ids may take.
var idShares = [...]float64{rowPartition: 0.25, letterPartition: 0.05}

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
}

// Full reports whether adding should stop until there is room.
// The budget never stops a store that holds nothing, since no write could then make room.
func (s Stats) Full() bool { return s.DiskLow || s.Held > 0 && s.atBudget() }

func (s Stats) atBudget() bool { return float64(s.Bytes) >= fullShare*float64(s.Budget) }

func (s Stats) short() bool { return s.DiskLow || s.atBudget() }

// contents is what a store held after a commit.
type contents struct {
	Totals
	openWindows int64
	nextClose   time.Time
	sweeping    bool

	events, ids int64 // bytes
	bodies      int64 // the part of events that is not in Pebble
	idsAreFree  bool  // of the budget

	// wanted is the bytes that Pebble's tables need. It does not fall during a sweep,
	// whose garbage is best compacted once there is all of it.
	wanted int64
}

func (c *contents) inPebble() int64 { return max(c.events+c.ids-c.bodies, 0) }

// space measures a store, and keeps it within its budget and its disk. It never takes the commit lock.
type space struct {
	db       *database
	contents atomic.Pointer[contents]

	budget, charged    atomic.Int64
	tables, overhead   atomic.Int64 // bytes of files, as last measured
	diskSize, diskFree atomic.Int64
	diskRoom           atomic.Int64 // the store's files and the free space
	diskLow            atomic.Bool
	// stuck says that the store is at its budget with nothing to compact, so only closing windows can make room.
	stuck   atomic.Bool
	flushed atomic.Pointer[<-chan struct{}] // see deletionsFlushed

	committed             atomic.Int64 // bytes, since Open
	unmeasured, unflushed int64        // only update uses these
	reclaimed             int64        // committed, at the last compaction; only reclaim uses it
}

func newSpace(db *database, budget int64) *space {
	s := &space{db: db, reclaimed: -1}
	s.contents.Store(&contents{})
	s.budget.Store(budget)
	s.diskSize.Store(math.MaxInt64)
	s.diskFree.Store(math.MaxInt64)
	s.diskRoom.Store(math.MaxInt64)
	return s
}

func (s *space) share(fraction float64) int64 { return int64(fraction * float64(s.budget.Load())) }

func (s *space) stats() Stats {
	c := s.contents.Load()
	stats := Stats{Totals: c.Totals, OpenWindows: c.openWindows, NextClose: c.nextClose, Budget: s.budget.Load()}
	adjustment := s.charged.Load()
	if c.idsAreFree {
		adjustment -= c.ids
	}
	measured := s.tables.Load() + min(s.overhead.Load(), s.share(overheadShare)) + c.bodies
	stats.Live = c.events + c.ids + adjustment
	stats.Bytes = max(stats.Live, measured+adjustment)
	stats.DiskLow = s.diskLow.Load() || s.db.files != nil && s.db.files.waiting.Load() > 0
	return stats
}

// logLimit is the size at which a write-ahead log should end: a memtable's, unless the budget or the disk is too small for that.
func (s *space) logLimit() int64 {
	return max(min(s.db.memTable, s.budget.Load()/logsPerBudget, s.diskRoom.Load()/(2*logsPerBudget)), minMemTable)
}

// idBudget is the most that a partition's remembered ids may take. Only time frees them, so they must never fill the disk.
func (s *space) idBudget(p partitionID) int64 {
	return int64(idShares[p] * float64(min(s.budget.Load(), s.diskSize.Load()/2)))
}

// crowded reports whether the oldest windows should close early.
func (s *space) crowded() bool {
	stats := s.stats()
	share := crowdedShare
	if stats.Full() { // with less than this held, compaction alone should make room
		share /= 2
	}
	return stats.DiskLow || float64(stats.Live) > share*float64(stats.Budget) || stats.Full() && s.stuck.Load()
}

// update takes the store's contents after a commit of this many bytes. The commit lock is held.
func (s *space) update(c *contents, bytes int) {
	c.wanted = c.inPebble()
	if c.sweeping {
		c.wanted = max(c.wanted, s.contents.Load().wanted)
	}
	s.contents.Store(c)
	s.committed.Add(int64(bytes))
	s.unmeasured, s.unflushed = s.unmeasured+int64(bytes), s.unflushed+int64(bytes)
	limit := s.logLimit()
	if limit == s.db.memTable || s.db.inMemory() { // Pebble flushes soon enough
		s.unflushed = 0
	} else if s.unflushed >= limit {
		s.unflushed = 0
		_, _ = s.db.AsyncFlush() // the next commit reports what is wrong
	}
	if s.unmeasured > limit/3 { // often enough that no burst can overshoot the budget by much
		s.unmeasured = 0
		s.measure()
	}
}

// measure looks at the store's files and its disk, and returns the size of the tables in use.
func (s *space) measure() (liveTables int64) {
	m := s.db.Metrics()
	liveTables = m.Total().TablesSize
	total, memTables := int64(m.DiskSpaceUsage()), int64(m.MemTable.Size+m.MemTable.ZombieSize)
	tables := int64(m.Table.Local.LiveSize+m.Table.Local.ObsoleteSize+m.Table.Local.ZombieSize) + m.Compact.InProgressBytes
	s.db.trimCache(memTables)
	s.tables.Store(tables)
	if s.db.inMemory() {
		s.overhead.Store(total - tables + memTables)
	} else {
		s.overhead.Store(total - tables)
		s.measureDisk(total, liveTables)
	}
	stats, c := s.stats(), s.contents.Load()
	mostlyGarbage := liveTables > 2*(c.wanted+s.logLimit())
	s.db.compactor.decide(m, s.deletionsFlushed((mostlyGarbage || stats.short()) && s.worthCompacting(liveTables)), c.sweeping)
	return liveTables
}

// deletionsFlushed returns wanted, but only once the memtable has been flushed since that became true.
// A compaction that does not see the latest deletions would copy all that they delete.
func (s *space) deletionsFlushed(wanted bool) bool {
	flushed := s.flushed.Load()
	switch {
	case !wanted:
		s.flushed.Store(nil)
	case flushed == nil:
		if started, err := s.db.AsyncFlush(); err == nil {
			s.flushed.Store(&started)
		}
	default:
		select {
		case <-*flushed:
			return true
		default:
		}
	}
	return false
}

// worthCompacting reports whether tables of this size have a good deal that is deleted. If the disk may lack room
// for the rest, it is better to wait until the held events are written too.
func (s *space) worthCompacting(tables int64) bool {
	c := s.contents.Load()
	fits := c.Held == 0 || min(c.inPebble(), largestCompaction)+2*s.logLimit() < s.diskFree.Load()
	return fits && float64(tables) > 1.3*float64(c.inPebble())+float64(s.logLimit())
}

// measureDisk finds the disk low when it lacks room to log and flush the largest message, and to compact the tables.
func (s *space) measureDisk(used, tables int64) {
	const leastFree, largeMessages = 2 << 20, 32 << 20
	usage, known := s.db.dir.usage()
	if !known {
		return
	}
	free := int64(usage.AvailBytes)
	s.diskSize.Store(int64(usage.TotalBytes))
	s.diskFree.Store(free)
	s.diskRoom.Store(free + used)
	s.diskLow.Store(free < max(leastFree, 4*s.logLimit(), min(largeMessages, (free+used)/3))+min(tables, largestCompaction))
}

// reclaim frees the space of deleted entries and of overgrown logs, if the store needs it.
func (s *space) reclaim(ctx context.Context) error {
	if err := s.db.broken(); err != nil {
		return err
	}
	tables := s.measure()
	short, committed := s.stats().short(), s.committed.Load()
	garbage := short && committed != s.reclaimed && s.worthCompacting(tables)
	overgrown := s.overhead.Load() > 6*s.logLimit() && !s.db.inMemory() && (short || s.overhead.Load() > s.share(overheadShare))
	var err error
	if overgrown {
		err = s.db.renewLogs(ctx)
	}
	if garbage && err == nil {
		err = s.db.compactAll(ctx)
		if err == nil {
			s.reclaimed = committed
		}
	}
	if overgrown || garbage {
		s.measure()
	}
	s.stuck.Store(s.stats().atBudget())
	if errors.Is(err, ctx.Err()) || isDiskFull(err) {
		return nil
	}
	return err
}
