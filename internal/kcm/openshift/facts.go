// Package openshift works out the ConfigMaps and the Secret from which OpenShift's own controllers
// make revisions of kube-controller-manager's static pod.
package openshift

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// The namespaces of the controller manager, of its operator, and of what other operators publish.
const (
	TargetNamespace   = "openshift-kube-controller-manager"
	OperatorNamespace = "openshift-kube-controller-manager-operator"
	ManagedNamespace  = "openshift-config-managed"
)

// The objects that other packages need to name.
var (
	Infrastructure = object.NewRef(schema.GroupKind{Group: "config.openshift.io", Kind: "Infrastructure"}, "", "cluster")
	// SourceSigner is issued by OpenShift and only read. TargetSigner is the copy that signs.
	SourceSigner = object.NewRef(object.Secret, OperatorNamespace, "csr-signer")
	TargetSigner = object.NewRef(object.Secret, TargetNamespace, "csr-signer")
)

var (
	configRef         = object.NewRef(object.ConfigMap, TargetNamespace, "config")
	policyConfigRef   = object.NewRef(object.ConfigMap, TargetNamespace, "cluster-policy-controller-config")
	recyclerRef       = object.NewRef(object.ConfigMap, TargetNamespace, "recycler-config")
	accountCARef      = object.NewRef(object.ConfigMap, TargetNamespace, "serviceaccount-ca")
	kubeconfigRef     = object.NewRef(object.ConfigMap, TargetNamespace, "controller-manager-kubeconfig")
	podRef            = object.NewRef(object.ConfigMap, TargetNamespace, "kube-controller-manager-pod")
	trustedCARef      = object.NewRef(object.ConfigMap, TargetNamespace, "trusted-ca-bundle")
	signerCARef       = object.NewRef(object.ConfigMap, OperatorNamespace, "csr-signer-ca")
	controllerCARef   = object.NewRef(object.ConfigMap, OperatorNamespace, "csr-controller-ca")
	signerIssuersRef  = object.NewRef(object.ConfigMap, OperatorNamespace, "csr-controller-signer-ca")
	apiServerCARef    = object.NewRef(object.ConfigMap, ManagedNamespace, "kube-apiserver-server-ca")
	ingressCARef      = object.NewRef(object.ConfigMap, ManagedNamespace, "default-ingress-cert")
	servingCertRef    = object.NewRef(object.Secret, TargetNamespace, "serving-cert")
	recoveryTokenRef  = object.NewRef(object.Secret, TargetNamespace, "localhost-recovery-client-token")
	recoveryClientRef = object.NewRef(schema.GroupKind{Kind: "ServiceAccount"}, TargetNamespace, "localhost-recovery-client")
)

// Inputs lists every object that Plan looks at, those that it writes included.
func Inputs() []object.Ref {
	return []object.Ref{
		Infrastructure, SourceSigner, TargetSigner, configRef, policyConfigRef, recyclerRef, accountCARef, kubeconfigRef, podRef, trustedCARef,
		signerCARef, controllerCARef, signerIssuersRef, apiServerCARef, ingressCARef, servingCertRef, recoveryTokenRef, recoveryClientRef,
	}
}

// Facts are what a plan depends on, besides the spec and the time.
type Facts struct {
	// Objects holds the Inputs that exist, and Unreadable why one could not be read.
	Objects    map[object.Ref]*object.Object
	Unreadable map[object.Ref]error
	// Getenv gives the images, under the names that OpenShift's operator reads.
	Getenv func(string) string
	// Version is Keelson's.
	Version string
	// Preview is set when the plan is only shown. It then takes its own writes as done.
	Preview bool
	// Foreign is set when another process does the writing, whose environment and version count.
	Foreign bool
}

// read returns nil for an object that does not exist.
func read[T any](f *Facts, ref object.Ref) (*T, error) {
	if err := f.Unreadable[ref]; err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	if f.Objects[ref] == nil {
		return nil, nil
	}
	typed := new(T)
	return typed, f.Objects[ref].Decode(typed)
}

// data returns nil for a ConfigMap that does not exist.
func (f *Facts) data(ref object.Ref) (map[string]string, error) {
	stored, err := read[corev1.ConfigMap](f, ref)
	if stored == nil {
		return nil, err
	}
	return stored.Data, err
}
