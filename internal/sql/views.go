package sql

import (
	"fmt"
	"slices"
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

// Existing is what BigQuery has of a pipeline. It tells where rows written under earlier configs keep their values.
// The zero Existing stands for a new table.
type Existing struct {
	Columns []*bq.TableFieldSchema // of the table
	Flat    string                 // the query of the _flat view
}

// Views gives _flat, _unnested, _daily and, if configured, _summary.
func Views(l *proto.Layout, existing Existing) ([]View, error) {
	table := l.Pipeline.Table
	events, err := newEventViews(l, existing)
	if err != nil {
		return nil, err
	}
	const upkeep = " nestd keeps this view current with its config."
	view := func(suffix, query, description string) View {
		return View{Table: table.With(suffix), Query: query, Description: description + " Filter on " + l.Day.Name + "." + upkeep, Day: l.Day.Name}
	}
	views := []View{
		view(spec.FlatSuffix, events.history.comment()+events.flat().String(), "Each event of "+table.Name+" once, under its own field names."),
		view(spec.UnnestedSuffix, events.unnested().String(), "The events of "+table.Name+" as stored, under their own field names. Repeats show until compaction."),
		view(spec.DailySuffix, daily(l, schemaOf(l, existing.Columns)).String(), "One row of "+table.Name+" for each entity and day, without duplicates."),
	}
	if l.Pipeline.Summary != nil {
		views = append(views, View{table.With(spec.SummarySuffix), summary(l), true, "The rollups of " + table.Name + " by day." + upkeep, l.Day.Name})
	}
	return views, nil
}

// Check reports the config errors that only SQL sees: two columns that would have one name in _flat, and a summary
// with nothing to show.
func Check(l *proto.Layout) error {
	if l.Pipeline.Summary != nil && !slices.ContainsFunc(l.Rollups, func(r proto.Rollup) bool { return acrossRows(l.Level, r) != "" }) {
		return fmt.Errorf("pipeline %s: summary has no rollup that can be added up across rows; "+
			"add a count, sum, min or max of an array with fields, or remove summary", l.Pipeline.Name)
	}
	_, err := newEventViews(l, Existing{})
	return err
}

// OneDay reads a day of the view's query. BigQuery refuses it if the day does not reach a table that requires a filter.
func (v View) OneDay(day time.Time) string {
	return selectFrom([]string{"*"}, "(\n"+indent(v.Query)+"\n)", "WHERE "+row+"."+name(v.Day)+" = "+date(day))
}

// LastDays tests, with an unqualified name, for the partitions from some days ago on.
func LastDays(l *proto.Layout, days int) string {
	return fmt.Sprintf("%s >= DATE_SUB(CURRENT_DATE(), INTERVAL %d DAY)", columnName(l.Day), days)
}

func daily(l *proto.Layout, existing schema) scanQuery {
	n := newNester(newScan(stepsFrom(l.Pipeline.Table), l, existing, partsOf(l.Level)))
	greatest := func(partial string) string { return call("MAX", partial) }
	newest := n.aggregate("written", aggregate{from: n.deepest, expression: greatest(micros(written(n.scan))), combine: greatest})
	return scanQuery{n.scan, proto.ColumnPath(current(l.Row.Fields)).Names(), n.row(call("TIMESTAMP_MICROS", newest))}
}

// summary keeps to what BigQuery refreshes incrementally: one table, plain aggregates, and the partition column as is.
func summary(l *proto.Layout) string {
	groups := []string{column(l.Day)}
	for _, key := range l.Pipeline.Summary.By {
		groups = append(groups, column(l.Row.Child(key)))
	}
	items := slices.Clone(groups)
	for _, r := range l.Rollups {
		if function := acrossRows(l.Level, r); function != "" {
			items = append(items, as(call(function, column(r.Column)), r.Column.Name))
		}
	}
	// Every day passes this filter. It is there for a table that requires one.
	everyDay := "WHERE " + column(l.Day) + " >= " + date(time.Time{})
	return selectFrom(items, tableName(l.Pipeline.Table), everyDay, "GROUP BY "+list(groups))
}

// acrossRows names the function that combines a rollup's values from several rows, or returns "" if none does.
// A group may have an element in each of an entity-day's rows, so a rollup that reads groups themselves cannot be
// combined, unless it only passes on a rollup of their plain arrays.
func acrossRows(level *proto.Level, r proto.Rollup) string {
	function := map[spec.Op]string{spec.Count: "SUM", spec.Sum: "SUM", spec.Min: "MIN", spec.Max: "MAX"}[r.Op]
	for _, c := range r.Of {
		if group := groupOf(level, c); group != nil {
			level = group
			continue
		}
		passesOn := r.Op != spec.Count && slices.ContainsFunc(level.Rollups, func(inner proto.Rollup) bool {
			return inner.Column == c && acrossRows(level, inner) == function
		})
		if passesOn || slices.Contains(level.Arrays, c) {
			return function
		}
		break
	}
	return ""
}
