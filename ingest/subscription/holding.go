package subscription

import (
	"fmt"
	"time"

	"nestd/ingest/fault"
)

// Holding describes a pipeline with state: none, which keeps messages unacked until their windows are written.
type Holding struct {
	Budget int64         // the most bytes that it holds
	MaxAge time.Duration // the longest that it holds a message
}

// properties are the settings of a subscription that every response repeats.
type properties struct{ ordered, exactlyOnce bool }

// An exactly-once subscription's quotas per minute, in most regions.
const (
	exactlyOnceDeliveries = 180_000
	exactlyOnceAcks       = 10 * exactlyOnceDeliveries // lease extensions count as acks
)

// peakAcks is the most acks and lease extensions a minute that the pipeline can need of an exactly-once subscription.
func (h *Holding) peakAcks() float64 {
	const (
		leastBytes = 300 // of a held message: its ack id, and a small event
		fixedCalls = 3   // the receipt, the first renewal and the ack
		renewEvery = 5 * time.Minute
	)
	deliveries := min(exactlyOnceDeliveries, float64(h.Budget)/leastBytes/h.MaxAge.Minutes())
	return deliveries * float64(fixedCalls+h.MaxAge/renewEvery)
}

// check returns an error if such a subscription cannot serve the pipeline. A nil Holding suits any subscription.
func (h *Holding) check(p properties) error {
	switch {
	case h == nil:
		return nil
	case p.ordered:
		return fault.Mismatch("it has message ordering on, and with state: none held messages would block their keys; " +
			"use a subscription without ordering, or a state directory or bucket")
	case p.exactlyOnce && h.peakAcks() > exactlyOnceAcks:
		return fault.Mismatch(fmt.Sprintf("it has exactly-once delivery on, whose quota is %d acks and lease extensions a minute, "+
			"and with state: none nestd may need %.0f; turn that off with `gcloud pubsub subscriptions update --no-enable-exactly-once-delivery`, "+
			"or set window.max_age below 40m, or lower budget", exactlyOnceAcks, h.peakAcks()))
	default:
		return nil
	}
}
