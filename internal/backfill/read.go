package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/proto"
)

// refusal says that the input must not be written as it is.
type refusal string

func (r refusal) Error() string { return string(r) }

var errOtherInput = errors.New("the input differs from that of the interrupted backfill")

// reading is one pass that stores a job's input, from the checkpoints on.
type reading struct {
	*job
	in      *input
	mapper  *feed.Mapper
	bad     badRecords
	commits int
	// The two routes' checkpoints, as the pass found them.
	behind, ahead int64
}

func (j *job) read(ctx context.Context, in *input) error {
	r := &reading{
		job: j, in: in, mapper: feed.NewMapper(j.streams.pipeline.Layout(), j.Started, j.days()), bad: badRecords{count: j.streams.Bad, limit: j.MaxBad},
		behind: min(j.streams.Records, j.loads.Records), ahead: max(j.streams.Records, j.loads.Records),
	}
	for {
		if err := r.verify(); err != nil {
			return err
		}
		if in.record == nil {
			return r.commit(ctx)
		}
		if err := r.take(ctx); err != nil {
			return err
		}
		if err := errors.Join(in.next(), ctx.Err()); err != nil {
			return err
		}
	}
}

// verify fails if the input has reached a checkpoint by other records, or has ended before one.
func (r *reading) verify() error {
	for _, w := range [...]*route{&r.streams, &r.loads} {
		if r.in.count == w.Records && r.in.chain != w.Chain || r.in.record == nil && r.in.count < r.ahead {
			return errOtherInput
		}
	}
	return nil
}

// take maps the record at hand for the routes that lack it. It may commit in the middle of the record. The checkpoint is
// then before the record, and a resumed run finds the events that it already has to be duplicates.
func (r *reading) take(ctx context.Context) error {
	in := r.in
	if !in.isNew() {
		return nil
	}
	repeats := in.sample()
	if in.count < r.behind {
		return nil
	}
	var reason string
	for b := range r.mapper.Events(in.record) {
		if repeats && len(b.Events) > 0 {
			return in.repeated()
		}
		if r.isFull() {
			if err := r.commitAndMakeRoom(ctx); err != nil {
				return err
			}
		}
		w := &r.streams
		if len(b.Events) > 0 && b.Events[0].Day < r.LoadBefore {
			w = &r.loads
		}
		if in.count < w.Records {
			continue
		}
		w.input.Add(b.Events, b.Letters)
		w.input.Skipped += b.Skipped
		reason = cmp.Or(reason, firstReason(b))
	}
	r.bad.add(in.record, reason)
	return nil
}

func firstReason(b *proto.Batch) string {
	if len(b.Letters) == 0 {
		return ""
	}
	return b.Letters[0].Reason
}

func (r *reading) isFull() bool {
	return r.in.count >= r.ahead && r.streams.input.Size()+r.loads.input.Size() >= r.streams.store.CommitBytes()
}

func (r *reading) commit(ctx context.Context) error {
	if r.bad.tooMany() {
		return r.bad.refuse(r.in.record == nil)
	}
	for _, w := range r.routes() {
		w.Records, w.Chain, w.Earlier, w.Bad = r.in.count, r.in.chain, r.in.earlier, r.bad.count
		if err := w.commit(r.terms); err != nil {
			return err
		}
	}
	return ctx.Err() // an input that ends with an interrupt has probably been cut short by it
}

// commitAndMakeRoom starts writing before the input has ended if the stores are near their budget, and waits while one is full.
func (r *reading) commitAndMakeRoom(ctx context.Context) error {
	const syncEvery = 8 // commits, which bounds how far apart a power cut leaves the checkpoints
	err := r.commit(ctx)
	if err == nil && r.commits%syncEvery == 0 {
		err = r.sync()
	}
	r.commits++
	full := func() bool { return r.streams.store.Stats().Full() || r.loads.store.Stats().Full() }
	if err == nil && r.writing == nil && full() {
		err = r.startEarly(ctx)
	}
	// An empty store can make no more room, and a commit at a time needs little.
	for err == nil && r.writing != nil && full() && r.result().Held > 0 {
		err = sleep(r.writing, 20*time.Millisecond)
	}
	return err
}

func (r *reading) startEarly(ctx context.Context) error {
	if !r.Writing && r.rereadable() {
		if err := r.checkRest(ctx); err != nil {
			return err
		}
	}
	r.inform("the state has reached its budget or filled its disk, so writing starts now, and a key's day may become " +
		"several rows; `nestd compact` joins them")
	return r.start(ctx)
}

// checkRest reads ahead, to find any reason to refuse the input while that is still free.
func (r *reading) checkRest(ctx context.Context) error {
	options := r.Files
	options.Stderr = nil // no second progress bar
	reader, err := files.Open(r.Paths, options)
	if err != nil {
		return err
	}
	defer reader.Close()
	known, err := loadHistory(r.space, r.identity)
	if err != nil {
		return err
	}
	in, err := newInput(reader, known)
	mapper, bad := feed.NewMapper(r.Layout, r.Started, r.days()), r.bad
	for in.again = r.Again; err == nil && in.record != nil; err = errors.Join(in.next(), ctx.Err()) {
		if in.count < r.in.count || !in.isNew() {
			continue
		}
		repeats, reason := in.sample(), ""
		for b := range mapper.Events(in.record) {
			if repeats && len(b.Events) > 0 {
				return in.repeated()
			}
			reason = cmp.Or(reason, firstReason(b))
		}
		bad.add(in.record, reason)
	}
	if err == nil && bad.tooMany() {
		return bad.refuse(true)
	}
	return err
}

// stopped says where an error while reading leaves the job. One that cannot go on, and need not, is deleted.
func (j *job) stopped(err error) error {
	_, refused := errors.AsType[refusal](err)
	other := errors.Is(err, errOtherInput)
	switch {
	case other && j.Writing:
		return j.unfinished()
	case j.Writing:
		return fmt.Errorf("stopped with %d events written so far, and the next run goes on from there: %w", j.result().Written, err)
	case other:
		return errors.Join(fmt.Errorf("%w, which had written nothing and is now forgotten; run this command again", err), j.discard())
	case refused:
		return errors.Join(fmt.Errorf("nothing was written: %w", err), j.discard())
	default:
		return fmt.Errorf("nothing was written: %w", err)
	}
}

// badRecords counts the records that are dead letters as soon as they are read.
type badRecords struct {
	count, limit int64
	first        []string
}

// add counts a record if it has a reason to be a dead letter.
func (b *badRecords) add(record *files.Record, reason string) {
	const shown = 5
	if reason == "" {
		return
	}
	b.count++
	if len(b.first) < shown {
		b.first = append(b.first, record.Where()+": "+reason)
	}
}

func (b *badRecords) tooMany() bool { return b.limit != Unlimited && b.count > b.limit }

func (b *badRecords) refuse(countedAll bool) error {
	found, allow := fmt.Sprintf("%d bad records", b.count), fmt.Sprint(b.count)
	if b.count == 1 {
		found = "1 bad record"
	}
	if !countedAll {
		found, allow = found+" so far", "N (-1 for any number; nestd plan counts them)"
	}
	head := fmt.Sprintf("%s, over the limit of %d; correct the files or the config, "+
		"or send such records to the dead-letter table with --max-bad-records %s", found, b.limit, allow)
	return refusal(strings.Join(append([]string{head}, b.first...), "\n  "))
}
