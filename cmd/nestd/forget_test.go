package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/proto"
)

// withUsersToForget gives the flag of a config whose table counts three rows for any entity, and whose dead letters
// are of ann (message 1), of bob (2) and of nobody (3). It records the DELETE statements, which sqltest runs for real.
func withUsersToForget(t *testing.T) (configFlag string, deletions *[]string) {
	deletions = new([]string)
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{Querier: func(_ context.Context, q warehouse.Query) (r warehouse.Result, _ error) {
		switch {
		case strings.HasPrefix(q.SQL, "DELETE"):
			*deletions = append(*deletions, q.SQL)
		case strings.Contains(q.SQL, "COUNT(*)"):
			r.Schema, r.Rows = &bq.TableSchema{Fields: []*bq.TableFieldSchema{{Name: "n", Type: "INT64"}}}, []json.RawMessage{[]byte(`{"n":3}`)}
		default:
			r.Schema = &bq.TableSchema{Fields: proto.DeadRow.Schema()}
			for i, event := range []string{`{"user":"ann"}`, `{"user":"bob"}`, `junk`} {
				data, _ := json.Marshal([]byte(event))
				r.Rows = append(r.Rows, fmt.Appendf(nil, `{"time":"2026-05-01 17:00:00","cause":"bad_value","message_id":"%d","position":0,"data":%s}`, i+1, data))
			}
		}
		return r, nil
	}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	for _, setting := range cloud.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	err = cloud.BigQuery.CreateDataset("acme", "data")
	for _, name := range []string{"events", "events_dead"} {
		err = errors.Join(err, cloud.BigQuery.CreateTable(&bq.Table{TableReference: &bq.TableReference{ProjectId: "acme", DatasetId: "data", TableId: name}}))
	}
	path := filepath.Join(t.TempDir(), "nestd.yaml")
	config := fmt.Appendf(nil, "{project: acme, state: %q, pipelines: {main: {subscription: events, table: data.events, time: at, "+
		"key: {user: STRING}, arrays: {items: {fields: {n: INT64}}}}}}", t.TempDir())
	if err := errors.Join(err, os.WriteFile(path, config, 0o600)); err != nil {
		t.Fatal(err)
	}
	return "--config=" + path, deletions
}

func TestForgetCommand(t *testing.T) {
	config, deletions := withUsersToForget(t)
	list := filepath.Join(t.TempDir(), "users.csv")
	if err := os.WriteFile(list, []byte("user\nbob\nann\nbob\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		arguments       string
		prints, deletes []string
	}{
		{"user=ann", []string{"has no state of pipeline main", "--state none"}, nil},
		{"--state none", []string{"give either one entity"}, nil},
		{"--state none user=ann --dry-run", []string{"would erase", "3 rows from acme.data.events\n", "1 dead letters", "1 other dead letters"}, nil},
		{"--state none user=ann", []string{"erased", "No state was erased", "time travel"}, []string{`IN ("ann")`, `"1", 0))`}},
		{"--state none --file " + list, []string{"2 dead letters"}, []string{`IN ("ann", "bob")`, `"2", 0))`}},
	} {
		*deletions = nil
		out, err := invoke(t, append(strings.Fields("forget "+c.arguments), config)...)
		for _, want := range c.prints {
			if !strings.Contains(fmt.Sprint(out, err), want) {
				t.Errorf("%s does not say %q: %v\n%s", c.arguments, want, err, out)
			}
		}
		if len(*deletions) != len(c.deletes) {
			t.Fatalf("%s ran %q, want %d statements", c.arguments, *deletions, len(c.deletes))
		}
		for i, want := range c.deletes {
			if !strings.Contains((*deletions)[i], want) {
				t.Errorf("%s ran %s, which lacks %s", c.arguments, (*deletions)[i], want)
			}
		}
	}
}
