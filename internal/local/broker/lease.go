package broker

import (
	"container/heap"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A response stays under gRPC's default 4 MiB, unless it is one large message.
const (
	maxResponseMessages = 1000
	maxResponseBytes    = 2 << 20
)

// entry is one message in one subscription.
type entry struct {
	id      uint64
	message *pb.PubsubMessage // nil once acked
	size    int64
	attempt uint32

	holder   *stream // nil unless on lease
	deadline time.Time
	index    int // in the lease heap
}

// add takes a new message. An ordering key has one message outstanding at a time.
func (s *Subscription) add(e *entry) {
	s.unacked[e.id] = e
	s.undeliveredBytes += e.size
	if key := e.message.OrderingKey; key != "" && s.config.EnableMessageOrdering {
		if behind, busy := s.keys[key]; busy {
			s.keys[key] = append(behind, e)
			return
		}
		s.keys[key] = nil
	}
	s.offer(e)
}

func (s *Subscription) offer(e *entry) {
	s.ready = append(s.ready, e)
	s.changed.notify()
}

// deliver leases to st as many as limit messages, within its flow control.
func (s *Subscription) deliver(st *stream, limit int) []*pb.ReceivedMessage {
	limit = min(limit, maxResponseMessages, len(s.ready))
	if limit == 0 || st.full() {
		return nil
	}
	var (
		deadline = s.leaseEnd(st.ackSeconds)
		received = make([]*pb.ReceivedMessage, 0, limit)
		slab     = make([]pb.ReceivedMessage, limit)
		ackIDs   strings.Builder
		bytes    int64
	)
	ackIDs.Grow(limit * ackIDBytes)
	for len(received) < limit && len(s.ready) > 0 && !st.full() {
		e := s.ready[0]
		if len(received) > 0 && bytes+e.size > maxResponseBytes {
			break
		}
		s.ready[0], s.ready = nil, s.ready[1:]
		if e.message == nil {
			continue
		}
		bytes += e.size
		s.lease(e, st, deadline)
		r := &slab[len(received)]
		r.Message, r.AckId = e.message, appendAckID(&ackIDs, e)
		if s.config.DeadLetterPolicy != nil {
			r.DeliveryAttempt = int32(e.attempt)
		}
		received = append(received, r)
	}
	s.broker.room.notify()
	return received
}

func (s *Subscription) leaseEnd(seconds int32) time.Time {
	return time.Now().Add(time.Duration(float64(seconds) * s.broker.opts.LeaseScale * float64(time.Second)))
}

func (s *Subscription) lease(e *entry, st *stream, deadline time.Time) {
	e.attempt++
	if e.attempt > 1 {
		s.totals.Redelivered++
	}
	s.totals.Delivered++
	e.holder, e.deadline = st, deadline
	heap.Push(&s.leases, e)
	st.messages++
	st.bytes += e.size
	s.undeliveredBytes -= e.size
}

func (s *Subscription) release(e *entry) {
	heap.Remove(&s.leases, e.index)
	e.holder.messages--
	e.holder.bytes -= e.size
	e.holder = nil
	s.undeliveredBytes += e.size
}

func (s *Subscription) requeue(e *entry) {
	s.release(e)
	s.offer(e)
}

// acknowledge takes a stale id too, as the service may, unless delivery is exactly-once.
func (s *Subscription) acknowledge(ackIDs []string) error {
	return s.settle(ackIDs, func(e *entry, current bool) {
		if s.losingAcks || !current && s.config.EnableExactlyOnceDelivery {
			return
		}
		if e.holder != nil {
			s.release(e)
		}
		s.undeliveredBytes -= e.size
		s.totals.Acked++
		delete(s.unacked, e.id)
		key := e.message.OrderingKey
		e.message = nil
		if behind := s.keys[key]; len(behind) > 0 {
			s.offer(behind[0])
			behind[0], s.keys[key] = nil, behind[1:]
		} else {
			delete(s.keys, key)
		}
	})
}

func (s *Subscription) modifyDeadline(ackIDs []string, seconds int32) error {
	if err := checkDeadline(seconds, 0); err != nil {
		return err
	}
	deadline := s.leaseEnd(seconds)
	return s.settle(ackIDs, func(e *entry, current bool) {
		switch {
		case !current:
		case seconds == 0:
			s.requeue(e)
			s.totals.Nacked++
		default:
			e.deadline = deadline
			heap.Fix(&s.leases, e.index)
			s.totals.Extended++
		}
	})
}

// settle calls apply for each id whose message is unacked, saying whether it names the running lease.
// With exactly-once delivery the error lists the ids that do not; the others have taken effect.
func (s *Subscription) settle(ackIDs []string, apply func(e *entry, current bool)) error {
	defer s.lock()()
	defer s.changed.notify()
	defer s.broker.room.notify()
	stale := map[string]string{}
	for _, ackID := range ackIDs {
		id, attempt, ok := parseAckID(ackID)
		if !ok {
			return invalid("You have passed an invalid ack ID to the service.")
		}
		e := s.unacked[id]
		if e == nil || e.attempt < attempt {
			continue
		}
		current := e.holder != nil && e.attempt == attempt
		if !current && s.config.EnableExactlyOnceDelivery {
			stale[ackID] = "PERMANENT_FAILURE_INVALID_ACK_ID"
		}
		apply(e, current)
	}
	if len(stale) == 0 {
		return nil
	}
	st, err := status.New(codes.InvalidArgument, "Some acknowledgement ids in the request were invalid. This could be because the acknowledgement ids have expired or the acknowledgement ids were malformed.").
		WithDetails(&errdetails.ErrorInfo{Reason: "EXACTLY_ONCE_ACKID_FAILURE", Domain: "pubsub.googleapis.com", Metadata: stale})
	if err != nil {
		return err
	}
	return st.Err()
}

// An ack id is the message's id and attempt in hex, padded to the length of the service's.
const (
	ackIDBytes    = 200
	ackIDHexBytes = 16 + 8
)

var ackIDPadding = strings.Repeat("x", ackIDBytes-ackIDHexBytes)

func appendAckID(ids *strings.Builder, e *entry) string {
	var raw [ackIDHexBytes / 2]byte
	var text [ackIDHexBytes]byte
	binary.BigEndian.PutUint64(raw[:], e.id)
	binary.BigEndian.PutUint32(raw[8:], e.attempt)
	hex.Encode(text[:], raw[:])
	ids.Write(text[:])
	ids.WriteString(ackIDPadding)
	return ids.String()[ids.Len()-ackIDBytes:]
}

func parseAckID(ackID string) (id uint64, attempt uint32, ok bool) {
	if len(ackID) != ackIDBytes {
		return 0, 0, false
	}
	id, idErr := strconv.ParseUint(ackID[:16], 16, 64)
	n, attemptErr := strconv.ParseUint(ackID[16:ackIDHexBytes], 16, 32)
	return id, uint32(n), idErr == nil && attemptErr == nil && n > 0
}

// leaseHeap has the lease that ends first on top.
type leaseHeap []*entry

func (h leaseHeap) Len() int           { return len(h) }
func (h leaseHeap) Less(i, j int) bool { return h[i].deadline.Before(h[j].deadline) }

func (h leaseHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *leaseHeap) Push(x any) {
	e := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
