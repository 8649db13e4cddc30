// Package v1 holds ResourceSet and ResourceSetInputProvider, two kinds of the Flux Operator's API.
//
// +kubebuilder:object:generate=true
// +groupName=fluxcd.controlplane.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that Keelson serves.
const (
	ResourceSetKind              = "ResourceSet"
	ResourceSetInputProviderKind = "ResourceSetInputProvider"
)

var (
	// GroupVersion is the group and version of this package's types.
	GroupVersion = schema.GroupVersion{Group: "fluxcd.controlplane.io", Version: "v1"}
	// SchemeBuilder collects the registration of this package's types.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes)
	// AddToScheme registers this package's types.
	AddToScheme = SchemeBuilder.AddToScheme
)

func addKnownTypes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ResourceSet{}, &ResourceSetList{}, &ResourceSetInputProvider{}, &ResourceSetInputProviderList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
