package engine

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
)

// claim puts the finalizer and the unit's annotations on the object, before anything is installed.
func (p *pass) claim() error {
	if p.observing || p.stored == nil || p.deleting() || slices.Contains(p.unwritten, p.ref) {
		return nil
	}
	if err := p.awaitRivals(); err != nil {
		return err
	}
	changes := metav1.ObjectMeta{ResourceVersion: p.stored.ResourceVersion, Annotations: changed(p.stored.Annotations, p.unit.Annotations)}
	if finalizer := p.frontend.API().Finalizer; finalizer != "" && !slices.Contains(p.stored.Finalizers, finalizer) {
		changes.Finalizers = append(slices.Clone(p.stored.Finalizers), finalizer)
	}
	if len(changes.Annotations) == 0 && changes.Finalizers == nil {
		return nil
	}
	return p.patchOwn(changes)
}

func (p *pass) releaseFinalizer() error {
	api := p.frontend.API()
	ours := func(finalizer string) bool {
		return finalizer == api.Finalizer || slices.Contains(api.OtherFinalizers, finalizer)
	}
	p.out.State = addon.Removing
	if p.observing || !slices.ContainsFunc(p.stored.Finalizers, ours) {
		p.out.Message = "is being deleted, held by finalizer " + strings.Join(p.stored.Finalizers, ", ")
		return nil
	}
	if err := p.deleteMirrors(); err != nil {
		return err
	}
	p.sendEvents(p.ctx, p.stored, append(p.events, p.unit.Farewell...))
	p.events, p.out.State = nil, addon.Checking
	remaining := slices.DeleteFunc(slices.Clone(p.stored.Finalizers), ours)
	return p.patchOwn(metav1.ObjectMeta{ResourceVersion: p.stored.ResourceVersion, Finalizers: remaining})
}

// patchOwn changes the metadata of the add-on's object, and ends the pass: the change starts another.
func (p *pass) patchOwn(changes metav1.ObjectMeta) error {
	_, err := p.engine.options.Cluster.PatchMetadata(p.ctx, p.ref, changes)
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errChecking
	}
	return err
}
