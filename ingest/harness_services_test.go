package ingest

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/proto"
)

// queueSubscription delivers what is put in its queue, once, and counts what becomes of the messages.
type queueSubscription struct {
	queue                  chan []proto.Message
	serial                 atomic.Int64
	acked, nacked, renewed atomic.Int64
	// onAck and onExtend, if set, may fail those calls.
	onAck    func(context.Context) error
	onExtend func(ackIDs []string, lease time.Duration) error
	waiting  atomic.Pointer[error]
}

// publish makes one delivery.
func (q *queueSubscription) publish(at time.Time, texts ...string) {
	var messages []proto.Message
	for _, text := range texts {
		messages = append(messages, proto.Message{ID: fmt.Append(nil, q.serial.Add(1)), Data: []byte(text), PublishTime: at})
	}
	q.queue <- messages
}

func (q *queueSubscription) Check(context.Context) error { return nil }

func (q *queueSubscription) Waiting() error {
	if err := q.waiting.Load(); err != nil {
		return *err
	}
	return nil
}

func (q *queueSubscription) Receive(ctx context.Context, deliveries chan<- *Delivery) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case messages := <-q.queue:
			d := &Delivery{Messages: messages}
			for _, m := range messages {
				d.AckIDs = append(d.AckIDs, string(m.ID))
			}
			deliveries <- d
		}
	}
}

func (q *queueSubscription) Ack(ctx context.Context, ackIDs []string) error {
	if q.onAck != nil {
		if err := q.onAck(ctx); err != nil {
			return err
		}
	}
	q.acked.Add(int64(len(ackIDs)))
	return nil
}

func (q *queueSubscription) Extend(ctx context.Context, ackIDs []string, lease time.Duration) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case q.onExtend != nil:
		return q.onExtend(ackIDs, lease)
	case lease == 0:
		q.nacked.Add(int64(len(ackIDs)))
	default:
		q.renewed.Add(int64(len(ackIDs)))
	}
	return nil
}

// memoryTable keeps the rows that it is sent at the right offsets.
type memoryTable struct {
	stalled  atomic.Bool // it does not answer appends
	identity atomic.Int64
	refusal  error // of Prepare
	expiry   time.Duration
	// rejects, if set, picks the rows to reject. Only the first of a request is named, or with nameNone none.
	rejects  func(record) bool
	nameNone bool
	// before, if set, is called at each append, and may delay or fail it.
	before func(ctx context.Context, stream string, bytes int) error

	mu        sync.Mutex
	streams   []int64 // their lengths; -1 for a pending one
	rows      []record
	sentBytes int
}

func (m *memoryTable) Prepare(context.Context, *proto.Layout) (string, error) {
	return fmt.Sprint("table", m.identity.Load()), m.refusal
}
func (m *memoryTable) Expiry() time.Duration                            { return m.expiry }
func (m *memoryTable) NewStream(context.Context) (string, error)        { return m.newStream(0), nil }
func (m *memoryTable) NewPendingStream(context.Context) (string, error) { return m.newStream(-1), nil }
func (m *memoryTable) Release(string)                                   {}

func (m *memoryTable) newStream(length int64) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams = append(m.streams, length)
	return strconv.Itoa(len(m.streams) - 1)
}

func (m *memoryTable) length(stream string) *int64 {
	i, err := strconv.Atoi(stream)
	must(err)
	return &m.streams[i]
}

func (m *memoryTable) Finalize(_ context.Context, stream string) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *m.length(stream), nil
}

func (m *memoryTable) Append(ctx context.Context, stream string, offset int64, shape *proto.Column, rows [][]byte) error {
	if m.stalled.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	size, parsed := 0, []record{}
	for _, row := range rows {
		size, parsed = size+len(row), append(parsed, parseRow(shape, row))
	}
	if m.before != nil {
		if err := m.before(ctx, stream, size); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sentBytes += size
	length := m.length(stream)
	if size > 10<<20 {
		return status.Error(codes.InvalidArgument, "the request is too large")
	} else if offset < *length {
		return status.Error(codes.AlreadyExists, "the offset is taken")
	}
	for i, row := range parsed {
		if m.rejects != nil && m.rejects(row) && m.nameNone {
			return &fault.Refusal{Reason: "poison"}
		} else if m.rejects != nil && m.rejects(row) {
			return fault.RowErrors{i: "poison"}
		}
	}
	if *length >= 0 {
		*length += int64(len(rows))
		m.rows = append(m.rows, parsed...)
	}
	return nil
}

func (m *memoryTable) landed() []record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rows
}

// values gives the n of each event, in the order of the table.
func (m *memoryTable) values() (ns []int64) {
	for _, row := range m.landed() {
		for _, e := range row.all("e") {
			ns = append(ns, e.get("n").number)
		}
	}
	return ns
}

type blindSink struct{ Sink }

func (s blindSink) NewWriter() SinkWriter { return struct{ SinkWriter }{s.Sink.NewWriter()} }

func isPoisoned(row record) bool {
	for _, e := range row.all("e") {
		if e.get("text").text == "poison" {
			return true
		}
	}
	return false
}
