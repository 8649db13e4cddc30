package plan

import (
	"context"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// manner is how an object is written.
type manner int

const (
	applied    manner = iota // by a set
	merged                   // by a set, into somebody else's object
	createOnly               // only if it is missing
	released                 // by a Helm action
	forced                   // before a Helm action, from its crds folder
	hook                     // during a Helm action
	repaired                 // only if it has drifted
	kept                     // not at all
)

// want is one object that an add-on would write.
type want struct {
	by, shownBy *entry
	desired     *object.Object
	manner      manner
	// revision is set for an object of a Helm action, and previous is its last manifest, if known.
	revision *revision
	previous *object.Object
	change   Change
}

func (p *planner) compareObjects(ctx context.Context) error {
	var wants []*want
	for _, a := range p.addons {
		if idle := a.idle(); idle != "" && a.item != nil {
			a.note("%s", idle)
		} else {
			wants = append(wants, a.wants...)
		}
	}
	return each(wants, func(w *want) error { return p.compare(ctx, w) })
}

// compare fills in the change of one object, or leaves it empty.
func (p *planner) compare(ctx context.Context, w *want) error {
	ref, owner := w.desired.Ref(), w.by.owner
	w.change.Ref = ref
	switch w.manner {
	case kept:
		return nil
	case hook:
		w.change.Action = Run
		return nil
	}
	version := ""
	if p.Cluster.APIs().Serves(w.desired.GroupVersionKind()) {
		version = w.desired.Version()
	}
	// One list for each kind settles most objects. The others are read with their managed fields.
	known, err := owner.GetCached(ctx, p.view, ref, version, false)
	if err != nil || (known != nil && w.untouched(known)) {
		return err
	}
	live, err := p.Cluster.Fetch(ctx, ref, version)
	switch {
	case err != nil:
		return err
	case live == nil:
		return p.compareAbsent(ctx, w)
	case w.untouched(object.FromUnstructured(live)):
		return nil
	case w.manner == merged:
		return p.compareMerged(w, live)
	}
	w.change.Action = Update
	if !owner.Owns(live) && w.manner != forced && !p.changeHands(w, live) {
		return nil
	}
	return p.compareLive(ctx, w, live)
}

// untouched reports whether it is plain, without asking the server, that a live object stays as it is.
func (w *want) untouched(live *object.Object) bool {
	unit, owner, desired := w.by.unit(), w.by.owner, w.desired
	switch {
	case w.manner == createOnly, w.treatment(nil).Untouched, w.treatment(live).Untouched, unit.Objects != nil && live.Annotations[unit.Objects.HandsOff] == "true":
		return true
	case w.manner == merged:
		return !apply.Changes(desired, live)
	case w.manner == forced:
		return false
	case !owner.Owns(live):
		return w.manner == repaired && apply.OwnerOf(live) != ""
	case w.manner == released:
		return w.previous != nil && object.Digest(w.previous) == object.Digest(desired) && !apply.Differs(owner.WithMetadata(desired), live)
	case w.manner == applied && w.restamped(live):
		return false
	}
	if unit.Drift.Exempt != nil {
		desired = unit.Drift.Exempt(desired, live)
	}
	return desired == nil || !apply.Differs(owner.WithMetadata(desired), live)
}

// restamped reports whether a set has written the object from another manifest.
func (w *want) restamped(live metav1.Object) bool {
	return !w.by.owner.Inherits(live) && live.GetAnnotations()[apply.AnnotationDigest] != w.desired.Annotations[apply.AnnotationDigest]
}

func (w *want) treatment(live *object.Object) addon.Treatment {
	if set := w.by.unit().Objects; set != nil && set.Treat != nil {
		return set.Treat(w.desired, live)
	}
	return addon.Treatment{}
}

func (p *planner) compareAbsent(ctx context.Context, w *want) error {
	if w.treatment(nil).Untouched {
		return nil
	}
	hasRun := w.desired.Expires() && (w.manner == repaired || (w.manner == applied && slices.Contains(w.by.holds, w.change.Ref)))
	if exempt := w.by.unit().Drift.Exempt; hasRun || (w.manner == repaired && exempt != nil && exempt(w.desired, nil) == nil) {
		return nil
	}
	if w.manner == forced && w.revision.options.CRDs == release.SkipCRDs {
		w.by.note("%s is not created, by its policy for CRDs", w.change.Ref)
		return nil
	}
	w.change.Action = Create
	if unready, err := p.bringsGround(ctx, w.desired); unready || err != nil || w.manner == merged {
		return err
	}
	_, err := w.applier().Apply(ctx, w.manifest(), apply.Options{DryRun: true, Force: true})
	return p.judgeRefusal(w, err)
}

func (w *want) applier() apply.Applier { return apply.Applier{Cluster: w.by.target, Owner: w.by.owner} }

func (w *want) manifest() *unstructured.Unstructured {
	if w.manner == forced || w.manner == createOnly {
		return w.desired.ToUnstructured()
	}
	return w.by.owner.WithMetadata(w.desired)
}

// changeHands plans an object that is not the add-on's yet, and reports whether it can become so.
func (p *planner) changeHands(w *want, live *unstructured.Unstructured) bool {
	ref, other := w.change.Ref, apply.OwnerOf(live)
	otherSet := w.by.Ref == p.Set && strings.HasPrefix(other, p.Set.GroupKind().String()+"/")
	switch holder := p.held[ref]; {
	case holder != nil && holder != w.by:
		w.change.Action, w.change.From = Move, holder.String()
	case apply.IsPlaceholder(live):
		w.change.Action, w.change.From = Adopt, "Keelson's placeholder"
	case otherSet:
		w.change.Action, w.change.From = Move, other
	case w.manner == released && w.revision.options.TakeOwnership, w.manner == applied && (other == "" || w.by.unit().Objects.Shares), w.manner == repaired:
		w.change.Action, w.change.From = Adopt, other
	case other == "":
		w.shownBy.risk(OtherOwner, ref, "exists outside any release, so apply will fail unless the add-on may take ownership")
		return false
	default:
		w.shownBy.risk(OtherOwner, ref, "belongs to %s, so apply will fail", other)
		return false
	}
	return true
}

func (p *planner) compareMerged(w *want, live *unstructured.Unstructured) error {
	before, _ := live.MarshalJSON()
	patch, _ := w.desired.MarshalJSON()
	merged, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	after := &unstructured.Unstructured{}
	if err := after.UnmarshalJSON(merged); err != nil {
		return err
	}
	w.change.Action, w.change.Fields = Update, diffObjects(live, after)
	return p.maskFields(w, live, after)
}
