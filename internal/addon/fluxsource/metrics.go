package fluxsource

import (
	"github.com/prometheus/client_golang/prometheus"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine"
)

var localFolderDesc = prometheus.NewDesc("keelson_source_local_folder", "1 while the source uses a local folder instead of fetching from its URL.",
	[]string{"kind", "namespace", "name"}, nil)

// Export implements metrics.Exporter.
func (f *Frontend) Export(rows []engine.Row, out chan<- prometheus.Metric) {
	for _, row := range rows {
		value := 0.0
		if row.Object != nil && row.Object.Annotations[keelsonv1.AnnotationContent] != "" {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(localFolderDesc, prometheus.GaugeValue, value, f.kind.GroupKind().String(), row.Ref.Namespace, row.Ref.Name)
	}
}
