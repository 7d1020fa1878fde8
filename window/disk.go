package window

import (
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

// Options say where a store lives and how large it may be.
type Options struct {
	Dir string // "" keeps it in memory
	// FS replaces the operating system's file system.
	FS vfs.FS
	// Remote, if set, replaces FS.
	Remote Remote
	// Budget is the space that it may take.
	Budget int64
	// Memory is what its buffers may take, about.
	Memory int64
	// BatchBytes is the size at which a batch is full. The default suits the Write API.
	BatchBytes int
	// Distinct promises that no id comes twice, as a replay can know. Ids then count against the budget, but are not stored.
	Distinct bool
	// Log takes the errors of background work. After Fatalf, which must not return, the disk is not to be trusted.
	Log Logger
}

// Logger is what zap's SugaredLogger has.
type Logger = pebble.Logger

// disk is Pebble, and what is known of its files.
type disk struct {
	db        *pebble.DB
	batch     *pebble.Batch // every commit uses its memory
	lock      *pebble.Lock
	fs        vfs.FS
	remote    Remote
	dir       string
	memTable  int64
	compactor compactor

	cacheMu   sync.Mutex
	cache     *pebble.Cache
	unreserve func()

	failure atomic.Pointer[error]

	budget, size, outside atomic.Int64
	low                   atomic.Bool
	waiting               atomic.Int32 // writes that found no space
}

func openDisk(o Options) (_ *disk, err error) {
	d := &disk{dir: o.Dir, remote: o.Remote, fs: cmp.Or(vfs.FS(o.Remote), o.FS, vfs.Default), memTable: max(min(o.Memory/3, o.Budget/16, 32<<20), 256<<10)}
	if d.inMemory() { // its entries are small
		d.memTable = min(d.memTable, 16<<20)
	}
	d.budget.Store(o.Budget)
	d.cache, d.unreserve = pebble.NewCache(2*d.memTable+max(o.Memory/6, 1<<20)), func() {}
	defer d.cache.Unref() // the database has its own reference
	options := d.pebbleOptions(o)
	if d.inMemory() {
		options.FS, options.DisableWAL = memoryFS{vfs.NewMem()}, true
		d.db, err = pebble.Open("", options)
		return d, err
	}
	if options.ErrorIfNotExists, err = d.claim(); err != nil {
		return nil, err
	}
	options.FS, options.Lock = patientFS{d.fs, &d.waiting}, d.lock
	if d.remote != nil {
		d.remote.Tune(options)
	}
	if d.db, err = pebble.Open(o.Dir, options); err != nil {
		if _, system := errors.AsType[syscall.Errno](err); !system || errors.Is(err, fs.ErrNotExist) {
			err = &CorruptError{o.Dir, err}
		}
		return nil, errors.Join(err, d.lock.Close())
	}
	if !options.ErrorIfNotExists {
		if err := d.writeFormat(); err != nil {
			return nil, errors.Join(err, d.close())
		}
	}
	return d, nil
}

// pebbleOptions trade reads for writes: an event is written once and read once, in a sweep that goes in key order.
func (d *disk) pebbleOptions(o Options) *pebble.Options {
	options := &pebble.Options{
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                uint64(d.memTable),
		MemTableStopWritesThreshold: 2,
		Cache:                       d.cache,
		L0CompactionThreshold:       4,
		L0CompactionFileThreshold:   2000,
		L0StopWritesThreshold:       4 * maxSublevels,
		LBaseMaxBytes:               max(min(o.Budget/8, 4<<30), 1<<20),
		FlushSplitBytes:             d.memTable,
		FlushDelayDeleteRange:       10 * time.Second,
		MaxOpenFiles:                4000,
		Logger:                      quietLogger{cmp.Or(o.Log, Logger(pebble.DefaultLogger))},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = d.fail(info.Details) },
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

// quietLogger leaves out Pebble's notes on routine work.
type quietLogger struct{ Logger }

func (quietLogger) Infof(string, ...any) {}

func (d *disk) inMemory() bool { return d.dir == "" }

func (d *disk) sync(ctx context.Context, patience time.Duration) error {
	if d.inMemory() {
		return nil
	}
	err := d.db.LogData(nil, pebble.Sync)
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
func (d *disk) trimCache(memTables int64) {
	d.cacheMu.Lock()
	defer d.cacheMu.Unlock()
	release := d.unreserve
	d.unreserve = d.cache.Reserve(int(max(2*d.memTable-memTables, 0)))
	release()
}

func (d *disk) explain(err error) error {
	if pebble.IsCorruptionError(err) {
		return &CorruptError{d.dir, err}
	}
	return err
}

func (d *disk) fail(err error) error {
	err = d.explain(err)
	d.failure.CompareAndSwap(nil, &err)
	return d.broken()
}

func (d *disk) broken() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *disk) close() error {
	d.unreserve()
	err := d.db.Close()
	if d.lock == nil {
		return err
	}
	if err == nil && d.broken() == nil {
		d.takeCensus()
	}
	return errors.Join(err, d.lock.Close())
}
