package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AddonSet records a folder of manifests that was applied to the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AddonSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AddonSetSpec   `json:"spec,omitempty"`
	Status AddonSetStatus `json:"status,omitempty"`
}

// AddonSetList is a list of AddonSets.
//
// +kubebuilder:object:root=true
type AddonSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AddonSet `json:"items"`
}

// AddonSetSpec names the content to apply, and how.
type AddonSetSpec struct {
	// Revision is the digest of the stored content, as "sha256:" and its hexadecimal digits.
	Revision string `json:"revision,omitempty"`
	// Origin says where the content was applied from: a Git remote and the path within it, or else a path.
	Origin string `json:"origin,omitempty"`
	// DefaultNamespace is the namespace that was given to the objects that name none.
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// Take lists objects that another AddonSet has too, and that this one is to own. Any other such
	// object stays with the set that owns it.
	// +listType=atomic
	Take []InventoryEntry `json:"take,omitempty"`
	// Prune deletes the objects of the inventory that this revision no longer has.
	Prune bool `json:"prune,omitempty"`
	// Delete lists objects of the inventory to delete although Prune is not set.
	// +listType=atomic
	Delete []InventoryEntry `json:"delete,omitempty"`
	// SkipReadiness lets dependants start without waiting for readiness. Hooks still run.
	SkipReadiness bool `json:"skipReadiness,omitempty"`
	// LeaveOut lists kinds, as "Kind.group", whose objects the set and the add-ons below it may leave out
	// while the cluster has no CRD for them.
	// +listType=set
	LeaveOut []string `json:"leaveOut,omitempty"`
	// Attempt is raised to have a stalled set, and everything in it, try again at once.
	Attempt int64 `json:"attempt,omitempty"`
}

// AddonSetStatus reports what has been applied.
type AddonSetStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Revision is the last revision that was applied in full.
	Revision string `json:"revision,omitempty"`
	// Conditions say whether the set is ready, and if not, why.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Inventory lists the objects that the set owns. An object is listed before it is
	// applied, and until it is gone.
	// +listType=atomic
	Inventory []InventoryEntry `json:"inventory,omitempty"`
}

// InventoryEntry identifies one object of a set.
type InventoryEntry struct {
	// Group is the object's API group, and empty for the core group.
	Group string `json:"group,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
}
