package window

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// database is Pebble, tuned for events that are written once and read once, and the first error that it gave.
type database struct {
	*pebble.DB
	dir       *directory // nil in memory
	files     *diskFS    // nil in memory
	remote    Remote
	memTable  int64
	compactor compactor
	failure   atomic.Pointer[error]

	cacheMu   sync.Mutex
	cache     *pebble.Cache
	unreserve func()
}

const minMemTable, maxMemTable = 256 << 10, 16 << 20

func openDatabase(o Options) (_ *database, err error) {
	d := &database{remote: o.Remote, unreserve: func() {}, memTable: min(o.Memory/3, o.Budget/logsPerBudget, maxMemTable)}
	d.compactor.maxSublevels = 288
	if o.Remote != nil { // each table costs calls
		d.compactor.maxSublevels = 192
	}
	if o.Dir != "" {
		d.dir = newDirectory(o)
	}
	d.memTable = max(d.memTable, minMemTable)
	d.cache = pebble.NewCache(2*d.memTable + max(d.memTable/2, 512<<10))
	defer d.cache.Unref() // the database has its own reference
	options := d.pebbleOptions(o)
	if d.inMemory() {
		options.FS, options.DisableWAL = memoryFS{vfs.NewMem()}, true
		d.DB, err = pebble.Open("", options)
		return d, err
	}
	return d, d.openFiles(options)
}

func (d *database) openFiles(options *pebble.Options) error {
	exists, err := d.dir.claim()
	if err != nil {
		return err
	}
	d.files = &diskFS{FS: d.dir.fs, dir: d.dir.path, log: options.Logger}
	options.FS, options.Lock, options.ErrorIfNotExists = d.files, d.dir.lock, exists
	if d.remote != nil {
		d.remote.Tune(options)
	}
	if d.DB, err = pebble.Open(d.dir.path, options); err != nil {
		if _, system := errors.AsType[syscall.Errno](err); !system || errors.Is(err, fs.ErrNotExist) {
			err = &CorruptError{d.dir.path, err}
		}
		return errors.Join(err, d.dir.lock.Close())
	}
	if exists {
		return nil
	}
	if err := d.dir.writeFormat(); err != nil {
		return errors.Join(err, d.close())
	}
	return nil
}

// pebbleOptions favour writes over reads, since a sweep reads in key order and merges many files cheaply.
func (d *database) pebbleOptions(o Options) *pebble.Options {
	log := quietLogger{cmp.Or(o.Log, Logger(pebble.DefaultLogger))}
	options := &pebble.Options{
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                uint64(d.memTable),
		MemTableStopWritesThreshold: 2,
		Cache:                       d.cache,
		L0CompactionThreshold:       4,
		L0CompactionFileThreshold:   2000,
		L0StopWritesThreshold:       4 * int(d.compactor.maxSublevels),
		LBaseMaxBytes:               max(min(o.Budget/8, 4<<30), 1<<20),
		FlushSplitBytes:             d.memTable,
		FlushDelayDeleteRange:       10 * time.Second,
		MaxManifestFileSize:         256 << 10,
		MaxOpenFiles:                4000,
		Logger:                      log,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = d.fail(info.Details) },
			BackgroundError: func(err error) {
				d.compactor.allowed.Store(false) // or Pebble would try again at once
				log.Errorf("background work on the state failed, and will be tried again: %v", err)
			},
		},
	}
	options.TargetFileSizes[0] = max(min(d.memTable/2, 8<<20), 1<<20)
	for i := range options.Levels {
		options.Levels[i].BlockSize, options.Levels[i].IndexBlockSize = 16<<10, 256<<10
		options.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
		options.TargetFileSizes[i] = options.TargetFileSizes[0]
	}
	options.Experimental.CompactionScheduler = &d.compactor
	options.Experimental.ReadSamplingMultiplier = -1
	return options
}

// quietLogger leaves out Pebble's reports of routine work.
type quietLogger struct{ Logger }

func (quietLogger) Infof(string, ...any) {}

func (d *database) inMemory() bool { return d.dir == nil }

func (d *database) markFormat() error {
	if d.inMemory() {
		return nil
	}
	return d.dir.markFormat()
}

// get returns a copy of a key's value, or nil.
func (d *database) get(key []byte) ([]byte, error) {
	value, closer, err := d.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, d.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// iterate opens an iterator over the keys with a prefix, as they are now. It reads nothing yet.
func (d *database) iterate(prefix []byte) (*pebble.Iterator, error) {
	return d.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)})
}

// scan visits the keys with a prefix, from a key on, until visit returns false.
func (d *database) scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	it, err := d.iterate(prefix)
	if err != nil {
		return err
	}
	for valid := it.SeekGE(from); valid && visit(it.Key(), it.Value()); valid = it.Next() {
	}
	return it.Close()
}

func (d *database) sync(ctx context.Context, patience time.Duration) error {
	if d.inMemory() {
		return nil
	}
	err := d.LogData(nil, pebble.Sync)
	if err == nil && d.remote != nil {
		err = d.remote.Commit(ctx, patience)
	}
	if err != nil {
		return d.fail(fmt.Errorf("syncing the state: %w", err))
	}
	return nil
}

// trimCache keeps the block cache small. Pebble takes its memtables out of the cache, so that has room for two;
// what they do not take is kept from blocks, which are read once.
func (d *database) trimCache(memTables int64) {
	d.cacheMu.Lock()
	defer d.cacheMu.Unlock()
	release := d.unreserve
	d.unreserve = d.cache.Reserve(int(max(2*d.memTable-memTables, 0)))
	release()
}

func (d *database) explain(err error) error {
	if pebble.IsCorruptionError(err) && !d.inMemory() {
		return &CorruptError{d.dir.path, err}
	}
	return err
}

// fail records an error after which the store takes no more changes, and returns the first such error.
func (d *database) fail(err error) error {
	err = d.explain(err)
	d.failure.CompareAndSwap(nil, &err)
	return d.broken()
}

func (d *database) broken() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *database) close() error {
	d.unreserve()
	err := d.Close()
	if d.inMemory() {
		return err
	}
	return errors.Join(err, d.dir.release(err == nil && d.broken() == nil))
}
