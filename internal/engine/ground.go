package engine

import (
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// awaitGround returns a wait for the first kind or namespace that the objects need and that is
// neither in the cluster nor among them.
func (p *pass) awaitGround(objects []*object.Object, brings graph.Facts) error {
	var namespaces []string
	for _, o := range objects {
		kind := o.GroupVersionKind()
		if _, err := p.apis.Resource(kind); err != nil && !slices.Contains(brings.Provides, graph.KindFact(kind.GroupKind())) {
			if cluster.IsNotServed(err) && !graph.IsCustom(kind.Group) && p.apis.Serves(kind.GroupKind().WithVersion("")) {
				return fault.Stallf("%s: %w", o.Ref(), err)
			}
			return fault.Waitf("waits for the CRD of %s: %w%s", o.Ref(), err, p.providerOf(graph.KindFact(kind.GroupKind())))
		}
		namespaces = append(namespaces, o.Namespace)
	}
	slices.Sort(namespaces)
	for _, name := range slices.Compact(namespaces) {
		if name == "" || slices.Contains(brings.Provides, graph.NamespaceFact(name)) {
			continue
		}
		if err := p.awaitNamespace(name); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) namespace(name string) (*object.Object, error) {
	return p.live.Find(p.ctx, cluster.Query{Kind: object.Namespace, MetadataOnly: true}, object.NewRef(object.Namespace, "", name))
}

func (p *pass) awaitNamespace(name string) error {
	namespace, err := p.namespace(name)
	switch {
	case err != nil:
		return err
	case namespace != nil && namespace.Deleting():
		return fault.Waitf("waits for Namespace %s, which is being deleted", name)
	case namespace != nil:
		return nil
	}
	p.engine.locked(func(b *board) {
		b.graphWatchers.add(p.runner)
		for _, provider := range b.graph.Providers(graph.NamespaceFact(name)) {
			if standing := b.watch(provider, p.runner); err == nil && provider != p.ref && !standing.Applied {
				err = p.blockedBy(provider, standing, " (namespace)")
			}
		}
	})
	if err != nil {
		return err
	}
	return fault.WithReason(addon.ReasonNamespace, fault.Waitf("waits for Namespace %s, which does not exist", name))
}

func (p *pass) providerOf(fact graph.Fact) (note string) {
	p.engine.locked(func(b *board) {
		if providers := b.graph.Providers(fact); len(providers) == 0 {
			note = ", and no add-on is known to bring it"
		}
	})
	return note
}

// blameWebhook names the add-on behind a webhook that could not be called.
func (p *pass) blameWebhook(err error) error {
	if name, unreachable := fault.UnreachableWebhook(err); unreachable {
		p.engine.locked(func(b *board) {
			if owners := b.graph.Providers(graph.WebhookFact(name)); len(owners) > 0 {
				err = fmt.Errorf("the webhook of %s does not answer: %w", owners[0], err)
			}
		})
	}
	return err
}
