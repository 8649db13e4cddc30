package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KlusterletAddonConfig says which add-ons a managed cluster gets. Its name and its namespace are
// both the name of the ManagedCluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type KlusterletAddonConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   KlusterletAddonConfigSpec   `json:"spec,omitempty"`
	Status KlusterletAddonConfigStatus `json:"status,omitempty"`
}

// KlusterletAddonConfigList is a list of KlusterletAddonConfigs.
//
// +kubebuilder:object:root=true
type KlusterletAddonConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KlusterletAddonConfig `json:"items"`
}

// KlusterletAddonConfigSpec holds a switch for each add-on.
type KlusterletAddonConfigSpec struct {
	// ApplicationManagerConfig switches application-manager.
	ApplicationManagerConfig KlusterletAddonAgentConfigSpec `json:"applicationManager"`
	// CertPolicyControllerConfig switches cert-policy-controller.
	CertPolicyControllerConfig KlusterletAddonAgentConfigSpec `json:"certPolicyController"`
	// PolicyController switches config-policy-controller and governance-policy-framework.
	PolicyController KlusterletAddonAgentConfigSpec `json:"policyController"`
	// SearchCollectorConfig switches search-collector.
	SearchCollectorConfig KlusterletAddonAgentConfigSpec `json:"searchCollector"`
	// IAMPolicyControllerConfig is retired. Its add-on is deleted whatever this says.
	// +optional
	IAMPolicyControllerConfig KlusterletAddonAgentConfigSpec `json:"iamPolicyController,omitzero"`
	// ProxyConfig is for the add-ons whose proxyPolicy is CustomProxy.
	// +optional
	ProxyConfig ProxyConfig `json:"proxyConfig,omitzero"`

	// Version is retired, and is not read.
	Version string `json:"version,omitempty"`
	// ClusterName is retired, and is not read.
	// +kubebuilder:validation:MinLength=1
	ClusterName string `json:"clusterName,omitempty"`
	// ClusterNamespace is retired, and is not read.
	// +kubebuilder:validation:MinLength=1
	ClusterNamespace string `json:"clusterNamespace,omitempty"`
	// ClusterLabels is retired, and is not read.
	ClusterLabels map[string]string `json:"clusterLabels,omitempty"`
}

// KlusterletAddonAgentConfigSpec is the switch of one add-on.
type KlusterletAddonAgentConfigSpec struct {
	// Enabled installs the add-on. Otherwise it is deleted, whoever installed it.
	// +optional
	Enabled bool `json:"enabled"`
	// ProxyPolicy says which proxy the add-on's agent uses. Unset means none.
	ProxyPolicy ProxyPolicy `json:"proxyPolicy,omitempty"`
}

// ProxyPolicy says where an agent's proxy comes from.
//
// +kubebuilder:validation:Enum=Disabled;OCPGlobalProxy;CustomProxy
type ProxyPolicy string

// An agent has no proxy, that of the cluster's install config, or that of the spec.
const (
	ProxyPolicyDisable        ProxyPolicy = "Disabled"
	ProxyPolicyOCPGlobalProxy ProxyPolicy = "OCPGlobalProxy"
	ProxyPolicyCustomProxy    ProxyPolicy = "CustomProxy"
)

// The keys of GlobalValues.ProxyConfig.
const (
	HTTPProxy  = "HTTP_PROXY"
	HTTPSProxy = "HTTPS_PROXY"
	NoProxy    = "NO_PROXY"
)

// ProxyConfig is a proxy, and what is reached without it.
type ProxyConfig struct {
	// HTTPProxy is the URL of the proxy for HTTP requests.
	HTTPProxy string `json:"httpProxy,omitempty"`
	// HTTPSProxy is the URL of the proxy for HTTPS requests.
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	// NoProxy lists hosts and networks to reach directly, separated by commas. Name the hub's API
	// server here, and any nodes outside the machine network.
	NoProxy string `json:"noProxy,omitempty"`
}

// KlusterletAddonConfigStatus reports the detected proxy, and whether the add-ons are as the spec says.
type KlusterletAddonConfigStatus struct {
	// OCPGlobalProxy is the proxy of the cluster's install config.
	// +optional
	OCPGlobalProxy ProxyConfig `json:"ocpGlobalProxy,omitzero"`
	// Conditions are OCPGlobalProxyDetected and Ready, and Stalled and Warning while they hold.
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// OCPGlobalProxyDetected is the condition that tells of the install config.
const OCPGlobalProxyDetected = "OCPGlobalProxyDetected"

// The reasons of OCPGlobalProxyDetected.
const (
	ReasonOCPGlobalProxyDetected     = "OCPGlobalProxyDetected"
	ReasonOCPGlobalProxyNotDetected  = "OCPGlobalProxyNotDetected"
	ReasonOCPGlobalProxyDetectedFail = "OCPGlobalProxyNotDetectedFail"
)

// GlobalValues is what an add-on's chart reads under "global". A config sets only the last three.
type GlobalValues struct {
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	ImagePullSecret string            `json:"imagePullSecret,omitempty"`
	ImageOverrides  map[string]string `json:"imageOverrides,omitempty"`
	NodeSelector    map[string]string `json:"nodeSelector,omitempty"`
	ProxyConfig     map[string]string `json:"proxyConfig,omitempty"`
}

// AddonAgentConfig is a config together with its cluster. It is never stored, and is here for
// programs that were written against the original's types.
type AddonAgentConfig struct {
	KlusterletAddonConfig    *KlusterletAddonConfig
	ManagedCluster           *metav1.PartialObjectMetadata
	NodeSelector             map[string]string
	ImagePullSecret          string
	ImagePullSecretNamespace string
	ImagePullPolicy          corev1.PullPolicy
}
