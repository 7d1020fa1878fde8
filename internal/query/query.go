// Package query runs BigQuery query jobs.
package query

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest/fault"
)

// Jobs runs queries one at a time, and adds up their bill.
type Jobs struct {
	Service           *bq.Service
	Project, Location string
	Purpose           string // in each job's id and label
	Billed            int64
}

// Row is a result's scalar cells, as text. NULL is "", and a TIMESTAMP is in epoch microseconds.
type Row []string

// start names the job itself, so that a retried request cannot run it twice.
func (j *Jobs) start(ctx context.Context, query string, dryRun bool) (*bq.Job, error) {
	job := &bq.Job{
		JobReference: &bq.JobReference{ProjectId: j.Project, Location: j.Location, JobId: "nestd_" + j.Purpose + "_" + rand.Text()},
		Configuration: &bq.JobConfiguration{
			DryRun: dryRun,
			Labels: map[string]string{"nestd": j.Purpose},
			Query:  &bq.JobConfigurationQuery{Query: query, UseLegacySql: new(false)},
		},
	}
	started, err := fault.RetryValue(ctx, func(ctx context.Context) (*bq.Job, error) {
		return j.Service.Jobs.Insert(j.Project, job).Context(ctx).Do()
	})
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok && refusal.Code == http.StatusConflict {
		return job, nil
	}
	return started, err
}

// Estimate has BigQuery check a statement, and gives the most bytes that it would read.
func (j *Jobs) Estimate(ctx context.Context, query string) (int64, error) {
	job, err := j.start(ctx, query, true)
	if err != nil || job.Statistics == nil {
		return 0, err
	}
	return job.Statistics.TotalBytesProcessed, nil
}

// Run visits the result's rows until visit fails. It holds one page of them at a time.
func (j *Jobs) Run(ctx context.Context, query string, visit func(Row) error) error {
	job, err := j.start(ctx, query, false)
	if err != nil {
		return err
	}
	ref := job.JobReference
	for token, done := "", false; !done; {
		page, err := fault.RetryValue(ctx, func(ctx context.Context) (*bq.GetQueryResultsResponse, error) { // waits up to 10 s for the job
			return j.Service.Jobs.GetQueryResults(j.Project, ref.JobId).Location(ref.Location).
				FormatOptionsUseInt64Timestamp(true).PageToken(token).Context(ctx).Do()
		})
		if err != nil {
			return fmt.Errorf("job %s: %w", ref.JobId, err)
		}
		for _, cells := range page.Rows {
			row := make(Row, len(cells.F))
			for i, cell := range cells.F {
				row[i], _ = cell.V.(string)
			}
			if err := visit(row); err != nil {
				return err
			}
		}
		token, done = page.PageToken, page.JobComplete && page.PageToken == ""
	}
	job, err = fault.RetryValue(ctx, func(ctx context.Context) (*bq.Job, error) {
		return j.Service.Jobs.Get(j.Project, ref.JobId).Location(ref.Location).Context(ctx).Do()
	})
	if err != nil {
		return fmt.Errorf("job %s: %w", ref.JobId, err)
	}
	if job.Statistics != nil && job.Statistics.Query != nil {
		j.Billed += job.Statistics.Query.TotalBytesBilled
	}
	return nil
}
