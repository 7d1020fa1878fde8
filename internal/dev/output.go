package dev

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"nestd/internal/local/parquetdir"
	"nestd/internal/local/warehouse"
	"nestd/proto/spec"
)

// output is the folder of Parquet files. They are written to a hidden folder in it, and then take the place
// of the files that an earlier run made for their table.
type output struct {
	dir, staging string
	lock         io.Closer
	sink         *parquetdir.Sink
	fail         func(error)
	findings     findings
	replaced     map[string]int // for each table that this run has taken over, the files that it had
}

// Only a file with such a name is ever deleted.
const ownPrefix = "nestd-dev-"

var ownFile = regexp.MustCompile(`^` + ownPrefix + `\d{8}T\d{6}\.\d{6}-\d+-\d+\.parquet$`)

func openOutput(dir string, pipelines []*spec.Pipeline, fail func(error)) (_ *output, err error) {
	const bufferBytes = 48 << 20
	o := &output{dir: dir, staging: filepath.Join(dir, ".nestd-dev-unfinished"), fail: fail, replaced: map[string]int{}}
	owners := map[string]string{}
	for _, p := range pipelines {
		if other := owners[p.Table.Name]; other != "" {
			return nil, fmt.Errorf("pipelines %s and %s would share the folder %s; choose one with --pipeline", other, p.Name, filepath.Join(dir, p.Table.Name))
		}
		owners[p.Table.Name] = p.Name
		if _, err := o.earlier(p.Table.Name); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("%w; give another --out", err)
	}
	o.lock, err = vfs.Default.Lock(filepath.Join(dir, ".nestd-dev-lock"))
	if errors.As(err, new(*fs.PathError)) {
		return nil, fmt.Errorf("%w; give another --out", err)
	} else if err != nil {
		return nil, fmt.Errorf("another `nestd dev` is writing to %s; stop it, or give another --out", dir)
	}
	err = os.RemoveAll(o.staging) // a run that was killed leaves it
	if err == nil {
		o.sink, err = parquetdir.New(o.staging, bufferBytes)
	}
	if err != nil {
		return nil, errors.Join(err, o.lock.Close())
	}
	return o, nil
}

// Write implements warehouse.Sink.
func (o *output) Write(batch warehouse.Batch) error {
	err := o.sink.Write(batch)
	if err == nil {
		err = o.findings.add(batch)
	}
	if err != nil {
		o.fail(err)
	}
	return err
}

// parquetFiles lists the Parquet files under a folder, which need not exist, relative to it.
func parquetFiles(dir string) (paths []string, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, ".parquet") {
			paths = append(paths, filepath.FromSlash(path))
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot write to %s: %w; give another --out", dir, err)
	}
	return paths, nil
}

// earlier lists the files of a table and its dead letters. It refuses others' Parquet, which would be read as rows too.
func (o *output) earlier(table string) (own []string, _ error) {
	for _, folder := range []string{table, table + spec.DeadSuffix} {
		paths, err := parquetFiles(filepath.Join(o.dir, folder))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			path = filepath.Join(o.dir, folder, path)
			if !ownFile.MatchString(filepath.Base(path)) {
				return nil, fmt.Errorf("`nestd dev` did not write %s, and its rows would mix with the new ones; move it, or give another --out", path)
			}
			own = append(own, path)
		}
	}
	return own, nil
}

// replace makes the tables hold what this run has written so far, and nothing else.
func (o *output) replace(tables ...string) error {
	if err := o.sink.Flush(); err != nil {
		return err
	}
	for _, table := range tables {
		if err := o.takeOver(table); err != nil {
			return err
		}
		for _, folder := range []string{table, table + spec.DeadSuffix} {
			if err := o.moveIn(folder); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeOver deletes the files of earlier runs, the first time that it is called for a table.
func (o *output) takeOver(table string) error {
	if _, done := o.replaced[table]; done {
		return nil
	}
	own, err := o.earlier(table)
	for _, path := range own {
		err = errors.Join(err, os.Remove(path))
		// Removing fails at the first folder that has anything else, and the output folder has the lock.
		for dir := filepath.Dir(path); isFolder(dir) && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	o.replaced[table] = len(own)
	return err
}

// isFolder is false for a link to one.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// moveIn moves a folder's finished files out of the hidden folder.
func (o *output) moveIn(folder string) error {
	staged, err := parquetFiles(filepath.Join(o.staging, folder))
	if err != nil {
		return err
	}
	for _, path := range staged {
		to := filepath.Join(o.dir, folder, filepath.Dir(path))
		if err := os.MkdirAll(to, 0o777); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(o.staging, folder, path), filepath.Join(to, ownPrefix+filepath.Base(path))); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) close() error { return errors.Join(os.RemoveAll(o.staging), o.lock.Close()) }
