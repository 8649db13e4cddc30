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
// An errand with the same labels as the one that made the release was started again by a person, and
// upgrades although nothing has changed.
func (h *Helm) Converge(ctx context.Context, e JobRequest) error {
	e.Cluster.NarrowWatches(ctx, e.Spec.Storage())
	run := &jobRun{JobRequest: e, helm: h}
	return e.Cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) { return run.advance(ctx, view, wake) })
}

// Remove uninstalls the release, if there is one.
func (h *Helm) Remove(ctx context.Context, e JobRequest) error {
	e.Cluster.NarrowWatches(ctx, e.Spec.Storage())
	run := &jobRun{JobRequest: e, helm: h, removing: true}
	return e.Cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) { return run.advance(ctx, view, wake) })
}

type jobRun struct {
	JobRequest
	helm     *Helm
	removing bool

	reader    Reader
	tally     FailureCount
	rendering *Rendering
	said      string
}

func (r *jobRun) say(progress string) {
	if progress != r.said {
		r.said = progress
		r.Progress(progress)
	}
}

// advance takes one step, and reports whether that was the last.
func (r *jobRun) advance(ctx context.Context, view *cluster.View, wake func()) (done bool, err error) {
	record, err := r.reader.Read(ctx, view, r.Spec.Identity)
	if fault.IsWait(err) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	step, err := r.choose(ctx, record)
	if err != nil {
		return true, err
	}
	switch step {
	case Rest:
		r.say("there is nothing to do")
		return true, r.label(ctx, record)
	case GiveUp:
		return true, fmt.Errorf("the failure policy allows no further attempt after: %s", record.Description)
	case Await:
		r.say(fmt.Sprintf("waiting for another program, which has the release %s", record.Status))
		time.AfterFunc(time.Until(record.LockExpiry(r.Spec)), wake)
		return false, nil
	}
	r.say(fmt.Sprintf("%s %s", step, r.Spec.Ref()))
	result := r.helm.Run(ctx, Action{
		Step: step, Addon: r.Addon, Cluster: r.Cluster, Spec: r.Spec, Record: record, Rendering: r.rendering, Count: r.tally,
		Secrets: r.Secrets, CreateNamespace: r.Spec.CreateNamespace && record == nil,
		Pruner: apply.Pruner{
			Cluster: r.Cluster, Owner: r.Spec.Owner(), AllowDataLoss: func(object.Ref) bool { return r.AllowDataLoss },
			Claimant: func(object.Ref) (apply.Owner, bool) { return apply.Owner{}, false },
		},
		Progress: func(wait error) {
			if wait != nil {
				r.say(wait.Error())
			}
		},
	})
	r.reader, r.tally = result.Reader, result.Count
	switch {
	case step == Reinstall && errors.Is(result.Err, apply.ErrDataLoss):
		r.say(result.Err.Error())
	case result.Err != nil:
		return true, result.Err
	case step == Adopt:
		return true, r.label(ctx, record)
	case step != Unlock:
		return true, nil
	}
	wake()
	return false, nil
}

func (r *jobRun) choose(ctx context.Context, record *Record) (Step, error) {
	if r.removing {
		switch {
		case record == nil:
			return Rest, nil
		case Classify(record, r.Spec, nil, time.Now()) == Locked:
			return Await, nil
		}
		return Uninstall, nil
	}
	if record != nil {
		r.tally = r.Spec.CountFailures(record.Note.Count, r.tally)
	} else {
		r.tally = r.Spec.CountFailures(r.tally)
	}
	answered := record.Answers(r.Spec, r.Cluster.APIs())
	if answered && len(r.Spec.Labels) > 0 && record.hasLabels(r.Spec.Labels) {
		r.Spec.Force, answered = time.Now().UTC().Format(time.RFC3339Nano), false
	}
	if !answered && r.rendering == nil {
		chart, err := record.Fetch(ctx, r.Spec)
		if err == nil {
			r.rendering, err = r.helm.Render(ctx, r.Spec, chart, Target{APIs: r.Cluster.APIs(), Cluster: r.Cluster})
		}
		if err != nil {
			return Rest, err
		} else if r.rendering.Err != nil {
			return Rest, r.rendering.Err
		}
	}
	return Next(Classify(record, r.Spec, r.rendering, time.Now()), record, r.Spec, r.tally), nil
}

// label gives the errand's labels to a revision that it did not have to make.
func (r *jobRun) label(ctx context.Context, record *Record) error {
	if record == nil || record.hasLabels(r.Spec.Labels) {
		return nil
	}
	_, err := r.Cluster.PatchMetadata(ctx, record.ref(r.Spec.Identity), metav1.ObjectMeta{Labels: r.Spec.Labels})
	return err
}
