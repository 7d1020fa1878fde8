package subscription

import (
	"maps"
	"slices"
	"sync"
)

// receipts are the deliveries whose leases have yet to be started. A delivery waits for one period first,
// because during a backlog most are acked by then, and an acked message needs no lease.
type receipts struct {
	mu sync.Mutex
	// The deliveries of this period and of the one before, each by its last ack id.
	newer, older map[string][]string
}

func (r *receipts) add(ackIDs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newer == nil {
		r.newer = map[string][]string{}
	}
	last := ackIDs[len(ackIDs)-1]
	if earlier := r.newer[last]; earlier != nil { // a redelivery may have the same id
		ackIDs = slices.Concat(earlier, ackIDs)
	}
	r.newer[last] = ackIDs
}

// acked drops each delivery whose last message is among these. The caller must ack a delivery's messages in their order.
func (r *receipts) acked(ackIDs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ackIDs {
		delete(r.newer, id)
		delete(r.older, id)
	}
}

// endPeriod takes the ack ids that have waited for a whole period.
func (r *receipts) endPeriod() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := slices.Concat(slices.Collect(maps.Values(r.older))...)
	r.newer, r.older = nil, r.newer
	return due
}
