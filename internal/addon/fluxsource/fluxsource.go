// Package fluxsource serves Flux's sources, of the kinds that package flux lists. They install nothing:
// other add-ons read the artifacts that they fetch.
package fluxsource

import (
	"cmp"
	"context"
	"errors"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Flux's defaults.
const (
	defaultInterval = time.Minute
	defaultTimeout  = time.Minute
)

// builder fetches one kind of source, and leaves the artifact in the build's memory.
type builder func(*build, context.Context) error

// builders has an entry for each of flux.ServedSourceKinds, which that kind's file adds.
var builders = map[string]builder{}

// Frontend translates one kind of source.
type Frontend struct {
	kind     flux.SourceKind
	fetcher  *source.Fetcher
	lockdown flux.Lockdown
}

// New returns a front end for each kind.
func New(fetcher *source.Fetcher, lockdown flux.Lockdown) (frontends []addon.Frontend) {
	for _, kind := range flux.ServedSourceKinds() {
		frontends = append(frontends, &Frontend{kind, fetcher, lockdown})
	}
	return frontends
}

// API implements addon.Frontend. The finalizer is only ever removed, from objects that Flux had.
func (f *Frontend) API() addon.API {
	return addon.API{
		Name: flux.SourceAPI, Kind: f.kind.GroupVersionKind(), Finalizer: sourcev1.SourceFinalizer,
		Original: addon.Original{
			Name: "source-controller", Namespaces: flux.Namespaces,
			Leases: []string{"source-controller-leader-election"}, Images: []string{"fluxcd/source-controller"},
		},
	}
}

// Convert implements addon.Converter.
func (f *Frontend) Convert(manifest *unstructured.Unstructured) ([]string, error) {
	if manifest.GroupVersionKind().GroupKind() != f.kind.GroupKind() {
		return nil, nil
	}
	return flux.Convert(manifest)
}

// common holds the fields that the kinds share.
type common struct {
	Spec struct {
		Interval metav1.Duration `json:"interval"`
		Timeout  metav1.Duration `json:"timeout"`
		Suspend  bool            `json:"suspend"`
		Type     string          `json:"type"`
		Verify   *struct{}       `json:"verify"`

		Include []sourcev1.GitRepositoryInclude `json:"include"`
	} `json:"spec"`
	Status status `json:"status"`
}

// memory is what is kept of a source from one Build to the next.
type memory struct {
	poll   flux.Poll
	finder flux.ChartFinder
	// value is the last good artifact, origin the digest of what it was asked for by, and artifact
	// how the status describes it.
	value    any
	origin   string
	artifact *fluxmeta.Artifact
	// outage is why the server cannot be reached, while the cache stands in for it. asked says that it has been tried.
	outage error
	asked  bool
	// mismatches are the warnings of a HelmChart's chart.
	mismatches []string
	// included describes the artifacts that a GitRepository includes.
	included []*fluxmeta.Artifact
}

// build is one look at one source.
type build struct {
	common
	flux.Inputs
	*memory
	fetcher  *source.Fetcher
	lockdown flux.Lockdown
	object   *object.Object
}

// Build implements addon.Frontend.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	remembered, known := env.Previous().(*memory)
	if !known {
		remembered = &memory{finder: flux.ChartFinder{Fetcher: f.fetcher, Lockdown: f.lockdown}}
	}
	unit := &addon.Unit{Content: addon.Artifact{}, Memo: remembered}
	b := &build{Inputs: flux.Inputs{Env: env, Namespace: o.Namespace, Unit: unit}, memory: remembered, fetcher: f.fetcher, lockdown: f.lockdown, object: o}
	if err := o.Decode(&b.common); err != nil || o.Deleting() {
		return unit, fault.Stall(err)
	}
	unit.Gate.Suspended = b.Spec.Suspend || o.Annotations[keelsonv1.AnnotationSuspend] == "true"
	remembered.outage = nil
	err := builders[f.kind.Kind](b, ctx)
	unit.Content = addon.Artifact{Value: remembered.value, Outage: remembered.outage != nil}
	if remembered.artifact != nil {
		unit.Summary = cmp.Or(unit.Summary, "revision "+remembered.artifact.Revision)
	}
	switch {
	case source.IsUnverified(err):
		err = fault.WithReason(sourcev1.VerificationError, err)
	case source.IsDenied(err):
		err = fault.WithReason(sourcev1.AuthenticationFailedReason, err)
	}
	return unit, addon.SourceError(err)
}

// RevisionOf implements flux.Follower.
func (f *Frontend) RevisionOf(unit *addon.Unit) flux.Revision {
	remembered, built := unit.Memo.(*memory)
	if !built || remembered.artifact == nil || remembered.outage != nil {
		return flux.Revision{}
	}
	return flux.Revision{Name: remembered.artifact.Revision, Polled: unit.Recheck > 0}
}

// ask goes to the server when the interval has passed, or the request is a new one.
func (b *build) ask(ctx context.Context, request string, fetch func(context.Context) error) error {
	interval := cmp.Or(b.Spec.Interval.Duration, defaultInterval)
	err := b.poll.Do(ctx, object.Digest(request, flux.Requested(b.object), b.object.UID, b.object.Generation, interval), interval, func() error {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(b.Spec.Timeout.Duration, defaultTimeout))
		defer cancel()
		return fetch(ctx)
	})
	b.Unit.Recheck = min(cmp.Or(b.poll.Recheck(), interval), cmp.Or(b.Unit.Recheck, interval))
	return err
}

// observed reports whether somebody else fetches the source, so that only its status is read.
func (b *build) observed() bool { return b.Env.Observing() && b.object.UID != "" }

// published returns the artifact that the status gives for the present spec, or nil.
func (b *build) published() *fluxmeta.Artifact {
	if b.Status.ObservedGeneration != b.object.Generation {
		return nil
	}
	return b.Status.Artifact
}

// recordedError returns what the status says is wrong, or a wait if it has yet to say.
func (b *build) recordedError() error {
	ready := meta.FindStatusCondition(b.Status.Conditions, fluxmeta.ReadyCondition)
	switch {
	case ready == nil || ready.Status == metav1.ConditionUnknown || cmp.Or(ready.ObservedGeneration, b.Status.ObservedGeneration) != b.object.Generation:
		if b.Unit.Gate.Suspended {
			return b.errSuspended()
		}
		return errNotFetched
	case ready.Status == metav1.ConditionTrue:
		return nil
	case b.Status.Artifact != nil && b.Status.Artifact.Metadata[metadataOutage] != "":
		b.noteOutage(errors.New(ready.Message))
		return nil
	}
	record := addon.RecordedCause(b.object.Annotations, ready.Message)
	switch {
	case meta.IsStatusConditionTrue(b.Status.Conditions, fluxmeta.StalledCondition):
		return fault.WithCause(record.Cause, fault.Stallf("%s", ready.Message))
	case record.Failed != (addon.Inputs{}):
		return fault.WithCause(record.Cause, errors.New(ready.Message))
	}
	return fault.WithCause(record.Cause, fault.Waitf("%s", ready.Message))
}

func (b *build) errSuspended() error {
	resume := addon.Suspension{Addon: b.object.Ref()}
	if b.Spec.Suspend {
		resume.Field = addon.FieldSuspend
	}
	return fault.WithCause(resume.Cause(), fault.Stall(fault.Waitf("is suspended, and has fetched nothing; to continue, %s", resume)))
}

var errNotFetched = fault.Waitf("waits, because %w", addon.ErrNotFetched)
