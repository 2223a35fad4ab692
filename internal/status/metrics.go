package status

import (
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metric describes one metric, for checking dashboards, alert rules and the manual against.
// It is a counter if its name ends in _total, and otherwise a gauge.
type Metric struct {
	Name   string
	Help   string
	Labels []string

	collect func(Report, emitter)
}

type emitter func(value float64, labels ...string)

var metrics = []Metric{
	{"geotail_build_info", "Always 1; the label is the program's version.", []string{"release"},
		func(r Report, emit emitter) { emit(1, r.Release) }},
	{"geotail_state", "1 for the state that the daemon is in, 0 for the others.", []string{"state"},
		func(r Report, emit emitter) {
			for _, state := range states {
				emit(float64(oneIf(r.State == state)), string(state))
			}
		}},
	{"geotail_problems", "Problems that the checks of the set-up found, by level.", []string{"level"},
		func(r Report, emit emitter) {
			counts := map[Level]float64{}
			for _, problem := range r.Problems {
				counts[problem.Level]++
			}
			for _, level := range levels {
				emit(counts[level], string(level))
			}
		}},
	logMetric("store_bytes", "Size of the segments kept in state_dir.",
		func(l Log) int64 { return l.StoreBytes }),
	logMetric("store_budget_bytes", "Size of the store past which the slowest view takes a gap.",
		func(l Log) int64 { return l.BudgetBytes }),
	logMetric("cdc_raw_bytes", "Size of the segments in cdc_raw.",
		func(l Log) int64 { return l.CDCRawBytes }),
	logMetric("cdc_raw_limit_bytes", "The node's cdc_total_space; 0 if it is unknown.",
		func(l Log) int64 { return l.CDCRawLimitBytes }),
	logMetric("log_problem", "1 while there is a problem with following or freeing cdc_raw.",
		func(l Log) int64 { return oneIf(l.Problem != "") }),

	viewSeries("info", "Always 1; the labels describe the view.", []string{"kind", "source"},
		func(v ViewReport, emit emitter) { emit(1, v.Kind, v.Source) }),
	viewMetric("lag_seconds", "How long the oldest undelivered change has waited; 0 when caught up.",
		func(v ViewReport) float64 { return v.LagSeconds }),
	viewMetric("backlog_bytes", "Size of the log that the view has yet to deliver.",
		func(v ViewReport) int64 { return v.BacklogBytes }),
	viewMetric("gaps", "Stretches of the log that were missed and are not yet healed.",
		func(v ViewReport) int64 { return int64(len(v.Gaps)) }),
	viewMetric("failing", "1 while the view cannot deliver.",
		func(v ViewReport) int64 { return oneIf(v.Error != "") }),
	viewMetric("unregistered_entities", "Entities that have rows but are not in the registry.",
		func(v ViewReport) int64 { return v.Unregistered }),
	viewMetric("pending_resyncs", "Resyncs on the to-do list.",
		func(v ViewReport) int64 { return v.Pending }),
	viewSeries("notice", "1 for each notice that status shows.", []string{"notice"},
		func(v ViewReport, emit emitter) {
			for key := range v.Notices {
				emit(1, key)
			}
		}),
	viewMetric("changes_total", "Changes to the source read from the log.",
		func(v ViewReport) int64 { return v.Changes }),
	viewMetric("fast_rows_total", "Rows delivered with no read of the source.",
		func(v ViewReport) int64 { return v.FastRows }),
	viewMetric("resyncs_total", "Keys and ranges rebuilt from the source.",
		func(v ViewReport) int64 { return v.Resyncs }),
	viewMetric("source_reads_total", "Reads of the source table.",
		func(v ViewReport) int64 { return v.SourceReads }),
	viewMetric("retries_total", "Attempts repeated after a failure.",
		func(v ViewReport) int64 { return v.Retries }),
	viewMetric("receipts_total", "Receipts published for other daemons.",
		func(v ViewReport) int64 { return v.Receipts }),
	viewMetric("skipped_total", "Changes skipped on another daemon's receipt.",
		func(v ViewReport) int64 { return v.Skipped }),
	// The sum is there from the start, at zero, so that increase() sees the first dead letter too.
	viewMetric("dead_letters_total", "Rows set aside because the view cannot hold them.", ViewReport.deadLetterCount),
	viewSeries("dead_letters_by_cause_total", "Rows set aside, by cause.", []string{"cause"},
		func(v ViewReport, emit emitter) {
			for cause, count := range v.DeadLetters {
				emit(float64(count), cause)
			}
		}),

	viewMetric("bucket_seconds", "Width of the buckets that the plan gives all keys now; 0 for a view with no plan.",
		func(v ViewReport) float64 { return v.Plan.BucketSeconds }),
	viewMetric("widest_partition_bytes", "Estimated size of the largest partition that last grew; 0 unless this daemon does the planning.",
		func(v ViewReport) int64 { return v.Plan.WidestBytes }),
	viewMetric("planned_keys", "Keys that were split or have buckets of their own.",
		func(v ViewReport) int64 { return v.Plan.OwnKeys }),
	viewMetric("changing_keys", "Keys with a split or a change of plan under way.",
		func(v ViewReport) int64 { return v.Plan.ChangingKeys }),
	viewMetric("bad_copies_total", "Copies of split partitions that differed from the original, which readers kept to.",
		func(v ViewReport) int64 { return v.Plan.BadCopies }),
	sourceMetric("write_gini", "Gini coefficient of the recent changes over entities: 0 is even, 1 is one entity.",
		func(w *WritesReport) float64 { return w.Gini }),
	sourceMetric("hottest_entity_ratio", "Share of the recent changes that the busiest entity made.",
		func(w *WritesReport) float64 { return w.HottestShare }),
	sourceMetric("tombstone_ratio", "Share of the recent changes that deleted something or wrote a null.",
		func(w *WritesReport) float64 { return w.TombstoneShare }),
}

func sourceMetric(name, help string, value func(*WritesReport) float64) Metric {
	return Metric{"geotail_source_" + name, help, []string{"source"}, func(r Report, emit emitter) {
		for _, v := range r.Views {
			if v.Writes != nil {
				emit(value(v.Writes), v.Source)
			}
		}
	}}
}

func logMetric(name, help string, value func(Log) int64) Metric {
	return Metric{"geotail_" + name, help, nil, func(r Report, emit emitter) { emit(float64(value(r.Log))) }}
}

func viewMetric[N int64 | float64](name, help string, value func(ViewReport) N) Metric {
	return viewSeries(name, help, nil, func(v ViewReport, emit emitter) { emit(float64(value(v))) })
}

func viewSeries(name, help string, labels []string, collect func(ViewReport, emitter)) Metric {
	return Metric{"geotail_view_" + name, help, append([]string{"view"}, labels...), func(r Report, emit emitter) {
		for _, v := range r.Views {
			collect(v, func(value float64, labels ...string) { emit(value, append([]string{v.Name}, labels...)...) })
		}
	}}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// Metrics lists geotail's own metrics.
func Metrics() []Metric { return slices.Clone(metrics) }

// MetricsHandler serves the board's figures to Prometheus, with those of the Go runtime and the process.
func (b *Board) MetricsHandler() http.Handler {
	own := collector{board: b}
	for _, m := range metrics {
		own.descs = append(own.descs, prometheus.NewDesc(m.Name, m.Help, m.Labels, nil))
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(own, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	board *Board
	descs []*prometheus.Desc // in the order of metrics
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	report := c.board.Report()
	for i, m := range metrics {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(m.Name, "_total") {
			kind = prometheus.CounterValue
		}
		m.collect(report, func(value float64, labels ...string) {
			sample, err := prometheus.NewConstMetric(c.descs[i], kind, value, labels...)
			if err != nil {
				sample = prometheus.NewInvalidMetric(c.descs[i], err)
			}
			out <- sample
		})
	}
}
