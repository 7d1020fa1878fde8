package ingest

import "time"

// commit is the mapped messages that go into the store together.
type commit struct {
	input Input
	// The messages whose last events are in it:
	leases    []*lease
	bytes     int
	published publishTimes
}

func (c *commit) reset() {
	c.input.reset()
	*c = commit{input: c.input}
}

// gatherer collects the mappers' chunks, in order, into commits. A commit costs less for each event the larger it is,
// so it ends only at a size, after a tick, or when the messages pause.
type gatherer struct {
	*core
	leases      *leases
	commitBytes int

	// Two commits take turns: one is gathered while the other is stored.
	free, gathered chan *commit
}

func newGatherer(c *core, leases *leases) *gatherer {
	g := &gatherer{core: c, leases: leases, commitBytes: c.store.CommitBytes() / 2, free: make(chan *commit, 2), gathered: make(chan *commit)}
	for range cap(g.free) {
		g.free <- new(commit)
	}
	return g
}

// run sends commits to g.gathered until the jobs end, and then closes that.
func (g *gatherer) run(jobs <-chan *job) {
	const pause = 200 * time.Millisecond
	defer close(g.gathered)
	var (
		j        *job    // whose chunks come next, or nil
		c        *commit // nil until a chunk comes
		deadline time.Time
	)
	timer := time.NewTimer(pause)
	defer timer.Stop()
	send := func() {
		if c != nil {
			g.gathered <- c
			c = nil
		}
	}
	for {
		nextJob, nextChunk := jobs, (<-chan *chunk)(nil)
		if j != nil {
			nextJob, nextChunk = nil, j.chunks
		}
		select {
		case <-timer.C:
			send()
		case j = <-nextJob:
			if j == nil {
				send()
				return
			}
		case ch, more := <-nextChunk:
			if !more {
				j.free()
				j = nil
				continue
			}
			if c == nil {
				c = <-g.free
				deadline = time.Now().Add(max(g.tick(), pause))
			}
			g.add(c, j, ch)
			if left := time.Until(deadline); left <= 0 || g.isFull(c) {
				send()
			} else {
				timer.Reset(min(pause, left))
			}
		}
	}
}

// add copies a job's chunk into the commit, and recycles the chunk.
func (g *gatherer) add(c *commit, j *job, ch *chunk) {
	g.leases.issue(j.lease, ch.spans)
	var previous span
	for _, s := range ch.spans {
		c.input.add(ch.Events[previous.events:s.events], ch.Letters[previous.deadLetters:s.deadLetters], j.lease.receipt(s.message))
		previous = s
	}
	c.input.Skipped += ch.Skipped
	if ch.last {
		c.leases, c.bytes = append(c.leases, j.lease), c.bytes+j.bytes
		c.published.add(g.now(), j.messages)
	}
	chunkPool.Put(ch)
}

func (g *gatherer) isFull(c *commit) bool {
	// So few that a flood of them is written and deleted before the store has moved it to a file.
	const maxDeadLetters = 2000
	// Messages that leave little in the store must still be acked before Pub/Sub stops sending.
	return c.input.Size() >= g.commitBytes || len(c.input.deadLetters) >= maxDeadLetters || c.bytes >= maxUnsyncedBytes/2
}
