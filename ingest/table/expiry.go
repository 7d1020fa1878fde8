package table

import (
	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto/spec"
)

// A new table inherits its dataset's default expiries, and only a second call can clear them.
// It has this label until that call, so that a crash between the two cannot make them look like the table's own.
const newLabel = "nestd-new"

func markNew(table *bq.Table) *bq.Table {
	table.Labels = map[string]string{newLabel: "true"}
	return table
}

// partitionExpiry is in milliseconds. Zero is never.
func partitionExpiry(table *bq.Table) int64 {
	if table.TimePartitioning == nil {
		return 0
	}
	return table.TimePartitioning.ExpirationMs
}

// expiryChange gives the patch that clears what a new table inherited, or that lengthens an existing table's
// partition expiry to the config's. It returns nil if there is nothing to change.
func expiryChange(table *bq.Table, config spec.Partition) *bq.Table {
	have, want := partitionExpiry(table), config.Expire.Milliseconds()
	switch {
	case table.Labels[newLabel] != "":
		change := resetExpiry(table, want)
		change.ForceSendFields = []string{"Labels"}
		change.NullFields = append(change.NullFields, "Labels."+newLabel)
		return change
	case have != 0 && (want > have || config.Forever):
		return &bq.Table{TimePartitioning: withExpiry(table.TimePartitioning, want)}
	default:
		return nil
	}
}

// resetExpiry gives the patch after which a table or view never expires as a whole, and has this partition expiry.
func resetExpiry(table *bq.Table, partitionMs int64) *bq.Table {
	change := &bq.Table{}
	if table.ExpirationTime != 0 {
		change.NullFields = []string{"ExpirationTime"}
	}
	if table.TimePartitioning != nil && partitionExpiry(table) != partitionMs {
		change.TimePartitioning = withExpiry(table.TimePartitioning, partitionMs)
	}
	return change
}

func withExpiry(p *bq.TimePartitioning, ms int64) *bq.TimePartitioning {
	changed := &bq.TimePartitioning{Type: p.Type, Field: p.Field, ExpirationMs: ms}
	if ms == 0 {
		changed.NullFields = []string{"ExpirationMs"}
	}
	return changed
}
