package plan

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/graph"
)

// checkTenants flags the dependencies that the operator's tenant flags will refuse. They are risks
// and no errors, since the folder may also grant the account the rights that it lacks now.
func (p *planner) checkTenants(ctx context.Context) error {
	for _, a := range p.addons {
		node, _ := p.Folder.Graph.Node(a.Ref)
		annotated := slices.DeleteFunc(slices.Clone(node.DependsOn), func(d graph.Dependency) bool { return !d.Annotated })
		if len(annotated) == 0 || !p.Lockdown.NoCrossNamespaceRefs || !p.Lockdown.IsTenant(ctx, p.Cluster, a.Ref, a.unit().ServiceAccount) {
			continue
		}
		for _, dependency := range annotated {
			on, err := p.Folder.Graph.Resolve(a.Ref, dependency)
			if err == nil && on.Namespace != "" && on.Namespace != a.Namespace {
				a.failure(Refused, a.Ref, "will wait for %s, because references across namespaces are turned off for its account", on)
			}
		}
	}
	return nil
}
