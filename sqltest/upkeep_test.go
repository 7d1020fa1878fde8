package sqltest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"nestd/ingest/table"
	"nestd/internal/local/rows"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

func storedIDs(l *proto.Layout, events []proto.Event) (lines []string) {
	for _, event := range events {
		lines = append(lines, fmt.Sprintf("[%d,%d]", sql.EntityHash(l, event), int64(event.ID)))
	}
	return lines
}

// keyValues has values, as JSON, of each type that a key may have.
var keyValues = map[string][]string{
	"STRING": {`""`, `"é,\"x"`}, "BYTES": {`"AP8="`, `"YQ=="`}, "INT64": {"0", "-7"}, "BOOL": {"true", "false"},
	"NUMERIC": {"0", "100", "-1.50", "0.000000001"}, "BIGNUMERIC": {`"1e30"`, `"0.25"`},
	"TIMESTAMP": {`"1969-12-31 23:59:59.5"`, `"2026-05-01 10:00"`}, "DATE": {`"1960-01-01"`, `"2026-05-01"`},
	"DATETIME": {`"2026-05-01 10:00"`, `"2026-05-01 10:00:00.12"`}, "TIME": {`"00:00"`, `"10:00:01.000001"`},
}

func TestStoredIDsFindsEntitiesOfEveryKeyType(t *testing.T) {
	for kind, values := range keyValues {
		t.Run(kind, func(t *testing.T) {
			e, l := newEngine(t), layoutOf(t, "time: at\nkey: {k: "+kind+", other: STRING}\narrays: {items: {fields: {n: INT64}}}")
			var lines []string
			for _, value := range append(values, "null") {
				lines = append(lines, `{"at":"2026-05-01 10:00","other":"o","k":`+value+`}`)
			}
			e.create(l, nil)
			e.window(l, lines...)
			events := encode(t, l, lines...)
			e.expect(sql.StoredIDs(l, nil, events), storedIDs(l, events)...)
		})
	}
}

func TestStoredIDsFindsOnlyWhatTheTableHas(t *testing.T) {
	event := func(kind, till string, day, n int) string {
		return fmt.Sprintf(`{"kind":%q,"till":%q,"at":"2026-05-0%d 10:00","n":%d}`, kind, till, day, n)
	}
	for _, id := range []string{"n", "[n, at]", "[till, n]", "[n, kind]"} {
		t.Run(id, func(t *testing.T) {
			e, l := newEngine(t), layoutOf(t, "id: "+id+"\ntime: at\nkey: {till: STRING}\nlatest: {clerk: STRING}\n"+
				"arrays: {sales: {when: {kind: sale}, fields: {n: INT64, at: TIMESTAMP}}, returns: {when: {kind: return}, fields: {why: STRING}}}")
			stored := []string{event("sale", "a", 1, 1), event("return", "a", 1, 2), event("sale", "b", 2, 3)}
			e.create(l, nil)
			e.window(l, append(stored, event("sale", "a", 1, 8), event("sale", "z", 1, 1))...)
			e.window(l, stored[0])
			asked := encode(t, l, append(stored, event("sale", "c", 1, 1), event("sale", "a", 2, 1), event("sale", "a", 1, 4))...)
			e.expect(sql.StoredIDs(l, nil, asked), storedIDs(l, asked[:len(stored)])...)
		})
	}
}

func TestStoredStampsAreTheNewestOfEachLeaf(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "time: at\nkey: {till: STRING}\nlatest: {clerk: STRING, mood: STRING}")
	e.create(l, nil)
	e.window(l, `{"till":"a","at":"2026-05-01 11:00","clerk":"x"}`, `{"till":"b","at":"2026-05-01 12:00","mood":"x"}`)
	e.window(l, `{"till":"a","at":"2026-05-01 10:00","clerk":"y"}`)
	asked := encode(t, l, `{"till":"a","at":"2026-05-01 09:00","clerk":"z"}`, `{"till":"c","at":"2026-05-01 09:00","clerk":"z"}`)
	e.expect("SELECT _entity, UNIX_SECONDS(_time_clerk), _time_mood FROM ("+sql.StoredStamps(l, asked)+")",
		fmt.Sprintf("[%d,%d,null]", sql.EntityHash(l, asked[0]), time.Date(2026, 5, 1, 11, 0, 0, 0, time.UTC).Unix()))
}

func TestDeadSummaryCountsByReason(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "time: at\narrays: {items: {fields: {n: INT64}}}")
	name, noon := l.Pipeline.Table.With(spec.DeadSuffix), time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	e.exec(sql.CreateTable(name, table.DeadDefinition(l)))
	var letters [][]byte
	for hour, data := range []string{"{}", "?", "{}", "{}"} {
		var batch proto.Batch
		batch.Reset(noon.Add(time.Duration(hour)*time.Hour), proto.AllDays)
		l.NewMapper().Map(&proto.Message{Data: []byte(data)}, &batch)
		letters = append(letters, batch.Letters[0].Row)
	}
	descriptor, err := rows.Describe(proto.DeadRow.Descriptor())
	check(t, err)
	layout, err := rows.Bind(descriptor, schemaOf(proto.DeadRow.Schema()))
	check(t, err)
	e.insert(quoted(name), layout, letters)

	summary := sql.DeadSummary(l.Pipeline.Table, sql.DeadFilter{Until: noon.Add(3 * time.Hour), Limit: 1})
	e.expect("SELECT cause, _letters, EXTRACT(HOUR FROM _last) FROM ("+summary+")", `["missing_value",2,14]`, `["bad_json",1,13]`)
	if first := e.query(summary)[0]; !strings.Contains(first, "missing_value") {
		t.Errorf("the most frequent is not first: %s", first)
	}
}

func TestOneDayOfEachView(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "time: at\nday: date\narrays: {items: {fields: {n: INT64}}}\nrollups: {total: {sum: items.n}}\nsummary: {}")
	e.create(l, nil)
	e.window(l, `{"at":"2026-05-01 10:00","n":1}`, `{"at":"2026-05-02 10:00","n":2}`)
	views, err := sql.Views(l, sql.Existing{})
	check(t, err)
	for _, view := range views {
		e.expect("SELECT CAST(date AS STRING) FROM ("+view.OneDay(time.Date(2026, 5, 2, 0, 0, 0, 0, time.UTC))+")", `["2026-05-02"]`)
	}
}
