package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// JobRequest is the work of a process that serves one release and ends, as in a Job. Whoever started it
// has seen to the order, and prunes what the revision drops.
type JobRequest struct {
	Addon   object.Ref
	Cluster *cluster.Cluster
	Spec    *Spec
	// Secrets are kept out of the release's description.
	Secrets       []string
	AllowDataLoss bool
	// Progress is told of each step and wait.
	Progress func(string)
}

// Converge makes one attempt at the release, after whatever an interrupted or failed one calls for.
// Failures are counted on the release, so that the policy holds over many processes.
//
// A request with the same labels as the one that made the release was started again by a person, and
// upgrades although nothing has changed.
func (h *Helm) Converge(ctx context.Context, request JobRequest) error {
	return (&jobRun{JobRequest: request, helm: h}).run(ctx)
}

// Remove uninstalls the release, if there is one. The caller answers for whose it is.
func (h *Helm) Remove(ctx context.Context, request JobRequest) error {
	return (&jobRun{JobRequest: request, helm: h, removing: true}).run(ctx)
}

type jobRun struct {
	JobRequest
	helm     *Helm
	removing bool

	reader    Reader
	count     FailureCount
	rendering *Rendering
	said      string
}

func (r *jobRun) run(ctx context.Context) error {
	r.Cluster.NarrowWatches(ctx, r.Spec.Storage())
	return r.Cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) { return r.advance(ctx, view, wake) })
}

func (r *jobRun) say(progress string) {
	if progress != r.said {
		r.said = progress
		r.Progress(progress)
	}
}

// advance takes one step, and reports whether that was the last.
func (r *jobRun) advance(ctx context.Context, view *cluster.View, wake func()) (done bool, err error) {
	found, err := r.reader.Find(ctx, view, r.Addon, nil, r.Spec)
	if fault.IsWait(err) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	facts, err := r.gather(ctx, found.Current)
	if err != nil {
		return true, err
	}
	next, record := Decide(facts)[0], found.Current.Record
	switch next.Step {
	case NoAction:
		r.say("there is nothing to do")
		return true, r.label(ctx, record)
	case Refuse:
		return true, errors.New(next.Reason)
	case GiveUp:
		return true, fmt.Errorf("the failure policy allows no further attempt after: %s", record.Description)
	case Await:
		r.say("waiting, because " + next.Reason)
		time.AfterFunc(time.Until(record.LockExpiry(r.Spec)), wake)
		return false, nil
	}
	r.say(fmt.Sprintf("%s %s", next.Step, r.Spec.Ref()))
	result := r.helm.Run(ctx, r.complete(facts.Action(next)))
	r.reader, r.count = result.Reader, result.Count
	switch {
	case next.Step == Reinstall && errors.Is(result.Err, apply.ErrDataLoss):
		r.say(result.Err.Error())
	case result.Err != nil:
		return true, result.Err
	case next.Step == Adopt:
		return true, r.label(ctx, record)
	case next.Step != Unlock:
		return true, nil
	}
	wake()
	return false, nil
}

// gather renders the chart, unless the release answers the request.
func (r *jobRun) gather(ctx context.Context, current Installed) (Facts, error) {
	record := current.Record
	current.Own = current.Own || r.removing
	r.count = r.Spec.CountFailures(record.FailureCount(), r.count)
	answered := record.Answers(r.Spec, r.Cluster.APIs())
	if answered && len(r.Spec.Labels) > 0 && record.hasLabels(r.Spec.Labels) {
		r.Spec.Force, answered = time.Now().UTC().Format(time.RFC3339Nano), false
	}
	if !r.removing && !answered && r.rendering == nil {
		chart, err := record.Fetch(ctx, r.Spec)
		if err == nil {
			r.rendering, err = r.helm.Render(ctx, r.Spec, chart, record, Target{APIs: r.Cluster.APIs(), Cluster: r.Cluster})
		}
		if err != nil {
			return Facts{}, err
		} else if r.rendering.Err != nil {
			return Facts{}, r.rendering.Err
		}
	}
	return Facts{Spec: r.Spec, Releases: Releases{Current: current}, Rendering: r.rendering, Count: r.count, Removing: r.removing, Now: time.Now()}, nil
}

func (r *jobRun) complete(a Action) Action {
	a.Addon, a.Cluster, a.Secrets, a.CreateNamespace = r.Addon, r.Cluster, r.Secrets, r.Spec.CreateNamespace && a.Record.Uninstalled()
	a.Pruner = apply.Pruner{
		Cluster: r.Cluster, Owner: r.Spec.Owner(), AllowDataLoss: func(object.Ref) bool { return r.AllowDataLoss },
		Claimant: func(object.Ref) (apply.Owner, bool) { return apply.Owner{}, false },
	}
	a.Progress = func(wait error) {
		if wait != nil {
			r.say(wait.Error())
		}
	}
	return a
}

// label gives the request's labels to a revision that it did not have to make.
func (r *jobRun) label(ctx context.Context, record *Record) error {
	if record.Uninstalled() || record.hasLabels(r.Spec.Labels) {
		return nil
	}
	_, err := r.Cluster.PatchMetadata(ctx, record.ref(r.Spec.Identity), metav1.ObjectMeta{Labels: r.Spec.Labels})
	return err
}
