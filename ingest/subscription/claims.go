package subscription

import (
	"math/bits"
	"sync"
	"time"
)

// memberSet has a bit for each member of a group.
type memberSet uint64

// claims records, for each message that went to several members, which of them have yet to ack it.
// A message that went to one member has no claim, and costs nothing here. The methods leave their arguments unchanged.
type claims struct {
	mu   sync.Mutex
	byID map[string]claim
}

// claim is the state of one ack id. A redelivery may have the same id, so a member can hold several copies.
type claim struct {
	owing     memberSet // have not acked it
	copies    int32     // handed out, and neither acked nor given back
	givenBack bool
	leaseEnd  int64 // the latest that any member has asked for, in epoch seconds
}

// add records a delivery to these members.
func (c *claims) add(to memberSet, ackIDs []string) {
	n := int32(bits.OnesCount64(uint64(to)))
	c.mu.Lock()
	defer c.mu.Unlock()
	if n == 1 && len(c.byID) == 0 {
		return
	}
	if c.byID == nil {
		c.byID = map[string]claim{}
	}
	for _, id := range ackIDs {
		if earlier, claimed := c.byID[id]; claimed || n > 1 {
			c.byID[id] = claim{owing: to, copies: earlier.copies + n}
		}
	}
}

// ack records a member's acks, and returns the ids that no member owes any more.
func (c *claims) ack(member memberSet, ackIDs []string) []string {
	return c.filter(ackIDs, func(cl *claim) bool {
		cl.owing &^= member
		cl.copies--
		return cl.owing == 0
	})
}

// giveBack records that a member will not ack these copies, and returns the ids that Pub/Sub has yet to be told of.
func (c *claims) giveBack(ackIDs []string) []string {
	return c.filter(ackIDs, func(cl *claim) bool {
		first := !cl.givenBack
		cl.givenBack = true
		cl.copies--
		return first
	})
}

// endingBefore returns the ids whose leases are not known to last until end, so that no member shortens another's.
func (c *claims) endingBefore(end time.Time, ackIDs []string) []string {
	return c.filter(ackIDs, func(cl *claim) bool { return !cl.givenBack && cl.leaseEnd < end.Unix() })
}

// extended records that leases last until end.
func (c *claims) extended(end time.Time, ackIDs []string) {
	c.filter(ackIDs, func(cl *claim) bool {
		cl.leaseEnd = end.Unix()
		return false
	})
}

// filter updates the claims of the ids. It returns the ids for which update says true, and those without a claim.
func (c *claims) filter(ackIDs []string, update func(*claim) bool) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byID) == 0 {
		return ackIDs
	}
	var kept []string
	var cl claim
	for _, id := range ackIDs {
		var claimed bool
		cl, claimed = c.byID[id]
		if !claimed || update(&cl) {
			kept = append(kept, id)
		}
		if cl.copies > 0 {
			c.byID[id] = cl
		} else {
			delete(c.byID, id)
		}
	}
	return kept
}
