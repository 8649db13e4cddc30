package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ErrDataLoss is wrapped by the guard's refusals.
var ErrDataLoss = fault.WithCause(fault.Cause{Type: fault.DataLoss},
	errors.New("pass --allow-data-loss, or annotate the add-on with "+keelsonv1.AnnotationAllowDataLoss+"=true"))

// Pruner is the one way in which Keelson deletes an object.
type Pruner struct {
	Cluster *cluster.Cluster
	Owner   Owner
	// Claimant returns the other add-on that wants an object, if there is one.
	Claimant func(object.Ref) (Owner, bool)
	// DeletedWith lists objects that are deleted along with the one at hand, and so are not its data.
	DeletedWith []object.Ref
	// DeletedByOthers, if set, picks objects that others will have deleted by then, or will delete in any case.
	DeletedByOthers func(object.Ref, metav1.Object) bool
	// AllowDataLoss, if set, picks the objects that may be deleted although data goes with them.
	AllowDataLoss func(object.Ref) bool
	// Propagation defaults to the background.
	Propagation metav1.DeletionPropagation
}

// Consents reports whether an object may be deleted although data goes with it.
func (p Pruner) Consents(ref object.Ref) bool { return p.AllowDataLoss != nil && p.AllowDataLoss(ref) }

// Kept reports whether an object asks to outlive its manifest.
func Kept(live metav1.Object) bool {
	return live.GetAnnotations()["helm.sh/resource-policy"] == "keep" || live.GetAnnotations()["keelson.dev/prune"] == "disabled"
}

// deletes reports whether a live object is the pruner's to delete. Helm marks no hook as owned.
func (p Pruner) deletes(live metav1.Object) bool {
	isHook := live.GetAnnotations()["helm.sh/hook"] != "" && OwnerOf(live) == ""
	return isHook || (p.Owner.Owns(live) && !p.Owner.Keeps(live))
}

// Check returns the guard's refusals for deleting the objects, without deleting anything.
func (p Pruner) Check(ctx context.Context, refs []object.Ref) error {
	var refusals []error
	for _, ref := range refs {
		if _, claimed := p.Claimant(ref); claimed || p.Consents(ref) || !holdsData(ref) {
			continue
		}
		live, err := p.Cluster.Fetch(ctx, ref, "")
		if live != nil && p.deletes(live) {
			err = p.guard(ctx, live)
		}
		if errors.Is(err, ErrDataLoss) {
			refusals = append(refusals, err)
		} else if err != nil {
			return err
		}
	}
	if len(refusals) > 1 {
		return fmt.Errorf("%w (and %d more like it)", refusals[0], len(refusals)-1)
	}
	return errors.Join(refusals...)
}

// Delete deletes an object if it is still the owner's, and returns it as it was. One that another
// add-on wants is handed over instead; then, and when there is nothing to delete, it returns nil.
func (p Pruner) Delete(ctx context.Context, ref object.Ref) (deleted *unstructured.Unstructured, err error) {
	if heir, claimed := p.Claimant(ref); claimed {
		return nil, HandOver(ctx, p.Cluster, ref, p.Owner, heir)
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := p.Cluster.Fetch(ctx, ref, "")
		deleted = nil
		if live == nil || !p.deletes(live) {
			return err
		}
		deleted = live
		if live.GetDeletionTimestamp() != nil {
			return nil
		}
		if err := p.guard(ctx, live); err != nil {
			return err
		}
		client, err := p.Cluster.Client(ref, "")
		if err != nil {
			return err
		}
		// The version too, so that an object handed over a moment ago is not deleted.
		uid, version, propagation := live.GetUID(), live.GetResourceVersion(), p.Propagation
		if propagation == "" {
			propagation = metav1.DeletePropagationBackground
		}
		return client.Delete(ctx, ref.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}, PropagationPolicy: &propagation,
		})
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case errors.Is(err, ErrDataLoss):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("delete %s: %w", ref, err)
	}
	return deleted, nil
}

func holdsData(ref object.Ref) bool {
	return slices.Contains([]schema.GroupKind{object.CRD, object.PVC, object.Namespace}, ref.GroupKind())
}

// guard refuses to delete a claim, a CRD that has objects, or a Namespace that is not empty.
func (p Pruner) guard(ctx context.Context, live *unstructured.Unstructured) error {
	ref := object.RefOf(live)
	if p.Consents(ref) || !holdsData(ref) || live.GetAnnotations()[keelsonv1.AnnotationAllowDataLoss] == "true" {
		return nil
	}
	if ref.GroupKind() == object.PVC {
		return fault.Stallf("deleting %s would lose its volume; %w", ref, ErrDataLoss)
	}
	content, err := p.contentOf(ctx, object.FromUnstructured(live))
	if err != nil {
		return fmt.Errorf("check what %s holds: %w", ref, err)
	}
	if content != nil {
		return fault.Stallf("deleting %s would also delete %s; %w", ref, *content, ErrDataLoss)
	}
	return nil
}

// contentOf returns one object that would be lost with a CRD or a Namespace.
func (p Pruner) contentOf(ctx context.Context, container *object.Object) (*object.Ref, error) {
	if definition, ok := container.Definition(); ok {
		if len(definition.Served) == 0 {
			return nil, errors.New("it serves no version")
		}
		// Named from the CRD itself, because discovery may not list it yet.
		resource := schema.ParseGroupResource(container.Name).WithVersion(definition.Served[0])
		return p.first(ctx, cluster.Resource{GroupVersionResource: resource, Kind: definition.Kind.Kind}, "", nil)
	}
	for _, resource := range p.Cluster.APIs().Preferred() {
		if !resource.Namespaced || !resource.Stored || slices.Contains([]string{"Event", "Endpoints", "EndpointSlice", "Lease"}, resource.Kind) {
			continue
		}
		if found, err := p.first(ctx, resource, container.Name, p.incidental); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// incidental reports whether an object is in a namespace only because of something else.
func (p Pruner) incidental(ref object.Ref, o metav1.Object) bool {
	if ref.GroupKind() == object.PVC {
		return false
	}
	ownRecord := o.GetLabels()["owner"] == "helm" && o.GetLabels()["name"] == p.Owner.Annotations[annotationRelease]
	// An object that a set applied is there in its own right, even if it refers to the set.
	derived := len(o.GetOwnerReferences()) > 0 && o.GetLabels()[labelManaged] == ""
	return ownRecord || derived || o.GetAnnotations()["helm.sh/hook"] != "" ||
		(ref.Kind == "ServiceAccount" && ref.Name == "default") || (ref.Kind == "ConfigMap" && ref.Name == "kube-root-ca.crt")
}

func (p Pruner) first(ctx context.Context, resource cluster.Resource, namespace string, ignore func(object.Ref, metav1.Object) bool) (*object.Ref, error) {
	for options := (metav1.ListOptions{Limit: 100}); ; {
		list, err := p.Cluster.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, options)
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		for i := range list.Items {
			item := &list.Items[i]
			ref := object.Ref{Group: resource.Group, Kind: resource.Kind, Namespace: item.Namespace, Name: item.Name}
			_, claimed := p.Claimant(ref)
			// A claim that the guard refuses to delete must not go with its namespace instead.
			guarded := ref.GroupKind() == object.PVC && item.Annotations[keelsonv1.AnnotationAllowDataLoss] != "true"
			going := (slices.Contains(p.DeletedWith, ref) && p.deletes(item) && !claimed && !guarded) || (p.DeletedByOthers != nil && p.DeletedByOthers(ref, item))
			if item.DeletionTimestamp == nil && !going && (ignore == nil || !ignore(ref, item)) {
				return &ref, nil
			}
		}
		if options.Continue = list.Continue; options.Continue == "" {
			return nil, nil
		}
	}
}
