package plan

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"nestd/internal/config"
)

const (
	gib = 1 << 30
	tib = 1 << 40

	daysPerMonth    = 30
	oneDay          = 24 * time.Hour
	secondsPerDay   = 24 * 60 * 60
	secondsPerMonth = daysPerMonth * secondsPerDay

	// List prices in US dollars, as of pricesDate.
	pricesDate         = "late 2026"
	pubSubPerTiB       = 40 // to publish, and again to deliver
	subscriptionPerTiB = 50 // a BigQuery subscription, in place of delivery and writes
	retainedPerGiB     = 0.27
	writePerGiB        = 0.025
	activePerGiB       = 0.02
	longTermPerGiB     = 0.01
	queryPerTiB        = 6.25
	bucketPerGiB       = 0.02
	bucketPerWrite     = 0.005 / 1000
	bucketPerRead      = 0.0004 / 1000
	regionalDiskPerGiB = 0.20
	workerPerCPUSecond = 0.000011244
	workerPerGiBSecond = 0.000001235

	freePubSub, freeWrites, freeStorage = 10 * gib, 2 * tib, 10 * gib
	activeDays                          = 90
)

// Costs are what each line's Cost is to be compared with, and what all of them rest on.
type Costs struct {
	EventsPerDay int64    `json:"events_per_day"`
	KeepDays     float64  `json:"keep_days"`
	PricesDate   string   `json:"prices_date"`
	Subscription Cost     `json:"bigquery_subscription"`
	Setups       []Setup  `json:"setups"`
	Assumptions  []string `json:"assumptions"`
}

// Cost is US dollars a month, with one scan of the whole table.
type Cost struct {
	TableBytes int64   `json:"table_bytes"`
	PubSub     float64 `json:"pubsub"`
	Retention  float64 `json:"retention"`
	State      float64 `json:"state"`
	Machine    float64 `json:"machine"`
	Writes     float64 `json:"writes"`
	Storage    float64 `json:"storage"`
	Compaction float64 `json:"compaction"`
	FullScan   float64 `json:"full_scan"`
	Total      float64 `json:"total"`
}

func keepDays(o Options) float64 {
	return float64(cmp.Or(o.Keep, o.Layout.Pipeline.Partition.Expire, 365*oneDay)) / float64(oneDay)
}

// pricer prices a sample at some traffic.
type pricer struct {
	report       *Report
	eventsPerDay float64
	keepDays     float64
}

// daily scales bytes of the whole sample to a day's traffic.
func (p pricer) daily(sampleBytes int64) float64 {
	return float64(sampleBytes) * p.eventsPerDay / float64(p.report.Sample.Read)
}

func (r *Report) price(o Options) {
	p := pricer{r, float64(o.EventsPerDay), keepDays(o)}
	monthly := p.daily(r.Sample.JSONBytes) * daysPerMonth
	flat := Cost{PubSub: max(monthly-freePubSub, 0)/tib*pubSubPerTiB + monthly/tib*subscriptionPerTiB}
	flat.finish(p.daily(r.Backlog.FlatBytes), p.keepDays)
	r.Costs = &Costs{EventsPerDay: o.EventsPerDay, KeepDays: p.keepDays, PricesDate: pricesDate, Subscription: flat, Assumptions: p.assumptions()}
	for i := range r.Windows {
		l, state := &r.Windows[i], o.State
		if state == NoState && l.needsState() {
			state = Bucket
		}
		l.Cost = new(p.cost(l, state, r.Sample.JSONBytes))
	}
	r.Costs.Setups = p.setups(o.State)
}

func (l *Line) needsState() bool { return l.window.MaxAge > config.MaxStatelessAge }

// cost prices one window setting, with messages that take messageBytes for the whole sample.
func (p pricer) cost(l *Line, state State, messageBytes int64) Cost {
	messages, stored := p.daily(messageBytes), p.daily(l.NestedBytes)
	c := Cost{
		PubSub: max(2*messages*daysPerMonth-freePubSub, 0) / tib * pubSubPerTiB,
		Writes: max(stored*daysPerMonth-freeWrites, 0) / gib * writePerGiB,
	}
	held := float64(l.PeakStateBytes) * p.eventsPerDay / float64(p.report.Sample.BusiestDay)
	deployment{state, l.window, p.eventsPerDay, messages, stored, held}.addTo(&c)
	if whole := p.report.WholeDay(); l.Rows > whole.Rows {
		// A MERGE is billed for the day that it reads, and again for the day that it changes.
		c.Compaction, stored = 2*stored*daysPerMonth/tib*queryPerTiB, p.daily(whole.NestedBytes)
	}
	c.finish(stored, p.keepDays)
	return c
}

// finish adds what follows from the table's size.
func (c *Cost) finish(dailyBytes, keepDays float64) {
	active, longTerm := dailyBytes*min(keepDays, activeDays), dailyBytes*max(keepDays-activeDays, 0)
	c.TableBytes = int64(min(active+longTerm, math.MaxInt64/2))
	c.Storage = (max(active-freeStorage, 0)*activePerGiB + max(longTerm-max(freeStorage-active, 0), 0)*longTermPerGiB) / gib
	c.FullScan = (active + longTerm) / tib * queryPerTiB
	c.Total = c.PubSub + c.Retention + c.State + c.Machine + c.Writes + c.Storage + c.Compaction + c.FullScan
}

func (p pricer) assumptions() []string {
	s := p.report.Sample
	return []string{
		fmt.Sprintf("The sample (%s on its busiest day) is scaled to %s events a day with the same events for each key and day: more keys, not busier ones. "+
			"A sample thinned within its keys understates the saving.", events(s.BusiestDay), comma(int64(p.eventsPerDay))),
		fmt.Sprintf("An event is %s bytes of JSON on average, or %s in zstd batches of %d in the sample's order. A BigQuery subscription cannot unpack a batch. "+
			"Messages have no attributes, and requests at least 1 KB.", comma(s.JSONBytes/s.Read), comma(s.CompressedBytes/s.Read), batchEvents),
		fmt.Sprintf("The table holds %s (--keep), billed by logical bytes, and is scanned whole once a month.", days(p.keepDays)),
		"The machine is a Cloud Run worker pool, or as dear. State is a bucket's writes and bytes, or a regional disk; " +
			fmt.Sprintf("a disk also needs acked messages retained for %s in case it is lost.", days(retainedDays(p.report.WholeDay().window))),
		"A window that gives more rows than the whole day is compacted daily, and then stores what the whole day does.",
		"The free tiers of Pub/Sub (10 GiB), the Write API (2 TiB) and storage (10 GiB) are unused by anything else; that of queries is spent.",
		"Prices are Google's US list prices of " + pricesDate + ".",
	}
}
