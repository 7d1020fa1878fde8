package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"

	"nestd/internal/daemon"
	"nestd/window/bucket"
)

const jobDir, trashDir = "job", "trash"

// workspace is where one table's backfills keep their job and their history: a directory, or a prefix of a bucket.
// One run at a time has it.
type workspace struct {
	daemon.Stores
	fs  vfs.FS
	dir string // within fs

	lock       io.Closer      // of a directory
	connection *daemon.Bucket // of a bucket
}

// openWorkspace refuses a directory that another run has. In a bucket it takes over, and the other run fails.
func openWorkspace(ctx context.Context, o Options) (_ *workspace, err error) {
	w := &workspace{fs: vfs.Default}
	if !bucket.IsURL(o.State) {
		w.dir = tableDir(o)
		w.State = w.dir
		w.lock, err = claim(w.dir)
		return w, err
	}
	at, err := bucket.ParseURL(o.State)
	if err != nil {
		return nil, err
	}
	prefix := fmt.Sprintf("%s/%016x", at, xxh3.HashString(tableName(o))) // a table's name may have any letters
	if w.connection, err = daemon.ConnectBucket(ctx, o.Endpoints, prefix, o.Log); err != nil {
		return nil, err
	}
	if w.Stores, err = w.connection.Acquire(ctx, func(daemon.Stores) error { return nil }); err != nil {
		w.connection.Close()
		return nil, err
	}
	w.fs = w.Volume.Remote()
	return w, nil
}

// tableName keeps an emulator's table apart from Google's of the same name.
func tableName(o Options) string {
	name := o.Layout.Pipeline.Table.String()
	if o.Endpoints.BigQuery != "" {
		name += "@" + o.Endpoints.BigQuery
	}
	return name
}

func tableDir(o Options) string {
	const maxName = 200
	name := url.QueryEscape(tableName(o))
	if len(name) > maxName {
		name = fmt.Sprintf("%s-%x", name[:maxName], xxh3.HashString(name))
	}
	return filepath.Join(o.State, name)
}

func claim(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the backfill's state: %w; name a writable directory with --state", err)
	}
	const tries, pause = 20, 100 * time.Millisecond // a run that was just killed takes a moment to let go
	for range tries {
		lock, err := vfs.Default.Lock(filepath.Join(dir, "LOCK"))
		if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
			return nil, fmt.Errorf("cannot write the backfill's state: %w; name a writable directory with --state", err)
		} else if err == nil {
			return lock, nil
		}
		time.Sleep(pause)
	}
	return nil, fmt.Errorf("another backfill of this table is using %s; wait for it to end", dir)
}

func (w *workspace) close() {
	if w.connection == nil {
		w.lock.Close()
		return
	}
	w.Release()
	w.connection.Close()
}

func (w *workspace) path(name string) string { return w.fs.PathJoin(w.dir, name) }

// describe says what a user would delete to be rid of a file or folder. In a bucket that is everything.
func (w *workspace) describe(name string) string {
	if w.Volume != nil {
		return "the objects under " + w.State + "/, which also hold the table's history,"
	}
	return w.path(name)
}

func (w *workspace) readFile(name string) ([]byte, error) {
	file, err := w.fs.Open(w.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// writeFile durably replaces a file, whole or not at all.
func (w *workspace) writeFile(name string, content []byte) error {
	path := w.path(name)
	file, err := w.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := w.fs.Rename(path+".new", path); err != nil {
		return err
	}
	if w.Volume != nil {
		return w.Volume.Commit(context.Background(), 0)
	}
	parent, err := w.fs.OpenDir(w.dir)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// removeJob deletes the job's closed stores so that a kill cannot leave half of them: in a directory by way of
// a rename, and in a bucket in one commit.
func (w *workspace) removeJob() error {
	if w.Volume != nil {
		return errors.Join(w.fs.RemoveAll(w.path(jobDir)), w.Volume.Purge(context.Background()))
	}
	if err := w.fs.Rename(w.path(jobDir), w.path(trashDir)); err != nil {
		return err
	}
	return w.emptyTrash()
}

func (w *workspace) emptyTrash() error { return w.fs.RemoveAll(w.path(trashDir)) }
