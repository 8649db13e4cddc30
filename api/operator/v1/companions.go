package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// APIServer runs the server of Calico's API, projectcalico.org/v3.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name in ['default', 'tigera-secure']",message="metadata.name must be default or tigera-secure"
type APIServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec APIServerSpec `json:"spec,omitempty"`
	// +optional
	Status APIServerStatus `json:"status,omitzero"`
}

// APIServerList is a list of APIServers.
//
// +kubebuilder:object:root=true
type APIServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []APIServer `json:"items"`
}

// APIServerSpec adjusts Calico's API server.
type APIServerSpec struct {
	// +optional
	Logging             APIServerPodLogging `json:"logging,omitzero"`
	APIServerDeployment *WorkloadOverride   `json:"apiServerDeployment,omitempty"`
	// CalicoWebhooksDeployment has no effect: it is for Calico's native v3 CRDs.
	// +kubebuilder:pruning:PreserveUnknownFields
	CalicoWebhooksDeployment *runtime.RawExtension `json:"calicoWebhooksDeployment,omitempty"`
}

// APIServerPodLogging sets how much each container logs.
type APIServerPodLogging struct {
	// +optional
	APIServer APIServerLogging `json:"apiServer,omitzero"`
	// QueryServer has no effect: it is for Calico Enterprise.
	QueryServer *APIServerLogging `json:"queryServer,omitempty"`
}

// APIServerLogging sets how much one container logs.
type APIServerLogging struct {
	// LogSeverity defaults to Info.
	// +kubebuilder:validation:Enum=Fatal;Error;Warn;Info;Debug;Trace
	LogSeverity string `json:"logSeverity,omitempty"`
}

// APIServerStatus is the state of Calico's API server.
type APIServerStatus struct {
	// State is "Ready" for as long as the API answers.
	State           string `json:"state,omitempty"`
	CompanionStatus `json:",inline"`
}

// CompanionStatus is the state of an APIServer, a Goldmane or a Whisker.
type CompanionStatus struct {
	// Conditions are those of the TigeraStatus, with Available named Ready.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Goldmane runs the collector of flow logs, and has Felix send to it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="metadata.name must be default"
type Goldmane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GoldmaneSpec `json:"spec,omitempty"`
	// +optional
	Status CompanionStatus `json:"status,omitzero"`
}

// GoldmaneList is a list of Goldmanes.
//
// +kubebuilder:object:root=true
type GoldmaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Goldmane `json:"items"`
}

// GoldmaneSpec adjusts Goldmane.
type GoldmaneSpec struct {
	// MetricsPort serves metrics for Prometheus, unless it is 0.
	MetricsPort        int32             `json:"metricsPort,omitempty"`
	GoldmaneDeployment *WorkloadOverride `json:"goldmaneDeployment,omitempty"`
}

// Whisker runs the web page that shows Goldmane's flow logs.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="metadata.name must be default"
type Whisker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec WhiskerSpec `json:"spec,omitempty"`
	// +optional
	Status CompanionStatus `json:"status,omitzero"`
}

// WhiskerList is a list of Whiskers.
//
// +kubebuilder:object:root=true
type WhiskerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Whisker `json:"items"`
}

// WhiskerSpec adjusts Whisker.
type WhiskerSpec struct {
	// Notifications lets the page fetch notices from Calico's makers. It defaults to Enabled.
	Notifications     Toggle            `json:"notifications,omitempty"`
	WhiskerDeployment *WorkloadOverride `json:"whiskerDeployment,omitempty"`
}
