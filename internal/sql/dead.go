package sql

import (
	"fmt"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
)

// DeadFilter chooses dead letters. The zero DeadFilter takes them all, without their data.
type DeadFilter struct {
	Causes       []proto.Cause // any of these
	Reason       string        // a part of the reason, in any letter case
	Since, Until time.Time     // Since is included, and Until is not
	Limit        int
	Newest       bool // newest first, so that Limit keeps the newest
	Data         bool // read the data column, which is most of the cost
}

// DeadLetters selects the columns of proto.DeadRow, in that order, from the dead-letter table that goes with a
// pipeline's table. Without filter.Data, data is NULL. Letters come in order of time.
func DeadLetters(table spec.Table, filter DeadFilter) string {
	dead := func(name string) string { return column(proto.DeadRow.Child(name)) }
	items := each(proto.DeadRow.Fields, func(c *proto.Column) string {
		if c.Name == "data" && !filter.Data {
			return as(cast("NULL", c.Type), c.Name)
		}
		return column(c)
	})
	tests := []string{dead("time") + " >= " + timestamp(filter.Since)} // always there, for a table that requires a filter
	if !filter.Until.IsZero() {
		tests = append(tests, dead("time")+" < "+timestamp(filter.Until))
	}
	if len(filter.Causes) > 0 {
		tests = append(tests, dead("cause")+" IN ("+list(each(filter.Causes, func(c proto.Cause) string { return literal(string(c)) }))+")")
	}
	if filter.Reason != "" {
		tests = append(tests, fmt.Sprintf("STRPOS(LOWER(%s), LOWER(%s)) > 0", dead("reason"), literal(filter.Reason)))
	}
	order := []string{dead("time"), dead("message_id"), dead("position"), dead("reason")}
	if filter.Newest {
		order[0] += " DESC"
	}
	clauses := []string{"WHERE " + all(tests), "ORDER BY " + list(order)}
	if filter.Limit > 0 {
		clauses = append(clauses, fmt.Sprint("LIMIT ", filter.Limit))
	}
	return selectFrom(items, tableName(table.With(spec.DeadSuffix)), clauses...)
}

// DeadSummary gives each cause and reason of the filter's letters, their number and the newest one's time, the most frequent first.
func DeadSummary(table spec.Table, filter DeadFilter) string {
	filter.Limit, filter.Data = 0, false
	dead := func(name string) string { return column(proto.DeadRow.Child(name)) }
	groups := []string{dead("cause"), dead("reason")}
	return selectFrom([]string{dead("cause"), dead("reason"), "COUNT(*) AS _letters", call("MAX", dead("time")) + " AS _last"},
		"(\n"+indent(DeadLetters(table, filter))+"\n)", "GROUP BY "+list(groups), "ORDER BY _letters DESC, "+list(groups))
}
