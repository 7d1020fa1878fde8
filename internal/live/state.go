package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"nestd/proto/spec"
	"nestd/window"
	"nestd/window/bucket"
)

// State checks the place of the state. It opens no store, since a daemon may be using it.
func (c Checker) State(ctx context.Context) {
	dir := c.Config.State
	if c.Config.Stateless() {
		c.ok("state: none needs no disk")
		return
	}
	if bucket.IsURL(dir) {
		c.bucket(ctx)
		return
	}
	nearest := dir // the daemon creates what is missing below it
	for _, err := os.Stat(nearest); errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest); _, err = os.Stat(nearest) {
		nearest = filepath.Dir(nearest)
	}
	if !c.writable(nearest) {
		return
	}
	if nearest == dir {
		c.ok(dir + " can be written")
	} else {
		c.warn(dir+" does not exist; nestd will create it in "+nearest, "if it should be on a disk of its own, mount that first")
	}
	c.stores(dir)
	c.space(nearest)
}

func (c Checker) writable(dir string) bool {
	probe, err := os.CreateTemp(dir, ".nestd-check-")
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	if err != nil {
		c.fail(fmt.Sprintf("cannot write in %s: %v", dir, err), "give it to the user that runs nestd, or set state to a directory that this user may write")
	}
	return err == nil
}

func (c Checker) stores(dir string) {
	entries, _ := os.ReadDir(dir) // it may not exist yet
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if window.IsStore(path) {
			c.strayStore(entry.Name(), "stop nestd, run `nestd drain` with --pipeline "+entry.Name()+", then delete "+path)
		}
	}
}

// strayStore warns of a store whose pipeline is not in the config.
func (c Checker) strayStore(name, fix string) {
	if !slices.ContainsFunc(c.Config.Pipelines, func(p *spec.Pipeline) bool { return p.Name == name }) {
		c.warn("it has the state of a pipeline "+name+" that the config lacks; nestd will not start if that holds events", fix)
	}
}

func (c Checker) space(dir string) {
	const least = 256 << 20
	usage, err := vfs.Default.GetDiskUsage(dir)
	if c.failed(err) {
		return
	}
	var budgets uint64
	for _, p := range c.Config.Pipelines {
		budgets += uint64(p.Budget)
	}
	free := fmt.Sprintf("its disk has %s free of %s", humanize.IBytes(usage.AvailBytes), humanize.IBytes(usage.TotalBytes))
	switch {
	case usage.AvailBytes < least:
		c.warn(free+", so nestd may stop pulling", "free some space, or grow the disk")
	case budgets > usage.TotalBytes:
		c.warn(free+", and the pipelines' budgets come to "+humanize.IBytes(budgets), "lower budget, or grow the disk")
	default:
		c.ok(free)
	}
}
