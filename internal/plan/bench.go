package plan

import (
	"context"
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

// bench is a pipeline's store, with a count in place of its table.
type bench struct {
	dir      string
	pipeline *ingest.Pipeline // never run: it gives the store its rules
	store    *window.Store
	folder   *proto.Folder
	row      []byte

	size             proto.Size
	largestRow, peak int64
	overflow         string // why a row last failed to fold
	// closed, if set, sees each row that is written.
	closed func(now time.Time, row window.Row)
}

const maxInMemory = 96 << 20

var errOutgrown = errors.New("the replay needs a disk")

// openBench keeps the store in memory if dir is "".
func openBench(dir string, layout *proto.Layout, w spec.Window, distinct bool) (*bench, error) {
	const memory, anyBudget = 96 << 20, math.MaxInt64 / 4
	store, err := window.Open(window.Options{Dir: dir, FS: scratchFS{vfs.Default}, Budget: anyBudget, Memory: memory, Distinct: distinct})
	if err != nil {
		return nil, err
	}
	cfg := *layout.Pipeline
	cfg.Window = w
	pipeline, err := ingest.Open(ingest.Options{Config: &cfg, Store: store})
	return &bench{dir: dir, pipeline: pipeline, store: store, folder: layout.NewFolder()}, err
}

func (b *bench) close() error { return errors.Join(b.store.Close(), os.RemoveAll(b.dir)) }

// write closes and counts all that is due.
func (b *bench) write(ctx context.Context, m window.Watermark) error {
	stats := b.store.Stats()
	if b.peak = max(b.peak, stats.Live); stats.DiskLow {
		return errors.New("the disk is nearly full; set TMPDIR to a directory with more room, or give a smaller sample")
	}
	if b.store.InMemory() && stats.Live > maxInMemory {
		return errOutgrown
	}
	for _, shelf := range [...]*window.Partition{b.store.Rows, b.store.DeadLetters} {
		for ctx.Err() == nil && shelf.Due(m) {
			batch, err := shelf.Seal(m, window.Position{}, 0)
			if batch == nil && err == nil {
				continue
			} else if err != nil {
				return err
			}
			settler := ingest.Settler{Folder: b.folder, Now: m.Now}
			if unfit := b.count(m.Now, batch, shelf); unfit != nil {
				_, err = shelf.Reject(m.Now, batch, settler.Rejection(batch, unfit))
			} else {
				_, err = shelf.Confirm(m.Now, batch, settler.Conflicts(batch))
			}
			if err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// count adds a batch of rows to the totals, unless one of them cannot be folded.
func (b *bench) count(now time.Time, batch *window.Batch, shelf *window.Partition) (unfit map[int]string) {
	if shelf != b.store.Rows {
		return nil
	}
	total, largest := b.size, b.largestRow
	for i, row := range batch.Rows {
		folded, size, err := b.folder.Fold(b.row[:0], row.Key, row.Events, row.Written)
		if err != nil {
			b.overflow = err.Error()
			return map[int]string{i: b.overflow}
		}
		b.row, largest = folded, max(largest, int64(len(folded)))
		total.Nested, total.Flat = total.Nested+size.Nested, total.Flat+size.Flat
	}
	b.size, b.largestRow = total, largest
	if b.closed != nil {
		for _, row := range batch.Rows {
			b.closed(now, row)
		}
	}
	return nil
}

func (b *bench) outcome() Outcome {
	t := b.store.Stats().Totals
	return Outcome{
		Written: t.Written, Duplicates: t.Duplicates, Skipped: t.Skipped, Dead: t.Dead, Rows: t.Rows,
		FlatBytes: b.size.Flat, NestedBytes: b.size.Nested, LargestRowBytes: b.largestRow, PeakStateBytes: b.peak,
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
