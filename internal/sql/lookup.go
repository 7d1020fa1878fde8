package sql

import (
	"strconv"
	"strings"
	"time"

	"github.com/dgryski/go-farm"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto"
	"nestd/proto/value"
)

// MaxLookup is the most events that one StoredIDs or StoredStamps can ask about, within BigQuery's limit on a query's length.
const MaxLookup = 15_000

// StoredIDs finds out which of the events the table has in an array. Its rows are an EntityHash and an id hash,
// and may include other pairs of those asked about. existing is as for Views.
func StoredIDs(l *proto.Layout, existing []*bq.TableFieldSchema, events []proto.Event) string {
	const entity = "_row._entity"
	s := newScan(entitiesOf(l, events), l, schemaOf(l, existing), elementParts(partsOf(l.Level)), entity)
	ids := distinct(events, func(e proto.Event) string { return strconv.FormatInt(int64(e.ID), 10) })
	id := eventID(s)
	return s.finish([]string{entity, id + " AS _id"}, "WHERE "+id+" IN ("+ids+")", "GROUP BY "+entity+", "+id)
}

// StoredStamps gives, for each of the events' entity-days that the table has, its EntityHash and then the
// time of each of its `latest` values, in the order of l.Stamps.
func StoredStamps(l *proto.Layout, events []proto.Event) string {
	times := each(l.Stamps, func(s proto.Stamp) string { return as(call("MAX", column(s.Time)), s.Time.Name) })
	return entitiesOf(l, events).finish(append([]string{"_row._entity"}, times...), "GROUP BY _row._entity")
}

// entitiesOf gives the rows of the events' entity-days. Hashes stand for keys, which may be NULL or of any length.
func entitiesOf(l *proto.Layout, events []proto.Event) *steps {
	var parts []string
	for _, c := range entityColumns(l) {
		parts = append(parts, call("IFNULL", cast(call("FARM_FINGERPRINT", spell(c.Type, column(c))), value.String), `""`), `","`)
	}
	days := distinct(events, func(e proto.Event) string { return date(proto.Date(e.Day)) })
	hashes := distinct(events, func(e proto.Event) string { return strconv.FormatInt(EntityHash(l, e), 10) })
	s := stepsFrom(l.Pipeline.Table)
	s.add("_days", []string{"*", as(call("FARM_FINGERPRINT", call("CONCAT", parts...)), "_entity")}, "WHERE "+column(l.Day)+" IN ("+days+")")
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
		datetime, _ := time.Parse("2006-01-02T15:04:05", text)
		text = strconv.FormatInt(datetime.UnixMicro(), 10)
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
