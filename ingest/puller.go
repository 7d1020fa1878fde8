package ingest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"nestd/ingest/fault"
)

// puller receives deliveries whenever the store has room, through any failure of Pub/Sub, and submits them for mapping.
type puller struct {
	*core
	mappers   *mapperPool
	storeFull signal // from the committer, when it has to wait for room

	paused    atomic.Bool // for want of room
	receiving atomic.Bool // the subscription was seen to work, and has not kept failing since
}

const (
	pullActivity = "reading the subscription"
	// reportAfter is how long pulling may wait before that is a problem.
	reportAfter = 5 * time.Second
)

// run returns when ctx ends, or under Options.Strict with the failure of a subscription that has never worked.
func (p *puller) run(ctx context.Context) error {
	proven := !p.options.Strict
	var retrier fault.Retrier
	for p.awaitRoom(ctx) {
		began := time.Now()
		err := p.session(ctx)
		proven = proven || p.receiving.Load()
		if err == nil || time.Since(began) > time.Minute {
			retrier.Reset()
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		if !proven && fault.Classify(err).Stops(retrier.Failures()+1) {
			return err
		}
		if retrier.Failures() > 0 {
			p.receiving.Store(false)
			p.problems.record(ctx, pullActivity, err)
		}
		retrier.Wait(ctx, err)
	}
	return nil
}

// session receives until ctx ends, the store is full or the subscription fails.
func (p *puller) session(ctx context.Context) error {
	if err := p.check(ctx); err != nil {
		return err
	}
	receiving, end := context.WithCancel(ctx)
	defer end()
	deliveries := make(chan *Delivery)
	var helpers sync.WaitGroup
	var err error
	helpers.Go(func() {
		defer close(deliveries)
		err = p.options.Subscription.Receive(receiving, deliveries)
	})
	helpers.Go(func() {
		defer end()
		p.watch(receiving)
	})
	var unwanted []string
	for d := range deliveries {
		p.markWorking()
		unwanted = append(unwanted, p.mappers.submit(receiving, d)...)
	}
	end()
	helpers.Wait()
	p.giveBack(ctx, unwanted)
	return err
}

func (p *puller) markWorking() {
	p.receiving.Store(true)
	p.problems.clear(pullActivity)
}

func (p *puller) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.options.Deadline)
	defer cancel()
	return p.options.Subscription.Check(ctx)
}

// giveBack can fail without harm: the messages then return when their leases end.
func (p *puller) giveBack(ctx context.Context, ackIDs []string) {
	if len(ackIDs) > 0 {
		ctx, cancel := outlive(ctx, commitUntil)
		defer cancel()
		_ = p.options.Subscription.Extend(ctx, ackIDs, 0)
	}
}

// watch follows a session until ctx ends or the committer finds the store full. Silence counts as an empty subscription
// only while a message could come.
func (p *puller) watch(ctx context.Context) {
	const settled = 2 * time.Second // a stream that is refused ends sooner
	defer p.progress.stopListening()
	ready, waiting := time.Now(), time.Now() // since when the subscription has been either, without a break
	for {
		if err := p.options.Subscription.Waiting(); err != nil {
			p.progress.stopListening()
			ready = time.Now()
			if time.Since(waiting) > reportAfter {
				p.receiving.Store(false)
				p.problems.record(ctx, pullActivity, err)
			}
		} else {
			p.progress.listen(p.now())
			waiting = time.Now()
			if time.Since(ready) >= settled {
				p.markWorking()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(p.tick(), settled/4)):
		case <-p.storeFull:
			if p.store.Stats().Full() { // else the signal is an old one
				return
			}
		}
	}
}

var errNoRoom = errors.New("paused, because the state has reached its budget or its disk is nearly full; " +
	"it goes on by itself once rows are written or space is freed")

// awaitRoom waits until the store can take more. It returns false once ctx has ended.
func (p *puller) awaitRoom(ctx context.Context) bool {
	const activity = "pulling messages"
	defer p.paused.Store(false)
	defer p.problems.clear(activity)
	for began := time.Now(); ctx.Err() == nil && p.store.Stats().Full(); sleep(ctx, roomPoll) {
		p.paused.Store(true)
		if time.Since(began) > reportAfter {
			p.problems.record(ctx, activity, errNoRoom)
		}
	}
	return ctx.Err() == nil
}
