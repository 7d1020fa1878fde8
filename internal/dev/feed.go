package dev

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"nestd/ingest"
	"nestd/internal/files"
	"nestd/internal/local/broker"
	"nestd/internal/trips"
	"nestd/proto"
)

// Trips is a day of generated taxi trips, the same at each call.
func Trips() files.Source {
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

var errOverLimit = fmt.Errorf("more than the %d bytes of a Pub/Sub message; split it", broker.MaxMessageBytes)

// publisher sends records to a pipeline's topic. One that cannot be a message goes straight to the pipeline, as a dead letter.
type publisher struct {
	broker   *broker.Broker
	topic    string
	pipeline *ingest.Pipeline
	places   *places
	now      time.Time

	records    int64
	messages   []*pubsubpb.PubsubMessage
	size       int // of messages
	unreadable ingest.Input
}

// run publishes the records. It does not wait for a read that is blocked when ctx ends, since nothing can interrupt that.
func (p *publisher) run(ctx context.Context, records files.Source) error {
	done := make(chan error, 1)
	go func() {
		defer records.Close()
		done <- p.publishAll(ctx, records)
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

func (p *publisher) publishAll(ctx context.Context, records files.Source) error {
	const batchBytes = 512 << 10
	for {
		record, err := records.Next()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF):
			return p.flush(ctx)
		case err != nil:
			return err
		}
		if err := p.add(record); err != nil {
			return err
		}
		if p.size+p.unreadable.Size() < batchBytes {
			continue
		}
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
}

func (p *publisher) add(record *files.Record) error {
	const perMessage, maxAttribute = 200, 1024
	var m proto.Message
	record.Fill(&m, p.now)
	p.records++
	switch {
	case record.Err != nil:
		p.reject(&m, proto.BadJSON, errors.Unwrap(record.Err))
	case len(m.Data) > broker.MaxMessageBytes:
		p.reject(&m, proto.OverLimit, errOverLimit)
	default:
		m.Attributes[files.FileAttribute] = strings.ToValidUTF8(record.File[max(len(record.File)-maxAttribute, 0):], "?")
		p.size += len(m.Data) + perMessage
		p.messages = append(p.messages, &pubsubpb.PubsubMessage{
			Data: bytes.Clone(m.Data), MessageId: string(m.ID), PublishTime: timestamppb.New(m.PublishTime), Attributes: m.Attributes,
		})
	}
	return p.places.add(m.ID, record)
}

func (p *publisher) reject(m *proto.Message, cause proto.Cause, reason error) {
	var batch proto.Batch
	batch.Reset(p.now, proto.AllDays)
	batch.Reject(m, cause, reason.Error())
	p.unreadable.Add(nil, batch.Letters)
}

func (p *publisher) flush(ctx context.Context) error {
	err := p.broker.Publish(ctx, p.topic, p.messages...)
	p.messages, p.size = p.messages[:0], 0
	if err != nil || p.unreadable.Size() == 0 {
		return err
	}
	return p.pipeline.Ingest(&p.unreadable)
}
