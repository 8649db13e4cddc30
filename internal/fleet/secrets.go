package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

func isSecret(o manifest.Object) bool { return o.GroupVersionKind().GroupKind() == object.Secret }

// isEncrypted reports whether an object can be read only with a SOPS key, which only its cluster has.
func isEncrypted(o manifest.Object) bool { return sops.IsEncrypted(o.Unstructured) }

// checkEncryption refuses what a cluster could not open, and for a ManifestWork any plain value of
// a Secret and any credential.
func checkEncryption(o manifest.Object, public bool) error {
	if isEncrypted(o) && (!isSecret(o) || sops.IsCiphertext(o.GetName())) {
		return errors.New("a Rollout can carry only Secrets in encrypted form; have SOPS encrypt their data and stringData alone")
	}
	if !public {
		return nil
	} else if !isSecret(o) {
		return checkCredentials(o)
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

// AdviceForValues says how a Helm value is kept out of ManifestWorks.
const AdviceForValues = "a ManifestWork is not secret, so put it in a Secret that SOPS has encrypted, " +
	"and name that in valuesSecrets (HelmChart, HelmChartConfig) or valuesFrom (HelmRelease)"

// checkCredentials refuses a value under a key such as password, and a URL with a login or a token.
func checkCredentials(o manifest.Object) error {
	if o.GroupVersionKind().GroupKind() == object.CRD {
		return nil
	}
	found := secret.Leaves(o.Object, func(leaf secret.Leaf) bool { return secret.CertainCredential(leaf) != "" })
	if len(found) == 0 {
		return nil
	}
	path, what := strings.Join(found[0].Path, "."), "is not encrypted"
	if key := secret.CertainCredential(found[0]); key != found[0].Key {
		what = "holds " + key + ", which is not encrypted"
	} else if !secret.IsCredentialKey(key) {
		what = "holds a URL with a login or a token"
	}
	advice := "a ManifestWork is not secret, so keep it in a Secret that SOPS has encrypted and refer to that, or apply this object on the cluster itself"
	switch group := o.GroupVersionKind().Group; {
	case strings.HasPrefix(group, "helm.") && (strings.HasPrefix(path, "spec.values") || strings.HasPrefix(path, "spec.set.")):
		advice = AdviceForValues
	case group == "helm.cattle.io":
		advice = "a ManifestWork is not secret, so name the chart in a repo or a registry, put the login in a Secret that SOPS has encrypted, and name that in authSecret or dockerRegistrySecret"
	case group == "source.toolkit.fluxcd.io":
		advice = "a ManifestWork is not secret, so put the login in a Secret that SOPS has encrypted, and name that in secretRef"
	}
	return fmt.Errorf("%s %s; %s", path, what, advice)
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
		encrypted = append(encrypted, object.FromUnstructured(o.Unstructured))
	}
	return plain, encrypted
}
