package ingest

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/proto"
)

var errUnavailable = status.Error(codes.Unavailable, "the connection broke")

type fakeMessage struct {
	id, data  string
	published time.Time
	events    []*simEvent

	acked       bool
	leasedUntil time.Duration
}

// fakeSubscription delivers in any order and at least once. Its acks are best effort.
type fakeSubscription struct {
	*simulation
	messages       []*fakeMessage
	deliveries     map[string]*fakeMessage // by ack id
	leasesMayLapse bool
}

func (f *fakeSubscription) Check(context.Context) error { return nil }

func (f *fakeSubscription) Waiting() error { return nil }

// Receive gives nothing: the simulation calls deliver when it chooses.
func (f *fakeSubscription) Receive(ctx context.Context, _ chan<- *Delivery) error {
	<-ctx.Done()
	return nil
}

func (f *fakeSubscription) deliver(most int) (d *Delivery, chosen []*fakeMessage) {
	d = &Delivery{}
	for _, m := range f.messages {
		if len(chosen) == most || f.dead {
			break
		}
		if ready := !m.acked && m.leasedUntil <= f.elapsed; ready && !f.faulty() || !ready && f.faulty() && f.chance(0.05) {
			chosen = append(chosen, m)
		}
	}
	if f.faulty() {
		f.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	}
	for _, m := range chosen {
		ackID := m.id + "#" + strconv.Itoa(len(f.deliveries))
		f.deliveries[ackID], m.leasedUntil = m, f.elapsed+Lease
		d.AckIDs = append(d.AckIDs, ackID)
		d.Messages = append(d.Messages, proto.Message{ID: []byte(m.id), Data: []byte(m.data), PublishTime: m.published})
	}
	d.Release = func() { // the memory is used again
		for _, m := range d.Messages {
			clear(m.Data)
			clear(m.ID)
		}
	}
	return d, chosen
}

func (f *fakeSubscription) Ack(_ context.Context, ackIDs []string) error {
	if f.dead || f.faulty() && f.chance(0.5) {
		return errUnavailable
	}
	for _, id := range ackIDs {
		if !f.faulty() {
			f.deliveries[id].acked = true
		}
	}
	return nil
}

func (f *fakeSubscription) Extend(_ context.Context, ackIDs []string, lease time.Duration) error {
	if f.dead || f.faulty() {
		f.leasesMayLapse = true
		return errUnavailable
	}
	var failed []string // as if one of several requests had
	if f.faulty() && len(ackIDs) > 1 {
		f.leasesMayLapse, ackIDs, failed = true, ackIDs[:len(ackIDs)/2], ackIDs[len(ackIDs)/2:]
	}
	for _, id := range ackIDs {
		m := f.deliveries[id]
		if m.leasedUntil < f.elapsed && lease > 0 && !f.leasesMayLapse {
			must(fmt.Errorf("the lease of message %s lapsed while it was held", m.id))
		}
		m.leasedUntil = f.elapsed + lease
	}
	if failed != nil {
		return &fault.Partial{AckIDs: failed, Err: errUnavailable}
	}
	return nil
}

func (f *fakeSubscription) isAcked(id string) bool {
	i, _ := strconv.Atoi(id)
	return i < len(f.messages) && f.messages[i].acked
}

func (f *fakeSubscription) unacked() (n int) {
	for _, m := range f.messages {
		if !m.acked {
			n++
		}
	}
	return n
}

// endLeases makes every message ready again, but for those that are held.
func (f *fakeSubscription) endLeases(held []string) {
	kept := map[*fakeMessage]bool{}
	for _, id := range held {
		kept[f.deliveries[id]] = true
	}
	for _, m := range f.messages {
		if !kept[m] {
			m.leasedUntil = 0
		}
	}
}

func (f *fakeSubscription) disconnect() {
	if f.chance(0.5) {
		f.endLeases(nil)
	}
}

func (f *fakeSubscription) seekBack() {
	for _, m := range f.messages {
		m.acked = false
	}
}
