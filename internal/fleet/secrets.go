package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
)

func isSecret(o manifest.Object) bool { return o.GroupVersionKind().GroupKind() == object.Secret }

// isEncrypted reports whether an object can be read only with a SOPS key, which only its cluster has.
func isEncrypted(o manifest.Object) bool { return sops.IsEncrypted(o.Unstructured) }

// checkEncryption refuses what a cluster could not open, and for a ManifestWork any plain value of a Secret.
func checkEncryption(o manifest.Object, public bool) error {
	if isEncrypted(o) && (!isSecret(o) || sops.IsCiphertext(o.GetName())) {
		return errors.New("a Rollout can carry only Secrets in encrypted form; have SOPS encrypt their data and stringData alone")
	}
	if !public || !isSecret(o) {
		return nil
	}
	const advice = "a ManifestWork is not secret, so encrypt the Secret with SOPS"
	if copied := o.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; copied != "" && !sops.IsCiphertext(copied) {
		return errors.New("kubectl has copied its values into an annotation; " + advice + ", and remove that annotation")
	}
	for _, field := range []string{"data", "stringData"} {
		values, _ := o.Object[field].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			alone := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": object.Secret.Kind, field: map[string]any{key: text}}}
			if safe := text == "" || (sops.HasMetadata(o.Unstructured) && sops.IsCiphertext(text)) || sops.IsEncrypted(alone); !isText || !safe {
				return fmt.Errorf("%s.%s is not encrypted; %s", field, key, advice)
			}
		}
	}
	return nil
}

// Split sets apart the encrypted Secrets, which cannot be checked before they reach their cluster.
func (d *Delivery) Split() (plain []manifest.Object, encrypted []*object.Object) {
	for _, o := range d.Objects {
		if !isEncrypted(o) {
			plain = append(plain, o)
			continue
		}
		o.SetNamespace(cmp.Or(o.GetNamespace(), d.Namespace))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{keelsonv1.AnnotationDecrypt: "true"}))
		encrypted = append(encrypted, object.Freeze(o.Unstructured))
	}
	return plain, encrypted
}
