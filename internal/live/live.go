// Package live tries what a pipeline needs of Pub/Sub, BigQuery and the disk. It changes nothing and takes no message.
package live

import (
	"context"
	"fmt"
	"strings"
	"time"

	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/proto"
)

// Verdict is how one check went.
type Verdict string

// Only Fail means that nestd would stop, or could not keep a promise.
const (
	OK   Verdict = "ok"
	Warn Verdict = "warn"
	Fail Verdict = "FAIL"
)

// Finding is the outcome of one check. Unless it is OK, it says what to do: in Fix, or within Text.
type Finding struct {
	Verdict   Verdict
	Text, Fix string
}

func (f Finding) String() string {
	const margin = "\n        "
	text := fmt.Sprintf("  %-4s  %s", f.Verdict, strings.ReplaceAll(strings.TrimSpace(f.Text), "\n", margin))
	if f.Fix != "" {
		text += margin + "fix: " + f.Fix
	}
	return text
}

// Checker checks a config's surroundings.
type Checker struct {
	Config    *config.Config
	Endpoints gcp.Endpoints
	Report    func(Finding)
}

// Pipeline checks a pipeline's subscription, tables and views.
func (c Checker) Pipeline(ctx context.Context, l *proto.Layout) {
	const timeout = time.Minute
	pubsub, cancel := context.WithTimeout(ctx, timeout/3)
	defer cancel()
	c.subscription(pubsub, l.Pipeline)
	bigquery, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c.warehouse(bigquery, l)
}

func (c Checker) ok(text string)        { c.Report(Finding{OK, text, ""}) }
func (c Checker) warn(text, fix string) { c.Report(Finding{Warn, text, fix}) }
func (c Checker) fail(text, fix string) { c.Report(Finding{Fail, text, fix}) }

// failed is for errors that carry their fix.
func (c Checker) failed(err error) bool {
	if err != nil {
		c.fail(err.Error(), "")
	}
	return err != nil
}
