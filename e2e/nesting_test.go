package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/window"
)

func TestEventsBecomeOneRowPerEntityAndDay(t *testing.T) {
	inBothModes(t, func(w *world) {
		d := w.start(`  events:
    subscription: events
    table: data.events
    id: id
    time: ts
    timezone: Asia/Tokyo
    key: {user: STRING}
    latest: {plan: STRING}
    skip: {kind: ping}
    arrays:
      sales:
        when: {kind: sale}
        fields: {id: STRING, ts: TIMESTAMP, amount: NUMERIC}
      refunds:
        when: {kind: refund}
        fields: {id: STRING, ts: TIMESTAMP}
    rollups:
      revenue: {sum: sales.amount}
`)
		w.publish(strings.Split(strings.ReplaceAll(`{"id":"b","user":"ann","kind":"sale","ts":"DAYT10:00:00Z","amount":"0.2","plan":"gold"}
{"id":"a","user":"ann","kind":"sale","ts":"DAYT09:00:00Z","amount":0.1,"plan":"free","coupon":7}
[{"id":"c","user":"ann","kind":"refund","ts":"DAYT11:00:00Z"},{"kind":"ping"}]
{"id":"d","user":"ann","kind":"sale","ts":"DAYT15:00:00Z","amount":5}
{"id":"e","kind":"sale","ts":"DAYT09:00:00Z"}`, "DAY", pastDay), "\n")...)
		if got, want := d.flush(6), (window.Totals{Received: 6, Written: 5, Skipped: 1, Rows: 3}); got != want {
			w.Errorf("totals are %+v, want %+v", got, want)
		}

		type element struct {
			ID    string
			Extra json.RawMessage `json:"_extra"`
		}
		var got []string
		for _, raw := range w.bq.Rows(table) {
			var r struct {
				User, Day, Plan, Revenue string
				Sales, Refunds           []element
			}
			w.must(json.Unmarshal(raw, &r))
			got = append(got, fmt.Sprintf("%s|%s|%s|%s|%s|%s", r.User, r.Day, r.Plan, r.Revenue, r.Sales, r.Refunds))
		}
		day, _ := time.Parse(time.DateOnly, pastDay)
		want := []string{
			"ann|" + pastDay + `|gold|0.3|[{a {"coupon":7}} {b null}]|[{c null}]`,
			"ann|" + day.AddDate(0, 0, 1).Format(time.DateOnly) + "||5|[{d null}]|[]",
			"|" + pastDay + "|||[{e null}]|[]",
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			w.Errorf("rows are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestTablesAndViewsAreCreatedAsConfigured(t *testing.T) {
	w := newWorld(t)
	w.start(usual(held, "day: seen", "cluster_by: [user]", "partition: {expire: 30d}", "rollups: {total: {count: items}}", "summary: {by: [user]}"))
	want := []string{table, table + "_daily", deadTable, table + "_flat", table + "_summary", table + "_unnested"}
	w.await("the tables and views", func() bool { return slices.Equal(w.bq.Tables(), want) })

	rows, dead, month := w.bq.Table(table), w.bq.Table(deadTable), (30 * 24 * time.Hour).Milliseconds()
	if p := rows.TimePartitioning; p.Field != "seen" || p.Type != "DAY" || p.ExpirationMs != month || !rows.RequirePartitionFilter {
		t.Errorf("partitioning is %+v, with a required filter: %t", p, rows.RequirePartitionFilter)
	}
	if !slices.Equal(rows.Clustering.Fields, []string{"user"}) || dead.TimePartitioning.ExpirationMs != month {
		t.Errorf("clustering is %v, and dead letters expire after %d ms", rows.Clustering.Fields, dead.TimePartitioning.ExpirationMs)
	}
	if s := w.bq.Table(table + "_summary"); s.MaterializedView == nil || s.TimePartitioning == nil || s.TimePartitioning.Field != "seen" {
		t.Errorf("the summary is not materialized by day: %+v", s)
	}
}

// createTable makes the usual table beforehand, from its columns as JSON.
func (w *world) createTable(name, columns string) {
	w.Helper()
	definition := &bq.Table{TableReference: &bq.TableReference{ProjectId: "acme", DatasetId: "data", TableId: name}, Schema: &bq.TableSchema{}}
	w.must(json.Unmarshal([]byte(columns), &definition.Schema.Fields))
	_ = w.bq.CreateDataset("acme", "data") // it may be there
	w.must(w.bq.CreateTable(definition))
}

func TestAnExistingTableIsWidenedAndKeepsItsOwnColumns(t *testing.T) {
	w := newWorld(t)
	w.createTable("events", `[{"name":"theirs","type":"STRING"},{"name":"user","type":"STRING"},
		{"name":"items","type":"RECORD","mode":"REPEATED","fields":[{"name":"N","type":"INTEGER"}]}]`)
	d := w.start(usual(quick))
	w.publish(events(0, 10, 2)...)
	d.settle(10)
	w.wantOnce(10)
	if got := w.bq.Table(table); got.Schema.Fields[0].Name != "theirs" || got.TimePartitioning != nil {
		t.Errorf("the table was remade: %+v", got)
	}
}

func TestSomeoneElsesTableUnderAViewsNameHoldsUpNoRow(t *testing.T) {
	w := newWorld(t)
	w.createTable("events_flat", `[{"name":"theirs","type":"STRING"}]`)
	d := w.start(usual(quick))
	d.awaitProblem("left alone")
	w.publish(events(0, 10, 2)...)
	d.settle(10)
	w.wantOnce(10)
	if w.bq.Table(table+"_flat").View != nil {
		t.Error("their table was replaced")
	}
}

func TestColumnsFromAttributesAndTheMessage(t *testing.T) {
	w := newWorld(t)
	d := w.start(`  events:
    subscription: events
    table: data.events
    time: "@publish_time"
    key: {user: {type: STRING, from: "@attributes.tenant"}}
    arrays:
      items:
        fields: {id: {type: STRING, from: "@message_id"}, n: INT64}
`)
	attributes := map[string]string{"tenant": "ann"}
	w.must(w.cloud.PubSub.Publish(t.Context(), topic("events"),
		&pubsubpb.PubsubMessage{Data: []byte(`{"n":0} {"n":1}`), MessageId: "m1", Attributes: attributes, PublishTime: publishedAt(pastDay)},
		&pubsubpb.PubsubMessage{Data: []byte(`{"n":"x"}`), MessageId: "m2", Attributes: attributes}))
	d.flush(3)
	w.wantNumbers(upTo(2))
	if r := w.rows()[0]; r.User != "ann" || r.Day != pastDay || r.Items[0].ID != "m1" {
		t.Errorf("the row is %+v", r)
	}
	if l := w.letters(); len(l) != 1 || l[0].MessageID != "m2" || l[0].Attributes["tenant"] != "ann" {
		t.Errorf("the dead letters are %+v", l)
	}
}

func TestAHotKeyIsSplitIntoRowsThatFitARequest(t *testing.T) {
	w := newWorld(t)
	d := w.start(edit(usual(held), "n: INT64", "n: INT64, note: STRING"))
	const count, noteBytes, maxBytes = 130, 100_000, 4 << 20
	for id := range count {
		w.publish(edit(event(id, "hot"), "}", `,"note":"`+strings.Repeat("x", noteBytes)+`"}`))
	}
	w.await("full rows, before any time rule", func() bool { return d.status().Rows >= count*noteBytes/maxBytes })
	d.flush(count)
	w.wantOnce(count)
	for _, r := range w.rows() {
		if len(r.Items)*noteBytes > maxBytes {
			t.Errorf("a row has %d events, which is more than max_bytes", len(r.Items))
		}
	}
}

func TestAStuckPipelineHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	other := w.subscribe(&pubsubpb.Subscription{Name: "other"})
	w.stall()
	d := w.start(usual(quick) + pipeline("other", quick))
	w.publish(events(0, 10, 2)...)
	w.await("the stuck append", func() bool { return w.bq.Stats().Appends > 0 })
	w.publishTo("other", events(0, 20, 2)...)
	w.await("the other table", func() bool { return len(w.numbers("acme.data.other")) == 20 && other.Stats().Unacked == 0 })
	if s := d.status(); s.Held != 10 {
		t.Errorf("the stuck pipeline has %+v", s.Totals)
	}
}
