package admin

import (
	"context"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/daemon"
)

// logStatus logs a line for each pipeline every minute, with the figures that alerts need. A deployment that collects
// no metrics alerts on these lines, and on their absence; deploy/monitoring/alerts.yaml names their fields.
func logStatus(ctx context.Context, log *zap.Logger, status func() daemon.Status) {
	before := map[string]ingest.Status{}
	for tick := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick:
			s, latest := status(), map[string]ingest.Status{}
			state, _ := assess(s)
			var bucketTrouble time.Duration
			if s.Bucket != nil && !s.Bucket.Since.IsZero() {
				bucketTrouble = now.Sub(s.Bucket.Since)
			}
			for _, p := range s.Pipelines {
				earlier, known := before[p.Config.Name]
				if !known {
					earlier.Totals = p.Totals // they are saved with the state, so they may be of earlier runs
				}
				log.With(zap.String("pipeline", p.Config.Name), zap.String("state", string(state)), zap.Bool("config_refused", s.Reload.Refusal != "")).
					Info("status", alertFields(now, earlier, p, bucketTrouble)...)
				latest[p.Config.Name] = p
			}
			if len(s.Pipelines) == 0 {
				log.Info("status", zap.String("state", string(state)), seconds("problem_seconds", bucketTrouble))
			}
			before = latest
		}
	}
}

func seconds(name string, d time.Duration) zap.Field { return zap.Int64(name, int64(d/time.Second)) }

// alertFields takes how long the instance as a whole has been in trouble.
func alertFields(now time.Time, before, p ingest.Status, troubled time.Duration) []zap.Field {
	for _, problem := range p.Problems {
		troubled = max(troubled, now.Sub(problem.Since))
	}
	return []zap.Field{
		seconds("overdue_seconds", p.Overdue), seconds("lag_seconds", p.Lag), seconds("problem_seconds", troubled),
		zap.Bool("paused", p.Paused), zap.Float64("budget_share", share(p.Bytes, p.Budget)/100),
		zap.Float64("dead_share", share(p.Dead-before.Dead, p.Received-before.Received)/100),
		zap.Int64("resent", p.Resent-before.Resent), zap.Int64("unaccounted", max(unaccounted(p), -unaccounted(p))),
	}
}
