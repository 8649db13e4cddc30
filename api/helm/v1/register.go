// Package v1 holds HelmChart and HelmChartConfig, the API that k3s and RKE2 use for add-ons.
//
// +kubebuilder:object:generate=true
// +groupName=helm.cattle.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group and its kinds.
const (
	GroupName           = "helm.cattle.io"
	HelmChartKind       = "HelmChart"
	HelmChartConfigKind = "HelmChartConfig"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &HelmChart{}, &HelmChartList{}, &HelmChartConfig{}, &HelmChartConfigList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
