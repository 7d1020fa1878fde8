package backfill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"go.uber.org/zap"
	"golang.org/x/term"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest"
	"nestd/ingest/fault"
)

// inspect finds out, before anything is read or made, whether the table suits the config, and which table it is.
func (r *run) inspect(ctx context.Context) error {
	return fault.Retry(ctx, func(ctx context.Context) error {
		if exists, err := r.client.Rows().Check(ctx, r.Layout); err != nil || !exists {
			return err
		}
		return r.identify(ctx)
	})
}

func (r *run) identify(ctx context.Context) error {
	table, err := r.describe(ctx)
	if err == nil {
		r.identity = strconv.FormatInt(table.CreationTime, 10)
	}
	return err
}

func (r *run) describe(ctx context.Context) (*bq.Table, error) {
	name := r.Layout.Pipeline.Table
	return r.client.REST.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func hasStatus(err error, code int) bool {
	rest, ok := errors.AsType[*googleapi.Error](err)
	return ok && rest.Code == code
}

// prepare makes the tables and views, and durably records that the job may be in them from now on.
func (j *job) prepare(ctx context.Context) error {
	if j.Writing {
		return nil
	}
	layout := j.streams.pipeline.Layout()
	err := fault.Retry(ctx, func(ctx context.Context) error {
		_, rowsErr := j.client.Rows().Prepare(ctx, layout)
		_, lettersErr := j.client.Letters().Prepare(ctx, layout)
		if err := errors.Join(rowsErr, lettersErr); err != nil {
			return err
		}
		return j.identify(ctx)
	})
	if err != nil {
		return err
	}
	if err := fault.Retry(ctx, func(ctx context.Context) error { return j.client.UpdateViews(ctx, layout) }); err != nil {
		j.Log.Warn("cannot update the views", zap.Error(err))
	}
	j.Table, j.Writing = j.identity, true
	return errors.Join(j.streams.commit(j.terms), j.sync())
}

// start runs the pipelines until close.
func (j *job) start(ctx context.Context) error {
	if err := j.prepare(ctx); err != nil || j.writing != nil {
		return err
	}
	j.writing, j.stop = context.WithCancelCause(ctx)
	for _, w := range j.routes() {
		j.running.Go(func() { j.stop(w.pipeline.Run(j.writing)) })
	}
	return nil
}

// endReading saves the history as it will be once the job is written. From then on the job needs no input.
func (j *job) endReading(ctx context.Context, in *input) (*history, error) {
	if err := errors.Join(j.prepare(ctx), j.sync()); err != nil {
		return nil, err
	}
	receipt := in.history(j.Table)
	text, err := json.Marshal(receipt)
	if err != nil {
		return nil, err
	}
	return receipt, errors.Join(j.streams.pipeline.Ingest(&ingest.Input{Metadata: map[string][]byte{receiptMetadata: text}}), j.sync())
}

// receipt gives what endReading saved, or nil.
func (j *job) receipt() (receipt *history, err error) {
	text, err := j.streams.store.Metadata(receiptMetadata)
	if text != nil {
		err = json.Unmarshal(text, &receipt)
	}
	return receipt, err
}

// finish writes all that is held, moves the job into the history, and frees its space.
func (j *job) finish(ctx context.Context, receipt *history) (outcome, error) {
	if err := j.start(ctx); err != nil {
		return outcome{}, err
	}
	endProgress := j.showProgress()
	for _, w := range j.routes() {
		if w.pipeline.Flush(j.writing) != nil {
			<-j.writing.Done() // with the cause, once a pipeline that failed has returned it
		}
	}
	endProgress()
	done := outcome{j.result(), j.streams.Chain}
	if done.Held > 0 {
		return outcome{}, fmt.Errorf("stopped with %d events written and %d left, and the next run goes on from there: %w",
			done.Written, done.Held, context.Cause(j.writing))
	}
	if err := errors.Join(j.sync(), receipt.save(j.space)); err != nil {
		return outcome{}, err
	}
	return done, j.discard()
}

// showProgress draws a bar on a terminal, if writing takes more than a second.
func (j *job) showProgress() (end func()) {
	out, ok := j.Files.Stderr.(*os.File)
	if !ok || !term.IsTerminal(int(out.Fd())) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(j.writing)
	held := j.result().Held
	bar := progressbar.NewOptions64(max(held, 1), progressbar.OptionSetWriter(out), progressbar.OptionSetDescription("writing"),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for sleep(ctx, time.Second) == nil {
			_ = bar.Set64(held - j.result().Held)
		}
		_ = bar.Clear()
	})
	return func() { cancel(); drawing.Wait() }
}
