package bucket

import (
	"context"
	"errors"
	"sync"
	"time"
)

// committer writes the directory to the log, one slot at a time. Callers that wait together share a slot.
type committer struct {
	log             commitLog
	dir             *directory
	instance, token string

	turn chan struct{} // has room for the one caller that is writing

	mu   sync.Mutex
	next *round
	last committed
}

// round is one commit, from when the first caller waits for it.
type round struct {
	whole bool // it must refer to no earlier slot
	done  chan struct{}
	err   error
}

// committed is the newest slot that is known to be this writer's.
type committed struct {
	slot int64
	at   time.Time
	live liveSet // zero while the slot is the writer's fence
}

// join returns the next commit to begin, which will have everything written so far.
func (c *committer) join(whole bool) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &round{done: make(chan struct{})}
	}
	c.next.whole = c.next.whole || whole
	return c.next
}

// finish waits for a round, and writes it unless another caller does. If that fails, it calls fail before the next
// round can begin; fail must end ctx.
func (c *committer) finish(ctx context.Context, r *round, fail func(error) error) error {
	select {
	case <-r.done:
		return r.err
	case c.turn <- struct{}{}:
	}
	defer func() { <-c.turn }()
	c.mu.Lock()
	waiting := c.next == r
	if waiting {
		c.next = nil
	}
	c.mu.Unlock()
	if waiting {
		if err := c.write(ctx, r.whole); err != nil {
			r.err = fail(err)
		}
		close(r.done)
	}
	return r.err
}

func (c *committer) write(ctx context.Context, whole bool) error {
	slot := c.newest().slot + 1
	files, data, live := c.dir.cut(slot, whole)
	err := c.log.append(ctx, record{Slot: slot, Instance: c.instance, Token: c.token, Files: files}, data)
	if errors.Is(err, errSlotTaken) {
		return ErrFenced
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = committed{slot, time.Now(), live}
	return nil
}

func (c *committer) newest() committed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}
