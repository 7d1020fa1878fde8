package dead

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/internal/sql"
	"nestd/proto/decode"
)

const (
	saleSchema = `{"type":"record","name":"Sale","fields":[{"name":"till","type":"string"},
		{"name":"n","type":{"type":"enum","name":"N","symbols":["ZERO","ONE","TWO"]}}]}`
	sale = "\x02a\x04"
)

func TestADecodedLetterIsReadableAndReplaysWithoutItsSchema(t *testing.T) {
	s, file := openShop(t), filepath.Join(t.TempDir(), "sale.avsc")
	s.must(os.WriteFile(file, []byte(saleSchema), 0o600))
	strict := s.pipeline(true, fmt.Sprintf("schema: {file: %q}", file))
	s.receive(strict, sale)

	var out strings.Builder
	s.must(s.box(strict).Each(t.Context(), sql.DeadFilter{Data: true}, Printer{Out: &out, Zone: published.Location(), Data: true}.Text))
	if !strings.Contains(out.String(), `data: {"till":"a","n":"TWO"}`) {
		t.Errorf("it is shown as %s", &out)
	}
	s.replay(s.pipeline(false, ""), "1 0 0 0")
	s.expectItems("a2")
}

func TestAMessageThatWasKeptWholeReplaysUnderTheTopicsSchema(t *testing.T) {
	s := openShop(t)
	p, pubsub := s.pipeline(false, ""), s.cloud.PubSub
	schema, err := pubsub.Schemas.CreateSchema(t.Context(), &pubsubpb.CreateSchemaRequest{
		Parent: "projects/test", SchemaId: "sale", Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: saleSchema},
	})
	s.must(err)
	topic := &pubsubpb.Topic{Name: "projects/test/topics/sales", SchemaSettings: &pubsubpb.SchemaSettings{Schema: schema.Name, Encoding: pubsubpb.Encoding_BINARY}}
	s.must(pubsub.CreateTopic(topic))
	_, err = pubsub.CreateSubscription(&pubsubpb.Subscription{Name: p.Subscription, Topic: topic.Name})
	s.must(err)

	s.attributes[decode.SchemaRevisionAttribute], s.attributes[decode.SchemaEncodingAttribute] = schema.RevisionId, "BINARY"
	s.receive(p, sale) // which fetches no schema
	s.replay(p, "1 0 0 0")
	s.expectItems("a2")
}
