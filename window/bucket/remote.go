package bucket

import (
	"context"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"nestd/window"
)

// Remote returns the volume's files, for window.Options. Each store takes a folder at the top.
func (v *Volume) Remote() window.Remote { return remote{v.fs, v} }

// remote is a volume as a store sees it.
type remote struct {
	*fileSystem
	volume *Volume
}

func (r remote) Commit(ctx context.Context, patience time.Duration) error {
	return r.volume.Commit(ctx, patience)
}

func (r remote) Purge(ctx context.Context) error { return r.volume.Purge(ctx) }

// Tune suits Pebble to a bucket, where every call is slow and billed.
func (r remote) Tune(o *pebble.Options) {
	o.Cleaner = deleteLogs{}
	o.DisableAutomaticCompactions, o.DisableTableStats = r.volume.preview, r.volume.preview
	o.MaxManifestFileSize = 64 << 10 // it is held in memory

	// A flush makes one table, whose index fits in the smallest read.
	o.FlushSplitBytes = math.MaxInt32
	for i := range o.Levels {
		o.Levels[i].BlockSize = 32 << 10
		o.TargetFileSizes[i] = int64(o.MemTableSize) * 5 / 4
	}

	if o.EventListener == nil {
		o.EventListener = &pebble.EventListener{}
	}
	o.EventListener.BackgroundError = func(err error) {
		if r.volume.Err() == nil { // afterwards every read fails, and the volume's owner knows why
			o.Logger.Errorf("background error: %s", err)
		}
	}
}

// deleteLogs makes Pebble delete a log that it has finished with, where it would keep it to write over. Pebble keeps
// none if its cleaner is an archiving one, so this has that type's methods, but the deleting cleaner's win.
type deleteLogs struct {
	pebble.DeleteCleaner
	archiving
}

type archiving struct{ pebble.ArchiveCleaner }
