package plan

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestQueriesBillTheColumnsThatTheyRead(t *testing.T) {
	sample := sale(1, "abc", 0) + sale(2, "abc", time.Hour) + sale(2, "abc", time.Hour) + sale(3, "abc", 2*time.Hour)
	r := report(t, sample, Options{Layout: sales("rollups: {total: {sum: sales.n}}"), Windows: []string{"1h"}})
	const till, number = 2 + 3, 8 // days and times take 8 bytes too
	const row, leaf = till + number, 3 * number
	want := []Query{
		{"narrow", "the sum of n by till", 3 * (till + 2*number), []Bill{
			{"sales", row + leaf}, {"sales_unnested", row + leaf}, {"sales_flat", row + number + 2*leaf}, {"sales_daily", row + number + 3*leaf}}},
		{"wide", "every column", 3 * (till + 3*number), []Bill{
			{"sales", row + 2*number + 3*leaf}, {"sales_unnested", row + 3*leaf}, {"sales_flat", row + number + 3*leaf}, {"sales_daily", row + number + 3*leaf}}},
	}
	if !reflect.DeepEqual(r.Queries, want) {
		t.Errorf("got  %v\nwant %v", r.Queries, want)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), "sales_unnested 37.0 B 0.59 85.0 B 0.98") {
		t.Errorf("%v\n%s", err, &text)
	}
}
