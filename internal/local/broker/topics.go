package broker

import (
	"context"
	"maps"
	"slices"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// ReserveTopic adds a topic that a producer may still create once, and so give settings such as a schema.
// It leaves an existing topic as it is.
func (b *Broker) ReserveTopic(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.topics[name] == nil {
		b.topics[name] = &topic{config: &pb.Topic{Name: name}, reserved: true}
	}
}

// topicConfig gives nil if there is no such topic.
func (b *Broker) topicConfig(name string) *pb.Topic {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.topics[name]; t != nil {
		return t.config
	}
	return nil
}

func (b *Broker) checkSchemaSettings(settings *pb.SchemaSettings) error {
	if settings == nil {
		return nil
	}
	if settings.Encoding == pb.Encoding_ENCODING_UNSPECIFIED {
		return invalid("A topic with a schema needs an encoding: JSON or BINARY.")
	}
	_, err := b.Schemas.allowed(settings)
	return err
}

// UpdateTopic changes a topic's schema settings, and nothing else.
func (v publisher) UpdateTopic(_ context.Context, req *pb.UpdateTopicRequest) (*pb.Topic, error) {
	if paths := req.GetUpdateMask().GetPaths(); len(paths) != 1 || paths[0] != "schema_settings" {
		return nil, invalid("The embedded Pub/Sub can update only a topic's schema_settings.")
	}
	b, name, settings := v.broker, req.GetTopic().GetName(), req.GetTopic().GetSchemaSettings()
	if err := b.checkSchemaSettings(settings); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[name]
	if t == nil {
		return nil, notFound(name)
	}
	t.config = proto.CloneOf(t.config) // callers hold the old one without the lock
	t.config.SchemaSettings = settings
	return t.config, nil
}

// DeleteTopic removes a topic. Its subscriptions stay, and get no more messages.
func (v publisher) DeleteTopic(_ context.Context, req *pb.DeleteTopicRequest) (*emptypb.Empty, error) {
	b := v.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.topics[req.Topic] == nil {
		return nil, notFound(req.Topic)
	}
	delete(b.topics, req.Topic)
	return &emptypb.Empty{}, nil
}

// Names lists every topic and subscription, sorted.
func (b *Broker) Names() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append(slices.Sorted(maps.Keys(b.topics)), slices.Sorted(maps.Keys(b.subscriptions))...)
}
