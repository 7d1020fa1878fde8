package dbt

import (
	"strings"
	"testing"

	"nestd/internal/config"
	"nestd/proto"
)

func TestSources(t *testing.T) {
	cfg, err := config.Parse("test.yaml", []byte(`project: p
state: dir
pipelines:
  sales:
    subscription: sales
    table: shop.sales
    time: at
    arrays: {lines: {fields: {n: {type: INT64, from: quantity}, note: {type: STRING, description: "a {{ b }} {{% c"}}}}
    rollups: {units: {sum: lines.n}}
    window: {max_age: 2h}
  stock: {subscription: stock, table: shop.stock, time: at, latest: {n: INT64}}
  copy: {subscription: copy, table: other-project.shop.sales, time: at, latest: {n: INT64}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	var layouts []*proto.Layout
	for _, p := range cfg.Pipelines {
		l, err := proto.NewLayout(p, proto.Numbering{})
		if err != nil {
			t.Fatal(err)
		}
		layouts = append(layouts, l)
	}
	var out strings.Builder
	if err := WriteSources(&out, layouts); err != nil {
		t.Fatal(err)
	}
	rest := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"version: 2 sources: - name: shop database: p schema: shop tables: - name: sales description:",
		"config: loaded_at_field: _written freshness: warn_after: {count: 180, period: minute} error_after: {count: 360, period: minute} " +
			"filter: '`day` >= DATE_SUB(CURRENT_DATE(), INTERVAL 2 DAY)'",
		"- name: lines.n data_type: INT64 description: The field quantity.",
		"- name: lines.note data_type: STRING description: a {{ '{{' }} b }} {{ '{{%' }} c",
		"- name: units data_type: INT64 description: 'Rollup: sum of lines.n.'",
		"- name: sales_flat description: Each event", "- name: sales_unnested", "- name: sales_daily", "- name: sales_dead", "- name: stock ",
		"- name: other_project_shop database: other-project schema: shop",
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("no %s, in this order, in\n%s", want, &out)
		}
		rest = after
	}
}
