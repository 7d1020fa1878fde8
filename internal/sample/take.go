package sample

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	"nestd/ingest/fault"
	"nestd/ingest/topicschema"
	"nestd/internal/gcp"
	"nestd/proto/decode"
)

// Options says what to sample.
type Options struct {
	Endpoints gcp.Endpoints
	Topic     string // the full resource name
	Project   string // of the temporary subscription
	Count     int
	Duration  time.Duration
	Out       io.Writer
	// Started is told the subscription's name, once messages that are published reach it.
	Started func(subscription string)
}

// Take writes the messages that are published from now on, until it has enough, the time is up or ctx ends.
// It reads them through a subscription of its own, which it removes, and gives their number.
func Take(ctx context.Context, o Options) (taken int, err error) {
	client, err := pubsub.NewSubscriptionAdminClient(context.WithoutCancel(ctx), o.Endpoints.PubSubOptions()...)
	if err != nil {
		return 0, gcp.SignInError(err)
	}
	defer client.Close()
	s := temporary{client, "projects/" + o.Project + "/subscriptions/nestd-sample-" + strings.ToLower(rand.Text())}
	if err := s.create(ctx, o.Topic); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.remove(ctx)) }()
	o.Started(s.name)

	w := newWriter(o.Out, topicschema.OfTopic(o.Endpoints, o.Topic))
	pulling, cancel := context.WithTimeout(ctx, o.Duration)
	defer cancel()
	for len(w.written) < o.Count && pulling.Err() == nil {
		messages, err := s.pull(pulling, o.Count-len(w.written))
		for i := 0; i < len(messages) && err == nil; i++ {
			err = w.write(ctx, messages[i])
		}
		if err != nil && ctx.Err() == nil {
			return len(w.written), err
		}
	}
	return len(w.written), nil
}

// temporary is a subscription that exists for one sample.
type temporary struct {
	client *pubsub.SubscriptionAdminClient
	name   string
}

// callTimeout bounds creating and removing the subscription, neither of which an interruption may cut short.
const callTimeout = 20 * time.Second

func (s temporary) create(ctx context.Context, topic string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_, err := s.client.CreateSubscription(ctx, &pb.Subscription{
		Name: s.name, Topic: topic, AckDeadlineSeconds: 60, Labels: map[string]string{"created-by": "nestd-sample"},
		// The least that Pub/Sub allows, in case this process is killed.
		MessageRetentionDuration: durationpb.New(10 * time.Minute),
		ExpirationPolicy:         &pb.ExpirationPolicy{Ttl: durationpb.New(24 * time.Hour)},
	}, gcp.NoRetry)
	if err == nil {
		return nil
	}
	switch fault.Classify(err) {
	case fault.Missing:
		return fmt.Errorf("topic %s or the subscription's project does not exist; `gcloud pubsub topics list` gives the topics: %w", topic, err)
	case fault.Denied:
		return fmt.Errorf("may not subscribe to %s; it takes roles/pubsub.subscriber on the topic, and roles/pubsub.editor in the project "+
			"of the temporary subscription, which --project chooses: %w", topic, err)
	case fault.SignIn:
		return gcp.SignInError(err)
	default:
		return fmt.Errorf("creating subscription %s, which expires in a day if it was made: %w", s.name, err)
	}
}

func (s temporary) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := fault.Retry(ctx, func(ctx context.Context) error {
		return s.client.DeleteSubscription(ctx, &pb.DeleteSubscriptionRequest{Subscription: s.name}, gcp.NoRetry)
	})
	if err != nil && fault.Classify(err) != fault.Missing {
		return fmt.Errorf("the temporary subscription is left, and expires in a day; remove it with `gcloud pubsub subscriptions delete %s`: %w", s.name, err)
	}
	return nil
}

// pull gives no messages and no error once ctx has ended.
func (s temporary) pull(ctx context.Context, most int) (messages []*pb.PubsubMessage, err error) {
	response, err := fault.RetryValue(ctx, func(ctx context.Context) (*pb.PullResponse, error) {
		return s.client.Pull(ctx, &pb.PullRequest{Subscription: s.name, MaxMessages: int32(min(most, 1000))}, gcp.NoRetry)
	})
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("reading subscription %s: %w", s.name, err)
	}
	acks := &pb.AcknowledgeRequest{Subscription: s.name}
	for _, received := range response.GetReceivedMessages() {
		messages, acks.AckIds = append(messages, received.Message), append(acks.AckIds, received.AckId)
	}
	if len(messages) > 0 {
		_ = s.client.Acknowledge(ctx, acks, gcp.NoRetry) // at worst they come again, and the writer drops them
	}
	return messages, nil
}

// writer writes each message once, as a line, and each schema revision with the first message that names it.
type writer struct {
	out     *json.Encoder
	schemas *topicschema.Registry
	written map[string]bool // message ids
	defined map[string]bool // revision ids
}

func newWriter(out io.Writer, source topicschema.Source) *writer {
	return &writer{json.NewEncoder(out), topicschema.NewRegistry(source), map[string]bool{}, map[string]bool{}}
}

func (w *writer) write(ctx context.Context, m *pb.PubsubMessage) error {
	if w.written[m.MessageId] {
		return nil
	}
	line := record{Message: &message{m.Attributes, base64.StdEncoding.EncodeToString(m.Data), m.MessageId, m.OrderingKey, m.PublishTime.AsTime()}}
	err := fault.Retry(ctx, func(ctx context.Context) error {
		return w.schemas.Resolve(ctx, []decode.Message{{Attributes: m.Attributes}})
	})
	if err != nil {
		return err
	}
	id := m.Attributes[decode.SchemaRevisionAttribute]
	if definition := w.schemas.Definition(id); definition != nil && !w.defined[id] {
		if line.Schema, err = protojson.Marshal(definition); err != nil {
			return err
		}
		w.defined[id] = true
	}
	if err := w.out.Encode(line); err != nil {
		return fmt.Errorf("writing the sample: %w", err)
	}
	w.written[m.MessageId] = true
	return nil
}
