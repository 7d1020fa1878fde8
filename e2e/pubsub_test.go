package e2e

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/daemon"
	"nestd/internal/local/broker"
)

func TestAStreamThatEndsOrGoesSilentIsReplaced(t *testing.T) {
	t.Parallel()
	end := func(code codes.Code) func(*broker.Subscription) {
		return func(s *broker.Subscription) { s.EndStreams(status.Error(code, "injected")) }
	}
	for name, mishap := range map[string]func(*broker.Subscription){
		"cleanly":     end(codes.OK),
		"unavailable": end(codes.Unavailable),
		"canceled":    end(codes.Canceled),
		"quota":       end(codes.ResourceExhausted),
		"token":       end(codes.Unauthenticated),
		"silent":      (*broker.Subscription).SilenceStreams,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.startTuned(usual(quick), daemon.Tuning{Silence: 2 * time.Second})
			w.publish(events(0, 10, 3)...)
			d.settle(10)
			mishap(w.sub)
			w.publish(events(10, 20, 3)...)
			d.settle(20)
			w.wantOnce(20)
			if w.sub.Stats().Streams < 2 {
				t.Error("the first stream went on")
			}
		})
	}
}

func TestAQuietStreamThatAnswersPingsIsKept(t *testing.T) {
	w := newSerialWorld(t)
	w.startTuned(usual(quick), daemon.Tuning{Silence: 2 * time.Second})
	w.await("pings for longer than the silence allowed", func() bool { return w.sub.Stats().Pings >= 3 })
	if w.sub.Stats().Streams != 1 {
		t.Errorf("%d streams were opened", w.sub.Stats().Streams)
	}
}

func TestASubscriptionThatStopsWorkingIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		begin   func(*broker.Subscription)
		end     func(*world)
		problem string
	}{
		"down":             {func(s *broker.Subscription) { s.Refuse(status.Error(codes.Unavailable, "injected")) }, func(w *world) { w.sub.Allow() }, "injected"},
		"access withdrawn": {(*broker.Subscription).Deny, func(w *world) { w.sub.Allow() }, "roles/pubsub.subscriber"},
		"recreated":        {(*broker.Subscription).Delete, func(w *world) { w.sub = w.subscribe(&pubsubpb.Subscription{Name: "events"}) }, "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual(quick))
			w.publish(events(0, 10, 3)...)
			d.settle(10)
			c.begin(w.sub)
			d.awaitProblem(c.problem)
			c.end(w)
			w.publish(events(10, 20, 3)...)
			d.settle(20)
			w.wantOnce(20)
			d.awaitNoProblem()
		})
	}
}

// With exactly-once delivery, the ack of a lease that has ended fails for good.
func TestAnExactlyOnceSubscription(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.sub.Delete()
		w.sub = w.subscribe(&pubsubpb.Subscription{Name: "events", EnableExactlyOnceDelivery: true})
		w.sub.LoseAcks(true)
		d := w.start(usual(held))
		w.publish(events(0, 50, 5)...)
		d.awaitReceived(50)
		w.sub.ExpireLeases()
		w.sub.LoseAcks(false)
		d.flush(100)
		w.wantOnce(50)
		d.awaitNoProblem()
	})
}

func TestAnOrderedSubscriptionWorksWithADisk(t *testing.T) {
	w := newWorld(t)
	w.sub.Delete()
	w.sub = w.subscribe(&pubsubpb.Subscription{Name: "events", EnableMessageOrdering: true})
	d := w.start(usual(held))
	for _, body := range events(0, 10, 1) {
		w.must(w.cloud.PubSub.Publish(t.Context(), topic("events"), &pubsubpb.PubsubMessage{Data: []byte(body), OrderingKey: "u0"}))
	}
	d.flush(10)
	w.wantOnce(10)
	w.wantRows(1)
}

func TestTheSubscriberRoleAloneIsEnough(t *testing.T) {
	w := newWorld(t)
	w.sub.HideSettings()
	d := w.start(usual(quick))
	w.publish(events(0, 10, 3)...)
	d.settle(10)
	w.wantOnce(10)
}
