package window

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Format is the version of the state directories that this build writes, and the newest that it reads.
const Format = 2

// The files that a store has beside Pebble's.
const (
	// formatFile is written after Pebble's files, so a directory that has it and lacks them is damaged, not new.
	formatFile = "FORMAT"
	// censusFile has the sizes of the logs and manifests after a clean close. Pebble would take one
	// that is missing or short for one that a power cut tore, and open without it.
	censusFile = "CLOSED"
)

// ErrLocked says that another process has the store open.
var ErrLocked = errors.New("another nestd is using this state directory; stop it, or give each its own directory")

// CorruptError says that a store's files are damaged.
type CorruptError struct {
	Dir string
	Err error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("the state in %s is damaged (%v); restore it from a snapshot or move it aside, "+
		"then seek the subscription back to before its oldest open window", e.Dir, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }

// IsStore reports whether a directory of the operating system holds a store.
func IsStore(dir string) bool {
	_, err := vfs.Default.Stat(vfs.Default.PathJoin(dir, formatFile))
	return err == nil
}

// directory is the folder that a store has to itself. It keeps out other processes, newer formats and damaged files.
type directory struct {
	fs     vfs.FS
	path   string
	remote bool
	lock   *pebble.Lock
}

func newDirectory(o Options) *directory {
	return &directory{fs: cmp.Or[vfs.FS](o.Remote, o.FS, privateFS{vfs.Default}), path: o.Dir, remote: o.Remote != nil}
}

// usage describes the disk that holds the directory, if there is one.
func (d *directory) usage() (_ vfs.DiskUsage, known bool) {
	if d.remote {
		return vfs.DiskUsage{}, false
	}
	usage, err := d.fs.GetDiskUsage(d.path)
	return usage, err == nil && usage.TotalBytes > 0
}

// claim locks the directory, and reports whether it holds a store.
func (d *directory) claim() (exists bool, err error) {
	const spaceToOpen = 256 << 10
	if err = d.fs.MkdirAll(d.path, privateDir); err == nil {
		d.lock, err = pebble.LockDirectory(d.path, d.fs)
	}
	usage, known := d.usage()
	if isDiskFull(err) || err == nil && known && usage.AvailBytes < spaceToOpen {
		if err == nil {
			err = d.lock.Close()
		}
		return false, errors.Join(fmt.Errorf("the disk that holds %s is full; free some space or enlarge it, and start again", d.path), err)
	}
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return false, fmt.Errorf("cannot write the state directory: %w; set state to a directory that this user may write", err)
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", d.path, ErrLocked)
	}
	if exists, err = d.inspect(); err != nil {
		return false, errors.Join(err, d.lock.Close())
	}
	return exists, nil
}

func (d *directory) inspect() (exists bool, _ error) {
	text, err := d.readFile(formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(text))
	if format > Format {
		return false, fmt.Errorf("the state in %s has format %d, and this nestd reads up to %d; "+
			"run the newer nestd, or empty the directory with the newer nestd's drain command and then delete it", d.path, format, Format)
	}
	if err == nil {
		err = d.checkCensus()
	}
	if err != nil {
		return false, &CorruptError{d.path, err}
	}
	return true, nil
}

func (d *directory) census() (text string, _ error) {
	names, err := d.fs.List(d.path)
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, ".log") || strings.HasPrefix(name, "MANIFEST-") {
			info, err := d.fs.Stat(d.fs.PathJoin(d.path, name))
			if err != nil {
				return "", err
			}
			text += fmt.Sprintln(name, info.Size())
		}
	}
	return text, err
}

// release unlocks the directory. After a clean close it first writes the census, whose failure costs only the check.
func (d *directory) release(clean bool) error {
	if text, err := d.census(); clean && err == nil {
		_ = d.writeFile(censusFile, text)
	}
	return d.lock.Close()
}

// checkCensus compares the files with the census. It then removes that, since Pebble is about to change the files.
func (d *directory) checkCensus() error {
	found, err := d.census()
	if err != nil {
		return err
	}
	noted, err := d.readFile(censusFile)
	switch {
	case !strings.Contains(found, ".log "):
		return errors.New("its .log files are missing")
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case noted != found:
		return errors.New("its .log or MANIFEST files have changed since nestd stopped")
	}
	return errors.Join(d.fs.Remove(d.fs.PathJoin(d.path, censusFile)), d.syncDir(d.path))
}

// markFormat makes releases that know only earlier formats refuse the directory.
func (d *directory) markFormat() error {
	if text, err := d.readFile(formatFile); err != nil || text == fmt.Sprintln(Format) {
		return err
	}
	return d.writeFormat()
}

func (d *directory) writeFormat() error {
	// The directories above may be new too. Those that are not may be closed to this user.
	for dir := d.path; d.fs.PathDir(dir) != dir; dir = d.fs.PathDir(dir) {
		_ = d.syncDir(d.fs.PathDir(dir))
	}
	return d.writeFile(formatFile, fmt.Sprintln(Format))
}

func (d *directory) readFile(name string) (string, error) {
	file, err := d.fs.Open(d.fs.PathJoin(d.path, name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}

// writeFile writes a file durably and atomically.
func (d *directory) writeFile(name, text string) error {
	path := d.fs.PathJoin(d.path, name)
	file, err := d.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(d.fs.Rename(path+".new", path), d.syncDir(d.path))
}

func (d *directory) syncDir(name string) error {
	dir, err := d.fs.OpenDir(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
