package reconcile

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Impersonation covers an add-on's requests. This file covers the rest: what the add-on may tell
// the others that it wants and provides, since they wait for that and hand objects over to it.

// Confined reports whether the add-on has only the rights of a service account. An engine that
// only reads shows its own user what that user may see.
func (rc *Context) Confined() bool {
	return rc.Unit != nil && rc.Unit.ServiceAccount.Name != "" && !rc.Engine.ReadOnly
}

// isTenant is always false in an engine that only reads, which must not send access reviews as another user.
func (rc *Context) isTenant() bool {
	return !rc.Engine.ReadOnly && rc.Engine.Lockdown.IsTenant(rc.Ctx, rc.Engine.Cluster, rc.Ref, rc.Unit.ServiceAccount)
}

// MayWrite is false only if the server says so, because a claim that is dropped protects nothing.
func (rc *Context) MayWrite(ref object.Ref) bool {
	if !rc.Confined() {
		return true
	}
	account, err := cmp.Or(rc.remote, rc.Engine.Cluster).As(rc.Unit.ServiceAccount.Namespace, rc.Unit.ServiceAccount.Name)
	return err != nil || !apierrors.IsForbidden(account.Permit(rc.Ctx, "patch", ref)) || !apierrors.IsForbidden(account.Permit(rc.Ctx, "create", ref))
}

// providedThrough names, for the facts that others wait for, a kind that takes the rights to provide them.
var providedThrough = map[graph.Reason]schema.GroupKind{
	graph.Kind: object.CRD, graph.Asks: object.CRD, graph.Network: object.Node,
	graph.Webhook: {Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"},
}

// ConfineNode takes out of a node, the add-on's own or a member's, the facts that the add-on could
// never provide.
func (rc *Context) ConfineNode(node graph.Node) graph.Node {
	lockdown, tenant := rc.Engine.Lockdown, rc.isTenant()
	if tenant {
		node = lockdown.Restrict(node, rc.Ref.Namespace)
	}
	switch {
	case rc.Confined():
		node.Provides = slices.DeleteFunc(slices.Clone(node.Provides), func(fact graph.Fact) bool {
			if fact.Reason == graph.Namespace {
				return !rc.MayWrite(object.NewRef(object.Namespace, "", fact.Name))
			}
			return !rc.MayWrite(object.NewRef(providedThrough[fact.Reason], "", ""))
		})
	case tenant && lockdown.DefaultServiceAccount != "":
		node.Provides = nil // It has no account because it installs nothing, as a source.
	}
	return node
}

// confine takes out of a declaration the objects that the add-on's account may not write.
func (rc *Context) confine(d registry.Declaration) registry.Declaration {
	if !rc.Confined() {
		return d
	}
	beyond := func(ref object.Ref) bool {
		if spec := rc.Unit.Release(); spec != nil && ref == spec.Ref() {
			ref = RecordsOf(spec.Identity)
		}
		return !rc.MayWrite(ref)
	}
	wanted := len(d.Claims)
	d.Claims, d.Inventory = slices.DeleteFunc(slices.Clone(d.Claims), beyond), slices.DeleteFunc(slices.Clone(d.Inventory), beyond)
	// The rights may be on their way, so its own cohort must not prune what is moving to it.
	d.Built = d.Built && len(d.Claims) == wanted
	return d
}

// RecordsOf names the kind and namespace in which Helm stores a release, for an access review.
func RecordsOf(id release.Identity) object.Ref {
	if id.InConfigMaps {
		return object.NewRef(object.ConfigMap, id.Storage(), "")
	}
	return object.NewRef(object.Secret, id.Storage(), "")
}

// refuseOtherNamespace returns the error for a dependency that matches no node and that a tenant may
// not look for. An object that is named in full is looked for with the account's rights.
func (rc *Context) refuseOtherNamespace(pattern object.Pattern) error {
	ref, named := pattern.Ref(rc.APIs.FindKind)
	allowed := named && (rc.Confined() || ref.Namespace == "" || ref.Namespace == rc.Ref.Namespace)
	if allowed || !rc.Engine.Lockdown.NoCrossNamespaceRefs || !rc.isTenant() {
		return nil
	}
	return fault.Waitf("waits for %s, which is not in namespace %s; references across namespaces are turned off", pattern, rc.Ref.Namespace)
}

// checkContent refuses stored files that an AddonSet did not store for this very add-on. They are
// read with Keelson's rights, and a tenant can write any name into the annotation.
func (rc *Context) checkContent() error {
	name := rc.Object.Annotations[keelsonv1.AnnotationContent]
	if name == "" || rc.Ref.Namespace == "" || !rc.Engine.Lockdown.Enabled() {
		return nil
	}
	switch may, decided := rc.Registry.MayReadContent(name, rc.Object != rc.Stored); {
	case may:
		return nil
	case !decided:
		return ErrRequeue
	}
	return fault.Stallf("may not use the stored files that %s names, because keelson apply did not store them for this object", keelsonv1.AnnotationContent)
}
