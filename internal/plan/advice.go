package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Advice is a finding. Codes are stable, and texts are not.
type Advice struct {
	Code string `json:"code"`
	Text string `json:"text"`
}

const (
	littleSaving = 0.05
	smallTable   = 10e9
)

// recommend marks the freshest window that keeps nine tenths of the whole day's saving, if nesting pays at all.
func (r *Report) recommend() {
	const enough = 0.9
	whole := r.WholeDay()
	if whole.Saving() < littleSaving {
		return
	}
	best := whole
	for i := range r.Windows {
		if l := &r.Windows[i]; l.Saving() >= enough*whole.Saving() && l.MedianDelay < best.MedianDelay {
			best = l
		}
	}
	best.Recommended = true
}

// against reports whether any advice speaks against the config as it is.
func (r *Report) against() bool {
	codes := []string{"nothing_written", "nesting_loses", "saves_little", "window_saves_little", "subscription_cheaper"}
	return slices.ContainsFunc(r.Advice, func(a Advice) bool { return slices.Contains(codes, a.Code) })
}

func (r *Report) add(code, text string) { r.Advice = append(r.Advice, Advice{code, text}) }

// advise puts the verdict first.
func (r *Report) advise(o Options) {
	if r.Backlog.Written == 0 {
		r.add("nothing_written", "No event of the sample becomes a row, so there is nothing to compare. Correct the config, or write one with nestd init.")
		return
	}
	if r.adviseOnSaving() {
		r.adviseOnWindow(o)
	}
	r.adviseOnMoney(o)
	r.adviseOnSample(o)
}

func (r *Report) adviseOnSaving() (pays bool) {
	whole := r.WholeDay()
	perRow := fmt.Sprintf("%.1f events a row", float64(whole.Written)/float64(whole.Rows))
	const remedy = "Use a plain BigQuery subscription, unless the sample is thinner than the real traffic or another key is busier."
	switch saved := whole.Saving(); {
	case saved <= 0:
		r.add("nesting_loses", fmt.Sprintf("Do not nest this: even whole days give %s, and %s more bytes than a flat table. %s", perRow, percent(-saved), remedy))
	case saved < littleSaving:
		r.add("saves_little", fmt.Sprintf("Do not nest this for its size: even whole days give %s, and save only %s of the bytes. %s", perRow, percent(saved), remedy))
	default:
		r.add("nesting_saves", fmt.Sprintf("Whole days give %s, and save %s of the bytes.", perRow, percent(saved)))
		return true
	}
	return false
}

func (r *Report) adviseOnWindow(o Options) {
	own, whole := r.Configured(), r.WholeDay()
	if own.Saving() < whole.Saving()/2 {
		result := "saves only " + percent(own.Saving())
		if own.Saving() < 0 {
			result = "loses " + percent(-own.Saving())
		}
		r.add("window_saves_little", fmt.Sprintf("The configured window %s. Lengthen it, or run nestd compact daily to get the whole day's saving.", result))
	}
	best := r.line(func(l Line) bool { return l.Recommended })
	r.add("recommended_window", fmt.Sprintf("Recommended window: %s. It saves %s at a median delay of %s, and no fresher one tried keeps nine tenths of the whole day's saving.",
		best.Name, percent(best.Saving()), duration(best.MedianDelay)))
	if o.State == NoState {
		r.add("needs_disk", "With state: none, max_age is at most 50m. The longer windows need a bucket or a state directory.")
	}
}

func (r *Report) adviseOnMoney(o Options) {
	rate, at := o.EventsPerDay, "At %s a day"
	if rate == 0 {
		rate, at = r.Sample.BusiestDay, "If the sample's busiest day (%s) is all of a day's traffic"
	}
	if size := float64(r.Backlog.FlatBytes) / float64(r.Sample.Read) * float64(rate) * keepDays(o); size < smallTable {
		r.add("table_too_small", fmt.Sprintf(at+", %s make a flat table of %s. Under about 10 GB, the saving is too small to matter.",
			events(rate), days(keepDays(o)), bytesOf(int64(size))))
	}
	if r.Costs != nil {
		r.compareWithSubscription()
		r.adviseOnSetup()
	}
}

func (r *Report) compareWithSubscription() {
	own, flat := r.Configured().Cost, r.Costs.Subscription
	extra, perScan := own.Total-flat.Total, flat.FullScan-own.FullScan
	if extra < 0 {
		r.add("nestd_cheaper", fmt.Sprintf("As configured, nestd and its machine cost %s a month less than a BigQuery subscription, and each further full scan %s.",
			dollars(-extra), lessOrMore(perScan)))
		return
	}
	text := fmt.Sprintf("A plain BigQuery subscription costs %s a month less than nestd as configured, with its machine.", dollars(extra))
	if perScan >= 0.01 {
		text += fmt.Sprintf(" Nesting makes that up at %s full scans a month.", comma(1+int64(math.Ceil(extra/perScan))))
	}
	r.add("subscription_cheaper", text)
}

func lessOrMore(saved float64) string {
	if saved < 0 {
		return dollars(-saved) + " more"
	}
	return dollars(saved) + " less"
}

// adviseOnSetup names the cheapest setup that is exactly-once, if it beats both the config and the subscription.
func (r *Report) adviseOnSetup() {
	safe := slices.DeleteFunc(slices.Clone(r.Costs.Setups), func(s Setup) bool { return s.State == NoState })
	best := slices.MinFunc(safe, func(a, b Setup) int { return cmp.Compare(a.Total, b.Total) })
	if flat := r.Costs.Subscription.Total; best.Total < min(r.Configured().Cost.Total, flat) {
		r.add("cheaper_setup", fmt.Sprintf("With %s, the bill is %s a month: %.2f times the subscription's.", best.describe(), dollars(best.Total), best.Total/flat))
	}
}

func (r *Report) adviseOnSample(o Options) {
	if o.Layout.Time.From[0].Meta != "" {
		r.add("no_event_time", "The config takes the time from each message, and files have none, so all events arrive at one instant here. "+
			"Only the whole-day rows and bytes mean anything, and only if the sample is one day's.")
	} else if span := r.Sample.Last.Sub(r.Sample.First); span < 8*time.Hour {
		r.add("short_sample", "The sample's events span only "+duration(int64(span/time.Second))+", so longer windows may save more than shown. Sample whole days.")
	}
	if n := r.Backlog.Dead; n > 0 {
		r.add("dead_letters", fmt.Sprintf("Dead letters would take %s of %s.", comma(n), events(r.Sample.Read)))
	}
	if n := r.Sample.OutOfRange; n > 0 {
		r.add("days_out_of_range", "The sample has "+events(n)+" more than ten years old, over a year ahead or past partition.expire. "+
			"Those count as rows here, but nestd run would make dead letters of them; nestd backfill loads old days that have not expired.")
	}
	peak := float64(r.Configured().PeakStateBytes)
	if o.EventsPerDay > 0 {
		peak *= float64(o.EventsPerDay) / float64(r.Sample.BusiestDay)
		r.add("state_size", fmt.Sprintf("At %s a day, the configured window holds about %s of state at its peak.", events(o.EventsPerDay), bytesOf(int64(peak))))
	}
	const crowded = 0.7 // of the budget, where the store starts to close windows
	if budget := o.Layout.Pipeline.Budget; budget > 0 && peak > crowded*float64(budget) {
		r.add("over_budget", fmt.Sprintf("The budget of %s is too small for the configured window's %s of state, so windows would close sooner than shown.",
			bytesOf(budget), bytesOf(int64(peak))))
	}
}
