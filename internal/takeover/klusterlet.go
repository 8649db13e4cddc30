package takeover

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/addon/klusterlet"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
)

const (
	annotationHubPause = "installer.open-cluster-management.io/pause"
	agentValues        = `metadata.annotations["addon.open-cluster-management.io/values"]`
)

var (
	multiClusterHub     = schema.GroupKind{Group: agentv1.MCHgvr.Group, Kind: "MultiClusterHub"}
	managedClusterAddon = schema.GroupKind{Group: "addon.open-cluster-management.io", Kind: "ManagedClusterAddOn"}
)

func klusterletFlags(s settings) []string { return klusterlet.Options{}.Inherited(s.Variable).Flags() }

// inspectKlusterlet tells of a MultiClusterHub that installed the controller, since its operator undoes every change.
func (t *Takeover) inspectKlusterlet(context.Context) error {
	for _, w := range t.Workloads {
		if labels := w.deployment.Labels; labels["installer.name"] != "" {
			hub := object.NewRef(multiClusterHub, labels["installer.namespace"], labels["installer.name"])
			t.note("%s is part of %s, whose operator restarts it unless the MultiClusterHub has the annotation %s=true", w.Ref, hub, annotationHubPause)
		}
	}
	return nil
}

// redeploysAgent reports whether a change to a ManagedClusterAddOn has its manager roll the agent out.
func redeploysAgent(change plan.Change) bool {
	return change.GroupKind() == managedClusterAddon && (change.Action == plan.Create || changes(change, agentValues))
}
