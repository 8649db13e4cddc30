package calico

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	// storageGroup is where Calico keeps its objects; publicGroup is the view that its API server gives of them.
	storageGroup   = "crd.projectcalico.org"
	publicGroup    = "projectcalico.org"
	openShiftGroup = "config.openshift.io"
)

var (
	nodeKind          = corev1.SchemeGroupVersion.WithKind("Node")
	configMapKind     = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	secretKind        = corev1.SchemeGroupVersion.WithKind("Secret")
	serviceKind       = corev1.SchemeGroupVersion.WithKind("Service")
	endpointSliceKind = discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice")
	daemonSetKind     = appsv1.SchemeGroupVersion.WithKind("DaemonSet")
	deploymentKind    = appsv1.SchemeGroupVersion.WithKind("Deployment")
	imageSetKind      = operatorv1.SchemeGroupVersion.WithKind(operatorv1.ImageSetKind)
	connectionKind    = operatorv1.SchemeGroupVersion.WithKind("ManagementClusterConnection")
	apiServiceKind    = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}

	poolKind               = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "IPPool"}
	felixKind              = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "FelixConfiguration"}
	bgpKind                = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "BGPConfiguration"}
	kubeControllersKind    = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "KubeControllersConfiguration"}
	tierKind               = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "Tier"}
	policyKind             = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "NetworkPolicy"}
	globalPolicyKind       = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "GlobalNetworkPolicy"}
	clusterInformationKind = schema.GroupVersionKind{Group: storageGroup, Version: "v1", Kind: "ClusterInformation"}
	networkKind            = schema.GroupVersionKind{Group: openShiftGroup, Version: "v1", Kind: "Network"}
	infrastructureKind     = schema.GroupVersionKind{Group: openShiftGroup, Version: "v1", Kind: "Infrastructure"}

	// enterpriseKinds are served only where Calico Enterprise's CRDs are installed.
	enterpriseKinds = []string{
		"LogCollector", "LogStorage", "Compliance", "IntrusionDetection",
		"ApplicationLayer", "Monitor", "ManagementCluster", "EgressGateway",
	}
)

// resourceOf is an object of which only the fields in S are read or written.
type resourceOf[S any] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     S                 `json:"spec"`
}

func (r resourceOf[S]) object(kind schema.GroupVersionKind) *unstructured.Unstructured {
	return untyped(kind, &r)
}

func untyped(kind schema.GroupVersionKind, typed any) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	must(err)
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(kind)
	return object
}

// visibleMetadata returns the labels and annotations that Calico's users see. Its API server
// stores those that it is given inside one annotation.
func (r resourceOf[S]) visibleMetadata() operatorv1.Metadata {
	var packed operatorv1.Metadata
	if json.Unmarshal([]byte(r.Metadata.Annotations["projectcalico.org/metadata"]), &packed) != nil {
		packed = operatorv1.Metadata{}
	}
	return operatorv1.Metadata{
		Labels:      union(packed.Labels, r.Metadata.Labels),
		Annotations: union(packed.Annotations, r.Metadata.Annotations),
	}
}

type bgpSpec struct {
	BindMode             string            `json:"bindMode,omitempty"`
	ProgramClusterRoutes operatorv1.Toggle `json:"programClusterRoutes,omitempty"`
}

type clusterInformationSpec struct {
	CalicoVersion string `json:"calicoVersion"`
	ClusterGUID   string `json:"clusterGUID"`
	ClusterType   string `json:"clusterType"`
}

type kubeControllersSpec struct {
	PrometheusMetricsPort int32 `json:"prometheusMetricsPort"`
}

// must is for encoding this package's own types, which no input can make fail.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
