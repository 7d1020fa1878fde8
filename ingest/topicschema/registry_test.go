package topicschema_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"nestd/ingest/fault"
	"nestd/ingest/topicschema"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/proto/decode"
)

const name, deletedRevision = "projects/p/schemas/trip", "_deleted-schema-revision_"

// avroSchema has a field of this name and type.
func avroSchema(id, field, typ string) *pb.Schema {
	return &pb.Schema{Name: name, Type: pb.Schema_AVRO, RevisionId: id,
		Definition: fmt.Sprintf(`{"type":"record","name":"T","fields":[{"name":%q,"type":%q}]}`, field, typ)}
}

func message(schema, id, encoding, data string) decode.Message {
	return decode.Message{Data: []byte(data), Attributes: map[string]string{
		decode.SchemaNameAttribute: schema, decode.SchemaRevisionAttribute: id, decode.SchemaEncodingAttribute: encoding,
	}}
}

// expect holds that a message gives an event, or a dead letter, whose text has want in it.
func expect(t *testing.T, r *topicschema.Registry, m decode.Message, want string) {
	t.Helper()
	if err := r.Resolve(t.Context(), []decode.Message{m}); err != nil {
		t.Fatal(err)
	}
	d := decode.New(decode.Options{Revisions: r})
	d.Open(&m)
	var got string
	if e := d.Next(); e.Err != nil {
		got = e.Err.Reason
	} else {
		got = string(e.AppendJSON(nil, 0, nil))
	}
	if !strings.Contains(got, want) {
		t.Errorf("%v: got %s, want %s", m.Attributes, got, want)
	}
}

func listing(revisions ...*pb.Schema) topicschema.Source {
	return func(context.Context, string) ([]*pb.Schema, error) { return revisions, nil }
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestFetchesOnlyTheTopicsSchema(t *testing.T) {
	cloud := must(local.Start(local.Options{}))
	defer cloud.Close()
	schemas, ctx := &cloud.PubSub.Schemas, t.Context()
	first := must(schemas.CreateSchema(ctx, &pb.CreateSchemaRequest{Parent: "projects/p", SchemaId: "trip", Schema: avroSchema("", "a", "long")}))
	other := must(schemas.CreateSchema(ctx, &pb.CreateSchemaRequest{Parent: "projects/p", SchemaId: "other", Schema: avroSchema("", "secret", "long")}))
	must(0, cloud.PubSub.CreateTopic(&pb.Topic{Name: "projects/p/topics/trips", SchemaSettings: &pb.SchemaSettings{Schema: name, Encoding: pb.Encoding_BINARY}}))
	must(cloud.PubSub.CreateSubscription(&pb.Subscription{Name: "projects/p/subscriptions/trips", Topic: "projects/p/topics/trips"}))
	r := topicschema.NewRegistry(topicschema.OfSubscription(gcp.Endpoints{PubSub: cloud.GRPCAddr}, "projects/p/subscriptions/trips"))

	schemas.Refuse(status.Error(codes.PermissionDenied, "no"))
	err := r.Resolve(ctx, []decode.Message{message(name, first.RevisionId, "BINARY", "\x02")})
	if err == nil || fault.Classify(err) != fault.Denied || !strings.Contains(err.Error(), "roles/pubsub.viewer") {
		t.Errorf("a refusal gave %v", err)
	}
	schemas.Refuse(nil)

	expect(t, r, message(other.Name, first.RevisionId, "BINARY", "\x02"), `{"a":1}`)
	expect(t, r, message(other.Name, other.RevisionId, "BINARY", "\x02"), "not the topic's")
	second := must(schemas.CommitSchema(ctx, &pb.CommitSchemaRequest{Name: name, Schema: avroSchema("", "b", "long")}))
	expect(t, r, message(name, second.RevisionId, "BINARY", "\x02"), `{"b":1}`)
	reads := schemas.Reads()
	expect(t, r, message(name, first.RevisionId, "BINARY", "\x02"), `{"a":1}`)
	if schemas.Reads() != reads {
		t.Error("a known revision was fetched again")
	}
}

func TestSavedRevisionsOutliveTheirDeletion(t *testing.T) {
	live := avroSchema("4", "d", "long")
	before := topicschema.NewRegistry(listing(live, avroSchema("3", "c", "boolean"), avroSchema("2", "b", "string"), avroSchema("1", "a", "long")))
	expect(t, before, message(name, "4", "BINARY", "\x02"), `{"d":1}`)
	saved := before.Unsaved()
	if saved == nil || before.Unsaved() != nil {
		t.Fatal("want the definitions once")
	}
	r := topicschema.NewRegistry(listing(live))
	must(0, r.Load(saved))
	expect(t, r, message(name, "1", "BINARY", "\x02"), `{"a":1}`)
	expect(t, r, message(name, deletedRevision, "BINARY", "\x02x"), `{"b":"x"}`)
	expect(t, r, message("_deleted-schema_", deletedRevision, "BINARY", "\x04"), `{"a":2}`)
	expect(t, r, message(name, deletedRevision, "BINARY", "\x00"), "read in different ways")
	expect(t, r, message(name, "9", "BINARY", "\x02"), "deleted, unusable")
	expect(t, r, message(name, "9", "JSON", `{"d":5}`), `{"d":5}`)
	if r.Unsaved() != nil {
		t.Error("nothing new was fetched")
	}
}

func TestCompiledProtobufAndItsDeletedRevisions(t *testing.T) {
	set := &descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(sourcecontextpb.File_google_protobuf_source_context_proto)}}
	r := topicschema.NewRegistry(listing(&pb.Schema{Name: name + "@1", RevisionId: "1", Type: pb.Schema_PROTOCOL_BUFFER, Configuration: &pb.Schema_CompiledProtoSchema{
		CompiledProtoSchema: &pb.CompiledProtoSchema{RootMessage: "google.protobuf.SourceContext", CompiledBytes: must(proto.Marshal(set))},
	}}))
	expect(t, r, message(name, "1", "BINARY", "\x0a\x01x"), `{"file_name":"x"}`)
	expect(t, r, message(name, deletedRevision, "BINARY", "\x0a\x01x"), `{"file_name":"x"}`)
	expect(t, r, message("projects/p/schemas/earlier", "0", "BINARY", "\x0a\x01x"), "not the topic's")
}

func TestMadeUpRevisionsCostFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		r := topicschema.NewRegistry(func(context.Context, string) ([]*pb.Schema, error) { calls++; return nil, nil })
		for round := 1; round <= 2; round++ {
			for i := range 1000 {
				expect(t, r, message(name, fmt.Sprint(i/10), "JSON", `{"a":1}`), `{"a":1}`)
			}
			if calls != 20*round {
				t.Fatalf("%d calls in %d minutes", calls, round)
			}
			time.Sleep(time.Minute)
		}
	})
}
