package addon

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// InstalledOriginal is an original controller that an add-on installs.
type InstalledOriginal struct {
	// API is the name of the API that it serves.
	API      string
	Workload object.Ref
	// Pending says that it does not run yet, and will once the add-on is applied.
	Pending bool
}

// Candidate is a manifest that has the image of an API's original controller.
type Candidate struct {
	api      API
	Manifest *object.Object
}

// Candidates picks the manifests that have the image of an original controller.
func Candidates(frontends []Frontend, manifests []*object.Object) []Candidate {
	var candidates []Candidate
	for _, manifest := range ControllerWorkloads(manifests) {
		pod := manifest.PodSpec()
		for _, frontend := range frontends {
			api := frontend.API()
			repeated := slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Manifest == manifest && c.api.Name == api.Name })
			if pod != nil && !repeated && api.Original.ContainerIn(pod) != nil {
				candidates = append(candidates, Candidate{api, manifest})
			}
		}
	}
	return candidates
}

// ControllerWorkloads picks the manifests of ControllerKinds.
func ControllerWorkloads(manifests []*object.Object) []*object.Object {
	var workloads []*object.Object
	for _, manifest := range manifests {
		if slices.Contains(ControllerKinds, manifest.Ref().GroupKind()) {
			workloads = append(workloads, manifest)
		}
	}
	return workloads
}

// InstalledBy lists the objects of a release, with the hooks that run when it is installed or upgraded.
func InstalledBy(contents release.Contents) []*object.Object {
	return slices.Concat(contents.Objects, contents.InstallHooks())
}

// Confirm reports whether the candidate is an original controller that runs or is about to. The view
// has Keelson's rights, account is the add-on's, and due says that the manifest will be written.
func (c Candidate) Confirm(ctx context.Context, view *cluster.View, account object.Ref, due bool) (InstalledOriginal, bool) {
	original := InstalledOriginal{API: c.api.Name, Workload: c.Manifest.Ref()}
	if !c.installableBy(ctx, view.Cluster(), account) {
		return original, false
	}
	live, _ := view.Get(ctx, original.Workload) // One that cannot be read counts as absent.
	state := controllerStateOf(c.Manifest, live, due)
	original.Pending = state == controllerPending
	return original, state != controllerOff
}

// installableBy tells an administrator's account from a tenant's: it may write the workload, and
// either that is in the original's own namespace, or the account can grant it cluster-wide rights.
func (c Candidate) installableBy(ctx context.Context, target *cluster.Cluster, account object.Ref) bool {
	if account.Name == "" {
		return true
	}
	impersonated, err := target.As(account.Namespace, account.Name)
	if err != nil {
		return false
	}
	mayCreate := func(ref object.Ref) bool { return !apierrors.IsForbidden(impersonated.Permit(ctx, "create", ref)) }
	return mayCreate(c.Manifest.Ref()) &&
		(slices.Contains(c.api.Original.Namespaces, c.Manifest.Namespace) || mayCreate(object.Ref{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}))
}

type controllerState int

const (
	controllerOff controllerState = iota
	controllerPending
	controllerRunning
)

// controllerStateOf decides by the live workload, which may be nil, unless the manifest is due.
func controllerStateOf(manifest, live *object.Object, due bool) controllerState {
	switch {
	case live != nil && !scaledToZero(live):
		return controllerRunning
	case !due, scaledToZero(manifest), live != nil && live.Annotations[AnnotationStopped] != "":
		return controllerOff
	}
	return controllerPending
}

func scaledToZero(workload *object.Object) bool {
	var shape appsv1.Deployment // A StatefulSet has the same two fields, and a DaemonSet neither.
	return workload.Decode(&shape) == nil && ScaledToZero(shape.Spec.Replicas, shape.Status.Replicas)
}

// Prerequisites returns the nodes without which an add-on cannot install an original controller of an API.
func Prerequisites(g *graph.Graph, installer object.Ref, original InstalledOriginal, api API) map[object.Ref]bool {
	return g.Prerequisites(InstallingNode(g, installer, original), func(edge graph.Edge) bool { return LeftToOriginal(g, edge, api) })
}

// InstallingNode is the workload itself if it is a set's member, and otherwise its add-on.
func InstallingNode(g *graph.Graph, installer object.Ref, original InstalledOriginal) object.Ref {
	if node, _ := g.Node(original.Workload); node.Parent == installer {
		return original.Workload
	}
	return installer
}

// LeftToOriginal reports whether an edge is inferred, and leads to an object that only the API's original may serve.
func LeftToOriginal(g *graph.Graph, edge graph.Edge, api API) bool {
	return api.Original.InstallsOwnVersion && edge.Reason > graph.Reads &&
		slices.ContainsFunc(g.Lineage(edge.To), func(ref object.Ref) bool { return ref.GroupKind() == api.Kind.GroupKind() })
}
