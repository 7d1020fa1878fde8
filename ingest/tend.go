package ingest

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// tend counts running time, and logs what has happened once a minute.
func (p *Pipeline) tend(ctx context.Context) error {
	const reportEvery = time.Minute
	last, lastReport, reported := time.Now(), time.Now(), p.Status()
	for sleep(ctx, time.Second); ctx.Err() == nil; sleep(ctx, time.Second) {
		now := time.Now() // its monotonic reading ignores jumps of the clock
		done := p.watchdog.busy()
		forgotEarly, err := p.store.Advance(now.Sub(last))
		if done(); err != nil {
			return err
		}
		if last = now; forgotEarly {
			p.log.Warn("forgot the oldest ids early to stay within the budget, so a late repeat of them would be written; " +
				"raise budget, or lower window.remember")
		}
		if now.Sub(lastReport) >= reportEvery {
			status := p.Status()
			p.report(reported, status)
			lastReport, reported = now, status
		}
	}
	return nil
}

func (p *Pipeline) report(before, now Status) {
	if now.Totals == before.Totals {
		return
	}
	fields := []zap.Field{
		zap.Int64("received", now.Received-before.Received), zap.Int64("written", now.Written-before.Written),
		zap.Int64("rows", now.Rows-before.Rows), zap.Int64("held", now.Held),
	}
	if !now.NextClose.IsZero() {
		fields = append(fields, zap.Time("next_close", now.NextClose))
	}
	p.log.Info("in the last minute", fields...)
	for cause, count := range now.Letters {
		if made := count - before.Letters[cause]; made > 0 {
			p.log.Warn("dead letters in the last minute; `nestd dead list` shows why", zap.String("cause", string(cause)), zap.Int64("events", made))
		}
	}
}

func (p *Pipeline) reclaim(ctx context.Context) error {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		if err := p.store.Reclaim(ctx); err != nil {
			return err
		}
	}
	return nil
}
