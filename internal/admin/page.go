package admin

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/daemon"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string

	// securityPolicy allows the page's own style and script, and its request for a fresh copy of itself.
	securityPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", policyHash(pageCSS), policyHash(pageJS))

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"style":     func() template.CSS { return template.CSS(pageCSS) }, //nolint:gosec // it is embedded
			"script":    func() template.JS { return template.JS(pageJS) },    //nolint:gosec // it is embedded
			"count":     humanize.Comma,
			"bytes":     func(n int64) string { return humanize.IBytes(uint64(n)) },
			"about":     about,
			"clock":     func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") },
			"saved":     func(after, before int64) string { return fmt.Sprintf("%.1f%%", 100-share(after, before)) },
			"budgetUse": budgetUse,
		}).Parse(pageHTML))
	})
)

func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

type pageView struct {
	daemon.Status
	Now      time.Time
	Version  string
	State    state
	Cards    []card // the most troubled first
	Troubled int    // cards with a concern
}

// Redact hides the values of the config's variables, which may be secrets.
func (v pageView) Redact(text string) string {
	for _, p := range v.Pipelines {
		text = p.Config.Redact(text)
	}
	if len(v.Pipelines) == 0 && v.Config != nil {
		for _, p := range v.Config.Pipelines {
			text = p.Redact(text)
		}
	}
	return text
}

// card is a pipeline's part of the page.
type card struct {
	ingest.Status
	Parts                                            []part // of what was received
	Unaccounted                                      int64
	Chart                                            chart
	Concerns                                         []concern
	Severity                                         severity
	DeadLetterReasons, UnmappedFields, FailedAppends tally
	Settings                                         []setting
}

type part struct {
	Name        string
	Count       int64
	Left, Width float64 // in percent
}

// tally is the largest counts of something that has gone wrong.
type tally struct {
	Counts []namedCount
	More   int
}

type namedCount struct {
	Name  string
	Count int64
}

func (s *Server) page(w http.ResponseWriter, _ *http.Request) {
	view := pageView{Status: s.status(), Now: time.Now(), Version: s.version}
	view.State, _ = assess(view.Status)
	for _, p := range view.Pipelines {
		view.Cards = append(view.Cards, newCard(p, s.history.of(p.Config.Name)))
		if len(view.Cards[len(view.Cards)-1].Concerns) > 0 {
			view.Troubled++
		}
	}
	slices.SortStableFunc(view.Cards, func(a, b card) int { return cmp.Compare(b.Severity, a.Severity) })
	var page bytes.Buffer
	if err := pageTemplate().Execute(&page, view); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // the client has left
}

func newCard(p ingest.Status, samples []sample) card {
	c := card{Status: p, Unaccounted: unaccounted(p), Chart: newChart(samples), Settings: settingsOf(p.Config)}
	var counted int64
	for _, n := range []namedCount{{"written", p.Written}, {"duplicate", p.Duplicates}, {"skipped", p.Skipped}, {"dead", p.Dead}, {"held", p.Held}} {
		c.Parts = append(c.Parts, part{n.Name, n.Count, share(counted, p.Received), share(n.Count, p.Received)})
		counted += n.Count
	}
	c.DeadLetterReasons, c.UnmappedFields, c.FailedAppends = newTally(deadLetters(p)), newTally(unmapped(p)), newTally(p.AppendErrors)
	c.Concerns = concernsOf(p, samples)
	if len(c.Concerns) > 0 {
		c.Severity = c.Concerns[0].Severity
	}
	return c
}

func newTally[Name ~string](counts map[Name]int64) tally {
	const shown = 6
	var all []namedCount
	for name, count := range counts {
		all = append(all, namedCount{string(name), count})
	}
	slices.SortFunc(all, func(a, b namedCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return tally{all[:min(len(all), shown)], max(len(all)-shown, 0)}
}

// share is in percent.
func share(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// about rounds a duration to what is worth reading.
func about(d time.Duration) string {
	if d >= 10*time.Minute {
		return config.FormatDuration(d.Round(time.Minute))
	}
	return config.FormatDuration(d.Round(time.Second))
}
