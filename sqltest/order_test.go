package sqltest

import (
	"fmt"
	"testing"

	"nestd/internal/sql"
	"nestd/proto"
)

// expectMerged checks a query of _daily, and of the table once it is compacted.
func (e engine) expectMerged(l *proto.Layout, format string, want ...string) {
	e.Helper()
	e.expect(fmt.Sprintf(format, "`p.d.t_daily`"), want...)
	e.merge(sql.Compact(l, nil, mayFirst), func() {})
	e.expect(fmt.Sprintf(format, "`p.d.t`"), want...)
}

func TestOfTwoEventsWithOneIDTheFirstToArriveStays(t *testing.T) {
	e, l := start(t, `id: id
time: at
key: {k: INT64}
arrays: {a: {when: {kind: a}, fields: {id: STRING, v: INT64}}, b: {when: {kind: b}, fields: {v: INT64}}}`,
		at(2, `"k":1,"kind":"a","id":"x","v":1`), at(1, `"k":1,"kind":"a","id":"x","v":2`), at(1, `"k":1,"kind":"b","id":"x","v":3`),
		at(3, `"k":2,"kind":"b","id":"x","v":4`))
	e.expect("SELECT k, v FROM `p.d.t_flat`", "[1,1]", "[2,4]")
	e.expect("SELECT v FROM `p.d.t_unnested`", "[1]", "[2]", "[3]", "[4]")
	e.expectMerged(l, "SELECT k, a[SAFE_OFFSET(0)].v, ARRAY_LENGTH(a), ARRAY_LENGTH(b) FROM %s", "[1,1,1,0]", "[2,null,0,1]")
}

func TestARetryWithANewTimeLeavesNoTrace(t *testing.T) {
	e, l := start(t, `id: id
time: at
latest: {status: STRING}
arrays: {sessions: {gap: 1h, arrays: {hits: {fields: {id: STRING}}}}}
rollups: {visits: {count: sessions}}`,
		at(1, `"id":"a","status":"open"`), at(3, `"id":"b","status":"paid"`),
		at(2, `"id":"a","status":"open"`), at(9, `"id":"a","status":"open"`))
	e.expectMerged(l, "SELECT status, visits FROM %s", `["paid",2]`)
}

func TestTiedLatestValuesFollowOrderThenArrival(t *testing.T) {
	e, l := start(t, "time: at\norder: lsn\nlatest: {lsn: INT64, tags: ARRAY<STRING>, doc: JSON, hold: {type: STRING, clearable: true}}",
		at(1, `"lsn":10,"tags":["z"],"hold":"z"`), at(1, `"lsn":10,"tags":["a"],"hold":null`),
		at(1, `"lsn":9,"tags":["m"],"doc":9,"hold":"m"`), at(1, `"doc":10`))
	e.expectMerged(l, "SELECT lsn, tags, TO_JSON_STRING(doc), hold FROM %s", `[10,["a"],"9",null]`)
}

// Releases without _written ordered simultaneous elements by their id hashes, and kept the greater latest value.
func TestRowsWithoutWrittenComeFirst(t *testing.T) {
	e, l := start(t, "id: id\ntime: at\nlatest: {old: STRING, both: STRING}\narrays: {a: {fields: {id: STRING}}}",
		at(1, `"id":"p","old":"z","both":"z"`), at(1, `"id":"q","old":"y"`), at(1, `"id":"r"`))
	e.exec("UPDATE `p.d.t` SET _written = NULL WHERE TRUE")
	e.window(l, at(1, `"id":"new","both":"a"`), at(1, `"id":"q"`))
	byHash := e.query("SELECT id FROM UNNEST(['p', 'q', 'r']) AS id ORDER BY FARM_FINGERPRINT(id)")
	order := byHash[0][:len(`["p"`)] + "," + byHash[1][1:len(`["p"`)] + "," + byHash[2][1:len(`["p"`)] + `,"new"]`
	e.expectMerged(l, "SELECT old, both, ARRAY(SELECT x.id FROM UNNEST(a) AS x) FROM %s", `["z","a",`+order+"]")
	e.expect("SELECT _written > TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 30 MINUTE) FROM `p.d.t`", "[true]")
}

func TestALateEventBridgesTwoSessions(t *testing.T) {
	e, l := start(t, `time: at
arrays:
  sessions:
    gap: 1h
    arrays: {carts: {key: {cart: STRING}, latest: {items: INT64}}}
    rollups: {items: {sum: carts.items}}`)
	e.window(l, at(1, `"cart":"a","items":1`), at(3, `"cart":"a","items":2`), at(3, `"cart":"b","items":4`), `{"at":"2026-05-01T04:00:00.000001Z","cart":"a","items":8`+"}")
	const query = "SELECT s.items, ARRAY_LENGTH(s.carts) FROM %s, UNNEST(sessions) AS s"
	e.expect(fmt.Sprintf(query, "`p.d.t_daily`"), "[1,1]", "[6,2]", "[8,1]")
	e.window(l, at(2, `"cart":"b","items":16`))
	e.expect("SELECT cart, EXTRACT(HOUR FROM _start_sessions AT TIME ZONE 'UTC') FROM `p.d.t_flat`", `["a",1]`, `["b",1]`, `["a",4]`)
	e.expectMerged(l, query, "[6,2]", "[8,1]")
}

// Offsets do not order simultaneous events of different groups, so the elements' _seq must, before and after a merge.
func TestFirstAndLastFollowArrivalAcrossGroups(t *testing.T) {
	e, l := start(t, `id: n
time: at
arrays: {invoices: {key: {invoice: STRING}, arrays: {lines: {fields: {sku: STRING}}}}}
rollups: {first: {first: invoices.lines.sku}, last: {last: invoices.lines.sku}}`)
	n := 0
	line := func(invoice, sku string) string {
		n++
		return at(1, fmt.Sprintf(`"n":%d,"invoice":%q,"sku":%s`, n, invoice, sku))
	}
	e.window(l, line("x", "null"), line("x", "null"), line("x", `"first"`), line("y", `"second"`))
	e.window(l, line("y", `"third"`), line("y", `"fourth"`), line("x", `"last"`))
	const query, want = "SELECT first, last FROM %s", `["first","last"]`
	e.expectMerged(l, query, want)
	e.expect(fmt.Sprintf(query, "`p.d.t_daily`"), want)
}

func TestIDsHashAsInTheDaemon(t *testing.T) {
	for kind, id := range map[string]string{"INT64": "-7", "BYTES": `"/wA="`, "DATE": `"1969-12-15"`, "TIMESTAMP": `"2026-01-01T00:00:01.25Z"`} {
		for _, parts := range []string{"id", "[k, id]"} {
			line := at(1, `"k":-1,"id":`+id)
			e, l := start(t, "id: "+parts+"\ntime: at\nkey: {k: INT64}\narrays: {a: {fields: {id: "+kind+"}}}", line)
			events := encode(t, l, line)
			e.expect(sql.StoredIDs(l, nil, events), storedIDs(l, events)...)
		}
	}
}
