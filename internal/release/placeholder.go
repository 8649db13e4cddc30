package release

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// ReplacePlaceholders writes the chart's CRDs over those that Keelson made in their place. Helm would
// skip such a CRD in the crds folder, and refuse one in the templates as somebody else's.
func (r *Rendering) ReplacePlaceholders(ctx context.Context, applier apply.Applier, options Options) error {
	manifests := r.Objects
	if options.CRDs != SkipCRDs {
		manifests = slices.Concat(r.CRDs, manifests)
	}
	if !options.DisableHooks {
		manifests = slices.Concat(manifests, r.Hooks)
	}
	apis := applier.Cluster.APIs()
	existing := slices.DeleteFunc(slices.Clone(manifests), func(o *object.Object) bool {
		if o.Ref().GroupKind() != object.CRD {
			return true
		}
		definition, _ := o.Definition()
		return !apis.Serves(definition.Kind.WithVersion(""))
	})
	return inParallel(existing, func(crd *object.Object) error {
		if slices.Contains(r.Objects, crd) {
			return applier.ReplacePlaceholder(ctx, applier.Owner.WithMetadata(crd))
		}
		return applier.ReplacePlaceholder(ctx, crd.ToUnstructured())
	})
}
