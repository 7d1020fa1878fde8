package window

import (
	"context"
	"slices"
	"strings"
	"time"
)

// compactAll rewrites the tables without what has been deleted.
func (d *database) compactAll(ctx context.Context) error {
	if err := d.flush(ctx); err != nil {
		return err
	}
	d.compactor.forced.Add(1)
	defer d.compactor.forced.Add(-1)
	d.compactor.grant() // once Pebble has been refused a compaction, it asks for no other
	return d.explain(d.Compact(ctx, []byte{0}, []byte{0xff}, false))
}

// renewLogs replaces the write-ahead logs by empty ones. Pebble keeps up to three old logs
// to write over, and each keeps its greatest size and the end of its contents.
func (d *database) renewLogs(ctx context.Context) error {
	const logs = 4
	d.files.renewing.Add(1)
	defer d.files.renewing.Add(-1)
	for range logs {
		if err := d.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// flush writes the memtable to a table, and starts another log.
func (d *database) flush(ctx context.Context) error {
	flushed, err := d.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// purge returns once no file has a value that was deleted before the call. An open iterator keeps its files,
// so purge calls release, which should close those that are idle, while it waits for Pebble to delete them.
func (d *database) purge(ctx context.Context, release func()) error {
	d.files.renewing.Add(1)
	defer d.files.renewing.Add(-1)
	if err := d.compactAll(ctx); err != nil {
		return err
	}
	old, err := d.files.List(d.dir.path)
	for err == nil && len(old) > 0 {
		release()
		if slices.ContainsFunc(old, isLog) {
			err = d.renewLogs(ctx)
		} else {
			time.Sleep(10 * time.Millisecond)
			err = ctx.Err()
		}
		if err == nil {
			old, err = d.leftOver(old)
		}
	}
	if err == nil {
		err = d.sync(ctx, 0)
	}
	if err == nil && d.remote != nil {
		err = d.remote.Purge(ctx)
	}
	return err
}

func isLog(name string) bool   { return strings.HasSuffix(name, ".log") }
func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// leftOver returns those of the named files that still exist, and are logs or tables that are not in use.
func (d *database) leftOver(names []string) ([]string, error) {
	present, err := d.files.List(d.dir.path)
	if err != nil {
		return nil, err
	}
	waiting := map[string]bool{}
	for _, name := range present {
		waiting[name] = isLog(name) || isTable(name)
	}
	levels, err := d.SSTables()
	for _, table := range slices.Concat(levels...) {
		delete(waiting, table.BackingSSTNum.String()+".sst")
	}
	return slices.DeleteFunc(names, func(name string) bool { return !waiting[name] }), err
}
