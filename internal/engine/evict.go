package engine

import (
	"cmp"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// evict deletes the objects that the set forbids. It returns why one of them is still there.
func (p *pass) evict() error {
	if p.unbuilt != nil || p.deleting() {
		return nil //nolint:nilerr // The pass reports why it is unbuilt.
	}
	var failures []error
	var wait error
	for _, o := range p.unit.Objects.Evict {
		if err := p.evictOne(o); fault.IsWait(err) {
			wait = cmp.Or(wait, err)
		} else {
			failures = append(failures, err)
		}
	}
	return cmp.Or(errors.Join(failures...), wait)
}

func (p *pass) evictOne(o *object.Object) error {
	ref := o.Ref()
	switch {
	case o.Deleting():
		return fault.Waitf("waits for %s to be deleted", ref)
	case !p.writing():
		return fault.Waitf("has not deleted %s yet", ref)
	}
	if err := p.awaitWrites(); err != nil {
		return err
	}
	var other object.Ref
	var claimed bool
	p.engine.locked(func(b *board) {
		if other, claimed = b.claimant(ref, p.ref); claimed {
			b.graphWatchers.add(p.runner)
		}
	})
	if claimed {
		return fault.WithReason(addon.ReasonContested, fault.Stallf("%s is switched off here, but is part of %s; change one of them", ref, other))
	}
	if err := p.target.Delete(p.ctx, ref, metav1.Preconditions{UID: &o.UID}); err != nil && !apierrors.IsConflict(err) {
		return err
	}
	return errChecking // Build read the object, so its change starts another pass.
}
