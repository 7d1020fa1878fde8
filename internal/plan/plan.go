// Package plan tells what each window setting would make of a sample: it replays the sample in virtual time
// through the daemon's own encoder, store and folder.
package plan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/proto"
	"nestd/proto/spec"
)

// Options say what to try, and what to price.
type Options struct {
	Layout *proto.Layout
	State  State
	// Windows are overrides of the configured window, as config.OverrideWindow takes them. By default a range is tried.
	Windows []string
	// EventsPerDay, unless 0, is the traffic to price.
	EventsPerDay int64
	// Keep is how much of the table to price. It defaults to the partitions' expiration, or else a year.
	Keep     time.Duration
	Now      time.Time
	Progress io.Writer
}

// Report is what `nestd plan --json` prints. Within a Version, fields are only ever added.
type Report struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Sample   Sample `json:"sample"`
	// Backlog is what dev and backfill write: the files in their own order, cut by size alone.
	Backlog     Outcome  `json:"backlog"`
	DeadLetters []Reason `json:"dead_letters"`
	Remarks     []string `json:"remarks"` // on parts of the config that had no effect, or lost values
	Windows     []Line   `json:"windows"` // the longest first
	Queries     []Query  `json:"queries"` // of the backlog's rows
	Costs       *Costs   `json:"costs"`
	Advice      []Advice `json:"advice"`
}

// Outcome is what a replay wrote. The sample's Read is the sum of its first four fields.
type Outcome struct {
	Written         int64 `json:"written"`
	Duplicates      int64 `json:"duplicates"`
	Skipped         int64 `json:"skipped"`
	Dead            int64 `json:"dead"`
	Rows            int64 `json:"rows"`
	FlatBytes       int64 `json:"flat_bytes"`
	NestedBytes     int64 `json:"nested_bytes"`
	LargestRowBytes int64 `json:"largest_row_bytes"` // encoded, as max_bytes counts
	PeakStateBytes  int64 `json:"peak_state_bytes"`
}

// Saving is the share of the flat table's bytes that nesting saves.
func (o Outcome) Saving() float64 { return saving(o.NestedBytes, o.FlatBytes) }

func saving(nested, flat int64) float64 {
	if flat == 0 {
		return 0
	}
	return 1 - float64(nested)/float64(flat)
}

// Line is one window setting.
type Line struct {
	Name          string `json:"name"`
	Settings      string `json:"settings"` // as --window takes them
	Configured    bool   `json:"configured"`
	Recommended   bool   `json:"recommended"`
	WholeDay      bool   `json:"whole_day"`
	EqualsBacklog bool   `json:"equals_backlog"` // in rows and bytes
	Outcome
	MedianDelay int64 `json:"median_delay_seconds"`
	WorstDelay  int64 `json:"worst_delay_seconds"`
	Tick        int64 `json:"tick_seconds"`
	Cost        *Cost `json:"cost"`

	window spec.Window
}

// Run reads the sample, and replays it once for each setting.
func Run(ctx context.Context, reader *files.Reader, o Options) (_ *Report, err error) {
	r := &Report{Version: 1, Pipeline: o.Layout.Pipeline.Name}
	if r.Windows, err = lines(o.Layout.Pipeline.Window, o.Windows); err != nil {
		return nil, err
	}
	dir, err := scratchDir()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sorted, err := newSorter(filepath.Join(dir, "events"), runBytes)
	if err != nil {
		return nil, err
	}
	defer sorted.close()
	rejected, err := r.read(ctx, reader, sorted, filepath.Join(dir, "backlog"), o)
	if err != nil {
		return nil, err
	}
	if err := sorted.flush(); err != nil {
		return nil, err
	}

	progress := files.NewProgress(o.Progress, "replaying", sorted.size*int64(len(r.Windows)))
	defer progress.Clear()
	sorted.progress = progress
	const maxAtOnce = 2 // each has a store's memory
	distinct := r.Backlog.Duplicates == 0 && r.Backlog.Dead == rejected
	replays, ctx := errgroup.WithContext(ctx)
	replays.SetLimit(min(runtime.GOMAXPROCS(0), maxAtOnce))
	for i := range r.Windows {
		line := &r.Windows[i]
		replays.Go(func() error { return line.replay(ctx, sorted, filepath.Join(dir, strconv.Itoa(i)), o.Layout, distinct) })
	}
	if err := replays.Wait(); err != nil {
		return nil, err
	}
	for i := range r.Windows {
		line := &r.Windows[i]
		line.Skipped, line.Dead = r.Backlog.Skipped, line.Dead+rejected
		line.EqualsBacklog = line.Rows == r.Backlog.Rows && line.NestedBytes == r.Backlog.NestedBytes
	}
	r.recommend()
	if o.EventsPerDay > 0 && r.Backlog.Written > 0 {
		r.price(o)
	}
	r.advise(o)
	return r, nil
}

// Backlog reads the sample as dev and backfill would. Its report has no windows, costs or advice.
func Backlog(ctx context.Context, records files.Source, layout *proto.Layout, now time.Time) (*Report, error) {
	dir, err := scratchDir()
	if err != nil {
		return nil, err
	}
	r := &Report{Version: 1, Pipeline: layout.Pipeline.Name}
	_, err = r.read(ctx, records, nil, filepath.Join(dir, "backlog"), Options{Layout: layout, Now: now})
	return r, errors.Join(err, os.RemoveAll(dir))
}

func scratchDir() (string, error) {
	dir, err := os.MkdirTemp("", "nestd-plan-")
	if err != nil {
		return "", fmt.Errorf("no room for the sample: %w; set TMPDIR to a writable directory", err)
	}
	return dir, nil
}

func (r *Report) line(match func(Line) bool) *Line {
	return &r.Windows[slices.IndexFunc(r.Windows, match)]
}

// Configured is the line of the config's own window.
func (r *Report) Configured() *Line { return r.line(func(l Line) bool { return l.Configured }) }

// WholeDay is the line that holds a key's day to its end.
func (r *Report) WholeDay() *Line { return r.line(func(l Line) bool { return l.WholeDay }) }

// longestDay is one on which the clocks go back.
const longestDay = 25 * time.Hour

// lines gives the configured window, a whole-day one and the others, each once.
func lines(configured spec.Window, overrides []string) ([]Line, error) {
	whole := configured
	whole.Idle = 0
	if whole.MaxAge < longestDay {
		whole.MaxAge = longestDay + time.Hour
	}
	if len(overrides) == 0 {
		overrides = []string{"12h", "4h", "1h", "15m", "5m"}
	}
	windows := []spec.Window{whole, configured}
	for _, text := range overrides {
		w, err := config.OverrideWindow(configured, text)
		if err != nil {
			return nil, fmt.Errorf("--window %s: %w; write one setting for each --window, as in --window 1h --window max_age=4h,idle=30m", text, err)
		}
		windows = append(windows, w)
	}
	var all []Line
	for i, w := range windows {
		if !slices.Contains(windows[:i], w) {
			all = append(all, Line{
				Name: name(w, whole), Settings: strings.Join(settings(w), ","), Configured: w == configured, WholeDay: w == whole, window: w,
			})
		}
	}
	slices.SortStableFunc(all[1:], func(a, b Line) int { return int(b.window.MaxAge/time.Second - a.window.MaxAge/time.Second) })
	return all, nil
}

func settings(w spec.Window) []string {
	idle, maxEvents := "off", "off"
	if w.Idle > 0 {
		idle = config.FormatDuration(w.Idle)
	}
	if w.MaxEvents > 0 {
		maxEvents = strconv.Itoa(w.MaxEvents)
	}
	return []string{
		"max_age=" + config.FormatDuration(w.MaxAge), "idle=" + idle, "grace=" + config.FormatDuration(w.Grace),
		"max_bytes=" + exactSize(w.MaxBytes), "max_events=" + maxEvents, "remember=" + config.FormatDuration(w.Remember),
	}
}

// name says how a window differs from the whole-day one.
func name(w, whole spec.Window) string {
	if w == whole {
		return "whole day"
	}
	usual := settings(whole)
	differences := slices.DeleteFunc(settings(w), func(s string) bool { return slices.Contains(usual, s) })
	return strings.TrimPrefix(strings.Join(differences, ","), "max_age=")
}
