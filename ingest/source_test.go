package ingest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nestd/proto"
	"nestd/proto/decode"
)

func TestParallelMappingKeepsTheOrderOfArrival(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		random, published := rand.New(rand.NewPCG(1, 0)), time.Now()
		var want []int64
		for range 100 { // deliveries of very unequal work, all with one time
			var texts []string
			for range 1 + random.IntN(8) {
				var text strings.Builder
				for range 1 + random.IntN(2)*random.IntN(100) {
					fmt.Fprintf(&text, `{"n":%d,"text":"%s"}`, len(want), strings.Repeat("x", 100))
					want = append(want, int64(len(want)))
				}
				texts = append(texts, text.String())
			}
			h.pubsub.publish(published, texts...)
		}
		h.start()
		h.awaitReceived(int64(len(want)))
		h.flush()
		if !slices.Equal(h.table.values(), want) {
			h.Error("the events are in another order")
		}
	})
}

func TestOneMessageThatExpandsPastTheBudgetIsTakenInParts(t *testing.T) {
	testBothModes(t, func(h *harness) {
		const events = 12_000
		h.storage.Budget = 8 << 20
		h.configure("text: STRING", `text: {type: STRING, from: "@attributes.text"}`)
		h.table.stalled.Store(true)
		h.start()
		h.pubsub.queue <- []proto.Message{{
			ID: []byte("1"), Data: []byte(strings.Repeat("{}", events)), PublishTime: time.Now(), Attributes: map[string]string{"text": strings.Repeat("x", 1000)},
		}}
		h.within(time.Minute, "pulling is paused", func() bool { return h.Status().Paused })
		time.Sleep(time.Minute)
		if s := h.Status(); s.Live > s.Budget || h.pubsub.acked.Load() > 0 || h.pubsub.renewed.Load() == 0 {
			h.Errorf("%d bytes are held in a budget of %d, after %d acks and %d renewals", s.Live, s.Budget, h.pubsub.acked.Load(), h.pubsub.renewed.Load())
		}
		h.table.stalled.Store(false)
		h.within(10*time.Minute, "all are received", func() bool { return h.Status().Received == events })
		h.flush()
		h.stop()
		h.expect(events, 1, 0)
	})
}

// flakySchemas has one definition to fetch, once its service is up.
type flakySchemas struct {
	up, fetched, saved atomic.Bool
	loaded             string
}

func (f *flakySchemas) Find(*decode.Message) decode.Schema { return nil }
func (f *flakySchemas) Load(definitions []byte) error      { f.loaded = string(definitions); return nil }

func (f *flakySchemas) Resolve(context.Context, []proto.Message) error {
	if !f.up.Load() {
		return errUnavailable
	}
	f.fetched.Store(true)
	return nil
}

func (f *flakySchemas) Unsaved() []byte {
	if f.fetched.Load() && !f.saved.Swap(true) {
		return []byte("definitions")
	}
	return nil
}

func TestSchemaThatCannotBeFetchedIsAnOutage(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		schemas := &flakySchemas{}
		h.options.Schemas = schemas
		h.start()
		h.publish("{}", 3)
		time.Sleep(6 * time.Minute)
		if s := h.Status(); s.Received > 0 || s.Stuck || len(s.Problems) != 1 || h.pubsub.renewed.Load() == 0 {
			h.Errorf("after %d renewals: %+v", h.pubsub.renewed.Load(), s)
		}
		h.expect(0, 0, 0)
		schemas.up.Store(true)
		h.awaitReceived(3)
		if problems := h.Status().Problems; len(problems) > 0 {
			h.Error(problems)
		}
		h.stop()
		h.expect(0, 3, 0)
		h.start()
		if schemas.loaded != "definitions" {
			h.Errorf("a restart loaded %q", schemas.loaded)
		}
	})
}

func TestBacklogIsJudgedByTheShareOfOldMessages(t *testing.T) {
	for _, c := range []struct {
		oldIn200 int
		closes   bool
	}{{0, true}, {1, true}, {4, true}, {20, false}, {100, false}, {200, false}} {
		t.Run(fmt.Sprint(c.oldIn200, " in 200"), func(t *testing.T) {
			test(t, AckWhenSynced, func(h *harness) {
				h.configure("grace: 1h", "grace: 10s")
				h.start()
				old, today := time.Now().Add(-time.Hour), fmt.Sprintf(`{"at":%d}`, time.Now().Add(time.Hour).Unix())
				h.pubsub.publish(old, fmt.Sprintf(`{"n":1,"at":%d}`, time.Now().AddDate(0, 0, -2).Unix()))
				for range 25 {
					h.pubsub.publish(time.Now(), slices.Repeat([]string{today}, 200-c.oldIn200)...)
					h.pubsub.publish(old, slices.Repeat([]string{today}, c.oldIn200)...)
					time.Sleep(time.Second)
				}
				if closed := len(h.table.landed()) > 0; closed != c.closes {
					h.Errorf("an earlier day has closed: %t", closed)
				}
			})
		})
	}
}

func TestWaitingForASharedSubscriptionIsNotSilence(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.configure("grace: 1h", "idle: 10s")
		h.start()
		h.publish("{}", 1)
		h.awaitReceived(1)
		h.pubsub.waiting.Store(new(errors.New("waiting for pipeline q")))
		time.Sleep(time.Minute)
		if s := h.Status(); s.Written > 0 || s.Receiving || len(s.Problems) != 1 {
			h.Errorf("got %+v", s)
		}
		h.pubsub.waiting.Store(nil)
		h.within(15*time.Second, "the window closes", func() bool { s := h.Status(); return s.Written == 1 && s.Receiving && len(s.Problems) == 0 })
	})
}
