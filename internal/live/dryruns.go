package live

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"nestd/ingest/fault"
	"nestd/internal/query"
	"nestd/internal/sql"
	"nestd/proto"
)

// dryRuns has BigQuery check and price a pipeline's queries without running them, which is free.
type dryRuns struct {
	dataset
	jobs     *query.Jobs
	existing sql.Existing
}

// views reports whether every view passes a dry run.
func (d dryRuns) views(ctx context.Context) (passed bool) {
	views, err := sql.Views(d.layout, d.existing)
	if d.failed(err) {
		return false
	}
	for _, view := range views {
		if found, err := d.get(ctx, view.Table); err == nil && found.Labels[sql.OwnerLabel] != sql.Owner && (found.View == nil || found.View.Query != view.Query) {
			d.fail(view.Table.String()+" exists and is not nestd's view, so nestd will leave it alone", "rename or drop it")
		}
	}
	passed = true
	for _, view := range views {
		_, err := d.jobs.Estimate(ctx, view.OneDay(time.Now()))
		switch {
		case err == nil:
			d.ok("view " + view.Table.Name + " passes a dry run")
		case fault.Classify(err) == fault.Denied:
			d.warn(fmt.Sprintf("may not run queries, so the views are unchecked; the daemon runs none, but compact and dead do: %v", err),
				"gcloud projects add-iam-policy-binding "+d.Config.Project+" --member serviceAccount:ACCOUNT --role roles/bigquery.jobUser")
			return false
		case fault.Classify(err) == fault.Invalid:
			d.fail(fmt.Sprintf("BigQuery refuses view %s: %v", view.Table.Name, err),
				"`nestd check --print views` shows its SQL; if the table is partitioned by another column and requires a filter, lift that requirement")
			passed = false
		default:
			d.fail(fmt.Sprintf("cannot try view %s: %v", view.Table.Name, err), tryAgain)
			return false
		}
	}
	return passed
}

// billedBytes reports what a narrow and a wide query of yesterday would read, from the table and through each view.
func (d dryRuns) billedBytes(ctx context.Context) {
	yesterday := proto.Date(d.layout.DayOf(time.Now()) - 1)
	probes, err := sql.Probes(d.layout, d.existing, yesterday)
	if d.failed(err) {
		return
	}
	for _, probe := range probes {
		var figures []string
		var total int64
		for _, reading := range probe.Readings {
			bytes, err := d.jobs.Estimate(ctx, reading.Query)
			if err != nil {
				d.warn(fmt.Sprintf("cannot price a %s query: %v", probe.Name, err), tryAgain)
				return
			}
			figures, total = append(figures, cmp.Or(reading.Suffix, "table")+" "+humanize.IBytes(uint64(bytes))), total+bytes
		}
		if total == 0 {
			d.ok("BigQuery counts no bytes for " + yesterday.Format(time.DateOnly) + " yet, so no query is priced")
			return
		}
		d.ok(fmt.Sprintf("a %s query of %s (%s) reads at most: %s", probe.Name, yesterday.Format(time.DateOnly), probe.Question, strings.Join(figures, ", ")))
	}
}
