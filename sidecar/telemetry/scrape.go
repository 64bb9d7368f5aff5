package telemetry

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Scrape takes the figures that are read when Prometheus asks for them.
type Scrape struct{ into chan<- prometheus.Metric }

// Gauge adds a value. labels are names and values, in turn.
func (s Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter is [Scrape.Gauge] for a count that only rises.
func (s Scrape) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, value, labels)
}

// Flag adds 1 or 0.
func (s Scrape) Flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

func (s Scrape) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for ; len(pairs) > 1; pairs = pairs[2:] {
		labels[pairs[0]] = pairs[1]
	}
	description := prometheus.NewDesc(prefix+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	}
	s.into <- metric
}

// reader describes nothing, which lets its metrics differ from one scrape to the next.
type reader func(context.Context, Scrape)

func (reader) Describe(chan<- *prometheus.Desc) {}

func (read reader) Collect(into chan<- prometheus.Metric) {
	// Well within Prometheus's ten seconds, so that a ledger that hangs is reported as such.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	read(ctx, Scrape{into})
}

// Metrics returns the handler of /metrics, which calls read at each scrape. It is called once.
func (r *Reporter) Metrics(read func(context.Context, Scrape)) http.Handler {
	r.registry.MustRegister(reader(read))
	return promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}
