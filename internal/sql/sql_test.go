package sql

import (
	"fmt"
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
		views, err := newEventViews(layoutOf(t, pipeline), Existing{})
		if got := outline(views.columns); err != nil || got != want {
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
arrays:
  a: {when: {kind: a}, fields: {v: INT64}}
  g: {when: {tier: 1}, gap: 1h, latest: {page: STRING}, arrays: {b: {when: {size: 1}, fields: {w: INT64}}}}
rollups: {n: {count: a}, top: {max: a.v}}
summary: {by: [k]}`

// BigQuery takes a view's day filter down to the table only through groups and windows that have the day.
func TestViewsLetPartitionsBePruned(t *testing.T) {
	views, err := Views(layoutOf(t, rich), Existing{})
	if err != nil || len(views) != 4 {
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
	views, _ := Views(layoutOf(t, rich), Existing{})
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
	if got := views[3].Create(); got != want {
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
	views, err := Views(l, Existing{})
	if err != nil {
		t.Fatal(err)
	}
	odd := spec.Table{Project: "p", Dataset: "d", Name: "EVIL`; EVIL\\"}
	statements := append(each(views, View.Create), Compact(l, nil, time.Now()), Survey(l, time.Now(), time.Now()), Convert(l, odd),
		DeadLetters(odd, DeadFilter{Causes: []proto.Cause{`"EVIL`}, Reason: "\\\"EVIL\n"}),
		CreateTable(odd, &bq.Table{Schema: &bq.TableSchema{Fields: l.Row.Schema()}, TimePartitioning: &bq.TimePartitioning{Field: l.Day.Name}}))
	quoted := regexp.MustCompile("`(\\\\.|[^`\\\\\n])*`|" + `"(\\.|[^"\\\n])*"`)
	alias := regexp.MustCompile(`\b_\d+_\w*`)
	for _, statement := range statements {
		if bare := alias.ReplaceAllString(quoted.ReplaceAllString(statement, ""), ""); strings.ContainsAny(bare, "`\"';#") || strings.Contains(bare, "EVIL") {
			t.Errorf("unquoted text in\n%s", statement)
		}
	}
}

func TestCheckColumns(t *testing.T) {
	l := layoutOf(t, "id: id\narrays: {a: {fields: {id: INT64, at: TIMESTAMP}}}")
	for want, change := range map[string]func(top, array *bq.TableFieldSchema){
		"": func(top, array *bq.TableFieldSchema) {
			top.Fields = append(top.Fields, &bq.TableFieldSchema{Name: "_order_status", Type: "INTEGER"})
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

func TestSummaryLeavesOutWhatCannotBeAddedUp(t *testing.T) {
	const groups = `summary: {}
arrays:
  g:
    key: {k: INT64}
    latest: {level: INT64}
    arrays: {a: {fields: {v: INT64}}}
    rollups: {total: {sum: a.v}, top: {max: a.v}, kinds: {distinct: a.v}}
rollups: {groups: {count: g}, levels: {sum: g.level}, best: {max: g.total}, tops: {sum: g.top}, kinds: {sum: g.kinds},
  start: {first: g.a.v}, end: {last: g.a.v}, values: {distinct: g.a.v}`
	l := layoutOf(t, groups+", n: {count: g.a}, total: {sum: g.total}, top: {max: g.top}, low: {min: g.a.v}}")
	got := regexp.MustCompile(`\w+\(.*`).FindAllString(strings.ReplaceAll(summary(l), "`", ""), -1)
	if want := "SUM(_row.n) AS n, SUM(_row.total) AS total, MAX(_row.top) AS top, MIN(_row.low) AS low"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if err := Check(layoutOf(t, groups+"}")); err == nil || !strings.Contains(err.Error(), "no rollup that can be added up") {
		t.Errorf("a summary of nothing gives %v", err)
	}
}

func TestConvertSaysWhatItCannotCompute(t *testing.T) {
	l := layoutOf(t, "skip: event.n == 0\narrays: {a: {when: event.n > 1, fields: {n: INT64, twice: {type: INT64, expr: \"n *\\n2\"}}}}")
	const want = `-- SQL cannot compute these. Convert from a view of the flat table that supplies them:
--   column 'a.twice': '_expr_a_twice', with the value of "n *\n2"
--   when of 'a': the BOOL '_when_a', with the value of "event.n > 1"
--   skip: the BOOL '_skip', with the value of "event.n == 0"
INSERT`
	if got := strings.ReplaceAll(Convert(l, spec.Table{}), "`", "'"); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%.400s\nwant\n%s", got, want)
	}
}

// BigQuery takes 256K characters in a view, and 1,024K in a statement.
func TestLargeLayoutsFitBigQuerysLimits(t *testing.T) {
	fields := func(stem string, n int) string {
		columns := make([]string, n)
		for i := range columns {
			columns[i] = fmt.Sprintf("%s_of_some_length_%d: INT64", stem, i)
		}
		return "{" + list(columns) + "}"
	}
	deep := "{fields: " + fields("leaf", 10) + "}"
	for level := range 13 { // with the array and its fields, 15 levels
		deep = fmt.Sprintf("{key: {k%d: STRING}, gap: 1h, latest: %s, arrays: {g: %s}, rollups: {n: {count: g}}}", level, fields(fmt.Sprint("latest", level), 5), deep)
	}
	for _, pipeline := range []string{"arrays: {g: " + deep + "}", "latest: " + fields("latest", 100) + "\narrays: {a: {fields: " + fields("field", 1500) + "}}"} {
		l := layoutOf(t, pipeline)
		views, err := Views(l, Existing{})
		if err != nil {
			t.Fatal(err)
		}
		for _, view := range views {
			if len(view.Query) > 256_000 {
				t.Errorf("%s of %.40s has %d characters", view.Table, pipeline, len(view.Query))
			}
		}
		if n := max(len(Compact(l, nil, time.Now())), len(Convert(l, spec.Table{}))); n > 1_024_000 {
			t.Errorf("a statement for %.40s has %d characters", pipeline, n)
		}
	}
}
