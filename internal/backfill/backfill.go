// Package backfill writes files to a pipeline's table, through the daemon's windows and writers.
//
// A job first reads: it stores each event, with a checkpoint in the same commit. Then it writes. What it wrote
// goes into the table's history, and its stores are deleted. So a run finds one of three things:
//
//   - no job: it starts one, for the records that the history lacks;
//   - a job that was reading: it reads past the checkpoint, proving that the input is the same, and goes on;
//   - a job that was writing: it finishes that, whatever the input, and then finds no job.
package backfill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/table"
	"nestd/internal/files"
	"nestd/internal/gcp"
	"nestd/proto"
	"nestd/window"
)

// Unlimited, as MaxBad, allows any number of bad records.
const Unlimited = -1

// Options describe a backfill.
type Options struct {
	Layout *proto.Layout
	Paths  []string
	Files  files.Options // its Stderr also takes messages about the job
	// State is a directory or a bucket's URL. It has a workspace for each table.
	State string
	// Budget is the disk space that waiting events may take; by default, a share of the disk.
	Budget int64
	MaxBad int64
	// Again writes records even if the history has them.
	Again     bool
	Endpoints gcp.Endpoints
	Now       time.Time
	Log       *zap.Logger
}

// Result accounts for a job's events, over all of its runs.
type Result struct {
	window.Totals
	Earlier int64 // of Duplicates, the records that the history had
	Loaded  int64 // of Written, the events that went through load jobs
}

func (r Result) String() string {
	return fmt.Sprintf("%d read = %d written + %d duplicates + %d skipped + %d dead", r.Received, r.Written, r.Duplicates, r.Skipped, r.Dead)
}

// run is one attempt, which has the table's workspace to itself.
type run struct {
	Options
	space    *workspace
	client   *table.Client
	identity string // of the table; empty while there is none
}

// Run waits out any outage once it is writing. After an error, another Run goes on where it stopped.
func Run(ctx context.Context, o Options) (_ Result, err error) {
	r := &run{Options: o}
	reader, err := files.Open(o.Paths, o.Files)
	if err != nil {
		return Result{}, err
	}
	defer reader.Close()
	if r.space, err = openWorkspace(ctx, o); err != nil {
		return Result{}, err
	}
	defer r.space.close()
	defer func() { err = r.space.Explain(err) }()
	if r.client, err = table.NewClient(ctx, o.Endpoints, o.Layout.Pipeline.Table); err != nil {
		return Result{}, err
	}
	defer r.client.Close()
	if err := r.inspect(ctx); err != nil {
		return Result{}, err
	}

	earlier, err := r.finishEarlier(ctx)
	if err != nil {
		return Result{}, err
	}
	r.Again = r.Again && earlier == nil // or resuming such a job would write it once more
	done, err := r.attempt(ctx, reader)
	if errors.Is(err, errOtherInput) && r.rereadable() {
		r.inform("the files differ from those of the interrupted backfill, which had written nothing; starting over")
		reader.Close()
		if reader, err = files.Open(o.Paths, o.Files); err == nil {
			defer reader.Close()
			done, err = r.attempt(ctx, reader)
		}
	}
	switch {
	case earlier == nil:
	case err == nil && done.Chain == earlier.Chain:
		return earlier.Result, nil
	default:
		r.inform("the interrupted backfill ended with " + earlier.String())
	}
	return done.Result, err
}

// outcome is a finished job.
type outcome struct {
	Result
	Chain uint64 // stands for its input
}

// finishEarlier writes the rest of a job that had read all of its input. It returns nil if there is none.
func (r *run) finishEarlier(ctx context.Context) (_ *outcome, err error) {
	j, err := r.openJob()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	receipt, err := j.receipt()
	if receipt == nil || receipt.Table != r.identity {
		return nil, err
	}
	r.inform(fmt.Sprintf("resuming: the interrupted backfill has %d events left to write", j.result().Held))
	if err := j.configure(nil); err != nil {
		return nil, err
	}
	done, err := j.finish(ctx, receipt)
	return &done, err
}

// attempt resumes or starts a job, and takes it to its end.
func (r *run) attempt(ctx context.Context, reader *files.Reader) (_ outcome, err error) {
	known, err := loadHistory(r.space, r.identity)
	if err != nil {
		return outcome{}, err
	}
	in, err := newInput(reader, known)
	if err != nil {
		return outcome{}, err
	}
	j, err := r.jobFor(in)
	if err != nil {
		return outcome{}, err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	if err := j.read(ctx, in); err != nil {
		return outcome{}, j.stopped(err)
	}
	if j.result().Received == in.earlier { // so not even a table is made
		return outcome{j.result(), in.chain}, j.discard()
	}
	receipt, err := j.endReading(ctx, in)
	if err != nil {
		return outcome{}, err
	}
	return j.finish(ctx, receipt)
}

func (r *run) rereadable() bool {
	return !slices.ContainsFunc(r.Paths, func(path string) bool {
		info, err := os.Stat(path) // fails for a glob
		return path == "-" || err == nil && !info.Mode().IsRegular()
	})
}

func (r *run) inform(text string) { fmt.Fprintln(r.Files.Stderr, text) }
