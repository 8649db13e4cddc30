package addon

import (
	"cmp"
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Lockdown holds the tenant flags. They apply to namespaced add-ons, since only an administrator
// can create the others. The zero value confines nobody.
type Lockdown struct {
	// NoCrossNamespaceRefs refuses references to another namespace than the add-on's.
	NoCrossNamespaceRefs bool
	// DefaultServiceAccount is impersonated, in an add-on's own namespace, if the add-on names none.
	DefaultServiceAccount string
	// These are who an add-on that names no account is to a cloud: to fetch a source, to reach
	// another cluster, and to decrypt. They confine nothing else.
	DefaultSourceAccount, DefaultKubeconfigAccount, DefaultDecryptionAccount string
}

// Enabled reports whether NoCrossNamespaceRefs or DefaultServiceAccount is set.
func (l Lockdown) Enabled() bool { return l.NoCrossNamespaceRefs || l.DefaultServiceAccount != "" }

// ServiceAccount returns the account that an add-on acts as. Its name is empty for Keelson's own.
func (l Lockdown) ServiceAccount(ref object.Ref, named string) object.Ref {
	return object.Ref{Kind: "ServiceAccount", Namespace: ref.Namespace, Name: cmp.Or(named, l.DefaultServiceAccount)}
}

// IsTenant reports whether the flags apply to an add-on, and its account cannot list the add-ons of
// all namespaces as an administrator's can.
func (l Lockdown) IsTenant(ctx context.Context, c *cluster.Cluster, ref, account object.Ref) bool {
	if !l.Enabled() || ref.Namespace == "" {
		return false
	}
	if account.Name == "" {
		return true
	}
	impersonated, err := c.As(account.Namespace, account.Name)
	return err != nil || impersonated.Permit(ctx, "list", object.NewRef(ref.GroupKind(), "", "")) != nil
}

// Restrict marks the node of a tenant's add-on, or of an object that it applies. Under
// NoCrossNamespaceRefs the depends-on annotation then matches nothing in other namespaces.
func (l Lockdown) Restrict(node graph.Node, namespace string) graph.Node {
	node.Tenant, node.DependsOn = true, slices.Clone(node.DependsOn)
	for i, dependency := range node.DependsOn {
		if l.NoCrossNamespaceRefs && dependency.Annotated {
			node.DependsOn[i].Within = namespace
		}
	}
	return node
}
