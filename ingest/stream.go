package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"nestd/ingest/fault"
	"nestd/proto"
)

// Table is a table of BigQuery, and its streams in the Storage Write API.
type Table interface {
	// Prepare makes the table exist, with the layout's columns. The identity that it returns changes
	// if the table is dropped and made again.
	Prepare(ctx context.Context, layout *proto.Layout) (identity string, err error)
	// Expiry is the table's partition expiry as of the last Prepare, or 0.
	Expiry() time.Duration
	NewStream(ctx context.Context) (stream string, err error)
	// NewPendingStream opens a stream whose rows are checked, and never committed.
	NewPendingStream(ctx context.Context) (stream string, err error)
	// Append adds all of the rows, which are messages of shape's fields, or none. It must be the stream's only call at
	// the time. offset is the number of rows that the stream has, or negative for any. If it fails, rows may still be read.
	Append(ctx context.Context, stream string, offset int64, shape *proto.Column, rows [][]byte) error
	// Finalize ends a stream, so that no append can commit late, and returns how many rows it has.
	Finalize(ctx context.Context, stream string) (rows int64, err error)
	// Release frees the stream's connection.
	Release(stream string)
}

// StreamSink is the Sink of the Storage Write API. Each of its writers appends to a stream of its own, at offsets.
type StreamSink struct {
	table    Table
	deadline time.Duration // of calls that carry no rows
	link     *link
}

// NewStreamSink gives calls this long to be answered, and appends longer over a slow link. Zero means DefaultDeadline.
func NewStreamSink(table Table, deadline time.Duration) *StreamSink {
	deadline = cmp.Or(deadline, DefaultDeadline)
	return &StreamSink{table, deadline, newLink(deadline)}
}

// Prepare implements Sink.
func (s *StreamSink) Prepare(ctx context.Context, layout *proto.Layout) (TableInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, s.deadline)
	defer cancel()
	identity, err := s.table.Prepare(ctx, layout)
	return TableInfo{identity, s.table.Expiry()}, err
}

// NewWriter implements Sink.
func (s *StreamSink) NewWriter() SinkWriter { return &streamWriter{sink: s} }

// Concurrency implements Sink.
func (s *StreamSink) Concurrency() int { return s.link.concurrency() }

// create opens a stream of either kind. BigQuery may take over 25 seconds for that.
func (s *StreamSink) create(ctx context.Context, newStream func(context.Context) (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*s.deadline)
	defer cancel()
	return newStream(ctx)
}

func (s *StreamSink) append(ctx context.Context, stream string, offset int64, shape *proto.Column, rows [][]byte) error {
	return s.link.send(ctx, func(ctx context.Context) error { return s.table.Append(ctx, stream, offset, shape, rows) })
}

func (s *StreamSink) finalize(ctx context.Context, stream string) (rows int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.deadline)
	defer cancel()
	return s.table.Finalize(ctx, stream)
}

// streamWriter is where exactly-once is decided. BigQuery compares offsets, never contents, and an append whose answer
// was lost may commit at any later time. So a batch is sent to its own position until the service says what became of it,
// it is given up only when no attempt can still commit, and its position is then left unused.
type streamWriter struct {
	sink *StreamSink

	stream   string
	offset   int64
	reserved bool // the offset belongs to a batch that has not landed
	attempts attempts

	pendingStream string // for Validate
}

// attempts is what is known of one batch so far.
type attempts struct {
	batch     *Batch
	uncertain bool  // one of them may have committed, or may yet
	ended     error // why the batch's stream is of no more use
	unfenced  int   // how often finalizing that stream has failed
}

func (w *streamWriter) Reserve(ctx context.Context) (string, int64, error) {
	if err := w.open(ctx); err != nil {
		return "", 0, err
	}
	w.reserved = true
	return w.stream, w.offset, nil
}

// open makes sure that the writer has a stream whose next offset is free.
func (w *streamWriter) open(ctx context.Context) (err error) {
	if w.stream != "" && !w.reserved {
		return nil
	}
	w.release(&w.stream)
	w.offset, w.reserved = 0, false
	w.stream, err = w.sink.create(ctx, w.sink.table.NewStream)
	return err
}

func (w *streamWriter) Write(ctx context.Context, b *Batch) (Outcome, error) {
	if w.attempts.batch != b {
		w.attempts = attempts{batch: b, uncertain: b.Recovered}
	}
	outcome, err := w.attempt(ctx, b)
	if err != nil {
		return Outcome{}, err
	}
	w.attempts = attempts{}
	switch {
	case b.Stream != w.stream:
		w.sink.table.Release(b.Stream)
	case outcome.Landed:
		w.offset, w.reserved = w.offset+int64(len(b.Sealed)), false
	}
	return outcome, nil
}

func (w *streamWriter) attempt(ctx context.Context, b *Batch) (Outcome, error) {
	a := &w.attempts
	if a.ended != nil || b.Rows == nil {
		return w.fence(ctx, b)
	}
	err := w.sink.append(ctx, b.Stream, b.Offset, b.Shape, b.Rows)
	if err == nil {
		return Outcome{Landed: true}, nil
	}
	switch kind := fault.Classify(err); {
	case kind == fault.OffsetTaken && a.uncertain && !b.Recovered:
		return Outcome{Landed: true}, nil
	case kind == fault.OffsetTaken || kind == fault.BadRows:
		a.ended = err
		return w.fence(ctx, b)
	case kind.EndsStream():
		a.ended = err
	}
	a.uncertain = a.uncertain || fault.MayHaveCommitted(err)
	return Outcome{}, err
}

// fence gives up the batch's stream. If an attempt may have committed, it finalizes the stream. Nothing can commit
// after that, so the number of its rows tells whether the batch landed.
func (w *streamWriter) fence(ctx context.Context, b *Batch) (Outcome, error) {
	// A table that is new to the Write API makes its streams look missing for a while.
	const triesForMissing = 3
	a := &w.attempts
	var kind fault.Kind
	var notLanded Outcome
	if a.ended != nil {
		kind = fault.Classify(a.ended)
	}
	if kind == fault.BadRows || kind == fault.Refused {
		notLanded.Rejection = a.ended
	}
	if !a.uncertain {
		return notLanded, nil
	}
	// Only once the table gives a new stream does a failure to find the old one mean that it is gone.
	if err := w.open(ctx); err != nil {
		return Outcome{}, err
	}
	rows, err := w.sink.finalize(ctx, b.Stream)
	switch {
	case err == nil && rows == b.Offset+int64(len(b.Sealed)):
		return Outcome{Landed: true}, nil
	case err == nil && rows == b.Offset:
		return notLanded, nil
	case err == nil: // the stream went on without this state, which comes from a snapshot
	case !fault.Classify(err).EndsStream():
		return Outcome{}, err
	case kind == fault.OffsetTaken: // Finalize failed, so trust ALREADY_EXISTS
		return Outcome{Landed: true}, nil
	case a.unfenced < triesForMissing:
		a.unfenced++
		return Outcome{}, err
	}
	notLanded.Unknown = true
	return notLanded, nil
}

// Validate appends the rows to a pending stream, which is never committed. If BigQuery refuses them and names none,
// they are at fault only if it then takes the probe, and refuses them again.
func (w *streamWriter) Validate(ctx context.Context, shape *proto.Column, rows [][]byte, probe []byte) (map[int]string, error) {
	err := w.try(ctx, shape, rows)
	if _, unexplained := errors.AsType[*fault.Refusal](err); unexplained {
		if err := w.try(ctx, shape, [][]byte{probe}); err != nil {
			return nil, w.failValidation(err)
		}
		err = w.try(ctx, shape, rows)
	}
	if named, ok := errors.AsType[fault.RowErrors](err); ok {
		return named, nil
	}
	refusal, unexplained := errors.AsType[*fault.Refusal](err)
	switch {
	case unexplained && len(rows) == 1:
		return map[int]string{0: refusal.Reason}, nil
	case unexplained:
		return map[int]string{}, nil
	default:
		return nil, w.failValidation(err)
	}
}

func (w *streamWriter) try(ctx context.Context, shape *proto.Column, rows [][]byte) (err error) {
	if w.pendingStream == "" {
		w.pendingStream, err = w.sink.create(ctx, w.sink.table.NewPendingStream)
	}
	if err != nil {
		return err
	}
	return w.sink.append(ctx, w.pendingStream, -1, shape, rows)
}

// failValidation returns err, and lets go of a pending stream that err has ended.
func (w *streamWriter) failValidation(err error) error {
	if err != nil && fault.Classify(err).EndsStream() {
		w.release(&w.pendingStream)
	}
	return err
}

func (w *streamWriter) Close() {
	w.release(&w.stream)
	w.release(&w.pendingStream)
	if b := w.attempts.batch; b != nil {
		w.release(new(b.Stream))
	}
}

func (w *streamWriter) release(stream *string) {
	if *stream != "" {
		w.sink.table.Release(*stream)
	}
	*stream = ""
}
