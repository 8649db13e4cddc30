package plan

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// listing is all the objects of one revision.
type listing struct {
	folder *preflight.Folder
	// order has the set, and then the add-ons in the order of installation.
	order   []object.Ref
	addons  map[object.Ref]*preflight.Item
	objects []*listed
	byKey   map[listingKey]*listed
	// values marks the objects that releases are built from.
	values map[object.Ref]bool
}

// listingKey pairs the objects of two revisions. An object has one key wherever it is, so that it can move.
type listingKey struct {
	object.Ref
	// within and generated tell apart hooks, and the second manifests of an object that two add-ons have.
	within    object.Ref
	generated string
}

// listed is one object of a revision.
type listed struct {
	*object.Object
	key listingKey
	// item is set for one that has a file. by is the add-on that applies it, or nil for the folder's set.
	item, by *preflight.Item
	shownBy  object.Ref
	// rendering is set for an object of a chart. ofCRDs says that it is of the crds folder.
	rendering    *release.Rendering
	hook, ofCRDs bool
}

func newListing(set object.Ref, folder *preflight.Folder) *listing {
	l := &listing{
		folder: folder, order: []object.Ref{set}, addons: map[object.Ref]*preflight.Item{},
		byKey: map[listingKey]*listed{}, values: map[object.Ref]bool{},
	}
	for _, item := range folder.Listed() {
		ref, shownBy := item.Object.Ref(), set
		if item.Frontend != nil {
			l.order, l.addons[ref], shownBy = append(l.order, ref), item, ref
		} else if item.Parent != nil {
			shownBy = item.Parent.Object.Ref()
		}
		l.add(&listed{Object: item.Object, item: item, by: item.Parent, shownBy: shownBy})
		if item.Unit.Release() != nil {
			for _, input := range item.Reads() {
				l.values[input] = true
			}
		}
	}
	for _, ref := range l.order[1:] {
		item := l.addons[ref]
		for _, member := range item.Repeated {
			l.add(&listed{Object: member.Object, by: item, shownBy: ref})
		}
		if r := item.Rendering; r != nil && r.Err == nil {
			for i, o := range r.Everything() {
				l.add(&listed{Object: o, by: item, shownBy: ref, rendering: r, ofCRDs: i < len(r.CRDs), hook: i >= len(r.CRDs)+len(r.Objects)})
			}
		}
	}
	return l
}

func (l *listing) add(o *listed) {
	o.key = listingKey{Ref: o.Ref()}
	if elsewhere := o.by != nil && o.by.Unit.Kubeconfig != nil; o.hook || o.ofCRDs || elsewhere || l.byKey[o.key] != nil {
		o.key.within, o.key.generated = o.shownBy, o.GenerateName+o.Annotations["helm.sh/hook"]
	}
	if l.byKey[o.key] == nil {
		l.objects, l.byKey[o.key] = append(l.objects, o), o
	}
}

// hides reports whether the revision may have an object that the other lists, although it does not list it.
func (l *listing) hides(other *listing, o *listed) bool {
	top := o.item
	for by := o.by; by != nil; top, by = by, by.Parent {
		if own := l.addons[by.Object.Ref()]; own != nil && l.folder.WhyUnknown(own) != "" {
			return true
		}
	}
	return l.byKey[listingKey{Ref: top.Object.Ref()}] == nil && l.folder.MayHave(other.folder, top)
}

// ownerRef is zero for the folder's set.
func (o *listed) ownerRef() object.Ref {
	if o.by == nil {
		return object.Ref{}
	}
	return o.by.Object.Ref()
}

func (o *listed) secrets(ctx context.Context) []*secret.Comparison {
	if o.rendering == nil {
		return []*secret.Comparison{secret.CompareMarked(o.Object)}
	}
	return o.rendering.Secrets(ctx).Comparisons
}

// comparable returns the manifest without the name under which Keelson would store its local files.
func (o *listed) comparable() *unstructured.Unstructured {
	u := o.ToUnstructured()
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", keelsonv1.AnnotationContent)
	return u
}
