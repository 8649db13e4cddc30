package kustomization

import (
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// marked reports whether an object has one of Flux's keys as a label or an annotation.
func marked(o metav1.Object, key, value string) bool {
	return strings.EqualFold(o.GetLabels()[keyPrefix+key], value) || strings.EqualFold(o.GetAnnotations()[keyPrefix+key], value)
}

func policyOf(force bool) func(object.Ref, *object.Object, *object.Object) addon.ObjectPolicy {
	return func(_ object.Ref, desired, live *object.Object) addon.ObjectPolicy {
		if desired == nil {
			return addon.ObjectPolicy{OnConflict: addon.Yield}
		}
		either := func(key, value string) bool {
			return marked(desired, key, value) || (live != nil && marked(live, key, value))
		}
		return addon.ObjectPolicy{
			OnConflict: addon.Yield, NoUpdate: exemptedByHand(desired, live),
			Ignore: either("ssa", "ignore") || either("reconcile", "disabled") ||
				(live == nil && flux.Displaced(desired)) || (live != nil && marked(desired, "ssa", "ifnotpresent")),
			Recreate:      force || either("force", "enabled"),
			DropHandEdits: !either("ssa", "merge"),
			KeepHandEdits: either("ssa", "merge"),
		}
	}
}

// exemptedByHand names the mark that keeps an object from being updated, if only the live object has it.
func exemptedByHand(desired, live *object.Object) string {
	if live == nil || marked(desired, "ssa", "ifnotpresent") {
		return ""
	}
	for _, mark := range [][2]string{{"reconcile", "disabled"}, {"ssa", "ignore"}} {
		if marked(live, mark[0], mark[1]) && !marked(desired, mark[0], mark[1]) {
			return "it is marked with " + keyPrefix + mark[0] + ": " + mark[1]
		}
	}
	return ""
}

// spared reports whether a live object outlives its manifest.
func spared(live metav1.Object) bool {
	return marked(live, "prune", "disabled") || marked(live, "reconcile", "disabled") || marked(live, "ssa", "ignore") || flux.IsOwnPart(live)
}

// OriginalOf implements addon.OriginalRecognizer.
func (f *Frontend) OriginalOf(o *object.Object) string {
	if flux.Displaced(o) {
		return "Flux"
	}
	return ""
}

// unserved lists the kinds of Flux's other controllers.
var unserved = sync.OnceValue(func() (kinds []schema.GroupKind) {
	for group, names := range map[string][]string{
		"notification.toolkit.fluxcd.io": {"Alert", "Provider", "Receiver"},
		"image.toolkit.fluxcd.io":        {"ImageRepository", "ImagePolicy", "ImageUpdateAutomation"},
		"helm.fluxcd.io":                 {"HelmRelease"}, // Flux 1
	} {
		for _, name := range names {
			kinds = append(kinds, schema.GroupKind{Group: group, Kind: name})
		}
	}
	return append(kinds, flux.UnservedSourceKinds().GroupKinds()...)
})
