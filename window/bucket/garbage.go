package bucket

import "context"

// liveSet is every object that a committed slot, or any slot after it, can refer to. That holds whoever writes the
// later slots, so a writer that has been displaced without knowing it may still delete what is outside the set.
type liveSet struct {
	firstSlot int64
	tables    map[tableID]bool // those still being written too
	nextTable tableID          // this one and all later ones are live
}

func (l liveSet) hasTable(id tableID) bool { return l.tables[id] || id.compare(l.nextTable) >= 0 }

// hasLost reports whether an object that an earlier set had is outside this one.
func (l liveSet) hasLost(earlier liveSet) bool {
	made := int64(0)
	for id := range l.tables {
		if !earlier.tables[id] {
			made++
		}
	}
	kept := int64(len(l.tables)) - made
	return l.firstSlot > earlier.firstSlot || kept < int64(len(earlier.tables)) || made < l.nextTable.Number-earlier.nextTable.Number
}

// collectGarbage deletes the objects outside a set. It lists them, so it also finds what a dead writer left
// unfinished and what a request that arrived late brought back.
func collectGarbage(ctx context.Context, log commitLog, live liveSet) error {
	slots, err := log.list(ctx, logPrefix, "")
	if err != nil {
		return err
	}
	var dead []string
	for _, o := range slots {
		if slot, ok := parseSlot(o.Name); ok && slot < live.firstSlot {
			dead = append(dead, o.Name)
		}
	}
	if len(dead) > 0 {
		if err := log.raiseBoundary(ctx, live.firstSlot-1); err != nil {
			return err
		}
	}
	tables, err := log.list(ctx, tablePrefix, "")
	if err != nil {
		return err
	}
	for _, o := range tables {
		if id, ok := parseTableID(o.Name); ok && !live.hasTable(id) {
			dead = append(dead, o.Name)
		}
	}
	for _, name := range dead {
		if err := log.delete(ctx, name, 0); err != nil {
			return err
		}
	}
	return nil
}
