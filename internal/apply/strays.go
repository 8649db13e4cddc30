package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-dev/keelson/internal/object"
)

// A release that Helm applied client-side may have what server-side apply refuses: a field that the kind
// lacks, which the server dropped, or two items with one key, of which Helm's patch may have kept one.

// isMalformed reports whether server-side apply has refused a manifest for not fitting the kind's schema.
func isMalformed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// withoutStrays returns a manifest without what the server was never going to store, so that this is no drift.
func (a Applier) withoutStrays(ctx context.Context, manifest, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	known, err := a.knownFields(ctx, manifest)
	if err != nil {
		return nil, err
	}
	result := manifest.DeepCopy()
	dropUnknown(result.Object, known, live.Object)
	followRepeats(result, live, a.Owner)
	return result, nil
}

// knownFields returns a manifest without the fields that its kind lacks, as far as that is known.
func (a Applier) knownFields(ctx context.Context, manifest *unstructured.Unstructured) (map[string]any, error) {
	known := manifest.DeepCopy().Object
	typed, err := scheme.Scheme.New(manifest.GroupVersionKind())
	if err != nil {
		structural, err := readSchema(ctx, a.Cluster.Unimpersonated(), manifest.GroupVersionKind())
		if structural != nil {
			pruning.Prune(known, structural, true)
		}
		known["metadata"] = throughType(known["metadata"], &metav1.ObjectMeta{})
		return known, err
	}
	return throughType(known, typed), nil
}

// throughType returns what a Go type keeps of some fields, or all of them if they do not fit it.
func throughType(value, typed any) map[string]any {
	fields, _ := value.(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, typed) != nil {
		return fields
	}
	kept, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(typed) // It was made from JSON values.
	return kept
}

// dropUnknown removes from want the fields that known lacks. One that is live stays, since the server may be newer
// than the types. So does an empty one, which a type omits and the owner still claims.
func dropUnknown(want, known, have any) {
	switch want := want.(type) {
	case map[string]any:
		knownFields, _ := known.(map[string]any)
		liveFields, _ := have.(map[string]any)
		maps.DeleteFunc(want, func(name string, value any) bool {
			_, isKnown := knownFields[name]
			return !isKnown && liveFields[name] == nil && !comparison{}.holds(value, nil)
		})
		for name, value := range want {
			if knownFields[name] != nil {
				dropUnknown(value, knownFields[name], liveFields[name])
			}
		}
	case []any:
		knownItems, _ := known.([]any)
		liveItems, _ := have.([]any)
		for i := range min(len(want), len(knownItems)) {
			var live any
			if i < len(liveItems) {
				live = liveItems[i]
			}
			dropUnknown(want[i], knownItems[i], live)
		}
	}
}

// followRepeats gives a manifest, for each key that it repeats, the live items of that key in their live
// places, unless they are gone or somebody else has written them.
func followRepeats(manifest, live *unstructured.Unstructured, owner Owner) {
	untouched := func(n node) bool {
		return !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			stored := managedFields{entry, fieldsOf(entry)}
			return entry.Manager != owner.Manager && !wroteMarks(stored) && hasAtOrBelow(stored.fields, n.path)
		})
	}
	rootOf(manifest, live).walk(func(n node, children []node) bool {
		want, _ := n.want.([]any)
		have, _ := n.have.([]any)
		for _, child := range children {
			hasKey := func(item any) bool { return isItem(item, child.path[len(child.path)-1]) }
			first := slices.IndexFunc(want, hasKey)
			if first < 0 || !slices.ContainsFunc(want[first+1:], hasKey) || !slices.ContainsFunc(have, hasKey) || !untouched(child) {
				continue
			}
			want = slices.DeleteFunc(slices.Clone(want), hasKey)
			at := 0
			for _, item := range have {
				if hasKey(item) {
					want, at = slices.Insert(want, at, runtime.DeepCopyJSONValue(item)), at+1
				} else if i := slices.IndexFunc(want, func(other any) bool { return isItem(other, stepOf(item, child.path[len(child.path)-1])) }); i >= 0 {
					at = i + 1
				}
			}
			if parent, isMap := valueAt(manifest.Object, n.path[:len(n.path)-1]).(map[string]any); isMap {
				parent[nameOf(n.path)] = want
			}
		}
		return n.want != nil
	})
}

// restore makes an object that is gone.
func (a Applier) restore(ctx context.Context, manifest *unstructured.Unstructured, options Options) (*unstructured.Unstructured, error) {
	result, err := a.Apply(ctx, manifest, Options{Force: true, DryRun: options.DryRun})
	if !isMalformed(err) {
		return result, err
	}
	ref := object.RefOf(manifest)
	client, err := a.Cluster.Client(ref, manifest.GroupVersionKind().Version)
	if err == nil {
		request := metav1.CreateOptions{FieldManager: a.Owner.Manager, DryRun: options.dryRun(), FieldValidation: metav1.FieldValidationIgnore}
		result, err = client.Create(ctx, manifest, request)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	if !options.DryRun {
		a.Cluster.Remember(result)
	}
	return result, nil
}
