package reconcile

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// BlockedBy describes a wait for another node. It is a stall if that node is stalled.
func (rc *Context) BlockedBy(ref object.Ref, status addon.Status, why string) error {
	if status.State == addon.Checking {
		return ErrRequeue
	}
	name := ref.String()
	if rc.Engine.IsAddon(ref) {
		name = ref.Name
	}
	if rc.Out.WaitsFor == (object.Ref{}) {
		rc.Out.WaitsFor = ref
	}
	message, cause := "waits for "+name+why, fault.Cause{}
	// A chain of waits is told one link at a time, or each change would rewrite every status in it.
	// A tenant is not told what goes on in another namespace.
	if status.State != addon.Waiting && status.Message != "" && (!rc.Confined() || ref.Namespace == rc.Ref.Namespace) {
		message, cause = message+": "+status.Message, status.Cause
		cause.In = object.Ref{} // It is not this add-on's.
	}
	err := fault.WithReason(addon.ReasonDependency, fault.WithCause(cause, fault.Waitf("%s", message)))
	if status.Stalled {
		return fault.Stall(err)
	}
	return err
}

// Await is BlockedBy for an answer of the registry, which may be nil.
func (rc *Context) Await(blocker *registry.Blocker) error {
	if blocker == nil {
		return nil
	}
	return rc.BlockedBy(blocker.Ref, blocker.Status, blocker.Why)
}

// AwaitDeclarations waits for the add-ons that changed with this one to say what they need and provide.
func (rc *Context) AwaitDeclarations() error {
	deadline, settled := rc.Registry.AwaitDeclarations()
	if settled {
		return nil
	}
	rc.WakeAt(deadline)
	return ErrRequeue
}

// AwaitCohort holds pruning back until every add-on that an object could be moving to is built.
func (rc *Context) AwaitCohort() error {
	if err := rc.AwaitDeclarations(); err != nil {
		return err
	}
	return rc.Await(rc.Registry.AwaitCohort())
}

// AwaitOrder waits for the declarations, and then for what the add-on comes after.
func (rc *Context) AwaitOrder() error {
	if err := rc.AwaitDeclarations(); err != nil {
		return err
	}
	return rc.AwaitEdges(rc.Ref)
}

// AwaitDependencies is AwaitOrder for an add-on whose only edges are those that the user declared.
func (rc *Context) AwaitDependencies() error {
	if len(rc.Node.DependsOn) == 0 {
		return nil
	}
	return rc.AwaitOrder()
}

// AwaitEdges returns what holds the add-on, or a member, back in the graph.
func (rc *Context) AwaitEdges(ref object.Ref) error {
	blocker, unknown, err := rc.Registry.AwaitEdges(ref)
	switch {
	case err != nil:
		return fault.WithReason(addon.ReasonDependency, fault.Stall(err))
	case blocker != nil:
		if blocker.Status.Stalled {
			rc.Out.WaitsFor = blocker.Ref
		}
		return rc.Await(blocker)
	}
	for _, dependency := range unknown {
		if err := rc.awaitObject(dependency); err != nil {
			return fault.WithReason(addon.ReasonDependency, err)
		}
	}
	if ref == rc.Ref {
		return rc.awaitConditions()
	}
	return nil
}

// awaitObject serves a dependency on an object that is no node, such as one inside a release.
func (rc *Context) awaitObject(dependency graph.Dependency) error {
	pattern := dependency.On
	if err := rc.refuseOtherNamespace(pattern); err != nil || dependency.Conditional {
		return err
	}
	ref, named := pattern.Ref(rc.APIs.FindKind)
	if !named {
		return fault.WithCause(fault.Cause{Type: fault.MissingDependency, Detail: pattern.String()}, fault.Waitf("waits for %s, which does not exist", pattern))
	}
	_, result, err := rc.Awaited(ref, nil)
	switch {
	case err != nil:
		return err
	case result.Cause == fault.Missing(ref):
		return fault.WaitForMissing(ref)
	case result.Ready, rc.Inherited.SkipReadiness:
		return nil
	case result.Stalls():
		return fault.Stall(fault.Waitf("waits because %w", result.Err()))
	}
	return fault.Waitf("waits because %w", result.Err())
}

// AwaitWrites holds an action back until the objects that it was built from are stored.
func (rc *Context) AwaitWrites() error {
	if len(rc.Unwritten) == 0 {
		return nil
	}
	if slices.Contains(rc.Unwritten, rc.Ref) {
		return fault.WithReason(addon.ReasonUnwritten, addon.ErrNotApplied)
	}
	ref := slices.MinFunc(rc.Unwritten, object.Compare)
	return rc.BlockedBy(ref, rc.Registry.Status(ref), "")
}

// AwaitOthers is the wait of an add-on that this engine only observes.
func (rc *Context) AwaitOthers() error {
	if rc.Unit.ServedElsewhere() {
		return fault.Waitf("waits for %s", rc.Unit.ServedBy)
	}
	return fault.WithCause(fault.Cause{Type: fault.NoOperator}, fault.Waitf("waits for keelson apply, or the operator"))
}
