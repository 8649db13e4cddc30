package apply

import (
	"context"
	"fmt"
	"slices"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Pruner is the one way in which Keelson deletes an object.
type Pruner struct {
	Cluster *cluster.Cluster
	Owner   Owner
	// Claimant returns the other add-on that wants an object, if there is one.
	Claimant func(object.Ref) (Owner, bool)
	// Needed, if set, returns what an add-on that stays would lose with an object that it does not claim.
	Needed func(live *object.Object) *Need
	// DeletedWith lists objects that are deleted along with the one at hand, and so are not its data.
	// If the pod network is among them and must stay, they all stay: it may need any of them.
	DeletedWith []object.Ref
	// DeletedByOthers, if set, picks objects that others will have deleted by then, or will delete in any case.
	DeletedByOthers func(object.Ref, metav1.Object) bool
	// AllowDataLoss, if set, picks the objects that may be deleted although data goes with them.
	AllowDataLoss func(object.Ref) bool
	// Network is the add-on's annotation keelson.dev/network. With "true" each of its workloads
	// counts as the pod network, and with "false" none does.
	Network string
	// Propagation defaults to the background.
	Propagation metav1.DeletionPropagation
	// Confirm, if set, is called right before an object is deleted, withdrawn from or handed over. Its error stops that.
	Confirm func(object.Ref) error

	batch *batch
	// network holds the verdicts on the workloads of DeletedWith. Unlike the batch's reads they depend on the fields above.
	network *readCache[object.Ref, *DataLossError]
}

// NetworkOf returns the Pruner's Network for an add-on. Its annotation speaks for the add-on as a
// whole, so "true" counts only when all of it is removed.
func NetworkOf(addon *object.Object, removing bool) string {
	if addon == nil || (addon.Annotations[keelsonv1.AnnotationNetwork] == "true" && !removing) {
		return ""
	}
	return addon.Annotations[keelsonv1.AnnotationNetwork]
}

// Unclaimed is the Claimant where there are no other add-ons.
func Unclaimed(object.Ref) (Owner, bool) { return Owner{}, false }

// batch holds the reads that several deletions share.
type batch struct {
	graphs  readCache[string, *ownerGraph]
	schemas readCache[schema.GroupVersionKind, *structuralschema.Structural]
}

// Batch returns a Pruner whose calls share their lists, so that many deletions list a namespace's
// PVCs once. Make a new one for each round of deletions.
func (p Pruner) Batch() Pruner {
	return p.InBatchOf(Pruner{batch: &batch{}})
}

// InBatchOf returns a Pruner that shares the lists of another on the same cluster, which Batch has made.
func (p Pruner) InBatchOf(other Pruner) Pruner {
	p.batch, p.network = other.batch, &readCache[object.Ref, *DataLossError]{}
	return p
}

func (p Pruner) batched() Pruner {
	if p.batch == nil {
		return p.Batch()
	}
	return p
}

// Consents reports whether an object may be deleted although data goes with it.
func (p Pruner) Consents(ref object.Ref) bool { return p.AllowDataLoss != nil && p.AllowDataLoss(ref) }

// Kept reports whether an object asks to outlive its manifest.
func Kept(live metav1.Object) bool {
	return live.GetAnnotations()["helm.sh/resource-policy"] == "keep" || live.GetAnnotations()["keelson.dev/prune"] == "disabled"
}

// deletes reports whether a live object is the pruner's to remove. Helm marks no hook as owned.
func (p Pruner) deletes(live metav1.Object) bool {
	isHook := live.GetAnnotations()[annotationHook] != "" && OwnerOf(live) == ""
	return isHook || (p.Owner.Owns(live) && !p.Owner.Keeps(live))
}

// Action is what Delete does with an object.
type Action int

const (
	// ActionKeep is for an object that is absent, somebody else's, or marked to stay.
	ActionKeep Action = iota
	// ActionHandOver is for one that another add-on wants.
	ActionHandOver
	// ActionWithdraw removes only the owner's fields and marks.
	ActionWithdraw
	// ActionDisown removes only the marks, from an object that has become a hook or part of a crds folder.
	ActionDisown
	// ActionDelete deletes the object.
	ActionDelete
)

// Removal is what Delete would do with one object.
type Removal struct {
	Action Action
	// Live is the object as it was read, and Withdrawn what ActionWithdraw leaves of it.
	Live, Withdrawn *unstructured.Unstructured
	// Loss is the data that would go, with or without consent.
	Loss *DataLossError
	// Refusal is set if Delete would not take the action for want of consent. It wraps Loss.
	Refusal error
}

// writes reports whether the object has yet to be deleted or withdrawn from.
func (r Removal) writes() bool {
	return r.Action == ActionWithdraw || r.Action == ActionDisown || (r.Action == ActionDelete && !object.DeletionUnderWay(r.Live))
}

// decide is the one decision behind Check, Preview and Delete. Only with showLoss does it look for
// the data of an object that has consent.
func (p Pruner) decide(ctx context.Context, ref object.Ref, showLoss bool) (Removal, error) {
	removal, err := p.decideAlone(ctx, ref, showLoss)
	if err != nil || removal.Refusal != nil || !removal.writes() {
		return removal, err
	}
	loss, err := p.refusedNetwork(ctx, ref)
	if loss != nil {
		removal.Loss, removal.Refusal = loss, fault.Stall(loss)
	}
	return removal, err
}

func (p Pruner) decideAlone(ctx context.Context, ref object.Ref, showLoss bool) (Removal, error) {
	if _, claimed := p.Claimant(ref); claimed {
		return Removal{Action: ActionHandOver}, nil
	}
	live, err := p.Cluster.Fetch(ctx, ref, "")
	if live == nil || !p.deletes(live) {
		return Removal{Live: live}, err
	}
	removal := Removal{Action: ActionDelete, Live: live}
	if live.GetDeletionTimestamp() != nil {
		return removal, nil
	}
	o := object.FromUnstructured(live)
	need := p.needOf(o)
	if need != nil && need.Object == ref {
		return Removal{Action: ActionDisown, Live: live}, nil
	}
	if partly, err := p.partlyOwned(ctx, o, live); partly || err != nil {
		return Removal{Action: ActionWithdraw, Live: live}, err
	}
	if need != nil { // No consent covers this.
		removal.Loss = &DataLossError{Ref: ref, Loss: Loss{Type: LossWanted, Object: need.Object, WantedBy: need.By}}
		removal.Refusal = fault.Stall(removal.Loss)
		return removal, nil
	}
	consent := p.Consents(ref)
	if consent && !showLoss {
		return removal, nil
	}
	removal.Loss, err = p.findLoss(ctx, o)
	if removal.Loss != nil && !consent {
		removal.Refusal = fault.Stall(removal.Loss)
	}
	return removal, err
}

// refusedNetwork returns the refusal to delete the pod network, if that and ref are both in DeletedWith.
func (p Pruner) refusedNetwork(ctx context.Context, ref object.Ref) (*DataLossError, error) {
	if !slices.Contains(p.DeletedWith, ref) {
		return nil, nil
	}
	for _, other := range p.DeletedWith {
		if kind := other.GroupKind(); other == ref || (kind != object.DaemonSet && (p.Network != "true" || !slices.Contains(workloadKinds, kind))) {
			continue
		}
		loss, err := p.network.get(other, func() (*DataLossError, error) {
			removal, err := p.decideAlone(ctx, other, false)
			if removal.Refusal == nil || removal.Loss.Loss.Type != LossPodNetwork {
				return nil, err
			}
			return removal.Loss, err
		})
		if loss != nil || err != nil {
			return loss, err
		}
	}
	return nil, nil
}

// mayLose reports false for an object for which decide is certain to find no loss, without reading it.
func (p Pruner) mayLose(ctx context.Context, ref object.Ref, showLoss bool) (bool, error) {
	if loss, err := p.refusedNetwork(ctx, ref); loss != nil || err != nil {
		return true, err
	}
	if p.Consents(ref) && !showLoss {
		return object.IsContainer(ref.GroupKind()) && p.Needed != nil, nil
	}
	if kind := ref.GroupKind(); slices.Contains(dataKinds, kind) || slices.Contains(workloadKinds, kind) {
		return true, nil
	}
	owners, err := p.ownerGraph(ctx, ref.Namespace)
	return err == nil && owners.owners[ref], err
}

// Check returns the refusals that Delete would give for the objects, and writes nothing. DataLosses lists them.
func (p Pruner) Check(ctx context.Context, refs []object.Ref) error {
	p = p.batched()
	var all refusals
	for _, ref := range refs {
		var removal Removal
		may, err := p.mayLose(ctx, ref, false)
		if may && err == nil {
			removal, err = p.decide(ctx, ref, false)
		}
		if err != nil {
			return err
		}
		if removal.Refusal != nil && !slices.ContainsFunc(all, func(other *DataLossError) bool { return other.Ref == removal.Loss.Ref }) {
			all = append(all, removal.Loss)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return fault.Stall(all)
}

// CheckNetwork is the part of Check that keeps an object of DeletedWith for the sake of the pod network.
func (p Pruner) CheckNetwork(ctx context.Context, ref object.Ref) error {
	loss, err := p.batched().refusedNetwork(ctx, ref)
	if loss != nil {
		return fault.Stall(loss)
	}
	return err
}

// CheckDependents refuses to let an object go, if the garbage collector would then delete data that
// refers to it as its owner. It is for an add-on's own object, before its finalizer is removed.
func (p Pruner) CheckDependents(ctx context.Context, owner *object.Object) error {
	if p.Consents(owner.Ref()) || slices.Contains(owner.Finalizers, metav1.FinalizerOrphanDependents) {
		return nil
	}
	metadata := owner.ObjectMeta
	metadata.DeletionTimestamp = nil
	loss, err := p.batched().findLoss(ctx, object.FromMetadata(owner.GroupVersionKind(), metadata))
	if loss != nil {
		return fault.Stall(loss)
	}
	return err
}

// Preview says what Delete would do with an object. It makes no write but a dry run.
func (p Pruner) Preview(ctx context.Context, ref object.Ref) (Removal, error) {
	p = p.batched()
	var removal Removal
	err := retryIfChanged(func() (err error) {
		removal, err = p.decide(ctx, ref, true)
		if err != nil || removal.Action != ActionWithdraw || removal.Refusal != nil {
			return err
		}
		if removal.Withdrawn, err = p.withdraw(ctx, removal.Live, Options{DryRun: true}); apierrors.IsNotFound(err) {
			removal, err = Removal{}, nil
		}
		return err
	})
	return removal, err
}

// PreviewCached is Preview for a caller that has the object from a watch. For most objects it makes no
// request of its own, and then leaves Live nil.
func (p Pruner) PreviewCached(ctx context.Context, cached *object.Object) (Removal, error) {
	p = p.batched()
	ref := cached.Ref()
	_, claimed := p.Claimant(ref)
	alone := !slices.ContainsFunc(cached.Managers, func(manager string) bool { return manager != p.Owner.Manager && manager != cluster.ControllerManager })
	if !claimed && alone && p.deletes(cached) && p.needOf(cached) == nil {
		if may, err := p.mayLose(ctx, ref, true); !may || err != nil {
			return Removal{Action: ActionDelete}, err
		}
	}
	return p.Preview(ctx, ref)
}

// Delete deletes an object if it is still the owner's, and returns it as it was. One that another
// add-on wants is handed over instead, and from one that is only partly the owner's, the owner's
// fields are withdrawn. Then, and when there is nothing to delete, it returns nil.
func (p Pruner) Delete(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	if heir, claimed := p.Claimant(ref); claimed {
		if p.Confirm != nil {
			if err := p.Confirm(ref); err != nil {
				return nil, err
			}
		}
		return nil, HandOver(ctx, p.Cluster, ref, p.Owner, heir)
	}
	return p.remove(ctx, ref, func(live *unstructured.Unstructured) error {
		_, err := p.withdraw(ctx, live, Options{})
		return err
	})
}

// DeleteToRecreate is Delete for an object that is about to be created again. It refuses one that
// is only partly the owner's, since the rest would not come back.
func (p Pruner) DeleteToRecreate(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	p.Needed = nil
	return p.remove(ctx, ref, func(*unstructured.Unstructured) error {
		return fault.Stallf("it was adopted, and has fields that are not in its manifest; delete it yourself")
	})
}

func (p Pruner) remove(ctx context.Context, ref object.Ref, withdraw func(*unstructured.Unstructured) error) (*unstructured.Unstructured, error) {
	p = p.batched()
	var removal Removal
	err := retryIfChanged(func() (err error) {
		removal, err = p.decide(ctx, ref, false)
		if err != nil || removal.Refusal != nil || !removal.writes() {
			return err
		}
		if p.Confirm != nil {
			if removal.Refusal = p.Confirm(ref); removal.Refusal != nil {
				return nil //nolint:nilerr // The refusal is returned below, unwrapped.
			}
		}
		switch removal.Action {
		case ActionWithdraw:
			return withdraw(removal.Live)
		case ActionDisown:
			return p.disown(ctx, ref, removal.Live)
		}
		return p.send(ctx, ref, removal.Live)
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("delete %s: %w", ref, err)
	case removal.Refusal != nil, removal.Action != ActionDelete:
		return nil, removal.Refusal
	}
	return removal.Live, nil
}

// send deletes the very object that was checked, and only in that version: one that was handed over
// a moment ago must stay.
func (p Pruner) send(ctx context.Context, ref object.Ref, live metav1.Object) error {
	client, err := p.Cluster.Client(ref, "")
	if err != nil {
		return err
	}
	propagation := p.Propagation
	if propagation == "" {
		propagation = metav1.DeletePropagationBackground
	}
	return client.Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: &propagation,
	})
}
