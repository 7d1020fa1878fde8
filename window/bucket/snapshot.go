package bucket

import (
	"context"
	"math"

	"golang.org/x/sync/errgroup"
)

// parallelReads bounds the reads that loading a snapshot, or warming the cache, has under way.
const parallelReads = 32

// Snapshot is the state as of one slot of the log.
type Snapshot struct {
	// Slot is 0 if the prefix has no state.
	Slot int64
	// Instance wrote the slot.
	Instance string

	entries  map[string]fileEntry
	contents map[string][][]byte // of the files that are not tables
}

// loadSnapshot reads the state as of a slot. It reads no table, but checks that each is there.
func loadSnapshot(ctx context.Context, log commitLog, slot int64) (*Snapshot, error) {
	s := &Snapshot{Slot: slot}
	for ; slot > 0; slot-- {
		r, err := log.read(ctx, slot)
		if err != nil {
			return nil, err
		}
		if slot == s.Slot {
			s.Instance = r.Instance
		}
		if !r.Fence {
			s.entries = r.Files
			break
		}
	}
	if err := s.checkTables(ctx, log); err != nil {
		return nil, err
	}
	return s, s.readContents(ctx, log)
}

func (s *Snapshot) checkTables(ctx context.Context, log commitLog) error {
	objects, err := log.list(ctx, tablePrefix, "")
	if err != nil {
		return err
	}
	sizes := map[tableID]int64{}
	for _, o := range objects {
		if id, ok := parseTableID(o.Name); ok {
			sizes[id] = o.Size
		}
	}
	if s.Slot == 0 && len(sizes) > 0 {
		return log.damaged(logPrefix, "is missing")
	}
	for _, e := range s.entries {
		size, found := sizes[e.Table]
		switch {
		case e.Table == tableID{}:
		case !found:
			return log.damaged(e.Table.name(), "is missing")
		case size != e.Size:
			return log.damaged(e.Table.name(), "has the wrong size")
		}
	}
	return nil
}

// readContents makes one read of each log object that has extents.
func (s *Snapshot) readContents(ctx context.Context, log commitLog) error {
	type section struct {
		start, end int64
		data       []byte
	}
	sections := map[int64]*section{}
	for _, e := range s.entries {
		for _, x := range e.Extents {
			if sections[x.Slot] == nil {
				sections[x.Slot] = &section{start: math.MaxInt64}
			}
			part := sections[x.Slot]
			part.start, part.end = min(part.start, x.Offset), max(part.end, x.Offset+x.Size)
		}
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for slot, part := range sections {
		reads.Go(func() (err error) {
			part.data, err = log.getExactly(ctx, slotName(slot), part.start, part.end-part.start)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	s.contents = map[string][][]byte{}
	for name, e := range s.entries {
		for _, x := range e.Extents {
			part := sections[x.Slot]
			data := part.data[x.Offset-part.start:][:x.Size:x.Size]
			if Checksum(data) != x.CRC {
				return log.damaged(slotName(x.Slot), "does not match its checksum")
			}
			s.contents[name] = append(s.contents[name], data)
		}
	}
	return nil
}
