package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nestd/ingest/fault"
	"nestd/proto"
	"nestd/window"
)

// lane appends one batch at a time to a stream of its own. Only the first lane of a table watches the time.
// Another is woken when more is due than those at work can take, so a quiet pipeline uses one stream.
type lane struct {
	*destination
	index    int
	wake     chan struct{}
	resting  atomic.Bool
	failures int // in a row
	maxRows  int // in a batch, or 0; rejections lower it

	stream     string
	offset     int64
	generation int64 // of the table, when the stream was made

	batch     *window.Batch
	inherited bool       // it was sealed before this start
	uncertain bool       // an attempt may have committed, or may yet
	ended     fault.Kind // why its stream is of no more use
	unfenced  int        // attempts to finalize that stream

	folder *proto.Folder
	folded *proto.Layout
	buffer []byte
}

// run steps until ctx ends or the store fails.
func (l *lane) run(ctx context.Context) error {
	defer l.dropStream()
	for ctx.Err() == nil {
		worked, err := l.step(ctx)
		switch _, retry := errors.AsType[serviceError](err); {
		case retry:
			if l.failures++; l.failures > 1 {
				l.pipeline.problems.note(ctx, l.activity, err)
			}
			sleep(ctx, fault.Classify(err).Backoff(l.failures))
		case err != nil:
			return err
		case !worked:
			l.rest(ctx)
		}
	}
	return nil
}

func (l *lane) rest(ctx context.Context) {
	l.resting.Store(true)
	defer l.resting.Store(false)
	var tick <-chan time.Time
	if l.index == 0 {
		tick = time.After(l.pipeline.tick())
	}
	select {
	case <-ctx.Done():
	case <-l.wake:
	case <-tick:
	}
}

// buffers hold rows. Sharing them keeps as many as there are appends under way, not lanes.
var buffers sync.Pool

func (l *lane) borrowBuffer() []byte {
	if l.buffer == nil {
		if spare, ok := buffers.Get().(*[]byte); ok {
			l.buffer = *spare
		}
	}
	return slices.Grow(l.buffer[:0], l.batch.Size)
}

func (l *lane) nudge() { signal(l.wake) }

// callForHelp wakes the first lane that rests.
func (l *lane) callForHelp() {
	for _, other := range l.lanes {
		if other.resting.CompareAndSwap(true, false) {
			other.nudge()
			return
		}
	}
}

// needStream makes sure that the lane has a stream of the table as it is now.
func (l *lane) needStream(ctx context.Context) (err error) {
	if l.stream != "" && l.generation == l.destination.generation.Load() {
		return nil
	}
	l.dropStream()
	if err := l.verify(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, l.pipeline.deadline)
	defer cancel()
	l.generation = l.destination.generation.Load()
	if l.stream, err = l.table.NewStream(ctx); err != nil {
		return serviceError{err}
	}
	return nil
}

func (l *lane) dropStream() {
	if l.stream != "" {
		l.table.Release(l.stream)
	}
	l.stream, l.offset = "", 0
}

// finish lets go of the batch. The next one follows it in its stream only if the lane still has that stream.
func (l *lane) finish(o outcome) *window.Batch {
	b := l.batch
	switch {
	case b.Stream != l.stream:
		l.table.Release(b.Stream)
	case o.landed:
		l.offset += int64(len(b.Rows))
	}
	if o.landed || o.rejected != nil { // a new stream alone is no progress
		l.failures = 0
		l.pipeline.problems.clear(l.activity)
	}
	buffers.Put(new(l.buffer))
	l.buffer = nil
	l.batch, l.inherited, l.uncertain, l.ended, l.unfenced = nil, false, false, "", 0
	return b
}
