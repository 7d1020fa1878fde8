package selftest

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/gcp"
)

func pubSubChecks(box *sandbox) []check {
	return []check{{
		"pings", "Pub/Sub answers a ping on a stream that has no messages.",
		"nestd can tell a quiet subscription from a dead stream.", "nestd reopens a quiet stream every 45 s; no message is affected.",
		func(ctx context.Context) error { return ping(ctx, box) },
	}}
}

// ping must run before anything is published.
func ping(ctx context.Context, box *sandbox) error {
	const answerWithin = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	stream, err := box.subscriptions.StreamingPull(gcp.Route(ctx, "subscription", box.subscription()))
	if err != nil {
		return err
	}
	// Recv reports any failure to send.
	_ = stream.Send(&pubsubpb.StreamingPullRequest{Subscription: box.subscription(), StreamAckDeadlineSeconds: 10, ProtocolVersion: 1})
	for range 2 { // the first response may only announce the subscription's properties
		_ = stream.Send(&pubsubpb.StreamingPullRequest{})
		_, err := stream.Recv()
		if status.Code(err) == codes.DeadlineExceeded {
			return contradiction("no answer came")
		} else if err != nil {
			return err
		}
	}
	endStream(stream)
	return nil
}

// endStream waits until Pub/Sub has ended the stream, so that it cannot take a later check's message.
func endStream(stream pubsubpb.Subscriber_StreamingPullClient) {
	for err := stream.CloseSend(); err == nil; {
		_, err = stream.Recv()
	}
}
