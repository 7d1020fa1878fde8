package broker

import (
	"context"
	"errors"
	"io"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/status"
)

// stream is one puller's flow control and fate. The broker's lock guards it.
type stream struct {
	ackSeconds            int32 // the lease with which a message is delivered
	maxMessages, maxBytes int64 // zero or less is no limit
	messages, bytes       int64 // outstanding

	owed    []*pb.StreamingPullResponse // answers to pings, and confirmations
	silent  bool
	ended   bool
	verdict error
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
	st := &stream{ackSeconds: unreceiptedSeconds, maxMessages: first.MaxOutstandingMessages, maxBytes: first.MaxOutstandingBytes}
	if limit := v.broker.opts.MaxOutstanding; limit > 0 && (st.maxMessages <= 0 || st.maxMessages > limit) {
		st.maxMessages = limit
	}
	defer s.attach(st)()
	if err := s.settleInBand(st, first); err != nil {
		return err
	}
	// Returning cancels conn, which ends the listener.
	go s.listen(conn, st, first.ProtocolVersion >= 1)
	for {
		response, err := s.next(conn.Context(), st, maxResponseMessages)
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

func (s *Subscription) attach(st *stream) (detach func()) {
	defer s.lock()()
	s.streams[st] = struct{}{}
	s.totals.Streams++
	// Either may have come about since the subscription was opened.
	if s.refusal != nil {
		st.ended, st.verdict = true, s.refusal
	} else if s.broker.subscriptions[s.config.Name] != s {
		st.ended, st.verdict = true, notFound(s.config.Name)
	}
	return func() {
		defer s.lock()()
		delete(s.streams, st)
	}
}

// next waits for something to send. It gives no response once the stream is over.
func (s *Subscription) next(ctx context.Context, st *stream, limit int) (*pb.StreamingPullResponse, error) {
	for ctx.Err() == nil {
		unlock := s.lock()
		if st.ended {
			defer unlock()
			return nil, st.verdict
		}
		if response := s.poll(st, limit); response != nil {
			unlock()
			return response, nil
		}
		changed := s.changed.wait()
		var expiry <-chan time.Time
		if len(s.leases) > 0 {
			expiry = time.After(time.Until(s.leases[0].deadline))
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

func (s *Subscription) poll(st *stream, limit int) (response *pb.StreamingPullResponse) {
	if st.silent {
		return nil
	}
	if len(st.owed) > 0 {
		response, st.owed = st.owed[0], st.owed[1:]
	} else if received := s.deliver(st, limit); len(received) > 0 {
		response = &pb.StreamingPullResponse{ReceivedMessages: received}
	}
	return response
}

// update changes a stream and wakes its sender.
func (s *Subscription) update(change func()) {
	defer s.lock()()
	change()
	s.changed.notify()
}

// listen serves the requests after the first, and ends the stream when they end.
func (s *Subscription) listen(conn pb.Subscriber_StreamingPullServer, st *stream, answerPings bool) {
	for {
		req, err := conn.Recv()
		if err == nil {
			err = s.serveRequest(st, req, answerPings)
		}
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		s.update(func() {
			if !st.ended && !st.silent {
				st.ended, st.verdict = true, err
			}
		})
		return
	}
}

func (s *Subscription) serveRequest(st *stream, req *pb.StreamingPullRequest, answerPings bool) error {
	if req.Subscription != "" || req.MaxOutstandingMessages != 0 || req.MaxOutstandingBytes != 0 || req.ProtocolVersion != 0 {
		return invalid("The subscription, flow control and protocol version can be set only in a stream's first request.")
	}
	if seconds := req.StreamAckDeadlineSeconds; seconds != 0 {
		if err := checkDeadline(seconds, minAckSeconds); err != nil {
			return err
		}
	}
	if answerPings && len(req.AckIds)+len(req.ModifyDeadlineAckIds) == 0 {
		s.update(func() {
			st.owed = append(st.owed, &pb.StreamingPullResponse{})
			s.totals.Pings++
		})
	}
	return s.settleInBand(st, req)
}

// settleInBand applies the acks and deadlines of a streamed request, and confirms them if delivery is exactly-once.
func (s *Subscription) settleInBand(st *stream, req *pb.StreamingPullRequest) error {
	if len(req.ModifyDeadlineAckIds) != len(req.ModifyDeadlineSeconds) {
		return invalid("modify_deadline_ack_ids and modify_deadline_seconds differ in length.")
	}
	acks := &pb.StreamingPullResponse_AcknowledgeConfirmation{}
	modacks := &pb.StreamingPullResponse_ModifyAckDeadlineConfirmation{}
	var failure error
	for i, id := range req.AckIds {
		if err := s.acknowledge(req.AckIds[i : i+1]); err != nil {
			acks.InvalidAckIds, failure = append(acks.InvalidAckIds, id), err
		} else {
			acks.AckIds = append(acks.AckIds, id)
		}
	}
	for i, id := range req.ModifyDeadlineAckIds {
		if err := s.modifyDeadline(req.ModifyDeadlineAckIds[i:i+1], req.ModifyDeadlineSeconds[i]); err != nil {
			modacks.InvalidAckIds, failure = append(modacks.InvalidAckIds, id), err
		} else {
			modacks.AckIds = append(modacks.AckIds, id)
		}
	}
	if !s.config.EnableExactlyOnceDelivery || len(req.AckIds)+len(req.ModifyDeadlineAckIds) == 0 {
		return failure
	}
	s.update(func() {
		st.owed = append(st.owed, &pb.StreamingPullResponse{AcknowledgeConfirmation: acks, ModifyAckDeadlineConfirmation: modacks})
	})
	return nil
}
