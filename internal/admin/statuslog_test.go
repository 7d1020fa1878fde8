package admin

import (
	"context"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"nestd/ingest"
	"nestd/internal/daemon"
)

func TestStatusLinesHaveWhatTheAlertsRead(t *testing.T) {
	rules, err := os.ReadFile("../../deploy/monitoring/alerts.yaml")
	noError(t, err)
	start := taxiStatus(t)
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		p := start.Pipelines[0]
		p.Problems = []ingest.Problem{{Since: time.Now()}}
		ctx, stop := context.WithTimeout(t.Context(), 150*time.Second)
		defer stop()
		logStatus(ctx, zap.New(core), func() daemon.Status {
			p.Received, p.Written, p.Dead = p.Received+100, p.Written+75, p.Dead+25
			return daemon.Status{Config: start.Config, Pipelines: []ingest.Status{p}}
		})
		if logs.Len() != 2 {
			t.Fatalf("got %v", logs.All())
		}
		fields := logs.All()[1].ContextMap()
		if fields["dead_share"] != 0.25 || fields["problem_seconds"] != int64(120) || fields["state"] != "waiting" {
			t.Errorf("got %v", fields)
		}
		read := regexp.MustCompile(`jsonPayload\.(\w+)`).FindAllSubmatch(rules, -1)
		if len(read) == 0 {
			t.Error("no alert reads the log")
		}
		for _, name := range read {
			if fields[string(name[1])] == nil {
				t.Errorf("an alert reads %s, which is not logged", name[1])
			}
		}
	})
}
