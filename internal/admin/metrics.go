package admin

import (
	"maps"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/proto"
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector takes one status for each scrape, so that the counts in it balance.
type collector struct{ server *Server }

// Describe names nothing, since pipelines come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, m := c.server.status(), series{out: out}
	m.with("version", c.server.version).gauge("nestd_build_info", 1, "Always 1; its label is the version.")
	m.gauge("nestd_config_reload_ok", oneIf(s.Reload.Refusal == ""), "0 while the config file's last change is refused.")
	m.gauge("nestd_writer", oneIf(len(s.Pipelines) > 0), "1 while this instance writes its state; 0 while it starts or stands by.")
	m.gauge("nestd_bucket_problem", oneIf(s.Bucket != nil && !s.Bucket.Since.IsZero()), "1 while the state's bucket keeps failing, or a standby cannot take over.")
	for _, p := range s.Pipelines {
		m.with("pipeline", p.Config.Name).pipeline(p)
	}
}

func (m series) pipeline(p ingest.Status) {
	m.counter("nestd_events_received_total", p.Received, "Events taken from the subscription: the sum of written, duplicate, skipped, dead and held.")
	m.counter("nestd_events_written_total", p.Written, "Events confirmed in the table.")
	m.counter("nestd_events_duplicate_total", p.Duplicates, "Events dropped as repeats.")
	m.counter("nestd_events_skipped_total", p.Skipped, "Events left out by the config's skip.")
	m.counter("nestd_events_dead_total", p.Dead, "Events confirmed in the dead-letter table.")
	m.gauge("nestd_events_held", float64(p.Held), "Events and dead letters not yet confirmed in BigQuery.")

	m.gauge("nestd_open_windows", float64(p.OpenWindows), "Windows that are collecting events.")
	m.gauge("nestd_overdue_seconds", p.Overdue.Seconds(), "How long ago the oldest unwritten window fell due.")
	m.gauge("nestd_subscription_lag_seconds", p.Lag.Seconds(), "Age of the messages being read.")
	m.gauge("nestd_state_bytes", float64(p.Bytes), "Space that counts against the budget.")
	m.gauge("nestd_state_budget_bytes", float64(p.Budget), "Space that the state may take.")
	m.gauge("nestd_pull_paused", oneIf(p.Paused), "1 while there is no room for more messages.")
	m.gauge("nestd_problems", float64(len(p.Problems)), "Activities that keep failing.")

	m.counter("nestd_rows_written_total", p.Rows, "Rows confirmed in the table.")
	m.counter("nestd_flat_bytes_total", p.Size.Flat, "Logical bytes that the written events would take in a flat table.")
	m.counter("nestd_nested_bytes_total", p.Size.Nested, "Logical bytes of the written rows.")
	m.counter("nestd_batches_resent_total", p.Resent, "Batches sent again on a new stream, which may repeat events in the table.")
	m.appendDurations(p.Counts)
	for _, kind := range fault.Kinds {
		m.with("kind", string(kind)).counter("nestd_append_errors_total", p.AppendErrors[kind], "Appends that failed.")
	}
	for _, cause := range proto.Causes {
		m.with("reason", string(cause)).counter("nestd_dead_letters_total", p.Letters[cause], "Dead letters made.")
	}
	for path, count := range unmapped(p) {
		m.with("path", path).counter("nestd_unmapped_fields_total", count, "Values that no column took, and that went to _extra.")
	}
}

// unmapped makes the producers' field names fit to be labels: one that is not UTF-8 would fail the whole scrape.
func unmapped(p ingest.Status) map[string]int64 {
	counts := map[string]int64{}
	for path, count := range p.Unmapped {
		counts[strings.ToValidUTF8(path, "\uFFFD")] += count
	}
	return counts
}

// series sends metrics that have the same labels.
type series struct {
	out    chan<- prometheus.Metric
	labels map[string]string
}

func (m series) with(name, value string) series {
	labels := map[string]string{name: value}
	maps.Copy(labels, m.labels)
	return series{m.out, labels}
}

func (m series) counter(name string, value int64, help string) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, m.labels), prometheus.CounterValue, float64(value))
}

func (m series) gauge(name string, value float64, help string) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, m.labels), prometheus.GaugeValue, value)
}

func (m series) appendDurations(c ingest.Counts) {
	buckets, count := map[float64]uint64{}, uint64(0)
	for i, bound := range ingest.AppendBounds {
		count += c.Appends[i]
		buckets[bound.Seconds()] = count
	}
	count += c.Appends[len(ingest.AppendBounds)]
	desc := prometheus.NewDesc("nestd_append_duration_seconds", "How long appends took, failed ones too.", nil, m.labels)
	m.out <- prometheus.MustNewConstHistogram(desc, count, c.AppendTime.Seconds(), buckets)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
