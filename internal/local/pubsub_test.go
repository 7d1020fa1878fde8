package local_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/internal/trips"
)

const (
	topic        = "projects/p/topics/events"
	subscription = "projects/p/subscriptions/events"
)

type pubSub struct {
	*broker.Subscription
	cloud *local.Cloud
	conn  *grpc.ClientConn
	api   pb.SubscriberClient
}

func startPubSub(t testing.TB, opts local.Options, settings *pb.Subscription) pubSub {
	cloud, conn := start(t, opts)
	config := &pb.Subscription{Name: subscription, Topic: topic}
	proto.Merge(config, settings)
	check(cloud.PubSub.CreateTopic(&pb.Topic{Name: topic}))
	return pubSub{must(cloud.PubSub.CreateSubscription(config)), cloud, conn, pb.NewSubscriberClient(conn)}
}

func (p pubSub) publish(t testing.TB, n int) {
	check(p.cloud.PubSub.Publish(t.Context(), topic, slices.Repeat([]*pb.PubsubMessage{{Data: []byte("0123456789")}}, n)...))
}

func (p pubSub) pull(t testing.TB, maxMessages int64) pb.Subscriber_StreamingPullClient {
	stream := must(p.api.StreamingPull(t.Context()))
	check(stream.Send(&pb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 600, MaxOutstandingMessages: maxMessages, ProtocolVersion: 1}))
	return stream
}

func ackIDs(stream pb.Subscriber_StreamingPullClient) (ids []string) {
	for _, m := range must(stream.Recv()).ReceivedMessages {
		ids = append(ids, m.AckId)
	}
	return ids
}

func (p pubSub) ack(t testing.TB, ids ...string) error {
	_, err := p.api.Acknowledge(t.Context(), &pb.AcknowledgeRequest{Subscription: subscription, AckIds: ids})
	return err
}

func (p pubSub) extend(t testing.TB, seconds int32, ids ...string) error {
	_, err := p.api.ModifyAckDeadline(t.Context(), &pb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: ids, AckDeadlineSeconds: seconds})
	return err
}

func TestQuickstartWithGooglesClient(t *testing.T) {
	cloud, conn := start(t, local.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	client := must(pubsub.NewClient(ctx, "p", option.WithGRPCConn(conn), option.WithEndpoint(cloud.GRPCAddr), option.WithoutAuthentication()))
	must(client.TopicAdminClient.CreateTopic(ctx, &pb.Topic{Name: topic}))
	_, err := client.TopicAdminClient.CreateTopic(ctx, &pb.Topic{Name: topic})
	hasCode(t, "a second topic", err, codes.AlreadyExists)
	must(client.SubscriptionAdminClient.CreateSubscription(ctx, &pb.Subscription{Name: subscription, Topic: topic}))
	config := must(client.SubscriptionAdminClient.GetSubscription(ctx, &pb.GetSubscriptionRequest{Subscription: subscription}))
	equal(t, "retention", config.MessageRetentionDuration.AsDuration(), 7*24*time.Hour)

	publisher := client.Publisher(topic)
	id := must(publisher.Publish(ctx, &pubsub.Message{Data: []byte("hi")}).Get(ctx))
	publisher.Stop()
	var got atomic.Pointer[pubsub.Message]
	check(client.Subscriber(subscription).Receive(ctx, func(_ context.Context, m *pubsub.Message) {
		got.Store(m)
		m.Ack()
		cancel()
	}))
	equal(t, "message", got.Load().ID+string(got.Load().Data), id+"hi")
}

func TestFlowControlNackAndLostAcks(t *testing.T) {
	p := startPubSub(t, local.Options{}, nil)
	p.publish(t, 5)
	stream := p.pull(t, 3)
	first := ackIDs(stream)
	equal(t, "first delivery", len(first), 3)
	equal(t, "undelivered", p.Stats().Undelivered, 2)

	p.LoseAcks(true)
	check(p.ack(t, first...))
	equal(t, "unacked after lost acks", p.Stats().Unacked, 5)
	p.LoseAcks(false)
	check(p.ack(t, first[:2]...))
	check(p.ack(t, ackIDs(stream)...))
	check(p.extend(t, 0, first[2]))
	check(p.ack(t, ackIDs(stream)...))
	equal(t, "stats", p.Stats(), broker.Stats{OpenStreams: 1, Streams: 1, Delivered: 6, Redelivered: 1, Acked: 5, Nacked: 1})
}

func TestLeasesExpireUnlessExtended(t *testing.T) {
	p := startPubSub(t, local.Options{PubSub: broker.Options{LeaseScale: 0.05}}, nil)
	p.publish(t, 2)
	stream := p.pull(t, 0)
	ids := ackIDs(stream)
	check(p.extend(t, 600, ids[0]))
	check(p.extend(t, 1, ids[1]))
	equal(t, "redelivered", len(ackIDs(stream)), 1)
	check(p.ack(t, ids...))
	equal(t, "unacked, a stale id having served", p.Stats().Unacked, 0)
}

func TestAMessageWithoutAReceiptOutlastsItsStreamsDeadline(t *testing.T) {
	p := startPubSub(t, local.Options{PubSub: broker.Options{LeaseScale: 0.05}}, nil)
	p.publish(t, 2)
	stream := must(p.api.StreamingPull(t.Context()))
	check(stream.Send(&pb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 10}))
	check(p.extend(t, 11, ackIDs(stream)[1]))
	equal(t, "redelivered", len(ackIDs(stream)), 1)
	equal(t, "expired", p.Stats().Expired, 1)
}

func TestExactlyOnceRefusesStaleIDs(t *testing.T) {
	p := startPubSub(t, local.Options{}, &pb.Subscription{EnableExactlyOnceDelivery: true})
	p.publish(t, 2)
	stream := p.pull(t, 0)
	stale := ackIDs(stream)
	p.ExpireLeases()
	fresh := ackIDs(stream)
	for _, err := range []error{p.extend(t, 60, stale[1]), p.ack(t, fresh[0], stale[1])} {
		hasCode(t, "a stale id", err, codes.InvalidArgument)
		info := status.Convert(err).Details()[0].(*errdetails.ErrorInfo)
		equal(t, "ids named", fmt.Sprint(info.Metadata), "map["+stale[1]+":PERMANENT_FAILURE_INVALID_ACK_ID]")
	}
	equal(t, "unacked", p.Stats().Unacked, 1)
}

func TestAnOrderingKeyWaitsForItsAck(t *testing.T) {
	p := startPubSub(t, local.Options{}, &pb.Subscription{EnableMessageOrdering: true})
	for _, text := range []string{"a1", "a2", "b1", "a3"} {
		check(p.cloud.PubSub.Publish(t.Context(), topic, &pb.PubsubMessage{Data: []byte(text), OrderingKey: text[:1]}))
	}
	stream := p.pull(t, 0)
	for _, want := range []string{"a1b1", "a2", "a3"} {
		got := ""
		for _, m := range must(stream.Recv()).ReceivedMessages {
			got += string(m.Message.Data)
			check(p.ack(t, m.AckId))
		}
		equal(t, "delivery", got, want)
	}
}

func TestLimits(t *testing.T) {
	p := startPubSub(t, local.Options{}, nil)
	for name, m := range map[string]*pb.PubsubMessage{
		"empty":          {},
		"large":          {Data: make([]byte, broker.MaxMessageBytes+1)},
		"long attribute": {Attributes: map[string]string{"k": strings.Repeat("v", 1025)}},
	} {
		_, err := pb.NewPublisherClient(p.conn).Publish(t.Context(), &pb.PublishRequest{Topic: topic, Messages: []*pb.PubsubMessage{{Data: []byte("ok")}, m}})
		hasCode(t, name, err, codes.InvalidArgument)
	}
	equal(t, "published", p.Stats().Unacked, 0)
	p.publish(t, 1)
	ids := ackIDs(p.pull(t, 0))
	hasCode(t, "2,700 acks", p.ack(t, slices.Repeat(ids, 2700)...), codes.InvalidArgument)
	hasCode(t, "a made-up id", p.ack(t, "x"), codes.InvalidArgument)
	hasCode(t, "601 s", p.extend(t, 601, ids...), codes.InvalidArgument)
	hasCode(t, "1,000 acks", p.ack(t, slices.Repeat(ids, 1000)...), codes.OK)
}

func TestPublishWaitsForRoom(t *testing.T) {
	p := startPubSub(t, local.Options{PubSub: broker.Options{MaxBacklogBytes: 20}}, nil)
	p.publish(t, 2)
	dated := &pb.PubsubMessage{Data: []byte("x"), PublishTime: timestamppb.New(time.Unix(1e9, 0))}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := p.cloud.PubSub.Publish(ctx, topic, dated); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("publishing to a full backlog: %v", err)
	}
	stream := p.pull(t, 0)
	check(p.cloud.PubSub.Publish(t.Context(), topic, dated))
	ackIDs(stream)
	equal(t, "publish time", must(stream.Recv()).ReceivedMessages[0].Message.PublishTime.Seconds, 1e9)
}

func TestStreamFaults(t *testing.T) {
	p := startPubSub(t, local.Options{}, nil)
	open := func() pb.Subscriber_StreamingPullClient {
		stream := p.pull(t, 0)
		check(stream.Send(&pb.StreamingPullRequest{}))
		equal(t, "messages in a ping's answer", len(ackIDs(stream)), 0)
		return stream
	}
	ends := func(stream pb.Subscriber_StreamingPullClient, want codes.Code) {
		t.Helper()
		_, err := stream.Recv()
		hasCode(t, "the stream's end", err, want)
	}
	granted := func() int {
		req := &iampb.TestIamPermissionsRequest{Resource: subscription, Permissions: []string{"pubsub.subscriptions.consume"}}
		return len(must(iampb.NewIAMPolicyClient(p.conn).TestIamPermissions(t.Context(), req)).Permissions)
	}

	silent := open()
	p.SilenceStreams()
	check(silent.Send(&pb.StreamingPullRequest{}))
	p.publish(t, 1)
	check(p.ack(t, ackIDs(p.pull(t, 0))...))
	p.EndStreams(status.Error(codes.Unavailable, "go away"))
	ends(silent, codes.Unavailable)

	stream := open()
	p.Deny()
	ends(stream, codes.PermissionDenied)
	ends(p.pull(t, 0), codes.PermissionDenied)
	equal(t, "permissions when denied", granted(), 0)
	p.Allow()
	equal(t, "permissions", granted(), 1)

	stream = open()
	p.Delete()
	ends(stream, codes.NotFound)
	ends(p.pull(t, 0), codes.NotFound)
	eventually(t, "streams close", func() bool { return p.Stats().OpenStreams == 0 })
}

// BenchmarkDelivery publishes, delivers and acks one taxi trip per operation, client included.
func BenchmarkDelivery(b *testing.B) {
	p := startPubSub(b, local.Options{PubSub: broker.Options{MaxBacklogBytes: 16 << 20}}, nil)
	batch := slices.Repeat([]*pb.PubsubMessage{{Data: trips.Day{Count: 1}.Trip(0)}}, 1000)
	go func() {
		for sent := 0; sent < b.N; sent += len(batch) {
			check(p.cloud.PubSub.Publish(b.Context(), topic, batch[:min(len(batch), b.N-sent)]...))
		}
	}()
	stream := p.pull(b, 0)
	for received := 0; received < b.N; {
		ids := ackIDs(stream)
		check(p.ack(b, ids...))
		received += len(ids)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}
