package sqltest

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"nestd/internal/local/rows"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

var seeds = flag.Uint64("seeds", 24, "the number of random pipelines")

func TestAnyCutGivesTheSameAnswers(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			e, w := newEngine(t), newWorld(seed)
			t.Log("\n" + w.config)
			l := layoutOf(t, w.config)
			events, whole := encode(t, l, w.events...), inTable(l, "_whole")
			e.create(l, nil)
			e.append(l, nil, scatter(t, l, events, w.Rand))
			e.create(whole, nil)
			e.append(whole, nil, fold(t, l, events))
			want := e.all(whole, "")

			e.sameRows("_daily", e.all(l, spec.DailySuffix), want)
			e.sameRows("_flat of the pieces and of whole rows", e.all(l, spec.FlatSuffix), e.all(whole, spec.FlatSuffix))
			e.checkFlatIsInput(w, l)
			e.checkConvert(w, l, want)
			for _, day := range daysOf(events) {
				e.merge(sql.Compact(l, nil, day), func() {})
			}
			e.sameRows("compacted", e.all(l, ""), want)
		})
	}
}

func flatSchema(t *testing.T) *rows.Column {
	schema := schemaOf(layoutOf(t, flatLayout).Arrays[0].Schema())
	schema.Fields = slices.DeleteFunc(schema.Fields, func(c *rows.Column) bool { return c.Name[0] == '_' })
	schema.Fields[rows.Find(schema, "shard")].Name = "_shard"
	return schema
}

func (e engine) checkFlatIsInput(w *world, l *proto.Layout) {
	if w.arrays == nil {
		return
	}
	e.load("input", flatSchema(e.T), w.storedWhole)
	columns := "`" + strings.Join(w.flatColumns(), "`, `") + "`"
	want := e.query("SELECT " + columns + ", surplus FROM input")
	// An entity-day of nothing but `latest` values has a row of its own, which TestFlatBareEntities looks at.
	var elements []string
	for _, array := range l.Arrays {
		elements = append(elements, "ARRAY_LENGTH(`"+array.Name+"`)")
	}
	bare := e.query("SELECT 1 FROM `p.d.t_whole` WHERE " + strings.Join(elements, " + ") + " = 0")
	got := e.query("SELECT " + columns + ", JSON_VALUE(_extra, '$.surplus') FROM `p.d.t_flat`")
	for _, row := range want {
		i := slices.Index(got, row)
		if i < 0 {
			e.Fatalf("_flat lacks (%s) %s; it has\n%s", columns, row, strings.Join(got, "\n"))
		}
		got = slices.Delete(got, i, i+1)
	}
	if len(got) != len(bare) {
		e.Errorf("_flat has %d rows that are not events, want %d: %s", len(got), len(bare), got)
	}
}

func (e engine) checkConvert(w *world, l *proto.Layout, want []string) {
	converted := inTable(l, "_converted")
	e.load("`p.d.history`", flatSchema(e.T), w.events)
	e.create(converted, nil)
	e.exec(e.convert(converted))
	if w.id != nil {
		e.sameRows("converted", e.all(converted, ""), want)
	} else { // the daemon's ids come from messages, and decide the order of simultaneous events
		e.sameRows("_flat of converted", e.all(converted, spec.FlatSuffix), e.all(l, spec.FlatSuffix))
	}
}
