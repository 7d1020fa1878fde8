package plan

import (
	_ "embed"
	"html/template"
	"io"
	"math"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Parse(pageText))

type page struct {
	*Report
	Summary  string
	Against  bool
	Figures  []figure
	Bars     []bar
	Sections []section
}

type figure struct {
	Value, Label string
	Bad          bool
}

// bar is a window's saving in the chart. Left and Width are percent of the chart.
type bar struct {
	Name, Delay, Saved, Note string
	Zero, Left, Width        float64
	Loses                    bool
}

// WriteHTML writes the report as one page that needs no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	own := r.Configured()
	p := page{Report: r, Summary: r.summary(), Against: r.against(), Bars: newBars(r.Windows), Sections: r.sections()}
	p.Figures = []figure{
		{percent(own.Saving()), "of logical bytes saved", own.Saving() < 0}, {percent(saving(own.Rows, own.Written)), "of rows saved", false},
		{duration(own.MedianDelay), "median delay", false}, {duration(own.WorstDelay), "worst delay", false},
	}
	if r.Costs != nil {
		flat := r.Costs.Subscription.Total
		p.Figures = append(p.Figures,
			figure{dollars(own.Cost.Total), "a month", own.Cost.Total > flat}, figure{dollars(flat), "for a BigQuery subscription", false})
	}
	return pageTemplate.Execute(w, p)
}

// newBars draws savings to the right of zero, and losses to the left.
func newBars(lines []Line) (bars []bar) {
	low, high := 0.0, littleSaving
	for _, l := range lines {
		low, high = min(low, l.Saving()), max(high, l.Saving())
	}
	position := func(saved float64) float64 { return math.Round(1000*(saved-low)/(high-low)) / 10 }
	for _, l := range lines {
		from, to := position(min(l.Saving(), 0)), position(max(l.Saving(), 0))
		bars = append(bars, bar{l.Name, duration(l.MedianDelay), percent(l.Saving()), l.note(), position(0), from, to - from, l.Saving() < 0})
	}
	return bars
}
