package plan

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/internal/browser"
	"nestd/proto/spec"
)

func TestAdvice(t *testing.T) {
	for _, c := range []struct {
		sample, config string
		perDay         int64
		want           []string
	}{
		{busy(1440), "", 0, []string{"nesting_loses", "table_too_small"}},
		{busy(1440), "", 1e8, []string{"nesting_loses", "subscription_cheaper", "state_size"}},
		{busy(1020), "", 0, []string{"saves_little", "table_too_small"}},
		{busy(10), "", 1e9, []string{"nesting_saves", "recommended_window", "nestd_cheaper", "cheaper_setup", "state_size"}},
		{busy(10), "", 1e8, []string{"nesting_saves", "recommended_window", "subscription_cheaper", "cheaper_setup", "state_size"}},
		{busy(10), "budget: 1GiB", 1e9, []string{"nesting_saves", "recommended_window", "nestd_cheaper", "cheaper_setup", "state_size", "over_budget"}},
		{busy(10), "window: {max_age: 5m}", 0, []string{"nesting_saves", "window_saves_little", "recommended_window", "table_too_small"}},
		{sale(1, "a", 0) + "oops", "", 0, []string{"nesting_loses", "table_too_small", "short_sample", "dead_letters"}},
		{"{}", "", 1e8, []string{"nothing_written"}},
	} {
		r := report(t, c.sample, Options{Layout: sales(c.config), State: Bucket, EventsPerDay: c.perDay, Windows: []string{"26h"}})
		if !slices.Equal(r.codes(), c.want) {
			t.Errorf("got %v, want %v", r.Advice, c.want)
		}
		if r.WriteText(io.Discard) != nil || r.WriteHTML(io.Discard) != nil || !json.Valid(must(json.Marshal(r))) {
			t.Errorf("cannot print %v", c.want)
		}
	}
}

func TestPrices(t *testing.T) {
	// A day is 1 TiB of messages or 256 GiB compressed, and 400 GiB flat, 200 nested by day and 300 by half hour.
	r := &Report{Sample: Sample{Read: 1, BusiestDay: 1, JSONBytes: 1024, CompressedBytes: 256}, Backlog: Outcome{FlatBytes: 400}, Windows: []Line{
		{WholeDay: true, Configured: true, Outcome: Outcome{Rows: 1, NestedBytes: 200, PeakStateBytes: 300}, window: spec.Window{MaxAge: 26 * time.Hour, Grace: time.Hour}},
		{Outcome: Outcome{Rows: 2, NestedBytes: 300, PeakStateBytes: 6}, window: spec.Window{MaxAge: 30 * time.Minute, Grace: time.Hour}},
	}}
	r.price(Options{Layout: sales("partition: {expire: 100d}"), State: Directory, EventsPerDay: 1 << 30})
	cents := func(c Cost) string {
		return fmt.Sprintf("%.2f", []float64{c.PubSub, c.Retention, c.State, c.Machine, c.Writes, c.Storage, c.Compaction, c.FullScan, c.Total})
	}
	for want, got := range map[string]Cost{
		"[2699.61 0.00 0.00 0.00 0.00 759.80 0.00 244.14 3703.55]":        r.Costs.Subscription,
		"[2399.61 1935.36 200.00 32.35 98.80 379.80 0.00 122.07 5167.99]": *r.Windows[0].Cost,
		"[599.61 0.00 48.66 32.35 98.80 379.80 0.00 122.07 1281.28]":      r.Costs.Setups[1].Cost, // a bucket, compressed
		"[2399.61 0.00 0.00 568.75 173.80 379.80 109.86 122.07 3753.89]":  r.Costs.Setups[4].Cost, // no state: 16 instances
	} {
		if cents(got) != want {
			t.Errorf("got %s, want %s", cents(got), want)
		}
	}
}

func TestTheFreshestWindowThatKeepsTheSavingIsRecommended(t *testing.T) {
	r := report(t, busy(10), Options{Layout: sales("window: {max_age: 5m}"), Windows: []string{"12h", "30m"}, Keep: 10_000 * oneDay})
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	if !r.named("12h").Recommended || !r.against() || !strings.Contains(text.String(), "10,000 days") {
		t.Errorf("got %s", &text)
	}
}

func TestPageShowsEveryFigureAtAnyWidth(t *testing.T) {
	r := report(t, busy(10)+"oops", Options{Layout: sales("window: {max_age: 5m}"), State: Bucket, EventsPerDay: 1e9})
	r.DeadLetters[0].First = "<script>document.title = 'ran'</script>.jsonl:1"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := r.WriteHTML(w); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	page := browser.Open(t, server.URL)
	page.CheckLooks()
	for _, want := range []string{dollars(r.Configured().Cost.Total), dollars(r.Costs.Subscription.Total), "recommended", r.DeadLetters[0].First} {
		if !strings.Contains(page.Text("main"), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	// The chart and the table give the losing window the same sign, and the verdict is not green.
	loss := percent(r.Configured().Saving())
	if !strings.HasPrefix(loss, "-") || !strings.Contains(page.Text(".bars"), loss) || !strings.Contains(page.Text("tr.own"), loss) || page.Text(".verdict.against") == "" {
		t.Errorf("a loss of %s is not shown as one:\n%s", loss, page.Text("main"))
	}
}
