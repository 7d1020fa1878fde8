package window

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// compactor lets Pebble compact only when that pays. Most events are written once and read once, by a sweep
// that merges any number of files for little, so by default compacting them would only cost a rewrite or several.
type compactor struct {
	// maxSublevels bounds the files that a sweep has open, each with a block in memory.
	// A sweep under way may have twice as many, since it is deleting what a compaction would rewrite.
	maxSublevels int32

	wasted atomic.Int64 // bytes that sweeps have read and not wanted since the last compaction

	granting sync.Mutex // held across calls into the database, which calls back under its own lock
	db       pebble.DBForCompaction

	allowed, running atomic.Bool
	forced           atomic.Int32 // manual compactions under way
}

func (c *compactor) countWasted(bytes int64) { c.wasted.Add(max(bytes, 0)) }

// decide sets whether Pebble may compact: when the caller needs space, or reads have become costly.
// Each reason is a multiple of what compacting costs, so that the total cost is in proportion to the work done.
func (c *compactor) decide(m *pebble.Metrics, needSpace, sweeping bool) {
	size := m.Total().TablesSize
	deep := m.Levels[0].Sublevels >= 2*c.maxSublevels || m.Levels[0].Sublevels >= c.maxSublevels && !sweeping
	wasteful := c.wasted.Load() > 4*size
	if wasteful && c.allowed.Load() && !c.running.Load() {
		c.wasted.Store(0) // Pebble found nothing more to compact
	}
	c.allowed.Store(needSpace || wasteful || deep)
	c.grant()
}

// grant starts the compaction that Pebble is waiting to run, if that is allowed.
func (c *compactor) grant() {
	c.granting.Lock()
	defer c.granting.Unlock()
	if c.db == nil {
		return
	}
	if waiting, _ := c.db.GetWaitingCompaction(); !waiting {
		return
	}
	if granted, _ := c.TrySchedule(); granted && !c.db.Schedule(c) {
		c.running.Store(false)
	}
}

// The methods of pebble.CompactionScheduler, and of the handle that it grants.

func (c *compactor) Register(_ int, db pebble.DBForCompaction) { c.db = db }

func (c *compactor) Unregister() {
	c.granting.Lock()
	defer c.granting.Unlock()
	c.db = nil
}

func (c *compactor) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	return (c.allowed.Load() || c.forced.Load() > 0) && c.running.CompareAndSwap(false, true), c
}

func (c *compactor) Done() {
	c.running.Store(false)
	c.grant()
}

func (*compactor) UpdateGetAllowedWithoutPermission()                {}
func (*compactor) Started()                                          {}
func (*compactor) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactor) CumulativeStats(pebble.CompactionGrantHandleStats) {}
