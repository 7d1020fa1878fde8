package warehouse

import (
	"cmp"
	"context"
	"net/http"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/status"
)

func (runner *jobRunner) query(ctx context.Context, j *job) error {
	config := j.resource.Configuration
	result, err := runner.ask(ctx, Query{config.Query.Query, config.Query.QueryParameters, config.DryRun})
	if err != nil {
		return err
	}
	schema, respelled, err := parseSchema(result.Schema)
	if err != nil {
		return err
	}
	answer, err := encodeObjects(schema, result.Rows)
	if err != nil {
		return err
	}
	result.Statistics.Schema = respelled
	j.resource.Statistics.Query = &result.Statistics
	j.resource.Statistics.TotalBytesProcessed = result.Statistics.TotalBytesProcessed
	j.result = contents{schema, []Batch{{Layout: answer.layout, Rows: answer.rows}}}
	return nil
}

func (runner *jobRunner) ask(ctx context.Context, q Query) (Result, error) {
	if err := checkQuery(q.SQL); err != nil || runner.db.opts.Querier == nil && q.DryRun {
		return Result{}, err
	}
	if runner.db.opts.Querier == nil {
		return Result{}, invalid("The embedded BigQuery has no SQL engine; run queries against BigQuery itself")
	}
	result, err := runner.db.opts.Querier(ctx, q)
	if _, isStatus := status.FromError(err); !isStatus {
		err = invalid(err.Error())
	}
	return result, err
}

func (runner *jobRunner) runQuery(r *http.Request) (page, error) {
	req, err := decode[bq.QueryRequest](r.Body)
	if err != nil {
		return page{}, err
	}
	j, err := runner.run(r.Context(), r.PathValue("project"), &bq.Job{Configuration: &bq.JobConfiguration{
		DryRun: req.DryRun, Labels: req.Labels,
		Query: &bq.JobConfigurationQuery{Query: req.Query, QueryParameters: req.QueryParameters},
	}}, nil)
	if err != nil {
		return page{}, err
	}
	return j.page(paging{
		limit:           int(cmp.Or(req.MaxResults, maxPageRows)),
		int64Timestamps: req.FormatOptions != nil && req.FormatOptions.UseInt64Timestamp,
	})
}

func (runner *jobRunner) getQueryResults(r *http.Request) (page, error) {
	p, pagingErr := pagingOf(r)
	j, err := runner.findJob(r)
	if err := cmp.Or(pagingErr, err); err != nil {
		return page{}, err
	}
	return j.page(p)
}

func (j *job) page(p paging) (page, error) {
	stats := j.resource.Statistics.Query
	if stats == nil {
		return page{}, cmp.Or(j.err, invalid("Job "+j.resource.Id+" is not a query"))
	}
	result := p.read(j.result)
	result.Schema, result.JobReference, result.JobComplete = stats.Schema, j.resource.JobReference, true
	result.TotalBytesProcessed, result.NumDmlAffectedRows, result.DmlStats = stats.TotalBytesProcessed, stats.NumDmlAffectedRows, stats.DmlStats
	return result, nil
}
