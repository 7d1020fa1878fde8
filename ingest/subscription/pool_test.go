package subscription

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/broker"
)

const topic, name = "projects/p/topics/events", "projects/p/subscriptions/events"

// fixture is a pool with a subscription of the embedded Pub/Sub.
type fixture struct {
	*testing.T
	pool   *Pool
	broker *broker.Broker
	sub    *broker.Subscription
}

func newFixture(t *testing.T, service broker.Options, settings *pubsubpb.Subscription) fixture {
	t.Parallel()
	f := fixture{T: t}
	cloud, err := local.Start(local.Options{PubSub: service})
	f.must(err)
	t.Cleanup(cloud.Close)
	f.broker, f.pool = cloud.PubSub, &Pool{Endpoints: gcp.Endpoints{PubSub: cloud.GRPCAddr}}
	t.Cleanup(func() { f.must(f.pool.Close()) })
	f.must(f.broker.CreateTopic(&pubsubpb.Topic{Name: topic}))
	settings.Name, settings.Topic = name, topic
	f.sub, err = f.broker.CreateSubscription(settings)
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) join(pipeline string, holding *Holding) *Member {
	f.Helper()
	m, err := f.pool.Join(f.Context(), pipeline, name, holding)
	f.must(err)
	return m
}

func (f fixture) publish(n int) {
	f.Helper()
	f.must(f.broker.Publish(f.Context(), topic, slices.Repeat([]*pubsubpb.PubsubMessage{{Data: []byte("{}")}}, n)...))
}

func (f fixture) await(what string, holds func(broker.Stats) bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(f.sub.Stats()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting for %s: %+v", what, f.sub.Stats())
		}
	}
}

// receive has a member take messages without acking them, until stop is called or the test ends.
func (f fixture) receive(m *Member) (deliveries chan *ingest.Delivery, stop func()) {
	deliveries = make(chan *ingest.Delivery, 1000)
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := m.Receive(ctx, deliveries); err != nil {
			f.Error(err)
		}
	})
	f.Cleanup(running.Wait)
	return deliveries, func() {
		cancel()
		running.Wait()
	}
}

func TestEveryMessageGetsAReceipt(t *testing.T) {
	f := newFixture(t, broker.Options{}, &pubsubpb.Subscription{})
	f.receive(f.join("a", nil))
	f.publish(3000)
	f.await("the receipts", func(s broker.Stats) bool { return s.Extended == 3000 })
}

func TestAPauseGivesBackEveryMessageInFlightHoweverLongThatTakes(t *testing.T) {
	f := newFixture(t, broker.Options{}, &pubsubpb.Subscription{})
	f.pool.Options.Parting = time.Nanosecond
	m := f.join("a", nil)
	f.publish(20_000)
	ctx, pause := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = m.Receive(ctx, nil) }) // nothing takes the deliveries
	f.await("messages in flight", func(s broker.Stats) bool { return s.Delivered > 2000 })
	pause()
	running.Wait()
	if s := f.sub.Stats(); s.Undelivered != s.Unacked {
		t.Errorf("%d messages are left to wait out their leases", s.Unacked-s.Undelivered)
	}
}

func TestPartingIsCutShortOnlyByAStop(t *testing.T) {
	for hurryAfter, want := range map[time.Duration]time.Duration{0: time.Second, 5 * time.Second: 6 * time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var hurry latch
			defer time.AfterFunc(hurryAfter, hurry.set).Stop()
			c, began := &client{Options: Options{Parting: time.Second}, hurry: hurry.channel()}, time.Now()
			var took time.Duration
			c.limitParting(nil, func() { took = time.Since(began) })
			if took != want {
				t.Errorf("with a stop after %s, it gave up after %s", hurryAfter, took)
			}
		})
	}
}

func TestHeldMessagesGetMoreStreamsWhichAllArePinged(t *testing.T) {
	f := newFixture(t, broker.Options{MaxOutstanding: 1000}, &pubsubpb.Subscription{})
	f.pool.Options.Silence = 2 * time.Second
	m := f.join("a", &Holding{Budget: 1 << 30, MaxAge: time.Minute})
	deliveries, _ := f.receive(m)
	f.publish(3500)
	f.await("every message", func(s broker.Stats) bool { return s.Undelivered == 0 })
	before := f.sub.Stats()
	f.await("three pings on each stream", func(s broker.Stats) bool { return s.Pings >= before.Pings+3*before.OpenStreams })
	if s := f.sub.Stats(); s.OpenStreams < 4 {
		t.Errorf("with the messages held, the subscription has %+v", s)
	}
	for acked := 0; acked < 3500; {
		d := <-deliveries
		f.must(m.Ack(t.Context(), d.AckIDs))
		acked += len(d.AckIDs)
	}
	f.await("the extra streams to end", func(s broker.Stats) bool { return s.OpenStreams == 1 })
}

func TestAnExactlyOnceSubscriptionIsRefusedIfItsQuotaCannotServe(t *testing.T) {
	for name, c := range map[string]struct {
		holding *Holding
		refused bool
	}{
		"with state":     {nil, false},
		"short windows":  {&Holding{Budget: 8 << 30, MaxAge: 35 * time.Minute}, false},
		"a small budget": {&Holding{Budget: 256 << 20, MaxAge: 50 * time.Minute}, false},
		"much, and long": {&Holding{Budget: 8 << 30, MaxAge: 50 * time.Minute}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, broker.Options{}, &pubsubpb.Subscription{EnableExactlyOnceDelivery: true})
			m := f.join("a", c.holding)
			if err := m.Check(t.Context()); (err != nil) != c.refused {
				t.Fatalf("Check gives %v", err)
			}
			if !c.refused {
				return
			}
			f.sub.HideSettings()
			f.must(m.Check(t.Context()))
			f.publish(1)
			err := m.Receive(t.Context(), nil)
			if !fault.Classify(err).Stops(1) || !strings.Contains(err.Error(), "exactly-once") || f.sub.Stats().Nacked != 1 {
				t.Errorf("Receive gives %v, and leaves %+v", err, f.sub.Stats())
			}
		})
	}
}

func TestAPullThatIsNotServedFailsEveryMember(t *testing.T) {
	f := newFixture(t, broker.Options{}, &pubsubpb.Subscription{})
	f.sub.Refuse(status.Error(codes.Unimplemented, "404"))
	var all sync.WaitGroup
	for _, m := range []*Member{f.join("a", nil), f.join("b", nil)} {
		all.Go(func() {
			if err := m.Receive(t.Context(), nil); !fault.Classify(err).Stops(1) {
				t.Errorf("got %v, which would not stop a start", err)
			}
		})
	}
	all.Wait()
}

func TestThePullWaitsForAMemberThatIsBeingReopened(t *testing.T) {
	f := newFixture(t, broker.Options{}, &pubsubpb.Subscription{})
	a, b := f.join("a", nil), f.join("b", nil)
	toA, _ := f.receive(a)
	_, stopB := f.receive(b)
	f.await("the stream", func(s broker.Stats) bool { return s.OpenStreams == 1 })
	f.must(a.Waiting())
	stopB()
	f.publish(1)
	if err := a.Waiting(); err == nil || !strings.Contains(err.Error(), "pipeline b") {
		t.Errorf("Waiting gives %v", err)
	}

	b = f.join("b", nil)
	toB, _ := f.receive(b)
	f.must(a.Ack(t.Context(), (<-toA).AckIDs))
	if s := f.sub.Stats(); s.Acked != 0 {
		t.Errorf("after one member's ack, the subscription has %+v", s)
	}
	f.must(b.Ack(t.Context(), (<-toB).AckIDs))
	if s := f.sub.Stats(); s.Acked != 1 {
		t.Errorf("after both acks, the subscription has %+v", s)
	}
}

// Members ack and give back copies of a few ids in any order, with redeliveries under the same id.
func TestClaimsLetAnAckThroughExactlyWhenEveryMemberHasMadeOne(t *testing.T) {
	type held struct {
		member memberSet
		id     string
	}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		members := 2 + random.IntN(3)
		all := memberSet(1)<<members - 1
		var c claims
		var copies []held
		stored := map[string]memberSet{} // ever
		since := map[string]memberSet{}  // since the last delivery
		for step := 0; step < 30 || len(copies) > 0; step++ {
			if step < 30 && random.IntN(4) == 0 || len(copies) == 0 {
				id := fmt.Sprint(random.IntN(3))
				c.add(all, []string{id})
				since[id] = 0
				for i := range members {
					copies = append(copies, held{1 << i, id})
				}
				continue
			}
			i := random.IntN(len(copies))
			h := copies[i]
			copies = slices.Delete(copies, i, i+1)
			if random.IntN(4) == 0 {
				c.giveBack([]string{h.id})
				continue
			}
			stored[h.id] |= h.member
			since[h.id] |= h.member
			sent := len(c.ack(h.member, []string{h.id})) == 1
			if sent && stored[h.id] != all || !sent && since[h.id] == all {
				t.Fatalf("seed %d: id %s is acked by %b of %b, and sent is %t", seed, h.id, stored[h.id], all, sent)
			}
		}
		if len(c.byID) > 0 {
			t.Fatalf("seed %d: claims are left: %v", seed, c.byID)
		}
	}
}

func TestOneMemberDoesNotShortenAnothersLease(t *testing.T) {
	var c claims
	now, ids := time.Now(), []string{"a"}
	c.add(0b11, ids)
	c.extended(now.Add(10*time.Minute), ids)
	if got := c.endingBefore(now.Add(time.Minute), []string{"a", "unshared"}); !slices.Equal(got, []string{"unshared"}) {
		t.Errorf("a shorter lease would be sent for %q", got)
	}
}
