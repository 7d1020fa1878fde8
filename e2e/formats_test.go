package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/proto/decode"
)

const eventSchema = "projects/acme/schemas/event"

// avroDefinition has the usual fields, with n as an enum, after some that are null.
func avroDefinition(nulls int) string {
	var fields strings.Builder
	for i := range nulls {
		fmt.Fprintf(&fields, `{"name":"unset%d","type":["null","string"]},`, i)
	}
	return `{"type":"record","name":"Event","fields":[` + fields.String() + `{"name":"id","type":"string"},
		{"name":"ts","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"n","type":{"type":"enum","name":"N","symbols":["ZERO","ONE","TWO"]}}]}`
}

func avroEvent(nulls, n int) []byte {
	data := fmt.Appendf(make([]byte, nulls), "\x04e%d", n)
	return binary.AppendVarint(binary.AppendVarint(data, time.Now().AddDate(0, 0, -3).UnixMicro()), int64(n))
}

// subscribeWithSchema adds the subscription "typed", whose topic has a schema with two revisions.
func (w *world) subscribeWithSchema() (revisions []string) {
	schemas := &w.cloud.PubSub.Schemas
	first, err := schemas.CreateSchema(w.Context(), &pubsubpb.CreateSchemaRequest{
		Parent: "projects/acme", SchemaId: "event", Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: avroDefinition(0)},
	})
	w.must(err)
	second, err := schemas.CommitSchema(w.Context(), &pubsubpb.CommitSchemaRequest{
		Name: eventSchema, Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: avroDefinition(1)},
	})
	w.must(err)
	w.must(w.cloud.PubSub.CreateTopic(&pubsubpb.Topic{
		Name: topic("typed"), SchemaSettings: &pubsubpb.SchemaSettings{Schema: eventSchema, Encoding: pubsubpb.Encoding_BINARY},
	}))
	w.sub = w.subscribe(&pubsubpb.Subscription{Name: "typed"})
	return []string{first.RevisionId, second.RevisionId}
}

func typedPipeline() string { return edit(usual(quick), "subscription: events", "subscription: typed") }

func (w *world) publishAvro(revision string, data []byte) {
	w.must(w.cloud.PubSub.Publish(w.Context(), topic("typed"), &pubsubpb.PubsubMessage{Data: data, Attributes: map[string]string{
		decode.SchemaNameAttribute: eventSchema, decode.SchemaRevisionAttribute: revision, decode.SchemaEncodingAttribute: "BINARY",
	}}))
}

func (w *world) deleteRevision(revision string) {
	_, err := w.cloud.PubSub.Schemas.DeleteSchemaRevision(w.Context(), &pubsubpb.DeleteSchemaRevisionRequest{Name: eventSchema + "@" + revision})
	w.must(err)
}

func TestASchemaThatCannotBeFetchedIsAnOutage(t *testing.T) {
	inBothModes(t, func(w *world) {
		revisions, schemas := w.subscribeWithSchema(), &w.cloud.PubSub.Schemas
		schemas.Refuse(status.Error(codes.Unavailable, "down"))
		w.start(typedPipeline())
		w.publishAvro(revisions[0], avroEvent(0, 0))
		w.publishAvro(revisions[1], avroEvent(1, 1))
		w.await("several attempts", func() bool { return schemas.Reads() > 2 })
		if acked := w.sub.Stats().Acked; acked > 0 {
			w.Errorf("%d messages were acked", acked)
		}
		schemas.Refuse(nil)
		w.awaitEvents(2)
		w.wantOnce(2)
	})
}

func TestABacklogOutlivesItsRevision(t *testing.T) {
	w := newWorld(t)
	revisions := w.subscribeWithSchema()
	w.writeConfig(typedPipeline())
	p := w.command("run", "--config", w.config).start()
	w.publishAvro(revisions[1], avroEvent(1, 0))
	w.awaitAcks()
	p.signal(os.Kill).exitCode()
	w.await("its streams to end", func() bool { return w.sub.Stats().OpenStreams == 0 })

	w.publishAvro(revisions[0], avroEvent(0, 1))
	w.publishAvro("_deleted-schema-revision_", avroEvent(0, 2))
	w.deleteRevision(revisions[0])
	w.start(typedPipeline())
	w.awaitEvents(3)
	w.wantOnce(3)
}

func TestFromALiveTopicToRows(t *testing.T) {
	w := newWorld(t)
	revisions := w.subscribeWithSchema()
	p := w.command("sample", "--topic", topic("typed"), "--count", "3").start()
	w.await("the subscription", func() bool { return strings.Contains(p.stderr.String(), "nestd-sample-") })
	for n := range 3 {
		w.publishAvro(revisions[n%2], avroEvent(n%2, n))
	}
	file := w.writeEvents(p.wantExit(0).stdout.String())
	w.writeConfig(typedPipeline())
	w.wantText(w.command("dev", "-c", w.config, file).start().wantExit(0).stdout.String(), "3 read = 3 written")
	w.command("backfill", "-c", w.config, "--state", t.TempDir(), file).start().wantExit(0)
	w.wantOnce(3)
}
