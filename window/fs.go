package window

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// diskFS is the file system that Pebble writes to. It waits for space when the disk is full, where Pebble would end
// the process, and it can keep old logs from being reused.
type diskFS struct {
	vfs.FS
	dir string
	log Logger

	waiting  atomic.Int32 // operations that found no space
	renewing atomic.Int32 // while positive, an old log is deleted instead of written over
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// retry repeats an operation for as long as the disk is full.
func (d *diskFS) retry(operation func() error) error {
	err := operation()
	if !isDiskFull(err) {
		return err
	}
	if d.waiting.Add(1) == 1 {
		d.log.Errorf("the disk that holds %s is full; nestd goes on by itself once space is freed", d.dir)
	}
	defer d.waiting.Add(-1)
	for ; isDiskFull(err); err = operation() {
		time.Sleep(200 * time.Millisecond)
	}
	return err
}

func (d *diskFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	if err := d.retry(func() (err error) { file, err = open(); return err }); err != nil {
		return nil, err
	}
	return diskFile{file, d}, nil
}

// Create lets a compaction fail on a full disk, which deletes its output. If it waited, it would keep the space
// that the log needs for the commits that free more.
func (d *diskFS) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	create := func() (vfs.File, error) { return d.FS.Create(name, category) }
	if category == "pebble-compaction" {
		file, err = create()
	} else {
		file, err = d.open(create)
	}
	if err != nil || !isTable(name) {
		return file, err
	}
	buffer := tableBuffers.Get().(*bufio.Writer)
	buffer.Reset(file)
	return &tableFile{file, buffer}, nil
}

func (d *diskFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if d.renewing.Load() == 0 {
		return d.open(func() (vfs.File, error) { return d.FS.ReuseForWrite(old, name, category) })
	}
	if err := d.Remove(old); err != nil {
		return nil, err
	}
	return d.Create(name, category)
}

func (d *diskFS) Rename(old, name string) error {
	return d.retry(func() error { return d.FS.Rename(old, name) })
}

func (d *diskFS) Unwrap() vfs.FS { return d.FS }

// diskFile is a file whose writes wait for space.
type diskFile struct {
	vfs.File
	fs *diskFS
}

func (f diskFile) Write(b []byte) (written int, err error) {
	err = f.fs.retry(func() error {
		n, err := f.File.Write(b[written:])
		written += n
		return err
	})
	return written, err
}

// Preallocate does nothing, since space that is taken and not written would not count against the budget.
func (diskFile) Preallocate(_, _ int64) error { return nil }

// tableFile is a table that is written in large pieces. Pebble would make two system calls for each block.
type tableFile struct {
	vfs.File
	buffer *bufio.Writer
}

var tableBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

func (f *tableFile) Write(b []byte) (int, error) { return f.buffer.Write(b) }
func (f *tableFile) Sync() error                 { return errors.Join(f.buffer.Flush(), f.File.Sync()) }
func (f *tableFile) SyncData() error             { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }

// SyncTo does nothing: it is only a hint, and the whole table is synced when it is finished.
func (f *tableFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }

func (f *tableFile) Close() error {
	err := errors.Join(f.buffer.Flush(), f.File.Close())
	f.buffer.Reset(nil)
	tableBuffers.Put(f.buffer)
	f.buffer = nil
	return err
}

// privateFS is the operating system's file system, with new files readable only by their owner.
// Their directory is private already, so nobody can open one before its mode is set.
type privateFS struct{ vfs.FS }

const privateFile, privateDir = 0o600, 0o700

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	if err == nil {
		MakePrivate(name)
	}
	return file, err
}

// Lock also makes the lock's directory and all its files private, since format 1 left them to the umask.
func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(name)
	_ = os.Chmod(dir, privateDir) // see MakePrivate
	entries, _ := os.ReadDir(dir) // Pebble reports a directory that cannot be listed
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			MakePrivate(filepath.Join(dir, entry.Name()))
		}
	}
	return lock, nil
}

func (p privateFS) Unwrap() vfs.FS { return p.FS }

// MakePrivate makes a file readable only by its owner. Run by root, it gives the file to its directory's owner,
// so that a command under sudo leaves nothing that the daemon cannot read.
//
// Errors are ignored. A mode cannot be set on a file that another user owns, as in a volume that is shared
// through a group, or on a file system without modes, and the state has to work there too.
func MakePrivate(path string) {
	_ = os.Chmod(path, privateFile)
	if os.Geteuid() != 0 {
		return
	}
	if dir, err := os.Stat(filepath.Dir(path)); err == nil {
		owner := dir.Sys().(*syscall.Stat_t)
		_ = os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
}

// memoryFS has the files of a store that is in memory. It writes each in one piece when that is closed,
// which is before Pebble reads it: a file that grew block by block would leave four times its size as garbage.
type memoryFS struct{ vfs.FS }

var drafts sync.Pool

func (m memoryFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := m.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	draft, ok := drafts.Get().(*bytes.Buffer)
	if !ok {
		draft = &bytes.Buffer{}
	}
	return memoryFile{f, draft}, nil
}

type memoryFile struct {
	vfs.File
	draft *bytes.Buffer
}

func (f memoryFile) Write(p []byte) (int, error) { return f.draft.Write(p) }

func (f memoryFile) Close() error {
	defer drafts.Put(f.draft)
	_, err := f.draft.WriteTo(f.File)
	return errors.Join(err, f.File.Close())
}
