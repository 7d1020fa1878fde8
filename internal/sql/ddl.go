package sql

import (
	"strconv"
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto/spec"
)

// A view with this label is nestd's to replace.
const OwnerLabel, Owner = "managed-by", "nestd"

// CreateTable is the statement that creates a table of this definition, which is partitioned by day.
func CreateTable(table spec.Table, definition *bq.Table) string {
	columns, by := definition.Schema.Fields, definition.TimePartitioning.Field
	partition := name(by)
	if schema(columns).find(by).Type != "DATE" {
		partition = call("DATE", partition)
	}
	lines := []string{"CREATE TABLE IF NOT EXISTS " + tableName(table) + " (", declare(columns), ")", "PARTITION BY " + partition}
	if definition.Clustering != nil {
		lines = append(lines, "CLUSTER BY "+list(each(definition.Clustering.Fields, name)))
	}
	var options []string
	if definition.RequirePartitionFilter {
		options = append(options, "require_partition_filter = TRUE")
	}
	if expire := time.Duration(definition.TimePartitioning.ExpirationMs) * time.Millisecond; expire > 0 {
		options = append(options, "partition_expiration_days = "+strconv.FormatFloat(expire.Hours()/24, 'f', -1, 64))
	}
	if len(options) > 0 {
		lines = append(lines, "OPTIONS ("+list(options)+")")
	}
	return strings.Join(lines, "\n")
}

func declare(fields []*bq.TableFieldSchema) string {
	return indent(strings.Join(each(fields, func(f *bq.TableFieldSchema) string {
		kind := f.Type
		if len(f.Fields) > 0 {
			kind = "STRUCT<\n" + declare(f.Fields) + "\n>"
		}
		if f.Mode == "REPEATED" {
			kind = "ARRAY<" + kind + ">"
		}
		return name(f.Name) + " " + kind
	}), ",\n"))
}

// Create is the statement that creates or replaces the view.
func (v View) Create() string {
	head := "CREATE OR REPLACE VIEW " + tableName(v.Table)
	if v.Materialized {
		head = "CREATE OR REPLACE MATERIALIZED VIEW " + tableName(v.Table) + "\nPARTITION BY " + name(v.Day)
	}
	label := "[(" + literal(OwnerLabel) + ", " + literal(Owner) + ")]"
	return head + "\nOPTIONS (description = " + literal(v.Description) + ", labels = " + label + ")\nAS " + v.Query
}
