package secret

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Masked is an object without its secrets.
type Masked struct {
	// Fields has the structure of the object, and so still its secret map keys. Show replaces those.
	Fields map[string]any
	ref    object.Ref
	keys   map[string]bool
	hidden []string
}

func newMasked(u *unstructured.Unstructured) *Masked {
	return &Masked{Fields: runtime.DeepCopyJSON(u.Object), ref: object.RefOf(u), keys: map[string]bool{}}
}

// Mask hides the secrets of a manifest or a live object. Each Comparison that has an object of its
// name tells of further ones.
func Mask(u *unstructured.Unstructured, comparisons ...*Comparison) *Masked {
	m := newMasked(u)
	if marked := Marked(m.Fields); len(marked) > 0 {
		m.Fields = replaceMarked(m.Fields, object.Masked)
		for _, field := range marked {
			if field.Key {
				m.hideKey(field.Path[len(field.Path)-1])
			}
		}
	}
	for _, c := range comparisons {
		if c == nil {
			continue
		}
		// Hooks may share a name, or have only a generated one.
		for _, o := range c.objects {
			if o.Name == m.ref.Name && o.Ref() == m.ref {
				c.mask(m, o)
			}
		}
	}
	if m.ref.GroupKind() != object.CRD {
		hideSecretData(m.Fields)
		m.Fields = MapLeaves(m.Fields, m.hideCredentials)
	}
	return m
}

// MaskRef hides the name and the namespace of an object where they depend on a secret.
func MaskRef(ref object.Ref, comparisons ...*Comparison) object.Ref {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	u.SetName(ref.Name)
	u.SetNamespace(ref.Namespace)
	u.Object = Mask(u, comparisons...).Fields
	ref.Name, ref.Namespace = u.GetName(), u.GetNamespace()
	return ref
}

func (m *Masked) hideKey(key string) { m.keys[key], m.hidden = true, append(m.hidden, key) }

// addonGroups holds the ends of the API groups in which a URL is where an add-on is fetched from.
var addonGroups = []string{"helm.cattle.io", "toolkit.fluxcd.io", "keelson.dev", "kraan.io"}

func (m *Masked) hideCredentials(leaf Leaf) any {
	if leaf.Key == corev1.LastAppliedConfigAnnotation {
		return object.Masked
	}
	value := hideCredentials(leaf)
	text, isText := value.(string)
	if isText && slices.ContainsFunc(addonGroups, func(group string) bool { return strings.HasSuffix(m.ref.Group, group) }) {
		return fault.HideLogins(text)
	}
	return value
}

// Key returns a map key as it may be shown.
func (m *Masked) Key(key string) string {
	if m.keys[key] {
		return object.Masked
	}
	return key
}

// Show copies a part of Fields, with secret map keys masked and numbered.
func (m *Masked) Show(value any) any {
	switch value := value.(type) {
	case map[string]any:
		shown, count := make(map[string]any, len(value)), 0
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name := key
			if m.keys[key] {
				count++
				name = fmt.Sprint(object.Masked, count)
			}
			shown[name] = m.Show(value[key])
		}
		return shown
	case []any:
		shown := make([]any, len(value))
		for i, item := range value {
			shown[i] = m.Show(item)
		}
		return shown
	}
	return value
}

// Object returns the whole object as it may be shown. Its Annotation is left out, since that tells
// the lengths of the secrets.
func (m *Masked) Object() *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: m.Show(m.Fields).(map[string]any)}
	Unmark(u)
	return u
}

// Unmark removes the Annotation.
func Unmark(u *unstructured.Unstructured) {
	annotations, _ := Path{"metadata", "annotations"}.In(u.Object).(map[string]any)
	if _, marked := annotations[Annotation]; marked && len(annotations) == 1 {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations")
	}
	delete(annotations, Annotation)
}
