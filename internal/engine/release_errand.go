package engine

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// runErrand applies an errand's objects, and returns its Job. A Job that differs, or that must run
// again, is first deleted with its pods, so that two never work on one release.
func (p *pass) runErrand(errand addon.JobResources, again bool) (*object.Object, error) {
	set, request := errand.Objects, p.unit.Release.CountFailures().Key
	set.Revision = object.Digest(set.Revision, request)
	set.Load = func(ctx context.Context) ([]*object.Object, error) {
		objects, err := errand.Objects.Load(ctx)
		for i, o := range objects {
			if o.Ref() == errand.Job {
				u := o.ToUnstructured()
				u.SetAnnotations(labels.Merge(u.GetAnnotations(), labels.Set{annotationRequest: request}))
				objects[i] = object.FromUnstructured(u)
			}
		}
		return objects, err
	}
	var job *member
	err := p.withSet(&set, func(sub *pass) error {
		job = sub.set.members[slices.IndexFunc(sub.set.members, func(m *member) bool { return m.Ref == errand.Job })]
		for _, m := range slices.Backward(sub.set.members) {
			// Neither a Job's pod nor a binding's role can be changed.
			immutable := m == job || m.Ref.Kind == "ClusterRoleBinding"
			if m.Live != nil && immutable && set.Owner.Owns(m.Live) && (m.due || m.Live.Deleting() || (m == job && again)) {
				return sub.replace(m)
			}
		}
		if err := sub.pruneErrand(); err != nil {
			return err
		}
		absent := job.Live == nil
		if p.engine.options.Lockdown.Enabled() {
			sub.target = p.target // A tenant's Job must be one that its account may create.
		}
		if err := sub.applyMembers(); err != nil {
			return err
		}
		if absent && job.Live != nil {
			p.notify(false, errand.Begun.Reason, errand.Begun.Message)
		}
		for _, m := range sub.set.members {
			if apierrors.IsInvalid(m.err) && fault.SaysImmutable(m.err.Error()) {
				return sub.discard(m)
			} else if m.err != nil {
				return m.err
			}
		}
		return nil
	})
	if err == nil && job.Live == nil {
		err = errChecking
	}
	if err != nil {
		return nil, err
	}
	return job.Live, nil
}

// refuseHostAccess returns an error for a tenant's Job whose pod would reach into its node. The server
// refuses such a pod only in namespaces that enforce Pod Security.
func (p *pass) refuseHostAccess(errand addon.JobResources) error {
	if errand.HostAccess == "" || !p.engine.options.Lockdown.Enabled() || p.observing {
		return nil
	}
	err := p.target.Permit(p.ctx, "patch", object.NewRef(object.Node, "", ""))
	if !apierrors.IsForbidden(err) {
		return err
	}
	return fault.Stallf(
		"its Job would have access to its node (%s), which needs a service account that may patch Nodes; change bootstrap and the security contexts, or the account",
		errand.HostAccess)
}

// hasJobs reports whether objects of the release's Jobs may exist.
func (p *pass) hasJobs() bool {
	return p.unit.Delegate != nil && p.stored != nil && p.stored.Annotations[addon.AnnotationDelegated] != ""
}

// clearErrands deletes every Job of the add-on, and after those what they needed.
func (p *pass) clearErrands() error {
	set := p.unit.Delegate.Uninstall(false).Objects
	set.Revision, set.Load = "none", func(context.Context) ([]*object.Object, error) { return nil, nil }
	return p.withSet(&set, (*pass).pruneErrand)
}

// withSet lends the phases of a set to a release. The objects take no part in the graph, since the
// release has had its turn there. They are read and deleted with Keelson's own rights, also during removal.
func (p *pass) withSet(set *addon.ObjectSet, work func(sub *pass) error) error {
	set.Delete = set.Inventory
	set.Rules = func(ref object.Ref) addon.Rule {
		if ref.GroupKind() == object.Job {
			return addon.Rule{Stage: 1}
		}
		return addon.Rule{}
	}
	sub := &pass{
		runner: p.runner, ctx: p.ctx, now: p.now, stored: p.stored, object: p.object, unwritten: p.unwritten,
		unit: &addon.Unit{Objects: set, Secrets: p.unit.Secrets}, target: p.engine.options.Cluster, apis: p.apis,
	}
	accountView := p.live
	p.live = p.direct
	defer func() { p.live = accountView }()
	defer func() {
		p.events = append(p.events, sub.events...)
		if !sub.again.IsZero() {
			p.wakeAt(sub.again)
		}
	}()
	p.set.inventory = object.Union(set.Inventory)
	if err := sub.attempt(&p.set.backoff, sub.loadMembers); err != nil {
		return err
	}
	if err := sub.lookAtMembers(); err != nil {
		return err
	}
	return work(sub)
}

// replace deletes a member, and waits for it to be gone.
func (p *pass) replace(m *member) error {
	if !m.Live.Deleting() {
		if err := p.attempt(&m.backoff, func() error { return p.delete(m) }); err != nil {
			return err
		}
	}
	return fault.Waitf("waits for the earlier %s to be gone", m.Ref)
}

// discard deletes an object that the API's original controller generated in a form that cannot be
// changed, as old k3s did with the Secret of values.
func (p *pass) discard(m *member) error {
	if err := p.target.Delete(p.ctx, m.Ref, metav1.Preconditions{}); err != nil {
		return err
	}
	m.backoff = backoff{}
	p.wake()
	return errChecking
}

// pruneErrand deletes what is not of this errand, and waits for it to be gone.
func (p *pass) pruneErrand() error {
	p.prune()
	if dropped := p.droppedMembers(); len(dropped) > 0 {
		return cmp.Or(dropped[0].err, fault.Waitf("waits for %s to be gone", dropped[0].Ref))
	}
	return nil
}
