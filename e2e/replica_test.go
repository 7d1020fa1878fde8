package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"nestd/ingest"
	"nestd/internal/daemon"
	"nestd/window"
)

// replica is a running daemon.
type replica struct {
	*daemon.Daemon
	w      *world
	hangup chan os.Signal
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// start writes the config, and runs a daemon on it until the test ends.
func (w *world) start(pipelines string) *replica {
	w.Helper()
	return w.startTuned(pipelines, daemon.Tuning{})
}

func (w *world) startTuned(pipelines string, tuning daemon.Tuning) *replica {
	w.Helper()
	w.writeConfig(pipelines)
	r, err := w.launch(w.config, tuning)
	w.must(err)
	return r
}

func (w *world) launch(path string, tuning daemon.Tuning) (*replica, error) {
	file := &daemon.File{Path: path, Env: func(string) (string, bool) { return "", false }}
	cfg, err := file.Load()
	if err != nil {
		return nil, err
	}
	r := &replica{w: w, hangup: make(chan os.Signal), ended: make(chan struct{})}
	r.Daemon, err = daemon.Open(w.Context(), daemon.Options{Config: cfg, File: file, Hangup: r.hangup, Poll: 200 * time.Millisecond, Endpoints: w.endpoints(), Log: w.log, Tuning: tuning})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(w.Context())
	r.cancel = cancel
	go func() {
		defer close(r.ended)
		r.err = r.Run(ctx)
	}()
	w.Cleanup(func() { <-r.ended })
	return r, nil
}

// refusal is why a daemon does not start, or soon stops.
func (w *world) refusal(pipelines string) error {
	w.Helper()
	w.writeConfig(pipelines)
	r, err := w.launch(w.config, daemon.Tuning{})
	if err != nil {
		return err
	}
	return r.wait()
}

func (r *replica) wait() error {
	r.w.Helper()
	select {
	case <-r.ended:
	case <-time.After(patience):
		r.w.Fatal("the daemon is still running")
	}
	return r.err
}

// stop is SIGTERM.
func (r *replica) stop() {
	r.w.Helper()
	r.cancel()
	r.w.must(r.wait())
}

// status is that of the first pipeline. It must always balance.
func (r *replica) status() ingest.Status {
	r.w.Helper()
	select {
	case <-r.ended:
		r.w.must(r.err)
	default:
	}
	s := r.Status().Pipelines[0]
	if s.Received != s.Written+s.Duplicates+s.Skipped+s.Dead+s.Held {
		r.w.Fatalf("the totals do not balance: %+v", s.Totals)
	}
	return s
}

func (r *replica) awaitReceived(n int) {
	r.w.Helper()
	r.w.await(fmt.Sprint(n, " events to be received"), func() bool { return r.status().Received >= int64(n) })
}

// settle waits until n events have been received, and the window rules have left none held or unacked.
func (r *replica) settle(n int) window.Totals {
	r.w.Helper()
	r.awaitReceived(n)
	r.w.await("nothing to be held", func() bool { return r.status().Held == 0 && r.w.sub.Stats().Unacked == 0 })
	return r.status().Totals
}

// flush is settle, whatever the window rules say.
func (r *replica) flush(n int) window.Totals {
	r.w.Helper()
	r.awaitReceived(n)
	ctx, cancel := context.WithTimeout(r.w.Context(), patience)
	defer cancel()
	r.Flush(ctx)
	return r.settle(n)
}

func (r *replica) awaitProblem(text string) {
	r.w.Helper()
	r.w.await("a problem that says "+text, func() bool {
		return slices.ContainsFunc(r.status().Problems, func(p ingest.Problem) bool { return strings.Contains(p.Activity+": "+p.Message, text) })
	})
}

func (r *replica) awaitNoProblem() {
	r.w.Helper()
	r.w.await("the problems to end", func() bool { return len(r.status().Problems) == 0 })
}

// afterChange makes a change, and returns the refusal of the reload that follows, if any.
func (r *replica) afterChange(change func()) string {
	r.w.Helper()
	before := r.Status().Reload.At
	change()
	r.w.await("a reload", func() bool { return r.Status().Reload.At.After(before) })
	return r.Status().Reload.Refusal
}

func (r *replica) reload(pipelines string) {
	r.w.Helper()
	if refusal := r.afterChange(func() { r.w.writeConfig(pipelines) }); refusal != "" {
		r.w.Fatal("the reload was refused: " + refusal)
	}
}
