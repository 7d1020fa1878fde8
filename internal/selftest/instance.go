package selftest

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/gcp"
)

// instance is the daemon of `nestd run`, running in this process.
type instance struct {
	daemon *daemon.Daemon
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // set before ended is closed
}

// startInstance starts a daemon that outlives ctx.
func startInstance(ctx context.Context, cfg *config.Config, endpoints gcp.Endpoints) (*instance, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d, err := daemon.Open(life, daemon.Options{Config: cfg, Endpoints: endpoints, Log: zap.NewNop()})
	if err != nil {
		cancel()
		return nil, contradictionf("the daemon did not start: %v", err)
	}
	i := &instance{daemon: d, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(i.ended)
		i.err = d.Run(life)
	}()
	return i, nil
}

// stop does what SIGTERM does.
func (i *instance) stop() error {
	i.cancel()
	<-i.ended
	return i.err
}

// await waits until the pipeline has reached a goal, such as "write them". If ctx or the daemon ends first,
// it returns a contradiction with the problems that the daemon reports.
func (i *instance) await(ctx context.Context, goal string, reached func(ingest.Status) bool) error {
	for ticks := time.Tick(200 * time.Millisecond); ; {
		pipelines := i.daemon.Status().Pipelines
		if len(pipelines) > 0 && reached(pipelines[0]) {
			return nil
		}
		select {
		case <-ticks:
		case <-i.ended:
			return contradictionf("the daemon stopped before it could %s: %v", goal, i.err)
		case <-ctx.Done():
			return contradictionf("the daemon did not %s in time%s", goal, i.problems())
		}
	}
}

// flush is await, with every window closed as soon as it opens.
func (i *instance) flush(ctx context.Context, goal string, reached func(ingest.Status) bool) error {
	return i.await(ctx, goal, func(s ingest.Status) bool {
		if s.Held == 0 {
			return reached(s)
		}
		round, cancel := context.WithTimeout(ctx, time.Second) // so that await sees the daemon end
		defer cancel()
		i.daemon.Flush(round)
		return false
	})
}

func (i *instance) problems() (text string) {
	for _, pipeline := range i.daemon.Status().Pipelines {
		for _, p := range pipeline.Problems {
			text += fmt.Sprintf("; trouble %s: %s", p.Activity, p.Message)
		}
	}
	return text
}
