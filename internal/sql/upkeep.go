package sql

import (
	"strconv"
	"strings"
	"time"

	"github.com/dgryski/go-farm"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// OneDay reads a day of the view's query. BigQuery refuses it if the day does not reach a table that requires a filter.
func (v View) OneDay(day time.Time) string {
	return selectFrom([]string{"*"}, "(\n"+indent(v.Query)+"\n)", "WHERE "+row+"."+name(v.Day)+" = "+date(day))
}

// DeadSummary gives each cause and reason of the filter's letters, their number and the newest one's time, the most frequent first.
func DeadSummary(table spec.Table, filter DeadFilter) string {
	filter.Limit, filter.Data = 0, false
	dead := func(name string) string { return column(proto.DeadRow.Child(name)) }
	groups := []string{dead("cause"), dead("reason")}
	return selectFrom([]string{dead("cause"), dead("reason"), "COUNT(*) AS _letters", call("MAX", dead("time")) + " AS _last"},
		"(\n"+indent(DeadLetters(table, filter))+"\n)", "GROUP BY "+list(groups), "ORDER BY _letters DESC, "+list(groups))
}

// MaxLookup is the most events that one StoredIDs or StoredStamps can ask about, within BigQuery's limit on a query's length.
const MaxLookup = 15_000

// StoredIDs finds out which of the events the table has in an array. Its rows are an EntityHash and an id hash,
// and may include other pairs of those asked about. existing is as for Views.
func StoredIDs(l *proto.Layout, existing []*bq.TableFieldSchema, events []proto.Event) string {
	t := table{l, existing}
	s := t.entitiesOf(events)
	t.addSlots(s, []string{"_row._entity"})
	hashes := each(t.ArraySets, func(g *proto.ArraySet) string { hash, _ := t.id(g); return hash })
	s.add("_ids", []string{"_row._entity", as(byGroup("_row._group", hashes, "INT64"), "_id")})
	ids := distinct(events, func(e proto.Event) string { return strconv.FormatInt(int64(e.ID), 10) })
	return s.finish([]string{"_row._entity", "_row._id"}, "WHERE _row._id IN ("+ids+")", "GROUP BY _row._entity, _row._id")
}

// StoredStamps gives, for each of the events' entity-days that the table has, its EntityHash and then the
// time of each of its `latest` values, in the order of l.Stamps.
func StoredStamps(l *proto.Layout, events []proto.Event) string {
	t := table{Layout: l}
	times := each(t.stampColumns(), func(c *proto.Column) string { return as(call("MAX", column(c)), c.Name) })
	return t.entitiesOf(events).finish(append([]string{"_row._entity"}, times...), "GROUP BY _row._entity")
}

// entitiesOf gives the rows of the events' entity-days. Hashes stand for keys, which may be NULL or of any length.
func (t table) entitiesOf(events []proto.Event) *steps {
	var parts []string
	for _, c := range entityColumns(t.Layout) {
		parts = append(parts, call("IFNULL", cast(call("FARM_FINGERPRINT", spell(c.Type, column(c))), value.String), `""`), `","`)
	}
	days := distinct(events, func(e proto.Event) string { return date(proto.Date(e.Day)) })
	hashes := distinct(events, func(e proto.Event) string { return strconv.FormatInt(EntityHash(t.Layout, e), 10) })
	s := &steps{last: tableName(t.Pipeline.Table)}
	s.add("_days", []string{"*", as(call("FARM_FINGERPRINT", call("CONCAT", parts...)), "_entity")}, "WHERE "+column(t.Day)+" IN ("+days+")")
	s.add("_entities", []string{"*"}, "WHERE _row._entity IN ("+hashes+")")
	return s
}

// EntityHash is what entitiesOf computes for the rows of an event's entity and day.
func EntityHash(l *proto.Layout, e proto.Event) int64 {
	var text []byte
	for _, c := range entityColumns(l) {
		if wire, found := l.Row.Find(e.Key, c); found {
			text = strconv.AppendInt(text, int64(farm.Fingerprint64(spellWire(c.Type, wire))), 10)
		}
		text = append(text, ',')
	}
	return int64(farm.Fingerprint64(text))
}

func entityColumns(l *proto.Layout) []*proto.Column { return append([]*proto.Column{l.Day}, l.Key...) }

// spell and spellWire give a key's value the same text.
func spell(t value.Type, at string) string {
	switch t {
	case value.String, value.Bytes:
		return at
	case value.Timestamp:
		at = call("UNIX_MICROS", at)
	case value.Date:
		at = call("UNIX_DATE", at)
	case value.Datetime:
		at = call("UNIX_MICROS", call("TIMESTAMP", at))
	case value.Time:
		return call("FORMAT_TIME", `"%H:%M:%E6S"`, at)
	}
	return cast(at, value.String)
}

func spellWire(t value.Type, wire []byte) []byte {
	switch t {
	case value.String, value.Bytes:
		return wire
	case value.Timestamp, value.Date:
		number, _ := protowire.ConsumeVarint(wire)
		return strconv.AppendInt(nil, int64(number), 10)
	}
	text := strings.Trim(string(value.NewParser(value.Spec{Type: t}).AppendJSON(nil, wire)), `"`)
	switch t { // AppendJSON's spellings parse
	case value.Datetime:
		moment, _ := time.Parse("2006-01-02T15:04:05", text)
		text = strconv.FormatInt(moment.UnixMicro(), 10)
	case value.Time:
		clock, _ := time.Parse(time.TimeOnly, text)
		text = clock.Format("15:04:05.000000")
	}
	return []byte(text)
}

func distinct(events []proto.Event, text func(proto.Event) string) string {
	var texts []string
	seen := map[string]bool{}
	for _, t := range each(events, text) {
		if !seen[t] {
			seen[t], texts = true, append(texts, t)
		}
	}
	return list(texts)
}
