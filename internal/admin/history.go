package admin

import (
	"context"
	"sync"
	"time"

	"nestd/internal/daemon"
)

const (
	sampleEvery = 5 * time.Second
	historySpan = 15 * time.Minute
)

// sample is a pipeline's totals at one moment.
type sample struct {
	at                      time.Time
	received, written, dead int64
}

// history has the recent samples of each pipeline that is running.
type history struct {
	mu      sync.Mutex
	samples map[string][]sample
}

func (h *history) keep(ctx context.Context, status func() daemon.Status) {
	for tick := time.Tick(sampleEvery); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick:
			h.record(now, status())
		}
	}
}

func (h *history) record(now time.Time, s daemon.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	samples := map[string][]sample{}
	for _, p := range s.Pipelines {
		kept := h.samples[p.Config.Name]
		for len(kept) > 0 && now.Sub(kept[0].at) > historySpan {
			kept = kept[1:]
		}
		samples[p.Config.Name] = append(kept, sample{now, p.Received, p.Written, deadLettersMade(p)})
	}
	h.samples = samples
}

// of stays valid, since samples are only ever appended.
func (h *history) of(pipeline string) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.samples[pipeline]
}
