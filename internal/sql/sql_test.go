package sql

import (
	"regexp"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/config"
	"nestd/proto"
	"nestd/proto/spec"
)

// These tests look at the text, for what an emulator cannot check. The module in /sqltest runs it.

func layoutOf(t *testing.T, pipeline string) *proto.Layout {
	t.Helper()
	text := "project: p\nstate: dir\npipelines:\n  test:\n    subscription: events\n    table: d.t\n    time: at\n    " + strings.ReplaceAll(pipeline, "\n", "\n    ")
	cfg, err := config.Parse("test.yaml", []byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	l, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func outline(columns []*flatColumn) string {
	return strings.Join(each(columns, func(c *flatColumn) string {
		if c.fields != nil {
			return c.name + "(" + outline(c.fields) + ")"
		}
		return c.name
	}), " ")
}

func TestFlatNames(t *testing.T) {
	for pipeline, want := range map[string]string{
		"arrays: {a: {fields: {started: {type: TIMESTAMP, from: at}, pay: {fields: {fare: INT64}}}}}":          "day at fare",
		"key: {k: STRING}\narrays: {a: {fields: {k: STRING}}}":                                                 "day k at",
		"arrays: {a: {when: {kind: a}, fields: {v: INT64}}, b: {when: {kind: b}, fields: {V: INT64}}}":         "day v at kind",
		"arrays: {a: {fields: {x: {type: INT64, from: user.id}, y: {type: INT64, from: order.id}}}}":           "day user(id) order(id) at",
		"arrays: {a: {fields: {whole: {type: JSON, from: meta}, part: {type: INT64, from: meta.n}}}}":          "day meta part at",
		"arrays: {a: {fields: {text: {type: STRING, from: v}, v: INT64, at: STRING}}}":                         "day text v at _time",
		"arrays: {a: {fields: {big: {type: INT64, from: ID}, small: {type: INT64, from: id}}}}":                "day ID small at",
		"arrays: {a: {fields: {x: {type: INT64, from: $x}, y: {type: INT64, from: _PARTITIONTIME}}}}":          "day x y at",
		"arrays: {a: {fields: {id: {type: STRING, from: _id}, more: {type: JSON, from: _extra}}}}":             "day _id more at",
		"arrays: {a: {fields: {l: {from: lines, repeated: true, fields: {n: {type: INT64, from: q.n}}}}}}":     "day lines(q(n)) at",
		"arrays: {a: {when: {order: '*', day: 1, '@attributes.v': 2}, fields: {n: {type: INT64, from: o.n}}}}": "day o(n) at v",
	} {
		columns, err := table{Layout: layoutOf(t, pipeline)}.flatColumns()
		if got := outline(columns); err != nil || got != want {
			t.Errorf("%s\ngives %q, %v; want %q", pipeline, got, err, want)
		}
	}
}

func TestClashesNameBothColumnsAndTheFix(t *testing.T) {
	for pipeline, want := range map[string]string{
		"arrays: {a: {fields: {v: INT64}}, b: {fields: {v: STRING}}}": `pipeline test: columns a\.v and b\.v .* v_2: \{from: v,`,
		"arrays: {a: {fields: {Day: INT64}}}":                         `column a\.Day and the day column .* day: event_day`,
		"arrays: {a: {fields: {l: {repeated: true, fields: {n: INT64}}}}, b: {fields: {l: {repeated: true, fields: {n: BOOL}}}}}": `a\.l\.n and b\.l\.n`,
		"arrays: {a: {fields: {x: {type: INT64, from: o.x}, o: {type: STRING, from: '@message_id'}}}}":                            `a\.x and a\.o`,
	} {
		if err := Check(layoutOf(t, pipeline)); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%s\ngives %v; want %s", pipeline, err, want)
		}
	}
}

const rich = `key: {k: STRING}
latest: {name: STRING}
arrays: {a: {when: {kind: a}, fields: {v: INT64}}, b: {when: {tier: 1}, fields: {w: INT64}}}
rollups: {n: {count: a}, top: {max: a.v}}
summary: {by: [k]}`

// BigQuery takes a view's day filter down to the table only through groups and windows that have the day.
func TestViewsLetPartitionsBePruned(t *testing.T) {
	views, err := Views(layoutOf(t, rich), nil)
	if err != nil || len(views) != 3 {
		t.Fatal(views, err)
	}
	for _, view := range views {
		clauses := regexp.MustCompile(`(OVER \(|GROUP BY )[^()\n]*`).FindAllString(view.Query, -1)
		if len(clauses) == 0 || strings.Count(view.Query, "`p.d.t`") != 1 || regexp.MustCompile(`JOIN [^U]`).MatchString(view.Query) {
			t.Errorf("%s should group one scan of the table, and join only to UNNEST:\n%s", view.Table, view.Query)
		}
		for _, clause := range clauses {
			if keys, _, _ := strings.Cut(clause, "ORDER BY"); !strings.Contains(keys, "_row.`day`") {
				t.Errorf("%s: no day in %s", view.Table, clause)
			}
		}
	}
}

func TestSummaryKeepsToTheRulesOfIncrementalViews(t *testing.T) {
	views, _ := Views(layoutOf(t, rich), nil)
	want := strings.ReplaceAll(`CREATE OR REPLACE MATERIALIZED VIEW 'p.d.t_summary'
PARTITION BY 'day'
OPTIONS (description = "The rollups of t by day. nestd keeps this view current with its config.", labels = [("managed-by", "nestd")])
AS SELECT
  _row.'day',
  _row.'k',
  SUM(_row.'n') AS 'n',
  MAX(_row.'top') AS 'top'
FROM 'p.d.t' AS _row
WHERE _row.'day' >= DATE "0001-01-01"
GROUP BY _row.'day', _row.'k'`, "'", "`")
	if got := views[2].Create(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestCompactFiltersBothSidesOnTheDay(t *testing.T) {
	statement := Compact(layoutOf(t, rich), nil, time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC))
	for _, want := range []string{"WHERE _row.`day` = DATE \"2026-05-01\"", "\nON _old.`day` = DATE \"2026-05-01\" AND"} {
		if !strings.Contains(statement, want) {
			t.Errorf("no %s in\n%s", want, statement)
		}
	}
}

// With names and strings taken out, nothing of the users' text may be left.
func TestUsersTextStaysQuoted(t *testing.T) {
	l := layoutOf(t, `nulls: ["EVIL\"\\"]
skip: {"EVIL`+"`"+`": "EVIL\n'"}
ignore: [[EVIL"], [EVIL x]]
day: EVIL day
key: {"EVIL' --": STRING}
latest: {EVIL<: {fields: {"EVIL #": {type: TIMESTAMP, format: "%F EVIL\""}}}}
arrays:
  EVIL|: {when: {EVIL-k: ["EVIL\\", "\"EVIL"], EVIL-j: "EVIL*/"}, fields: {EVIL=: {type: INT64, required: true, from: "EVIL\\`+"`"+`"}}}
rollups: {EVIL+: {sum: EVIL|.EVIL=}}
summary: {by: ["EVIL' --"]}`)
	views, err := Views(l, nil)
	if err != nil {
		t.Fatal(err)
	}
	odd := spec.Table{Project: "p", Dataset: "d", Name: "EVIL`; EVIL\\"}
	statements := append(each(views, View.Create), Compact(l, nil, time.Now()), Survey(l, time.Now(), time.Now()), Convert(l, odd),
		DeadLetters(odd, DeadFilter{Causes: []proto.Cause{`"EVIL`}, Reason: "\\\"EVIL\n"}),
		CreateTable(odd, &bq.Table{Schema: &bq.TableSchema{Fields: l.Row.Schema()}, TimePartitioning: &bq.TimePartitioning{Field: l.Day.Name}}))
	quoted := regexp.MustCompile("`(\\\\.|[^`\\\\\n])*`|" + `"(\\.|[^"\\\n])*"`)
	for _, statement := range statements {
		if bare := quoted.ReplaceAllString(statement, ""); strings.ContainsAny(bare, "`\"';#") || strings.Contains(bare, "EVIL") {
			t.Errorf("unquoted text in\n%s", statement)
		}
	}
}

func TestCheckColumns(t *testing.T) {
	l := layoutOf(t, "id: id\narrays: {a: {fields: {id: INT64, at: TIMESTAMP}}}")
	for want, change := range map[string]func(top, array *bq.TableFieldSchema){
		"": func(_, array *bq.TableFieldSchema) {
			array.Name, array.Fields[0].Type = "A", "INTEGER"
			array.Fields = append(array.Fields, &bq.TableFieldSchema{Name: "_id", Type: "INTEGER"})
		},
		"column note that the config lacks": func(top, _ *bq.TableFieldSchema) {
			top.Fields = append(top.Fields, &bq.TableFieldSchema{Name: "note", Type: "STRING"})
		},
		"column a.note that the config lacks": func(_, array *bq.TableFieldSchema) {
			array.Fields = append(array.Fields, &bq.TableFieldSchema{Name: "note", Type: "STRING"})
		},
		"a.id is INTERVAL, but the config says INT64": func(_, array *bq.TableFieldSchema) { array.Fields[0].Type = "INTERVAL" },
		"lacks the config's column a.id":              func(_, array *bq.TableFieldSchema) { array.Fields = array.Fields[1:] },
	} {
		top := &bq.TableFieldSchema{Fields: l.Row.Schema()}
		change(top, top.Fields[1])
		if err := CheckColumns(l, top.Fields); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
