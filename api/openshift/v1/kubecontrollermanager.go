package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KubeControllerManager configures the cluster's kube-controller-manager. Only the one named "cluster" is read.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=coreoperators
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Revision,type=integer,JSONPath=`.status.latestAvailableRevision`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type KubeControllerManager struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   KubeControllerManagerSpec   `json:"spec"`
	Status KubeControllerManagerStatus `json:"status,omitempty"`
}

// KubeControllerManagerList is a list of KubeControllerManagers.
//
// +kubebuilder:object:root=true
type KubeControllerManagerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KubeControllerManager `json:"items"`
}

// KubeControllerManagerSpec is the configuration that is asked for.
type KubeControllerManagerSpec struct {
	StaticPodOperatorSpec `json:",inline"`
	// UseMoreSecureServiceCA keeps the cluster's other CAs out of service-ca.crt. Only OpenShift reads it.
	// +kubebuilder:default=false
	// +optional
	UseMoreSecureServiceCA bool `json:"useMoreSecureServiceCA"`
}

// StaticPodOperatorSpec adds the settings of a component that runs as a static pod.
type StaticPodOperatorSpec struct {
	OperatorSpec `json:",inline"`
	// ForceRedeploymentReason restarts the component on every node whenever it changes.
	ForceRedeploymentReason string `json:"forceRedeploymentReason,omitempty"`
	// FailedRevisionLimit is how many failed revisions are kept: 0 means 5, and -1 all.
	FailedRevisionLimit int32 `json:"failedRevisionLimit,omitempty"`
	// SucceededRevisionLimit is how many other revisions are kept: 0 means 5, and -1 all.
	SucceededRevisionLimit int32 `json:"succeededRevisionLimit,omitempty"`
}

// OperatorSpec holds the settings that all of OpenShift's components share.
type OperatorSpec struct {
	// ManagementState set to Unmanaged or Removed leaves everything as it is.
	ManagementState ManagementState `json:"managementState,omitempty"`
	// LogLevel is the component's verbosity.
	// +kubebuilder:default=Normal
	LogLevel LogLevel `json:"logLevel,omitempty"`
	// OperatorLogLevel is the verbosity of OpenShift's operator. Keelson does not read it.
	// +kubebuilder:default=Normal
	OperatorLogLevel LogLevel `json:"operatorLogLevel,omitempty"`
	// UnsupportedConfigOverrides is merged last. Flags go under extendedArguments, each as a list of strings.
	// +nullable
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	UnsupportedConfigOverrides runtime.RawExtension `json:"unsupportedConfigOverrides,omitzero"`
	// ObservedConfig is merged over the defaults. On OpenShift, its own controllers write it.
	// +nullable
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	ObservedConfig runtime.RawExtension `json:"observedConfig,omitzero"`
}

// ManagementState says whether the component is looked after.
//
// +kubebuilder:validation:Pattern=`^(Managed|Force|Unmanaged|Removed)$`
type ManagementState string

// The management states.
const (
	Managed   ManagementState = "Managed"
	Force     ManagementState = "Force"
	Unmanaged ManagementState = "Unmanaged"
	Removed   ManagementState = "Removed"
)

// LogLevel names a verbosity.
//
// +kubebuilder:validation:Enum="";Normal;Debug;Trace;TraceAll
type LogLevel string

// The log levels.
const (
	Normal   LogLevel = "Normal"
	Debug    LogLevel = "Debug"
	Trace    LogLevel = "Trace"
	TraceAll LogLevel = "TraceAll"
)

// KubeControllerManagerStatus tells how far the configuration has come.
type KubeControllerManagerStatus struct {
	StaticPodOperatorStatus `json:",inline"`
}

// StaticPodOperatorStatus adds the state of each node.
type StaticPodOperatorStatus struct {
	OperatorStatus `json:",inline"`
	// LatestAvailableRevisionReason says why the latest revision was made.
	LatestAvailableRevisionReason string `json:"latestAvailableRevisionReason,omitempty"`
	// NodeStatuses has an entry for each control-plane node.
	// +listType=map
	// +listMapKey=nodeName
	NodeStatuses []NodeStatus `json:"nodeStatuses,omitempty"`
}

// OperatorStatus is the status that all of OpenShift's components share.
type OperatorStatus struct {
	// ObservedGeneration is the generation that the status tells of.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []OperatorCondition `json:"conditions,omitempty"`
	Version    string              `json:"version,omitempty"`
	// ReadyReplicas counts the nodes whose controller manager is ready.
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
	// LatestAvailableRevision is the number of the newest revision. It never falls.
	LatestAvailableRevision int32 `json:"latestAvailableRevision,omitempty"`
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +listMapKey=namespace
	// +listMapKey=name
	Generations []GenerationStatus `json:"generations,omitempty"`
}

// OperatorCondition is one aspect of the component's state.
type OperatorCondition struct {
	Type string `json:"type"`
	// +kubebuilder:validation:Enum=True;False;Unknown
	Status             ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time     `json:"lastTransitionTime"`
	Reason             string          `json:"reason,omitempty"`
	Message            string          `json:"message,omitempty"`
}

// ConditionStatus says whether a condition holds.
type ConditionStatus string

// The values of a condition.
const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
)

// GenerationStatus is kept for OpenShift's controllers, which note there what they last wrote.
type GenerationStatus struct {
	Group          string `json:"group"`
	Resource       string `json:"resource"`
	Namespace      string `json:"namespace"`
	Name           string `json:"name"`
	LastGeneration int64  `json:"lastGeneration,omitempty"`
	Hash           string `json:"hash,omitempty"`
}

// NodeStatus is the state of one control-plane node.
type NodeStatus struct {
	NodeName string `json:"nodeName"`
	// CurrentRevision is the last revision that the node took. It never falls.
	CurrentRevision int32 `json:"currentRevision,omitempty"`
	// TargetRevision is the revision being installed. At most one node has one.
	TargetRevision int32 `json:"targetRevision,omitempty"`
	// LastFailedRevision is the last revision that the node could not take.
	LastFailedRevision int32        `json:"lastFailedRevision,omitempty"`
	LastFailedTime     *metav1.Time `json:"lastFailedTime,omitempty"`
	// LastFailedReason is InstallerFailed, OperandFailed or OperandFailedFallback.
	LastFailedReason string `json:"lastFailedReason,omitempty"`
	// LastFailedCount is how often that revision failed.
	LastFailedCount int `json:"lastFailedCount,omitempty"`
	// LastFallbackCount is how often that revision was rolled back.
	LastFallbackCount int `json:"lastFallbackCount,omitempty"`
	// LastFailedRevisionErrors gives the cause.
	// +listType=atomic
	LastFailedRevisionErrors []string `json:"lastFailedRevisionErrors,omitempty"`
}
