package v1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HelmChartConfig adjusts the HelmChart of the same namespace and name, which someone else may own.
// It does nothing alone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=hcc
type HelmChartConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HelmChartConfigSpec `json:"spec,omitempty"`
}

// HelmChartConfigList is a list of HelmChartConfigs.
//
// +kubebuilder:object:root=true
type HelmChartConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmChartConfig `json:"items"`
}

// HelmChartConfigSpec holds the adjustments. Its values win over the chart's values files, but not over its set.
type HelmChartConfigSpec struct {
	// ValuesContent is a values file as YAML text. Helm: --values.
	ValuesContent string `json:"valuesContent,omitempty"`
	// Values is a values file as structured data, layered over valuesContent. Helm: --values.
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// ValuesSecrets are values files kept in Secrets, layered over values in the order listed. Helm: --values.
	ValuesSecrets []SecretSpec `json:"valuesSecrets,omitempty"`

	// FailurePolicy replaces the chart's, when given. It has no default, so that a config with only
	// values leaves the chart's policy alone.
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// ServerSide replaces the chart's, when given. Helm: --server-side.
	ServerSide ServerSide `json:"serverSide,omitempty"`
	// ForceConflicts replaces the chart's, when given. Helm: --force-conflicts.
	ForceConflicts *bool `json:"forceConflicts,omitempty"`
}
