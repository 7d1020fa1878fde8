package table

import (
	"cmp"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
)

// Definition is the table of rows as nestd creates it, but for its name.
func Definition(l *proto.Layout) *bq.Table {
	table := partitioned(l, l.Row, l.Day)
	table.RequirePartitionFilter = l.Pipeline.Partition.RequireFilter
	if len(l.Pipeline.ClusterBy) > 0 {
		table.Clustering = &bq.Clustering{Fields: l.Pipeline.ClusterBy}
	}
	return table
}

// DeadDefinition is the dead-letter table as nestd creates it, but for its name.
// A dead letter holds its whole event, so the columns that may show it take the config's first policy tag.
func DeadDefinition(l *proto.Layout) *bq.Table {
	table, tags := partitioned(l, proto.DeadRow, proto.DeadTime), firstPolicyTags(l.Row.Schema())
	for _, column := range table.Schema.Fields {
		if column.Name == "data" || column.Name == "attributes" || column.Name == "reason" {
			column.PolicyTags = tags
		}
	}
	return table
}

// firstPolicyTags gives the tags of the first column, at any depth, that has some; or nil.
func firstPolicyTags(columns []*bq.TableFieldSchema) *bq.TableFieldSchemaPolicyTags {
	for _, column := range columns {
		if tags := cmp.Or(column.PolicyTags, firstPolicyTags(column.Fields)); tags != nil {
			return tags
		}
	}
	return nil
}

func partitioned(l *proto.Layout, row, by *proto.Column) *bq.Table {
	return &bq.Table{
		Schema:           &bq.TableSchema{Fields: row.Schema()},
		TimePartitioning: &bq.TimePartitioning{Type: "DAY", Field: by.Name, ExpirationMs: l.Pipeline.Partition.Expire.Milliseconds()},
	}
}
