package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/kube"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// hookLabel begins the message of a wait for a hook.
const hookLabel = "hook "

// waiter has a Helm action wait on the shared watches.
type waiter struct {
	s            *session
	forReadiness bool
}

func (w waiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return w.awaitReady(resources, timeout, false)
}

func (w waiter) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return w.awaitReady(resources, timeout, true)
}

func (w waiter) awaitReady(resources kube.ResourceList, timeout time.Duration, jobs bool) error {
	if !w.forReadiness {
		return nil
	}
	return w.s.await(objectsOf(resources), timeout, "", func(view *cluster.View, o *object.Object) (*object.Object, health.Result, error) {
		s, kind := w.s, o.Ref().GroupKind()
		if (kind == object.Job && (!jobs || s.skips(o.Ref()))) || (s.options.LegacyWait && !health.AwaitedByHelm3(kind)) {
			return nil, health.Result{Ready: true}, nil
		}
		live, err := s.applier.Owner.GetCached(s.ctx, view, o.Ref(), o.Version(), true)
		if result, expired := s.expiredJob(o, live, s.Health); expired {
			return live, result, err
		}
		if live == nil {
			return nil, health.Missing(o.Ref()), err
		}
		judge := s.Health.JudgeInWait
		if s.options.LegacyWait {
			judge = health.JudgeInLegacyWait
		}
		result, err := judge(s.ctx, view, live)
		return live, result, err
	})
}

// WatchUntilReady waits for hooks.
func (w waiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	return w.s.await(objectsOf(resources), timeout, hookLabel, func(view *cluster.View, o *object.Object) (*object.Object, health.Result, error) {
		if result := health.ComputeHook(o); result.Ready {
			return o, result, nil
		}
		live, err := view.Get(w.s.ctx, o.Ref())
		if result, expired := w.s.expiredJob(o, live, nil); expired {
			return cmp.Or(live, o), result, err
		}
		if live == nil {
			return nil, health.Result{Failed: true, Message: o.Ref().String() + " was deleted before it finished"}, err
		}
		return live, health.ComputeHook(live), err
	})
}

func (w waiter) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	objects := objectsOf(resources)
	if w.s.options.SkipDeletionWait {
		objects = slices.DeleteFunc(objects, func(o *object.Object) bool { return o.Annotations["helm.sh/hook"] == "" })
	}
	return w.s.awaitDeletion(objects, timeout)
}

func (s *session) awaitDeletion(objects []*object.Object, timeout time.Duration) error {
	err := s.await(objects, timeout, "", func(view *cluster.View, o *object.Object) (*object.Object, health.Result, error) {
		gone := health.Result{Ready: true}
		uid, deleted := s.deleted[o.Ref()]
		if !deleted {
			return nil, gone, nil
		}
		live, err := s.applier.Owner.GetCached(s.ctx, view, o.Ref(), o.Version(), o.Annotations["helm.sh/hook"] != "")
		if live == nil || live.UID != uid {
			return nil, gone, err
		}
		if !live.Deleting() {
			return nil, health.Result{Message: o.Ref().String() + " is being deleted"}, err
		}
		return live, health.Compute(live), err
	})
	s.undeleted = s.undeleted || err != nil
	return err
}

// awaitKinds waits until the kinds can be used.
func (s *session) awaitKinds(definitions []object.Definition) error {
	if len(definitions) == 0 {
		return nil
	}
	return s.waitUntil(time.Minute, func(view *cluster.View, _ bool) (health.Result, error) {
		apis := view.APIs()
		for _, definition := range definitions {
			for _, version := range definition.Served {
				if !apis.Serves(definition.Kind.WithVersion(version)) {
					return health.Result{Message: fmt.Sprintf("the CRD of %s is not established", definition.Kind)}, nil
				}
			}
		}
		return health.Result{Ready: true}, nil
	})
}

type healthOf func(view *cluster.View, o *object.Object) (live *object.Object, result health.Result, err error)

// await waits until every object is ready, or one has failed.
func (s *session) await(objects []*object.Object, timeout time.Duration, label string, check healthOf) error {
	return s.waitUntil(timeout, func(view *cluster.View, explain bool) (health.Result, error) {
		worst, culprit := health.Result{Ready: true}, (*object.Object)(nil)
		for _, o := range objects {
			live, result, err := check(view, o)
			if err != nil {
				return result, err
			}
			if !result.Ready && (worst.Ready || (result.Failed && !worst.Failed)) {
				worst, culprit = result, live
			}
		}
		if culprit != nil && (explain || worst.Failed) {
			worst = health.Explain(s.ctx, view, culprit, worst)
		}
		if label == hookLabel && culprit != nil && (worst.Cause.Type == "" || worst.Cause.Type == fault.ContainerFailed) {
			worst.Cause = health.HookCause(culprit)
		}
		worst.Message = label + worst.Message
		return worst, nil
	})
}

// waitUntil gives up the action's slot until check is ready, fails or runs out of time.
func (s *session) waitUntil(timeout time.Duration, check func(view *cluster.View, explain bool) (health.Result, error)) error {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	var last health.Result
	var patience *time.Timer
	began := time.Now()
	err := s.Cluster.Until(ctx, func(view *cluster.View, wake func()) (done bool, err error) {
		if last, err = check(view, time.Since(began) >= health.Patience); err != nil || last.Ready {
			return true, err
		}
		if last.Failed {
			return true, last.Err()
		}
		if patience == nil {
			patience = time.AfterFunc(health.Patience, wake)
			<-s.helm.actionSlots
		}
		s.Progress(last.Err())
		return false, nil
	})
	if patience != nil {
		patience.Stop()
		s.Progress(nil)
		s.helm.actionSlots <- struct{}{}
	}
	if errors.Is(err, context.DeadlineExceeded) && s.ctx.Err() == nil {
		err = fmt.Errorf("timed out after %s: %w", timeout, last.Err())
	}
	return s.fail(err)
}
