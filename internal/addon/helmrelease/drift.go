package helmrelease

import (
	"slices"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// uncompared is in force until the rules have been read, since any object may be exempt.
var uncompared = addon.Drift{Mode: addon.ShowDrift, Exempt: func(_, _ *object.Object) *object.Object { return nil }}

// configureDrift repairs nothing unless all its rules can be read. With detection off Flux does not read them,
// so one that is malformed is then passed over.
func (b *build) configureDrift() error {
	detection := b.hr.GetDriftDetection()
	var rules flux.IgnoreRules
	for i, spec := range detection.Ignore {
		rule, err := flux.ParseIgnoreRule(spec.Paths, spec.Target)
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

func optsOut(o *object.Object) bool {
	key, value := helmv2.DriftDetectionMetadataKey, helmv2.DriftDetectionDisabledValue
	return o != nil && (o.Labels[key] == value || o.Annotations[key] == value)
}

// exempt gives the ignored fields their live values, so that a repair of other fields keeps them.
func exempt(rules flux.IgnoreRules, desired, live *object.Object) *object.Object {
	var paths [][]string
	if len(rules) > 0 {
		paths = rules.Paths(desired.ToUnstructured())
	}
	switch {
	case optsOut(desired) || optsOut(live) || slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }):
		return nil
	case len(paths) == 0 || live == nil:
		return desired
	}
	wanted, found := desired.ToUnstructured(), live.ToUnstructured()
	for _, path := range paths {
		if object.HasAt(wanted.Object, path) {
			object.CopyAt(wanted.Object, found.Object, path)
		}
	}
	return object.FromUnstructured(wanted)
}
