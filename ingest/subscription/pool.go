package subscription

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"nestd/ingest"
	"nestd/internal/gcp"
	"nestd/proto/spec"
)

// Pool is a process's subscriptions. Pipelines that name the same one share its pull.
type Pool struct {
	Endpoints gcp.Endpoints
	Options   Options

	demand demand
	hurry  latch

	mu     sync.Mutex
	groups map[string]*group // by subscription
}

// Join gives a pipeline its view of a subscription, and connects lazily. holding is nil unless it has state: none.
// The pipeline stays a member until Retain removes it, so it misses no message while it is closed and opened again.
func (p *Pool) Join(ctx context.Context, pipeline, subscription string, holding *Holding) (*Member, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[subscription] == nil {
		c, err := newClient(ctx, p.Endpoints, subscription, p.Options, &p.demand, p.hurry.channel())
		if err != nil {
			return nil, err
		}
		if p.groups == nil {
			p.groups = map[string]*group{}
		}
		p.groups[subscription] = &group{client: c}
	}
	return p.groups[subscription].join(pipeline, holding)
}

// Retain removes every member that is not among a config's pipelines, and closes the subscriptions left without any.
// Those members must have stopped receiving.
func (p *Pool) Retain(pipelines []*spec.Pipeline) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	for name, g := range p.groups {
		left := g.retain(func(m *Member) bool {
			return slices.ContainsFunc(pipelines, func(p *spec.Pipeline) bool { return p.Name == m.pipeline && p.Subscription == name })
		})
		if left == 0 {
			delete(p.groups, name)
			err = errors.Join(err, g.client.api.Close())
		}
	}
	return err
}

// Hurry says that the process is stopping. Pulls then end within seconds, even if that leaves messages in flight.
func (p *Pool) Hurry() { p.hurry.set() }

// latch is a channel that is closed once. Its zero value is open.
type latch struct {
	made, closed sync.Once
	c            chan struct{}
}

func (l *latch) channel() chan struct{} {
	l.made.Do(func() { l.c = make(chan struct{}) })
	return l.c
}

func (l *latch) set() { l.closed.Do(func() { close(l.channel()) }) }

// Close closes every connection.
func (p *Pool) Close() error { return p.Retain(nil) }

// Member is one pipeline's view of a subscription. It implements ingest.Subscription.
type Member struct {
	group    *group
	pipeline string
	bit      memberSet

	// The group's lock guards these.
	holding  *Holding
	receiver *receiver // nil unless Receive is running
}

// receiver is a call of Receive.
type receiver struct {
	deliveries chan<- *ingest.Delivery
	failed     chan error // has room for one
}

// Check returns an error if the subscription cannot be used.
func (m *Member) Check(ctx context.Context) error { return m.group.client.check(ctx) }

// Receive sends deliveries until ctx ends or the pull fails. None come unless every member is receiving.
func (m *Member) Receive(ctx context.Context, deliveries chan<- *ingest.Delivery) error {
	r := &receiver{deliveries, make(chan error, 1)}
	m.group.setReceiver(m, r)
	defer m.group.setReceiver(m, nil)
	select {
	case <-ctx.Done():
		return nil
	case err := <-r.failed:
		return err
	}
}

// Waiting returns an error that names the other member for which the pull is waiting, if there is one.
func (m *Member) Waiting() error { return m.group.waitingFor(m) }

// Ack tells Pub/Sub of the messages that every member has now acked.
func (m *Member) Ack(ctx context.Context, ackIDs []string) error {
	return m.group.client.ack(ctx, m.group.claims.ack(m.bit, ackIDs))
}

// Extend makes leases last at least this long from now. Zero gives the messages back, and every member gets them again.
func (m *Member) Extend(ctx context.Context, ackIDs []string, lease time.Duration) error {
	claims, c := &m.group.claims, m.group.client
	if lease == 0 {
		return c.extend(ctx, claims.giveBack(ackIDs), 0)
	}
	end := time.Now().Add(lease)
	ackIDs = claims.endingBefore(end, ackIDs)
	err := c.extend(ctx, ackIDs, lease)
	if err == nil {
		claims.extended(end, ackIDs)
	}
	return err
}
