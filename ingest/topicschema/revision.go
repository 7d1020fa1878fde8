package topicschema

import (
	"bytes"
	"errors"
	"strings"
	"sync"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nestd/proto/decode"
	"nestd/proto/decode/avro"
	"nestd/proto/decode/protobuf"
	"nestd/proto/decode/schema"
	"nestd/proto/spec"
)

// Compile prepares one revision of a Pub/Sub schema.
func Compile(s *pb.Schema) (decode.Schema, error) {
	switch s.Type {
	case pb.Schema_AVRO:
		return avro.Parse(s.Definition)
	case pb.Schema_PROTOCOL_BUFFER:
		message, err := Descriptor(s)
		if err != nil {
			return nil, err
		}
		return protobuf.New(message), nil
	default:
		return nil, errors.New("the schema is neither Avro nor Protobuf")
	}
}

// Descriptor gives the message type of a Protobuf schema.
func Descriptor(s *pb.Schema) (protoreflect.MessageDescriptor, error) {
	if compiled := s.GetCompiledProtoSchema(); compiled != nil {
		return schema.DescriptorFromSet(compiled.CompiledBytes, compiled.RootMessage)
	}
	const file = "schema.proto"
	return schema.Descriptor(&spec.Schema{File: file, Files: map[string]string{file: s.Definition}})
}

// revision is a definition, and its reader once a message has needed that.
type revision struct {
	*pb.Schema
	reader func() decode.Schema // gives nil if the definition does not compile
}

func newRevision(s *pb.Schema) *revision {
	return &revision{s, sync.OnceValue(func() decode.Schema {
		reader, err := Compile(s)
		if err != nil {
			return nil
		}
		return reader
	})}
}

// schemaName leaves out the @REVISION that some of Pub/Sub's answers have.
func (r *revision) schemaName() string {
	name, _, _ := strings.Cut(r.Name, "@")
	return name
}

// candidates reads binary Avro that one of several revisions wrote. Bytes can fit the wrong revision, so all those
// that fit must agree.
type candidates []decode.Schema

var errAmbiguous = &decode.Error{Cause: decode.BadMessage, Reason: "binary Avro of a deleted schema revision, which saved revisions read " +
	"in different ways; give its definition as schema: {file: FILE} in the config"}

func (c candidates) ReadBinary(t *decode.Tape, data []byte) *decode.Error {
	var agreed []byte
	chosen := c[0]
	for _, s := range c {
		t.Reset()
		if s.ReadBinary(t, data) != nil {
			continue
		}
		text := t.AppendJSON(nil, 0, nil)
		if agreed != nil && !bytes.Equal(text, agreed) {
			return errAmbiguous
		}
		agreed, chosen = text, s
	}
	t.Reset()
	return chosen.ReadBinary(t, data)
}

func (c candidates) ReadJSON(t, object *decode.Tape) *decode.Error { return c[0].ReadJSON(t, object) }
