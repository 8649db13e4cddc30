package v1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// WorkloadOverride adjusts one of Calico's DaemonSets or Deployments.
type WorkloadOverride struct {
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`
	// +optional
	Spec WorkloadOverrideSpec `json:"spec,omitzero"`
}

// Metadata adds labels and annotations. Those that Calico needs win.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// WorkloadOverrideSpec adjusts a workload's spec.
type WorkloadOverrideSpec struct {
	// +kubebuilder:validation:Minimum=0
	MinReadySeconds *int32 `json:"minReadySeconds,omitempty"`
	// Strategy is for Typha, Goldmane and Whisker.
	Strategy *TyphaDeploymentStrategy `json:"strategy,omitempty"`
	// +optional
	Template PodTemplateOverride `json:"template,omitzero"`
}

// TyphaDeploymentStrategy replaces the limits of a Deployment's rolling update.
type TyphaDeploymentStrategy struct {
	RollingUpdate *appsv1.RollingUpdateDeployment `json:"rollingUpdate,omitempty"`
}

// PodTemplateOverride adjusts a workload's pods.
type PodTemplateOverride struct {
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`
	// +optional
	Spec PodOverride `json:"spec,omitzero"`
}

// PodOverride adjusts a pod's spec.
type PodOverride struct {
	Containers     []ContainerOverride `json:"containers,omitempty"`
	InitContainers []ContainerOverride `json:"initContainers,omitempty"`
	// NodeSelector adds to the default.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Affinity replaces the default.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// Tolerations replaces the default, even if empty.
	// +optional
	// +nullable
	Tolerations []corev1.Toleration `json:"tolerations,omitzero"`

	// DNSPolicy is for calico-node only.
	DNSPolicy corev1.DNSPolicy `json:"dnsPolicy,omitempty"`
	// DNSConfig is for calico-node only.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`
	// TerminationGracePeriodSeconds is for Typha, Goldmane and Whisker.
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
	// PriorityClassName is for the API server, Goldmane and Whisker.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// TopologySpreadConstraints is for those and Typha.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

// ContainerOverride adjusts the container of that name.
type ContainerOverride struct {
	Name           string                       `json:"name"`
	Resources      *corev1.ResourceRequirements `json:"resources,omitempty"`
	LivenessProbe  *ProbeOverride               `json:"livenessProbe,omitempty"`
	ReadinessProbe *ProbeOverride               `json:"readinessProbe,omitempty"`
	// Ports is for the API server only, which listens on the first.
	Ports []ContainerPort `json:"ports,omitempty"`
}

// ContainerPort is a port of a container.
type ContainerPort struct {
	Name          string `json:"name"`
	ContainerPort int32  `json:"containerPort"`
}

// ProbeOverride adjusts the timing of a probe that the container already has.
type ProbeOverride struct {
	PeriodSeconds       *int32 `json:"periodSeconds,omitempty"`
	TimeoutSeconds      *int32 `json:"timeoutSeconds,omitempty"`
	FailureThreshold    *int32 `json:"failureThreshold,omitempty"`
	InitialDelaySeconds *int32 `json:"initialDelaySeconds,omitempty"`
}

// PodDisruptionBudgetOverride adjusts Typha's disruption budget.
type PodDisruptionBudgetOverride struct {
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`
	// +optional
	Spec PodDisruptionBudgetOverrideSpec `json:"spec,omitzero"`
}

// PodDisruptionBudgetOverrideSpec takes at most one of MinAvailable and MaxUnavailable.
type PodDisruptionBudgetOverrideSpec struct {
	MinAvailable   *intstr.IntOrString `json:"minAvailable,omitempty"`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// +kubebuilder:validation:Enum=IfHealthyBudget;AlwaysAllow
	UnhealthyPodEvictionPolicy *policyv1.UnhealthyPodEvictionPolicyType `json:"unhealthyPodEvictionPolicy,omitempty"`
}

// ComponentResource sets the resources of a component's main container.
type ComponentResource struct {
	ComponentName        ComponentName                `json:"componentName"`
	ResourceRequirements *corev1.ResourceRequirements `json:"resourceRequirements"`
}

// ComponentName is a part of Calico. The Windows ones are refused.
//
// +kubebuilder:validation:Enum=Node;Typha;KubeControllers;NodeWindows;FelixWindows;ConfdWindows
type ComponentName string

// The components that Keelson runs.
const (
	ComponentNameNode            ComponentName = "Node"
	ComponentNameTypha           ComponentName = "Typha"
	ComponentNameKubeControllers ComponentName = "KubeControllers"
)

// TyphaAffinity places Typha.
type TyphaAffinity struct {
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
}
