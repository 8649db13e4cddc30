package flux

import (
	"crypto/x509"
	"encoding/base64"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/object"
)

// Normalize leaves out of a built object what Flux does not apply either.
func Normalize(u *unstructured.Unstructured) {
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

// AddMetadata sets labels and annotations on an object, over those that it has.
func AddMetadata(u *unstructured.Unstructured, common *kustomizev1.CommonMetadata) {
	if common == nil {
		return
	}
	if len(common.Labels) > 0 {
		u.SetLabels(labels.Merge(u.GetLabels(), common.Labels))
	}
	if len(common.Annotations) > 0 {
		u.SetAnnotations(labels.Merge(u.GetAnnotations(), common.Annotations))
	}
}
