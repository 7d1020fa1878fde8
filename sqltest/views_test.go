package sqltest

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
		e.append(l, nil, e.fold(l, []proto.Event{event}))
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

func TestFlatGivesARowToWhatHasNoElements(t *testing.T) {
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

	e, _ = start(t, "time: at\narrays: {orders: {key: {order: INT64}, latest: {status: STRING}}}",
		at(1, `"order":1,"status":"open"`), at(3, `"order":1,"status":"paid"`), at(2, `"order":2,"status":"open","channel":"web"`))
	const query = "SELECT `order`, status, EXTRACT(HOUR FROM `at` AT TIME ZONE 'UTC'), JSON_VALUE(_extra, '$.channel') FROM "
	e.expect(query+"`p.d.t_flat`", `[1,"paid",3,null]`, `[2,"open",2,"web"]`)
	e.expect(query+"`p.d.t_unnested`", `[1,"open",1,null]`, `[1,"paid",3,null]`, `[2,"open",2,"web"]`)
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
