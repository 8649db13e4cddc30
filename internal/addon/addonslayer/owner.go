package addonslayer

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ownerOf marks objects as kraan does. The owner reference decides whose an object is.
func ownerOf(layer *kraan.AddonsLayer) apply.Owner {
	ref := layerRef(layer.Name)
	owner := apply.SetOwner(ref)
	owner.Labels, owner.Exclusive, owner.Standalone = map[string]string{kraan.LabelLayer: layer.Name}, true, standalone
	if layer.UID != "" {
		owner.Controller = metav1.NewControllerRef(layer, Kind)
	}
	deleting := layer.DeletionTimestamp != nil
	owner.Recognizes = func(live metav1.Object) bool {
		if metav1.GetControllerOfNoCopy(live) != nil {
			return layerOf(live) == ref.Name
		}
		// Deleting a layer with --cascade=orphan takes the references off, and so sets the objects free.
		return live.GetAnnotations()[apply.AnnotationOwner] == ref.ID() && (!deleting || standalone(live))
	}
	return owner
}

// layerOf names the layer that controls an object, or returns "".
func layerOf(o metav1.Object) string {
	controller := metav1.GetControllerOfNoCopy(o)
	if controller == nil || schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind() != Kind.GroupKind() {
		return ""
	}
	return controller.Name
}

// standalone picks what the garbage collector must not delete behind the back of the guard.
func standalone(o metav1.Object) bool {
	whole, _ := o.(*object.Object)
	if u, ok := o.(*unstructured.Unstructured); ok {
		whole = object.FromUnstructured(u)
	}
	return apply.Kept(o) || (whole != nil && apply.MayHoldData(whole))
}

// graceFor keeps a dropped object for the window. The clock is on the object, so it outlasts a restart.
func graceFor(window time.Duration) func(*object.Object, time.Time) (map[string]string, time.Time, error) {
	return func(live *object.Object, now time.Time) (map[string]string, time.Time, error) {
		if window == 0 {
			return nil, now, nil
		}
		label := live.Labels[kraan.LabelOrphaned]
		if label == "" {
			label = now.UTC().Format(kraan.OrphanedLayout)
		}
		since, err := time.Parse(kraan.OrphanedLayout, label)
		if err != nil {
			return nil, now, fault.Stallf("its label %s is not a time such as 2026-03-05T14.06.50Z; remove the label", kraan.LabelOrphaned)
		}
		return map[string]string{kraan.LabelOrphaned: label}, since.Add(window), nil
	}
}

// amendment is a merge patch, in which nil removes a key.
type amendment struct {
	Metadata struct {
		Labels          map[string]*string      `json:"labels,omitempty"`
		Annotations     map[string]*string      `json:"annotations,omitempty"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitzero"`
	} `json:"metadata"`
	Spec map[string]*bool `json:"spec,omitempty"`
}

// amend stops the clock of an orphan that is wanted again, and carries a hold to and from the
// HelmReleases that Flux serves, which knows nothing of layers. It also takes the layer's owner
// reference off an object that holds data, and was last written with one.
func (b *build) amend(m addon.Member) any {
	var patch amendment
	read := b.revision != ""
	if _, orphaned := m.Live.Labels[kraan.LabelOrphaned]; orphaned && read && !m.Dropped {
		patch.Metadata.Labels = map[string]*string{kraan.LabelOrphaned: nil}
	}
	if layerOf(m.Live) != "" && m.Live.Annotations[apply.AnnotationOwner] != "" && apply.MayHoldData(m.Live) {
		layer := metav1.GetControllerOfNoCopy(m.Live).UID
		patch.Metadata.OwnerReferences = slices.DeleteFunc(slices.Clone(m.Live.OwnerReferences), func(owner metav1.OwnerReference) bool { return owner.UID == layer })
	}
	held := b.unit.Gate.Suspended
	switch _, byHold := m.Live.Annotations[kraan.AnnotationSuspendedByHold]; {
	case !isRelease(m.Ref):
	case held && m.Foreign && !isSuspended(m.Live):
		patch.Metadata.Annotations = map[string]*string{kraan.AnnotationSuspendedByHold: new("true")}
		patch.Spec = map[string]*bool{"suspend": new(true)}
	// A release resumes with its new spec, or else before it is deleted, or it would stay installed.
	case !held && byHold && (m.Dropped || (read && m.Written)):
		patch.Metadata.Annotations = map[string]*string{kraan.AnnotationSuspendedByHold: nil}
		if m.Dropped || !b.content.suspended[m.Ref] {
			patch.Spec = map[string]*bool{"suspend": nil}
		}
	}
	if patch.Metadata.Labels == nil && patch.Metadata.Annotations == nil && patch.Metadata.OwnerReferences == nil {
		return nil
	}
	return patch
}

func isSuspended(release *object.Object) bool {
	var stored struct {
		Spec struct {
			Suspend bool `json:"suspend"`
		} `json:"spec"`
	}
	return release.Decode(&stored) == nil && stored.Spec.Suspend
}
