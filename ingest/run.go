package ingest

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
)

// How the ten seconds after SIGTERM are spent.
const (
	commitUntil = 3 * time.Second // storing the messages that have been pulled
	writeUntil  = 7 * time.Second // under AckWhenWritten: writing what is held
	lastAcks    = time.Second     // after that, acking the last batches
	ackUntil    = writeUntil + lastAcks
	giveBackFor = 1500 * time.Millisecond // last, giving back the messages that are not acked
)

var errStopped = errors.New("the pipeline has stopped")

// stages are the contexts of one Run. They end one after the other when it is told to stop, and all at once when it fails.
type stages struct {
	pulling, committing, writing, acking context.Context

	alive       context.Context
	end         context.CancelCauseFunc
	stopWriting context.CancelFunc
}

func newStages(stop context.Context) *stages {
	s := &stages{}
	s.alive, s.end = context.WithCancelCause(context.WithoutCancel(stop))
	stage := func(lasts time.Duration) (context.Context, context.CancelFunc) {
		ctx, cancel := context.WithCancel(s.alive)
		unregister := context.AfterFunc(stop, func() { time.AfterFunc(lasts, cancel) })
		context.AfterFunc(ctx, func() { unregister() })
		return ctx, cancel
	}
	s.pulling, _ = stage(0)
	s.committing, _ = stage(commitUntil)
	s.writing, s.stopWriting = stage(writeUntil)
	s.acking, _ = stage(ackUntil)
	return s
}

// check ends the run if err is not nil.
func (s *stages) check(err error) {
	if err != nil {
		s.end(err)
	}
}

// Run moves events until ctx ends, and returns within ten seconds of that. It may be called once. It returns an error
// only if the store fails, if a sink's failure is Permanent, or under Options.Strict. Other failures are Problems in Status.
func (p *Pipeline) Run(ctx context.Context) error {
	defer p.endLife()
	stages := newStages(ctx)
	defer stages.end(nil)
	var background, acks, firstTries sync.WaitGroup
	start := func(task func(context.Context) error) { background.Go(func() { stages.check(task(stages.writing)) }) }
	for _, pool := range p.pools() {
		firstTries.Add(1)
		tried := sync.OnceFunc(firstTries.Done)
		background.Go(func() {
			defer tried()
			stages.check(pool.destination.keep(stages.writing, tried))
		})
		start(pool.run)
	}
	house := housekeeper{p.core, p.Status}
	start(house.age)
	start(house.reclaim)

	if p.source != nil {
		// A table that does not suit the config should be found before events are stored under that config.
		patience, ready := context.WithTimeout(stages.pulling, 5*time.Second)
		background.Go(func() { firstTries.Wait(); ready() })
		background.Go(func() { p.source.leases.keep(stages.writing) })
		<-patience.Done()
		if stages.alive.Err() == nil {
			p.source.run(stages, &acks)
		}
	}
	<-stages.pulling.Done()

	if p.options.Ack == AckWhenWritten {
		_ = p.Flush(stages.writing) // what is left is given back
	}
	stages.stopWriting()
	background.Wait()
	acks.Wait()
	if p.source != nil {
		p.giveBack(ctx)
	}
	return context.Cause(stages.alive)
}

// giveBack returns the messages that were pulled and not acked to the subscription.
func (p *Pipeline) giveBack(stop context.Context) {
	ackIDs := p.source.leases.unacked()
	if len(ackIDs) == 0 {
		return
	}
	p.log.Warn("giving back the messages that could not be finished in time", zap.Int("messages", len(ackIDs)))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stop), giveBackFor)
	defer cancel()
	p.problems.record(ctx, "giving back messages", p.options.Subscription.Extend(ctx, ackIDs, 0))
}
