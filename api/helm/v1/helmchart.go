package v1

import (
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// HelmChart keeps one Helm release installed. The release has the object's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=hc
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.spec.chart`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="TargetNamespace",type=string,JSONPath=`.spec.targetNamespace`
// +kubebuilder:printcolumn:name="Bootstrap",type=boolean,JSONPath=`.spec.bootstrap`
// +kubebuilder:printcolumn:name="Failed",type=string,JSONPath=`.status.conditions[?(@.type=='Failed')].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.status.jobName`,priority=10
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   HelmChartSpec   `json:"spec,omitempty"`
	Status HelmChartStatus `json:"status,omitempty"`
}

// HelmChartList is a list of HelmCharts.
//
// +kubebuilder:object:root=true
type HelmChartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmChart `json:"items"`
}

// HelmChartSpec says which chart to install, where, and with which values.
type HelmChartSpec struct {
	// Chart is a chart name in repo, the URL of an archive, or an oci:// reference. Helm: the CHART argument.
	Chart string `json:"chart,omitempty"`
	// Repo is the URL of the chart repository. Helm: --repo.
	Repo string `json:"repo,omitempty"`
	// Version is a chart version or a range of them; empty means the newest stable one. Helm: --version.
	Version string `json:"version,omitempty"`
	// ChartContent is a chart archive in base64, used in place of chart and version. Helm: the CHART argument.
	ChartContent string `json:"chartContent,omitempty"`

	// TargetNamespace holds the release and its records; empty means this object's namespace. Helm: --namespace.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// CreateNamespace creates the target namespace on install. It is never deleted. Helm: --create-namespace.
	CreateNamespace bool `json:"createNamespace,omitempty"`

	// ValuesContent is a values file as YAML text, and the lowest layer above the chart's defaults. Helm: --values.
	ValuesContent string `json:"valuesContent,omitempty"`
	// Values is a values file as structured data, layered over valuesContent. Helm: --values.
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// ValuesSecrets are values files kept in Secrets, layered over values in the order listed. Helm: --values.
	ValuesSecrets []SecretSpec `json:"valuesSecrets,omitempty"`
	// Set gives single values by path and wins over every other layer, a HelmChartConfig's too.
	// Integers and the strings true, false and null are typed; all else is a string. Helm: --set, --set-string.
	Set map[string]intstr.IntOrString `json:"set,omitempty"`

	// RepoCA is a PEM bundle to trust for the chart's server. Helm: --ca-file.
	RepoCA string `json:"repoCA,omitempty"`
	// RepoCAConfigMap names a ConfigMap whose every key is a PEM bundle to trust beside repoCA. Helm: --ca-file.
	RepoCAConfigMap *corev1.LocalObjectReference `json:"repoCAConfigMap,omitempty"`
	// AuthSecret names a Secret with credentials for repo: username and password, or tls.crt and tls.key.
	// Helm: --username and --password, or --cert-file and --key-file.
	AuthSecret *corev1.LocalObjectReference `json:"authSecret,omitempty"`
	// AuthPassCredentials also sends those credentials to other hosts that the index names. Helm: --pass-credentials.
	AuthPassCredentials bool `json:"authPassCredentials,omitempty"`
	// DockerRegistrySecret names a Secret whose .dockerconfigjson logs in to an oci:// registry. Helm: --registry-config.
	DockerRegistrySecret *corev1.LocalObjectReference `json:"dockerRegistrySecret,omitempty"`
	// InsecureSkipTLSVerify downloads the chart without checking the server's certificate. Helm: --insecure-skip-tls-verify.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// PlainHTTP talks to an oci:// registry without TLS. Helm: --plain-http.
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// Timeout bounds an install or upgrade with its hooks; empty means five minutes. Helm: --timeout.
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// FailurePolicy says what happens to a failed release: reinstall, abort or retry.
	// +kubebuilder:default=reinstall
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// TakeOwnership adopts existing objects that no release owns. Helm: --take-ownership.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// ServerSide chooses server-side apply. Empty means auto: on for an install, and as before for an upgrade. Helm: --server-side.
	ServerSide ServerSide `json:"serverSide,omitempty"`
	// ForceConflicts takes fields from their other managers in a server-side apply. Helm: --force-conflicts.
	ForceConflicts bool `json:"forceConflicts,omitempty"`
	// Driver is the kind of object that stores the release's records. It cannot be changed. Helm: HELM_DRIVER.
	// +kubebuilder:default=secret
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driver is immutable after creation"
	Driver HelmDriver `json:"driver,omitempty"`
	// HelmVersion is obsolete, and must be empty or v3.
	HelmVersion string `json:"helmVersion,omitempty"`

	// ServiceAccountName names an account in this object's namespace whose rights the release is
	// installed with. Only Keelson knows this field. Helm: --kube-as-user.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Bootstrap marks a chart that the cluster needs before it can run ordinary pods, such as its network.
	Bootstrap bool `json:"bootstrap,omitempty"`
	// JobImage replaces the default image where Helm runs in a Job.
	JobImage string `json:"jobImage,omitempty"`
	// BackOffLimit is how often such a Job is retried; empty means 1000 times.
	BackOffLimit *int32 `json:"backOffLimit,omitempty"`
	// PodSecurityContext replaces the whole security context of such a Job's pod.
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`
	// SecurityContext replaces the whole security context of such a Job's container.
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
}

// SecretSpec picks values files out of a Secret in the object's own namespace.
type SecretSpec struct {
	// Name is the Secret's name.
	Name string `json:"name,omitempty"`
	// Keys each hold one values file; a later key wins.
	Keys []string `json:"keys,omitempty"`
	// IgnoreUpdates makes the Secret optional, and stops a change to it from causing an upgrade.
	IgnoreUpdates bool `json:"ignoreUpdates,omitempty"`
}

// FailurePolicy says what happens to a failed release.
//
// +kubebuilder:validation:Enum=abort;reinstall;retry
type FailurePolicy string

const (
	// FailurePolicyAbort leaves the release for a person to repair.
	FailurePolicyAbort FailurePolicy = "abort"
	// FailurePolicyReinstall allows the release to be uninstalled and installed again.
	FailurePolicyReinstall FailurePolicy = "reinstall"
	// FailurePolicyRetry upgrades the release in place.
	FailurePolicyRetry FailurePolicy = "retry"

	// DefaultFailurePolicy holds when neither a chart nor its config has a policy.
	DefaultFailurePolicy = FailurePolicyReinstall
)

// HelmDriver is the kind of object that stores a release's records.
//
// +kubebuilder:validation:Enum=secret;configmap
type HelmDriver string

// The values of HelmDriver.
const (
	HelmDriverSecret    HelmDriver = "secret"
	HelmDriverConfigMap HelmDriver = "configmap"
)

// ServerSide chooses between server-side and client-side apply.
//
// +kubebuilder:validation:Enum="true";"false";"auto"
type ServerSide string

// The values of ServerSide.
const (
	ServerSideTrue  ServerSide = "true"
	ServerSideFalse ServerSide = "false"
	ServerSideAuto  ServerSide = "auto"
)

// HelmChartStatus reports on the release.
type HelmChartStatus struct {
	// JobName names the Job that installs or deletes the release, where Helm runs in a Job.
	JobName string `json:"jobName,omitempty"`
	// Conditions say whether the release is ready or has failed, and why.
	// +listType=map
	// +listMapKey=type
	Conditions []HelmChartCondition `json:"conditions,omitempty"`
}

// HelmChartConditionType names a condition of a HelmChart.
type HelmChartConditionType string

const (
	// HelmChartJobCreated is true once the Job that runs Helm exists.
	HelmChartJobCreated HelmChartConditionType = "JobCreated"
	// HelmChartFailed is true when the chart could not be applied.
	HelmChartFailed HelmChartConditionType = "Failed"
	// HelmChartReady is true while the release is current and its live objects are healthy. Only Keelson sets it.
	HelmChartReady HelmChartConditionType = "Ready"
	// HelmChartWarning is present while there is something that the chart's owner should know.
	HelmChartWarning HelmChartConditionType = "Warning"
)

// HelmChartCondition is one fact about a HelmChart. Unlike a standard condition it has no
// timestamp or generation, and its reason may hold spaces.
type HelmChartCondition struct {
	// Type is Ready, Failed or JobCreated.
	Type HelmChartConditionType `json:"type"`
	// Status is True, False or Unknown.
	Status corev1.ConditionStatus `json:"status"`
	// Reason is the cause in a word or two.
	Reason string `json:"reason,omitempty"`
	// Message is the cause in full.
	Message string `json:"message,omitempty"`
}
