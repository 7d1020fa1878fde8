package window

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Remote is a file system whose writes are durable only after Commit.
type Remote interface {
	vfs.FS
	// Commit makes all writes so far durable. It may first wait up to patience, or until ctx ends, to share the work.
	Commit(ctx context.Context, patience time.Duration) error
	// Purge commits, and returns once no byte of a removed file is stored any longer.
	Purge(ctx context.Context) error
	// Tune changes Pebble's options just before it opens.
	Tune(*pebble.Options)
}
