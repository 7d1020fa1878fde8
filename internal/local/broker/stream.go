package broker

import (
	"context"
	"errors"
	"io"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/status"
)

// stream serves one pull of a subscription, within its flow control. The broker's lock guards it.
type stream struct {
	sub                   *Subscription
	ackSeconds            int32 // the lease with which a message is delivered
	maxMessages, maxBytes int64 // zero or less is no limit
	messages, bytes       int64 // outstanding

	replies []*pb.StreamingPullResponse // answers to pings, and confirmations
	silent  bool
	ended   bool
	endErr  error
}

func (st *stream) full() bool {
	return st.maxMessages > 0 && st.messages >= st.maxMessages || st.maxBytes > 0 && st.bytes >= st.maxBytes
}

func (v subscriber) StreamingPull(conn pb.Subscriber_StreamingPullServer) error {
	first, err := conn.Recv()
	if err != nil {
		return err
	}
	s, err := v.broker.open(first.Subscription)
	if err != nil {
		return err
	}
	if err := checkDeadline(first.StreamAckDeadlineSeconds, minAckSeconds); err != nil {
		return err
	}
	st := &stream{sub: s, ackSeconds: unreceiptedSeconds, maxMessages: first.MaxOutstandingMessages, maxBytes: first.MaxOutstandingBytes}
	if limit := v.broker.opts.MaxOutstanding; limit > 0 && (st.maxMessages <= 0 || st.maxMessages > limit) {
		st.maxMessages = limit
	}
	defer st.attach()()
	if err := st.settleInBand(first); err != nil {
		return err
	}
	// Returning cancels conn, which ends the listener.
	go st.listen(conn, first.ProtocolVersion >= 1)
	for {
		response, err := st.next(conn.Context(), maxResponseMessages)
		if response == nil {
			return err
		}
		response.SubscriptionProperties = &pb.StreamingPullResponse_SubscriptionProperties{
			ExactlyOnceDeliveryEnabled: s.config.EnableExactlyOnceDelivery,
			MessageOrderingEnabled:     s.config.EnableMessageOrdering,
		}
		if err := conn.Send(response); err != nil {
			return err
		}
	}
}

// attach counts the stream as open until detach is called.
func (st *stream) attach() (detach func()) {
	defer st.sub.lock()()
	st.sub.streams[st] = struct{}{}
	st.sub.totals.Streams++
	// Either may have come about since the subscription was opened.
	if st.sub.refusal != nil {
		st.ended, st.endErr = true, st.sub.refusal
	} else if st.sub.broker.subscriptions[st.sub.config.Name] != st.sub {
		st.ended, st.endErr = true, notFound(st.sub.config.Name)
	}
	return func() {
		defer st.sub.lock()()
		delete(st.sub.streams, st)
	}
}

// next waits for something to send. It gives no response once the stream is over.
func (st *stream) next(ctx context.Context, limit int) (*pb.StreamingPullResponse, error) {
	for ctx.Err() == nil {
		unlock := st.sub.lock()
		if st.ended {
			defer unlock()
			return nil, st.endErr
		}
		if response := st.poll(limit); response != nil {
			unlock()
			return response, nil
		}
		changed := st.sub.changed.wait()
		var expiry <-chan time.Time
		if len(st.sub.leases) > 0 {
			expiry = time.After(time.Until(st.sub.leases[0].deadline))
		}
		unlock()
		select {
		case <-changed:
		case <-expiry:
		case <-ctx.Done():
		}
	}
	return nil, status.FromContextError(ctx.Err()).Err()
}

// poll gives the next response, or nil if there is none yet. The caller holds the lock.
func (st *stream) poll(limit int) (response *pb.StreamingPullResponse) {
	if st.silent {
		return nil
	}
	if len(st.replies) > 0 {
		response, st.replies = st.replies[0], st.replies[1:]
	} else if received := st.sub.deliver(st, limit); len(received) > 0 {
		response = &pb.StreamingPullResponse{ReceivedMessages: received}
	}
	return response
}

// update changes the stream and wakes its sender.
func (st *stream) update(change func()) {
	defer st.sub.lock()()
	change()
	st.sub.changed.notify()
}

// listen serves the requests after the first, and ends the stream when they end.
func (st *stream) listen(conn pb.Subscriber_StreamingPullServer, answerPings bool) {
	for {
		req, err := conn.Recv()
		if err == nil {
			err = st.serveRequest(req, answerPings)
		}
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		st.update(func() {
			if !st.ended && !st.silent {
				st.ended, st.endErr = true, err
			}
		})
		return
	}
}

func (st *stream) serveRequest(req *pb.StreamingPullRequest, answerPings bool) error {
	if req.Subscription != "" || req.MaxOutstandingMessages != 0 || req.MaxOutstandingBytes != 0 || req.ProtocolVersion != 0 {
		return invalid("The subscription, flow control and protocol version can be set only in a stream's first request.")
	}
	if seconds := req.StreamAckDeadlineSeconds; seconds != 0 {
		if err := checkDeadline(seconds, minAckSeconds); err != nil {
			return err
		}
	}
	if answerPings && len(req.AckIds)+len(req.ModifyDeadlineAckIds) == 0 {
		st.update(func() {
			st.replies = append(st.replies, &pb.StreamingPullResponse{})
			st.sub.totals.Pings++
		})
	}
	return st.settleInBand(req)
}

// settleInBand applies the acks and deadlines of a streamed request, and confirms them if delivery is exactly-once.
func (st *stream) settleInBand(req *pb.StreamingPullRequest) error {
	if len(req.ModifyDeadlineAckIds) != len(req.ModifyDeadlineSeconds) {
		return invalid("modify_deadline_ack_ids and modify_deadline_seconds differ in length.")
	}
	acks := &pb.StreamingPullResponse_AcknowledgeConfirmation{}
	modacks := &pb.StreamingPullResponse_ModifyAckDeadlineConfirmation{}
	var failure error
	for i, id := range req.AckIds {
		if err := st.sub.acknowledge(req.AckIds[i : i+1]); err != nil {
			acks.InvalidAckIds, failure = append(acks.InvalidAckIds, id), err
		} else {
			acks.AckIds = append(acks.AckIds, id)
		}
	}
	for i, id := range req.ModifyDeadlineAckIds {
		if err := st.sub.modifyDeadline(req.ModifyDeadlineAckIds[i:i+1], req.ModifyDeadlineSeconds[i]); err != nil {
			modacks.InvalidAckIds, failure = append(modacks.InvalidAckIds, id), err
		} else {
			modacks.AckIds = append(modacks.AckIds, id)
		}
	}
	if !st.sub.config.EnableExactlyOnceDelivery || len(req.AckIds)+len(req.ModifyDeadlineAckIds) == 0 {
		return failure
	}
	st.update(func() {
		st.replies = append(st.replies, &pb.StreamingPullResponse{AcknowledgeConfirmation: acks, ModifyAckDeadlineConfirmation: modacks})
	})
	return nil
}
