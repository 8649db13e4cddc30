package apply

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// ownerGraph holds the owner references that lead up from the objects of dataKinds.
type ownerGraph struct {
	dependents map[types.UID][]*object.Object
	// owners has every object that a reference names, so that the others need not be read for their UID.
	owners map[object.Ref]bool
}

func newOwnerGraph() *ownerGraph {
	return &ownerGraph{dependents: map[types.UID][]*object.Object{}, owners: map[object.Ref]bool{}}
}

// add records an object's references, and returns the owners that none has named before.
func (g *ownerGraph) add(o *object.Object, apis *cluster.APIs) (owners []object.Ref) {
	for _, reference := range o.OwnerReferences {
		g.dependents[reference.UID] = append(g.dependents[reference.UID], o)
		if owner := ownerRefOf(o, reference, apis); !g.owners[owner] {
			g.owners[owner], owners = true, append(owners, owner)
		}
	}
	return owners
}

func ownerRefOf(dependent *object.Object, reference metav1.OwnerReference, apis *cluster.APIs) object.Ref {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	return apis.Place(object.NewRef(kind, "", reference.Name), dependent.Namespace)
}

// below returns the objects of dataKinds that the garbage collector would delete with root. It
// does not follow the references that skip picks.
func (g *ownerGraph) below(root *object.Object, skip func(owner, dependent *object.Object) bool) []*object.Object {
	var found []*object.Object
	seen := map[types.UID]bool{root.UID: true}
	for queue := []*object.Object{root}; len(queue) > 0; queue = queue[1:] {
		for _, dependent := range g.dependents[queue[0].UID] {
			if seen[dependent.UID] || skip(queue[0], dependent) {
				continue
			}
			seen[dependent.UID], queue = true, append(queue, dependent)
			if slices.Contains(dataKinds, dependent.Ref().GroupKind()) {
				found = append(found, dependent)
			}
		}
	}
	return found
}

// readOwnerGraph reads the graph of one namespace, or of the whole cluster for "". An owner in a
// namespace can have dependents only there. A kind that may not be listed is left out.
func readOwnerGraph(ctx context.Context, c *cluster.Cluster, namespace string) (*ownerGraph, error) {
	var level []*object.Object
	for _, kind := range dataKinds {
		found, err := listVisible(ctx, c, kind, namespace, "")
		if err != nil {
			return nil, err
		}
		level = append(level, slices.DeleteFunc(found, func(o *object.Object) bool { return len(o.OwnerReferences) == 0 })...)
	}
	level, err := withoutSpentClaims(ctx, c, namespace, level)
	g, apis := newOwnerGraph(), c.APIs()
	for len(level) > 0 && err == nil {
		var owners []object.Ref
		for _, o := range level {
			owners = append(owners, g.add(o, apis)...)
		}
		// The objects of dataKinds are in the graph already.
		level, err = readOwners(ctx, c, namespace, slices.DeleteFunc(owners, func(owner object.Ref) bool {
			return slices.Contains(dataKinds, owner.GroupKind()) || (namespace != "" && owner.Namespace == "")
		}))
	}
	return g, err
}

// withoutSpentClaims leaves out the ephemeral volumes of pods that have finished, which nothing can
// mount again. Otherwise a hook's Job with such a volume could not be replaced.
func withoutSpentClaims(ctx context.Context, c *cluster.Cluster, namespace string, objects []*object.Object) ([]*object.Object, error) {
	if !slices.ContainsFunc(objects, func(o *object.Object) bool { return ephemeralClaimOf(o) != nil }) {
		return objects, nil
	}
	pods, err := listVisible(ctx, c, object.Pod, namespace, "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown")
	finished := map[types.UID]bool{}
	for _, pod := range pods {
		finished[pod.UID] = true
	}
	return slices.DeleteFunc(objects, func(o *object.Object) bool {
		pod := ephemeralClaimOf(o)
		return pod != nil && finished[pod.UID]
	}), err
}

// maxOwnerReads is how many owners of one kind are read singly. More are read with one list.
const maxOwnerReads = 16

func readOwners(ctx context.Context, c *cluster.Cluster, namespace string, refs []object.Ref) ([]*object.Object, error) {
	var owners []*object.Object
	refs = object.Union(refs)
	for len(refs) > 0 {
		kind := refs[0].GroupKind()
		end := slices.IndexFunc(refs, func(ref object.Ref) bool { return ref.GroupKind() != kind })
		if end < 0 {
			end = len(refs)
		}
		found, err := readOwnersOfKind(ctx, c, namespace, refs[:end])
		if err != nil {
			return nil, err
		}
		owners, refs = append(owners, found...), refs[end:]
	}
	return owners, nil
}

// readOwnersOfKind takes sorted refs of one kind.
func readOwnersOfKind(ctx context.Context, c *cluster.Cluster, namespace string, refs []object.Ref) ([]*object.Object, error) {
	if len(refs) > maxOwnerReads {
		all, err := listVisible(ctx, c, refs[0].GroupKind(), namespace, "")
		return slices.DeleteFunc(all, func(o *object.Object) bool {
			_, wanted := slices.BinarySearchFunc(refs, o.Ref(), object.Compare)
			return !wanted
		}), err
	}
	var owners []*object.Object
	for _, ref := range refs {
		owner, err := getMetadata(ctx, c, ref)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if owner != nil {
			owners = append(owners, owner)
		}
	}
	return owners, nil
}
