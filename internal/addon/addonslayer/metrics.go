package addonslayer

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

var conditionDesc = prometheus.NewDesc("reconcile_condition", "1 for the status that a layer's condition has.",
	[]string{"kind", "name", "namespace", "type", "status"}, nil)

// labelsOf puts a layer's name in the label namespace and leaves name empty, as kraan does. People's
// dashboards depend on that.
func labelsOf(layer string) []string { return []string{Kind.GroupKind().String(), "", layer} }

// meter keeps kraan's metrics.
type meter struct {
	durations *prometheus.HistogramVec
	// timed holds the names of the layers that have a series in durations.
	timed *sync.Map
}

func newMeter() meter {
	return meter{timed: new(sync.Map), durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "reconcile_duration_seconds", Help: "Duration of one reconcile of a layer.", Buckets: prometheus.ExponentialBuckets(1e-8, 10, 10),
	}, []string{"kind", "name", "namespace"})}
}

// Reconciled implements metrics.Timer.
func (m meter) Reconciled(layer object.Ref, took time.Duration) {
	m.durations.WithLabelValues(labelsOf(layer.Name)...).Observe(took.Seconds())
	m.timed.Store(layer.Name, true)
}

// Export implements metrics.Exporter. It forgets the layers that are gone.
func (m meter) Export(rows []engine.Row, out chan<- prometheus.Metric) {
	present := map[string]bool{}
	for _, row := range rows {
		present[row.Ref.Name] = true
		if row.Object == nil {
			continue
		}
		if layer, _ := decode(row.Object); layer != nil {
			exportConditions(layer, out)
		}
	}
	for name := range m.timed.Range {
		if !present[name.(string)] {
			m.durations.DeleteLabelValues(labelsOf(name.(string))...)
			m.timed.Delete(name)
		}
	}
	m.durations.Collect(out)
}

func exportConditions(layer *kraan.AddonsLayer, out chan<- prometheus.Metric) {
	for _, condition := range []string{kraan.DeployedCondition, kraan.FailedCondition} {
		current := "False"
		if layer.DeletionTimestamp != nil {
			current = kraan.DeletedCondition
		} else if layer.Status.State == condition {
			current = "True"
		}
		for _, status := range []string{"True", "False", "Unknown", kraan.DeletedCondition} {
			value := 0.0
			if status == current {
				value = 1
			}
			out <- prometheus.MustNewConstMetric(conditionDesc, prometheus.GaugeValue, value, append(labelsOf(layer.Name), condition, status)...)
		}
	}
}
