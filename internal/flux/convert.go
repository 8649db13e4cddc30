package flux

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
)

// Convert rewrites a HelmRelease or a source of a beta version to the served version, in place. It
// does nothing to any other object, and nothing to one that it cannot convert.
func Convert(u *unstructured.Unstructured) (warnings []string, err error) {
	from := u.GroupVersionKind()
	served, isBeta := servedVersion(from)
	if !isBeta {
		return nil, nil
	}
	warnings = []string{fmt.Sprintf("%s is read as %s; update the file", from.GroupVersion(), served.Version)}
	converted := u.DeepCopy()
	spec, _ := converted.Object["spec"].(map[string]any)
	source, _ := SourceKindOf(served.GroupKind())
	warnings = append(warnings, dropUnused(spec, source.UnusedInBeta...)...)
	switch served {
	case fluxapi.HelmRelease:
		err = errors.Join(foldValuesFile(child(child(spec, "chart"), "spec")), foldPatches(spec))
	case fluxapi.HelmChart:
		err = foldValuesFile(spec)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot convert from %s: %w", from.Version, err)
	}
	converted.SetGroupVersionKind(served)
	u.Object = converted.Object
	return warnings, nil
}

func servedVersion(kind schema.GroupVersionKind) (served schema.GroupVersionKind, isBeta bool) {
	if source, isSource := SourceKindOf(kind.GroupKind()); isSource {
		served = source.GroupVersionKind()
	} else if kind.GroupKind() == fluxapi.HelmRelease.GroupKind() {
		served = fluxapi.HelmRelease
	} else {
		return kind, false
	}
	return served, kind.Version == served.Version+"beta1" || kind.Version == served.Version+"beta2"
}

func child(parent map[string]any, key string) map[string]any {
	found, _ := parent[key].(map[string]any)
	return found
}

func list(parent map[string]any, key string) ([]any, error) {
	items, isList := parent[key].([]any)
	if !isList && parent[key] != nil {
		return nil, fmt.Errorf("%s must be a list", key)
	}
	return items, nil
}

func dropUnused(spec map[string]any, fields ...string) (warnings []string) {
	for _, field := range fields {
		if _, present := spec[field]; present {
			delete(spec, field)
			warnings = append(warnings, fmt.Sprintf("spec.%s has no effect in Flux and is left out; remove it", field))
		}
	}
	return warnings
}

func foldValuesFile(chart map[string]any) error {
	if file := chart["valuesFile"]; file != nil && file != "" {
		others, err := list(chart, "valuesFiles")
		if err != nil {
			return err
		}
		chart["valuesFiles"] = slices.Insert(others, 0, file)
	}
	delete(chart, "valuesFile")
	return nil
}

// foldPatches keeps the order in which kustomize applies its three lists of patches.
func foldPatches(spec map[string]any) error {
	renderers, err := list(spec, "postRenderers")
	for _, entry := range renderers {
		renderer, _ := entry.(map[string]any)
		kustomize := child(renderer, "kustomize")
		merges, mergesErr := list(kustomize, "patchesStrategicMerge")
		patches, patchesErr := list(kustomize, "patches")
		operations, operationsErr := list(kustomize, "patchesJson6902")
		if err := errors.Join(mergesErr, patchesErr, operationsErr); err != nil {
			return err
		}
		for i, merge := range merges {
			merges[i] = map[string]any{"patch": asText(merge)}
		}
		for _, operation := range operations {
			patch, isMap := operation.(map[string]any)
			if !isMap {
				return errors.New("each entry of patchesJson6902 must have a target and a patch")
			}
			patch["patch"] = asText(patch["patch"])
		}
		if all := slices.Concat(merges, patches, operations); len(all) > 0 {
			kustomize["patches"] = all
		}
		delete(kustomize, "patchesStrategicMerge")
		delete(kustomize, "patchesJson6902")
	}
	return err
}

func asText(patch any) string {
	if text, isText := patch.(string); isText {
		return text
	}
	data, _ := json.Marshal(patch) // It was read from JSON.
	return string(data)
}

// ConvertKustomization is Convert for a Kustomization.
func ConvertKustomization(u *unstructured.Unstructured) (warnings []string, err error) {
	from := u.GroupVersionKind()
	if from.GroupKind() != fluxapi.Kustomization.GroupKind() || (from.Version != "v1beta1" && from.Version != "v1beta2") {
		return nil, nil
	}
	converted := u.DeepCopy()
	spec := child(converted.Object, "spec")
	// It has the three lists of patches that a HelmRelease's post-renderer had.
	if err := foldPatches(map[string]any{"postRenderers": []any{map[string]any{"kustomize": spec}}}); err != nil {
		return nil, fmt.Errorf("cannot convert from %s: %w", from.Version, err)
	}
	warnings = append(dropUnused(spec, "validation"), fmt.Sprintf("%s is read as %s; update the file", from.GroupVersion(), fluxapi.Kustomization.Version))
	converted.SetGroupVersionKind(fluxapi.Kustomization)
	u.Object = converted.Object
	return warnings, nil
}
