package ingest

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// housekeeper does a running pipeline's periodic work: it ages the store, reclaims its space, and logs a summary.
type housekeeper struct {
	*core
	status func() Status
}

// age counts running time, and logs what has happened once a minute.
func (h housekeeper) age(ctx context.Context) error {
	const reportEvery = time.Minute
	last, lastReport, reported := time.Now(), time.Now(), h.status()
	for sleep(ctx, time.Second) {
		now := time.Now() // its monotonic reading ignores jumps of the clock
		if err := h.advance(now.Sub(last)); err != nil {
			return err
		}
		last = now
		if now.Sub(lastReport) >= reportEvery {
			status := h.status()
			h.report(reported, status)
			lastReport, reported = now, status
		}
	}
	return nil
}

func (h housekeeper) advance(elapsed time.Duration) error {
	defer h.watchdog.busy()()
	forgotEarly, err := h.store.Advance(elapsed)
	if forgotEarly {
		h.log.Warn("forgot the oldest ids early to stay within the budget, so a late repeat of them would be written; " +
			"raise budget, or lower window.remember")
	}
	return err
}

func (h housekeeper) report(before, now Status) {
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
	h.log.Info("in the last minute", fields...)
	for cause, count := range now.Letters {
		if made := count - before.Letters[cause]; made > 0 {
			h.log.Warn("dead letters in the last minute; `nestd dead list` shows why", zap.String("cause", string(cause)), zap.Int64("events", made))
		}
	}
}

func (h housekeeper) reclaim(ctx context.Context) error {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		if err := h.store.Reclaim(ctx); err != nil {
			return err
		}
	}
	return nil
}
