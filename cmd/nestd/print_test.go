package main

import (
	"strings"
	"testing"
)

func runOnTaxiExample(arguments string) (string, error) {
	var out strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetArgs(append(strings.Fields(arguments), "--config", "../../examples/taxi.yaml"))
	err := root.Execute()
	return out.String(), err
}

func TestPrint(t *testing.T) {
	for what, want := range map[string]string{
		"ddl":                                  "CLUSTER BY `company`, `taxi_id`\nOPTIONS (require_partition_filter = TRUE);\n\nCREATE TABLE IF NOT EXISTS `my-project.analytics.taxi_trips_dead`",
		"schema":                               "[\n  {\n    \"mode\": \"NULLABLE\",\n    \"name\": \"company\",",
		"proto":                                "optional string company = 1;",
		"views":                                ";\n\nCREATE OR REPLACE VIEW `my-project.analytics.taxi_trips_daily`",
		"dbt":                                  "- name: taxi_trips_unnested",
		"compact":                              "\nMERGE `my-project.analytics.taxi_trips`",
		"convert --from old":                   "FROM `my-project.analytics.old`",
		"convert --from d.old":                 "FROM `my-project.d.old`",
		"convert --from p:d.old":               "FROM `p.d.old`",
		"convert --from `example.com:p.d.old`": "FROM `example.com:p.d.old`",
	} {
		if out, err := runOnTaxiExample("check --print " + what); err != nil || !strings.Contains(out, want) {
			t.Errorf("--print %s: %v; no %q in\n%s", what, err, want, out)
		}
	}
}

func TestSQLCommandsRefuseBadArguments(t *testing.T) {
	t.Setenv("BIGQUERY_EMULATOR_HOST", "127.0.0.1:1")
	t.Setenv("GCE_METADATA_HOST", "127.0.0.1:1")
	for arguments, want := range map[string]string{
		"check --print sql":                         "choose ddl, schema",
		"check --print convert":                     "--from dataset.table",
		"check --print ddl --from d.old":            "only with --print convert",
		"check --print convert --from taxi_trips":   "the pipeline's own table",
		"compact --day 05/01/2026":                  "YYYY-MM-DD",
		"compact --to 2026-05-01":                   "needs --from",
		"compact --day 2026-05-01 --to 2026-05-02":  "[day to]",
		"compact --from 2026-05-02 --to 2026-05-01": "after the last day",
	} {
		if out, err := runOnTaxiExample(arguments); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %q, %v; want %q", arguments, out, err, want)
		}
	}
}
