// Package broker is an in-memory Pub/Sub: topics, pull subscriptions and leases, with faults on demand.
// Its errors are gRPC statuses, as the service's are.
package broker

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The service's limits.
const (
	MaxMessageBytes = 10_000_000

	maxAttributes      = 100
	maxAttributeKey    = 256
	maxAttributeValue  = 1024
	maxOrderingKey     = 1024
	maxPublishMessages = 1000
	maxAckRequestBytes = 512 << 10
	minAckSeconds      = 10
	maxAckSeconds      = 600
	// unreceiptedSeconds is how long a streamed message stays leased if its subscriber never sends a receipt,
	// which is the first change of its deadline.
	unreceiptedSeconds = 600
)

var (
	topicName        = regexp.MustCompile(`^projects/[^/]+/topics/[A-Za-z][\w.~+%-]{2,254}$`)
	subscriptionName = regexp.MustCompile(`^projects/[^/]+/subscriptions/[A-Za-z][\w.~+%-]{2,254}$`)
)

// Options configures a Broker.
type Options struct {
	// MaxBacklogBytes makes Broker.Publish wait while a subscription of the topic has this much
	// undelivered. Zero is no bound. Publishers on the network never wait.
	MaxBacklogBytes int64
	// LeaseScale multiplies every lease: at 0.01, a 10 s deadline passes in 100 ms. Zero means 1.
	LeaseScale float64
	// MaxOutstanding stops a stream's deliveries while it has this many unacked messages, whatever its
	// subscriber asked for. The service may have such a cap. Zero is none.
	MaxOutstanding int64
	// AnyName takes topic and subscription names that the service would refuse.
	AnyName bool
}

// Broker holds topics and subscriptions. It starts no goroutine outside a call.
type Broker struct {
	// Schemas apply to publishers on the network. Broker.Publish takes messages as they are.
	Schemas Schemas

	opts Options
	life context.Context
	stop context.CancelFunc

	mu            sync.Mutex // guards all below, and every topic and subscription
	topics        map[string]*topic
	subscriptions map[string]*Subscription
	lastID        uint64
	stopped       bool
	room          signal // some backlog has shrunk
}

type topic struct {
	config        *pb.Topic
	subscriptions []*Subscription
	reserved      bool // see ReserveTopic
}

// New gives an empty broker.
func New(opts Options) *Broker {
	opts.LeaseScale = cmp.Or(opts.LeaseScale, 1)
	life, stop := context.WithCancel(context.Background())
	return &Broker{
		opts: opts, life: life, stop: stop,
		topics: map[string]*topic{}, subscriptions: map[string]*Subscription{},
		// Ids differ between runs, or a subscriber's saved state would take new messages for repeats.
		lastID: uint64(time.Now().UnixMicro()) * 10,
	}
}

// Close releases publishers that wait for room.
func (b *Broker) Close() { b.stop() }

// StopPublishing refuses every later message. Those already taken are still delivered.
func (b *Broker) StopPublishing() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
}

// CreateTopic adds a topic, named projects/P/topics/T.
func (b *Broker) CreateTopic(config *pb.Topic) error {
	if !b.opts.AnyName && !topicName.MatchString(config.Name) {
		return invalidName(config.Name)
	}
	if err := cmp.Or(checkRetention(config.MessageRetentionDuration), b.checkSchemaSettings(config.SchemaSettings)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch t := b.topics[config.Name]; {
	case t == nil:
		b.topics[config.Name] = &topic{config: proto.CloneOf(config)}
	case t.reserved:
		t.config, t.reserved = proto.CloneOf(config), false
	default:
		return alreadyExists(config.Name)
	}
	return nil
}

// Publish adds messages to a topic, all or none, first waiting for room in the backlog. A message
// keeps its MessageId and PublishTime if it has them. The broker keeps the data and attributes: do not change them.
func (b *Broker) Publish(ctx context.Context, topicName string, messages ...*pb.PubsubMessage) error {
	for {
		room := b.awaitRoom(topicName)
		if room == nil {
			_, err := b.publish(topicName, messages)
			return err
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		case <-b.life.Done():
			return errStopped
		}
	}
}

// awaitRoom gives nil if there is room now.
func (b *Broker) awaitRoom(topicName string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.topics[topicName]; t != nil && b.opts.MaxBacklogBytes > 0 {
		for _, s := range t.subscriptions {
			if s.undeliveredBytes >= b.opts.MaxBacklogBytes {
				return b.room.wait()
			}
		}
	}
	return nil
}

func (b *Broker) publish(topicName string, messages []*pb.PubsubMessage) (ids []string, err error) {
	sizes := make([]int64, len(messages))
	for i, m := range messages {
		if sizes[i], err = measure(m); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[topicName]
	if t == nil {
		return nil, notFound(topicName)
	} else if b.stopped {
		return nil, errStopped
	}
	now := timestamppb.Now()
	ids = make([]string, len(messages))
	for i, m := range messages {
		b.lastID++
		ids[i] = cmp.Or(m.MessageId, strconv.FormatUint(b.lastID, 10))
		stored := &pb.PubsubMessage{
			Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey,
			MessageId: ids[i], PublishTime: cmp.Or(m.PublishTime, now),
		}
		for _, s := range t.subscriptions {
			s.add(&entry{id: b.lastID, message: stored, size: sizes[i]})
		}
	}
	return ids, nil
}

// measure gives a message's size, or says which limit it breaks.
func measure(m *pb.PubsubMessage) (int64, error) {
	switch {
	case len(m.GetData()) == 0 && len(m.GetAttributes()) == 0:
		return 0, invalid("One or more messages in the publish request is empty. Each message must contain either non-empty data, or at least one attribute.")
	case len(m.Data) > MaxMessageBytes:
		return 0, tooLarge("message_size", len(m.Data), MaxMessageBytes)
	case len(m.Attributes) > maxAttributes:
		return 0, tooLarge("num_attributes", len(m.Attributes), maxAttributes)
	case len(m.OrderingKey) > maxOrderingKey:
		return 0, tooLarge("ordering_key_size", len(m.OrderingKey), maxOrderingKey)
	}
	size := len(m.Data) + len(m.OrderingKey)
	for key, value := range m.Attributes {
		switch {
		case key == "":
			return 0, invalid("An attribute's key is empty.")
		case len(key) > maxAttributeKey:
			return 0, tooLarge("attribute_key_size", len(key), maxAttributeKey)
		case len(value) > maxAttributeValue:
			return 0, tooLarge("attribute_value_size", len(value), maxAttributeValue)
		}
		size += len(key) + len(value)
	}
	return int64(size), nil
}

// signal wakes everyone who waits. Its owner's lock guards it.
type signal struct{ c chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) notify() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

var (
	errDenied  = status.Error(codes.PermissionDenied, "User not authorized to perform this action.")
	errStopped = status.Error(codes.Unavailable, "Pub/Sub has stopped.")
)

func invalid(message string) error { return status.Error(codes.InvalidArgument, message) }

func invalidName(name string) error {
	return invalid("Invalid resource name given (name=" + name + ").")
}

func tooLarge(what string, got, limit int) error {
	return status.Errorf(codes.InvalidArgument, "The value for %s is too large. You passed %d in the request, but the maximum value is %d.", what, got, limit)
}

func notFound(name string) error {
	return status.Errorf(codes.NotFound, "Resource not found (resource=%s).", name)
}

func alreadyExists(name string) error {
	return status.Errorf(codes.AlreadyExists, "Resource already exists in the project (resource=%s).", name)
}
