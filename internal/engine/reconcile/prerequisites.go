package reconcile

import (
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// AwaitPrerequisites returns a wait for the first CRD or namespace that the objects need, and that
// neither the cluster has nor they provide.
func (rc *Context) AwaitPrerequisites(objects []*object.Object, own graph.Facts) error {
	var namespaces []string
	for _, o := range objects {
		kind := o.GroupVersionKind()
		fact := graph.KindFact(kind.GroupKind())
		if _, err := rc.APIs.Resource(kind); err != nil && !slices.Contains(own.Provides, fact) {
			switch {
			case cluster.IsNotServed(err) && !graph.IsCustom(kind.Group) && rc.APIs.Serves(kind.GroupKind().WithVersion("")):
				return fault.Stallf("%s: %w", o.Ref(), err)
			case len(rc.Registry.Providers(fact)) == 0:
				return fault.WithCause(fault.Cause{Type: fault.MissingCRD}, fault.Waitf("waits for the CRD of %s: %w, and no known add-on installs it", o.Ref(), err))
			}
			return fault.WithCause(fault.Cause{Type: fault.MissingCRD}, fault.Waitf("waits for the CRD of %s: %w", o.Ref(), err))
		}
		namespaces = append(namespaces, o.Namespace)
	}
	slices.Sort(namespaces)
	for _, name := range slices.Compact(namespaces) {
		if name == "" || slices.Contains(own.Provides, graph.NamespaceFact(name)) {
			continue
		}
		if err := rc.AwaitNamespace(name); err != nil {
			return err
		}
	}
	return nil
}

// Namespace returns the metadata of a namespace of the target, or nil.
func (rc *Context) Namespace(name string) (*object.Object, error) {
	return rc.Live.Find(rc.Ctx, cluster.Query{Kind: object.Namespace, MetadataOnly: true}, object.NewRef(object.Namespace, "", name))
}

// AwaitNamespace waits until objects can be created in a namespace.
func (rc *Context) AwaitNamespace(name string) error {
	namespace, err := rc.Namespace(name)
	switch {
	case err != nil:
		return err
	case namespace != nil && namespace.Deleting():
		return fault.Waitf("waits for Namespace %s, which is being deleted", name)
	case namespace != nil:
		return nil
	}
	if err := rc.Await(rc.Registry.AwaitNamespace(name)); err != nil {
		return err
	}
	return fault.WithReason(addon.ReasonNamespace, fault.WaitForMissing(object.NewRef(object.Namespace, "", name)))
}

// NameWebhook adds to an error the add-on behind a webhook that could not be called.
func (rc *Context) NameWebhook(err error) error {
	if name, unreachable := fault.UnreachableWebhook(err); unreachable {
		if owners := rc.Registry.Providers(graph.WebhookFact(name)); len(owners) > 0 {
			return fmt.Errorf("the webhook of %s does not answer: %w", owners[0], err)
		}
	}
	return err
}
