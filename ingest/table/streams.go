package table

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/proto"
)

// streams creates a table's write streams, and keeps a connection open for each one in use.
type streams struct {
	client       *Client
	table        resource
	tableCreated *atomic.Int64 // as of the last Prepare

	mu   sync.Mutex
	open map[string]*stream
}

// stream is what this process knows of a write stream. One goroutine uses it at a time.
type stream struct {
	tableCreated int64       // the creation time of its table; zero if an earlier process made the stream
	connection   *connection // nil if none is open
}

// NewStream creates a stream whose rows are in the table as soon as they are appended.
func (s *streams) NewStream(ctx context.Context) (string, error) {
	return s.create(ctx, storagepb.WriteStream_COMMITTED)
}

// NewPendingStream creates a stream whose rows BigQuery checks, and never adds to the table.
func (s *streams) NewPendingStream(ctx context.Context) (string, error) {
	return s.create(ctx, storagepb.WriteStream_PENDING)
}

func (s *streams) create(ctx context.Context, kind storagepb.WriteStream_Type) (string, error) {
	tableCreated := s.tableCreated.Load()
	request := &storagepb.CreateWriteStreamRequest{Parent: s.table.path(), WriteStream: &storagepb.WriteStream{Type: kind}}
	created, err := s.client.writer.CreateWriteStream(ctx, request, gcp.NoRetry)
	if err != nil {
		return "", s.explain(ctx, "open a stream to", nil, err)
	}
	s.find(created.Name).tableCreated = tableCreated
	return created.Name, nil
}

func (s *streams) find(name string) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[name] == nil {
		s.open[name] = &stream{}
	}
	return s.open[name]
}

// Append adds all of the rows, which are messages of shape's fields, at an offset of a stream, or adds none.
// A negative offset appends at the end.
func (s *streams) Append(ctx context.Context, name string, offset int64, shape *proto.Column, rows [][]byte) error {
	st := s.find(name)
	if !st.connection.suits(shape) {
		st.disconnect()
		var err error
		st.connection, err = connect(ctx, s.client.writer, name, shape)
		if err != nil {
			return s.explain(ctx, "append to", st, fault.Unsent{Err: err})
		}
	}
	err := st.connection.append(ctx, offset, rows)
	if err == nil || fault.Classify(err) == fault.BadRows {
		return err
	}
	st.disconnect() // the retry would hang on a stalled connection, and an open one keeps the table's old schema
	return s.explain(ctx, "append to", st, hideRows(err, s.client.ShowRefusals))
}

// Finalize ends a stream, so that no append can commit late, and returns how many rows it has.
func (s *streams) Finalize(ctx context.Context, name string) (rows int64, err error) {
	st := s.find(name)
	st.disconnect()
	response, err := s.client.writer.FinalizeWriteStream(ctx, &storagepb.FinalizeWriteStreamRequest{Name: name}, gcp.NoRetry)
	if err != nil {
		return 0, s.explain(ctx, "finalize a stream of", st, err)
	}
	s.Release(name)
	return response.RowCount, nil
}

// Release closes a stream's connection. The stream can still be used.
func (s *streams) Release(name string) {
	s.mu.Lock()
	st := s.open[name]
	delete(s.open, name)
	s.mu.Unlock()
	if st != nil {
		st.disconnect()
	}
}

func (st *stream) disconnect() {
	if st.connection != nil {
		st.connection.close()
		st.connection = nil
	}
}

// propagation is how long the Write API may take to learn of a new table.
const propagation = 10 * time.Minute

// explain describes a failed call on st, which is nil for a call that creates a stream. The Write API answers
// PERMISSION_DENIED also for a table that is missing or new, so explain looks at the table before it blames IAM.
func (s *streams) explain(ctx context.Context, action string, st *stream, err error) error {
	if fault.Classify(err) != fault.Denied {
		return s.table.explain(action, err)
	}
	because := func(kind fault.Kind, cause string) error {
		return fault.As(kind, fmt.Errorf("cannot %s %s, %s: %w", action, s.table.name, cause, err))
	}
	table, lookupErr := s.table.get(ctx)
	if lookupErr != nil {
		return s.table.explain(action, err)
	}
	if table == nil {
		return because(fault.Missing, "which does not exist")
	}
	granted, known := s.table.mayAppend(ctx)
	isNew := time.Since(time.UnixMilli(table.CreationTime)) < propagation
	switch {
	case known && !granted:
		return s.table.explain(action, err)
	case st != nil && st.tableCreated != table.CreationTime && (st.tableCreated != 0 || granted || isNew):
		return because(fault.Missing, "which has been created again since the stream was")
	case isNew:
		return because(fault.NotVisible, "which is too new for the Write API to see")
	case granted:
		return because(fault.Denied, "although IAM allows it; enable bigquerystorage.googleapis.com, and check any service perimeter")
	default:
		return s.table.explain(action, err)
	}
}
