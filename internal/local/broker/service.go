package broker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"nestd/internal/local/internal/rest"
)

// pullWait is how long a unary Pull waits for a message.
const pullWait = time.Second

// Register serves the Publisher, Subscriber, Schema and IAM services.
func (b *Broker) Register(server *grpc.Server) {
	pb.RegisterPublisherServer(server, publisher{broker: b})
	pb.RegisterSubscriberServer(server, subscriber{broker: b})
	pb.RegisterSchemaServiceServer(server, &b.Schemas)
	iampb.RegisterIAMPolicyServer(server, policy{broker: b})
}

// Handler serves POST /v1/projects/P/topics/T:publish.
func (b *Broker) Handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", rest.Unknown)
	routes.Handle("POST /v1/projects/{project}/topics/{call}", rest.Handle(b.publishJSON))
	return http.MaxBytesHandler(routes, 2*MaxMessageBytes) // room for base64
}

func (b *Broker) publishJSON(r *http.Request) (map[string][]string, error) {
	topicID, ok := strings.CutSuffix(r.PathValue("call"), ":publish")
	if !ok {
		return nil, invalid("To publish, end the URL with :publish.")
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, invalid("Cannot read the request, which may hold at most 10 MB of messages: " + err.Error())
	}
	req := &pb.PublishRequest{}
	if err := protojson.Unmarshal(body, req); err != nil {
		return nil, invalid(`Invalid JSON payload received; send {"messages": [{"data": "BASE64"}]}: ` + err.Error())
	}
	req.Topic = "projects/" + r.PathValue("project") + "/topics/" + topicID
	response, err := publisher{broker: b}.Publish(r.Context(), req)
	return map[string][]string{"messageIds": response.GetMessageIds()}, err
}

type publisher struct {
	pb.UnimplementedPublisherServer
	broker *Broker
}

func (v publisher) CreateTopic(_ context.Context, config *pb.Topic) (*pb.Topic, error) {
	return config, v.broker.CreateTopic(config)
}

func (v publisher) GetTopic(_ context.Context, req *pb.GetTopicRequest) (*pb.Topic, error) {
	if config := v.broker.topicConfig(req.Topic); config != nil {
		return config, nil
	}
	return nil, notFound(req.Topic)
}

func (v publisher) Publish(_ context.Context, req *pb.PublishRequest) (*pb.PublishResponse, error) {
	size := 0
	for _, m := range req.Messages {
		m.MessageId, m.PublishTime = "", nil // the service's to set
		size += len(m.Data)
	}
	switch n := len(req.Messages); {
	case n == 0:
		return nil, invalid("The request contains no messages.")
	case n > maxPublishMessages:
		return nil, tooLarge("message_count", n, maxPublishMessages)
	case size > MaxMessageBytes:
		return nil, tooLarge("request_size", size, MaxMessageBytes)
	}
	if err := v.broker.validate(req.Topic, req.Messages); err != nil {
		return nil, err
	}
	ids, err := v.broker.publish(req.Topic, req.Messages)
	return &pb.PublishResponse{MessageIds: ids}, err
}

type subscriber struct {
	pb.UnimplementedSubscriberServer
	broker *Broker
}

func (v subscriber) CreateSubscription(_ context.Context, config *pb.Subscription) (*pb.Subscription, error) {
	s, err := v.broker.CreateSubscription(config)
	if err != nil {
		return nil, err
	}
	return s.config, nil
}

func (v subscriber) GetSubscription(_ context.Context, req *pb.GetSubscriptionRequest) (*pb.Subscription, error) {
	s, err := v.broker.open(req.Subscription)
	if err != nil {
		return nil, err
	}
	defer s.lock()()
	if s.hidden {
		return nil, errDenied
	}
	return s.config, nil
}

func (v subscriber) DeleteSubscription(_ context.Context, req *pb.DeleteSubscriptionRequest) (*emptypb.Empty, error) {
	s, err := v.broker.open(req.Subscription)
	if err != nil {
		return nil, err
	}
	s.Delete()
	return &emptypb.Empty{}, nil
}

func (v subscriber) Pull(ctx context.Context, req *pb.PullRequest) (*pb.PullResponse, error) {
	s, err := v.broker.open(req.Subscription)
	if err != nil {
		return nil, err
	}
	if req.MaxMessages <= 0 {
		return nil, invalid("max_messages must be positive.")
	}
	ctx, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	// The only error is that the wait ended, which is an empty answer.
	response, _ := (&stream{sub: s, ackSeconds: s.config.AckDeadlineSeconds}).next(ctx, int(req.MaxMessages))
	return &pb.PullResponse{ReceivedMessages: response.GetReceivedMessages()}, nil
}

type ackRequest interface {
	proto.Message
	GetSubscription() string
	GetAckIds() []string
}

func (v subscriber) openForAcks(req ackRequest) (*Subscription, error) {
	if len(req.GetAckIds()) == 0 {
		return nil, invalid("You have not specified an ack ID in the request.")
	}
	if proto.Size(req) > maxAckRequestBytes {
		return nil, invalid("Request payload size exceeds the limit: 524288 bytes.")
	}
	return v.broker.open(req.GetSubscription())
}

func (v subscriber) Acknowledge(_ context.Context, req *pb.AcknowledgeRequest) (*emptypb.Empty, error) {
	s, err := v.openForAcks(req)
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.acknowledge(req.AckIds)
}

func (v subscriber) ModifyAckDeadline(_ context.Context, req *pb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	s, err := v.openForAcks(req)
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.modifyDeadline(req.AckIds, req.AckDeadlineSeconds)
}

type policy struct {
	iampb.UnimplementedIAMPolicyServer
	broker *Broker
}

func (v policy) TestIamPermissions(ctx context.Context, req *iampb.TestIamPermissionsRequest) (*iampb.TestIamPermissionsResponse, error) {
	var err error
	if topicName.MatchString(req.Resource) {
		_, err = publisher{broker: v.broker}.GetTopic(ctx, &pb.GetTopicRequest{Topic: req.Resource})
	} else {
		_, err = v.broker.open(req.Resource)
	}
	if errors.Is(err, errDenied) {
		return &iampb.TestIamPermissionsResponse{}, nil
	}
	return &iampb.TestIamPermissionsResponse{Permissions: req.Permissions}, err
}
