// Package metrics exposes an operator's work to Prometheus. What describes an add-on is read from
// the engine at each scrape, so no series outlives its add-on and a standby reports none.
package metrics

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/version"
)

// Exporter is a front end with metrics of its own. Having this method is all that it takes.
type Exporter interface {
	// Export is called at each scrape of the leader, with the rows of the front end's kind. It sends
	// metrics made from them with prometheus.MustNewConstMetric, or calls Collect on those that it keeps.
	Export(rows []engine.Row, out chan<- prometheus.Metric)
}

// Timer is an Exporter that keeps the times of its own add-ons' passes.
type Timer interface {
	Reconciled(ref object.Ref, took time.Duration)
}

// Metrics is an engine.Meter that can be scraped.
type Metrics struct {
	frontends       []addon.Frontend
	registry        *prometheus.Registry
	passes, actions *prometheus.HistogramVec

	mu sync.Mutex
	// leader is nil while the operator stands by.
	leader  *leader
	repairs map[object.Ref]int
}

// leader is the engine that is running.
type leader struct {
	ctx    context.Context
	engine *engine.Engine
	view   *cluster.View
}

// New returns the metrics of an operator that stands by.
func New(frontends []addon.Frontend) *Metrics {
	m := &Metrics{
		frontends: frontends, registry: prometheus.NewRegistry(), repairs: map[object.Ref]int{},
		passes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "keelson_pass_duration_seconds", Help: "Duration of one reconcile of an add-on, including fetching and rendering but not Helm actions.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"kind"}),
		actions: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "keelson_helm_action_duration_seconds", Help: "Duration of one Helm action, including its hooks and waits.",
			Buckets: []float64{0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 600},
		}, []string{"kind", "action", "result"}),
	}
	build := version.Get()
	m.registry.MustRegister(
		m.passes, m.actions, scrape{m},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "keelson_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": build.Version, "go_version": build.GoVersion},
		}, func() float64 { return 1 }),
	)
	return m
}

// Handler serves the metrics. One that is faulty costs only itself.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8, Registry: m.registry})
}

// Follow reports the add-ons of an engine until stop is called.
func (m *Metrics) Follow(ctx context.Context, e *engine.Engine, c *cluster.Cluster) (stop func()) {
	view := c.NewView(func() {})
	m.locked(func() { m.leader = &leader{ctx: ctx, engine: e, view: view} })
	return func() {
		m.locked(func() { m.leader = nil })
		view.Close()
	}
}

func (m *Metrics) locked(step func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	step()
}

// Reconciled implements engine.Meter.
func (m *Metrics) Reconciled(ref object.Ref, took time.Duration) {
	m.passes.WithLabelValues(kindOf(ref)).Observe(took.Seconds())
	for _, frontend := range m.frontends {
		if timer, ok := frontend.(Timer); ok && frontend.API().Kind.GroupKind() == ref.GroupKind() {
			timer.Reconciled(ref, took)
		}
	}
}

// Acted implements engine.Meter.
func (m *Metrics) Acted(ref object.Ref, step release.Step, took time.Duration, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	m.actions.WithLabelValues(kindOf(ref), step.String(), result).Observe(took.Seconds())
}

// Repaired implements engine.Meter.
func (m *Metrics) Repaired(ref object.Ref) {
	m.locked(func() { m.repairs[ref]++ })
}

// kindOf includes the group, since two APIs have a kind called HelmChart.
func kindOf(ref object.Ref) string { return ref.GroupKind().String() }
