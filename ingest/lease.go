package ingest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"nestd/ingest/fault"
)

// leases are the messages that have been pulled and may not be acked yet. Under AckWhenWritten each event takes
// a receipt for its message into the store, and the message is held until all of its receipts are back.
type leases struct {
	*core

	mu     sync.Mutex
	held   map[uint64]*lease
	serial uint64
}

// lease is the messages of one job.
type lease struct {
	serial uint64
	ackIDs []string
	bytes  int // charged to the budget
	// waiting counts each message's receipts that are out, and one more until release. It is nil under AckWhenSynced.
	waiting []int32
	open    int // the messages whose count is not zero

	renewed    time.Time
	renewAfter time.Duration
}

// A receipt is a lease's serial number, then a message's index.
const indexBits = 24

func newLeases(c *core) *leases { return &leases{core: c, held: map[uint64]*lease{}} }

// begin holds messages that have just been pulled.
func (ls *leases) begin(ackIDs []string) *lease {
	const perLease, perMessage = 200, 16 + 4
	l := &lease{ackIDs: ackIDs, bytes: perLease, open: len(ackIDs), renewed: ls.now(), renewAfter: ls.options.RenewAfter}
	if ls.options.Ack == AckWhenWritten {
		l.waiting = slices.Repeat([]int32{1}, len(ackIDs))
		for _, id := range ackIDs {
			l.bytes += len(id) + perMessage
		}
	}
	ls.charge(l.bytes)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.serial++
	l.serial = ls.serial
	ls.held[l.serial] = l
	return l
}

// receipt is what the events of one message take into the store. It is 0 under AckWhenSynced.
func (l *lease) receipt(message int) uint64 {
	if l.waiting == nil {
		return 0
	}
	return l.serial<<indexBits | uint64(message)
}

// issue counts the receipts that the events and dead letters of a chunk take.
func (ls *leases) issue(l *lease, spans []span) {
	if l.waiting == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	before := 0
	for _, s := range spans {
		l.waiting[s.message] += int32(s.events + s.deadLetters - before)
		before = s.events + s.deadLetters
	}
}

// release records that the leases' events are all stored. It returns the ack ids of the messages that wait for no receipt.
func (ls *leases) release(stored []*lease) (done []string) {
	var whole [][]string
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range stored {
		if l.waiting == nil {
			whole = append(whole, l.ackIDs)
			ls.remove(l)
		}
		for i := range l.waiting {
			done = ls.handIn(l, i, done)
		}
	}
	return slices.Concat(append(whole, done)...)
}

// settle returns the ack ids of the messages whose last receipts these are.
func (ls *leases) settle(receipts []uint64) (done []string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, receipt := range receipts {
		done = ls.handIn(ls.held[receipt>>indexBits], int(receipt&(1<<indexBits-1)), done)
	}
	return done
}

func (ls *leases) handIn(l *lease, message int, done []string) []string {
	l.waiting[message]--
	if l.waiting[message] > 0 {
		return done
	}
	l.open--
	if l.open == 0 {
		ls.remove(l)
	}
	return append(done, l.ackIDs[message])
}

func (ls *leases) remove(l *lease) {
	delete(ls.held, l.serial)
	ls.charge(-l.bytes)
}

// drop lets go of a lease none of whose events were stored, and returns its ack ids.
func (ls *leases) drop(l *lease) []string {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.remove(l)
	return l.ackIDs
}

// find gives the leases that match, the oldest first, and the ack ids of their messages that are still held.
func (ls *leases) find(match func(*lease) bool) (found []*lease, ackIDs []string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range maps.Values(ls.held) {
		if match(l) {
			found = append(found, l)
		}
	}
	slices.SortFunc(found, func(a, b *lease) int { return cmp.Compare(a.serial, b.serial) })
	for _, l := range found {
		for i, id := range l.ackIDs {
			if l.waiting == nil || l.waiting[i] > 0 {
				ackIDs = append(ackIDs, id)
			}
		}
	}
	return found, ackIDs
}

// unacked gives the ack ids of all the messages that are held.
func (ls *leases) unacked() []string {
	_, ackIDs := ls.find(func(*lease) bool { return true })
	return ackIDs
}

// keep renews leases until ctx ends.
func (ls *leases) keep(ctx context.Context) {
	for sleep(ctx, ls.options.RenewAfter/10) {
		ls.renew(ctx)
	}
}

// renew extends the leases that are half over. Messages that wait for their rows get the longest lease that Pub/Sub
// gives, since there may be millions. If some requests fail, only their leases are tried again.
func (ls *leases) renew(ctx context.Context) {
	const longestLease = 10 // times Lease
	now, times := ls.now(), time.Duration(1)
	if ls.options.Ack == AckWhenWritten {
		times = longestLease
	}
	due, ackIDs := ls.find(func(l *lease) bool { return now.Sub(l.renewed).Abs() >= l.renewAfter })
	if len(due) == 0 {
		return
	}
	err := ls.options.Subscription.Extend(ctx, ackIDs, times*Lease)
	ls.problems.record(ctx, "renewing leases", err)
	failed := map[string]bool{}
	if partial, ok := errors.AsType[*fault.Partial](err); ok {
		for _, id := range partial.AckIDs {
			failed[id] = true
		}
	} else if err != nil {
		return
	}
	for _, l := range due { // only this goroutine uses these two fields
		if !slices.ContainsFunc(l.ackIDs, func(id string) bool { return failed[id] }) {
			l.renewed, l.renewAfter = now, times*ls.options.RenewAfter
		}
	}
}
