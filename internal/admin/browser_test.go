package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nestd/ingest"
	"nestd/internal/browser"
	"nestd/internal/daemon"
	"nestd/proto"
	"nestd/window"
)

// changing serves the status that its pointer holds at the time.
func changing(t *testing.T, first daemon.Status) (*Server, *atomic.Pointer[daemon.Status]) {
	s, status := serve(t), &atomic.Pointer[daemon.Status]{}
	status.Store(&first)
	s.Watch(func() daemon.Status { return *status.Load() })
	return s, status
}

func TestBrowserPutsTroubleFirst(t *testing.T) {
	status := taxiStatus(t)
	healthy := status.Pipelines[0]
	status.Pipelines = nil
	for i := range 12 {
		p, config := healthy, *healthy.Config
		config.Name, p.Config, p.Budget = fmt.Sprint("fleet_", i), &config, 1<<60
		if i == 9 {
			p.Totals, p.Letters = window.Totals{Received: 10, Dead: 10}, map[proto.Cause]int64{proto.BadValue: 10}
			p.Reasons = map[ingest.Reason]int64{{Cause: proto.BadValue, Text: "field fare (FLOAT64): expected a number"}: 10}
			p.Unmapped = map[string]int64{"surge_fee": 3}
		}
		status.Pipelines = append(status.Pipelines, p)
	}
	page := browser.Open(t, showing(t, status).URL())
	page.CheckLooks()
	expectIn(t, page.Eval("document.title"), "1 to look at")
	expectIn(t, page.Text("#overview tbody tr"), "fleet_9", "100% of events are dead letters")
	expectIn(t, page.Text("section[id^=pipeline]"), "fleet_9", "field fare", "nestd dead list --pipeline fleet_9", "surge_fee", "nestd check")
	if page.Text("header .running") != "" || strings.Contains(page.Text("main"), "EiB") {
		t.Errorf("the page is green, or shows a budget that is none:\n%s", page.Text("main"))
	}
}

func TestBrowserKeepsTextAsText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='ran'">`
	first := taxiStatus(t)
	s, status := changing(t, first)
	page := browser.Open(t, s.URL())

	later := first
	later.Pipelines, later.Reload.Refusal = slices.Clone(first.Pipelines), markup
	p := &later.Pipelines[0]
	p.Received, p.Held = p.Received+1000, p.Held+1000
	p.Unmapped, p.Problems = map[string]int64{markup: 1}, []ingest.Problem{{Activity: "writing rows", Message: markup, Since: time.Now()}}
	status.Store(&later)
	page.Await("main", "2,500")
	expectIn(t, page.Eval("document.title"), "nestd: waiting")
	if text := page.Text("main"); page.Eval("document.images.length") != "0" || strings.Count(text, markup) != 3 {
		t.Errorf("markup in a field name or a message did not stay text:\n%s", text)
	}
	page.CheckLooks()
}

func TestBrowserFollowsTheDaemonWhileTextIsSelected(t *testing.T) {
	first := taxiStatus(t)
	s, status := changing(t, first)
	var gone atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			t.Errorf("the page asked for %s", r.URL)
		}
		if gone.Load() {
			http.Error(w, "no upstream", http.StatusBadGateway)
			return
		}
		s.http.Handler.ServeHTTP(w, r)
		expectIn(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}))
	t.Cleanup(proxy.Close)
	page := browser.Open(t, proxy.URL)
	page.Eval(`getSelection().selectAllChildren(document.querySelector("h2"))`)

	stopping := first
	stopping.Stopping = true
	status.Store(&stopping)
	page.Await("#state", "stopping")
	gone.Store(true)
	page.Await("#state", "not answering")
	expectIn(t, page.Eval("document.title + getSelection()"), "nestd: not answeringtaxi")
	page.CheckLooks()
	page.Eval(`(document.body.style.height = "5000px", scrollTo(0, 200))`)
	if top := page.Eval(`document.getElementById("header").getBoundingClientRect().top`); top != "0" {
		t.Errorf("the warning scrolled to %s", top)
	}
	gone.Store(false)
	page.Await("#state", "stopping")
}
