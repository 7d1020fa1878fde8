package dev

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/zeebo/xxh3"

	"nestd/internal/files"
	"nestd/internal/local/broker"
	"nestd/internal/trips"
	"nestd/proto"
	"nestd/proto/spec"
)

// Source gives events as a files.Reader does.
type Source interface {
	Next() (*files.Record, error)
	Close()
}

// Trips is a day of generated taxi trips, the same at each call.
func Trips() Source {
	return &generated{day: trips.Day{Date: time.Date(2022, time.April, 1, 0, 0, 0, 0, time.UTC), Count: 20_000, Seed: 1}}
}

type generated struct {
	day    trips.Day
	record files.Record
}

func (g *generated) Next() (*files.Record, error) {
	if g.record.Line == int64(g.day.Count) {
		return nil, io.EOF
	}
	data := g.day.Append(g.record.Data[:0], int(g.record.Line))
	g.record = files.Record{Data: data, File: "generated trips", Line: g.record.Line + 1, ID: xxh3.Hash128(data).Bytes()}
	return &g.record, nil
}

func (*generated) Close() {}

// feed publishes the events. It does not wait for a read that is blocked when ctx ends, since nothing can interrupt that.
func (s *session) feed(ctx context.Context) error {
	if s.Events == nil {
		return nil
	}
	done := make(chan error, 1)
	go func() {
		defer s.Events.Close()
		done <- s.publish(ctx)
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (s *session) publish(ctx context.Context) error {
	const batchBytes, perMessage, maxAttribute = 512 << 10, 200, 1024
	topic := topicOf(s.Config.Pipelines[0].Subscription)
	var batch []*pubsubpb.PubsubMessage
	for size := 0; ; {
		record, err := s.Events.Next()
		if errors.Is(err, io.EOF) {
			return s.cloud.PubSub.Publish(ctx, topic, batch...)
		} else if err != nil {
			return err
		}
		if err := errors.Join(ctx.Err(), s.places.add(record)); err != nil {
			return err
		}
		message := &pubsubpb.PubsubMessage{
			Data: bytes.Clone(record.Data), MessageId: hex.EncodeToString(record.ID[:]),
			Attributes: map[string]string{"nestd_file": strings.ToValidUTF8(record.File[max(len(record.File)-maxAttribute, 0):], "?"), "nestd_line": strconv.FormatInt(record.Line, 10)},
		}
		switch {
		case record.Err != nil:
			err = s.bury(ctx, message, proto.BadJSON, errors.Unwrap(record.Err).Error())
		case len(record.Data) > broker.MaxMessageBytes:
			err = s.bury(ctx, message, proto.OverLimit, fmt.Sprintf("more than the %d bytes of a Pub/Sub message; split it", broker.MaxMessageBytes))
		default:
			batch, size, s.published = append(batch, message), size+len(record.Data)+perMessage, s.published+1
			if size >= batchBytes {
				err = s.cloud.PubSub.Publish(ctx, topic, batch...)
				batch, size = batch[:0], 0
			}
		}
		if err != nil {
			return err
		}
	}
}

// bury makes a dead letter of a record that cannot become a message.
func (s *session) bury(ctx context.Context, m *pubsubpb.PubsubMessage, cause proto.Cause, reason string) error {
	table := s.Config.Pipelines[0].Table.With(spec.DeadSuffix).String()
	for s.cloud.BigQuery.Table(table) == nil { // the daemon is creating it
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	letter, err := json.Marshal(struct {
		Time       string            `json:"time"`
		Cause      proto.Cause       `json:"cause"`
		Reason     string            `json:"reason"`
		Data       []byte            `json:"data"`
		MessageID  string            `json:"message_id"`
		Position   int               `json:"position"`
		Attributes map[string]string `json:"attributes"`
	}{time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), cause, reason, m.Data, m.MessageId, 0, m.Attributes})
	if err != nil {
		return err
	}
	s.unreadable++
	return s.cloud.BigQuery.Insert(table, letter)
}
