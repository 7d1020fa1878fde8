package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	logPrefix    = "log/"
	boundaryName = "boundary"
)

func slotName(slot int64) string { return fmt.Sprintf("%s%016d", logPrefix, slot) }

func parseSlot(name string) (slot int64, ok bool) {
	slot, err := strconv.ParseInt(strings.TrimPrefix(name, logPrefix), 10, 64)
	return slot, err == nil && name == slotName(slot)
}

// commitLog is the numbered objects that order all changes to the state. Its slots count from 1.
//
// A slot is created only if it is absent, and only after the one before it, so each has one winner. But old slots
// are deleted, and a writer that was frozen meanwhile could create one again. So the boundary object holds a number
// that is raised past a slot before the slot is deleted, and a create counts only if the boundary, read afterwards,
// is below it.
type commitLog struct{ client }

// errSlotTaken says that a slot has another writer's object, or had one.
var errSlotTaken = errors.New("the slot is taken")

// append writes a record to its slot.
func (l commitLog) append(ctx context.Context, r record, data [][]byte) error {
	err := l.put(ctx, slotName(r.Slot), 0, r.encode(data)...)
	if errors.Is(err, ErrConflict) {
		err = l.checkOwn(ctx, r)
	}
	if err != nil {
		return err
	}
	return l.checkBoundary(ctx, r.Slot)
}

// checkOwn succeeds if the object in the record's slot came from an earlier attempt to write that record.
func (l commitLog) checkOwn(ctx context.Context, r record) error {
	found, err := l.read(ctx, r.Slot)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil || found.Token != r.Token { // one that is deleted or unreadable is another writer's too
		return errSlotTaken
	}
	return nil
}

func (l commitLog) checkBoundary(ctx context.Context, slot int64) error {
	boundary, generation, err := l.boundary(ctx)
	switch {
	case err != nil:
		return err
	case generation == 0:
		return l.damaged(boundaryName, "has been deleted")
	case slot <= boundary:
		return errSlotTaken
	}
	return nil
}

// boundary gives the highest slot that may have been deleted. Its generation is 0 if there is no such object.
func (l commitLog) boundary(ctx context.Context) (slot, generation int64, _ error) {
	const longest = 32
	text, generation, err := l.get(ctx, boundaryName, 0, longest)
	if errors.Is(err, ErrNotFound) {
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	slot, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || slot < 0 {
		return 0, 0, l.damaged(boundaryName, "is not a number")
	}
	return slot, generation, nil
}

// raiseBoundary makes the boundary exist and be at least slot. It never lowers it.
func (l commitLog) raiseBoundary(ctx context.Context, slot int64) error {
	for {
		current, generation, err := l.boundary(ctx)
		if err != nil || generation != 0 && current >= slot {
			return err
		}
		err = l.put(ctx, boundaryName, generation, fmt.Appendln(nil, slot))
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// ensureBoundary creates the boundary if there is none, just below the newest slot. So a writer that later finds
// none knows that objects are being deleted under it.
func (l commitLog) ensureBoundary(ctx context.Context, head int64) error {
	_, generation, err := l.boundary(ctx)
	if err != nil || generation != 0 {
		return err
	}
	return l.raiseBoundary(ctx, max(head-1, 0))
}

// head gives the newest slot, or 0 if there is none.
func (l commitLog) head(ctx context.Context) (slot int64, _ error) {
	boundary, _, err := l.boundary(ctx)
	if err != nil {
		return 0, err
	}
	objects, err := l.list(ctx, logPrefix, slotName(boundary+1))
	if err != nil {
		return 0, err
	}
	for _, o := range objects {
		if n, ok := parseSlot(o.Name); ok {
			slot = n
		}
	}
	if slot == 0 && boundary > 0 {
		return 0, l.damaged(slotName(boundary+1), "is missing")
	}
	return slot, nil
}

func (l commitLog) read(ctx context.Context, slot int64) (r record, _ error) {
	name := slotName(slot)
	start, err := l.getExactly(ctx, name, 0, headerSize)
	if err != nil {
		return r, err
	}
	h, ok := decodeHeader(start)
	if !ok {
		return r, l.damaged(name, "is not a log object")
	}
	if h.Format > format {
		return r, fmt.Errorf("the state in %s has layout %d, and this nestd reads up to %d; run the newer nestd, "+
			"or empty the state with the newer nestd's drain command and then delete its objects", l.url, h.Format, format)
	}
	text, err := l.getExactly(ctx, name, h.RecordOffset, h.RecordSize)
	if err != nil {
		return r, err
	}
	if Checksum(text) != h.RecordCRC || json.Unmarshal(text, &r) != nil || r.Slot != slot {
		return r, l.damaged(name, "does not match its checksum or its name")
	}
	return r, nil
}

// explain turns damage that was found in the state as of a slot into ErrFenced if the log has grown since:
// a later writer deletes objects that earlier slots refer to.
func (l commitLog) explain(ctx context.Context, slot int64, token string, err error) error {
	if _, damage := errors.AsType[*DamagedError](err); !damage {
		return err
	}
	head, headErr := l.head(ctx)
	if headErr != nil || head <= slot {
		return err
	}
	if newest, readErr := l.read(ctx, head); readErr == nil && newest.Token == token {
		return err
	}
	return ErrFenced
}
