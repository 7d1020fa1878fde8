package sqltest

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/internal/local/rows"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

var seeds = flag.Uint64("seeds", 16, "the number of random pipelines")

// However a day's events are cut into rows, the views, compaction and conversion give what the daemon's fold of them all does.
func TestAnyCutGivesTheSameAnswers(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			e, w := newEngine(t), newWorld(seed)
			t.Log("\n" + w.config)
			l, drafts := layoutOf(t, w.config), w.events()
			if len(drafts) == 0 {
				t.Skip("the conditions take no event")
			}
			events := encode(t, l, texts(drafts)...)

			e.create(l, nil)
			var arrived []proto.Event
			for i, window := range w.cut(drafts) {
				held := len(arrived)
				for _, n := range window {
					arrived = append(arrived, events[n])
				}
				if i == 2 { // later rows meet a compacted one
					e.merge(sql.Compact(l, nil, mayFirst), func() {})
					e.clock.Store(time.Now().Add(time.Hour).UnixMicro())
				}
				e.append(l, nil, e.fold(l, arrived[held:]))
			}
			whole := inTable(l, "_whole")
			e.create(whole, nil)
			e.append(whole, nil, e.fold(l, arrived))
			want, flat := e.nested(whole, ""), e.all(whole, spec.FlatSuffix)

			e.sameRows("_daily", e.nested(l, spec.DailySuffix), want)
			e.sameRows("_flat of the pieces and of whole rows", e.all(l, spec.FlatSuffix), flat)
			e.sameRows("_unnested and _flat of whole rows", e.all(whole, spec.UnnestedSuffix), flat)
			e.checkFlatIsInput(l, drafts)
			for _, day := range daysOf(events) {
				e.merge(sql.Compact(l, nil, day), func() {})
			}
			e.sameRows("compacted", e.nested(l, ""), want)
			e.checkConvert(w, l, drafts)
		})
	}
}

func texts(drafts []draft) (texts []string) {
	for _, d := range drafts {
		texts = append(texts, d.String())
	}
	return texts
}

// nested gives the rows of a table or of its _daily view, without the columns that record how they were written.
func (e engine) nested(l *proto.Layout, suffix string, without ...string) []string {
	e.Helper()
	lines := e.all(l, suffix)
	for i, line := range lines {
		var row []any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		check(e.T, decoder.Decode(&row))
		clearColumns(l.Row, row, append(without, proto.WrittenColumn, proto.SeqColumn)...)
		text, err := json.Marshal(row)
		check(e.T, err)
		lines[i] = string(text)
	}
	return lines
}

func clearColumns(parent *proto.Column, cells []any, names ...string) {
	for i, c := range parent.Fields {
		if slices.Contains(names, c.Name) {
			cells[i] = nil
		} else if c.Repeated && c.Field == nil {
			for _, element := range cells[i].([]any) {
				clearColumns(c, element.([]any), names...)
			}
		}
	}
}

func flatSchema(t *testing.T) *rows.Column {
	schema := schemaOf(layoutOf(t, flatLayout).Arrays[0].Schema())
	schema.Fields = slices.DeleteFunc(schema.Fields, func(c *rows.Column) bool { return c.Name[0] == '_' })
	schema.Fields[rows.Find(schema, "shard")].Name = "_shard"
	return schema
}

// checkFlatIsInput compares _flat with the events themselves, without the daemon's fold.
func (e engine) checkFlatIsInput(l *proto.Layout, drafts []draft) {
	var stored, columns []string
	for _, d := range drafts {
		if d.hasElement {
			stored = append(stored, d.json(func(field string) bool { return d.given[field] }))
			for field := range d.given {
				columns = append(columns, field)
			}
		}
	}
	if stored == nil {
		return
	}
	columns = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(columns))), func(field string) bool { return field == "surplus" })
	selected := "SELECT `" + strings.Join(columns, "`, `") + "`, "
	e.load("input", flatSchema(e.T), stored)
	got := e.query(selected + "JSON_VALUE(_extra, '$.surplus') FROM `p.d.t_flat`")
	for _, row := range e.query(selected + "surplus FROM input") {
		i := slices.Index(got, row)
		if i < 0 {
			e.Fatalf("_flat lacks (%s) %s; it has\n%s", columns, row, strings.Join(got, "\n"))
		}
		got = slices.Delete(got, i, i+1)
	}
	// A group without elements has a row of its own, which TestFlatGivesARowToWhatHasNoElements looks at.
	keepsNoElement := slices.ContainsFunc(l.Levels()[1:], func(group *proto.Level) bool { return group.Extras != nil })
	if len(got) > len(drafts)-len(stored) && !keepsNoElement {
		e.Errorf("_flat has rows that are not events: %s", got)
	}
}

// checkConvert relies on ids that rise with arrival, since conversion breaks ties by id.
func (e engine) checkConvert(w *world, l *proto.Layout, drafts []draft) {
	var history []string
	for i, d := range drafts {
		if w.id == nil { // nothing tells the order of simultaneous rows
			d.fields["at"] = fmt.Appendf(nil, `%s.%03dZ"`, d.fields["at"][:len(`"2026-05-01T06:00:00`)], i)
		}
		// A flat table does not tell an explicit null from a missing field.
		history = append(history, d.json(func(field string) bool { return string(d.fields[field]) != "null" }))
	}
	events, letters := encodeAny(l, history...)
	for _, letter := range slices.Backward(letters) { // the null was all that it set
		history = slices.Delete(history, letter, letter+1)
	}
	converted, daemon := inTable(l, "_converted"), inTable(l, "_daemon")
	e.load("`p.d.history`", flatSchema(e.T), history)
	e.createTable(converted, nil)
	e.exec(e.convert(converted))
	e.createTable(daemon, nil)
	e.append(daemon, nil, e.fold(l, events))
	if w.id == nil { // the daemon's ids come from messages
		e.sameRows("converted", e.nested(converted, "", proto.IDColumn), e.nested(daemon, "", proto.IDColumn))
	} else {
		e.sameRows("converted", e.nested(converted, ""), e.nested(daemon, ""))
	}
}
