package subscription

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"nestd/ingest"
)

func TestBusySubscriptionsShareTheStreams(t *testing.T) {
	for busy, want := range map[int]int64{0: 24, 1: 12, 49: 1} {
		shared := &demand{}
		for i := range 30 {
			shared.askForStreams(fmt.Sprint("quiet by now ", i), time.Now().Add(-time.Minute))
		}
		for i := range busy {
			shared.askForStreams(fmt.Sprint("busy ", i), time.Now().Add(time.Hour)) // so that they still count on a slow machine
		}
		p := &pull{client: &client{Options: Options{MaxStreams: 24}, demand: shared}}
		p.streams.Store(1)
		for range 10 {
			p.bytes.Store(1 << 30)
			p.streams.Add(p.streamsToAdd())
		}
		if got := p.streams.Load(); got != want {
			t.Errorf("beside %d busy subscriptions, one opened %d streams, want %d", busy, got, want)
		}
	}
}

func TestAStreamReadsAheadOnlyWhileFewDeliveriesAreUnreleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &demand{}
		for range 32 {
			shared.track(&ingest.Delivery{Release: func() {}})(t.Context())
		}
		delivery, began := &ingest.Delivery{Release: func() {}}, time.Now()
		awaitRoom := shared.track(delivery)
		time.AfterFunc(time.Second, delivery.Release)
		awaitRoom(t.Context())
		if waited := time.Since(began); waited != time.Second {
			t.Errorf("waited %v, want the second until its own release", waited)
		}
	})
}
