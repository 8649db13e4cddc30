package v1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Installation installs Calico. The one named "default" does so; "overlay" is merged over it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name in ['default', 'overlay', 'tigera-secure']",message="metadata.name must be default, overlay or tigera-secure"
type Installation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec InstallationSpec `json:"spec,omitempty"`
	// +optional
	Status InstallationStatus `json:"status,omitzero"`
}

// InstallationList is a list of Installations.
//
// +kubebuilder:object:root=true
type InstallationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Installation `json:"items"`
}

// InstallationSpec is the user's wish. Keelson never writes to it.
type InstallationSpec struct {
	Variant ProductVariant `json:"variant,omitempty"`
	// KubernetesProvider is detected if empty.
	KubernetesProvider Provider `json:"kubernetesProvider,omitempty"`

	// Registry replaces "quay.io" in image names.
	Registry string `json:"registry,omitempty"`
	// ImagePath replaces "calico" in image names.
	ImagePath string `json:"imagePath,omitempty"`
	// ImagePrefix goes before the last part of each image name.
	ImagePrefix string `json:"imagePrefix,omitempty"`
	// ImagePullSecrets names Secrets in the operator's namespace.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	CNI           *CNISpec           `json:"cni,omitempty"`
	CalicoNetwork *CalicoNetworkSpec `json:"calicoNetwork,omitempty"`
	NetworkPolicy *NetworkPolicySpec `json:"networkPolicy,omitempty"`
	Logging       *Logging           `json:"logging,omitempty"`
	Azure         *Azure             `json:"azure,omitempty"`

	NodeMetricsPort  *int32 `json:"nodeMetricsPort,omitempty"`
	TyphaMetricsPort *int32 `json:"typhaMetricsPort,omitempty"`
	// FlexVolumePath is a host directory, or None.
	FlexVolumePath string `json:"flexVolumePath,omitempty"`
	// KubeletVolumePluginPath is the kubelet's directory, or None for no CSI driver.
	KubeletVolumePluginPath string           `json:"kubeletVolumePluginPath,omitempty"`
	TLSCipherSuites         []TLSCipherSuite `json:"tlsCipherSuites,omitempty"`

	// ControlPlaneNodeSelector places kube-controllers.
	ControlPlaneNodeSelector map[string]string `json:"controlPlaneNodeSelector,omitempty"`
	// ControlPlaneTolerations add to those of kube-controllers and replace those of Typha.
	ControlPlaneTolerations []corev1.Toleration `json:"controlPlaneTolerations,omitempty"`
	// +optional
	NodeUpdateStrategy appsv1.DaemonSetUpdateStrategy `json:"nodeUpdateStrategy,omitzero"`

	CalicoNodeDaemonSet             *WorkloadOverride            `json:"calicoNodeDaemonSet,omitempty"`
	TyphaDeployment                 *WorkloadOverride            `json:"typhaDeployment,omitempty"`
	CalicoKubeControllersDeployment *WorkloadOverride            `json:"calicoKubeControllersDeployment,omitempty"`
	CSINodeDriverDaemonSet          *WorkloadOverride            `json:"csiNodeDriverDaemonSet,omitempty"`
	TyphaPodDisruptionBudget        *PodDisruptionBudgetOverride `json:"typhaPodDisruptionBudget,omitempty"`
	// ComponentResources gives way to a workload's own override.
	ComponentResources []ComponentResource `json:"componentResources,omitempty"`
	// TyphaAffinity gives way to the affinity in TyphaDeployment.
	TyphaAffinity *TyphaAffinity `json:"typhaAffinity,omitempty"`

	// ControlPlaneReplicas has no effect.
	ControlPlaneReplicas *int32 `json:"controlPlaneReplicas,omitempty"`
	// Proxy has no effect.
	Proxy *Proxy `json:"proxy,omitempty"`
	// ServiceCIDRs has no effect.
	ServiceCIDRs []string `json:"serviceCIDRs,omitempty"`
	// CalicoNodeWindowsDaemonSet has no effect.
	// +kubebuilder:pruning:PreserveUnknownFields
	CalicoNodeWindowsDaemonSet *runtime.RawExtension `json:"calicoNodeWindowsDaemonSet,omitempty"`
	// CalicoWindowsUpgradeDaemonSet has no effect.
	// +kubebuilder:pruning:PreserveUnknownFields
	CalicoWindowsUpgradeDaemonSet *runtime.RawExtension `json:"calicoWindowsUpgradeDaemonSet,omitempty"`

	// WindowsNodes is refused.
	// +kubebuilder:pruning:PreserveUnknownFields
	WindowsNodes *runtime.RawExtension `json:"windowsNodes,omitempty"`
	// CertificateManagement is refused.
	// +kubebuilder:pruning:PreserveUnknownFields
	CertificateManagement *runtime.RawExtension `json:"certificateManagement,omitempty"`
	// NonPrivileged is refused if Enabled.
	NonPrivileged string `json:"nonPrivileged,omitempty"`
	// FIPSMode is refused if Enabled.
	FIPSMode Toggle `json:"fipsMode,omitempty"`
}

// InstallationStatus says what is installed.
type InstallationStatus struct {
	Variant       ProductVariant `json:"variant,omitempty"`
	CalicoVersion string         `json:"calicoVersion,omitempty"`
	// ImageSet names the ImageSet in use, if any.
	ImageSet string `json:"imageSet,omitempty"`
	MTU      int32  `json:"mtu,omitempty"`
	// Computed is the spec with its defaults and the overlay.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Computed   *InstallationSpec  `json:"computed,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Toggle switches a feature on or off. Empty means the feature's default.
//
// +kubebuilder:validation:Enum=Enabled;Disabled
type Toggle string

// The values of a Toggle.
const (
	Enabled  Toggle = "Enabled"
	Disabled Toggle = "Disabled"
)

// ProductVariant is the edition of Calico. Keelson installs only Calico itself.
//
// +kubebuilder:validation:Enum=Calico;CalicoEnterprise;TigeraSecureEnterprise
type ProductVariant string

// The variants.
const (
	Calico                 ProductVariant = "Calico"
	CalicoEnterprise       ProductVariant = "CalicoEnterprise"
	TigeraSecureEnterprise ProductVariant = "TigeraSecureEnterprise"
)

// Provider is a Kubernetes distribution that needs settings of its own.
//
// +kubebuilder:validation:Enum="";EKS;GKE;AKS;OpenShift;DockerEnterprise;RKE2;TKG;Kind
type Provider string

// The providers.
const (
	ProviderNone      Provider = ""
	ProviderEKS       Provider = "EKS"
	ProviderGKE       Provider = "GKE"
	ProviderAKS       Provider = "AKS"
	ProviderOpenShift Provider = "OpenShift"
	ProviderDockerEE  Provider = "DockerEnterprise"
	ProviderRKE2      Provider = "RKE2"
	ProviderTKG       Provider = "TKG"
	ProviderKind      Provider = "Kind"
)

// NetworkPolicySpec governs the policies that protect Calico's own pods.
type NetworkPolicySpec struct {
	ManagePolicies Toggle `json:"managePolicies,omitempty"`
}

// Logging holds log settings.
type Logging struct {
	CNI *CNILogging `json:"cni,omitempty"`
}

// CNILogging sets the level and rotation of the CNI plugin's log on each host.
type CNILogging struct {
	LogSeverity       LogLevel           `json:"logSeverity,omitempty"`
	LogFileMaxSize    *resource.Quantity `json:"logFileMaxSize,omitempty"`
	LogFileMaxAgeDays *int32             `json:"logFileMaxAgeDays,omitempty"`
	LogFileMaxCount   *int32             `json:"logFileMaxCount,omitempty"`
}

// LogLevel is the least severe kind of message that is logged.
//
// +kubebuilder:validation:Enum=Error;Warning;Info;Debug
type LogLevel string

// The log levels.
const (
	LogLevelError LogLevel = "Error"
	LogLevelWarn  LogLevel = "Warning"
	LogLevelInfo  LogLevel = "Info"
	LogLevelDebug LogLevel = "Debug"
)

// Azure holds the settings for AKS.
type Azure struct {
	PolicyMode PolicyMode `json:"policyMode,omitempty"`
}

// PolicyMode says whether Calico's namespace is labelled as exempt from Azure Policy, or left to the user.
//
// +kubebuilder:validation:Enum=Default;Manual
type PolicyMode string

// The policy modes.
const (
	PolicyModeDefault PolicyMode = "Default"
	PolicyModeManual  PolicyMode = "Manual"
)

// TLSCipherSuite names a cipher suite as crypto/tls does.
type TLSCipherSuite struct {
	Name string `json:"name,omitempty"`
}

// Proxy holds HTTP proxy settings.
type Proxy struct {
	HTTPProxy  string `json:"httpProxy,omitempty"`
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	NoProxy    string `json:"noProxy,omitempty"`
}
