// Package install puts Keelson's operator in a cluster, as a Helm release of its own chart, and takes it out again.
package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/charts"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/version"
)

const (
	name          = "keelson"
	keptRevisions = 10
	podSecurity   = "pod-security.kubernetes.io/enforce"
)

var (
	identity   = release.Identity{Name: name, Namespace: keelsonv1.SystemNamespace}
	deployment = object.NewRef(object.Deployment, keelsonv1.SystemNamespace, name)
)

// Chart returns Keelson's chart. In a release it is the one that was published, with that release's image.
func Chart() (*source.Chart, error) {
	build := version.Get()
	files, err := charts.ForRelease(build.Version, build.Image)
	if err != nil {
		return nil, err
	}
	return source.ChartFromFS(files, name)
}

// operatorIn returns the Deployment of a record, or nil.
func operatorIn(record *release.Record) *object.Object {
	for _, o := range record.Objects {
		if o.Ref() == deployment {
			return o
		}
	}
	return nil
}

// Installer works on the operator of one cluster.
type Installer struct {
	Cluster *cluster.Cluster
	Helm    *release.Helm
	// Progress is told of each step and wait.
	Progress func(string)
}

// Record returns the operator's release, or nil if there is none.
func (in Installer) Record(ctx context.Context) (record *release.Record, err error) {
	err = in.Cluster.Until(ctx, func(view *cluster.View, _ func()) (_ bool, err error) {
		if record, err = new(release.Reader).Read(ctx, view, identity); fault.IsWait(err) {
			return false, nil
		}
		return true, err
	})
	return record, err
}

// Manager returns the ID of the add-on that last changed the operator's release, or "" if none did.
func Manager(record *release.Record) string {
	if record.Uninstalled() || record.Note.Addon == identity.Ref().ID() {
		return ""
	}
	return record.Note.Addon
}

func (in Installer) jobRequest(spec *release.Spec) release.JobRequest {
	return release.JobRequest{Addon: identity.Ref(), Cluster: in.Cluster, Spec: spec, Progress: in.Progress}
}

// prepare renders the chart, so that bad values are refused before anything is written.
func (in Installer) prepare(ctx context.Context, values map[string]any) (*release.Spec, *release.Rendering, error) {
	chart, err := Chart()
	if err != nil {
		return nil, nil, err
	}
	options := release.Options{ForceConflicts: true, OnFailure: release.Policy{Retries: -1}}
	spec := &release.Spec{
		Identity: identity, Values: values, MaxHistory: keptRevisions, Install: options, Upgrade: options,
		Chart: release.Chart{Source: chart.ContentDigest, Fetch: func(context.Context, string) (*source.Chart, error) { return chart, nil }},
	}
	rendering, err := in.Helm.Render(ctx, spec, chart, nil, release.Target{APIs: in.Cluster.APIs()})
	if err != nil {
		return nil, nil, err
	}
	return spec, rendering, rendering.Err
}

// Render returns the objects that Install would apply.
func (in Installer) Render(ctx context.Context, values map[string]any) ([]*object.Object, error) {
	_, rendering, err := in.prepare(ctx, values)
	if err != nil {
		return nil, err
	}
	return rendering.Objects, nil
}

// Objects lists what removing the operator's release would delete. The record may be nil.
func Objects(record *release.Record) []object.Ref {
	if record.Uninstalled() {
		return nil
	}
	deleted := slices.DeleteFunc(slices.Clone(record.Objects), func(o *object.Object) bool { return apply.Kept(o) })
	return object.Union(object.Refs(deleted), record.Note.Leftovers)
}

// Dropped lists what Install would delete, since the chart no longer renders it with these values.
func (in Installer) Dropped(ctx context.Context, record *release.Record, values map[string]any) ([]object.Ref, error) {
	wanted, err := in.Render(ctx, values)
	return object.Without(Objects(record), object.Refs(wanted)), err
}

// Install makes, upgrades or repairs the release. With nothing to change it writes nothing.
func (in Installer) Install(ctx context.Context, values map[string]any) error {
	spec, rendering, err := in.prepare(ctx, values)
	if err != nil {
		return err
	}
	if err := in.ensureNamespace(ctx, rendering.Objects); err != nil {
		return err
	}
	in.Helm.Keep(rendering)
	if err := in.Helm.Converge(ctx, in.jobRequest(spec)); err != nil {
		return err
	}
	record, err := in.Record(ctx)
	if err != nil {
		return err
	}
	if err := in.repair(ctx, record); err != nil {
		return err
	}
	return in.prune(ctx, record)
}

// ensureNamespace also admits the pod where Pod Security would refuse the host network by default.
// A level that a person has set stays.
func (in Installer) ensureNamespace(ctx context.Context, objects []*object.Object) error {
	var labels map[string]string
	for _, o := range objects {
		if pod := o.PodSpec(); pod != nil && pod.HostNetwork {
			labels = map[string]string{podSecurity: "privileged"}
		}
	}
	namespaces := in.Cluster.Typed.CoreV1().Namespaces()
	live, err := namespaces.Get(ctx, identity.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: identity.Namespace, Labels: labels}}, metav1.CreateOptions{})
	} else if err == nil && labels != nil && live.Labels[podSecurity] == "" {
		_, err = in.Cluster.PatchMetadata(ctx, object.NewRef(object.Namespace, "", live.Name), metav1.ObjectMeta{Labels: labels})
	}
	if err != nil {
		return fmt.Errorf("prepare Namespace %s: %w", identity.Namespace, err)
	}
	return nil
}

// repair does for the operator's own objects what the operator does for those of an add-on.
func (in Installer) repair(ctx context.Context, record *release.Record) error {
	applier := apply.Applier{Cluster: in.Cluster, Owner: identity.Owner()}
	for _, desired := range record.Objects {
		wanted := applier.Owner.WithMetadata(desired)
		live, err := in.Cluster.Fetch(ctx, desired.Ref(), desired.Version())
		var drift apply.Drift
		if err == nil && (live == nil || apply.Differs(wanted, object.FromUnstructured(live))) {
			drift, err = applier.FindDrift(ctx, wanted)
		}
		if drift.Kept.Drifted() {
			in.Progress(drift.Kept.Warning(desired.Ref()))
		}
		if err == nil && drift.Repair != nil {
			in.Progress("restoring " + desired.Ref().String())
			_, err = applier.Repair(ctx, wanted, drift.Live, apply.Options{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prune deletes what only earlier revisions had.
func (in Installer) prune(ctx context.Context, record *release.Record) error {
	for _, ref := range record.Prunable() {
		if _, err := in.pruner().Delete(ctx, ref); err != nil {
			return err
		}
	}
	return record.Forget(ctx, in.Cluster, identity, record.Prunable())
}

func (in Installer) pruner() apply.Pruner {
	return apply.Pruner{Cluster: in.Cluster, Owner: identity.Owner(), Claimant: apply.Unclaimed}
}

// AwaitReady waits for the operator's rollout. It gives up early on a pod that starts and fails.
func (in Installer) AwaitReady(ctx context.Context) error {
	return in.await(ctx, func(view *cluster.View, live *object.Object) health.Result {
		if live == nil {
			return health.Missing(deployment)
		}
		result := health.Explain(ctx, view, live, health.Compute(live))
		result.Failed = result.Failed || result.Log != ""
		return result
	})
}

// await follows the Deployment, which statusOf gets as nil while it does not exist.
func (in Installer) await(ctx context.Context, statusOf func(*cluster.View, *object.Object) health.Result) error {
	var last health.Result
	err := in.Cluster.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		live, err := view.Get(ctx, deployment)
		if err != nil {
			return false, err
		}
		previous := last.Message
		if last = statusOf(view, live); last.Failed {
			return true, fault.WithLog(errors.New(last.Message), last.Log)
		} else if !last.Ready && last.Message != previous {
			in.Progress(last.Message)
		}
		return last.Ready, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %s", err, last.Message)
	}
	return err
}
