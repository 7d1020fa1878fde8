// Package selftest runs nestd in a user's own project, on temporary resources, and tries the beliefs about
// Google's services that nestd relies on and that their documentation leaves open.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
)

// Options say where a test runs.
type Options struct {
	Project   string
	Location  string // of the dataset; empty is BigQuery's default
	Bucket    string // gs://BUCKET or gs://BUCKET/PREFIX; if empty, the state is in a temporary directory
	Endpoints gcp.Endpoints
	// Timeout bounds each check. It defaults to three minutes, since a new table can take minutes to accept rows.
	Timeout time.Duration

	// Progress is told of each resource as it is created and removed.
	Progress func(string)
	Report   func(Result)
}

// Verdict is how a check ended.
type Verdict string

// The verdicts.
const (
	Held    Verdict = "held"
	Failed  Verdict = "FAILED"  // the service did something other than nestd expects
	Unknown Verdict = "UNKNOWN" // an error kept the check from finding out
	Skipped Verdict = "skipped" // it needs a bucket
)

// Result is the outcome of one check.
type Result struct {
	Name    string
	Claim   string
	Verdict Verdict
	Detail  string // what was seen, unless it held
	Follows string // what the verdict means for a user, if it held or failed
}

// check is one claim, and the experiment that tests it.
type check struct {
	name, claim      string
	ifHeld, ifFailed string
	// run returns a contradiction if the claim is false, and any other error if it cannot tell.
	run func(context.Context) error
}

// contradiction says what a service did that a claim rules out.
type contradiction string

func (c contradiction) Error() string { return string(c) }

func contradictionf(format string, values ...any) error {
	return contradiction(fmt.Sprintf(format, values...))
}

var errNoBucket = errors.New("give --bucket to try it")

// Run creates the resources, reports each check, and removes the resources, also if ctx ends first.
// Its error is about the resources or ctx; the checks' outcomes are only reported.
func Run(ctx context.Context, o Options) (err error) {
	o.Timeout = cmp.Or(o.Timeout, 3*time.Minute)
	box, err := newSandbox(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.remove(ctx)) }()
	if err := box.create(ctx); err != nil {
		return err
	}
	trip, probe := &roundTrip{box: box}, &probeTable{box: box}
	defer trip.stop()
	defer probe.close()
	for _, checks := range [][]check{pubSubChecks(box), bucketChecks(box), trip.checks(), streamChecks{probe}.checks()} {
		for _, c := range checks {
			result := c.try(ctx, o.Timeout)
			if ctx.Err() != nil {
				return errors.New("interrupted before every check had run")
			}
			o.Report(result)
		}
	}
	return nil
}

func (c check) try(ctx context.Context, timeout time.Duration) Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result := Result{Name: c.name, Claim: c.claim}
	err := c.run(ctx)
	_, contradicted := errors.AsType[contradiction](err)
	switch {
	case err == nil:
		result.Verdict, result.Follows = Held, c.ifHeld
	case contradicted:
		result.Verdict, result.Detail, result.Follows = Failed, err.Error(), c.ifFailed
	case errors.Is(err, errNoBucket):
		result.Verdict, result.Detail = Skipped, err.Error()
	default:
		result.Verdict, result.Detail = Unknown, err.Error()
	}
	return result
}

// whileNew repeats a call for as long as it fails as calls on a new table may, or until ctx ends.
func whileNew(ctx context.Context, call func() error) error {
	var retrier fault.Retrier
	for {
		err := call()
		if err == nil {
			return nil
		}
		if kind := fault.Classify(err); !kind.Temporary() && kind != fault.Missing || !retrier.Wait(ctx, err) {
			return err
		}
	}
}
