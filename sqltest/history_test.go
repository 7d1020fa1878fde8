package sqltest

import (
	"slices"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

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
	e.append(before, schema, e.fold(before, encode(t, before, at(1, `"id":"a","v":1,"last":"L"`), repeated, at(4, `"id":"d","v":4`))))
	e.append(after, schema, e.fold(after, encode(t, after, at(2, `"id":"b","v":2,"w":20,"first":"F"`), repeated)))

	e.expect("SELECT EXTRACT(HOUR FROM `at` AT TIME ZONE 'UTC'), v, w, first, last FROM `p.d.t_flat`",
		`[1,1,null,"F","L"]`, `[2,2,20,"F","L"]`, `[3,3,null,"F","L"]`, `[4,4,null,"F","L"]`)
	const merged = "SELECT who, n, total, ARRAY_LENGTH(added), added[OFFSET(1)].id, ARRAY(SELECT o.v FROM UNNEST(old) AS o) FROM "
	const want = `[["L","F"],4,10,4,"b",[1,2,3,4]]`
	e.expect(merged+"`p.d.t_daily`", want)
	e.merge(sql.Compact(after, schema, mayFirst), func() {})
	e.expect(merged+"`p.d.t`", want)
}

// reloads writes a window under each config in turn, and updates the views as the daemon does.
func reloads(t *testing.T, recorded bool, configs, events []string) engine {
	e := newEngine(t)
	var existing sql.Existing
	var layouts []*proto.Layout
	var views []sql.View
	for _, config := range configs {
		l := layoutOf(t, config)
		layouts, existing.Columns = append(layouts, l), grown(existing.Columns, l.Row.Schema())
		var err error
		views, err = sql.Views(l, existing)
		check(t, err)
		if recorded {
			existing.Flat = views[0].Query
		}
	}
	e.createTable(layouts[0], existing.Columns)
	for i, l := range layouts {
		e.append(l, existing.Columns, e.fold(l, encode(t, l, events[i])))
	}
	for _, view := range views {
		e.exec(view.Create())
	}
	return e
}

func TestRenamedColumnsKeepTheirHistory(t *testing.T) {
	const ride = "key: {ride: STRING}\n"
	for name, configs := range map[string][]string{
		"column": {
			ride + "arrays: {a: {fields: {count: INT64}}}",
			ride + "arrays: {a: {fields: {riders: {type: INT64, from: count}}}}",
			ride + "arrays: {a: {fields: {people: {type: INT64, from: count}}}}"},
		"STRUCT": {
			ride + "arrays: {a: {fields: {s: {fields: {count: INT64}}}}}",
			ride + "arrays: {a: {fields: {t: {fields: {n: {type: INT64, from: count}}}}}}",
			ride + "arrays: {a: {fields: {count: INT64}}}"},
		"array": {
			ride + "arrays: {a: {when: {ride: '*'}, fields: {count: INT64}}}",
			ride + "arrays: {b: {when: {ride: '*'}, fields: {count: INT64}}, c: {when: {ride: '*'}, fields: {gone: INT64}}}",
			ride + "arrays: {d: {when: {ride: '*'}, fields: {n: {type: INT64, from: count}}}}"},
		"key and latest": {
			ride + "latest: {count: INT64}",
			"key: {trip: {type: STRING, from: ride}}\nlatest: {n: {type: INT64, from: count}}",
			"key: {tour: {type: STRING, from: ride}}\nlatest: {m: {type: INT64, from: count}}"},
		"in a group": {
			"arrays: {g: {key: {ride: STRING}, arrays: {a: {fields: {count: INT64}}}}}",
			"arrays: {g: {key: {trip: {type: STRING, from: ride}}, arrays: {b: {fields: {count: INT64}}}}}",
			"arrays: {g: {key: {ride: STRING}, arrays: {b: {fields: {n: {type: INT64, from: count}}}}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range configs {
				configs[i] = "id: ride\ntime: at\n" + configs[i]
			}
			e := reloads(t, true, configs, []string{at(1, `"ride":"x","count":1`), at(2, `"ride":"y","count":2`), at(3, `"ride":"z","count":3`)})
			for _, view := range []string{spec.FlatSuffix, spec.UnnestedSuffix} {
				e.expect("SELECT * EXCEPT (day) FROM `p.d.t"+view+"`",
					`["x",1,"2026-05-01 01:00:00+00",null]`, `["y",2,"2026-05-01 02:00:00+00",null]`, `["z",3,"2026-05-01 03:00:00+00",null]`)
			}
		})
	}
}

func TestRenamesInsideAListKeepTheirHistory(t *testing.T) {
	e := reloads(t, true, []string{
		"id: id\ntime: at\narrays: {a: {fields: {items: {repeated: true, fields: {sku: STRING}}}}}",
		"id: id\ntime: at\narrays: {a: {fields: {items: {repeated: true, fields: {code: {type: STRING, from: sku}}}}}}",
		"id: id\ntime: at\narrays: {a: {fields: {goods: {from: items, repeated: true, fields: {sku: STRING}}}}}",
	}, []string{at(1, `"id":1,"items":[{"sku":"x"}]`), at(2, `"id":2,"items":[{"sku":"y"}]`), at(3, `"id":3,"items":[{"sku":"z"}]`)})
	e.expect("SELECT items FROM `p.d.t_flat`", `[[["x"]]]`, `[[["y"]]]`, `[[["z"]]]`)
}

// The views of earlier releases record nothing. A column then counts as having read the field of its name.
func TestARenameBeforeTheRecordKeepsItsHistory(t *testing.T) {
	e := reloads(t, false, []string{
		"id: id\ntime: at\narrays: {a: {fields: {count: INT64}}}",
		"id: id\ntime: at\narrays: {a: {fields: {riders: {type: INT64, from: count}}}}",
	}, []string{at(1, `"id":1,"count":1`), at(2, `"id":2,"count":2`)})
	e.expect("SELECT count FROM `p.d.t_flat`", "[1]", "[2]")
}

func TestAnOldColumnOfAnotherFieldIsNotHistory(t *testing.T) {
	e := reloads(t, true, []string{
		"id: id\ntime: at\narrays: {a: {fields: {count: {type: INT64, from: other}, size: {type: INT64, expr: '7'}}}}",
		"id: id\ntime: at\narrays: {a: {fields: {n: {type: INT64, from: count}, m: {type: INT64, from: size}}}}",
	}, []string{at(1, `"id":1,"other":1`), at(2, `"id":2,"count":2,"size":3`)})
	e.expect("SELECT count, size FROM `p.d.t_flat`", "[null,null]", "[2,3]")
}
