package backfill

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"nestd/internal/feed"
	"nestd/internal/files"
	"nestd/proto"
	"nestd/window"
)

// refusal says that the input must not be written as it is.
type refusal string

func (r refusal) Error() string { return string(r) }

var errOtherInput = errors.New("the input differs from that of the interrupted backfill")

// read stores the input's events, from the checkpoints on.
func (j *job) read(ctx context.Context, in *input) error {
	const syncEvery = 8 // commits, which bounds how far apart a power cut leaves the checkpoints
	encoder := feed.NewEncoder(j.streams.pipeline.Layout(), j.Started, j.days())
	behind, ahead := min(j.streams.Records, j.loads.Records), max(j.streams.Records, j.loads.Records)
	bad := badRecords{count: j.streams.Bad, limit: j.MaxBad}
	for size, commits := 0, 0; ; {
		if err := j.verify(in, ahead); err != nil {
			return err
		}
		if ended := in.record == nil; in.count >= ahead && (ended || size >= j.streams.store.CommitBytes()) {
			if bad.tooMany() {
				return bad.refuse(ended)
			}
			// An input that ends with an interrupt has probably been cut short by it.
			if err := errors.Join(j.commit(in, bad.count), ctx.Err()); err != nil || ended {
				return err
			}
			if encoder.Reset(); commits%syncEvery == 0 {
				if err := j.sync(); err != nil {
					return err
				}
			}
			if err := j.makeRoom(ctx, in.count, bad); err != nil {
				return err
			}
			size, commits = 0, commits+1
		}
		if in.isNew() {
			if repeats := in.sample(); in.count >= behind {
				if j.take(in, encoder, &bad) && repeats {
					return in.repeated()
				}
				size += len(in.record.Data) + recordOverhead
			}
		} else if err := ctx.Err(); err != nil {
			return err
		}
		if err := in.next(); err != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}

// recordOverhead is about what holding a record costs besides its text.
const recordOverhead = 100

// verify fails if the input has reached a checkpoint by other records, or has ended before one.
func (j *job) verify(in *input, ahead int64) error {
	for _, w := range [...]*route{&j.streams, &j.loads} {
		if in.count == w.Records && in.chain != w.Chain || in.record == nil && in.count < ahead {
			return errOtherInput
		}
	}
	return nil
}

// take encodes the record at hand for the routes that lack it, and reports whether it is an event.
func (j *job) take(in *input, encoder *feed.Encoder, bad *badRecords) bool {
	skipped := encoder.Skipped
	events, letters := encoder.Encode(in.record)
	for i := range events {
		w := &j.streams
		if events[i].Day < j.LoadBefore {
			w = &j.loads
		}
		if in.count >= w.Records {
			w.arrivals.Events = append(w.arrivals.Events, feed.Event(&events[i]))
		}
	}
	if w := &j.streams; in.count >= w.Records {
		w.arrivals.Skipped += encoder.Skipped - skipped
		for _, l := range letters {
			w.arrivals.DeadLetters = append(w.arrivals.DeadLetters, window.DeadLetter{ID: l.ID, Group: l.Group, Row: l.Row})
		}
		bad.add(in.record, letters)
	}
	return len(events) > 0
}

func (j *job) commit(in *input, bad int64) error {
	for _, w := range j.routes() {
		w.Records, w.Chain, w.Earlier, w.Bad = in.count, in.chain, in.earlier, bad
		if err := w.commit(j.terms); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom starts writing before the input has ended if the stores are near their budget, and waits while one is full.
func (j *job) makeRoom(ctx context.Context, read int64, bad badRecords) error {
	full := func() bool { return j.streams.store.Stats().Full() || j.loads.store.Stats().Full() }
	if j.writing == nil && full() {
		if !j.Writing && j.rereadable() {
			if err := j.checkRest(ctx, read, bad); err != nil {
				return err
			}
		}
		j.note("the state has reached its budget or filled its disk, so writing starts now, and a key's day may become " +
			"several rows; `nestd compact` joins them")
		if err := j.start(ctx); err != nil {
			return err
		}
	}
	// An empty store can make no more room, and a commit at a time needs little.
	for full() && j.result().Held > 0 {
		select {
		case <-j.writing.Done():
			return context.Cause(j.writing)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// checkRest reads ahead, to find any reason to refuse the input while that is still free.
func (j *job) checkRest(ctx context.Context, from int64, bad badRecords) error {
	reader, err := files.Open(j.Paths, files.Options{Decimal: j.Files.Decimal})
	if err != nil {
		return err
	}
	defer reader.Close()
	known, err := loadHistory(j.dir, j.identity)
	if err != nil {
		return err
	}
	in, err := newInput(reader, known)
	encoder := feed.NewEncoder(j.Layout, j.Started, j.days())
	for in.again = j.Again; err == nil && in.record != nil; err = errors.Join(in.next(), ctx.Err()) {
		if in.count < from || !in.isNew() {
			continue
		}
		encoder.Reset()
		events, letters := encoder.Encode(in.record)
		if bad.add(in.record, letters); len(events) > 0 && in.sample() {
			return in.repeated()
		}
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

func (b *badRecords) add(record *files.Record, letters []proto.DeadLetter) {
	const shown = 5
	if len(letters) == 0 {
		return
	}
	if b.count++; len(b.first) < shown {
		b.first = append(b.first, record.Where()+": "+letters[0].Reason)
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
