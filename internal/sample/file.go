// Package sample copies messages from a live topic to a file, and reads such files.
package sample

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protojson"

	"nestd/ingest/topicschema"
	"nestd/proto/decode"
)

// record is one message of a file, in the shape of `gcloud pubsub subscriptions pull --format=json`.
type record struct {
	Message *message `json:"message"`
	// Schema is the Pub/Sub schema revision that the message names, on the first record that names it.
	Schema json.RawMessage `json:"schema,omitempty"`
}

type message struct {
	Attributes  map[string]string `json:"attributes,omitempty"`
	Data        string            `json:"data,omitempty"` // base64
	MessageID   string            `json:"messageId"`
	OrderingKey string            `json:"orderingKey,omitempty"`
	PublishTime time.Time         `json:"publishTime"`
}

// IsMessage reports whether a file's record is a Pub/Sub message, rather than an event.
func IsMessage(text []byte) bool {
	var r struct {
		Message *message `json:"message"`
	}
	var fields map[string]json.RawMessage
	if !bytes.Contains(text, []byte(`"publishTime"`)) || json.Unmarshal(text, &r) != nil || json.Unmarshal(text, &fields) != nil {
		return false
	}
	for _, name := range []string{"message", "schema", "ackId", "ackStatus", "ack_status", "deliveryAttempt", "subscription"} {
		delete(fields, name)
	}
	m := r.Message
	return len(fields) == 0 && m != nil && m.MessageID != "" && !m.PublishTime.IsZero() && (m.Data != "" || len(m.Attributes) > 0)
}

// toStandard takes base64 in either alphabet, since gcloud writes the one that is safe in URLs.
var toStandard = strings.NewReplacer("-", "+", "_", "/", "=", "")

// Reader turns the records of one file into messages. Its zero value is ready.
type Reader struct {
	// Size is the length of the last message's data as it was published.
	Size int

	schemas map[string]decode.Schema // by revision
}

// Read gives a record's message. If the file has given its schema, the message is decoded and so needs none.
func (r *Reader) Read(text []byte) (decode.Message, error) {
	var rec record
	if err := json.Unmarshal(text, &rec); err != nil || rec.Message == nil {
		return decode.Message{}, errors.New(`not a Pub/Sub message like the file's first: each record must be {"message": {"data": BASE64, …}}`)
	}
	data, err := base64.RawStdEncoding.DecodeString(toStandard.Replace(rec.Message.Data))
	if err != nil {
		return decode.Message{}, errors.New("the message's data is not base64: write the file again with nestd sample, or with gcloud's --format=json")
	}
	if rec.Schema != nil {
		if err := r.define(rec.Schema); err != nil {
			return decode.Message{}, fmt.Errorf("the record's schema cannot be used: %w", err)
		}
	}
	m := decode.Message{Data: data, ID: []byte(rec.Message.MessageID), PublishTime: rec.Message.PublishTime, Attributes: rec.Message.Attributes}
	r.Size = len(data)
	if schema := r.schemas[m.Attributes[decode.SchemaRevisionAttribute]]; schema != nil {
		detached, err := decode.Detach(m, schema)
		if err != nil {
			return m, err
		}
		return detached, nil
	}
	return m, nil
}

func (r *Reader) define(text []byte) error {
	var definition pb.Schema
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, &definition); err != nil {
		return err
	}
	schema, err := topicschema.Compile(&definition)
	if err != nil {
		return err
	}
	if r.schemas == nil {
		r.schemas = map[string]decode.Schema{}
	}
	r.schemas[definition.RevisionId] = schema
	return nil
}
