package kustomization

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

// secretKeys names the entries of the map at path that are secret: all of a Secret's, and in any other
// object those that its own set made from a secret.
func secretKeys(u *unstructured.Unstructured, values map[string]string, path ...string) map[string]bool {
	keys := map[string]bool{}
	blanked := secret.Blank(u.Object)
	for key, value := range values {
		without, _ := secret.Path(append(slices.Clip(path), key)).In(blanked).(string)
		keys[key] = u.GroupVersionKind().GroupKind() == object.Secret || without != value
	}
	return keys
}

// noteVariables records which of the variables are secret. Later ones replace earlier ones of the same name.
func (f *finisher) noteVariables(values map[string]string, isSecret map[string]bool) {
	if f.secretVariables == nil {
		f.secretVariables = map[string]bool{}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		f.secretVariables[name] = isSecret[name] || secret.IsCredential(secret.Leaf{Key: name, Value: value})
		if f.secretVariables[name] && !sops.IsCiphertext(value) {
			f.secrets = append(f.secrets, value)
		}
	}
}

// markVariables records on an object where a secret variable went. template is the object before its
// variables were replaced, or nil if they were not.
func (f *finisher) markVariables(u *unstructured.Unstructured, template map[string]any) {
	if template == nil || len(f.secrets) == 0 {
		return
	}
	without := f.variables.Without(template, func(name string) bool { return f.secretVariables[name] }, secret.Blanked)
	fields := secret.Differences(u.Object, without)
	if len(fields) == 0 {
		return
	}
	secret.Mark(u, fields)
	// An expression may have changed a value, and a problem of the build may quote the result.
	for _, text := range secret.MarkedTexts(object.FromUnstructured(u)) {
		if !slices.Contains(f.secrets, text) {
			f.secrets = append(f.secrets, text)
		}
	}
}

// markInherited completes the record of a finished object. Where the Kustomization has any secret, every
// object has a record, so that one without secrets can be told from one that Flux wrote.
func (f *finisher) markInherited(u *unstructured.Unstructured) {
	if len(f.secrets) > 0 || secret.HasMarked(f.object.Annotations) {
		secret.Mark(u, secret.Holding(u.Object, f.inherited))
	}
}

// inheritedSecrets returns what a set above has put into the Kustomization's patches, images and other
// changes. Its variables are followed one by one.
func (b *build) inheritedSecrets() []string {
	if !secret.HasMarked(b.object.Annotations) {
		return nil
	}
	u := b.object.ToUnstructured()
	unstructured.RemoveNestedField(u.Object, "spec", "postBuild")
	return secret.MarkedTexts(object.FromUnstructured(u))
}
