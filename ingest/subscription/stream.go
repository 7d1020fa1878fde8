package subscription

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc"

	"nestd/ingest"
	"nestd/internal/gcp"
)

var errSilent = errors.New("the stream went silent")

// stream is one StreamingPull call.
type stream struct {
	client  *client
	deliver func(context.Context, *response)
	// surplus, if set, is asked whenever the stream has been idle for a while. True ends the stream.
	surplus func() bool

	answered bool // a response has come
}

// run receives until the call fails or goes silent, and always returns the cause. Once ctx ends it asks Pub/Sub
// to end the call, and reads on, so that the messages in flight can be given back.
func (s *stream) run(ctx context.Context) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	wanted, retire := context.WithCancel(ctx)
	defer retire()
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(wanted, func() { s.client.limitParting(life.Done(), func() { cancel(nil) }) })()
	silence := time.AfterFunc(s.client.Silence, func() { cancel(errSilent) })
	defer silence.Stop()

	call, err := s.open(life)
	if err == nil {
		sender.Go(func() { sendKeepalives(call, s.client.Silence/2, wanted.Done()) })
		err = s.read(wanted, retire, call, silence)
	}
	if errors.Is(context.Cause(life), errSilent) {
		return errSilent
	}
	return err
}

// read delivers responses until the call fails. The silence timer runs only while it waits for Pub/Sub.
func (s *stream) read(ctx context.Context, retire func(), call grpc.ClientStream, silence *time.Timer) error {
	lastMessage := time.Now()
	for {
		var r response
		if err := call.RecvMsg(&r); err != nil {
			return err
		}
		silence.Stop()
		s.answered = true
		unsuited := s.client.holding.Load().check(r.properties)
		if unsuited != nil {
			retire() // deliver then gives the messages back
		}
		if len(r.Messages) > 0 {
			s.deliver(ctx, &r)
			lastMessage = time.Now()
		} else {
			r.Release()
		}
		if unsuited != nil {
			return unsuited
		}
		if s.surplus != nil && time.Since(lastMessage) >= s.client.Silence && s.surplus() {
			retire()
		}
		silence.Reset(s.client.Silence)
	}
}

func (s *stream) open(ctx context.Context) (pubsubpb.Subscriber_StreamingPullClient, error) {
	const maxResponse, maxUnacked = 32 << 20, 64 << 20
	c := s.client
	options := gax.WithGRPCOptions(grpc.MaxCallRecvMsgSize(maxResponse), grpc.ForceCodecV2(newCodec()))
	call, err := c.api.StreamingPull(gcp.Route(ctx, "subscription", c.name), gcp.NoRetry, options)
	if err != nil {
		return nil, err
	}
	first := &pubsubpb.StreamingPullRequest{
		Subscription: c.name, ClientId: c.id, StreamAckDeadlineSeconds: int32(ingest.Lease / time.Second),
		ProtocolVersion: 1, // pings are answered
	}
	if c.holding.Load() == nil { // otherwise the store's budget is the limit
		first.MaxOutstandingBytes = maxUnacked
	}
	if err := call.Send(first); err != nil && !errors.Is(err, io.EOF) { // after EOF, receiving gives the cause
		return nil, err
	}
	return call, nil
}

// sendKeepalives pings until the call ends, or until stop is closed, when it asks Pub/Sub to end the call.
func sendKeepalives(call pubsubpb.Subscriber_StreamingPullClient, every time.Duration, stop <-chan struct{}) {
	pings := time.Tick(every)
	for {
		select {
		case <-pings:
			_ = call.Send(&pubsubpb.StreamingPullRequest{}) // receiving reports any failure
		case <-stop:
			_ = call.CloseSend()
			return
		case <-call.Context().Done():
			return
		}
	}
}
