package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"nestd/ingest/topicschema"
	"nestd/proto/decode"
	"nestd/proto/decode/avro"
)

// revision is one definition of a schema.
type revision struct {
	*pb.Schema
	fits validator
}

// validator says why data is not one datum of a definition. It uses the formats' libraries, and not nestd's readers.
type validator func(data []byte, isJSON bool) error

func newValidator(s *pb.Schema) (validator, error) {
	switch s.GetType() {
	case pb.Schema_AVRO:
		return avroValidator(s.Definition)
	case pb.Schema_PROTOCOL_BUFFER:
		return protobufValidator(s)
	default:
		return nil, errors.New("its type must be AVRO or PROTOCOL_BUFFER")
	}
}

func avroValidator(definition string) (validator, error) {
	codec, err := avro.Codec(definition)
	return func(data []byte, isJSON bool) error {
		var datum any
		if isJSON {
			return codec.DecodeJSON(data, &datum)
		}
		rest, err := codec.Decode(data, &datum)
		if err == nil && len(rest) > 0 {
			return errors.New("more bytes follow the datum")
		}
		return err
	}, err
}

func protobufValidator(s *pb.Schema) (validator, error) {
	descriptor, err := topicschema.Descriptor(s)
	if err != nil {
		return nil, err
	}
	if s.Definition != "" && descriptor.ParentFile().Imports().Len() > 0 {
		return nil, errors.New("a definition may have no imports; define each type inside the message")
	}
	return func(data []byte, isJSON bool) error {
		if isJSON {
			return protojson.Unmarshal(data, dynamicpb.NewMessage(descriptor))
		}
		return proto.Unmarshal(data, dynamicpb.NewMessage(descriptor))
	}, nil
}

// validate checks messages against their topic's schema, if it has one, and gives each the attributes of the newest
// revision that it fits. As in Pub/Sub, a schema name that the publisher set is kept.
func (b *Broker) validate(topicName string, messages []*pb.PubsubMessage) error {
	settings := b.topicConfig(topicName).GetSchemaSettings()
	if settings == nil {
		return nil
	}
	allowed, err := b.Schemas.allowed(settings)
	if err != nil {
		return err
	}
	for _, m := range messages {
		var newestErr error
		i := slices.IndexFunc(allowed, func(r *revision) bool {
			err := r.fits(m.Data, settings.Encoding == pb.Encoding_JSON)
			newestErr = cmp.Or(newestErr, err)
			return err == nil
		})
		if i < 0 {
			return invalid(fmt.Sprintf("Invalid data in message: Message failed schema validation. (%v)", newestErr))
		}
		if m.Attributes == nil {
			m.Attributes = map[string]string{}
		}
		m.Attributes[decode.SchemaNameAttribute] = cmp.Or(m.Attributes[decode.SchemaNameAttribute], settings.Schema)
		m.Attributes[decode.SchemaRevisionAttribute] = allowed[i].RevisionId
		m.Attributes[decode.SchemaEncodingAttribute] = settings.Encoding.String()
	}
	return nil
}
