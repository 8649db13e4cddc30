package flux

import (
	"cmp"
	"errors"

	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

// IgnoreRule lets some fields of some objects differ from their manifests.
type IgnoreRule struct {
	names               *types.SelectorRegex
	labels, annotations labels.Selector
	paths               [][]string
}

// ParseIgnoreRule reads JSON pointers, and a target that is nil for every object.
func ParseIgnoreRule(paths []string, target *fluxkustomize.Selector) (IgnoreRule, error) {
	selector := ptr.Deref(Selector(target), types.Selector{})
	names, namesErr := types.NewSelectorRegex(&selector)
	byLabel, labelErr := labels.Parse(selector.LabelSelector)
	byAnnotation, annotationErr := labels.Parse(selector.AnnotationSelector)
	rule, err := IgnoreRule{names: names, labels: byLabel, annotations: byAnnotation}, errors.Join(namesErr, labelErr, annotationErr)
	for _, path := range paths {
		pointer, pathErr := jsonpointer.New(path)
		rule.paths, err = append(rule.paths, pointer.DecodedTokens()), cmp.Or(err, pathErr)
	}
	return rule, err
}

// IgnoreRules are all those of one add-on.
type IgnoreRules []IgnoreRule

// Paths returns the ignored paths of an object. An empty one is the whole object.
func (rules IgnoreRules) Paths(o *unstructured.Unstructured) (paths [][]string) {
	kind := o.GroupVersionKind()
	for _, r := range rules {
		if r.names.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) && r.names.MatchName(o.GetName()) &&
			r.names.MatchNamespace(o.GetNamespace()) && r.labels.Matches(labels.Set(o.GetLabels())) && r.annotations.Matches(labels.Set(o.GetAnnotations())) {
			paths = append(paths, r.paths...)
		}
	}
	return paths
}

// Patches returns Flux's patches as kustomize has them.
func Patches(patches []fluxkustomize.Patch) (converted []types.Patch) {
	for _, patch := range patches {
		converted = append(converted, types.Patch{Patch: patch.Patch, Target: Selector(patch.Target)})
	}
	return converted
}

// Selector returns a target as kustomize has it, or nil.
func Selector(target *fluxkustomize.Selector) *types.Selector {
	if target == nil {
		return nil
	}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: resid.Gvk{Group: target.Group, Version: target.Version, Kind: target.Kind}, Name: target.Name, Namespace: target.Namespace},
		LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
	}
}
