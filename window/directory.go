package window

import (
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

// claim locks the directory, and reports whether it holds a store.
func (d *disk) claim() (exists bool, err error) {
	if err = d.fs.MkdirAll(d.dir, 0o700); err == nil {
		d.lock, err = pebble.LockDirectory(d.dir, d.fs)
	}
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return false, fmt.Errorf("cannot write the state directory: %w; set state to a directory that this user may write", err)
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", d.dir, ErrLocked)
	}
	if exists, err = d.inspect(); err != nil {
		return false, errors.Join(err, d.lock.Close())
	}
	return exists, nil
}

func (d *disk) inspect() (exists bool, _ error) {
	text, err := d.readFile(formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(text))
	if format > Format {
		return false, fmt.Errorf("the state in %s has format %d, and this nestd reads up to %d; "+
			"run the newer nestd, or empty the directory with the newer nestd's drain command and then delete it", d.dir, format, Format)
	}
	if err == nil {
		err = d.checkCensus()
	}
	if err != nil {
		return false, &CorruptError{d.dir, err}
	}
	return true, nil
}

func (d *disk) census() (text string, _ error) {
	names, err := d.fs.List(d.dir)
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, ".log") || strings.HasPrefix(name, "MANIFEST-") {
			info, err := d.fs.Stat(d.fs.PathJoin(d.dir, name))
			if err != nil {
				return "", err
			}
			text += fmt.Sprintln(name, info.Size())
		}
	}
	return text, err
}

// takeCensus can fail, on a full disk, at no cost but the check.
func (d *disk) takeCensus() {
	if text, err := d.census(); err == nil {
		_ = d.writeFile(censusFile, text)
	}
}

// checkCensus also removes it, since Pebble is about to change the files.
func (d *disk) checkCensus() error {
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
	return errors.Join(d.fs.Remove(d.fs.PathJoin(d.dir, censusFile)), d.syncDir(d.dir))
}

// markFormat makes older releases refuse the directory.
func (d *disk) markFormat() error {
	if d.lock == nil {
		return nil
	}
	if text, err := d.readFile(formatFile); err != nil || text == fmt.Sprintln(Format) {
		return err
	}
	return d.writeFormat()
}

func (d *disk) writeFormat() error {
	// The directories above may be new too. Those that are not may be closed to this user.
	for dir := d.dir; d.fs.PathDir(dir) != dir; dir = d.fs.PathDir(dir) {
		_ = d.syncDir(d.fs.PathDir(dir))
	}
	return d.writeFile(formatFile, fmt.Sprintln(Format))
}

func (d *disk) readFile(name string) (string, error) {
	file, err := d.fs.Open(d.fs.PathJoin(d.dir, name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}

// writeFile is whole and durable, or leaves no file of that name.
func (d *disk) writeFile(name, text string) error {
	path := d.fs.PathJoin(d.dir, name)
	file, err := d.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(d.fs.Rename(path+".new", path), d.syncDir(d.dir))
}

func (d *disk) syncDir(name string) error {
	dir, err := d.fs.OpenDir(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
