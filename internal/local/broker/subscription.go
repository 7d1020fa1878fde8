package broker

import (
	"cmp"
	"slices"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

const day = 24 * time.Hour

// Subscription is a pull subscription, with its counters and faults.
type Subscription struct {
	broker *Broker
	config *pb.Subscription // never changes

	unacked          map[uint64]*entry
	ready            []*entry            // deliverable, in order; may hold entries acked since
	leases           leaseHeap           // delivered
	keys             map[string][]*entry // for each busy ordering key, the messages behind its first
	undeliveredBytes int64
	streams          map[*stream]struct{}
	changed          signal // a stream may have something to do
	totals           Stats

	losingAcks bool
	hidden     bool
	refusal    error
}

// Stats is a subscription's state, and its totals so far.
type Stats struct {
	Unacked     int // delivered or not
	Undelivered int // unacked and not on lease
	OpenStreams int

	Streams     int // ever opened
	Delivered   int // redeliveries included
	Redelivered int
	Acked       int
	Nacked      int
	Extended    int // modacks that moved a live lease
	Expired     int
	Pings       int // answered
}

// CreateSubscription adds a subscription to an existing topic. Retention and dead-letter settings
// are kept and reported, but no message ages out or is forwarded.
func (b *Broker) CreateSubscription(config *pb.Subscription) (*Subscription, error) {
	config = proto.CloneOf(config)
	if config.EnableExactlyOnceDelivery {
		config.AckDeadlineSeconds = cmp.Or(config.AckDeadlineSeconds, 60)
	}
	config.AckDeadlineSeconds = cmp.Or(config.AckDeadlineSeconds, minAckSeconds)
	config.MessageRetentionDuration = cmp.Or(config.MessageRetentionDuration, durationpb.New(7*day))
	config.State = pb.Subscription_ACTIVE
	if err := cmp.Or(checkDeadline(config.AckDeadlineSeconds, minAckSeconds), checkRetention(config.MessageRetentionDuration)); err != nil {
		return nil, err
	}
	if !b.opts.AnyName && !subscriptionName.MatchString(config.Name) {
		return nil, invalidName(config.Name)
	}
	if config.Filter != "" {
		return nil, invalid("The embedded Pub/Sub has no filters; create the subscription without one.")
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[config.Topic]
	if t == nil {
		return nil, notFound(config.Topic)
	}
	if b.subscriptions[config.Name] != nil {
		return nil, alreadyExists(config.Name)
	}
	config.TopicMessageRetentionDuration = t.config.MessageRetentionDuration
	s := &Subscription{broker: b, config: config, unacked: map[uint64]*entry{}, keys: map[string][]*entry{}, streams: map[*stream]struct{}{}}
	b.subscriptions[config.Name] = s
	t.subscriptions = append(t.subscriptions, s)
	return s, nil
}

func checkDeadline(seconds, least int32) error {
	if seconds < least || seconds > maxAckSeconds {
		return invalid("Invalid ack deadline given: it is outside the range that the service allows.")
	}
	return nil
}

func checkRetention(d *durationpb.Duration) error {
	if d != nil && (d.AsDuration() < 10*time.Minute || d.AsDuration() > 31*day) {
		return invalid("The value for message_retention_duration must be between 10 minutes and 31 days.")
	}
	return nil
}

// open finds a subscription that the caller may use.
func (b *Broker) open(name string) (*Subscription, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.subscriptions[name]
	if s == nil {
		return nil, notFound(name)
	}
	return s, s.refusal
}

// lock takes the broker's lock and ends the leases that have run out, so that no timer has to.
func (s *Subscription) lock() (unlock func()) {
	s.broker.mu.Lock()
	now := time.Now()
	for len(s.leases) > 0 && !s.leases[0].deadline.After(now) {
		s.requeue(s.leases[0])
		s.totals.Expired++
	}
	return s.broker.mu.Unlock
}

// Stats gives the counters as of now.
func (s *Subscription) Stats() Stats {
	defer s.lock()()
	stats := s.totals
	stats.Unacked = len(s.unacked)
	stats.Undelivered = len(s.unacked) - len(s.leases)
	stats.OpenStreams = len(s.streams)
	return stats
}

// ExpireLeases makes every delivered, unacked message deliverable again.
func (s *Subscription) ExpireLeases() {
	defer s.lock()()
	for _, e := range slices.SortedFunc(slices.Values(s.leases), func(a, b *entry) int { return cmp.Compare(a.id, b.id) }) {
		s.requeue(e)
		s.totals.Expired++
	}
}

// LoseAcks makes acks succeed without effect, or work again.
func (s *Subscription) LoseAcks(lose bool) {
	defer s.lock()()
	s.losingAcks = lose
}

// EndStreams ends the open streams with a status error, or cleanly with nil. Their leases run on.
func (s *Subscription) EndStreams(err error) {
	defer s.lock()()
	s.endStreams(err)
}

// SilenceStreams makes the open streams send nothing more, not even answers to pings. New ones work.
func (s *Subscription) SilenceStreams() {
	defer s.lock()()
	for st := range s.streams {
		st.silent = true
	}
}

// Refuse ends the open streams and fails every call with a status error, until Allow.
func (s *Subscription) Refuse(err error) {
	defer s.lock()()
	s.refusal = err
	s.endStreams(err)
}

// Deny withdraws all access, until Allow.
func (s *Subscription) Deny() { s.Refuse(errDenied) }

// HideSettings denies GetSubscription, as roles/pubsub.subscriber alone does.
func (s *Subscription) HideSettings() {
	defer s.lock()()
	s.hidden = true
}

// Allow undoes Deny and Refuse.
func (s *Subscription) Allow() {
	defer s.lock()()
	s.refusal = nil
}

// Delete removes the subscription from its topic. Its name is free to be used again.
func (s *Subscription) Delete() {
	defer s.lock()()
	b := s.broker
	if b.subscriptions[s.config.Name] != s {
		return
	}
	delete(b.subscriptions, s.config.Name)
	if t := b.topics[s.config.Topic]; t != nil {
		t.subscriptions = slices.DeleteFunc(t.subscriptions, func(other *Subscription) bool { return other == s })
	}
	s.endStreams(notFound(s.config.Name))
	b.room.notify()
}

func (s *Subscription) endStreams(err error) {
	for st := range s.streams {
		st.ended, st.endErr = true, err
	}
	s.changed.notify()
}
