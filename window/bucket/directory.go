package bucket

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// maxExtentAge is how many slots a file's oldest extent may be behind before the file is written whole again.
// It bounds the objects that a takeover reads, and those that cannot be deleted.
const maxExtentAge = 64

// directory is the state's files as they are now, with what has been committed of each.
type directory struct {
	mu        sync.Mutex
	files     map[string]*file // by path
	nextTable tableID
	unsaved   int64 // bytes written to the files of the log since the last cut
}

// file is one of Pebble's files. The directory's mutex guards it.
type file struct {
	size int64
	// chunks are its bytes, which never change once written. A table gives them up when it has been uploaded.
	chunks [][]byte

	table    tableID // zero for a file that is kept in the log
	uploaded bool

	extents []extent
	saved   int64 // bytes in extents
}

func newDirectory(s *Snapshot, epoch int64) *directory {
	d := &directory{files: map[string]*file{}, nextTable: tableID{epoch, 1}}
	for path, e := range s.entries {
		d.files[path] = &file{
			size: e.Size, chunks: slices.Clone(s.contents[path]), table: e.Table, uploaded: e.Table != tableID{},
			extents: slices.Clone(e.Extents), saved: e.Size,
		}
	}
	return d
}

func (d *directory) create(path string) *file {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := &file{}
	if strings.HasSuffix(path, ".sst") {
		f.table = d.nextTable
		d.nextTable.Number++
	}
	d.files[path] = f
	return f
}

func (d *directory) find(path string) *file {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.files[path]
}

// move renames a file, or removes it if to is "". It reports whether there was one.
func (d *directory) move(from, to string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, found := d.files[from]
	delete(d.files, from)
	if found && to != "" {
		d.files[to] = f
	}
	return found
}

// removeFolder removes all files under a folder at one instant.
func (d *directory) removeFolder(folder string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.files, func(path string, _ *file) bool { return strings.HasPrefix(path, folder+"/") })
}

func (d *directory) paths() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.files))
}

// view returns a copy of the file's fields, which later writes do not change.
func (d *directory) view(f *file) file {
	d.mu.Lock()
	defer d.mu.Unlock()
	view := *f
	view.chunks = slices.Clone(f.chunks)
	return view
}

func (d *directory) write(f *file, p []byte) {
	const smallestChunk, largestChunk = 4 << 10, 1 << 20
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.table == (tableID{}) {
		d.unsaved += int64(len(p))
	}
	for len(p) > 0 {
		if n := len(f.chunks); n == 0 || len(f.chunks[n-1]) == cap(f.chunks[n-1]) {
			f.chunks = append(f.chunks, make([]byte, 0, min(max(f.size, smallestChunk), largestChunk)))
		}
		last := &f.chunks[len(f.chunks)-1]
		n := min(len(p), cap(*last)-len(*last))
		*last, p = append(*last, p[:n]...), p[n:]
		f.size += int64(n)
	}
}

func (d *directory) markUploaded(f *file) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.uploaded, f.chunks = true, nil
}

func (d *directory) unsavedBytes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unsaved
}

// cut returns the directory at this instant as the entries and the bytes of a slot's object, and what that slot and
// all later ones may refer to. With whole, no entry refers to an earlier slot. The slot must be committed before
// the next cut.
func (d *directory) cut(slot int64, whole bool) (entries map[string]fileEntry, data [][]byte, live liveSet) {
	d.mu.Lock()
	defer d.mu.Unlock()
	entries, d.unsaved = map[string]fileEntry{}, 0
	live = liveSet{firstSlot: slot, tables: map[tableID]bool{}, nextTable: d.nextTable}
	offset := int64(headerSize)
	for path, f := range d.files {
		if f.table != (tableID{}) {
			live.tables[f.table] = true
			if f.uploaded { // Pebble's manifest names a table only after closing it
				entries[path] = fileEntry{Size: f.size, Table: f.table}
			}
			continue
		}
		if whole || len(f.extents) > 0 && slot-f.extents[0].Slot >= maxExtentAge {
			f.extents, f.saved = nil, 0
		}
		if added := f.size - f.saved; added > 0 {
			pieces := section(f.chunks, f.saved, added)
			f.extents = append(f.extents, extent{slot, offset, added, Checksum(pieces...)})
			data, offset, f.saved = append(data, pieces...), offset+added, f.size
		}
		if len(f.extents) > 0 {
			live.firstSlot = min(live.firstSlot, f.extents[0].Slot)
		}
		entries[path] = fileEntry{Size: f.size, Extents: f.extents}
	}
	return entries, data, live
}

// section gives the pieces of chunks that hold length bytes from offset, or as many as there are.
func section(chunks [][]byte, offset, length int64) (pieces [][]byte) {
	for _, chunk := range chunks {
		size := int64(len(chunk))
		if offset < size && length > 0 {
			piece := chunk[offset:min(size, offset+length)]
			pieces, length = append(pieces, piece), length-int64(len(piece))
		}
		offset = max(offset-size, 0)
	}
	return pieces
}
