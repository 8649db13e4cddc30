package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// ClusterSettingsKind is the kind of ClusterSettings.
	ClusterSettingsKind = "ClusterSettings"
	// ClusterSettingsName is the name of its one object.
	ClusterSettingsName = "default"

	// AnnotationSkipSettings keeps ClusterSettings from an add-on or from one workload. It is "all",
	// or fields of ClusterSettingsSpec separated by commas.
	AnnotationSkipSettings = "keelson.dev/skip-settings"
)

// ClusterSettings holds what the pods of every add-on in a cluster have in common.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,path=clustersettings,singular=clustersettings
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="the name must be default"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterSettings struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterSettingsSpec   `json:"spec,omitempty"`
	Status ClusterSettingsStatus `json:"status,omitempty"`
}

// ClusterSettingsList is a list of ClusterSettings.
//
// +kubebuilder:object:root=true
type ClusterSettingsList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterSettings `json:"items"`
}

// ClusterSettingsSpec says what changes in the pod templates of every add-on, and who is told of add-ons.
type ClusterSettingsSpec struct {
	// Mirrors send image pulls to other registries. The last rule that changes an image wins.
	// +listType=atomic
	Mirrors []Mirror `json:"mirrors,omitempty"`
	// Images replace single images. The result then goes through Mirrors.
	// +listType=map
	// +listMapKey=name
	Images []ImageOverride `json:"images,omitempty"`
	// ImagePullSecrets are added to every pod. They must exist in the pod's namespace.
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// ImagePullPolicy replaces that of every container.
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// Proxy is given to every container that sets no proxy variable itself.
	Proxy *Proxy `json:"proxy,omitempty"`
	// NodeSelector is added to every pod but those of DaemonSets. A pod's own keys win.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are added to every pod.
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Notifications are the destinations to which the operator sends events.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Notifications []Notification `json:"notifications,omitempty"`
}

// Notification is one destination of events.
type Notification struct {
	// SecretRef names a Secret whose key "address" holds a shoutrrr URL, such as slack://... or generic+https://....
	SecretRef SecretReference `json:"secretRef"`
	// Events are those to send. The default is all.
	// +listType=set
	Events []EventType `json:"events,omitempty"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace defaults to keelson-system.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
}

// EventType is what has happened to an add-on.
// +kubebuilder:validation:Enum=Ready;Failed;Recovered;DriftCorrected
type EventType string

// The types of events.
const (
	// EventReady says that a new revision is ready.
	EventReady EventType = "Ready"
	// EventFailed says that an add-on has failed, for a cause of its own.
	EventFailed EventType = "Failed"
	// EventRecovered says that an add-on which had failed is ready.
	EventRecovered EventType = "Recovered"
	// EventDriftCorrected says that objects were restored to their manifests.
	EventDriftCorrected EventType = "DriftCorrected"
)

// Mirror moves the images under one prefix to another.
type Mirror struct {
	// Source is a registry, or a path in one, such as "docker.io" or "quay.io/jetstack".
	// "*" matches every image, and keeps its registry as part of the path.
	// +kubebuilder:validation:MinLength=1
	Source string `json:"source"`
	// Mirror takes the place of Source.
	// +kubebuilder:validation:MinLength=1
	Mirror string `json:"mirror"`
}

// ImageOverride replaces the name, the tag or the digest of one image.
type ImageOverride struct {
	// Name is the image without tag or digest, such as "nginx" or "quay.io/jetstack/cert-manager-webhook".
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// NewName replaces the name.
	NewName string `json:"newName,omitempty"`
	// NewTag replaces the tag, and drops the image's own digest.
	NewTag string `json:"newTag,omitempty"`
	// Digest pins the image.
	Digest string `json:"digest,omitempty"`
}

// Proxy says how pods reach the outside.
type Proxy struct {
	// HTTPProxy is the URL of the proxy for HTTP requests.
	HTTPProxy string `json:"httpProxy,omitempty"`
	// HTTPSProxy is the URL of the proxy for HTTPS requests.
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	// NoProxy lists hosts, domains and networks to reach directly, besides the cluster's own.
	// +listType=atomic
	NoProxy []string `json:"noProxy,omitempty"`
}

// ClusterSettingsStatus reports whether the settings are in force.
type ClusterSettingsStatus struct {
	// NoProxy is the computed list, as containers get it.
	NoProxy string `json:"noProxy,omitempty"`
	// Conditions say whether the settings are valid, and if not, why.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
