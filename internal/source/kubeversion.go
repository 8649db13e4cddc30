package source

import (
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// A KubeRequirement is the kubeVersion of a chart or of one of its subcharts.
type KubeRequirement struct {
	Chart, Version, KubeVersion string
	Subchart                    bool
}

// UnmetRequirements lists the chart, and the subcharts that the values enable, if they exclude a version of Kubernetes.
// Helm itself checks only the chart's own.
func (c *Chart) UnmetRequirements(values map[string]any, kubeVersion string) (unmet []KubeRequirement, err error) {
	loaded, err := c.Load()
	if err == nil {
		err = chartutil.ProcessDependencies(loaded, values)
	}
	if err != nil {
		return nil, err
	}
	for pending := []*chart.Chart{loaded}; len(pending) > 0; pending = append(pending[1:], pending[0].Dependencies()...) {
		if m := pending[0].Metadata; m.KubeVersion != "" && !chartutil.IsCompatibleRange(m.KubeVersion, kubeVersion) {
			unmet = append(unmet, KubeRequirement{m.Name, m.Version, m.KubeVersion, pending[0] != loaded})
		}
	}
	return unmet, nil
}
