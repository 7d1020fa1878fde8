package e2e

import (
	"context"
	"net"
	"path"
	"reflect"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"cloud.google.com/go/bigquery/storage/managedwriter"
	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// call is the start of a gRPC call, as the server saw it.
type call struct {
	header  metadata.MD
	request proto.Message
}

// recorder serves a world's services on a port of its own, and keeps the first call of each method.
type recorder struct {
	addr  string
	calls sync.Map // by method
}

func (w *world) record() *recorder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	r := &recorder{addr: listener.Addr().String()}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
			r.keep(ctx, request)
			return serve(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
			return serve(service, recordedStream{stream, r})
		}))
	w.cloud.PubSub.Register(server)
	w.bq.Register(server)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	w.Cleanup(server.Stop)
	return r
}

func (r *recorder) keep(ctx context.Context, request any) {
	method, _ := grpc.Method(ctx)
	header, _ := metadata.FromIncomingContext(ctx)
	r.calls.LoadOrStore(path.Base(method), call{header, proto.Clone(request.(proto.Message))})
}

func (w *world) firstCall(r *recorder, method string) call {
	w.Helper()
	var first any
	w.await("a call of "+method, func() (made bool) {
		first, made = r.calls.Load(method)
		return made
	})
	return first.(call)
}

type recordedStream struct {
	grpc.ServerStream
	recorder *recorder
}

func (s recordedStream) RecvMsg(request any) error {
	err := s.ServerStream.RecvMsg(request)
	if err == nil {
		s.recorder.keep(s.Context(), request)
	}
	return err
}

func (r *recorder) clientOptions() []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint(r.addr), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}

// receiveWithGooglesClient acks one message.
func (w *world) receiveWithGooglesClient(r *recorder) {
	client, err := pubsub.NewClient(w.Context(), "acme", r.clientOptions()...)
	w.must(err)
	defer client.Close()
	subscriber := client.Subscriber("events")
	subscriber.ReceiveSettings.MaxOutstandingMessages, subscriber.ReceiveSettings.MaxOutstandingBytes = -1, 64<<20
	ctx, stop := context.WithCancel(w.Context())
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer stop()
	receiving.Go(func() {
		if err := subscriber.Receive(ctx, func(_ context.Context, m *pubsub.Message) { m.Ack() }); err != nil {
			w.Error(err)
		}
	})
	w.publish(event(0, "ann"))
	w.firstCall(r, "ModifyAckDeadline")
	w.firstCall(r, "Acknowledge")
}

// appendWithGooglesClient sends the same rows as an append of nestd's, on a stream of its own.
func (w *world) appendWithGooglesClient(r *recorder, like *storagepb.AppendRowsRequest) {
	client, err := managedwriter.NewClient(w.Context(), "acme", r.clientOptions()...)
	w.must(err)
	defer client.Close()
	stream, err := client.NewManagedStream(w.Context(), managedwriter.WithType(managedwriter.CommittedStream),
		managedwriter.WithDestinationTable("projects/acme/datasets/data/tables/events"),
		managedwriter.WithSchemaDescriptor(like.GetProtoRows().WriterSchema.ProtoDescriptor))
	w.must(err)
	defer stream.Close()
	result, err := stream.AppendRows(w.Context(), like.GetProtoRows().Rows.SerializedRows, managedwriter.WithOffset(0))
	w.must(err)
	_, err = result.GetResult(w.Context())
	w.must(err)
}

// nestd makes its streaming calls itself, and Google's front end refuses some calls that a stand-in would take.
func TestCallsLookLikeThoseOfGooglesClients(t *testing.T) {
	w := newWorld(t)
	ours, theirs := w.record(), w.record()
	w.cloud.GRPCAddr = ours.addr
	d, sent := w.start(usual(held)), 0
	w.await("a receipt, which a message that is acked at once does not get", func() bool {
		w.publish(event(sent, "ann"))
		sent++
		return w.sub.Stats().Extended > 0
	})
	d.flush(sent)
	d.stop()
	w.receiveWithGooglesClient(theirs)
	w.appendWithGooglesClient(theirs, w.firstCall(ours, "AppendRows").request.(*storagepb.AppendRowsRequest))

	for _, method := range []string{"StreamingPull", "ModifyAckDeadline", "Acknowledge", "CreateWriteStream", "AppendRows"} {
		got, want := w.firstCall(ours, method), w.firstCall(theirs, method)
		if request, ok := got.request.(*storagepb.AppendRowsRequest); ok { // managedwriter leaves out what the documentation asks for
			want.header.Set("x-goog-request-params", "write_stream="+strings.ReplaceAll(request.WriteStream, "/", "%2F"))
		}
		got.anonymize()
		want.anonymize()
		if !proto.Equal(got.request, want.request) {
			t.Errorf("%s's first request is\n%v, and Google's client sends\n%v", method, got.request, want.request)
		}
		if !reflect.DeepEqual(got.header, want.header) {
			t.Errorf("%s's header is\n%v, and Google's client sends\n%v", method, got.header, want.header)
		}
	}
}

// anonymize removes what names the client, the stream or the delivery, and the limits that any caller chooses.
func (c call) anonymize() {
	for _, key := range []string{":authority", "user-agent", "x-goog-api-client"} {
		if c.header[key] != nil {
			c.header.Set(key, "some")
		}
	}
	m := c.request.ProtoReflect()
	for _, name := range []protoreflect.Name{"client_id", "trace_id", "write_stream", "ack_ids", "ack_deadline_seconds", "max_outstanding_messages"} {
		switch field := m.Descriptor().Fields().ByName(name); {
		case field == nil || field.Kind() == protoreflect.MessageKind:
		case field.Kind() == protoreflect.StringKind && !field.IsList() && m.Has(field):
			m.Set(field, protoreflect.ValueOfString("some"))
		default:
			m.Clear(field)
		}
	}
}
