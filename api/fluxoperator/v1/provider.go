package v1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ResourceSetInputProvider gives inputs to ResourceSets.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rsip
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ResourceSetInputProvider struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ProviderSpec   `json:"spec"`
	Status ProviderStatus `json:"status,omitempty"`
}

// ResourceSetInputProviderList is a list of providers.
//
// +kubebuilder:object:root=true
type ResourceSetInputProviderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ResourceSetInputProvider `json:"items"`
}

// ProviderStatic is the one type of provider that Keelson serves.
const ProviderStatic = "Static"

// ProviderSpec says where the inputs come from. The fields of other types than Static are stored, and not read.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ProviderSpec struct {
	// Type is Static. A provider of any other type stalls.
	Type string `json:"type"`
	// DefaultValues are the one input of a static provider.
	DefaultValues Input `json:"defaultValues,omitempty"`
	// Schedule is not served. A provider that has one stalls.
	Schedule []*apiextensionsv1.JSON `json:"schedule,omitempty"`
}

// ProviderStatus tells what the provider gives.
type ProviderStatus struct {
	// LastHandledReconcileAt is the last value of reconcile.fluxcd.io/requestedAt that was seen.
	LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`
	Conditions             []metav1.Condition `json:"conditions,omitempty"`
	// ExportedInputs are the inputs, each with its id.
	ExportedInputs []Input `json:"exportedInputs,omitempty"`
}
