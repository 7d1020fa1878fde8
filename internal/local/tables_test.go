package local_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"
	"cloud.google.com/go/bigquery/storage/managedwriter"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local"
	"nestd/internal/local/warehouse"
)

const tableName = "p.d.t"

var (
	today  = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	schema = bigquery.Schema{
		{Name: "day", Type: bigquery.DateFieldType},
		{Name: "größe", Type: bigquery.StringFieldType},
		{Name: "details", Type: bigquery.RecordFieldType, Repeated: true, Schema: bigquery.Schema{{Name: "at", Type: bigquery.TimestampFieldType}}},
	}
)

type bigQuery struct {
	*warehouse.Warehouse
	client *bigquery.Client
	writer *managedwriter.Client
	table  *bigquery.Table
}

func startBigQuery(t *testing.T, opts warehouse.Options) bigQuery {
	if opts.Now == nil {
		opts.Now = func() time.Time { return today }
	}
	cloud, conn := start(t, local.Options{BigQuery: opts})
	ctx := t.Context()
	b := bigQuery{Warehouse: cloud.BigQuery}
	b.client = must(bigquery.NewClient(ctx, "p", option.WithEndpoint(cloud.RESTURL+"/bigquery/v2/"), option.WithoutAuthentication()))
	b.writer = must(managedwriter.NewClient(ctx, "p", option.WithGRPCConn(conn), option.WithEndpoint(cloud.GRPCAddr), option.WithoutAuthentication()))
	t.Cleanup(func() { b.writer.Close() })
	b.table = b.client.Dataset("d").Table("t")
	check(b.client.Dataset("d").Create(ctx, nil))
	check(b.table.Create(ctx, &bigquery.TableMetadata{
		Schema: schema, TimePartitioning: &bigquery.TimePartitioning{Field: "day"}, Clustering: &bigquery.Clustering{Fields: []string{"größe"}},
	}))
	return b
}

func hasReason(t *testing.T, what string, err error, want string) {
	t.Helper()
	e, ok := errors.AsType[*googleapi.Error](err)
	if !ok || fmt.Sprint(e.Code, " ", e.Errors[0].Reason) != want {
		t.Errorf("%s: got %v, want %s", what, err, want)
	}
}

func withColumn(c bigquery.FieldSchema) bigquery.Schema { return append(schema[:3:3], &c) }

func TestBadTablesAreRefused(t *testing.T) {
	b := startBigQuery(t, warehouse.Options{})
	deep := bigquery.Schema{{Name: "x", Type: "STRING"}}
	for range 16 {
		deep = bigquery.Schema{{Name: "x", Type: "RECORD", Schema: deep}}
	}
	for name, d := range map[string]*bigquery.TableMetadata{
		"a dot in a name":       {Schema: withColumn(bigquery.FieldSchema{Name: "a.b", Type: "STRING"})},
		"a banned prefix":       {Schema: withColumn(bigquery.FieldSchema{Name: "_partition_x", Type: "STRING"})},
		"a name twice":          {Schema: withColumn(bigquery.FieldSchema{Name: "DAY", Type: "STRING"})},
		"an unknown type":       {Schema: withColumn(bigquery.FieldSchema{Name: "x", Type: "TEXT"})},
		"an empty record":       {Schema: withColumn(bigquery.FieldSchema{Name: "x", Type: "RECORD"})},
		"two policy tags":       {Schema: withColumn(bigquery.FieldSchema{Name: "x", Type: "STRING", PolicyTags: &bigquery.PolicyTagList{Names: []string{"a", "b"}}})},
		"a long view":           {ViewQuery: "SELECT 1" + strings.Repeat(" ", 256<<10)},
		"16 levels":             {Schema: deep},
		"partitions of strings": {Schema: schema, TimePartitioning: &bigquery.TimePartitioning{Field: "größe"}},
		"clusters of arrays":    {Schema: schema, Clustering: &bigquery.Clustering{Fields: []string{"details"}}},
	} {
		hasReason(t, name, b.client.Dataset("d").Table("u").Create(t.Context(), d), "400 invalid")
	}
	hasReason(t, "twice", b.table.Create(t.Context(), nil), "409 duplicate")
	hasReason(t, "no dataset", b.client.Dataset("e").Table("t").Create(t.Context(), nil), "404 notFound")
}

func TestPatchesOnlyAdd(t *testing.T) {
	b, ctx := startBigQuery(t, warehouse.Options{}), t.Context()
	check(b.Insert(tableName, json.RawMessage(`{"day": "1999-01-01"}`)))
	etag := must(b.table.Metadata(ctx)).ETag
	for name, s := range map[string]bigquery.Schema{
		"dropped":  schema[:2],
		"retyped":  {schema[0], {Name: "größe", Type: "BYTES"}, schema[2]},
		"required": withColumn(bigquery.FieldSchema{Name: "n", Type: "INTEGER", Required: true}),
	} {
		_, err := b.table.Update(ctx, bigquery.TableMetadataToUpdate{Schema: s}, etag)
		hasReason(t, name, err, "400 invalid")
	}
	wider := bigquery.TableMetadataToUpdate{Schema: withColumn(bigquery.FieldSchema{Name: "n", Type: "INT64"})}
	updated := must(b.table.Update(ctx, wider, etag))
	equal(t, "after the patch", fmt.Sprint(updated.Schema[3].Type, " ", updated.TimePartitioning.Field, " ", updated.NumRows), "INTEGER day 1")
	equal(t, "the old row", string(b.Rows(tableName)[0]), `{"day":"1999-01-01","größe":null,"details":[],"n":null}`)
	_, err := b.table.Update(ctx, wider, etag)
	hasReason(t, "a stale etag", err, "412 conditionNotMet")
}

func TestViewsAccessAndDeletion(t *testing.T) {
	b, ctx := startBigQuery(t, warehouse.Options{}), t.Context()
	view := b.client.Dataset("d").Table("v")
	check(view.Create(ctx, &bigquery.TableMetadata{ViewQuery: "SELECT 1"}))
	updated := must(view.Update(ctx, bigquery.TableMetadataToUpdate{ViewQuery: "SELECT 2"}, ""))
	equal(t, "view", fmt.Sprint(updated.Type, " ", updated.ViewQuery, " ", updated.UseLegacySQL), "VIEW SELECT 2 false")

	b.Deny(warehouse.TablesGet)
	_, err := view.Metadata(ctx)
	hasReason(t, "denied", err, "403 accessDenied")
	granted := must(b.table.IAM().TestPermissions(ctx, []string{warehouse.TablesGet, warehouse.TablesUpdateData}))
	equal(t, "permissions", fmt.Sprint(granted), "[bigquery.tables.updateData]")
	b.Allow()

	var calls []string
	b.OnCall(func(method string) error {
		calls = append(calls, method)
		if len(calls) == 1 {
			return status.Error(codes.ResourceExhausted, "slow down")
		}
		return nil
	})
	check(view.Delete(ctx))
	equal(t, "calls, with the client's retry", fmt.Sprint(calls), "[tables.delete tables.delete]")
	equal(t, "tables", fmt.Sprint(b.Tables()), "[p.d.t]")
}

func readAll(it *bigquery.RowIterator) (all []string) {
	for {
		var row []bigquery.Value
		err := it.Next(&row)
		if errors.Is(err, iterator.Done) {
			return all
		}
		check(err)
		all = append(all, fmt.Sprint(row))
	}
}

func TestLoadJobsAndListing(t *testing.T) {
	b, ctx := startBigQuery(t, warehouse.Options{}), t.Context()
	const line = `{"day": "1999-01-01", "größe": "L", "details": [{"at": "2022-04-01 01:02:03.5"}, {}]}` + "\n"
	load := func(id, data string) (*bigquery.JobStatus, error) {
		source := bigquery.NewReaderSource(strings.NewReader(data))
		source.SourceFormat = bigquery.JSON
		loader := b.table.LoaderFrom(source)
		loader.JobID, loader.MediaOptions = id, []googleapi.MediaOption{googleapi.ChunkSize(googleapi.MinUploadChunkSize)}
		job, err := loader.Run(ctx)
		if err != nil {
			return nil, err
		}
		return job.Wait(ctx)
	}
	for id, lines := range map[string]int{"multipart": 1, "resumable": 7000} {
		done := must(load(id, strings.Repeat(line, lines)))
		check(done.Err())
		equal(t, id, done.Statistics.Details.(*bigquery.LoadStatistics).OutputRows, int64(lines))
		_, err := load(id, strings.Repeat(line, lines))
		hasReason(t, id+" again", err, "409 duplicate")
	}
	if err := must(load("bad", line+`{"nope": 1}`)).Err(); err == nil || !strings.Contains(err.Error(), "row 2: no such field: nope") {
		t.Errorf("a bad row: %v", err)
	}
	equal(t, "size", b.TableStats(tableName), warehouse.TableStats{Rows: 7001, LogicalBytes: 7001 * (8 + 3 + 8)})

	it := b.table.Read(ctx)
	it.PageInfo().MaxSize = 3000
	listed := readAll(it)
	equal(t, "rows listed", len(listed), 7001)
	equal(t, "the last", listed[7000], "[1999-01-01 L [[2022-04-01 01:02:03.5 +0000 UTC] [<nil>]]]")
}

func TestQueriesGoToTheQuerier(t *testing.T) {
	b, ctx := startBigQuery(t, warehouse.Options{Querier: func(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
		if q.SQL != "SELECT @n" {
			return warehouse.Result{}, errors.New("syntax error")
		}
		result := warehouse.Result{Schema: &bq.TableSchema{Fields: []*bq.TableFieldSchema{{Name: "n", Type: "INT64"}}}}
		result.Statistics.TotalBytesProcessed = 42
		if !q.DryRun {
			result.Rows = []json.RawMessage{json.RawMessage(`{"n":` + q.Parameters[0].ParameterValue.Value + "}")}
		}
		return result, nil
	}}), t.Context()
	q := b.client.Query("SELECT @n")
	q.Parameters = []bigquery.QueryParameter{{Name: "n", Value: 7}}
	equal(t, "jobs.query", fmt.Sprint(readAll(must(q.Read(ctx)))), "[[7]]")
	equal(t, "jobs.insert", fmt.Sprint(readAll(must(must(q.Run(ctx)).Read(ctx)))), "[[7]]")
	q.DryRun = true
	equal(t, "dry run", must(q.Run(ctx)).LastStatus().Statistics.TotalBytesProcessed, 42)
	_, err := b.client.Query("SELEC").Read(ctx)
	hasReason(t, "bad SQL", err, "400 invalid")

	q = startBigQuery(t, warehouse.Options{}).client.Query("SELECT 1")
	if _, err := q.Read(ctx); err == nil || !strings.Contains(err.Error(), "no SQL engine") {
		t.Errorf("without a querier: %v", err)
	}
	q.DryRun = true
	check(must(q.Run(ctx)).LastStatus().Err())
}
