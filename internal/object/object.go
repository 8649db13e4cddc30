package object

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a Kubernetes object kept as JSON, which takes a tenth of the memory of nested maps.
// It is never changed once made, so it is shared freely.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Managers names the field managers of everything but the status. The field sets are dropped.
	Managers []string
	// Patched names Keelson's annotations that a manager has by an update, and not only by an apply.
	Patched []string
	// Edited is when those managers last changed the object, and Reported when its status was last
	// written. The API server keeps both to the second.
	Edited, Reported time.Time
	// raw is nil for an object that is only its metadata.
	raw []byte
}

// FromUnstructured makes an Object of u, which must hold only JSON values.
func FromUnstructured(u *unstructured.Unstructured) *Object {
	o := &Object{
		TypeMeta: metav1.TypeMeta{APIVersion: u.GetAPIVersion(), Kind: u.GetKind()},
		ObjectMeta: metav1.ObjectMeta{
			Name: u.GetName(), Namespace: u.GetNamespace(), UID: u.GetUID(),
			ResourceVersion: u.GetResourceVersion(), Generation: u.GetGeneration(),
			CreationTimestamp: u.GetCreationTimestamp(), DeletionTimestamp: u.GetDeletionTimestamp(),
			DeletionGracePeriodSeconds: u.GetDeletionGracePeriodSeconds(), Labels: u.GetLabels(), Annotations: u.GetAnnotations(),
			Finalizers: u.GetFinalizers(), OwnerReferences: u.GetOwnerReferences(),
		},
	}
	content := u.Object
	if metadata, _ := content["metadata"].(map[string]any); metadata["managedFields"] != nil {
		entries, _ := metadata["managedFields"].([]any)
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			o.noteManager(fields)
		}
		content, metadata = maps.Clone(content), maps.Clone(metadata)
		delete(metadata, "managedFields")
		content["metadata"] = metadata
	}
	o.raw = mustMarshal(content)
	return o
}

func (o *Object) noteManager(entry map[string]any) {
	latest := &o.Reported
	if entry["subresource"] != "status" {
		manager, _ := entry["manager"].(string)
		o.Managers, latest = append(o.Managers, manager), &o.Edited
	}
	if entry["operation"] == string(metav1.ManagedFieldsOperationUpdate) {
		found, _, _ := unstructured.NestedFieldNoCopy(entry, "fieldsV1", "f:metadata", "f:annotations")
		annotations, _ := found.(map[string]any)
		for field := range annotations {
			if strings.HasPrefix(field, "f:keelson.dev/") {
				o.Patched = append(o.Patched, strings.TrimPrefix(field, "f:"))
			}
		}
		slices.Sort(o.Patched)
	}
	text, _ := entry["time"].(string)
	if when, err := time.Parse(time.RFC3339, text); err == nil && when.After(*latest) {
		*latest = when
	}
}

// FromMetadata makes an Object of metadata alone, which is not kept a second time as JSON.
func FromMetadata(kind schema.GroupVersionKind, metadata metav1.ObjectMeta) *Object {
	o := &Object{ObjectMeta: metadata}
	o.SetGroupVersionKind(kind)
	return o
}

func (o *Object) json() []byte {
	if o.raw == nil {
		return mustMarshal(metav1.PartialObjectMetadata{TypeMeta: o.TypeMeta, ObjectMeta: o.ObjectMeta})
	}
	return o.raw
}

// FromTyped makes an Object of a typed one whose apiVersion and kind are set. It drops the
// status, which a manifest never sets.
func FromTyped(typed runtime.Object) (*Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	content = maps.Clone(content)
	delete(content, "status")
	return FromUnstructured(&unstructured.Unstructured{Object: content}), nil
}

// ToUnstructured returns a copy that the caller may change.
func (o *Object) ToUnstructured() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(o.json(), &u.Object); err != nil {
		panic(fmt.Sprintf("%s was not frozen as JSON: %v", o.Ref(), err))
	}
	return u
}

// Decode fills a typed object.
func (o *Object) Decode(into any) error {
	if err := kjson.Unmarshal(o.json(), into); err != nil {
		return fmt.Errorf("%s: %w", o.Ref(), err)
	}
	return nil
}

// MarshalJSON returns the object as the API server would take it.
func (o *Object) MarshalJSON() ([]byte, error) { return o.json(), nil }

// UnmarshalJSON reads what MarshalJSON wrote.
func (o *Object) UnmarshalJSON(data []byte) error {
	var u unstructured.Unstructured
	if err := kjson.Unmarshal(data, &u.Object); err != nil {
		return err
	}
	*o = *FromUnstructured(&u)
	return nil
}

// Ref names the object.
func (o *Object) Ref() Ref {
	return NewRef(o.GroupVersionKind().GroupKind(), o.Namespace, o.Name)
}

// Version returns the API version without its group.
func (o *Object) Version() string { return o.GroupVersionKind().Version }

// Deleting reports whether the object waits for its finalizers.
func (o *Object) Deleting() bool { return o.DeletionTimestamp != nil }

// DeletionUnderWay reports whether an object will go with no further request. The API server marks a pod
// before it removes it, so an interrupted request can leave one marked that waits for nothing.
func DeletionUnderWay(o metav1.Object) bool {
	grace := o.GetDeletionGracePeriodSeconds()
	return o.GetDeletionTimestamp() != nil && (len(o.GetFinalizers()) > 0 || grace == nil || *grace > 0)
}

// Refs names each of the objects.
func Refs(objects []*Object) []Ref {
	refs := make([]Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.Ref()
	}
	return refs
}

// Digest returns "sha256:" and the hash of the values as JSON, in which map keys are sorted and
// equal numbers are spelled alike.
func Digest(values ...any) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(mustMarshal(values)))
}

func mustMarshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T holds a value that JSON cannot express", value))
	}
	return data
}
