package bucket

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fileSystem shows Pebble a directory. No write to it fails, and syncing a file does nothing: a commit saves all
// files as they are at one instant, which to Pebble is a process that was killed then. Pebble would end the process
// if a sync failed, as one does when another instance takes over.
type fileSystem struct {
	vfs.FS // an empty one in memory, for paths, folders and locks
	dir    *directory
	tables *tableStore
}

func notExist(operation, name string) error {
	return &fs.PathError{Op: operation, Path: name, Err: fs.ErrNotExist}
}

func (s *fileSystem) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return &handle{fs: s, name: name, file: s.dir.create(name), created: true}, nil
}

func (s *fileSystem) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	f := s.dir.find(name)
	if f == nil {
		return nil, notExist("open", name)
	}
	return &handle{fs: s, name: name, file: f}, nil
}

func (s *fileSystem) Stat(name string) (vfs.FileInfo, error) {
	f, err := s.Open(name)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

func (s *fileSystem) Remove(name string) error { return s.Rename(name, "") }

func (s *fileSystem) Rename(from, to string) error {
	if !s.dir.move(from, to) {
		return notExist("rename or remove", from)
	}
	return nil
}

func (s *fileSystem) RemoveAll(folder string) error {
	s.dir.removeFolder(folder)
	return nil
}

func (s *fileSystem) List(folder string) (names []string, _ error) {
	for _, p := range s.dir.paths() {
		if path.Dir(p) == folder {
			names = append(names, path.Base(p))
		}
	}
	return names, nil
}

// GetDiskUsage says that a bucket never fills.
func (*fileSystem) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: 1 << 60, TotalBytes: 1 << 60}, nil
}

// Pebble uses these only for checkpoints, ingestion, recycled logs and its own cache of remote tables.

func (*fileSystem) Link(string, string) error { return errors.ErrUnsupported }

func (*fileSystem) ReuseForWrite(string, string, vfs.DiskWriteCategory) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

func (*fileSystem) OpenReadWrite(string, vfs.DiskWriteCategory, ...vfs.OpenOption) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

// handle is an open file.
type handle struct {
	fs       *fileSystem
	name     string
	file     *file
	created  bool
	position int64
}

func (h *handle) Write(p []byte) (int, error) {
	h.fs.dir.write(h.file, p)
	return len(p), nil
}

// Close uploads a new table. If the volume is a preview or has ended, the table stays in memory.
func (h *handle) Close() error {
	f := h.fs.dir.view(h.file)
	if h.created && f.table != (tableID{}) && h.fs.tables.upload(f.table, f.chunks) {
		h.fs.dir.markUploaded(h.file)
	}
	return nil
}

func (h *handle) Read(p []byte) (int, error) {
	n, err := h.ReadAt(p, h.position)
	h.position += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (h *handle) ReadAt(p []byte, offset int64) (n int, err error) {
	f := h.fs.dir.view(h.file)
	if left := max(f.size-offset, 0); left < int64(len(p)) {
		p, err = p[:left], io.EOF
	}
	if f.uploaded {
		if err := h.fs.tables.read(table{f.table, f.size}, p, offset); err != nil {
			return 0, err
		}
		return len(p), err
	}
	for _, piece := range section(f.chunks, offset, int64(len(p))) {
		n += copy(p[n:], piece)
	}
	return n, err
}

func (h *handle) Stat() (vfs.FileInfo, error) {
	return fileInfo{path.Base(h.name), h.fs.dir.view(h.file).size}, nil
}

func (*handle) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
func (*handle) Preallocate(int64, int64) error     { return nil }
func (*handle) Prefetch(int64, int64) error        { return nil }
func (*handle) Sync() error                        { return nil }
func (*handle) SyncData() error                    { return nil }
func (*handle) SyncTo(int64) (bool, error)         { return true, nil }
func (*handle) Fd() uintptr                        { return vfs.InvalidFd }

type fileInfo struct {
	name string
	size int64
}

func (i fileInfo) Name() string         { return i.name }
func (i fileInfo) Size() int64          { return i.size }
func (fileInfo) Mode() fs.FileMode      { return 0o600 }
func (fileInfo) ModTime() time.Time     { return time.Time{} }
func (fileInfo) IsDir() bool            { return false }
func (fileInfo) Sys() any               { return nil }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
