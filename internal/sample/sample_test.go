package sample

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/proto/decode"
)

const topic = "projects/p/topics/trips"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// world is a topic with a Protobuf schema, and one other subscriber.
type world struct {
	*testing.T
	cloud     *local.Cloud
	publisher *pubsub.TopicAdminClient
	other     *broker.Subscription
}

func newWorld(t *testing.T) world {
	cloud := must(local.Start(local.Options{}))
	t.Cleanup(cloud.Close)
	schema := must(cloud.PubSub.Schemas.CreateSchema(t.Context(), &pb.CreateSchemaRequest{Parent: "projects/p", SchemaId: "trip", Schema: &pb.Schema{
		Type: pb.Schema_PROTOCOL_BUFFER, Definition: `syntax = "proto3"; message Trip { enum Pay { CASH = 0; CARD = 1; } Pay pay = 1; }`,
	}}))
	publisher := must(pubsub.NewTopicAdminClient(t.Context(), gcp.Endpoints{PubSub: cloud.GRPCAddr}.PubSubOptions()...))
	t.Cleanup(func() { publisher.Close() })
	must(publisher.CreateTopic(t.Context(), &pb.Topic{Name: topic, SchemaSettings: &pb.SchemaSettings{Schema: schema.Name, Encoding: pb.Encoding_BINARY}}))
	return world{t, cloud, publisher, must(cloud.PubSub.CreateSubscription(&pb.Subscription{Name: "projects/p/subscriptions/other", Topic: topic}))}
}

func (w world) publish(data ...string) error {
	req := &pb.PublishRequest{Topic: topic}
	for _, d := range data {
		req.Messages = append(req.Messages, &pb.PubsubMessage{Data: []byte(d), Attributes: map[string]string{"app": "ios"}})
	}
	_, err := w.publisher.Publish(w.Context(), req)
	return err
}

// take samples up to two messages, and checks that the subscription is gone afterwards.
func (w world) take(ctx context.Context, out io.Writer, started func()) (int, error) {
	var name string
	taken, err := Take(ctx, Options{
		Endpoints: gcp.Endpoints{PubSub: w.cloud.GRPCAddr}, Topic: topic, Project: "mine", Count: 2, Duration: time.Hour, Out: out,
		Started: func(subscription string) { name = subscription; started() },
	})
	if _, err := w.cloud.PubSub.CreateSubscription(&pb.Subscription{Name: name, Topic: topic}); err != nil {
		w.Errorf("the temporary subscription %q is left: %v", name, err)
	}
	return taken, err
}

func TestSampleIsReadOffline(t *testing.T) {
	w := newWorld(t)
	var out bytes.Buffer
	if taken, err := w.take(t.Context(), &out, func() { must(0, w.publish("\x08\x01", "", "\x08\x01")) }); taken != 2 || err != nil {
		t.Fatalf("took %d: %v", taken, err)
	}
	if stats := w.other.Stats(); stats.Undelivered != 3 {
		t.Errorf("the other subscription has %+v", stats)
	}
	if n := strings.Count(out.String(), `"definition"`); n != 1 {
		t.Errorf("the definition is there %d times", n)
	}
	var r Reader
	var got []string
	for line := range bytes.Lines(out.Bytes()) {
		m := must(r.Read(line))
		if !IsMessage(line) || m.Attributes["app"] != "ios" || len(m.ID) == 0 || m.PublishTime.IsZero() {
			t.Errorf("%s gave %+v", line, m)
		}
		d := decode.New(decode.Options{})
		d.Open(&m)
		e := d.Next()
		got = append(got, string(e.AppendJSON(nil, 0, nil)), string('0'+rune(e.Items[1].Typed().Bits)))
	}
	if want := []string{`{"pay":"CARD"}`, "1", `{"pay":"CASH"}`, "0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSubscriptionIsRemovedWhateverEndsTheSample(t *testing.T) {
	w := newWorld(t)
	ctx, interrupt := context.WithCancel(t.Context())
	if taken, err := w.take(ctx, io.Discard, interrupt); taken != 0 || err != nil {
		t.Errorf("an interruption gave %d, %v", taken, err)
	}
	reader, closed := io.Pipe()
	reader.Close()
	if _, err := w.take(t.Context(), closed, func() { must(0, w.publish("")) }); err == nil {
		t.Error("a closed pipe gave no error")
	}
}

func TestTopicRefusesWhatDoesNotFitItsSchema(t *testing.T) {
	w := newWorld(t)
	if err := w.publish("\x08\x01", "\x08"); status.Code(err) != codes.InvalidArgument || w.other.Stats().Unacked != 0 {
		t.Errorf("got %v, and %+v", err, w.other.Stats())
	}
}

func TestGcloudOutput(t *testing.T) {
	line := []byte(`{"ackId": "x", "message": {"data": "-_8=", "messageId": "1", "publishTime": "2026-04-01T08:15:00.123Z"}}`)
	var r Reader
	if m, err := r.Read(line); !IsMessage(line) || err != nil || string(m.Data) != "\xfb\xff" || r.Size != 2 {
		t.Errorf("got %+v, %v", m, err)
	}
	for _, event := range []string{`{"message": "hello", "publishTime": 1}`, `{"user": 7, ` + string(line[1:])} {
		if IsMessage([]byte(event)) {
			t.Errorf("%s is an event", event)
		}
	}
}
