// Package v1alpha1 holds AddonsLayer, the API of kraan, under the Go names that kraan gives it.
//
// +kubebuilder:object:generate=true
// +groupName=kraan.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddonsLayerKind is the one kind of the group.
const AddonsLayerKind = "AddonsLayer"

var (
	// GroupVersion is the group and version of this package's types.
	GroupVersion = schema.GroupVersion{Group: "kraan.io", Version: "v1alpha1"}
	// SchemeBuilder collects the registration of this package's types.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes)
	// AddToScheme registers this package's types.
	AddToScheme = SchemeBuilder.AddToScheme
)

func addKnownTypes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &AddonsLayer{}, &AddonsLayerList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
