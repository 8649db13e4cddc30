// Package v1 holds KubeControllerManager, the API that configures kube-controller-manager.
//
// +kubebuilder:object:generate=true
// +groupName=operator.openshift.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group, its kind, and the one name that is read.
const (
	GroupName                 = "operator.openshift.io"
	KubeControllerManagerKind = "KubeControllerManager"
	ClusterName               = "cluster"
)

// Annotations for kubeadm clusters, whose settings the schema lacks.
const (
	// InstallerImageAnnotation names the image of Keelson that runs on the control-plane nodes.
	InstallerImageAnnotation = "keelson.dev/installer-image"
	// KubernetesDirAnnotation names the folder of the nodes that holds manifests and pki.
	KubernetesDirAnnotation = "keelson.dev/kubernetes-dir"
	// NodeTimeoutAnnotation is how long a changed manifest has to prove itself on one node.
	NodeTimeoutAnnotation = "keelson.dev/node-timeout"
	// SoakAnnotation is how long a restarted controller manager must stay healthy.
	SoakAnnotation = "keelson.dev/soak"
	// RotateSignerAnnotation set to "true" has client certificates signed by a signer that Keelson rotates.
	RotateSignerAnnotation = "keelson.dev/rotate-csr-signer"
	// SignerLifetimeAnnotation is how long a new signer is valid. It is replaced half-way.
	SignerLifetimeAnnotation = "keelson.dev/csr-signer-lifetime"
	// SignerDelayAnnotation is the least time between publishing a signer and signing with it.
	SignerDelayAnnotation = "keelson.dev/csr-signer-delay"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &KubeControllerManager{}, &KubeControllerManagerList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
