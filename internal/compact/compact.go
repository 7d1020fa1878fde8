// Package compact merges the rows that streaming leaves for one entity and day, with one MERGE for each day.
package compact

import (
	"context"
	"fmt"
	"strconv"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/internal/query"
	"nestd/internal/sql"
	"nestd/proto"
)

// RecentDays is how many days before today Recent goes back: as long as Pub/Sub keeps a backlog by default.
const RecentDays = 7

// Days is a range of dates, both ends included. Each is midnight in UTC.
type Days struct{ First, Last time.Time }

// Recent is today, in the pipeline's zone, and the RecentDays before it.
func Recent(l *proto.Layout, now time.Time) Days {
	year, month, day := now.In(l.Zone).Date()
	today := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	return Days{today.AddDate(0, 0, -RecentDays), today}
}

// Count is the state of one day.
type Count struct {
	Day   time.Time
	Rows  int64
	Split int64 // entities with several rows
	// Mergeable counts the split entities that compaction can improve. It has cut the others to fit BigQuery's limits.
	Mergeable int64
}

// Merge is what became of one day. In a dry run After is zero, and Bytes is BigQuery's upper bound.
type Merge struct {
	Before, After Count
	Bytes         int64
}

// Compactor compacts one pipeline's table.
type Compactor struct {
	BigQuery *bq.Service
	Project  string // runs and pays for the jobs
	Layout   *proto.Layout
	DryRun   bool
}

// Run merges each of the days that needs it, oldest first, and reports it. It returns the bytes billed in all,
// even with an error. A day's MERGE applies whole or not at all, so Run may be interrupted and repeated.
func (c *Compactor) Run(ctx context.Context, days Days, report func(Merge)) (billed int64, err error) {
	table, err := c.table(ctx)
	if err != nil {
		return 0, err
	}
	jobs := &query.Jobs{Service: c.BigQuery, Project: c.Project, Location: table.Location, Purpose: "compact"}
	counts, err := c.survey(ctx, jobs, days)
	if err != nil {
		return jobs.Billed, err
	}
	for _, before := range counts {
		if before.Mergeable == 0 {
			continue
		}
		merge, err := c.merge(ctx, jobs, before)
		if err != nil {
			return jobs.Billed, fmt.Errorf("day %s: %w", before.Day.Format(time.DateOnly), err)
		}
		report(merge)
	}
	return jobs.Billed, nil
}

func (c *Compactor) merge(ctx context.Context, jobs *query.Jobs, before Count) (Merge, error) {
	table, err := c.table(ctx) // again, because a reload may have added a column since the last day
	if err != nil {
		return Merge{}, err
	}
	merge, statement := Merge{Before: before}, sql.Compact(c.Layout, table.Schema.Fields, before.Day)
	if c.DryRun {
		merge.Bytes, err = jobs.Estimate(ctx, statement)
		return merge, explain(err)
	}
	earlier := jobs.Billed
	if err := jobs.Run(ctx, statement, func(query.Row) error { return nil }); err != nil {
		return merge, fmt.Errorf("merge: %w", explain(err))
	}
	after, err := c.survey(ctx, jobs, Days{before.Day, before.Day})
	if len(after) > 0 {
		merge.After = after[0]
	}
	merge.Bytes = jobs.Billed - earlier
	return merge, err
}

// table gets the table, if its columns are the config's.
func (c *Compactor) table(ctx context.Context) (*bq.Table, error) {
	name := c.Layout.Pipeline.Table
	table, err := fault.RetryValue(ctx, func(ctx context.Context) (*bq.Table, error) {
		return c.BigQuery.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
	})
	if err != nil {
		return nil, fmt.Errorf("get table %s: %w", name, explain(err))
	}
	if table.Schema == nil {
		table.Schema = &bq.TableSchema{}
	}
	if err := sql.CheckColumns(c.Layout, table.Schema.Fields); err != nil {
		return nil, fmt.Errorf("table %s was left alone: %w", name, err)
	}
	return table, nil
}

func (c *Compactor) survey(ctx context.Context, jobs *query.Jobs, days Days) ([]Count, error) {
	var counts []Count
	err := jobs.Run(ctx, sql.Survey(c.Layout, days.First, days.Last), func(row query.Row) error {
		count, err := parseCount(row)
		counts = append(counts, count)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("count rows: %w", explain(err))
	}
	return counts, nil
}

func parseCount(cells query.Row) (count Count, err error) {
	numbers := []*int64{&count.Rows, &count.Split, &count.Mergeable}
	if len(cells) != 1+len(numbers) {
		return count, fmt.Errorf("%d columns instead of %d", len(cells), 1+len(numbers))
	}
	for i, number := range numbers {
		if *number, err = strconv.ParseInt(cells[1+i], 10, 64); err != nil {
			return count, err
		}
	}
	count.Day, err = time.Parse(time.DateOnly, cells[0])
	return count, err
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	switch fault.Classify(err) {
	case fault.Denied:
		return fmt.Errorf("%w; compaction needs bigquery.jobs.create in the project, and bigquery.tables.get, getData and updateData on the table", err)
	case fault.Missing:
		return fmt.Errorf("%w; check project and table in the config; `nestd run` creates the table", err)
	default:
		return err
	}
}
