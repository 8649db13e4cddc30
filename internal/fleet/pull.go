package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// agentPatience is how long an agent may leave a work unanswered. It watches for them, while the
	// hub takes five minutes to notice an outage.
	agentPatience = time.Minute
	writeRetry    = 5 * time.Second
	parallelWorks = 8

	silent = "its work agent does not answer"
)

// PackFunc returns the AddonSet that keelson apply would store for a delivery, and its content as
// Secrets of at most ChunkSize.
type PackFunc func(ctx context.Context, d *Delivery) (*keelsonv1.AddonSet, []*object.Object, error)

// Puller has Open Cluster Management carry a Rollout. All that it knows is in the hub's ManifestWorks.
type Puller struct {
	Hub  *cluster.View
	Pack PackFunc
}

// Carry writes the works that the stored status calls for. It returns what the agents have
// reported, and when it is to be called again, which may be never.
func (p Puller) Carry(ctx context.Context, plan *Plan, folder *Folder, now time.Time) (findings map[string]Finding, again time.Time, err error) {
	if !p.Hub.APIs().Serves(workKind) {
		return nil, again, fault.Waitf("waits for the CRD of ManifestWork; this cluster is not a hub of Open Cluster Management")
	}
	sets, setsErr := p.works(ctx, plan.Rollout.Name, partSet)
	parts, err := p.works(ctx, plan.Rollout.Name, partContent)
	if err := errors.Join(setsErr, err); err != nil {
		return nil, again, err
	}
	if p.Withdraw(ctx, plan.Rollout.Name, plan.Targets) != nil {
		again = now.Add(writeRetry)
	}
	findings = map[string]Finding{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelWorks)
	for _, t := range plan.Targets {
		group.Go(func() error {
			s := shipment{Puller: p, plan: plan, folder: folder, target: t, parts: parts[t.Name], now: now}
			s.work = readWork(sets[t.Name][setWorkName(plan.Rollout.Name)])
			verdict, message := s.carry(ctx)
			mu.Lock()
			defer mu.Unlock()
			findings[t.Name] = (Finding{verdict, message, now})
			if s.again.After(now) {
				again = sooner(again, s.again)
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure is a finding.
	return findings, again, nil
}

// Withdraw deletes the work with the AddonSet for every cluster but the targets. The AddonSet stays, and
// so does its content. An agent applies a work again every few minutes, which would undo whatever else
// changes or deletes that AddonSet.
func (p Puller) Withdraw(ctx context.Context, rollout string, targets []*Target) error {
	if !p.Hub.APIs().Serves(workKind) {
		return nil
	}
	sets, err := p.works(ctx, rollout, partSet)
	for _, t := range targets {
		delete(sets, t.Name)
	}
	for _, works := range sets {
		if work := works[setWorkName(rollout)]; work != nil && !work.Deleting() && readWork(work).unreadable == nil {
			err = errors.Join(err, p.remove(ctx, work))
		}
	}
	return err
}

func (p Puller) remove(ctx context.Context, work *object.Object) error {
	client, err := p.Hub.Cluster().Client(work.Ref(), workKind.Version)
	if err == nil {
		err = client.Delete(ctx, work.Name, metav1.DeleteOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// works returns a Rollout's works by cluster and name. Content is not kept in memory.
func (p Puller) works(ctx context.Context, rollout, part string) (map[string]map[string]*object.Object, error) {
	list, err := p.Hub.List(ctx, cluster.Query{
		Kind: workKind.GroupKind(), Version: workKind.Version, MetadataOnly: part == partContent,
		Labels: fmt.Sprintf("%s=%s,%s=%s", keelsonv1.LabelRollout, rollout, labelPart, part),
	})
	works := map[string]map[string]*object.Object{}
	for _, o := range list {
		if works[o.Namespace] == nil {
			works[o.Namespace] = map[string]*object.Object{}
		}
		works[o.Namespace][o.Name] = o
	}
	return works, err
}

// shipment is one look at one cluster's works.
type shipment struct {
	Puller
	plan       *Plan
	folder     *Folder
	target     *Target
	work       sentWork
	parts      map[string]*object.Object
	now, again time.Time
}

func (s *shipment) carry(ctx context.Context) (Verdict, string) {
	t, state := s.target, s.target.stored.State
	switch {
	case t.Away != "":
		s.again = t.leaves
		return Unreachable, t.Away
	case t.hasTurn() && s.work.unreadable != nil:
		return Failed, s.work.unreadable.Error()
	case t.hasTurn() && state != keelsonv1.ClusterFailed && s.outdated():
		return s.send(ctx)
	case s.work.Digest != "" && s.work.applied == nil && s.elapsed(s.work.written().Add(s.patience())):
		return Unreachable, silent
	case !t.hasTurn() || state == keelsonv1.ClusterFailed:
		return Reachable, ""
	case s.work.applied == nil:
		return Unknown, ""
	}
	verdict, message := s.work.judge()
	switch {
	case verdict == Ready && !s.work.answered():
		if s.elapsed(s.work.asked.Add(s.plan.timeout())) {
			return Unreachable, silent
		}
		return Unknown, ""
	case verdict == Ready && s.work.written().Before(s.freshAfter()):
		return s.ask(ctx)
	case verdict == Ready:
		s.again = t.soakEnd()
		if s.sweep(ctx) != nil {
			s.again = s.now.Add(writeRetry)
		}
	case verdict == Unready && state == keelsonv1.ClusterApplying && s.overdue():
		return Failed, fmt.Sprintf("not ready after %s: %s", s.plan.timeout(), message)
	}
	return verdict, message
}

func (s *shipment) patience() time.Duration { return min(agentPatience, s.plan.timeout()) }

// freshAfter is the time after which feedback must have been read for the cluster to move on as ready.
func (s *shipment) freshAfter() time.Time {
	switch t := s.target; t.stored.State {
	case keelsonv1.ClusterApplying, keelsonv1.ClusterUnreachable, keelsonv1.ClusterLost:
		return t.stored.Since.Time
	case keelsonv1.ClusterSoaking:
		if end := t.soakEnd(); t.soak > 0 && !s.now.Before(end) {
			return end.Truncate(time.Millisecond)
		}
	default:
	}
	return time.Time{}
}

// ask has the agent read the AddonSet anew, and changes nothing on its cluster.
func (s *shipment) ask(ctx context.Context) (Verdict, string) {
	name := s.plan.Rollout.Name
	// The status may be from a process whose clock is ahead.
	configs := setConfigs(name, question(later(s.now, s.freshAfter())))
	ref := object.NewRef(workKind.GroupKind(), s.target.Name, setWorkName(name))
	if _, err := s.Hub.Cluster().Patch(ctx, ref, types.MergePatchType, map[string]any{"spec": map[string]any{"manifestConfigs": configs}}); err != nil {
		s.again = s.now.Add(writeRetry)
		return Unknown, err.Error()
	}
	s.again = s.now.Add(s.patience())
	return Unknown, ""
}

// elapsed reports whether a time has come, and otherwise asks for another look then.
func (s *shipment) elapsed(deadline time.Time) bool {
	s.again = deadline
	return !deadline.After(s.now)
}

// overdue counts from the later of the turn and the sending, which a restart may have set apart.
func (s *shipment) overdue() bool {
	return s.elapsed(later(s.target.stored.Since.Time, s.work.At).Add(s.plan.timeout()))
}

func (s *shipment) outdated() bool {
	retried := s.target.stored.State == keelsonv1.ClusterApplying && s.work.Retry != s.plan.Rollout.Status.Retry
	return s.work.Digest != s.target.digest || retried || slices.ContainsFunc(s.work.Parts, func(name string) bool { return s.parts[name] == nil })
}

func (s *shipment) send(ctx context.Context) (Verdict, string) {
	err := fault.Survive(func() error { return s.write(ctx) })
	switch {
	case err == nil:
		s.again = s.now.Add(s.patience())
		return Unknown, ""
	case fault.IsStall(err), s.target.stored.State == keelsonv1.ClusterApplying && s.overdue():
		return Failed, err.Error()
	}
	s.again = s.now.Add(writeRetry)
	return Unknown, err.Error()
}

func (s *shipment) write(ctx context.Context) error {
	delivery, problems := s.plan.Deliver(s.folder, s.target)
	if err := Explain(problems); err != nil {
		return err
	}
	set, chunks, err := s.Pack(ctx, delivery)
	if err != nil {
		return err
	}
	sent := receipt{Format: receiptFormat, Digest: s.target.digest, Retry: s.plan.Rollout.Status.Retry, At: s.now.UTC().Truncate(time.Millisecond)}
	works, err := worksOf(s.target.Name, set, chunks, sent)
	if err != nil {
		return err
	}
	// The garbage collector withdraws the set's work when the Rollout is deleted.
	works[len(works)-1].SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: Kind.GroupVersion().String(), Kind: Kind.Kind, Name: s.plan.Rollout.Name, UID: s.plan.Rollout.UID,
	}})
	applier := apply.Applier{Cluster: s.Hub.Cluster(), Owner: apply.Owner{Manager: apply.Manager}}
	for _, work := range works {
		if s.parts[work.GetName()] != nil {
			continue
		}
		if _, err := applier.Apply(ctx, work, apply.Options{Force: true}); err != nil {
			return err
		}
	}
	return nil
}

// sweep deletes the content of earlier revisions. An agent deletes a Secret with the last work that
// holds it, so the present works must have been applied first.
func (s *shipment) sweep(ctx context.Context) error {
	var stale []*object.Object
	for name, part := range s.parts {
		if !slices.Contains(s.work.Parts, name) && !part.Deleting() {
			stale = append(stale, part)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	client, err := s.Hub.Cluster().Client(stale[0].Ref(), workKind.Version)
	if err != nil {
		return err
	}
	for _, name := range s.work.Parts {
		live, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if applied := readWork(object.FromUnstructured(live)).applied; applied == nil || applied.Status != metav1.ConditionTrue {
			return nil // Its change starts another look.
		}
	}
	for _, part := range stale {
		if err := s.remove(ctx, part); err != nil {
			return err
		}
	}
	return nil
}
