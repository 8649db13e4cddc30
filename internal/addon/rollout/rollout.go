// Package rollout serves Rollout, which takes one folder to many clusters.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// Options set up the front end.
type Options struct {
	// Context returns the configuration of a kubeconfig context. Only keelson fleet sets it, so a
	// stored Rollout can never make an operator use its own kubeconfig.
	Context func(name string) (*rest.Config, error)
}

// Frontend translates Rollouts.
type Frontend struct {
	Options
	Apply fleet.ApplyFunc
	Pack  fleet.PackFunc
}

// API implements addon.Frontend. There is no finalizer, since deleting a Rollout leaves its add-ons.
func (Frontend) API() addon.API { return addon.API{Name: "rollout", Kind: fleet.Kind} }

// step is one pass over a Rollout, and the Memo of its Unit.
type step struct {
	Frontend
	rollout keelsonv1.Rollout
	// status is nil unless the pass got as far as advancing.
	status *keelsonv1.RolloutStatus
}

// memory is what lasts from pass to pass.
type memory struct {
	pusher     *fleet.Pusher
	content    string
	folder     *fleet.Folder
	departures fleet.Departures
}

// Build implements addon.Frontend.
func (f Frontend) Build(_ context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	s := &step{Frontend: f}
	unit := &addon.Unit{Content: addon.Task(s.run), Memo: s}
	if err := o.Decode(&s.rollout); err != nil {
		return unit, fault.Stall(err)
	}
	if len(s.rollout.Spec.Clusters.Contexts) > 0 && f.Context == nil {
		unit.ServedBy = "keelson fleet"
	}
	err := fleet.Validate(&s.rollout)
	if err == nil && env.HasCluster() && s.rollout.Spec.Template.Content == "" {
		err = fault.Stallf("has no content; a Rollout is applied with its folder, by keelson fleet apply")
	}
	return unit, err
}

func (s *step) run(ctx context.Context, host addon.Host) (addon.Status, error) {
	kept, _ := (*host.Memory).(*memory)
	if kept == nil {
		kept = &memory{pusher: &fleet.Pusher{Hub: host.View.Cluster(), Apply: s.Apply, Context: s.Context, Go: host.Go, Wake: host.Wake}}
		*host.Memory = kept
	}
	if wanted := s.rollout.Spec.Template.Content; kept.content != wanted {
		folder, err := fleet.ReadFolder(ctx, host.View.Cluster(), &s.rollout)
		if err != nil {
			return addon.Status{}, err
		}
		kept.content, kept.folder = wanted, folder
	}
	clusters, err := fleet.Discover(ctx, host.View, &s.rollout)
	if err != nil {
		kept.departures = nil
		if errors.Is(err, fleet.ErrUndecided) {
			return addon.Status{State: addon.Progressing, Message: err.Error()}, nil
		}
		return addon.Status{}, err
	}
	now := time.Now()
	if name, until := kept.departures.Unconfirmed(&s.rollout, clusters, now); name != "" {
		host.WakeAt(until)
		return addon.Status{State: addon.Progressing, Message: "waits to see whether " + name + " has left the Placement"}, nil
	}
	plan := fleet.NewPlan(&s.rollout, clusters)
	var findings map[string]fleet.Finding
	var again time.Time
	puller := fleet.Puller{Hub: host.View, Pack: s.Pack}
	if s.rollout.Spec.Clusters.Placement == nil {
		// The Rollout may have named a Placement before. One who may not read works has written none.
		if err := puller.Withdraw(ctx, s.rollout.Name, nil); err != nil && !apierrors.IsForbidden(err) {
			return addon.Status{}, err
		}
		findings, again = kept.pusher.Carry(plan, kept.folder, now)
	} else {
		kept.pusher.Carry(&fleet.Plan{}, nil, now) // The Rollout may have named Secrets before.
		if findings, again, err = puller.Carry(ctx, plan, kept.folder, now); err != nil {
			return addon.Status{}, err
		}
	}
	if !again.IsZero() {
		host.WakeAt(again)
	}
	status := plan.Advance(findings, now)
	s.status = &status
	standing := standingOf(&s.rollout, status)
	// A process that has just started vouches for nothing that it has not seen. The status stands meanwhile.
	if standing.State != addon.Progressing && slices.ContainsFunc(status.Clusters, func(c keelsonv1.RolloutCluster) bool {
		return findings[c.Name].Verdict == fleet.Unknown && c.State != keelsonv1.ClusterFailed && c.State != keelsonv1.ClusterPending
	}) {
		standing = addon.Status{State: addon.Progressing, Message: "is checking its clusters"}
	}
	return standing, nil
}

func standingOf(r *keelsonv1.Rollout, status keelsonv1.RolloutStatus) addon.Status {
	standing := addon.Status{State: addon.Waiting, Message: fleet.Describe(r.Name, status)}
	self := object.NewRef(fleet.Kind.GroupKind(), "", r.Name)
	failed, someFailed := fleet.FirstFailure(status)
	switch {
	case status.Phase == keelsonv1.RolloutComplete:
		standing.State, standing.Applied, standing.Serving, standing.ReadyByAPI, standing.Ready = addon.Ready, true, true, true, true
	case status.Phase == keelsonv1.RolloutProgressing, fleet.Count(status.Clusters, keelsonv1.ClusterApplying) > 0:
		standing.State = addon.Progressing // What has started is finished, also after a halt.
	case status.Phase == keelsonv1.RolloutAwaitingApproval:
		standing.Stalled, standing.Cause = true, fault.Cause{Type: fault.AwaitingApproval, Object: self, Detail: status.Wave}
	case someFailed:
		standing.State, standing.Stalled, standing.Cause = addon.Failed, true, fault.Cause{Type: fault.ClusterFailed, Object: self}
		if status.Phase == keelsonv1.RolloutHalted {
			standing.Cause.Type = fault.Halted
		}
		if len(r.Spec.Clusters.Contexts) > 0 {
			standing.Cause.Detail = failed.Name
		}
	}
	return standing
}

// Report implements addon.Frontend. The status is replaced only as it was read, since turns are given from it.
func (Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	if format.CheckAddon(o) != nil {
		return outcome.ConditionsOnly(o), nil //nolint:nilerr // The outcome has that error.
	}
	var stored keelsonv1.Rollout
	if err := o.Decode(&stored); err != nil {
		return addon.Report{}, err
	}
	status, report := stored.Status, addon.Report{SharedStatus: true}
	if s, _ := unit.Memo.(*step); s != nil && s.status != nil {
		status = *s.status
		status.Conditions, outcome.Status = stored.Status.Conditions, standingOf(&stored, status)
	}
	outcome.SetConditions(&status.Conditions, o.Generation)
	if status.Phase != stored.Status.Phase || status.Wave != stored.Status.Wave || status.Revision != stored.Status.Revision {
		report.Events = []addon.Event{{
			Warning: status.Phase == keelsonv1.RolloutHalted, Reason: string(status.Phase), Message: fmt.Sprintf("revision %s: %s", status.Revision, outcome.Message),
		}}
	}
	report.Status = status
	return report, nil
}
