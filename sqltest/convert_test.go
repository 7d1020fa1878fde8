package sqltest

import (
	"fmt"
	"strings"
	"testing"

	"nestd/internal/sql"
)

// A flat table may keep values as the events spelled them.
func TestConvertReadsSpellings(t *testing.T) {
	e, l := start(t, `id: id
time: at
timezone: Europe/Berlin
nulls: [NA]
skip: {kind: ping}
ignore: [debug]
key: {device: {type: BYTES, format: hex}}
arrays:
  hits:
    fields:
      id: INT64
      size: INT64
      at: TIMESTAMP
      sent: {type: TIMESTAMP, format: "%d.%m.%Y %H:%M"}
      seen: TIMESTAMP
      queued: {type: TIMESTAMP, unit: s}`)
	e.exec("CREATE TABLE `p.d.history` (id FLOAT64, kind STRING, debug STRING, device STRING, size STRING, `at` DATETIME, sent STRING, seen INT64, queued INT64)")
	e.exec("INSERT INTO `p.d.history` VALUES " +
		"(1, 'view', 'x', 'ff00', 'NA', '2026-05-01 00:30:00', '02.05.2026 10:00', 1777629600250, 86400)," +
		"(1, 'view', 'x', 'ff00', 'NA', '2026-05-01 00:30:00', '02.05.2026 10:00', 1777629600250, 86400)," +
		"(2, NULL, NULL, 'ff00', ' 7 ', '2026-05-01 23:30:00', '2026-05-02T10:00:00+05:00', 1777629600, NULL)," +
		"(NULL, 'ping', NULL, NULL, NULL, NULL, NULL, NULL, NULL)")
	e.exec(e.convert(l))

	daemon := inTable(l, "_daemon")
	e.create(daemon, nil)
	e.window(daemon,
		`{"id":1,"kind":"view","debug":"x","device":"ff00","size":"NA","at":"2026-05-01 00:30:00","sent":"02.05.2026 10:00","seen":1777629600250,"queued":86400}`,
		`{"id":2,"device":"ff00","size":" 7 ","at":"2026-05-01 23:30:00","sent":"2026-05-02T10:00:00+05:00","seen":1777629600}`,
		`{"kind":"ping"}`)
	e.sameRows("converted", e.nested(l, ""), e.nested(daemon, ""))
}

func TestConvertFailsWhereTheDaemonWouldRefuse(t *testing.T) {
	for values, want := range map[string]string{
		"'x', NULL, 'k', 'a'":                    "has no time",
		"'', '2026-05-01T00:00:00Z', 'k', 'a'":   "has no id",
		"'x', '2026-05-01T00:00:00Z', NULL, 'a'": "required column k",
		"'x', '2026-05-01T00:00:00Z', 'k', 'b'":  "matches no array",
		"'x', '20260501', 'k', 'a'":              "outside 1980 to 2200",
	} {
		e, l := start(t, "id: id\ntime: at\nkey: {k: {type: STRING, required: true}}\narrays: {a: {when: {kind: a}, fields: {id: STRING}}}")
		e.exec("CREATE TABLE `p.d.history` (id STRING, `at` STRING, k STRING, kind STRING)")
		e.exec("INSERT INTO `p.d.history` VALUES ('good', '2026-05-01T00:00:00Z', 'k', 'a'), (" + values + ")")
		if message := e.convertError(e.convert(l)); !strings.Contains(message, want) {
			t.Errorf("(%s): %s, want %s", values, message, want)
		}
		e.expect("SELECT COUNT(*) FROM `p.d.t`", "[0]")
	}
}

// The table's STRUCTs have their fields in the order in which configs added them.
func TestConvertFillsFieldsByName(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "id: b\ntime: at\narrays: {hits: {fields: {a: STRING, b: STRING, at: TIMESTAMP}}}")
	e.create(l, grown(layoutOf(t, "id: b\ntime: at\narrays: {hits: {fields: {at: TIMESTAMP, b: STRING, gone: INT64}}}").Row.Schema(), l.Row.Schema()))
	e.exec("CREATE TABLE `p.d.history` AS SELECT 'A' AS a, 'B' AS b, TIMESTAMP '2026-05-01 00:00:00+00' AS `at`")
	e.exec(e.convert(l))
	e.expect("SELECT hits FROM `p.d.t`", `[[["2026-05-01 00:00:00+00","B",null,null,"A"]]]`)
}

// convertError runs the conversion, and gives the message that it fails with.
func (e engine) convertError(statement string) string {
	_, err := e.db.Exec(statement)
	_, message, _ := strings.Cut(fmt.Sprint(err), "SQL logic error")
	return message
}

func TestConvertCutsWhatOneRowCannotHold(t *testing.T) {
	e, l := start(t, totals)
	e.exec("CREATE TABLE `p.d.history` AS SELECT 'k' AS k, CAST(n AS STRING) AS id, TIMESTAMP '2026-05-01 00:00:00+00' AS `at`, n AS v, " +
		"REPEAT('x', 600) AS text FROM UNNEST(GENERATE_ARRAY(1, 9)) AS n")
	e.exec(withSmallRows(e.convert(l), 5000))
	e.expect("SELECT MAX(ARRAY_LENGTH(a)), SUM(total) FROM `p.d.t`", "[3,45]")
	e.expect("SELECT ARRAY(SELECT x.v FROM UNNEST(a) AS x) FROM `p.d.t_daily`", "[[1,2,3,4,5,6,7,8,9]]")
	e.expect("SELECT _split, _mergeable FROM ("+sql.Survey(l, mayFirst, mayFirst)+")", "[1,0]")
}

func TestConvertReadsDaysAndTimesOfDay(t *testing.T) {
	e, l := start(t, `id: id
time: {from: date, time_of_day: clock}
timezone: Europe/Berlin
arrays:
  a:
    fields:
      id: INT64
      due: {type: DATE, unit: d}
      paid: {type: DATE, unit: ms}
      sent: {type: TIMESTAMP, unit: spreadsheet}`)
	e.exec("CREATE TABLE `p.d.history` AS SELECT 1 AS id, '2026-05-01' AS date, '00:30:00' AS clock, 20575 AS due, 1777586400000 AS paid, 46143.75 AS sent")
	e.exec(e.convert(l))
	daemon := inTable(l, "_daemon")
	e.createTable(daemon, nil)
	e.window(daemon, `{"id":1,"date":"2026-05-01","clock":"00:30:00","due":20575,"paid":1777586400000,"sent":46143.75}`)
	e.sameRows("converted", e.nested(l, ""), e.nested(daemon, ""))
}

func TestConvertTakesExpressionsFromTheFlatTable(t *testing.T) {
	e, l := start(t, `id: id
time: at
skip: event.id == 3
arrays:
  large: {when: event.price > 100, fields: {id: INT64, price: {type: INT64, expr: event.price / 100}}}
  others: {when: otherwise, fields: {id: INT64}}`)
	e.exec("CREATE TABLE `p.d.history` AS SELECT id, TIMESTAMP '2026-05-01 01:00:00+00' AS `at`, id * 100 AS price, " +
		"id AS _expr_large_price, id > 1 AS _when_large, id = 3 AS _skip FROM UNNEST([1, 2, 3]) AS id")
	e.exec(e.convert(l))
	daemon := inTable(l, "_daemon")
	e.createTable(daemon, nil)
	e.window(daemon, at(1, `"id":1,"price":100`), at(1, `"id":2,"price":200`), at(1, `"id":3,"price":300`))
	e.sameRows("converted", e.nested(l, ""), e.nested(daemon, ""))
}

func TestConvertStoresNothingThatIsIgnoredOrUnhashed(t *testing.T) {
	t.Setenv("HASH_KEY", strings.Repeat("k", 32))
	hash := "'" + strings.Repeat("0f", 32) + "'"
	const traits = `JSON '{"email":"secret","plan":"pro"}' AS traits`
	for row, want := range map[string]string{
		hash + " AS phone, " + traits + ", 'secret' AS ip":                    "",
		"'secret' AS phone, " + traits:                                        "phone without its hash",
		hash + " AS phone, " + traits + ", 'secret' AS IP":                    "ignored field ip",
		hash + ` AS phone, JSON '[{"email":"secret"}]' AS traits`:             "ignored field traits.email",
		hash + " AS phone, " + traits + ", [STRUCT('secret' AS card)] AS pay": "ignored field pay.card",
	} {
		e, l := start(t, "time: at\nhash: [phone]\nhash_key: {env: HASH_KEY}\nignore: [ip, traits.email, pay.card]\narrays: {a: {fields: {traits: JSON}}}")
		e.exec("CREATE TABLE `p.d.history` AS SELECT TIMESTAMP '2026-05-01 00:00:00+00' AS `at`, " + row)
		if message := e.convertError(e.convert(l)); !strings.Contains(message, want) {
			t.Errorf("%s: %q, want %q", row, message, want)
		}
		if stored := strings.Join(e.all(l, ""), ""); strings.Contains(stored, "secret") || strings.Contains(stored, "pro") != (want == "") {
			t.Errorf("%s gave %s", row, stored)
		}
	}
}
