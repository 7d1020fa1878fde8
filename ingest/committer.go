package ingest

import (
	"context"
	"time"
)

// roomPoll is how often a full store is checked for room.
const roomPoll = 20 * time.Millisecond

// committer puts gathered messages into the store, when that has room.
type committer struct {
	*core
	intake    *intake
	storeFull signal // to the puller
}

// stored is the messages that a commit has finished storing.
type stored struct {
	leases []*lease
	bytes  int
}

// commit stores c when there is room, and empties it. If ctx ends first, it stores nothing, and the messages stay leased.
func (cm *committer) commit(ctx context.Context, c *commit) (stored, error) {
	if !cm.awaitRoom(ctx) {
		c.reset()
		return stored{}, nil
	}
	return cm.save(c)
}

func (cm *committer) save(c *commit) (stored, error) {
	defer c.reset()
	if schemas := cm.options.Schemas; schemas != nil {
		if definitions := schemas.Unsaved(); definitions != nil {
			c.input.Metadata = map[string][]byte{schemaMetadata: definitions}
		}
	}
	if err := cm.intake.ingest(&c.input); err != nil {
		return stored{}, err
	}
	cm.progress.read(cm.now(), &c.published, cm.tick())
	cm.progress.finish(len(c.leases))
	if cm.store.Stats().Full() {
		cm.storeFull.send()
	}
	return stored{c.leases, c.bytes}, nil
}

// awaitRoom returns false once ctx has ended.
func (cm *committer) awaitRoom(ctx context.Context) bool {
	// An empty store can make no more room, and one commit at a time needs little.
	for stats := cm.store.Stats(); stats.Full() && stats.Held > 0 && ctx.Err() == nil; stats = cm.store.Stats() {
		cm.storeFull.send()
		sleep(ctx, roomPoll)
	}
	return ctx.Err() == nil
}
