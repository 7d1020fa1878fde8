package backfill

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/ingest/table"
	"nestd/proto"
	"nestd/proto/spec"
)

const (
	// loadBytes is as large as a batch can be, since a table takes only 1,500 load jobs a day.
	loadBytes    = 9 << 20
	loadDeadline = 15 * time.Minute
	maxLoadDays  = 4000 // the partitions that one job may change
)

// loadSink is the ingest.Sink of load jobs.
type loadSink struct {
	client *table.Client
	config *spec.Pipeline
	rows   *table.Table
}

func newLoadSink(client *table.Client, config *spec.Pipeline) *loadSink {
	return &loadSink{client, config, client.Rows()}
}

func (s *loadSink) Prepare(ctx context.Context, layout *proto.Layout) (ingest.TableInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, ingest.DefaultDeadline)
	defer cancel()
	identity, err := s.rows.Prepare(ctx, layout)
	return ingest.TableInfo{Identity: identity, Expiry: s.rows.Expiry()}, err
}

func (s *loadSink) NewWriter() ingest.SinkWriter {
	return &loader{service: s.client.REST, table: s.config.Table, day: s.config.Day}
}

func (*loadSink) Concurrency() int { return 8 }

// loader writes each batch with one load job. A job is atomic and its id can be used only once, so naming it after
// the batch's position does what offsets do for the Write API. A failed job keeps its id too, so each position has
// a series of them, of which only the last can be running or can have succeeded.
type loader struct {
	service  *bq.Service
	table    spec.Table
	day      string // the partition column
	location string // of the table; a job cannot be found again without it
}

func (*loader) Reserve(context.Context) (string, int64, error) {
	return "nestd_backfill_" + rand.Text(), 0, nil
}

func (*loader) Close() {}

func (l *loader) Write(ctx context.Context, b *ingest.Batch) (ingest.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, loadDeadline)
	defer cancel()
	landed, err := l.load(ctx, b)
	if err == nil {
		return ingest.Outcome{Landed: landed}, nil
	}
	switch fault.Classify(err) {
	case fault.BadRows:
		return ingest.Outcome{Rejection: err}, nil
	case fault.Denied:
		err = ingest.Permanent{Err: fmt.Errorf("days older than ten years need load jobs; grant roles/bigquery.jobUser in the project: %w", err)}
	case fault.Invalid, fault.Missing, fault.Unsupported:
		err = ingest.Permanent{Err: fmt.Errorf("loading days older than ten years: %w", err)}
	}
	return ingest.Outcome{}, err
}

// load finds the last job of the batch's position. Unless that has succeeded, it runs the next one.
func (l *loader) load(ctx context.Context, b *ingest.Batch) (landed bool, _ error) {
	if err := l.describe(ctx); err != nil {
		return false, err
	}
	for try := 0; ; try++ {
		ref := &bq.JobReference{ProjectId: l.table.Project, Location: l.location, JobId: fmt.Sprintf("%s_%d_%d", b.Stream, b.Offset, try)}
		failure, err := l.await(ctx, ref)
		switch {
		case err == nil && failure != nil:
			continue
		case !hasStatus(err, http.StatusNotFound):
			return err == nil, err
		case b.Rows == nil:
			return false, nil
		}
		if err := l.submit(ctx, ref, b.Shape, b.Rows); err != nil && !hasStatus(err, http.StatusConflict) {
			return false, err
		}
		failure, err = l.await(ctx, ref)
		if failure != nil {
			return false, explainFailure(ref.JobId, failure, len(b.Rows))
		}
		return err == nil, err
	}
}

func (l *loader) describe(ctx context.Context) error {
	if l.location != "" {
		return nil
	}
	described, err := l.service.Tables.Get(l.table.Project, l.table.Dataset, l.table.Name).Context(ctx).Do()
	if err == nil {
		l.location = described.Location
	}
	return err
}

// await waits for a job to end, and gives its failure, if any.
func (l *loader) await(ctx context.Context, ref *bq.JobReference) (*bq.ErrorProto, error) {
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 4*time.Second) {
		job, err := l.service.Jobs.Get(ref.ProjectId, ref.JobId).Location(ref.Location).Context(ctx).Do()
		if err != nil {
			return nil, err
		}
		if job.Status != nil && job.Status.State == "DONE" {
			return job.Status.ErrorResult, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (l *loader) submit(ctx context.Context, ref *bq.JobReference, shape *proto.Column, rows [][]byte) error {
	var data bytes.Buffer
	var line []byte
	packer, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // neither it nor writing to memory can fail
	row, day, days := newRenderer(shape), shape.Child(l.day), map[string]bool{}
	for _, wire := range rows {
		line = append(row.appendObject(line[:0], wire), '\n')
		_, _ = packer.Write(line)
		days[string(row.fields[day.Number].values[0])] = true
		if len(days) > maxLoadDays {
			return fault.RowErrors{}
		}
	}
	_ = packer.Close()
	name := l.table
	job := &bq.Job{JobReference: ref, Configuration: &bq.JobConfiguration{
		Labels: map[string]string{"nestd": "backfill"},
		Load: &bq.JobConfigurationLoad{
			DestinationTable: &bq.TableReference{ProjectId: name.Project, DatasetId: name.Dataset, TableId: name.Name},
			SourceFormat:     "NEWLINE_DELIMITED_JSON", CreateDisposition: "CREATE_NEVER", WriteDisposition: "WRITE_APPEND",
		},
	}}
	_, err := l.service.Jobs.Insert(ref.ProjectId, job).
		Media(&data, googleapi.ContentType("application/octet-stream"), googleapi.ChunkSize(0)).Context(ctx).Do()
	return err
}

// explainFailure sorts a job's failure. BigQuery does not say which row it could not read, so the rows are halved.
func explainFailure(id string, failure *bq.ErrorProto, rows int) error {
	if failure.Reason == "invalid" && strings.Contains(failure.Message, "while reading data") {
		if rows == 1 {
			return fault.RowErrors{0: failure.Message}
		}
		return fault.RowErrors{}
	}
	text := fmt.Sprintf("load job %s failed: %s", id, failure.Message)
	switch failure.Reason {
	case "backendError", "internalError", "jobBackendError", "jobInternalError", "rateLimitExceeded", "jobRateLimitExceeded":
		return fault.As(fault.Quota, errors.New(text)) // slowly, since failed jobs count against the quota
	case "quotaExceeded":
		return fault.Mismatch(text + "; run the backfill again when the day's quota is back")
	default:
		return fault.Mismatch(text)
	}
}
