package ingest

import (
	"context"
	"time"

	"nestd/proto"
	"nestd/window"
)

// Sink takes batches of rows for one table, and says what became of each. Package fault classifies its errors.
// The pipeline retries every error that is not Permanent. A sink sets its own deadlines.
type Sink interface {
	// Prepare makes the table exist, with the layout's columns.
	Prepare(ctx context.Context, layout *proto.Layout) (TableInfo, error)
	NewWriter() SinkWriter
	// Concurrency is how many writers should be at work now. It is at least 1.
	Concurrency() int
}

// TableInfo describes a sink's table.
type TableInfo struct {
	// Identity changes if the table is dropped and made again.
	Identity string
	// Expiry is the age at which its partitions are deleted, or 0.
	Expiry time.Duration
}

// SinkWriter writes one batch at a time. It is for one goroutine.
type SinkWriter interface {
	// Reserve gives the position of the next batch, with a stream that is not "". It never gives a position twice,
	// so whatever lands there is that batch, even to a state that was restored from a snapshot.
	Reserve(ctx context.Context) (stream string, offset int64, err error)
	// Write makes one attempt to settle a batch. After an error it is called again with the same batch.
	// It returns an Outcome only when no attempt can still change it.
	Write(ctx context.Context, b *Batch) (Outcome, error)
	// Close frees the writer's connections.
	Close()
}

// Validator is a SinkWriter that can try rows without writing them.
type Validator interface {
	// Validate returns no reasons and no error if the table would take all the rows. Otherwise rejected is not nil,
	// and gives the reasons for the rows that are known to be at fault. A single row that is rejected has a reason.
	// probe is a row that any working table takes.
	Validate(ctx context.Context, shape *proto.Column, rows [][]byte, probe []byte) (rejected map[int]string, err error)
}

// Batch is rows at a position.
type Batch struct {
	Stream string
	Offset int64
	// Sealed has the events of each row.
	Sealed []window.Row
	// Rows are messages of Shape's fields. They are nil if the batch can no longer be folded, because the config has
	// changed. Write then only finds out whether an earlier attempt landed.
	Rows  [][]byte
	Shape *proto.Column
	// Recovered says that the batch was placed before this start, so an earlier process may have sent it.
	Recovered bool
}

// Outcome is what finally became of a batch. With its zero value the batch did not land, for no fault of its own.
type Outcome struct {
	Landed bool
	// Rejection, if not nil, says that the batch did not land, and that its rows may be why.
	// A fault.RowErrors says that they are.
	Rejection error
	// Unknown says that nobody can tell any more whether it landed. It is written again.
	Unknown bool
}

// Permanent marks a sink's failure that retrying cannot cure. It ends Run.
type Permanent struct{ Err error }

func (e Permanent) Error() string { return e.Err.Error() }
func (e Permanent) Unwrap() error { return e.Err }

// CountingSink is a Sink that keeps nothing and never fails. It only shows each batch to Visit.
type CountingSink struct {
	// Visit may be nil. It is called for one batch at a time, whose bytes are valid during the call.
	Visit func(*Batch)
}

// Prepare implements Sink.
func (CountingSink) Prepare(context.Context, *proto.Layout) (TableInfo, error) {
	return TableInfo{Identity: "counted"}, nil
}

// NewWriter implements Sink.
func (s CountingSink) NewWriter() SinkWriter { return &countingWriter{visit: s.Visit} }

// Concurrency implements Sink.
func (CountingSink) Concurrency() int { return 1 }

type countingWriter struct {
	visit   func(*Batch)
	batches int64
}

func (w *countingWriter) Reserve(context.Context) (string, int64, error) {
	w.batches++
	return "counted", w.batches, nil
}

func (w *countingWriter) Write(_ context.Context, b *Batch) (Outcome, error) {
	if b.Rows != nil && w.visit != nil {
		w.visit(b)
	}
	return Outcome{Landed: b.Rows != nil}, nil
}

func (*countingWriter) Close() {}
