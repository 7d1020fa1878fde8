package subscription

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/errgroup"

	"nestd/ingest"
	"nestd/ingest/fault"
)

// handler takes a delivery, and must call its Release. It returns false if it stopped waiting for room when ctx ended;
// the messages are then given back.
type handler func(ctx context.Context, d *ingest.Delivery) bool

// pull is the streams that deliver a subscription's messages to one handler, as many as the load needs.
type pull struct {
	client *client
	handle handler
	group  *errgroup.Group

	streams atomic.Int64 // open now
	bytes   atomic.Int64 // delivered in this period
	blocked atomic.Int64 // nanoseconds that streams have waited for the handler in this period

	unwanted idQueue // messages that came after the pull had stopped
}

// period is how often a pull sends receipts, as Google's client does, and reviews its number of streams.
const period = 100 * time.Millisecond

// receive pulls until ctx ends, or until something fails that a new stream does not cure.
func (c *client) receive(ctx context.Context, handle handler) error {
	group, streaming := errgroup.WithContext(ctx)
	p := &pull{client: c, handle: handle, group: group}
	parting, stopParting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopParting()
	var calls sync.WaitGroup
	calls.Go(func() {
		for gax.Sleep(streaming, period) == nil {
			c.sendReceipts(parting, c.receipts.endPeriod())
		}
	})

	p.open(streaming, false)
	for gax.Sleep(streaming, period) == nil {
		for range p.streamsToAdd() {
			p.open(streaming, true)
		}
	}
	err := group.Wait()

	// Every receipt is settled before the handler's owner can give a message back, or it would renew that lease.
	go c.limitParting(parting.Done(), stopParting)
	calls.Go(func() { c.sendReceipts(parting, append(c.receipts.endPeriod(), c.receipts.endPeriod()...)) })
	_ = c.extend(parting, p.unwanted.take(), 0) // if it fails, they return when their leases end
	calls.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return c.explain(err)
}

// sendReceipts starts the leases of the messages that were delivered. Without a receipt, Pub/Sub keeps a message
// from every subscriber for about ten minutes after a crash. That is also the only cost of a failure here.
// It gives up long before the first renewal is due, because a receipt that came after that would shorten the lease.
func (c *client) sendReceipts(ctx context.Context, ackIDs []string) {
	ctx, cancel := context.WithTimeout(ctx, ingest.Lease/6)
	defer cancel()
	_ = c.extend(ctx, ackIDs, ingest.Lease)
}

// streamsToAdd doubles the streams if they, and not nestd, limited the last period.
func (p *pull) streamsToAdd() int64 {
	const busy = 3_000_000 // bytes a second; Pub/Sub gives a stream at most 10 MB/s
	open, bytes, blocked := p.streams.Load(), p.bytes.Swap(0), p.blocked.Swap(0)
	saturated := bytes >= open*busy*int64(period)/int64(time.Second) && blocked < open*int64(period)/10
	mayBeCapped := bytes == 0 && open < p.streamsForHeld()
	most := int64(0)
	if mayBeCapped {
		most = int64(p.client.MaxStreams)
	} else if saturated {
		most = int64(p.client.MaxStreams / p.client.demand.askForStreams(p.client.name, time.Now()))
	}
	return max(min(open, most-open), 0)
}

// streamsForHeld is the number of streams that the unacked messages call for. Pub/Sub may stop delivering
// on a stream that has many outstanding. It publishes no figure, and advises more streams.
func (p *pull) streamsForHeld() int64 {
	const perStream = 1000
	if p.client.holding.Load() == nil {
		return 1
	}
	return 1 + p.client.unacked.Load()/perStream
}

// open starts a stream. The first lasts as long as the pull; an extra one ends when it is idle and not needed.
func (p *pull) open(ctx context.Context, extra bool) {
	p.streams.Add(1)
	p.group.Go(func() error {
		defer p.streams.Add(-1)
		if extra {
			return p.runExtra(ctx)
		}
		return p.runFirst(ctx)
	})
}

// runFirst opens the stream again when it ends or goes silent, as streams do, unless it failed at once.
func (p *pull) runFirst(ctx context.Context) error {
	const worked = 5 * time.Second
	for ctx.Err() == nil {
		began, s := time.Now(), &stream{client: p.client, deliver: p.deliver}
		err := s.run(ctx)
		if fault.Classify(err) != fault.Transient || !s.answered && !errors.Is(err, errSilent) && time.Since(began) < worked {
			return err
		}
		_ = gax.Sleep(ctx, 20*time.Millisecond) // the loop checks ctx
	}
	return nil
}

// runExtra leaves lasting failures to the first stream, which meets them too.
func (p *pull) runExtra(ctx context.Context) error {
	s := &stream{client: p.client, deliver: p.deliver, surplus: func() bool { return p.streams.Load() > p.streamsForHeld() }}
	err := s.run(ctx)
	if _, unsuited := errors.AsType[fault.Mismatch](err); unsuited {
		return err
	}
	if !s.answered {
		_ = gax.Sleep(ctx, 10*time.Second) // it still counts as open, so a refused stream is not retried at once
	}
	return nil
}

// deliver hands a response's messages to the handler, or keeps them to be given back if ctx has ended.
func (p *pull) deliver(ctx context.Context, r *response) {
	p.client.unacked.Add(int64(len(r.AckIDs)))
	p.bytes.Add(int64(r.size))
	if ctx.Err() != nil {
		r.Release()
		p.unwanted.add(r.AckIDs)
		return
	}
	began, ackIDs := time.Now(), r.AckIDs
	awaitRoom := p.client.demand.track(&r.Delivery)
	if p.handle(ctx, &r.Delivery) {
		p.client.receipts.add(ackIDs)
		awaitRoom(ctx)
	} else {
		p.unwanted.add(ackIDs)
	}
	p.blocked.Add(int64(time.Since(began)))
}

// idQueue collects ack ids from several streams.
type idQueue struct {
	mu      sync.Mutex
	batches [][]string
}

func (q *idQueue) add(ackIDs []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batches = append(q.batches, ackIDs)
}

func (q *idQueue) take() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := slices.Concat(q.batches...)
	q.batches = nil
	return all
}
