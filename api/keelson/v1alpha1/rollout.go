package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// RolloutKind is the kind of a Rollout.
	RolloutKind = "Rollout"

	// LabelCluster marks a Secret on a hub as a cluster's kubeconfig. Its value is the cluster's name.
	LabelCluster = "keelson.dev/cluster"
	// AnnotationDecrypt marks a stored Secret that its cluster is to decrypt.
	AnnotationDecrypt = "keelson.dev/decrypt"
	// DecryptionSecret holds the keys for that, in SystemNamespace.
	DecryptionSecret = "keelson-sops"
	// LabelRollout names the Rollout that a ManifestWork belongs to.
	LabelRollout = "keelson.dev/rollout"
)

// Rollout takes one folder to many clusters, in waves. On each it becomes an AddonSet of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RolloutSpec   `json:"spec"`
	Status RolloutStatus `json:"status,omitempty"`
}

// RolloutList is a list of Rollouts.
//
// +kubebuilder:object:root=true
type RolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Rollout `json:"items"`
}

// RolloutSpec says what goes to which clusters, and at what pace.
type RolloutSpec struct {
	// Clusters says which clusters there are, and how they are reached.
	Clusters ClusterSource `json:"clusters"`
	// Template is what the clusters get. Each change to it is a new revision.
	// +optional
	Template RolloutTemplate `json:"template,omitzero"`
	// Waves are taken in order. A cluster is in the first that picks it, or else in a last one named
	// "rest". Without any, one cluster goes first.
	// +listType=atomic
	Waves []Wave `json:"waves,omitempty"`
	// Timeout is how long a cluster may take to get ready. It defaults to 10m.
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Approved lists the waves that may start, each as "REVISION/WAVE". keelson fleet approve adds to it.
	// +listType=atomic
	Approved []string `json:"approved,omitempty"`
}

// ClusterSource has exactly one of Contexts, Secrets and Placement.
type ClusterSource struct {
	// Contexts are those of the kubeconfig of whoever runs keelson fleet, which then does the work.
	// +listType=atomic
	Contexts []ClusterContext `json:"contexts,omitempty"`
	// Secrets are kubeconfigs on the hub.
	Secrets *ClusterSecrets `json:"secrets,omitempty"`
	// Placement is one of Open Cluster Management, whose ManifestWorks then carry the folder.
	Placement *PlacementReference `json:"placement,omitempty"`
	// Selector narrows the clusters by their labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ClusterContext is a cluster in a kubeconfig.
type ClusterContext struct {
	// Name is the context's.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Labels are what selectors see of the cluster.
	Labels map[string]string `json:"labels,omitempty"`
}

// ClusterSecrets are the Secrets labelled keelson.dev/cluster, and the kubeconfigs of Cluster API.
type ClusterSecrets struct {
	// Namespace holds the Secrets.
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
}

// PlacementReference names a Placement.
type PlacementReference struct {
	// Namespace is the Placement's.
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
	// Name is the Placement's.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// RolloutTemplate is a folder, and what differs in it from cluster to cluster.
type RolloutTemplate struct {
	// Content is the digest of the stored folder. keelson fleet apply sets it.
	Content string `json:"content,omitempty"`
	// Prune deletes from each cluster what an earlier revision had, and this one has not.
	Prune bool `json:"prune,omitempty"`
	// TakeOwnership takes the objects that another AddonSet of a cluster has with other content.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// Variables replace ${NAME} in the manifests.
	Variables map[string]string `json:"variables,omitempty"`
	// VariablesFromLabels maps a variable to the label that gives its value, on clusters that have it.
	VariablesFromLabels map[string]string `json:"variablesFromLabels,omitempty"`
	// Overrides hold for some clusters. The last one wins.
	// +listType=atomic
	Overrides []ClusterOverride `json:"overrides,omitempty"`
}

// ClusterChoice picks the clusters that match all of it, and so every cluster if it is empty.
type ClusterChoice struct {
	// Clusters are names of clusters.
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty"`
	// Selector picks clusters by their labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ClusterOverride is what some clusters get that others do not.
type ClusterOverride struct {
	ClusterChoice `json:",inline"`

	// Variables are added to the template's.
	Variables map[string]string `json:"variables,omitempty"`
	// Settings replace the same fields of the folder's ClusterSettings.
	Settings *ClusterSettingsSpec `json:"settings,omitempty"`
}

// Wave is a group of clusters that must take a revision before the next group gets it.
type Wave struct {
	// Name is shown, and is what an approval names.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`

	ClusterChoice `json:",inline"`

	// Size, if set, takes only that many of the clusters, in order of name.
	// +kubebuilder:validation:Minimum=1
	Size int32 `json:"size,omitempty"`
	// MaxConcurrent bounds the clusters that change at once. It defaults to 10.
	// +kubebuilder:validation:Minimum=1
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// MaxFailures is how many of the clusters may fail without halting the rollout.
	// +kubebuilder:validation:Minimum=0
	MaxFailures int32 `json:"maxFailures,omitempty"`
	// Soak is how long each cluster must stay ready before the next wave starts.
	Soak *metav1.Duration `json:"soak,omitempty"`
	// Approval has the wave wait for keelson fleet approve.
	Approval bool `json:"approval,omitempty"`
}

// RolloutPhase is the one word for where a Rollout stands.
type RolloutPhase string

// The phases.
const (
	RolloutProgressing      RolloutPhase = "Progressing"
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	// RolloutHalted means that a wave has more failures than it allows.
	RolloutHalted RolloutPhase = "Halted"
	// RolloutIncomplete means that every wave has had its turn, and not every cluster is ready.
	RolloutIncomplete RolloutPhase = "Incomplete"
	RolloutComplete   RolloutPhase = "Complete"
)

// RolloutStatus is all that a Rollout needs to go on after a restart.
type RolloutStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Revision identifies the template.
	Revision string `json:"revision,omitempty"`
	// Phase is Progressing, AwaitingApproval, Halted, Incomplete or Complete.
	Phase RolloutPhase `json:"phase,omitempty"`
	// Wave is the one that is under way, awaits approval or has halted.
	Wave string `json:"wave,omitempty"`
	// Retry is the last request to try the failed clusters again that was acted on.
	Retry string `json:"retry,omitempty"`
	// Clusters come in order of wave and name.
	// +listType=atomic
	Clusters []RolloutCluster `json:"clusters,omitempty"`
	// History holds the last revisions that got through every wave, the newest first.
	// +listType=atomic
	History []RolloutRevision `json:"history,omitempty"`
	// Conditions say whether every cluster is ready, and if not, why.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterState is the one word for where a cluster stands in a Rollout.
type ClusterState string

// The states. ClusterFailed, ClusterDegraded and ClusterLost count against a wave's MaxFailures.
const (
	// ClusterPending has yet to have its turn.
	ClusterPending  ClusterState = "Pending"
	ClusterApplying ClusterState = "Applying"
	ClusterSoaking  ClusterState = "Soaking"
	ClusterReady    ClusterState = "Ready"
	// ClusterFailed lasts until another revision, or a retry.
	ClusterFailed ClusterState = "Failed"
	// ClusterDegraded was ready with the revision, and is not now.
	ClusterDegraded ClusterState = "Degraded"
	// ClusterUnreachable is passed over, and catches up when it is back.
	ClusterUnreachable ClusterState = "Unreachable"
	// ClusterLost stopped answering while it took the revision, which may be the cause.
	ClusterLost ClusterState = "Lost"
)

// RolloutCluster is where one cluster stands.
type RolloutCluster struct {
	// Name is the cluster's.
	Name string `json:"name"`
	// Wave is the one that the cluster is in.
	Wave string `json:"wave"`
	// State is Pending, Applying, Soaking, Ready, Failed, Degraded, Unreachable or Lost.
	State ClusterState `json:"state"`
	// Revision is the last one that was tried on the cluster.
	Revision string `json:"revision,omitempty"`
	// Digest identifies the revision with this cluster's variables and settings, once it has its turn.
	Digest string `json:"digest,omitempty"`
	// Since is when the state began.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Message gives the cause of the state.
	Message string `json:"message,omitempty"`
}

// RolloutRevision is a revision that a Rollout can go back to.
type RolloutRevision struct {
	// Revision identifies the template.
	Revision string `json:"revision"`
	// Template is as the spec had it.
	Template RolloutTemplate `json:"template"`
}
