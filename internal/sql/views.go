package sql

import (
	"slices"
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
	"nestd/proto/spec"
)

// View is a view of a pipeline's table.
type View struct {
	Table        spec.Table
	Query        string
	Materialized bool
	Description  string
	Day          string // the column to partition a materialized view by, so that a change to one day refreshes one day
}

// Views gives _flat, _daily and, if configured, _summary. existing is the table's real schema, or nil for the
// layout's own. It tells where rows written under earlier configs keep their ids and times.
func Views(l *proto.Layout, existing []*bq.TableFieldSchema) ([]View, error) {
	t, base := table{l, existing}, l.Pipeline.Table
	flat, err := t.flat()
	if err != nil {
		return nil, err
	}
	const upkeep = " nestd keeps this view current with its config."
	filter := " Filter on " + l.Day.Name + "."
	views := []View{
		{base.With(spec.FlatSuffix), flat, false, "Each event of " + base.Name + " once, under its own field names." + filter + upkeep, l.Day.Name},
		{base.With(spec.DailySuffix), t.daily(), false, "One row of " + base.Name + " for each entity and day, without duplicates." + filter + upkeep, l.Day.Name},
	}
	if l.Pipeline.Summary != nil {
		views = append(views, View{base.With(spec.SummarySuffix), t.summary(), true, "The rollups of " + base.Name + " by day." + upkeep, l.Day.Name})
	}
	return views, nil
}

// Check reports the config errors that only SQL sees: two columns that would have one name in _flat.
func Check(l *proto.Layout) error {
	_, err := table{Layout: l}.flatColumns()
	return err
}

// summary keeps to what BigQuery refreshes incrementally: one table, plain aggregates, and the partition column as is.
func (t table) summary() string {
	groups := []string{column(t.Day)}
	for _, key := range t.Pipeline.Summary.By {
		groups = append(groups, column(t.Row.Child(key)))
	}
	totals := each(t.Rollups, func(r proto.Rollup) string {
		function := strings.ToUpper(string(r.Op))
		if r.Op == spec.Count {
			function = "SUM"
		}
		return as(call(function, column(r.Column)), r.Column.Name)
	})
	// Every day passes this filter. It is there for a table that requires one.
	everyDay := "WHERE " + column(t.Day) + " >= " + date(time.Time{})
	return selectFrom(slices.Concat(groups, totals), tableName(t.Pipeline.Table), everyDay, "GROUP BY "+list(groups))
}
