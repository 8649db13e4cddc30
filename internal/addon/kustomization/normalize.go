package kustomization

import (
	"crypto/x509"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
)

// normalize leaves out of a built object what Flux does not apply either.
func normalize(u *unstructured.Unstructured) {
	object.FoldStringData(u)
	delete(u.Object, "status")
	for _, field := range []string{"creationTimestamp", "selfLink"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	// Since Kubernetes 1.31 a CRD with a placeholder here is never established, or cannot be updated.
	caBundle := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	if text, _, _ := unstructured.NestedString(u.Object, caBundle...); text != "" && u.GroupVersionKind().GroupKind() == object.CRD {
		bundle, err := base64.StdEncoding.DecodeString(text)
		if err != nil || !x509.NewCertPool().AppendCertsFromPEM(bundle) {
			unstructured.RemoveNestedField(u.Object, caBundle...)
		}
	}
}
