package engine

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Impersonation covers an add-on's requests. This file covers the rest: what the add-on may tell
// the others that it wants and provides, since they wait for that and hand objects over to it.

// confined reports whether the add-on has only the rights of a service account. An engine that
// only reads shows its own user what that user may see.
func (p *pass) confined() bool {
	return p.unit != nil && p.unit.ServiceAccount.Name != "" && !p.engine.options.ReadOnly
}

// mayWrite is false only if the server says so, because a claim that is dropped protects nothing.
func (p *pass) mayWrite(ref object.Ref) bool {
	account, err := cmp.Or(p.remote, p.engine.options.Cluster).As(p.unit.ServiceAccount.Namespace, p.unit.ServiceAccount.Name)
	return err != nil || !apierrors.IsForbidden(account.Permit(p.ctx, "patch", ref)) || !apierrors.IsForbidden(account.Permit(p.ctx, "create", ref))
}

// providedThrough names, for the facts that others wait for, a kind that takes the rights to bring them.
var providedThrough = map[graph.Reason]schema.GroupKind{
	graph.Kind: object.CRD, graph.Asks: object.CRD, graph.Network: object.Node,
	graph.Webhook: {Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"},
}

// confineNode takes out of a node, the add-on's own or a member's, the facts that the add-on could
// never bring about.
func (p *pass) confineNode(node graph.Node) graph.Node {
	lockdown := p.engine.options.Lockdown
	tenant := p.isTenant()
	if tenant {
		node = lockdown.Restrict(node, p.ref.Namespace)
	}
	switch {
	case p.confined():
		node.Provides = slices.DeleteFunc(slices.Clone(node.Provides), func(fact graph.Fact) bool {
			if fact.Reason == graph.Namespace {
				return !p.mayWrite(object.NewRef(object.Namespace, "", fact.Name))
			}
			return !p.mayWrite(object.NewRef(providedThrough[fact.Reason], "", ""))
		})
	case tenant && lockdown.DefaultServiceAccount != "":
		node.Provides = nil // It has no account because it installs nothing, as a source.
	}
	return node
}

// memberNodes returns the nodes of the set's members, without those that its account may not write.
// Other add-ons are built from a member's manifest before it is written.
func (p *pass) memberNodes() map[object.Ref]graph.Node {
	nodes := map[object.Ref]graph.Node{}
	for _, m := range slices.Concat(p.set.members, p.droppedMembers()) {
		switch {
		case p.unit.Kubeconfig != nil: // Its members are no part of this cluster's graph.
			nodes[m.Ref] = m.node
		case !p.confined() || p.mayWrite(m.Ref):
			nodes[m.Ref] = p.confineNode(m.node)
		}
	}
	return nodes
}

// confine takes out of a declaration what the add-on's account could never bring about.
func (p *pass) confine(node *graph.Node, d *declaration) {
	*node = p.confineNode(*node)
	if !p.confined() {
		return
	}
	beyond := func(ref object.Ref) bool {
		if spec := p.unit.Release; spec != nil && ref == spec.Ref() {
			ref = recordsOf(spec.Identity)
		}
		return !p.mayWrite(ref)
	}
	wanted := len(d.claims)
	d.claims, d.holds = slices.DeleteFunc(slices.Clone(d.claims), beyond), slices.DeleteFunc(slices.Clone(d.holds), beyond)
	// The rights may be on their way, so its own cohort must not prune what is moving to it.
	d.known = d.known && len(d.claims) == wanted
}

func recordsOf(id release.Identity) object.Ref {
	if id.InConfigMaps {
		return object.NewRef(object.ConfigMap, id.Storage(), "")
	}
	return object.NewRef(object.Secret, id.Storage(), "")
}

// syncPermittedRelease does not even look for a release where the account may not. An add-on that
// has no finalizer has installed nothing, and is not held up.
func (p *pass) syncPermittedRelease() error {
	if !p.confined() || p.observing {
		return p.syncRelease()
	}
	err := p.target.Permit(p.ctx, "list", recordsOf(p.unit.Release.Identity))
	if err == nil {
		return p.syncRelease()
	}
	if apierrors.IsForbidden(err) && p.hasJobs() {
		return p.retireJobs() // They may be from before the account, and then have a binding of their own.
	}
	if p.deleting() && !slices.Contains(p.stored.Finalizers, p.frontend.API().Finalizer) {
		return p.releaseFinalizer()
	}
	// It is a wait, since a set may be about to write the account's bindings, or their namespace.
	p.wakeAt(p.now.Add(firstStallRetry))
	return cmp.Or(p.awaitWrites(), fault.WithReason(addon.ReasonDenied, fault.Waitf("waits for its rights: %s", err.Error())))
}
