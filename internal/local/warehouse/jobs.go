package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local/internal/rest"
)

// Querier stands in for the SQL engine. A status error keeps its code; any other is an invalid query.
type Querier func(context.Context, Query) (Result, error)

// Query is a query job's request.
type Query struct {
	SQL        string
	Parameters []*bq.QueryParameter
	DryRun     bool
}

// Result is a query's answer.
type Result struct {
	Schema     *bq.TableSchema
	Rows       []json.RawMessage // objects, as a load job would take them
	Statistics bq.JobStatistics2
}

// jobRunner runs query and load jobs, and keeps their results.
type jobRunner struct {
	db     *catalog
	faults *injector

	mu      sync.Mutex
	jobs    map[string]*job
	uploads map[string]*upload
}

func (runner *jobRunner) lock() (unlock func()) {
	runner.mu.Lock()
	return runner.mu.Unlock
}

// job has run to its end by the time that its insert is answered.
type job struct {
	done     chan struct{} // closed once the rest is set
	resource *bq.Job
	result   contents
	err      error
}

func (runner *jobRunner) insertJob(r *http.Request) (*bq.Job, error) {
	resource, err := decode[bq.Job](r.Body)
	if err != nil {
		return nil, err
	}
	return runner.submit(r.Context(), r.PathValue("project"), resource, nil)
}

func (runner *jobRunner) submit(ctx context.Context, project string, resource *bq.Job, media io.Reader) (*bq.Job, error) {
	j, err := runner.run(ctx, project, resource, media)
	if err != nil {
		return nil, err
	}
	return j.resource, nil
}

// run gives an error if the job was not accepted. One that was, and failed, holds its own.
func (runner *jobRunner) run(ctx context.Context, project string, resource *bq.Job, media io.Reader) (*job, error) {
	config := cmp.Or(resource.Configuration, &bq.JobConfiguration{})
	if config.Query == nil && (config.Load == nil || media == nil || config.DryRun) {
		return nil, invalid("The embedded BigQuery runs only queries, and load jobs that upload their data")
	}
	j := &job{done: make(chan struct{}), resource: resource}
	defer close(j.done)
	if err := runner.register(project, j); err != nil {
		return nil, err
	}
	now := runner.db.opts.Now().UnixMilli()
	resource.Statistics = &bq.JobStatistics{CreationTime: now, StartTime: now, EndTime: now}
	resource.Status = &bq.JobStatus{State: "DONE"}
	if config.Query != nil {
		config.JobType, j.err = "QUERY", runner.query(ctx, j)
	} else {
		config.JobType = "LOAD"
		resource.Statistics.Load, j.err = runner.load(config.Load, media)
	}
	if j.err != nil {
		if config.DryRun {
			return nil, j.err
		}
		problem := rest.Describe(j.err).Errors[0]
		resource.Status.ErrorResult = &bq.ErrorProto{Reason: problem.Reason, Message: problem.Message}
		resource.Status.Errors = []*bq.ErrorProto{resource.Status.ErrorResult}
	}
	return j, nil
}

// register claims the job's id, which even a failed job keeps. A dry run leaves no trace.
func (runner *jobRunner) register(project string, j *job) error {
	defer runner.lock()()
	ref := cmp.Or(j.resource.JobReference, &bq.JobReference{})
	ref.ProjectId, ref.JobId, ref.Location = project, cmp.Or(ref.JobId, "job_"+runner.db.unique()), cmp.Or(ref.Location, location)
	id := project + ":" + ref.JobId
	j.resource.Kind, j.resource.Id, j.resource.JobReference = "bigquery#job", id, ref
	if j.resource.Configuration.DryRun {
		return nil
	}
	if runner.jobs[id] != nil {
		return duplicate("Job", id)
	}
	runner.jobs[id] = j
	return nil
}

func (runner *jobRunner) findJob(r *http.Request) (*job, error) {
	id := r.PathValue("project") + ":" + r.PathValue("job")
	unlock := runner.lock()
	j := runner.jobs[id]
	unlock()
	if j == nil {
		return nil, notFound("Job", id)
	}
	<-j.done
	return j, nil
}

func (runner *jobRunner) getJob(r *http.Request) (*bq.Job, error) {
	j, err := runner.findJob(r)
	if err != nil {
		return nil, err
	}
	return j.resource, nil
}
