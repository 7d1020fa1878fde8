package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/fault"
	"nestd/window"
)

// sinkError is a failure of the sink, which is retried. Any other error ends the pipeline.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

// retryable marks a sink's error as one to retry, unless it is nil or Permanent.
func retryable(err error) error {
	if _, permanent := errors.AsType[Permanent](err); permanent || err == nil {
		return err
	}
	return sinkError{err}
}

func isRetryable(err error) bool {
	_, ok := errors.AsType[sinkError](err)
	return ok
}

// stepResult is how far a step got.
type stepResult int

const (
	stepIdle    stepResult = iota // nothing was due
	stepWorked                    // there is more to do
	stepSettled                   // events have left the store
)

// writer takes one batch at a time from the store to the sink.
type writer struct {
	*destination
	index      int
	acks       *acker // nil without a subscription
	rejections *rejections
	behind     signal // more is due than the writers at work can take

	out     SinkWriter // nil until it is needed
	outFor  string     // the identity of its table
	encoder encoder
	batch   *unsettled
}

// unsettled is a sealed batch on its way to the table.
type unsettled struct {
	*window.Batch
	table     string     // the identity of the table whose ids it was deduplicated against
	screening *screening // set once its rows have been, or are being, validated
	placed    *Batch     // set once it has a position
}

// recover takes over a batch that was sealed before this start.
func (w *writer) recover(b *window.Batch) {
	w.batch = &unsettled{Batch: b, table: cmp.Or(b.Table, w.table().Identity)}
	if b.Stream != "" && len(b.Rows) > 0 {
		w.batch.placed = &Batch{Stream: b.Stream, Offset: b.Offset, Sealed: b.Rows, Recovered: true}
	} else {
		w.batch.table = "" // it was never sent, so it is simply sealed again
	}
}

// step takes the writer's batch one attempt further, after sealing one if it has none.
// After a sinkError, the next step tries again.
func (w *writer) step(ctx context.Context) (stepResult, error) {
	defer w.watchdog.busy()()
	if w.batch == nil && !w.partition.Due(w.watermark()) {
		return stepIdle, nil
	}
	if err := w.connect(ctx); err != nil {
		return stepWorked, err
	}
	if w.batch == nil {
		if err := w.seal(); err != nil || w.batch == nil {
			return stepWorked, err
		}
	}
	result, err := w.advance(ctx)
	if !isRetryable(err) {
		return result, err
	}
	w.encoder.abandonBuffer()
	if kind := fault.Classify(err); kind != fault.Transient && kind != fault.Quota {
		w.invalidate() // someone may have dropped the table or a column
	}
	return result, err
}

// connect makes sure that the table has the layout's columns, and that the writer writes to the table as it is now.
func (w *writer) connect(ctx context.Context) error {
	check := w.ensure
	if w.out == nil {
		check = w.verify
	}
	if err := check(ctx); err != nil {
		return err
	}
	if identity := w.table().Identity; w.out == nil || w.outFor != identity {
		w.close()
		w.out, w.outFor = w.sink.NewWriter(), identity
	}
	return nil
}

func (w *writer) close() {
	if w.out != nil {
		w.out.Close()
		w.out = nil
	}
}

// seal freezes due windows as the writer's batch, if there are any.
func (w *writer) seal() error {
	b, err := w.partition.Seal(w.watermark(), window.Position{Writer: w.index}, w.rejections.rowLimit())
	if b == nil {
		return err
	}
	w.batch = &unsettled{Batch: b, table: w.outFor}
	if b.Behind {
		w.behind.send()
	}
	return nil
}

// advance folds the batch, gives it a position and writes it, as far as that gets in one attempt.
func (w *writer) advance(ctx context.Context) (stepResult, error) {
	b := w.batch
	switch {
	case b.table != w.outFor: // its stream went with the old table, and its duplicates may be none
		return w.takeBack(ctx, revision{})
	case len(b.Rows) == 0: // its events are duplicates only if their table is still there
		if err := w.verify(ctx); err != nil {
			return stepWorked, err
		}
		return w.confirm(ctx)
	}
	unfit := w.encoder.encode(b.Batch)
	if b.placed == nil {
		if unfit != nil {
			return w.takeBack(ctx, *unfit)
		}
		if passed, result, err := w.screen(ctx); !passed {
			return result, err
		}
		if err := w.place(ctx); err != nil {
			return stepWorked, err
		}
	}
	return w.write(ctx)
}

// screen validates the rows, one request in each step, while the table has been rejecting some. Finding a bad event
// before the batch has a position saves the stream that would have to be given up for it.
func (w *writer) screen(ctx context.Context) (passed bool, _ stepResult, _ error) {
	b := w.batch
	validator, ok := w.out.(Validator)
	if !ok || b.screening == nil && !w.rejections.recent(w.now()) {
		return true, stepWorked, nil
	}
	if b.screening == nil || b.screening.layout != w.encoder.layout {
		b.screening = newScreening(b.Batch, &w.encoder)
	}
	done, err := b.screening.step(ctx, validator, w.now())
	if !done {
		return false, stepWorked, retryable(err)
	}
	if b.screening.foundFault() {
		w.rejections.record(w.now())
	}
	if unfit := b.screening.revision(); unfit != nil {
		result, err := w.takeBack(ctx, *unfit)
		return false, result, err
	}
	return true, stepWorked, nil
}

// place durably ties the batch to a position. Nothing may be sent before that.
func (w *writer) place(ctx context.Context) error {
	b := w.batch
	stream, offset, err := w.out.Reserve(ctx)
	if err != nil {
		return retryable(err)
	}
	b.placed = &Batch{Stream: stream, Offset: offset, Sealed: b.Rows}
	return w.partition.Place(b.Batch, window.Position{Writer: w.index, Table: b.table, Stream: stream, Offset: offset})
}

func (w *writer) write(ctx context.Context) (stepResult, error) {
	b, began := w.batch, time.Now()
	b.placed.Shape, b.placed.Rows = w.encoder.shape, w.encoder.rows
	outcome, err := w.out.Write(ctx, b.placed)
	_, rowErrors := errors.AsType[fault.RowErrors](outcome.Rejection)
	if rowErrors {
		w.counters.countAppend(time.Since(began), outcome.Rejection)
	} else if err != nil || outcome.Landed {
		w.counters.countAppend(time.Since(began), err)
	}
	switch {
	case err != nil:
		return stepWorked, retryable(err)
	case outcome.Landed:
		return w.confirm(ctx)
	case outcome.Unknown:
		w.counters.countResent()
		w.log.Warn("cannot tell whether a batch was written, so it is sent again on a new stream; "+
			"the views and compaction hide what repeats", zap.String("stream", b.Stream), zap.Int("rows", len(b.Rows)))
	}
	w.encoder.abandonBuffer()
	if outcome.Rejection == nil {
		w.invalidate() // the table may be why the stream ended
		return w.takeBack(ctx, revision{})
	}
	return w.rejected(ctx, outcome.Rejection)
}

// rejected takes back a batch whose rows may be at fault. Screening finds the events to blame when it is sealed again.
// If the sink cannot validate rows, or has passed these, the batch is halved until one event is left to blame.
func (w *writer) rejected(ctx context.Context, rejection error) (stepResult, error) {
	w.rejections.record(w.now())
	_, validates := w.out.(Validator)
	reasons, rowsAtFault := errors.AsType[fault.RowErrors](rejection)
	switch {
	case validates && w.batch.screening == nil:
		return w.takeBack(ctx, revision{})
	case rowsAtFault && w.kind == rowTable:
		return w.takeBack(ctx, halve(w.batch.Rows, reasons))
	}
	result, err := w.takeBack(ctx, revision{})
	return result, cmp.Or(err, retryable(rejection))
}

// confirm records that the batch is in its table, unless that table has just turned out to be gone.
func (w *writer) confirm(ctx context.Context) (_ stepResult, err error) {
	b, now := w.batch, w.now()
	letters, reasons := w.encoder.conflictLetters(now, b.Conflicts)
	var receipts []uint64
	if !w.whileTableIs(b.table, func() { receipts, err = w.partition.Confirm(now, b.Batch, letters) }) {
		return w.takeBack(ctx, revision{})
	}
	w.counters.countRows(w.encoder.size)
	w.rejections.relax()
	w.finish(ctx, receipts, reasons)
	return stepSettled, err
}

// takeBack returns a batch that is certainly not in its table to the store, which seals its events again.
func (w *writer) takeBack(ctx context.Context, r revision) (stepResult, error) {
	b, now := w.batch, w.now()
	if r.fewerRows {
		w.rejections.limitRows(len(b.Rows) / 2)
	}
	rejection, reasons := w.encoder.rejection(now, b.Rows, r)
	receipts, err := w.partition.Reject(now, b.Batch, rejection)
	w.finish(ctx, receipts, reasons)
	if len(r.bad) > 0 {
		return stepSettled, err
	}
	return stepWorked, err
}

// finish lets go of the batch, and passes on the receipts and dead letters that settling it gave.
func (w *writer) finish(ctx context.Context, receipts []uint64, reasons []Reason) {
	w.encoder.release()
	w.batch = nil
	if len(reasons) > 0 {
		w.counters.countDeadLetters(reasons)
		w.deadLettersAdded.send()
	}
	if len(receipts) > 0 {
		w.acks.written(ctx, receipts)
	}
}
