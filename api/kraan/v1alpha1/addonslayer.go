package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AddonsLayer applies one folder of a source, after the layers that it depends on.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=al;layer;addonlayer
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.source.name`
// +kubebuilder:printcolumn:name="Path",type=string,JSONPath=`.spec.source.path`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
type AddonsLayer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AddonsLayerSpec   `json:"spec,omitempty"`
	Status AddonsLayerStatus `json:"status,omitempty"`
}

// AddonsLayerList is a list of layers.
//
// +kubebuilder:object:root=true
type AddonsLayerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AddonsLayer `json:"items"`
}

// AddonsLayerSpec says where a layer's objects are, and what must hold before they are applied.
type AddonsLayerSpec struct {
	// Source is the folder that holds the objects.
	Source SourceSpec `json:"source"`
	// PreReqs must hold before anything is applied.
	PreReqs PreReqs `json:"prereqs,omitempty"`
	// Hold stops all changes to the layer's objects and their releases.
	Hold bool `json:"hold,omitempty"`
	// Interval is how long a dropped object waits for another layer to adopt it. The default is 1m.
	Interval *metav1.Duration `json:"interval,omitempty"`
	// Timeout is how long applying or pruning may take before the layer is Failed. The default is 1m.
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Version is free text by which other layers depend on this one. It selects no revision.
	Version string `json:"version"`
}

// SourceSpec names a folder of a GitRepository.
type SourceSpec struct {
	// Kind may name OCIRepository. Anything else stands for GitRepository.
	Kind string `json:"kind,omitempty"`
	// Name is that of the source.
	Name string `json:"name"`
	// NameSpace is that of the source. The default is the layer's default namespace.
	NameSpace string `json:"namespace,omitempty"`
	// Path leads from the root of the source to the folder, and begins with "./".
	// +kubebuilder:validation:Pattern=`^\./`
	Path string `json:"path"`
}

// PreReqs are the conditions for applying a layer.
type PreReqs struct {
	// K8sVersion is the oldest Kubernetes version that will do, such as v1.30.
	K8sVersion string `json:"k8sVersion,omitempty"`
	// DependsOn lists the layers that must be Deployed first, each as name@version.
	DependsOn []string `json:"dependsOn,omitempty"`
}

// AddonsLayerStatus is where a layer stands.
type AddonsLayerStatus struct {
	// Conditions holds one true condition, whose type is the state.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// State is Hold, Pending, K8sVersion, Pruning, ApplyPending, Applying, Deployed or Failed.
	State string `json:"state,omitempty"`
	// Version is the spec's version that the state is about.
	Version string `json:"version,omitempty"`
	// ObservedGeneration is the generation that the state is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// DeployedRevision is the source's revision when the layer was last Deployed.
	DeployedRevision string `json:"revision"`
	// Resources lists the layer's HelmReleases.
	Resources []Resource `json:"resources,omitempty"`
}

// Resource is the state of one HelmRelease.
type Resource struct {
	// Namespace is that of the HelmRelease.
	Namespace string `json:"namespace,omitempty"`
	// Name is that of the HelmRelease.
	Name string `json:"name"`
	// Kind is helmreleases.helm.toolkit.fluxcd.io.
	Kind string `json:"kind"`
	// LastTransitionTime is when the HelmRelease last became ready or unready.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
	// Status is Deployed, NotDeployed, or the reason why the HelmRelease is not ready.
	Status string `json:"status"`
}

// Resources sorts by namespace and then name.
type Resources []Resource

func (r Resources) Len() int      { return len(r) }
func (r Resources) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r Resources) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(r[i].Namespace, r[j].Namespace), cmp.Compare(r[i].Name, r[j].Name)) < 0
}
