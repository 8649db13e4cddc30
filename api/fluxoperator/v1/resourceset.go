package v1

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ResourceSet applies the objects that its templates give for each of its inputs.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rset
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ResourceSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ResourceSetSpec   `json:"spec,omitempty"`
	Status ResourceSetStatus `json:"status,omitempty"`
}

// ResourceSetList is a list of ResourceSets.
//
// +kubebuilder:object:root=true
type ResourceSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ResourceSet `json:"items"`
}

// Input holds the values that one run of the templates reads as inputs.
type Input map[string]*apiextensionsv1.JSON

// ResourceSetSpec holds the templates and their inputs.
type ResourceSetSpec struct {
	// Inputs each run the templates once.
	Inputs []Input `json:"inputs,omitempty"`
	// InputsFrom names providers of further inputs, in the same namespace.
	InputsFrom []ProviderReference `json:"inputsFrom,omitempty"`
	// InputStrategy says how inputs from several places are combined.
	InputStrategy *InputStrategy `json:"inputStrategy,omitempty"`
	// Resources are objects whose text may hold template actions between << and >>.
	Resources []*apiextensionsv1.JSON `json:"resources,omitempty"`
	// ResourcesTemplate is a template of YAML documents. Of two objects with one name, that of Resources counts.
	ResourcesTemplate string `json:"resourcesTemplate,omitempty"`
	// Steps is not served. A ResourceSet that has any stalls.
	Steps []*apiextensionsv1.JSON `json:"steps,omitempty"`
	// CommonMetadata is put on every object.
	CommonMetadata *kustomizev1.CommonMetadata `json:"commonMetadata,omitempty"`
	// DependsOn lists the objects to wait for.
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// ServiceAccountName is the account whose rights are used.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Wait makes Ready follow the health of the objects.
	Wait bool `json:"wait,omitempty"`
}

// ProviderReference picks providers by name or by their labels.
type ProviderReference struct {
	// +kubebuilder:validation:Enum=fluxcd.controlplane.io/v1
	APIVersion string `json:"apiVersion,omitempty"`
	// +kubebuilder:validation:Enum=ResourceSetInputProvider
	Kind string `json:"kind,omitempty"`
	// Name is that of one provider.
	Name string `json:"name,omitempty"`
	// Selector matches any number of providers.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// StrategyPermute runs the templates for each combination of one input from each place.
const StrategyPermute = "Permute"

// InputStrategy says how inputs from several places are combined.
type InputStrategy struct {
	// Name is Flatten, which joins the lists and is the default, or Permute.
	// +kubebuilder:validation:Enum=Flatten;Permute
	Name string `json:"name,omitempty"`
	// IncludeEmptyProviders has no effect, since a static provider is never empty.
	IncludeEmptyProviders bool `json:"includeEmptyProviders,omitempty"`
}

// Dependency names an object of any kind.
type Dependency struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Namespace defaults to that of the ResourceSet.
	Namespace string `json:"namespace,omitempty"`
	// Ready waits until the object is ready. Without it, it is enough that the object exists.
	Ready bool `json:"ready,omitempty"`
	// ReadyExpr is a CEL expression over the object's fields that takes the place of its readiness.
	ReadyExpr string `json:"readyExpr,omitempty"`
}

// ResourceSetStatus tells what has been applied.
type ResourceSetStatus struct {
	// LastHandledReconcileAt is the last value of reconcile.fluxcd.io/requestedAt that was seen.
	LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`
	Conditions             []metav1.Condition `json:"conditions,omitempty"`
	// Inventory lists the objects that have been applied.
	Inventory *kustomizev1.ResourceInventory `json:"inventory,omitempty"`
	// LastAppliedRevision is a digest of the objects with which the set was last ready.
	LastAppliedRevision string `json:"lastAppliedRevision,omitempty"`
}
