package window

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Totals account for every event since the store was made: Received is the sum of the five after it.
type Totals struct {
	Received   int64 `json:"received"`
	Written    int64 `json:"written"`
	Duplicates int64 `json:"duplicates"`
	Skipped    int64 `json:"skipped"` // erased events too
	Dead       int64 `json:"dead"`
	Held       int64 `json:"held"` // dead letters not yet written too
	Rows       int64 `json:"rows"`
}

// ledger is the counters that are saved with every commit. It is a stored format.
type ledger struct {
	Totals
	Format     int                `json:"format"` // 0 in format 1
	HeldBytes  int64              `json:"held_bytes"`
	Seq        uint64             `json:"seq"`
	Running    time.Duration      `json:"running"`
	Partitions [2]partitionLedger `json:"shelves"` // the name that format 1 gave them
}

// partitionLedger is one partition's part of the ledger.
type partitionLedger struct {
	Keys      int64   `json:"keys"` // the entries that carry an entity's key
	Latest    int64   `json:"latest_arrival"`
	Written   int64   `json:"written"` // the latest Row.Written
	MaxBytes  int     `json:"max_bytes"`
	MaxEvents int     `json:"max_events"`
	Epochs    []epoch `json:"epochs"`
	NextEpoch uint32  `json:"next_epoch"`
}

// tx is the writes of one commit. Its methods only append to memory, so they cannot fail.
type tx struct {
	batch   *pebble.Batch
	ledger  *ledger
	scratch []byte // for building one value at a time
}

func (tx *tx) set(key, value []byte)        { _ = tx.batch.Set(key, value, nil) }
func (tx *tx) delete(key []byte)            { _ = tx.batch.Delete(key, nil) }
func (tx *tx) deleteRange(from, end []byte) { _ = tx.batch.DeleteRange(from, end, nil) }

func (tx *tx) nextSeq() uint64 {
	tx.ledger.Seq++
	return tx.ledger.Seq
}

func (tx *tx) setMetadata(metadata map[string][]byte) {
	for name, value := range metadata {
		tx.set(metadataKey(name), value)
	}
}

// committer applies changes to the database one at a time, each atomically.
// Its mutex is the commit lock, which also guards the ledger and the partitions' memory.
type committer struct {
	db    *database
	after func(bytes int) // runs after each commit, under the lock

	mu      sync.Mutex
	ledger  ledger
	tx      tx
	changed chan struct{} // closed at the next commit; nil while nobody waits
}

func newCommitter(db *database, after func(bytes int)) *committer {
	c := &committer{db: db, after: after}
	c.tx = tx{batch: db.NewBatch(pebble.WithMaxRetainedSizeBytes(int(db.memTable * 2 / 3))), ledger: &c.ledger}
	return c
}

// run commits what write adds to the transaction: all of it reaches the disk or none, by the next Sync at the latest.
// After an error, memory may be ahead of the disk, so the store takes no more changes.
func (c *committer) run(write func(*tx)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
	if err := c.db.broken(); err != nil {
		return err
	}
	defer c.tx.batch.Reset()
	write(&c.tx)
	saved, _ := json.Marshal(&c.ledger) // numbers cannot fail
	c.tx.set([]byte{ledgerKey}, saved)
	size := c.tx.batch.Len()
	if err := c.tx.batch.Commit(pebble.NoSync); err != nil {
		return c.db.fail(fmt.Errorf("updating the state: %w", err))
	}
	c.after(size)
	return nil
}

// locked runs a function under the commit lock.
func (c *committer) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// await returns once done is true. It calls done under the commit lock, now and after each commit.
func (c *committer) await(ctx context.Context, done func() bool) error {
	for {
		var changed chan struct{}
		c.locked(func() {
			if done() {
				return
			}
			if c.changed == nil {
				c.changed = make(chan struct{})
			}
			changed = c.changed
		})
		if err := c.db.broken(); err != nil || changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
