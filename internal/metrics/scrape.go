package metrics

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

// certificateTimeout bounds the first reading of the certificates. Later ones come from watches.
const certificateTimeout = 5 * time.Second

var (
	leading = prometheus.NewDesc("keelson_leader", "1 if this operator holds the lease and works.", nil, nil)

	ready    = perAddon("keelson_addon_ready", "1 if the add-on is applied and every one of its objects is healthy.")
	stalled  = perAddon("keelson_addon_stalled", "1 if the add-on will not get ready without a person's help.")
	state    = perAddon("keelson_addon_state", "1 for the state that the add-on is in.", "state")
	cause    = perAddon("keelson_addon_cause", "1 for the type of root cause, on the add-on where it occurs.", "cause")
	blocked  = perAddon("keelson_addon_blocked", "1 if the add-on is not ready because of another, which the labels name.", "root_kind", "root_namespace", "root_name")
	drifted  = perAddon("keelson_addon_drifted_objects", "Objects that differ from their manifests and have not been repaired.")
	repaired = perAddon("keelson_addon_drift_repairs_total", "Objects that were restored to their manifests.")

	expiry = prometheus.NewDesc("keelson_certificate_expiration_timestamp_seconds", "When a certificate of an add-on expires.",
		[]string{"namespace", "name", "managed"}, nil)
	certificatesRead = prometheus.NewDesc("keelson_certificates_readable", "1 if every certificate could be read.", nil, nil)
)

func perAddon(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"kind", "namespace", "name"}, labels...), nil)
}

// scrape collects what is read afresh each time.
type scrape struct{ *Metrics }

// Describe names nothing, which leaves Exporters free to send what they like.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(out chan<- prometheus.Metric) {
	var l *leader
	s.locked(func() { l = s.leader })
	out <- flag(leading, l != nil)
	if l == nil {
		return
	}
	snapshot := l.engine.Snapshot()
	rows, cluster := snapshot.Rows, explain.Of(snapshot)
	repairs := s.repairsOf(rows)
	for i, row := range rows {
		labels, standing := labelsOf(row.Ref), cluster.Standing(row.Ref)
		out <- flag(ready, standing.Ready, labels...)
		out <- flag(stalled, standing.Stalled, labels...)
		out <- flag(state, true, append(labels, string(standing.State))...)
		if root := cluster.Root(row.Ref); root != row.Ref {
			out <- flag(blocked, true, append(labels, labelsOf(root)...)...)
		} else if !standing.Ready {
			out <- flag(cause, true, append(labels, standing.Cause)...)
		}
		out <- prometheus.MustNewConstMetric(drifted, prometheus.GaugeValue, float64(len(row.Drifted)), labels...)
		out <- prometheus.MustNewConstMetric(repaired, prometheus.CounterValue, float64(repairs[i]), labels...)
	}
	s.collectCertificates(l, out)
	for _, frontend := range s.frontends {
		if exporter, ok := frontend.(Exporter); ok {
			kind := frontend.API().Kind.GroupKind()
			exporter.Export(slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return row.Ref.GroupKind() != kind }), out)
		}
	}
}

func labelsOf(ref object.Ref) []string { return []string{kindOf(ref), ref.Namespace, ref.Name} }

// repairsOf returns the count of each row, and forgets those of add-ons that are gone.
func (s scrape) repairsOf(rows []engine.Row) []int {
	counts, kept := make([]int, len(rows)), map[object.Ref]int{}
	s.locked(func() {
		for i, row := range rows {
			if counts[i] = s.repairs[row.Ref]; counts[i] > 0 {
				kept[row.Ref] = counts[i]
			}
		}
		s.repairs = kept
	})
	return counts
}

func (s scrape) collectCertificates(l *leader, out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(l.ctx, certificateTimeout)
	defer cancel()
	certificates, err := addon.Certificates(ctx, l.view, s.frontends)
	out <- flag(certificatesRead, err == nil)
	// Of several in one object the first counts, which is the soonest to expire.
	sent := map[object.Ref]bool{}
	for _, c := range certificates {
		if !sent[c.Secret()] {
			sent[c.Secret()] = true
			out <- prometheus.MustNewConstMetric(expiry, prometheus.GaugeValue, float64(c.NotAfter.Unix()), c.Namespace, c.Name, strconv.FormatBool(c.Managed))
		}
	}
}

func flag(desc *prometheus.Desc, set bool, labels ...string) prometheus.Metric {
	value := 0.0
	if set {
		value = 1
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
