package plan

import (
	"errors"
	"math"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"nestd/ingest"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// simulator is a pipeline in virtual time, with a count in place of its tables.
type simulator struct {
	*ingest.Pipeline
	dir   string
	now   time.Time
	input ingest.Input

	largestRow, peak int64
	// closed, if set, sees each row that is written.
	closed func(row window.Row)
	// meter, if set, measures each row that is written.
	meter *queryMeter
	// deadLetters are those that only a window can show: reused ids, and sums that overflow.
	deadLetters reasons
}

// setup says what a simulator runs.
type setup struct {
	config   spec.Pipeline
	dir      string // "" keeps the store in memory
	batch    bool   // as ingest.Options.Batch
	distinct bool   // as window.Options.Distinct
	coverage *proto.Coverage
}

// A simulator's memory: its store's buffers, and the events that it may hold before it needs a disk.
const storeMemory, maxInMemory = 18 << 20, 8 << 20

var errOutgrown = errors.New("the replay needs a disk")

func openSimulator(o setup) (*simulator, error) {
	const anyBudget = math.MaxInt64 / 4
	store, err := window.Open(window.Options{Dir: o.dir, FS: scratchFS{vfs.Default}, Budget: anyBudget, Memory: storeMemory, Distinct: o.distinct})
	if err != nil {
		return nil, err
	}
	s := &simulator{dir: o.dir, deadLetters: reasons{}}
	s.Pipeline, err = ingest.Open(ingest.Options{
		Config: &o.config, Store: store, Batch: o.batch, Coverage: o.coverage, Now: func() time.Time { return s.now },
		Rows: ingest.CountingSink{Visit: s.countRows}, DeadLetters: ingest.CountingSink{Visit: s.countDeadLetters},
	})
	return s, err
}

func (s *simulator) close() error { return errors.Join(s.Close(), os.RemoveAll(s.dir)) }

// isFull reports whether the input should be committed.
func (s *simulator) isFull() bool { return s.input.Size() >= s.Store().CommitBytes() }

// commit ingests the input, and fails if the store has outgrown its place.
func (s *simulator) commit() error {
	if err := s.Ingest(&s.input); err != nil {
		return err
	}
	stats := s.Store().Stats()
	s.peak = max(s.peak, stats.Live)
	switch {
	case stats.DiskLow:
		return errors.New("the disk is nearly full; set TMPDIR to a directory with more room, or give a smaller sample")
	case s.dir == "" && stats.Live > maxInMemory:
		return errOutgrown
	}
	return nil
}

func (s *simulator) countRows(b *ingest.Batch) {
	for i, row := range b.Rows {
		s.largestRow = max(s.largestRow, int64(len(row)))
		if s.meter != nil {
			s.meter.add(row, len(b.Sealed[i].Events))
		}
		if s.closed != nil {
			s.closed(b.Sealed[i])
		}
	}
}

func (s *simulator) countDeadLetters(b *ingest.Batch) {
	for _, row := range b.Rows {
		why := ingest.ReadDeadLetter(row)
		s.deadLetters.add(why.Cause, why.Text, "", 1)
	}
}

func (s *simulator) outcome() Outcome {
	t := s.Status()
	return Outcome{
		Written: t.Written, Duplicates: t.Duplicates, Skipped: t.Skipped, Dead: t.Dead, Rows: t.Rows,
		FlatBytes: t.Size.Flat, NestedBytes: t.Size.Nested, LargestRowBytes: s.largestRow, PeakStateBytes: s.peak,
	}
}

// scratchFS never waits for the disk, since nothing on it has to outlast a power cut.
type scratchFS struct{ vfs.FS }

type scratchFile struct{ vfs.File }

func (fs scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return scratch(fs.FS.Create(name, category))
}

func (fs scratchFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return scratch(fs.FS.ReuseForWrite(old, name, category))
}

func (fs scratchFS) OpenDir(name string) (vfs.File, error) { return scratch(fs.FS.OpenDir(name)) }

func scratch(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return scratchFile{file}, nil
}

func (scratchFile) Sync() error                { return nil }
func (scratchFile) SyncData() error            { return nil }
func (scratchFile) SyncTo(int64) (bool, error) { return false, nil }
