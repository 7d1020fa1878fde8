package e2e

import (
	"slices"
	"strings"
	"testing"

	"nestd/ingest"
)

const otherTable = "acme.data.other"

// sharing is a second pipeline, which reads the usual subscription into a table of its own.
func sharing(window string) string {
	return edit(pipeline("other", window), "subscription: other", "subscription: events")
}

func (w *world) wantInOther(want []int) {
	w.Helper()
	w.await("the other table", func() bool { return len(w.numbers(otherTable)) >= len(want) })
	if got := w.numbers(otherTable); !slices.Equal(got, want) {
		w.Errorf("the other table has %d events, want %d", len(got), len(want))
	}
}

func TestPipelinesOnOneSubscriptionEachSeeEveryMessage(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(usual(quick) + sharing(quick))
		w.publish(events(0, 3000, 10)...)
		d.settle(3000)
		w.wantOnce(3000)
		w.wantInOther(upTo(3000))
		if s := w.sub.Stats(); s.Delivered != 3000 {
			w.Errorf("the pull was not shared: %+v", s)
		}
	})
}

func TestASharedMessageIsAckedOnlyOnceEveryPipelineHasWrittenIt(t *testing.T) {
	w := newWorld(t).stateless()
	d := w.start(usual(quick) + sharing(held))
	w.publish(events(0, 50, 5)...)
	w.awaitEvents(50)
	w.await("the first pipeline to let go", func() bool { return d.status().Held == 0 && d.Status().Pipelines[1].Held == 50 })
	if s := w.sub.Stats(); s.Acked > 0 {
		t.Errorf("with the other pipeline's windows open, the subscription has %+v", s)
	}
	d.flush(50)
	w.wantInOther(upTo(50))
}

func TestASharedPullMissesNothingAcrossReloads(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(quick))
	w.publish(events(0, 10, 3)...)
	d.settle(10)

	d.reload(usual(quick) + sharing(quick))
	w.publish(events(10, 20, 3)...)
	w.wantInOther(upTo(20)[10:])

	d.reload(usual(quick))
	w.publish(events(20, 30, 3)...)
	d.settle(30)
	w.wantOnce(30)
}

func TestAStuckPipelinePausesThoseThatShareItsSubscription(t *testing.T) {
	w := newWorld(t)
	w.stall()
	d := w.start(bulky(quick) + sharing(quick))
	count := w.publishBulk()
	w.await("the other pipeline to say why it waits", func() bool {
		return slices.ContainsFunc(d.Status().Pipelines[1].Problems, func(p ingest.Problem) bool {
			return strings.Contains(p.Message, "waiting for pipeline events")
		})
	})
	w.bq.OnAppend(nil)
	w.bq.AbortConnections()
	d.settle(count)
	w.wantOnce(count)
	w.wantInOther(upTo(count))
}
