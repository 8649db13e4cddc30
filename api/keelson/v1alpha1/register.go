// Package v1alpha1 holds Keelson's own API.
//
// +kubebuilder:object:generate=true
// +groupName=keelson.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group and its kinds.
const (
	GroupName    = "keelson.dev"
	AddonSetKind = "AddonSet"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &AddonSet{}, &AddonSetList{}, &ClusterSettings{}, &ClusterSettingsList{}, &Rollout{}, &RolloutList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
