package subscription

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"nestd/ingest"
)

// maxMembers is the width of a memberSet.
const maxMembers = 64

// group runs one subscription's pull for as long as all of its members are receiving, and copies each delivery to all.
type group struct {
	client *client
	claims claims
	absent atomic.Pointer[[]*Member] // the members that are not receiving

	mu       sync.Mutex
	members  []*Member
	stopPull func() // nil unless a pull has been started; it waits for the pull's end
}

func (g *group) join(pipeline string, holding *Holding) (*Member, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var taken memberSet
	for _, m := range g.members {
		if m.pipeline == pipeline {
			g.change(func() { m.holding = holding })
			return m, nil
		}
		taken |= m.bit
	}
	if len(g.members) == maxMembers {
		return nil, fmt.Errorf("more than %d pipelines share subscription %s; create a second one on its topic", maxMembers, g.client.name)
	}
	lowestFree := ^taken & (taken + 1)
	m := &Member{group: g, pipeline: pipeline, bit: lowestFree, holding: holding}
	g.change(func() { g.members = append(g.members, m) })
	return m, nil
}

// retain removes the members that are not to be kept, and returns how many are left.
func (g *group) retain(keep func(*Member) bool) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	leaves := func(m *Member) bool { return !keep(m) }
	if slices.ContainsFunc(g.members, leaves) {
		g.change(func() { g.members = slices.DeleteFunc(g.members, leaves) })
	}
	return len(g.members)
}

func (g *group) setReceiver(m *Member, r *receiver) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.change(func() { m.receiver = r })
}

// change stops the pull, edits the members, and starts a pull if all are receiving. The caller holds the lock.
func (g *group) change(edit func()) {
	if g.stopPull != nil {
		g.stopPull()
		g.stopPull = nil
	}
	edit()
	var absent []*Member
	var heaviest *Holding
	for _, m := range g.members {
		if m.receiver == nil {
			absent = append(absent, m)
		}
		if m.holding != nil && (heaviest == nil || m.holding.peakAcks() > heaviest.peakAcks()) {
			heaviest = m.holding
		}
	}
	g.absent.Store(&absent)
	g.client.holding.Store(heaviest)
	if len(absent) == 0 && len(g.members) > 0 {
		g.startPull()
	}
}

func (g *group) startPull() {
	to := fanOut{claims: &g.claims}
	for _, m := range g.members {
		to.receivers, to.members = append(to.receivers, m.receiver), to.members|m.bit
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := g.client.receive(ctx, to.deliver); err != nil {
			to.fail(err)
		}
	})
	g.stopPull = func() {
		cancel()
		running.Wait()
	}
}

func (g *group) waitingFor(asker *Member) error {
	for _, m := range *g.absent.Load() {
		if m != asker {
			return fmt.Errorf("waiting for pipeline %s, which shares subscription %s and is not taking messages", m.pipeline, g.client.name)
		}
	}
	return nil
}

// fanOut gives one pull's deliveries to the members that were receiving when it started.
type fanOut struct {
	receivers []*receiver
	members   memberSet
	claims    *claims
}

// deliver is a handler. The receivers share the messages' memory, which the last of them releases.
func (f fanOut) deliver(ctx context.Context, d *ingest.Delivery) bool {
	f.claims.add(f.members, d.AckIDs)
	var users atomic.Int32
	users.Store(int32(len(f.receivers)))
	release := func(n int) {
		if users.Add(int32(-n)) == 0 {
			d.Release()
		}
	}
	for i, r := range f.receivers {
		shared := *d
		shared.Release = func() { release(1) }
		select {
		case r.deliveries <- &shared:
		case <-ctx.Done():
			for range f.receivers[i:] {
				f.claims.giveBack(d.AckIDs)
			}
			release(len(f.receivers) - i)
			return false
		}
	}
	return true
}

func (f fanOut) fail(err error) {
	for _, r := range f.receivers {
		select {
		case r.failed <- err:
		default: // it has yet to return an earlier failure
		}
	}
}
