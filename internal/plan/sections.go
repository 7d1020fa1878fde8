package plan

import (
	"fmt"
	"strings"
	"time"
)

// section is a part of the report, in a form that both the text and the page print.
type section struct {
	Title string
	// Head names the table's columns. The first has labels and the second the main figure. It is nil without a table.
	Head  []string
	Rows  []row
	Notes []string // paragraphs
	Items []string // a list
}

type row struct {
	Cells      []string
	Configured bool
	Note       string
}

// sections gives the report's body, in order.
func (r *Report) sections() (all []section) {
	if r.Backlog.Written > 0 {
		all = append(all, r.windowSection(), r.querySection())
	}
	if len(r.DeadLetters) > 0 {
		all = append(all, r.deadLetterSection())
	}
	if len(r.Remarks) > 0 {
		all = append(all, section{Title: "Check the config", Items: r.Remarks})
	}
	if r.Costs != nil {
		all = append(all, r.costSection(), r.setupSection())
	}
	return all
}

func (r *Report) summary() string {
	b, s := r.Backlog, r.Sample
	text := fmt.Sprintf("%s read = %s written + %s duplicates + %s skipped + %s dead", comma(s.Read), comma(b.Written), comma(b.Duplicates), comma(b.Skipped), comma(b.Dead))
	if s.Days > 0 {
		const minutes = time.DateOnly + " 15:04"
		text += ", from " + s.First.Format(minutes) + " to " + s.Last.Format(minutes) + " UTC"
	}
	return text
}

func (l *Line) note() string {
	var notes []string
	if l.Configured {
		notes = append(notes, "configured")
	}
	if l.Recommended {
		notes = append(notes, "recommended")
	}
	return strings.Join(notes, ", ")
}

func (r *Report) windowSection() section {
	s := section{
		Title: "Windows",
		Head:  []string{"window", "bytes saved", "logical bytes", "rows saved", "rows", "median delay", "worst delay", "peak state", "largest row"},
		Rows:  []row{{Cells: []string{"flat table", "", comma(r.Backlog.FlatBytes), "", comma(r.Backlog.Written), "", "", "", ""}}},
	}
	shortest, longest := r.Windows[0].Tick, r.Windows[0].Tick
	for _, l := range r.Windows {
		s.Rows = append(s.Rows, row{[]string{
			l.Name, percent(l.Saving()), comma(l.NestedBytes), percent(saving(l.Rows, l.Written)), comma(l.Rows),
			duration(l.MedianDelay), duration(l.WorstDelay), bytesOf(l.PeakStateBytes), bytesOf(l.LargestRowBytes),
		}, l.Configured, l.note()})
		shortest, longest = min(shortest, l.Tick), max(longest, l.Tick)
	}
	files := fmt.Sprintf("nestd dev and nestd backfill take files as one backlog, which only size cuts: %s rows and %s bytes",
		comma(r.Backlog.Rows), comma(r.Backlog.NestedBytes))
	if r.WholeDay().EqualsBacklog {
		files += ", as on the whole-day line."
	} else {
		files += ". The whole-day line differs, since it takes the events in order of time."
	}
	ticks := duration(longest)
	if shortest < longest {
		ticks = duration(shortest) + " to " + ticks
	}
	s.Notes = []string{files, "Delay runs from an event's time to its row's close, in virtual time that moves in ticks of " + ticks + "."}
	return s
}

func (r *Report) deadLetterSection() section {
	s := section{Title: "Dead letters"}
	for _, d := range r.DeadLetters {
		item := events(d.Events) + ": " + d.Reason
		if d.First != "" {
			item += " (first at " + d.First + ")"
		}
		s.Items = append(s.Items, item)
	}
	return s
}

// costTable starts a table of costs with the subscription's.
func (r *Report) costTable(title, label string) section {
	return section{
		Title: title,
		Head:  []string{label, "total", "Pub/Sub", "retention", "state", "machine", "writes", "storage", "compaction", "full scan", "table"},
		Rows:  []row{{Cells: r.Costs.Subscription.cells("BigQuery subscription")}},
	}
}

func (c *Cost) cells(name string) []string {
	cells := []string{name}
	for _, amount := range []float64{c.Total, c.PubSub, c.Retention, c.State, c.Machine, c.Writes, c.Storage, c.Compaction, c.FullScan} {
		cells = append(cells, dollars(amount))
	}
	return append(cells, bytesOf(c.TableBytes))
}

func (r *Report) costSection() section {
	s := r.costTable("Dollars a month at "+events(r.Costs.EventsPerDay)+" a day, by window", "window")
	for _, l := range r.Windows {
		s.Rows = append(s.Rows, row{l.Cost.cells(l.Name), l.Configured, l.note()})
	}
	return s
}

func (r *Report) setupSection() section {
	s := r.costTable("Dollars a month, by state and messages", "setup")
	for _, setup := range r.Costs.Setups {
		name, note := string(setup.State), ""
		if setup.Compressed {
			name += ", compressed"
		}
		if setup.Configured {
			note = "configured"
		} else if setup.Window != r.Configured().Name {
			note = "window " + setup.Window
		}
		s.Rows = append(s.Rows, row{setup.cells(name), setup.Configured, note})
	}
	s.Items = r.Costs.Assumptions
	return s
}
