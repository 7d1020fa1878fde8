package sqltest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/table"
	"nestd/internal/compact"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/internal/sql"
	"nestd/proto"
)

const totals = "id: id\ntime: at\nkey: {k: STRING}\narrays: {a: {fields: {id: STRING, v: INT64, text: STRING}}}\nrollups: {total: {sum: a.v}}"

// compactor reaches the engine as `nestd compact` reaches BigQuery. Every job bills one byte.
func (e engine) compactor(l *proto.Layout) *compact.Compactor {
	querier := func(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
		result := warehouse.Result{Statistics: bq.JobStatistics2{TotalBytesBilled: 1}}
		if strings.HasPrefix(q.SQL, "MERGE") {
			e.merge(q.SQL, func() {})
			return result, nil
		}
		result.Schema = &bq.TableSchema{Fields: []*bq.TableFieldSchema{{Name: "day", Type: "DATE"}, {Name: "n", Type: "INT64"}, {Name: "split", Type: "INT64"}, {Name: "mergeable", Type: "INT64"}}}
		lines, err := e.try(q.SQL)
		for _, line := range lines {
			cells := strings.Split(strings.Trim(line, "[]"), ",")
			result.Rows = append(result.Rows, json.RawMessage(fmt.Sprintf(`{"day":%s,"n":%s,"split":%s,"mergeable":%s}`, cells[0], cells[1], cells[2], cells[3])))
		}
		return result, err
	}
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{Querier: querier}})
	check(e.T, err)
	e.Cleanup(cloud.Close)
	e.Setenv("GCE_METADATA_HOST", cloud.GRPCAddr)
	definition := table.Definition(l)
	definition.TableReference = &bq.TableReference{ProjectId: "p", DatasetId: "d", TableId: "t"}
	check(e.T, cloud.BigQuery.CreateDataset("p", "d"))
	check(e.T, cloud.BigQuery.CreateTable(definition))
	service, err := gcp.Endpoints{BigQuery: cloud.RESTURL}.REST(e.Context())
	check(e.T, err)
	return &compact.Compactor{BigQuery: service, Project: "p", Layout: l}
}

func TestCompactor(t *testing.T) {
	on := func(day, members string) string { return strings.Replace(at(1, members), "05-01", day, 1) }
	e, l := start(t, totals,
		at(1, `"id":"a","v":1`), at(1, `"id":"a","v":1`), at(2, `"id":"b","v":2`), at(1, `"k":"alone","id":"c","v":4`),
		on("05-02", `"id":"d","v":8`),
		on("05-03", `"id":"e","v":16`), on("05-03", `"id":"f","v":32`))
	compactor := e.compactor(l)
	run := func() (merges []compact.Merge, billed int64) {
		billed, err := compactor.Run(t.Context(), compact.Days{First: mayFirst, Last: mayFirst.AddDate(0, 0, 1)}, func(m compact.Merge) { merges = append(merges, m) })
		check(t, err)
		return merges, billed
	}
	want := compact.Merge{Before: compact.Count{Day: mayFirst, Rows: 4, Split: 1, Mergeable: 1}, After: compact.Count{Day: mayFirst, Rows: 2}, Bytes: 2}
	if merges, billed := run(); !slices.Equal(merges, []compact.Merge{want}) || billed != 3 {
		t.Errorf("got %+v and %d bytes, want %+v and 3", merges, billed, want)
	}
	if merges, billed := run(); merges != nil || billed != 1 {
		t.Errorf("the second run gave %+v and %d bytes, want only a count", merges, billed)
	}
	e.expect("SELECT total FROM `p.d.t`", "[3]", "[4]", "[8]", "[16]", "[32]")
}

func TestCompactKeepsRowsAppendedMeanwhile(t *testing.T) {
	e, l := start(t, totals, at(1, `"id":"a","v":1`), at(3, `"id":"b","v":2`))
	e.merge(sql.Compact(l, nil, mayFirst), func() { e.window(l, at(2, `"id":"late","v":4`)) })
	e.expect("SELECT total FROM `p.d.t`", "[3]", "[4]")
	for range 2 {
		e.merge(sql.Compact(l, nil, mayFirst), func() {})
		e.expect("SELECT total, a[OFFSET(1)].id FROM `p.d.t`", `[7,"late"]`)
	}
}

func TestCompactLeavesSingleRowsAlone(t *testing.T) {
	e, l := start(t, totals, at(1, `"id":"a","v":1`))
	e.exec("UPDATE `p.d.t` SET total = 99 WHERE TRUE")
	e.merge(sql.Compact(l, nil, mayFirst), func() {})
	e.expect("SELECT total FROM `p.d.t`", "[99]")
}

// withSmallRows lowers the cap on a row's size.
func withSmallRows(statement string, bytes int) string {
	return strings.ReplaceAll(statement, strconv.Itoa(sql.MaxRowBytes), strconv.Itoa(bytes))
}

func TestCompactCutsWhatOneRowCannotHold(t *testing.T) {
	var lines []string
	for i := range 7 { // their times tie, so only _written keeps them in order
		lines = append(lines, at(1, fmt.Sprintf(`"k":"long","id":"%d","text":"%s"`, 9-i, strings.Repeat("x", 600))))
	}
	e, l := start(t, totals, append(lines, lines[0],
		at(1, `"k":"overflow","id":"a","v":9000000000000000000`), at(2, `"k":"overflow","id":"b","v":9000000000000000000`),
		at(1, `"k":"fits","id":"a","v":4000000000000000000`), at(2, `"k":"fits","id":"b","v":4000000000000000000`))...)
	survey := "SELECT _split, _mergeable FROM (" + sql.Survey(l, mayFirst, mayFirst) + ")"
	e.expect(survey, "[3,3]")
	e.merge(withSmallRows(sql.Compact(l, nil, mayFirst), 5000), func() {})

	e.expect("SELECT k, COUNT(*), SUM(ARRAY_LENGTH(a)) FROM `p.d.t` WHERE k != 'long' GROUP BY k", `["overflow",2,2]`, `["fits",1,2]`)
	e.expect("SELECT MAX(ARRAY_LENGTH(a)), SUM(ARRAY_LENGTH(a)) FROM `p.d.t` WHERE k = 'long'", "[3,7]")
	e.expect("SELECT x.id, n FROM (SELECT a FROM `p.d.t_daily` WHERE k = 'long'), UNNEST(a) AS x WITH OFFSET AS n WHERE n + CAST(x.id AS INT64) != 9")
}

func TestCompactorSkipsADayThatItCannotImprove(t *testing.T) {
	const large = `"v":9000000000000000000`
	e, l := start(t, totals, at(1, `"id":"a",`+large), at(2, `"id":"b",`+large))
	compactor := e.compactor(l)
	merges := func() (n int) {
		_, err := compactor.Run(t.Context(), compact.Days{First: mayFirst, Last: mayFirst}, func(compact.Merge) { n++ })
		check(t, err)
		return n
	}
	if first, second := merges(), merges(); first != 1 || second != 0 {
		t.Errorf("two runs merged %d and %d days, want 1 and 0", first, second)
	}
	e.window(l, at(1, `"id":"a",`+large))
	if n := merges(); n != 1 {
		t.Errorf("after a new row, %d days were merged", n)
	}
	e.expect("SELECT SUM(ARRAY_LENGTH(a)) FROM `p.d.t`", "[2]")
}

// Views reach aligned arrays through GENERATE_ARRAY, which gives about a million items.
func TestSmallElementsCountTowardsTheCap(t *testing.T) {
	var lines []string
	for i := range 4 {
		lines = append(lines, at(i, `"n":[`+strings.Repeat("1,", 49)+`1]`))
	}
	e, l := start(t, "time: at\narrays: {a: {fields: {n: ARRAY<INT64>}}}", lines...)
	const items = 150 // for a million
	e.merge(withSmallRows(sql.Compact(l, nil, mayFirst), sql.MaxRowBytes/1_000_000*items), func() {})
	e.expect("SELECT MAX(ARRAY_LENGTH(a)), SUM(ARRAY_LENGTH(a)) FROM `p.d.t`", "[2,4]")
}
