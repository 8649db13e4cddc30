// Package apply writes objects by server-side apply on behalf of an owner, notices when they
// drift, and deletes them behind the one guard against losing anything.
package apply

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// Manager is the field manager of plain objects.
	Manager = "keelson"

	// AnnotationOwner names the add-on that applies a plain object.
	AnnotationOwner = "keelson.dev/owner"
	// AnnotationDigest identifies the manifest that a plain object was last applied from.
	AnnotationDigest = "keelson.dev/applied-digest"
	// AnnotationDecrypted identifies decrypted content. A set holds only the name of such an object, with
	// this annotation; the command that has the key writes it.
	AnnotationDecrypted = "keelson.dev/sealed"
	labelManaged        = "keelson.dev/managed"

	annotationHook             = "helm.sh/hook"
	labelManagedBy             = "app.kubernetes.io/managed-by"
	annotationRelease          = "meta.helm.sh/release-name"
	annotationReleaseNamespace = "meta.helm.sh/release-namespace"
)

// Owner is how an add-on marks its objects.
type Owner struct {
	Manager string
	// Annotations and Labels identify the owner. Labels count only on an object that Keelson has not
	// annotated yet, which is how one is taken over from an API's original controller.
	Annotations, Labels map[string]string
	// Controller, if set, becomes the objects' controlling owner reference.
	Controller *metav1.OwnerReference
	// Standalone, if set, picks the objects that get no such reference, and so are safe from the garbage collector.
	Standalone func(metav1.Object) bool
	// Recognizes, if set, decides what the owner owns, in place of its annotations and labels.
	Recognizes func(live metav1.Object) bool
	// Exclusive owners take back the fields that another controller has changed, and take over all
	// those of an object that they adopt.
	Exclusive bool
	// HookRuns are the times at which a release's hooks ran, unless MarkHookWrites has followed them.
	HookRuns []HookRun
	// NeverWithdraws has objects deleted even if they existed before and have content of others.
	NeverWithdraws bool
	// SkipPrune, if set, picks further live objects that are never deleted.
	SkipPrune func(live metav1.Object) bool
	// Ignored, if set, returns the paths of a manifest that are written only when its object is created.
	// Each is the tokens of a JSON pointer.
	Ignored func(manifest *unstructured.Unstructured) [][]string
	// The watch label is common to many owners, so that one watch per kind serves them all.
	watchLabel, watchValue string
}

// ReleaseOwner marks objects as Helm does.
func ReleaseOwner(namespace, name, manager string) Owner {
	return Owner{
		Manager:     manager,
		Annotations: map[string]string{annotationRelease: name, annotationReleaseNamespace: namespace},
		watchLabel:  labelManagedBy, watchValue: "Helm",
	}
}

// SetOwner marks the plain objects of an add-on.
func SetOwner(addon object.Ref) Owner {
	return Owner{
		Manager:     Manager,
		Annotations: map[string]string{AnnotationOwner: addon.ID()},
		watchLabel:  labelManaged, watchValue: "true",
	}
}

// WithDigest returns a plain object in its namespace, with the digest by which a later pass knows its manifest.
func WithDigest(o *object.Object, namespace string) *object.Object {
	u := o.ToUnstructured()
	u.SetNamespace(namespace)
	object.FoldStringData(u)
	annotations := map[string]string{}
	maps.Copy(annotations, u.GetAnnotations())
	delete(annotations, AnnotationDigest)
	u.SetAnnotations(annotations)
	annotations[AnnotationDigest] = object.Digest(u.Object)
	u.SetAnnotations(annotations)
	return object.FromUnstructured(u)
}

// StripMetadata removes what any owner adds to an object, and what the server keeps of its own.
func StripMetadata(u *unstructured.Unstructured) {
	for _, key := range []string{AnnotationOwner, AnnotationDigest, AnnotationApplied, AnnotationDecrypted, AnnotationReclaiming, annotationRelease, annotationReleaseNamespace} {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
	}
	for _, key := range []string{labelManaged, labelManagedBy} {
		unstructured.RemoveNestedField(u.Object, "metadata", "labels", key)
	}
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	delete(u.Object, "status")
}

// OwnerOf describes who an object's marks say owns it, or returns "".
func OwnerOf(live metav1.Object) string {
	annotations := live.GetAnnotations()
	if name := annotations[annotationRelease]; name != "" {
		return "Helm release " + annotations[annotationReleaseNamespace] + "/" + name
	}
	return annotations[AnnotationOwner]
}

// String describes the owner as OwnerOf describes its objects.
func (o Owner) String() string { return OwnerOf(&metav1.ObjectMeta{Annotations: o.Annotations}) }

func (o Owner) isSet() bool { return o.Annotations[AnnotationOwner] != "" }

// Owns reports whether an object carries the owner's marks.
func (o Owner) Owns(live metav1.Object) bool {
	if o.Recognizes != nil {
		return o.Recognizes(live)
	}
	return hasAll(live.GetAnnotations(), o.Annotations) || (OwnerOf(live) == "" && hasAll(live.GetLabels(), o.Labels))
}

func hasAll(have, want map[string]string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return len(want) > 0
}

// WithMetadata returns the object as the owner applies it.
func (o Owner) WithMetadata(desired *object.Object) *unstructured.Unstructured {
	u := desired.ToUnstructured()
	o.mark(u)
	return u
}

func (o Owner) mark(target metav1.Object) {
	with := func(have map[string]string, more ...map[string]string) map[string]string {
		all := map[string]string{}
		for _, m := range append([]map[string]string{have}, more...) {
			maps.Copy(all, m)
		}
		return all
	}
	target.SetLabels(with(target.GetLabels(), map[string]string{o.watchLabel: o.watchValue}, o.Labels))
	target.SetAnnotations(with(target.GetAnnotations(), o.Annotations))
	if o.Controller != nil && (o.Standalone == nil || !o.Standalone(target)) {
		target.SetOwnerReferences(append(target.GetOwnerReferences(), *o.Controller))
	}
}

// unmark removes the marks by which Owns recognizes an object, whoever wrote them.
func (o Owner) unmark(target *unstructured.Unstructured) {
	for _, key := range append(slices.Collect(maps.Keys(o.Annotations)), AnnotationDigest, AnnotationApplied) {
		unstructured.RemoveNestedField(target.Object, "metadata", "annotations", key)
	}
	for key := range o.Labels {
		unstructured.RemoveNestedField(target.Object, "metadata", "labels", key)
	}
	if o.Watches(target) {
		unstructured.RemoveNestedField(target.Object, "metadata", "labels", o.watchLabel)
	}
	if references := target.GetOwnerReferences(); o.Controller != nil && len(references) > 0 {
		target.SetOwnerReferences(slices.DeleteFunc(references, func(owner metav1.OwnerReference) bool { return owner.UID == o.Controller.UID }))
	}
}

// Watches reports whether an object carries the label under which GetCached finds it.
func (o Owner) Watches(live metav1.Object) bool {
	value, has := live.GetLabels()[o.watchLabel]
	return has && (value == o.watchValue || o.watchValue == "")
}

// GetCached reads the live state of an object from the shared watches; an empty version means the
// preferred one. An object that is expected and is not under the watch label gets a watch of its
// own, since only the label may be gone.
func (o Owner) GetCached(ctx context.Context, view *cluster.View, ref object.Ref, version string, expected bool) (*object.Object, error) {
	live, err := view.Find(ctx, cluster.Query{Kind: ref.GroupKind(), Version: version, Labels: o.watchSelector()}, ref)
	if live != nil || !expected {
		return live, err
	}
	return view.Find(ctx, cluster.Query{Kind: ref.GroupKind(), Version: version, Namespace: ref.Namespace, Name: ref.Name}, ref)
}

// CompatibleOwner marks objects as an API's original controller does, under its field manager. Its
// objects are watched by the presence of the label watched, so those that it left need no change.
func CompatibleOwner(addon object.Ref, manager string, labels map[string]string, watched string) Owner {
	return Owner{Manager: manager, Annotations: map[string]string{AnnotationOwner: addon.ID()}, Labels: labels, watchLabel: watched}
}

// Inherits reports whether an object is a CompatibleOwner's by the original's marks alone.
func (o Owner) Inherits(live metav1.Object) bool {
	return o.watchValue == "" && OwnerOf(live) == "" && o.Owns(live)
}

// Original returns the owner without the marks that Keelson adds.
func (o Owner) Original() Owner {
	o.Annotations = nil
	return o
}

// Keeps reports whether an object is to outlive its manifest.
func (o Owner) Keeps(live metav1.Object) bool {
	return Kept(live) || (o.SkipPrune != nil && o.SkipPrune(live))
}

func (o Owner) watchSelector() string {
	if o.watchValue == "" {
		return o.watchLabel
	}
	return o.watchLabel + "=" + o.watchValue
}
