// Package ingest moves one pipeline's events from its subscription to its table. This file is an event's whole way:
//
//	receive → accept (encode, store) → acknowledge (sync, ack)
//	step (seal, fold, append, confirm)
//
// With a state directory a message is acked once it is synced; without one, once its events are confirmed.
// Nothing else differs. What happens when an append fails is in append.go.
package ingest

import (
	"context"
	"fmt"
	"iter"
	"time"

	"nestd/ingest/fault"
	"nestd/proto"
	"nestd/window"
)

// receive takes in deliveries until there are no more, or no room for more.
func (p *Pipeline) receive(ctx context.Context, deliveries <-chan *Delivery, background *tasks) error {
	for !p.store.Stats().Full() {
		first := p.await(ctx, deliveries)
		if first == nil {
			return nil
		}
		ackIDs, err := p.accept(p.gather(first, deliveries))
		if err != nil {
			return err
		}
		// The next messages are encoded while the disk and Pub/Sub answer for these.
		background.run(func(ctx context.Context) error { return p.acknowledge(ctx, ackIDs) })
	}
	return nil
}

// lettersPerCommit lets a flood of dead letters be written and deleted before the store has moved it to a file.
const lettersPerCommit = 2000

// accept stores the events of some deliveries in one commit, and returns the ack ids that wait for nothing but the disk.
func (p *Pipeline) accept(deliveries iter.Seq[*Delivery]) (ackIDs []string, _ error) {
	p.intake.Lock()
	defer p.intake.Unlock()
	defer p.watchdog.busy()()
	batch, arrivals := &p.intake.batch, &p.intake.arrivals
	batch.Reset(p.now(), p.days(p.Layout(), p.now()))
	*arrivals = window.Arrivals{Events: arrivals.Events[:0], DeadLetters: arrivals.DeadLetters[:0]}

	var leases []*lease
	var oldest time.Time
	for d := range deliveries {
		lease := p.leases.begin(d.AckIDs, p.now())
		p.encode(d.Messages, lease)
		leases, oldest = append(leases, lease), earliest(oldest, d.Messages)
		if d.release(); len(batch.Letters) >= lettersPerCommit {
			break
		}
	}
	if err := p.store.Add(p.now(), *arrivals); err != nil {
		return nil, err
	}
	if p.counters.noteLetters(batch.Letters); len(batch.Letters) > 0 {
		p.letters.lanes[0].nudge() // written now, they need not be read back from a file
	}
	p.progress.read(p.now(), oldest, p.tick())
	return p.leases.release(leases), nil
}

// encode turns each event into its part of a row, once and for all.
func (p *Pipeline) encode(messages []proto.Message, lease *lease) {
	batch, out := &p.intake.batch, &p.intake.arrivals
	for i := range messages {
		p.intake.encoder.Map(&messages[i], batch)
		for _, e := range batch.Events[len(out.Events):] {
			out.Events = append(out.Events, window.Event{Key: e.Key, Day: e.Day, ID: e.ID, Body: e.Body, Receipt: lease.receipt(i)})
		}
		for _, l := range batch.Letters[len(out.DeadLetters):] {
			out.DeadLetters = append(out.DeadLetters, window.DeadLetter{ID: l.ID, Group: l.Group, Row: l.Row, Receipt: lease.receipt(i)})
		}
	}
	out.Skipped = batch.Skipped
}

// acknowledge tells Pub/Sub to forget messages, but only once a power cut could not make nestd do the same.
func (p *Pipeline) acknowledge(ctx context.Context, ackIDs []string) error {
	if err := p.store.Sync(); err != nil {
		return err
	}
	p.ack(ctx, ackIDs)
	return nil
}

// ack can fail without harm: the messages come again, and their events are duplicates.
func (p *Pipeline) ack(ctx context.Context, ackIDs []string) {
	if len(ackIDs) > 0 {
		p.problems.note(ctx, "acknowledging messages", p.subscription.Ack(ctx, ackIDs))
	}
}

// step takes the lane's batch one attempt further, after sealing one if it has none.
// It returns false if nothing was due. After a serviceError, the next step tries again.
func (l *lane) step(ctx context.Context) (worked bool, err error) {
	p := l.pipeline
	defer p.watchdog.busy()()
	if l.batch == nil {
		if !l.shelf.Due(p.moment()) {
			return false, nil
		}
		if err := l.seal(ctx); err != nil || l.batch == nil {
			return true, err
		}
	}

	layout := p.Layout() // after sealing, so that it knows every column of the batch's events
	rows, size, unfit := l.fold(layout)
	outcome, err := l.deliver(ctx, layout, rows, unfit)
	if err != nil {
		return true, err
	}

	var receipts []uint64
	batch := l.finish(outcome)
	settler := Settler{Folder: l.folder, Now: p.now()}
	if outcome.landed {
		p.counters.noteRows(size)
		l.maxRows *= 2
		if l.maxRows > 1<<20 {
			l.maxRows = 0
		}
		receipts, err = l.shelf.Confirm(p.now(), batch, settler.Conflicts(batch))
	} else {
		l.maxRows = max(len(batch.Rows)/2, min(2*len(outcome.rejected), len(batch.Rows)), 1)
		receipts, err = l.shelf.Reject(p.now(), batch, settler.Rejection(batch, outcome.rejected))
	}
	p.counters.noteLetters(settler.Made)
	if err == nil {
		p.ack(ctx, p.leases.settle(receipts))
	}
	return true, err
}

// seal freezes due windows as the lane's batch, at the end of its stream.
func (l *lane) seal(ctx context.Context) (err error) {
	if err := l.needStream(ctx); err != nil {
		return err
	}
	l.batch, err = l.shelf.Seal(l.pipeline.moment(), window.Position{Writer: l.index, Stream: l.stream, Offset: l.offset}, l.maxRows)
	if l.batch != nil && l.batch.Behind {
		l.callForHelp()
	}
	return err
}

// fold makes the batch's rows. unfit is not nil if BigQuery could not take them; it is empty if they are just too many.
func (l *lane) fold(layout *proto.Layout) (rows [][]byte, total proto.Size, unfit fault.RowErrors) {
	const maxRequest, rowOverhead = 10_400_000, 6
	if l.folded != layout {
		l.folder, l.folded = layout.NewFolder(), layout
	}
	buffer, request := l.borrowBuffer(), 0
	for i, row := range l.batch.Rows {
		start := len(buffer)
		if l.letters { // a dead letter is a row already
			buffer = append(buffer, row.Events[0]...)
		} else {
			out, size, err := l.folder.Fold(buffer, row.Key, row.Events, row.Written)
			if err != nil {
				return nil, total, fault.RowErrors{i: err.Error()}
			}
			buffer, total.Nested, total.Flat = out, total.Nested+size.Nested, total.Flat+size.Flat
		}
		rows, request = append(rows, buffer[start:]), len(buffer)+(i+1)*rowOverhead
	}
	switch l.buffer = buffer; {
	case request <= maxRequest:
		return rows, total, nil
	case len(rows) > 1:
		return nil, total, fault.RowErrors{}
	default:
		return nil, total, fault.RowErrors{0: fmt.Sprintf("its row has more than %d bytes", maxRequest)}
	}
}

// moment tells the store what it needs to know to close windows.
func (p *Pipeline) moment() window.Watermark {
	now := p.now()
	readUpTo, quiet := p.progress.at(now)
	return window.Watermark{Now: now, Published: readUpTo, Quiet: quiet, Flush: p.flushing.Load()}
}

// tick is how often windows are looked at: often enough that the shortest rule is kept to a tenth.
func (p *Pipeline) tick() time.Duration {
	return min(max(rules(p.Layout()).Shortest()/10, 50*time.Millisecond), time.Second)
}
