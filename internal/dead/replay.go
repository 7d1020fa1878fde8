package dead

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest"
	"nestd/ingest/table"
	"nestd/internal/daemon"
	"nestd/internal/feed"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/decode"
	"nestd/window"
)

// Report accounts for the events of the letters that were replayed.
type Report struct {
	Letters                          int64
	Written, Present, Skipped, Still int64 // Present were in the table, or in another of the letters; Still are still dead
	Rows                             int64
	Days                             proto.Days // which span the rows
	Reasons                          []Count    // of those still dead, the most frequent first
}

// Events is more than Letters if a letter turned out to hold several.
func (r Report) Events() int64 { return r.Written + r.Present + r.Skipped + r.Still }

// Letters are taken in rounds: encoded, looked for in the table, and written. So memory is bounded,
// and each round sees what those before it wrote.
const (
	roundBytes  = 32 << 20
	storeBudget = 512 << 20
)

type replay struct {
	*Box
	unit     *daemon.Runner
	layout   *proto.Layout
	existing []*bq.TableFieldSchema
	encoder  *proto.Mapper
	folder   *proto.Folder
	graves   *graves

	batch  proto.Batch
	bytes  int
	report Report
}

// Replay writes those events of the filter's letters that the pipeline's config now takes, and that the table lacks.
// It adds and removes no letter, so it can be interrupted and repeated. It waits out any outage.
func (b *Box) Replay(ctx context.Context, filter sql.DeadFilter, log *zap.Logger) (Report, error) {
	r := &replay{Box: b, graves: &graves{counts: map[Why]int64{}}}
	r.report.Days = proto.Days{First: proto.AllDays.Last, Last: proto.AllDays.First}
	if err := r.open(ctx, log); err != nil {
		return Report{}, err
	}
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	err := r.prepare(ctx)
	if err == nil {
		r.unit.Start(failed)
		filter.Data = true
		err = b.Each(ctx, filter, func(l DeadLetter) error { return r.take(ctx, l) })
	}
	if err == nil {
		err = r.finishRound(ctx)
	}
	err = errors.Join(cmp.Or(context.Cause(ctx), err), r.unit.Close())

	totals := r.unit.Store().Stats().Totals
	r.report.Written, r.report.Rows = totals.Written, totals.Rows
	r.report.Present += totals.Duplicates
	r.report.Reasons, r.report.Still = r.graves.sorted()
	return r.report, err
}

// open makes a pipeline in memory that has no subscription, and leaves the views to the daemon.
func (r *replay) open(ctx context.Context, log *zap.Logger) error {
	client, err := table.NewClient(ctx, r.endpoints, r.pipeline.Table)
	if err != nil {
		return err
	}
	r.unit = &daemon.Runner{Tables: client}
	options := daemon.StoreOptions("", log)
	options.Budget = storeBudget
	store, err := window.Open(options)
	if err == nil {
		r.unit.Pipeline, err = ingest.Open(ingest.Options{Config: r.pipeline, Store: store, Rows: client.Rows(), Letters: r.graves, Strict: true, Log: log})
	}
	if err != nil {
		client.Close()
		return err
	}
	r.layout = r.unit.Layout()
	r.encoder, r.folder = r.layout.NewMapper(), r.layout.NewFolder()
	r.beginRound()
	return nil
}

// prepare gives the table the config's columns, since the look-ups name them.
func (r *replay) prepare(ctx context.Context) error {
	if _, err := r.unit.Tables.Rows().Prepare(ctx, r.layout); err != nil {
		return err
	}
	described, err := r.describe(ctx, r.pipeline.Table)
	if err == nil {
		r.existing = described.Schema.Fields
	}
	return err
}

func (r *replay) beginRound() {
	now := time.Now()
	r.batch.Reset(now, r.layout.Streamable(now))
	r.bytes = 0
}

func (r *replay) take(ctx context.Context, l DeadLetter) error {
	switch r.report.Letters++; {
	case l.isPiece():
		r.graves.add(Why{l.Cause, "only a part of its data was among the letters chosen; replay with a wider filter"})
	case l.Cause == proto.ReusedID && l.Reason == r.folder.ReusedIDReason():
		// The id is still made of the same fields. The table is not asked, since the first arrival may be on its way there.
		r.graves.add(l.Why)
	default:
		r.encode(l.Message)
	}
	if r.bytes += len(l.Data); r.bytes < roundBytes && len(r.batch.Events)+len(r.batch.Letters) < sql.MaxLookup {
		return nil
	}
	return r.finishRound(ctx)
}

// encode keeps the letter's position, which is part of the default id. If the letter holds several events, the
// positions after its own may be its neighbours', so they get ones that no message has, the same at each replay.
func (r *replay) encode(m proto.Message) {
	b := &r.batch
	events, letters, skipped := len(b.Events), len(b.Letters), b.Skipped
	if r.encoder.Map(&m, b); len(b.Events)+len(b.Letters)+b.Skipped > events+letters+skipped+1 {
		b.Events, b.Letters, b.Skipped = b.Events[:events], b.Letters[:letters], skipped
		m.Position = (m.Position + 1) * decode.MaxMessageEvents
		r.encoder.Map(&m, b)
	}
}

func (r *replay) finishRound(ctx context.Context) error {
	for _, l := range r.batch.Letters {
		r.graves.add(Why{l.Cause, l.Reason})
	}
	r.report.Skipped += int64(r.batch.Skipped)
	for events := range slices.Chunk(r.batch.Events, sql.MaxLookup) {
		missing, err := r.missing(ctx, events)
		if err != nil {
			return err
		}
		r.report.Present += int64(len(events) - len(missing))
		var arrivals window.Arrivals
		for _, e := range missing {
			arrivals.Events = append(arrivals.Events, feed.Event(&e))
			r.report.Days = proto.Days{First: min(r.report.Days.First, e.Day), Last: max(r.report.Days.Last, e.Day)}
		}
		if err := r.unit.Store().Add(time.Now(), arrivals); err != nil {
			return err
		}
	}
	r.unit.Flush(ctx)
	r.beginRound()
	return context.Cause(ctx)
}
