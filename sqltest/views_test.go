package sqltest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/table"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

var mayFirst = time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)

// at is an event at an hour of mayFirst, with more members.
func at(hour int, members string) string {
	return fmt.Sprintf(`{"at":"2026-05-01T%02d:00:00Z",%s}`, hour, members)
}

// start makes a table and its views, and appends a row for each event.
func start(t *testing.T, pipeline string, lines ...string) (engine, *proto.Layout) {
	e, l := newEngine(t), layoutOf(t, pipeline)
	e.create(l, nil)
	for _, event := range encode(t, l, lines...) {
		e.append(l, nil, fold(t, l, []proto.Event{event}))
	}
	return e, l
}

func TestFlatNames(t *testing.T) {
	e, _ := start(t, `time: meta.at
key: {device: {type: STRING, from: meta.device}}
arrays:
  readings:
    fields:
      device: {type: STRING, from: meta.device}
      chosen: {type: INT64, from: select}
      spelled: {type: STRING, from: select}
      dotted: {type: INT64, from: [a.b]}
      row: {type: STRING, from: _row}
      group: {type: STRING, from: _group}
      weekday: {type: STRING, from: day}
      message: {type: STRING, from: "@message_id"}`,
		`{"meta":{"device":"d","at":"2026-05-01T10:00:00Z"},"select":1,"a.b":2,"_row":"r","_group":"g","day":"Friday"}`)
	e.expect("SELECT day, meta.device, EXTRACT(HOUR FROM meta.`at` AT TIME ZONE 'UTC'), `select`, spelled, dotted, _row, _group, weekday, message FROM `p.d.t_flat`",
		`["2026-05-01","d",10,1,"1",2,"r","g","Friday","0"]`)
}

func TestFlatGivesBackTestedValues(t *testing.T) {
	e, _ := start(t, `time: at
arrays:
  sales: {when: {kind: sale, version: 2}, fields: {amount: INT64}}
  refunds: {when: {kind: [refund, chargeback]}, fields: {amount: INT64}}
  urgent: {when: {urgent: true}, fields: {note: STRING}}`,
		at(1, `"kind":"sale","version":2,"amount":5`), at(2, `"kind":"chargeback","amount":6,"urgent":true,"note":"n"`))
	e.expect("SELECT kind, version, amount, urgent, note FROM `p.d.t_flat`", `["sale",2,5,null,null]`, `["chargeback",null,6,true,"n"]`)
}

func TestFlatJoinsTheFieldsOfOneList(t *testing.T) {
	e, _ := start(t, `time: at
arrays:
  sold: {fields: {items: {repeated: true, fields: {sku: STRING}}}}
  counted: {when: {kind: count}, fields: {items: {repeated: true, fields: {n: {type: INT64, from: quantity}}}}}`,
		at(1, `"kind":"count","items":[{"sku":"a","quantity":2},{"sku":"b"}]`), at(2, `"items":[{"sku":"c"}]`))
	e.expect("SELECT item.sku, item.quantity FROM `p.d.t_flat`, UNNEST(items) AS item", `["a",2]`, `["b",null]`, `["c",null]`)
}

func TestFlatBareEntities(t *testing.T) {
	e, _ := start(t, `time: at
key: {k: INT64}
latest: {name: STRING, owner: STRING}
arrays:
  named: {when: {kind: a}, fields: {name: STRING}}
  others: {when: {kind: b}, fields: {v: INT64}}`,
		at(1, `"k":1,"owner":"old"`), at(2, `"k":1,"kind":"a","name":"own"`), at(3, `"k":1,"kind":"a"`), at(4, `"k":1,"kind":"b"`),
		at(5, `"k":1,"name":"newest","owner":"new"`), at(7, `"k":2,"name":"childless"`), at(6, `"k":2,"owner":"o"`))
	e.expect("SELECT k, EXTRACT(HOUR FROM `at` AT TIME ZONE 'UTC'), kind, name, owner FROM `p.d.t_flat`",
		`[1,2,"a","own","new"]`, `[1,3,"a",null,"new"]`, `[1,4,"b","newest","new"]`, `[2,7,null,"childless","o"]`)
}

func TestReusedIDKeepsTheEarliestEvent(t *testing.T) {
	e, _ := start(t, "id: id\ntime: at\nkey: {k: INT64}\narrays: {a: {fields: {id: STRING}}, b: {fields: {v: INT64}}}",
		at(2, `"k":1,"id":"x","v":2`), at(1, `"k":1,"id":"x","v":1`), at(3, `"k":2,"id":"x","v":3`))
	e.expect("SELECT k, v FROM `p.d.t_flat`", "[1,1]", "[2,3]")
	e.expect("SELECT k, b FROM `p.d.t_daily`", "[1,[[1]]]", "[2,[[3]]]")
}

func TestIDsHashAsInTheDaemon(t *testing.T) {
	for kind, spell := range map[string]string{"BYTES": `"YW%dh"`, "DATE": `"1969-12-1%d"`, "TIMESTAMP": `"2026-01-01T00:00:0%d.25Z"`} {
		for _, id := range []string{"id", "[k, id]"} {
			var lines []string
			for i := range 6 {
				lines = append(lines, at(1, `"k":-1,"id":`+fmt.Sprintf(spell, i)))
			}
			e, l := start(t, "id: "+id+"\ntime: at\nkey: {k: INT64}\narrays: {a: {fields: {id: "+kind+"}}}", lines...)
			whole := inTable(l, "_whole")
			e.create(whole, nil)
			e.window(whole, lines...)
			e.sameRows(kind+" in "+id, e.all(l, spec.DailySuffix), e.all(whole, ""))
		}
	}
}

// grown is a table's schema once the daemon has added the columns of a later config.
func grown(schema, later []*bq.TableFieldSchema) []*bq.TableFieldSchema {
	for _, f := range later {
		if i := slices.IndexFunc(schema, func(old *bq.TableFieldSchema) bool { return old.Name == f.Name }); i >= 0 {
			schema[i].Fields = grown(schema[i].Fields, f.Fields)
		} else {
			schema = append(schema, f)
		}
	}
	return schema
}

func TestRowsOfEarlierConfigs(t *testing.T) {
	e := newEngine(t)
	before := layoutOf(t, "id: id\ntime: at\nlatest: {who: {fields: {last: STRING}}}\narrays: {old: {fields: {v: INT64}}}")
	after := layoutOf(t, `id: id
time: at
latest: {who: {fields: {first: STRING, last: STRING}}}
arrays:
  added: {fields: {id: STRING, at: TIMESTAMP}}
  old: {fields: {w: INT64, v: INT64}}
rollups: {n: {count: added}, total: {sum: old.v}}`)
	schema := grown(before.Row.Schema(), after.Row.Schema())
	check(t, sql.CheckColumns(after, schema))
	e.create(after, schema)
	repeated := at(3, `"id":"c","v":3`)
	e.append(before, schema, fold(t, before, encode(t, before, at(1, `"id":"a","v":1,"last":"L"`), repeated, at(4, `"id":"d","v":4`))))
	e.append(after, schema, fold(t, after, encode(t, after, at(2, `"id":"b","v":2,"w":20,"first":"F"`), repeated)))

	e.expect("SELECT EXTRACT(HOUR FROM `at` AT TIME ZONE 'UTC'), v, w, first, last FROM `p.d.t_flat`",
		`[1,1,null,"F","L"]`, `[2,2,20,"F","L"]`, `[3,3,null,"F","L"]`, `[4,4,null,"F","L"]`)
	const merged = "SELECT who, n, total, ARRAY_LENGTH(added), added[OFFSET(1)].id, ARRAY(SELECT o.v FROM UNNEST(old) AS o) FROM "
	const want = `[["L","F"],4,10,4,"b",[1,2,3,4]]`
	e.expect(merged+"`p.d.t_daily`", want)
	e.merge(sql.Compact(after, schema, mayFirst), func() {})
	e.expect(merged+"`p.d.t`", want)
}

// A table that nestd took over may have elements with no id and no time. None of them is a duplicate.
func TestElementsWithoutIDsAreAllKept(t *testing.T) {
	e, l := start(t, "time: at\narrays: {a: {fields: {v: INT64}}, b: {fields: {w: INT64}}, c: {when: {kind: c}, fields: {x: INT64}}}")
	const element = "STRUCT(%d AS v, NULL AS _id, CAST(NULL AS TIMESTAMP) AS _time, CAST(NULL AS JSON) AS _extra)"
	for _, n := range []int{10, 20} {
		e.exec(fmt.Sprintf("INSERT INTO `p.d.t` (day, a, b) VALUES (DATE '2026-05-01', ["+element+", "+element+"], [STRUCT(%[1]d AS w), STRUCT(%[2]d AS w)])", n, n+1))
	}
	want := []string{"[10,10]", "[11,11]", "[20,20]", "[21,21]"}
	e.expect("SELECT v, w FROM `p.d.t_flat`", want...)
	e.merge(sql.Compact(l, nil, mayFirst), func() {})
	e.expect("SELECT x.v, b[OFFSET(i)].w FROM `p.d.t`, UNNEST(a) AS x WITH OFFSET AS i", want...)
}

func TestDeadLetters(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "time: at\narrays: {a: {fields: {v: INT64}}}")
	e.exec(sql.CreateTable(l.Pipeline.Table.With(spec.DeadSuffix), table.DeadDefinition(l)))
	e.exec("INSERT INTO `p.d.t_dead` (time, cause, reason, data, message_id) VALUES " +
		`(TIMESTAMP '2026-05-01 02:00:00+00', 'bad_value', 'field "V" is 100%', b'2', 'b'),` +
		`(TIMESTAMP '2026-05-01 01:00:00+00', 'bad_json', 'broken', b'1', 'a'),` +
		`(TIMESTAMP '2026-05-01 03:00:00+00', 'bad_value', 'field w', b'3', 'c')`)
	for _, test := range []struct {
		filter sql.DeadFilter
		want   string
	}{
		{sql.DeadFilter{}, `null,"a" null,"b" null,"c"`},
		{sql.DeadFilter{Data: true, Causes: []proto.Cause{proto.BadJSON, proto.BadDay}}, `"MQ==","a"`},
		{sql.DeadFilter{Reason: `"v" IS 100%`}, `null,"b"`},
		{sql.DeadFilter{Since: mayFirst.Add(2 * time.Hour), Until: mayFirst.Add(3 * time.Hour)}, `null,"b"`},
		{sql.DeadFilter{Newest: true, Limit: 2}, `null,"c" null,"b"`},
	} {
		got := e.query(sql.DeadLetters(l.Pipeline.Table, test.filter))
		for i, row := range got {
			got[i] = strings.Join(strings.Split(row, ",")[3:5], ",")
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v gives %s, want %s", test.filter, got, test.want)
		}
	}
}
