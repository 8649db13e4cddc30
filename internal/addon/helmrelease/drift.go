package helmrelease

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ignoreRule lets some fields of some objects drift.
type ignoreRule struct {
	names               *types.SelectorRegex
	labels, annotations labels.Selector
	paths               [][]string
}

// uncompared is in force until the rules have been read, since any object may be exempt.
var uncompared = addon.Drift{Mode: addon.ShowDrift, Exempt: func(_, _ *object.Object) *object.Object { return nil }}

// configureDrift repairs nothing unless all its rules can be read. With detection off Flux does not read them,
// so one that is malformed is then passed over.
func (b *build) configureDrift() error {
	detection := b.hr.GetDriftDetection()
	var rules []ignoreRule
	for i, spec := range detection.Ignore {
		rule, err := parseRule(spec)
		if err == nil {
			rules = append(rules, rule)
		} else if detection.MustDetectChanges() {
			return fault.AtField(fault.Stallf("driftDetection.ignore[%d]: %w", i, err), "spec", "driftDetection", "ignore", strconv.Itoa(i))
		}
	}
	b.Unit.Drift = addon.Drift{
		Mode: addon.ShowDrift, Exempt: func(desired, live *object.Object) *object.Object { return exempt(rules, desired, live) },
		Advice: "set driftDetection.mode: enabled to restore it, or list the fields in driftDetection.ignore to keep them",
	}
	switch detection.Mode {
	case helmv2.DriftDetectionEnabled:
		b.Unit.Drift.Mode = addon.RepairDrift
	case helmv2.DriftDetectionWarn:
		b.Unit.Drift.Mode = addon.ReportDrift
	}
	return nil
}

func parseRule(spec helmv2.IgnoreRule) (ignoreRule, error) {
	target := ptr.Deref(selector(spec.Target), types.Selector{})
	names, namesErr := types.NewSelectorRegex(&target)
	byLabel, labelErr := labels.Parse(target.LabelSelector)
	byAnnotation, annotationErr := labels.Parse(target.AnnotationSelector)
	rule, err := ignoreRule{names: names, labels: byLabel, annotations: byAnnotation}, errors.Join(namesErr, labelErr, annotationErr)
	for _, path := range spec.Paths {
		pointer, pathErr := jsonpointer.New(path)
		rule.paths, err = append(rule.paths, pointer.DecodedTokens()), cmp.Or(err, pathErr)
	}
	return rule, err
}

func (r ignoreRule) matches(o *object.Object) bool {
	kind := o.GroupVersionKind()
	return r.names.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) && r.names.MatchName(o.Name) &&
		r.names.MatchNamespace(o.Namespace) && r.labels.Matches(labels.Set(o.Labels)) && r.annotations.Matches(labels.Set(o.Annotations))
}

func optsOut(o *object.Object) bool {
	key, value := helmv2.DriftDetectionMetadataKey, helmv2.DriftDetectionDisabledValue
	return o != nil && (o.Labels[key] == value || o.Annotations[key] == value)
}

// exempt gives the ignored fields their live values, so that a repair of other fields keeps them.
func exempt(rules []ignoreRule, desired, live *object.Object) *object.Object {
	var paths [][]string
	for _, rule := range rules {
		if rule.matches(desired) {
			paths = append(paths, rule.paths...)
		}
	}
	switch {
	case optsOut(desired) || optsOut(live) || slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }):
		return nil
	case len(paths) == 0 || live == nil:
		return desired
	}
	wanted, found := desired.ToUnstructured(), live.ToUnstructured()
	for _, path := range paths {
		follow(wanted.Object, found.Object, path)
	}
	return object.FromUnstructured(wanted)
}

// follow makes wanted agree with found at a path, if wanted has anything there.
func follow(wanted, found any, path []string) {
	step, last := path[0], len(path) == 1
	own, present := descend(wanted, step)
	theirs, kept := descend(found, step)
	fields, isMap := wanted.(map[string]any)
	switch {
	case !present:
	case !last:
		follow(own, theirs, path[1:])
	case isMap && kept:
		fields[step] = theirs
	case isMap:
		delete(fields, step)
	case kept:
		index, _ := strconv.Atoi(step)
		wanted.([]any)[index] = theirs
	}
}

func descend(node any, step string) (child any, found bool) {
	switch node := node.(type) {
	case map[string]any:
		child, found = node[step]
	case []any:
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(node) {
			return node[index], true
		}
	}
	return child, found
}
