package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/proto"
)

const taxiExampleFlag = "--config=../../examples/taxi.yaml"

// withOneDeadLetter points commands at a dead-letter table of the taxi example, and gives the last query that read it,
// with any deletions since.
func withOneDeadLetter(t *testing.T) (lastQuery *string) {
	const letter = `{"time":"2026-05-01 17:00:00","cause":"bad_value","reason":"field fare: not a number"`
	lastQuery = new("")
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{Querier: func(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
		fields := proto.DeadRow.Schema()
		data, _ := json.Marshal(fmt.Appendf(nil, `{"trip_id":"secret%s","trip_start_timestamp":%d}`, "\u009b", time.Now().Unix()))
		row := letter + `,"message_id":"77","position":2,"attributes":{"who":"secret"},"data":` + string(data) + "}"
		switch {
		case !strings.Contains(q.SQL, "taxi_trips_dead"):
			return warehouse.Result{}, nil
		case strings.HasPrefix(q.SQL, "DELETE"):
			*lastQuery += "\n" + q.SQL
			return warehouse.Result{}, nil
		case strings.Contains(q.SQL, "COUNT(*)"):
			fields, row = []*bq.TableFieldSchema{fields[1], fields[2], {Name: "n", Type: "INT64"}, fields[0]}, letter+`,"n":41}`
		}
		*lastQuery = q.SQL
		return warehouse.Result{Schema: &bq.TableSchema{Fields: fields}, Rows: []json.RawMessage{[]byte(row)}}, nil
	}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	for _, setting := range append(cloud.Env(), "NESTD_STATE="+t.TempDir()) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	table := &bq.Table{TableReference: &bq.TableReference{ProjectId: "my-project", DatasetId: "analytics", TableId: "taxi_trips_dead"}}
	if err := errors.Join(cloud.BigQuery.CreateDataset("my-project", "analytics"), cloud.BigQuery.CreateTable(table)); err != nil {
		t.Fatal(err)
	}
	return lastQuery
}

func TestDeadCommands(t *testing.T) {
	query := withOneDeadLetter(t)
	for _, c := range []struct{ arguments, prints, asks string }{
		{"list", "41  bad_value  last 2026-05-01 12:00:00 CDT  field fare: not a number", "DESC"},
		{"list --reason BAD_VALUE", "message 77, position 2", `IN ("bad_value")`},
		{"list --reason fare --data", `data: {"trip_id":"secret\u009b"`, `LOWER("fare")`},
		{"list --json --since 2026-05-01", `"message_id":"77","position":2}`, `>= TIMESTAMP "2026-05-01 05:00:00+00"`},
		{"list --json --data --limit 3", `"attributes":{"who":"secret"}`, "LIMIT 3"},
		{"replay --until 2026-05-02T00:00:00Z", "1 letters held 1 events = 1 written + 0 already in the table + 0 skipped + 0 still dead\n", `< TIMESTAMP "2026-05-02 00:00:00+00"`},
		{"replay", "Dead letters deleted, since the table has their events: 1.", `"77", 2)`},
	} {
		out, err := invoke(t, strings.Fields("dead "+c.arguments+" "+taxiExampleFlag)...)
		if err != nil || !strings.Contains(out, c.prints) || !strings.Contains(*query, c.asks) {
			t.Errorf("%s: %v\n%s\n%s", c.arguments, err, out, *query)
		}
		if strings.Contains(out, "secret") != strings.Contains(c.arguments, "--data") {
			t.Errorf("%s shows data unasked:\n%s", c.arguments, out)
		}
	}
	for arguments, want := range map[string]string{
		"list --since soon":                            "write it like 2h",
		"list --until 01/02/2026":                      "one meaning",
		"replay --since 1h --until 2h":                 "no letter could match",
		"replay --since 2026-05-01 --until 2026-05-01": "the day after",
	} {
		if _, err := invoke(t, strings.Fields("dead "+arguments+" "+taxiExampleFlag)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", arguments, err)
		}
	}
}

func TestLiveCheckFailsWithoutTheSubscription(t *testing.T) {
	withOneDeadLetter(t)
	out, err := invoke(t, "check", "--live", taxiExampleFlag)
	if err == nil || !strings.Contains(out, "  FAIL  subscription projects/my-project/subscriptions/taxi-trips does not exist") || !strings.HasSuffix(out, " 1 failed\n") {
		t.Errorf("%v\n%s", err, out)
	}
	t.Log(out)
}
