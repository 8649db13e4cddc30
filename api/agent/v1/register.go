// Package v1 holds KlusterletAddonConfig, which switches the add-ons of a cluster that an Open
// Cluster Management hub manages.
//
// +kubebuilder:object:generate=true
// +groupName=agent.open-cluster-management.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group and its kind.
const (
	GroupName                 = "agent.open-cluster-management.io"
	KlusterletAddonConfigKind = "KlusterletAddonConfig"
)

var (
	// SchemeGroupVersion is the group and version of this package's types.
	SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}
	// SchemeBuilder registers this package's types.
	SchemeBuilder = runtime.NewSchemeBuilder(func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(SchemeGroupVersion, &KlusterletAddonConfig{}, &KlusterletAddonConfigList{})
		metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
		return nil
	})
	// AddToScheme runs SchemeBuilder.
	AddToScheme = SchemeBuilder.AddToScheme
	// MCHgvr is the resource whose status tells the hub's version.
	MCHgvr = schema.GroupVersionResource{Group: "operator.open-cluster-management.io", Version: "v1", Resource: "multiclusterhubs"}
)
