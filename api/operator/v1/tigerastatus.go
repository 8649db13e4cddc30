package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TigeraStatus reports the health of one part of Calico.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=tigerastatuses
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=".status.conditions[?(@.type=='Available')].status"
// +kubebuilder:printcolumn:name="Progressing",type=string,JSONPath=".status.conditions[?(@.type=='Progressing')].status"
// +kubebuilder:printcolumn:name="Degraded",type=string,JSONPath=".status.conditions[?(@.type=='Degraded')].status"
// +kubebuilder:printcolumn:name="Since",type=date,JSONPath=".status.conditions[?(@.type=='Available')].lastTransitionTime"
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.conditions[?(@.type=='Degraded')].message"
type TigeraStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TigeraStatusSpec `json:"spec,omitempty"`
	// +optional
	Status TigeraStatusStatus `json:"status,omitzero"`
}

// TigeraStatusList is a list of TigeraStatuses.
//
// +kubebuilder:object:root=true
type TigeraStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TigeraStatus `json:"items"`
}

// TigeraStatusSpec is empty.
type TigeraStatusSpec struct{}

// TigeraStatusStatus holds the conditions.
type TigeraStatusStatus struct {
	Conditions []TigeraStatusCondition `json:"conditions"`
}

// TigeraStatusCondition is a condition whose reason and message may be empty.
type TigeraStatusCondition struct {
	Type               StatusConditionType    `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             TigeraStatusReason     `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	// ObservedGeneration is the Installation's.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// StatusConditionType names a condition.
type StatusConditionType string

// The conditions. An Installation has Ready where a TigeraStatus has Available.
const (
	ComponentAvailable   StatusConditionType = "Available"
	ComponentProgressing StatusConditionType = "Progressing"
	ComponentDegraded    StatusConditionType = "Degraded"
	ComponentReady       StatusConditionType = "Ready"
)

// TigeraStatusReason is the cause of a condition.
type TigeraStatusReason string

// The reasons.
const (
	AllObjectsAvailable       TigeraStatusReason = "AllObjectsAvailable"
	ResourceNotReady          TigeraStatusReason = "ResourceNotReady"
	PodFailure                TigeraStatusReason = "PodFailure"
	CertificateError          TigeraStatusReason = "CertificateError"
	InvalidConfigurationError TigeraStatusReason = "InvalidConfigurationError"
	ResourceNotFound          TigeraStatusReason = "ResourceNotFound"
	ResourceReadError         TigeraStatusReason = "ResourceReadError"
	ResourceUpdateError       TigeraStatusReason = "ResourceUpdateError"
	Unknown                   TigeraStatusReason = "Unknown"
)
