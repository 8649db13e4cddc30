package preflight

import (
	"context"
	"slices"

	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/sops"
)

// Schemas implements addon.Env. The whole check shares one reading of them.
func (env folderEnv) Schemas(context.Context) *keelsonschema.Cluster { return env.schemas }

// checkFieldsInCluster reports the fields that the cluster would refuse or drop.
func (f *Folder) checkFieldsInCluster(ctx context.Context, checker *keelsonschema.Checker) {
	// A chart that is not rendered may bring a newer CRD.
	crdsMayChange := slices.ContainsFunc(f.Items, func(item *Item) bool {
		return item.Unit != nil && item.Unit.Release() != nil && item.Unit.Ignored == "" && item.rendered() == nil && !item.invalid
	})
	for _, item := range f.Items {
		remote := item.Parent != nil && item.Parent.Unit.Kubeconfig != nil
		encrypted := item.tentative && sops.HasMetadata(item.source.Unstructured)
		if item.hasFile() && !item.invalid && !item.ignored && !remote && !encrypted {
			f.addProblems(item.Parent, checker.CheckInCluster(item.source, crdsMayChange)...)
			f.addProblems(item.Parent, checker.CheckGates(ctx, f.options.Cluster, item.source, item.Object.Ref())...)
		}
	}
}
