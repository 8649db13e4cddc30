package reconcile

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
)

// EnsureFinalizer puts the finalizer and the unit's annotations on the object, before anything is installed.
func (rc *Context) EnsureFinalizer() error {
	if rc.Observing || rc.Stored == nil || rc.Deleting() || slices.Contains(rc.Unwritten, rc.Ref) {
		return nil
	}
	if err := rc.awaitOriginals(); err != nil {
		return err
	}
	changes := metav1.ObjectMeta{ResourceVersion: rc.Stored.ResourceVersion, Annotations: Changed(rc.Stored.Annotations, rc.Unit.Annotations)}
	if finalizer := rc.API.Finalizer; finalizer != "" && !slices.Contains(rc.Stored.Finalizers, finalizer) {
		changes.Finalizers = append(slices.Clone(rc.Stored.Finalizers), finalizer)
	}
	if len(changes.Annotations) == 0 && changes.Finalizers == nil {
		return nil
	}
	return rc.PatchOwn(changes)
}

func (rc *Context) isOwnFinalizer(finalizer string) bool {
	return finalizer == rc.API.Finalizer || slices.Contains(rc.API.OtherFinalizers, finalizer)
}

// HasFinalizer reports whether the stored object has a finalizer of its API.
func (rc *Context) HasFinalizer() bool {
	return slices.ContainsFunc(rc.Stored.Finalizers, rc.isOwnFinalizer)
}

// ReleaseFinalizer lets a deleted object go, with its status objects.
func (rc *Context) ReleaseFinalizer() error {
	rc.Out.State = addon.Removing
	if rc.Observing || !rc.HasFinalizer() {
		rc.Out.Message = "is being deleted, held by finalizer " + strings.Join(rc.Stored.Finalizers, ", ")
		return nil
	}
	report, _ := rc.Frontend.Report(rc.Stored, rc.Unit, rc.Out) // An object that cannot be reported on must still be able to go.
	for _, o := range report.StatusObjects {
		if err := rc.Engine.Cluster.Delete(rc.Ctx, o.Object.Ref(), metav1.Preconditions{}); err != nil {
			return err
		}
	}
	rc.sendEvents(rc.Ctx, rc.Stored, append(rc.events, report.FinalEvents...))
	rc.events, rc.Out.State = nil, addon.Checking
	remaining := slices.DeleteFunc(slices.Clone(rc.Stored.Finalizers), rc.isOwnFinalizer)
	return rc.PatchOwn(metav1.ObjectMeta{ResourceVersion: rc.Stored.ResourceVersion, Finalizers: remaining})
}

// PatchOwn changes the metadata of the add-on's object, and ends the reconcile: the change starts another.
func (rc *Context) PatchOwn(changes metav1.ObjectMeta) error {
	_, err := rc.Engine.Cluster.PatchMetadata(rc.Ctx, rc.Ref, changes)
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ErrRequeue
	}
	return err
}
