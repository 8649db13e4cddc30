package engine

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Brought is an original controller that an add-on installs.
type Brought struct {
	// API is the name of the API that it serves.
	API      string
	Workload object.Ref
	// Pending says that it does not run yet, and will once the add-on is applied.
	Pending bool
}

// Candidate is a manifest that has the image of an API's original controller.
type Candidate struct {
	api      API
	manifest *object.Object
}

// Candidates picks the manifests that have the image of an original controller.
func Candidates(frontends []Frontend, manifests []*object.Object) []Candidate {
	var candidates []Candidate
	for _, manifest := range controllerWorkloads(manifests) {
		pod := manifest.PodSpec()
		for _, frontend := range frontends {
			api := frontend.API()
			repeated := slices.ContainsFunc(candidates, func(c Candidate) bool { return c.manifest == manifest && c.api.Name == api.Name })
			if pod != nil && !repeated && api.Original.ContainerIn(pod) != nil {
				candidates = append(candidates, Candidate{api, manifest})
			}
		}
	}
	return candidates
}

func controllerWorkloads(manifests []*object.Object) []*object.Object {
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
	return slices.Concat(contents.Objects, slices.DeleteFunc(slices.Clone(contents.Hooks), func(hook *object.Object) bool {
		events := hook.Annotations["helm.sh/hook"]
		return !strings.Contains(events, "-install") && !strings.Contains(events, "-upgrade")
	}))
}

// Confirm reports whether the candidate is an original controller that runs or is about to. The view
// has Keelson's rights, account is the add-on's, and due says that the manifest will be written.
func (c Candidate) Confirm(ctx context.Context, view *cluster.View, account object.Ref, due bool) (Brought, bool) {
	brought := Brought{API: c.api.Name, Workload: c.manifest.Ref()}
	if !c.installableBy(ctx, view.Cluster(), account) {
		return brought, false
	}
	live, _ := view.Get(ctx, brought.Workload) // One that cannot be read counts as absent.
	state := controllerStateOf(c.manifest, live, due)
	brought.Pending = state == controllerPending
	return brought, state != controllerOff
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
	return mayCreate(c.manifest.Ref()) &&
		(slices.Contains(c.api.Original.Namespaces, c.manifest.Namespace) || mayCreate(object.Ref{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}))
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

// broughtMemory saves decoding an add-on's workloads at each pass.
type broughtMemory struct {
	workloads  []*object.Object
	candidates []Candidate
}

// findBrought returns the original controllers among the add-on's manifests.
func (p *pass) findBrought(manifests []*object.Object, due func(*object.Object) bool) []Brought {
	if p.unit.Kubeconfig != nil {
		return nil
	}
	memory, workloads := &p.brought, controllerWorkloads(manifests)
	if !slices.Equal(workloads, memory.workloads) {
		*memory = broughtMemory{workloads, Candidates(p.engine.options.Frontends, workloads)}
	}
	var found []Brought
	for _, candidate := range memory.candidates {
		brought, confirmed := candidate.Confirm(p.ctx, p.direct, p.unit.ServiceAccount, !p.deleting() && due(candidate.manifest))
		if confirmed {
			found = append(found, brought)
		}
	}
	return found
}

// broughtByRelease looks at the stored revision, and at the next one if that is rendered. While
// the next one is unknown, what was pending stays so.
func (p *pass) broughtByRelease(record *release.Record, rendering *release.Rendering, known bool) []Brought {
	var stored, next []*object.Object
	if !record.Uninstalled() {
		stored = InstalledBy(record.Contents)
	}
	if rendering != nil && rendering.Err == nil {
		next = InstalledBy(rendering.Contents)
	}
	found := p.findBrought(slices.Concat(next, stored), func(manifest *object.Object) bool {
		if slices.Contains(next, manifest) || record.Pending() {
			return true
		}
		// Drift repair creates a deleted object again, but leaves the replicas of a stopped one to whoever set them.
		live, _ := p.direct.Get(p.ctx, manifest.Ref())
		return live == nil && p.unit.Drift.Mode == RepairDrift && slices.Contains(record.Objects, manifest)
	})
	if known || p.deleting() {
		return found
	}
	p.engine.locked(func(b *board) {
		for _, last := range b.entry(p.ref).brings {
			same := func(other Brought) bool { return other.API == last.API && other.Workload == last.Workload }
			if last.Pending && !slices.ContainsFunc(found, same) {
				found = append(found, last)
			}
		}
	})
	return found
}

// broughtBySet looks at the members, and at those that have left the set and still exist.
func (p *pass) broughtBySet() []Brought {
	var manifests, due []*object.Object
	for _, m := range p.set.members {
		if slices.Contains(ControllerKinds, m.Ref.GroupKind()) {
			manifests = append(manifests, m.desired)
			if m.due {
				due = append(due, m.desired)
			}
		}
	}
	for _, m := range p.droppedMembers() {
		manifests = append(manifests, m.Live)
	}
	return p.findBrought(manifests, func(manifest *object.Object) bool { return slices.Contains(due, manifest) })
}
