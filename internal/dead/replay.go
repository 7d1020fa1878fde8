package dead

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/ingest/table"
	"nestd/ingest/topicschema"
	"nestd/internal/daemon"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/decode"
	"nestd/window"
)

// Report accounts for the events of the letters that were replayed.
type Report struct {
	Letters                          int64
	Cleared                          int64 // of those, the ones deleted from the dead-letter table
	Written, Present, Skipped, Still int64 // Present were in the table, or in another of the letters; Still are still dead
	Rows                             int64
	Days                             proto.Days // which span the rows
	Reasons                          []Count    // of those still dead, the most frequent first
}

// Events is more than Letters if a letter turned out to hold several.
func (r Report) Events() int64 { return r.Written + r.Present + r.Skipped + r.Still }

const (
	roundBytes  = 32 << 20
	storeBudget = 512 << 20
)

// replay takes letters in rounds: it maps them, looks for their events in the table, writes the others, and deletes
// the letters that are done with. So memory is bounded, and each round sees what those before it wrote.
type replay struct {
	*Box
	runner   *daemon.Runner
	lookup   *lookup
	mapper   *proto.Mapper
	schemas  *topicschema.Registry // for messages that were kept as they came
	failures *failures
	reusedID string // the reason that the config gives such dead letters
	report   Report

	// The round at hand.
	batch      proto.Batch
	bytes      int
	candidates []candidate
}

// candidate is a letter all of whose events were mapped. It is deleted if they all reach the table.
type candidate struct {
	stored sql.LetterID
	first  origin
	events []proto.Event
}

// Replay writes those events of the filter's letters that the pipeline's config now takes, and that the table lacks.
// It deletes a letter once all of its events are in the table, and adds none. So it can be interrupted and repeated.
// It waits out any outage.
func (b *Box) Replay(ctx context.Context, filter sql.DeadFilter, log *zap.Logger) (Report, error) {
	r := &replay{Box: b, failures: newFailures()}
	r.report.Days = proto.Days{First: proto.AllDays.Last, Last: proto.AllDays.First}
	if err := r.open(ctx, log); err != nil {
		return Report{}, err
	}
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	err := r.prepare(ctx)
	if err == nil {
		r.runner.Start(failed)
		filter.Data = true
		err = b.Each(ctx, filter, func(l DeadLetter) error { return r.take(ctx, l) })
	}
	if err == nil {
		err = r.finishRound(ctx)
	}
	closeErr := r.runner.Close() // by now a pipeline that failed has given its cause
	err = errors.Join(cmp.Or(context.Cause(ctx), err), closeErr)

	totals := r.runner.Store().Stats().Totals
	r.report.Written, r.report.Rows = totals.Written, totals.Rows
	r.report.Present += totals.Duplicates
	r.report.Reasons, r.report.Still = r.failures.sorted()
	return r.report, err
}

// open makes a pipeline in memory that has no subscription, and leaves the views to the daemon.
func (r *replay) open(ctx context.Context, log *zap.Logger) error {
	client, err := table.NewClient(ctx, r.endpoints, r.pipeline.Table)
	if err != nil {
		return err
	}
	r.runner = &daemon.Runner{Tables: client}
	options := daemon.StoreOptions("", log)
	options.Budget = storeBudget
	store, err := window.Open(options)
	if err == nil {
		r.runner.Pipeline, err = ingest.Open(ingest.Options{
			Config: r.pipeline, Store: store, Batch: true, Strict: true, Log: log,
			Rows: ingest.NewStreamSink(client.Rows(), 0), DeadLetters: ingest.CountingSink{Visit: r.failures.addBatch},
		})
	}
	if err != nil {
		client.Close()
		return err
	}
	layout := r.runner.Layout()
	r.mapper, r.lookup = layout.NewMapper(), &lookup{Box: r.Box, layout: layout, folder: layout.NewFolder()}
	r.schemas = topicschema.NewRegistry(topicschema.OfSubscription(r.endpoints, r.pipeline.Subscription))
	r.mapper.Revisions = r.schemas
	r.reusedID = layout.NewRebuilder().ReusedIDReason()
	r.beginRound()
	return nil
}

// prepare gives the table the config's columns, since the look-ups name them.
func (r *replay) prepare(ctx context.Context) error {
	if _, err := r.runner.Tables.Rows().Prepare(ctx, r.runner.Layout()); err != nil {
		return err
	}
	described, err := r.describe(ctx, r.pipeline.Table)
	if err == nil {
		r.lookup.existing = described.Schema.Fields
	}
	return err
}

func (r *replay) beginRound() {
	now := time.Now()
	r.batch.Reset(now, r.runner.Layout().Streamable(now))
	r.bytes, r.candidates = 0, nil
}

func (r *replay) take(ctx context.Context, l DeadLetter) error {
	r.report.Letters++
	switch {
	case l.isPiece():
		r.failures.add(Why{l.Cause, "only a part of its data was among the letters chosen; replay with a wider filter"})
	case l.Cause == proto.ReusedID && l.Reason == r.reusedID:
		// The id is still made of the same fields. The table is not asked, since the first arrival may be on its way there.
		r.failures.add(l.Why)
	default:
		resolve := func(ctx context.Context) error { return r.schemas.Resolve(ctx, []decode.Message{l.Message}) }
		if err := fault.Retry(ctx, resolve); err != nil {
			return err
		}
		r.mapLetter(l)
	}
	r.bytes += len(l.Data)
	if max(r.bytes, r.batch.Size()) < roundBytes && len(r.batch.Events)+len(r.batch.Letters) < sql.MaxLookup {
		return nil
	}
	return r.finishRound(ctx)
}

// mapLetter keeps the letter's position, which is part of the default id. If the letter holds several events, the
// positions after its own may be its neighbours', so they get ones that no message has, the same at each replay.
func (r *replay) mapLetter(l DeadLetter) {
	b, m := &r.batch, l.Message
	events, letters, skipped := len(b.Events), len(b.Letters), b.Skipped
	r.mapper.Map(&m, b)
	if len(b.Events)+len(b.Letters)+b.Skipped > events+letters+skipped+1 {
		b.Events, b.Letters, b.Skipped = b.Events[:events], b.Letters[:letters], skipped
		m.Position = (m.Position + 1) * decode.MaxMessageEvents
		r.mapper.Map(&m, b)
	}
	if len(b.Events) > events && len(b.Letters) == letters && b.Skipped == skipped {
		r.candidates = append(r.candidates, candidate{l.stored, origin{string(m.ID), m.Position}, b.Events[events:]})
	}
}

func (r *replay) finishRound(ctx context.Context) error {
	for _, l := range r.batch.Letters {
		r.failures.add(Why{l.Cause, l.Reason})
	}
	r.report.Skipped += int64(r.batch.Skipped)
	sent := map[*byte]bool{} // by the event's body
	for events := range slices.Chunk(r.batch.Events, sql.MaxLookup) {
		missing, err := r.lookup.missing(ctx, events)
		if err != nil {
			return err
		}
		r.report.Present += int64(len(events) - len(missing))
		for _, e := range missing {
			sent[&e.Body[0]] = true
			r.report.Days = proto.Days{First: min(r.report.Days.First, e.Day), Last: max(r.report.Days.Last, e.Day)}
		}
		var in ingest.Input
		in.Add(missing, nil)
		if err := r.runner.Ingest(&in); err != nil {
			return err
		}
	}
	if err := r.runner.Flush(ctx); err != nil {
		return err
	}
	if err := r.clear(ctx, sent); err != nil {
		return err
	}
	r.beginRound()
	return nil
}

// provenByID reports whether an event that the look-up found is in the table with all of its values. That is so if it is
// known by its place in its message. The config's own id may have come with other values, and an update leaves no id.
func (r *replay) provenByID(e proto.Event) bool {
	_, isUpdate := r.lookup.asUpdate(e)
	return len(r.pipeline.ID) == 0 && !isUpdate
}

// clear deletes the round's letters whose events are all in the table.
func (r *replay) clear(ctx context.Context, sent map[*byte]bool) error {
	failed := r.failures.takeLate()
	var done []sql.LetterID
	for _, c := range r.candidates {
		inTable := true
		for i, e := range c.events {
			inTable = inTable && !failed[origin{c.first.message, c.first.position + i}] && (sent[&e.Body[0]] || r.provenByID(e))
		}
		if inTable {
			done = append(done, c.stored)
		}
	}
	if err := r.delete(ctx, done); err != nil {
		return err
	}
	r.report.Cleared += int64(len(done))
	return nil
}
