package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// gatherer reads the facts for the deletion of one object.
type gatherer struct {
	Pruner
	// reader has Keelson's own rights, since a tenant may delete an owner without being able to list its PVCs.
	reader *cluster.Cluster
	// deleted holds the object, and those that have been found to be deleted with it. While one is
	// being judged it counts as deleted, which ends any cycle.
	deleted map[types.UID]bool
}

// findLoss returns the data that deleting an object would lose, whether or not there is consent.
func (p Pruner) findLoss(ctx context.Context, o *object.Object) (*DataLossError, error) {
	g := gatherer{Pruner: p, reader: p.Cluster.Unimpersonated(), deleted: map[types.UID]bool{o.UID: true}}
	facts, err := g.withDependents(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("check whether deleting %s would lose data: %w", o.Ref(), err)
	}
	if loss := lossOf(facts); loss != nil {
		return &DataLossError{Ref: o.Ref(), Loss: *loss}, nil
	}
	return nil, nil
}

func (p Pruner) ownerGraph(ctx context.Context, namespace string) (*ownerGraph, error) {
	return p.batch.graphs.get(namespace, func() (*ownerGraph, error) {
		return readOwnerGraph(ctx, p.Cluster.Unimpersonated(), namespace)
	})
}

func (g gatherer) withDependents(ctx context.Context, o *object.Object) (dataFacts, error) {
	facts, err := g.ownFacts(ctx, o)
	if err != nil || expendable(o) || g.Propagation == metav1.DeletePropagationOrphan || lossOf(facts) != nil {
		return facts, err
	}
	owners, err := g.ownerGraph(ctx, o.Namespace)
	if err != nil {
		return facts, err
	}
	for _, dependent := range owners.below(o, g.spares) {
		if dependent, err = g.complete(ctx, dependent); err != nil {
			return facts, err
		} else if dependent == nil {
			continue
		}
		theirs, err := g.ownFacts(ctx, dependent)
		if err != nil {
			return facts, err
		}
		facts.dependents = append(facts.dependents, theirs)
	}
	return facts, nil
}

// spares reports whether no data is lost through an owner reference: the dependent consents, or
// the owner is an add-on that hands it over before it goes.
func (g gatherer) spares(owner, dependent *object.Object) bool {
	id := owner.Ref().ID()
	if dependent.Annotations[AnnotationOwner] == id {
		if heir, claimed := g.Claimant(dependent.Ref()); claimed && heir.Annotations[AnnotationOwner] != id {
			return true
		}
	}
	return expendable(dependent)
}

// complete takes an object's metadata, and reads the rest if lossOf needs it. It returns nil for an object that is gone.
func (g gatherer) complete(ctx context.Context, o *object.Object) (*object.Object, error) {
	kind := o.Ref().GroupKind()
	if !slices.Contains(dataKinds, kind) || kind == object.PVC || kind == persistentVolume || kind == object.Namespace {
		return o, nil
	}
	live, err := g.reader.Fetch(ctx, o.Ref(), "")
	if live == nil {
		return nil, err
	}
	return object.FromUnstructured(live), nil
}

// ownFacts gathers all but the dependents.
func (g gatherer) ownFacts(ctx context.Context, o *object.Object) (facts dataFacts, err error) {
	facts.object = o
	switch kind := o.Ref().GroupKind(); {
	case expendable(o), o.Deleting():
	case kind == object.Namespace:
		facts.content, err = g.contentOfNamespace(ctx, o.Name)
	case kind == object.CRD:
		facts.content, err = g.contentOfCRD(ctx, o)
	case slices.Contains(ipPools, kind):
		facts.blocks, err = g.blocks(ctx)
	case providesNetwork(o, g.Network):
		facts.networkUser, err = g.networkUser(ctx)
	}
	return facts, err
}

func (g gatherer) contentOfCRD(ctx context.Context, crd *object.Object) (*object.Ref, error) {
	definition, _ := crd.Definition()
	if len(definition.Served) == 0 {
		return nil, errors.New("it serves no version")
	}
	// Named from the CRD itself, because discovery may not list it yet.
	resource := schema.ParseGroupResource(crd.Name).WithVersion(definition.Served[0])
	return g.firstContent(ctx, cluster.Resource{GroupVersionResource: resource, Kind: definition.Kind.Kind}, "")
}

func (g gatherer) contentOfNamespace(ctx context.Context, namespace string) (*object.Ref, error) {
	resources := slices.Clone(g.reader.APIs().Preferred())
	// Only one object is named, so a PVC goes before anything else.
	if at := slices.IndexFunc(resources, func(r cluster.Resource) bool { return r.Group == "" && r.Kind == object.PVC.Kind }); at > 0 {
		resources[0], resources[at] = resources[at], resources[0]
	}
	for _, resource := range resources {
		if !resource.Namespaced || !resource.Stored || slices.Contains([]string{"Event", "Endpoints", "EndpointSlice", "Lease"}, resource.Kind) {
			continue
		}
		if found, err := g.firstContent(ctx, resource, namespace); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// firstContent returns an object that would be lost with its Namespace, or with its CRD if namespace is "".
func (g gatherer) firstContent(ctx context.Context, resource cluster.Resource, namespace string) (*object.Ref, error) {
	for item, err := range listMetadata(ctx, g.reader, resource, namespace, "") {
		if err != nil {
			return nil, err
		}
		o := fromMetadata(resource, item)
		spared, err := g.isNoContent(ctx, o, namespace != "")
		if !spared && err == nil {
			if twin := g.twinOf(ctx, o); twin != nil {
				spared, err = g.isNoContent(ctx, twin, namespace != "")
			}
		}
		if !spared || err != nil {
			return new(o.Ref()), err
		}
	}
	return nil, nil
}

// isNoContent reports whether an object may go with its Namespace, or else with its CRD.
func (g gatherer) isNoContent(ctx context.Context, o *object.Object, ofNamespace bool) (bool, error) {
	if ofNamespace && incidental(o, g.Owner.Annotations[annotationRelease]) {
		return g.losesNothing(ctx, o)
	}
	return g.isDeleted(ctx, o)
}

// isDeleted reports whether an object is deleted in any case. One that needs consent does not
// count, or it could go with its Namespace while its own deletion is refused.
func (g gatherer) isDeleted(ctx context.Context, o *object.Object) (bool, error) {
	if known, judged := g.deleted[o.UID]; judged || o.Deleting() {
		return known || o.Deleting(), nil
	}
	collected := g.Propagation != metav1.DeletePropagationOrphan && len(o.OwnerReferences) > 0 &&
		!slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return !g.deleted[owner.UID] })
	if !collected && !g.isListed(o) {
		return false, nil
	}
	g.deleted[o.UID] = true
	partly, err := g.partlyOwned(ctx, o, nil)
	harmless := false
	if err == nil && !partly {
		harmless, err = g.losesNothing(ctx, o)
	}
	g.deleted[o.UID] = harmless
	return harmless, err
}

// isListed reports whether DeletedWith or DeletedByOthers has an object.
func (g gatherer) isListed(o *object.Object) bool {
	ref := o.Ref()
	if g.DeletedByOthers != nil && g.DeletedByOthers(ref, o) {
		return true
	}
	if !slices.Contains(g.DeletedWith, ref) || !g.deletes(o) {
		return false
	}
	_, claimed := g.Claimant(ref)
	return !claimed
}

func (g gatherer) losesNothing(ctx context.Context, o *object.Object) (bool, error) {
	o, err := g.complete(ctx, o)
	if o == nil {
		return err == nil, err
	}
	facts, err := g.withDependents(ctx, o)
	return err == nil && lossOf(facts) == nil, err
}

func (g gatherer) blocks(ctx context.Context) ([]*object.Object, error) {
	var blocks []*object.Object
	for _, kind := range ipBlocks {
		resource, served := servedResource(g.reader, kind)
		if !served {
			continue
		}
		for block, err := range listObjects(ctx, g.reader, resource.GroupVersionResource) {
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, object.FromUnstructured(block))
		}
	}
	return blocks, nil
}

// networkUser returns a pod that uses the pod network and is not deleted along with it.
func (g gatherer) networkUser(ctx context.Context) (*object.Ref, error) {
	for pod, err := range pages("", func(options metav1.ListOptions) ([]corev1.Pod, string, error) {
		list, err := g.reader.Typed.CoreV1().Pods("").List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return list.Items, list.Continue, nil
	}) {
		if err != nil {
			return nil, err
		}
		if !usesNetwork(pod) {
			continue
		}
		o := object.FromMetadata(object.Pod.WithVersion("v1"), pod.ObjectMeta)
		if deleted, err := g.isDeletedWithController(ctx, o); !deleted || err != nil {
			return new(o.Ref()), err
		}
	}
	return nil, nil
}

// isDeletedWithController reports whether an object or one of the controllers above it is deleted or gone.
func (g gatherer) isDeletedWithController(ctx context.Context, o *object.Object) (bool, error) {
	for seen := map[types.UID]bool{}; !seen[o.UID]; {
		seen[o.UID] = true
		deleted, err := g.isDeleted(ctx, o)
		reference := metav1.GetControllerOfNoCopy(o)
		if deleted || err != nil || reference == nil {
			return deleted, err
		}
		ref := ownerRefOf(o, *reference, g.reader.APIs())
		controller, err := getMetadata(ctx, g.reader, ref)
		switch {
		case apierrors.IsForbidden(err):
			return false, nil
		case err != nil:
			return false, err
		case controller == nil || controller.UID != reference.UID:
			// The garbage collector leaves the dependents of a kind that it does not know.
			_, served := servedResource(g.reader, ref.GroupKind())
			return served, nil
		}
		o = controller
	}
	return false, nil
}
