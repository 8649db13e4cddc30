// Package helmrelease serves HelmRelease, the API of Flux's helm-controller.
package helmrelease

import (
	"cmp"
	"context"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

// Flux's reasons for what goes wrong before an action.
const (
	reasonValues = "ValuesError"
	reasonClient = "RESTClientError"
)

// Options are the settings of the front end.
type Options struct {
	flux.Lockdown
	// Helm3Defaults applies client-side and keeps hooks from post-renderers, as Flux did before
	// helm-controller 1.5, unless a HelmRelease says otherwise.
	Helm3Defaults bool
}

// Frontend translates HelmReleases.
type Frontend struct {
	options Options
	fetcher *source.Fetcher
}

// New returns the front end.
func New(fetcher *source.Fetcher, options Options) *Frontend {
	return &Frontend{options: options, fetcher: fetcher}
}

// API implements addon.Frontend.
func (f *Frontend) API() addon.API {
	return addon.API{
		Name: flux.HelmReleaseAPI, Kind: fluxapi.HelmRelease, Uses: []string{flux.SourceAPI}, Finalizer: helmv2.HelmReleaseFinalizer,
		ReportsReady: true, OwnEvents: true,
		Original: addon.Original{
			Name: "helm-controller", Namespaces: flux.Namespaces,
			Leases: []string{"helm-controller-leader-election"}, Images: []string{"fluxcd/helm-controller"},
		},
	}
}

// Convert implements addon.Converter.
func (f *Frontend) Convert(manifest *unstructured.Unstructured) ([]string, error) {
	if manifest.GroupVersionKind().GroupKind() != fluxapi.HelmRelease.GroupKind() {
		return nil, nil
	}
	return flux.Convert(manifest)
}

// memo is what Report, and the next Build, need of a Build.
type memo struct {
	finder *flux.ChartFinder
	// complete says that the unit holds all that is asked for, and that the rest is set.
	complete                         bool
	version, ociDigest, configDigest string
}

// build is one look at one HelmRelease.
type build struct {
	flux.Inputs
	*memo
	options Options
	object  *object.Object
	hr      helmv2.HelmRelease
}

// Build implements addon.Frontend.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	b := &build{memo: &memo{finder: &flux.ChartFinder{Fetcher: f.fetcher, Lockdown: f.options.Lockdown}}, options: f.options, object: o}
	if previous, known := env.Previous().(*memo); known {
		b.finder = previous.finder
	}
	if err := o.Decode(&b.hr); err != nil {
		return nil, fault.Stall(err)
	}
	b.Inputs = flux.Inputs{Env: env, Namespace: o.Namespace, Unit: b.newUnit()}
	b.warnOfUnsupported()
	rulesErr := cmp.Or(b.addDependencies(), b.JudgeBy(b.hr.Spec.HealthCheckExprs))
	if err := b.ChooseAccess(ctx, b.options.Lockdown, b.hr.Spec.KubeConfig, b.Unit.Release().Namespace, b.Unit.Release().Storage()); err != nil {
		return b.Unit, fault.WithReason(reasonClient, err)
	}
	// Every input is read, so that all are watched whichever is at fault.
	errs := []error{rulesErr, fault.WithReason(reasonValues, b.mergeValues(ctx)), b.findChart(ctx), b.configureDrift()}
	for _, err := range errs {
		if fault.IsStall(err) {
			return b.Unit, err
		}
	}
	if err := cmp.Or(errs...); err != nil {
		return b.Unit, err
	}
	b.complete, b.Unit.Release().Failures = true, b.recordedFailures()
	return b.Unit, nil
}

// newUnit fills in what the object's own fields say.
func (b *build) newUnit() *addon.Unit {
	hr := &b.hr
	spec := &release.Spec{
		Identity: identity(releaseName(hr), hr.GetReleaseNamespace(), hr.GetStorageNamespace()), MaxHistory: hr.GetMaxHistory(),
		CreateNamespace: hr.GetInstall().CreateNamespace && hr.Spec.TargetNamespace != "", PostRender: b.postRender(),
		Retry: object.Digest(hr.Generation, b.resetToken(), b.forceToken(), hr.Annotations[keelsonv1.AnnotationRetry]),
	}
	spec.Recorded, spec.OtherChart = installedIdentity(hr, spec.Identity), release.ReplaceOwnChart
	if token := b.forceToken(); token != hr.Status.LastHandledForceAt {
		spec.Force = token
	}
	b.configureActions(spec)
	unit := &addon.Unit{
		Content: &addon.Release{Spec: spec}, Memo: b.memo, Gate: addon.Gate{Suspended: hr.Spec.Suspend},
		ServiceAccount:     b.options.ServiceAccount(b.object.Ref(), hr.Spec.ServiceAccountName),
		ReadyWithoutHealth: waitsForLess(spec.Install), ReadyWithoutAddress: true, Drift: uncompared,
		Advice: map[string]string{
			release.ReasonNotOwned:     "to adopt it, remove disableTakeOwnership",
			release.ReasonOtherRelease: "choose another releaseName, or uninstall that release",
			addon.ReasonDenied:         "bind the service account to a role that can manage the release's objects and Secrets",
			addon.ReasonNamespace:      "create it, or set targetNamespace and install.createNamespace: true",
		},
	}
	if hr.Status.LastAttemptedReleaseAction == helmv2.ReleaseActionUpgrade {
		unit.ReadyWithoutHealth = waitsForLess(spec.Upgrade)
	}
	if hr.Spec.Suspend {
		unit.Orphan = "it is suspended"
	}
	return unit
}

func (b *build) addDependencies() (err error) {
	for _, dependency := range b.hr.Spec.DependsOn {
		on := object.NewRef(fluxapi.HelmRelease.GroupKind(), cmp.Or(dependency.Namespace, b.hr.Namespace), dependency.Name)
		err = cmp.Or(err, b.DependOn(on, dependency.ReadyExpr, health.CompileReadyExpr))
	}
	return err
}

// waitsForLess reports whether an action can succeed while some of its objects are not healthy.
func waitsForLess(options release.Options) bool {
	return !options.Wait || !options.WaitForJobs || options.LegacyWait
}

func identity(name, namespace, storage string) release.Identity {
	return release.Identity{Name: name, Namespace: namespace, StorageNamespace: storage, Manager: "helm-controller"}
}

// installedIdentity returns the release that the status says is installed, or nil. A Flux without history
// does not name it, so it is taken to be the one asked for.
func installedIdentity(hr *helmv2.HelmRelease, asked release.Identity) *release.Identity {
	switch last := hr.Status.History.Latest(); {
	case last == nil && everReleased(hr):
		return &asked
	case last == nil || last.Status == common.StatusUninstalled.String():
		return nil
	}
	return recordedIdentity(hr)
}

// recordedIdentity returns the release of the newest entry in the history, or nil.
func recordedIdentity(hr *helmv2.HelmRelease) *release.Identity {
	last := hr.Status.History.Latest()
	if last == nil {
		return nil
	}
	return new(identity(last.Name, last.Namespace, cmp.Or(hr.Status.StorageNamespace, hr.GetStorageNamespace())))
}

// token returns the last request of a kind. An annotation counts only while requestedAt equals it.
func token(hr *helmv2.HelmRelease, annotation, handled string) string {
	if value := hr.Annotations[annotation]; value != "" && value == hr.Annotations[fluxmeta.ReconcileRequestAnnotation] {
		return value
	}
	return handled
}

func (b *build) resetToken() string {
	return token(&b.hr, helmv2.ResetRequestAnnotation, b.hr.Status.LastHandledResetAt)
}

func (b *build) forceToken() string {
	return token(&b.hr, helmv2.ForceRequestAnnotation, b.hr.Status.LastHandledForceAt)
}

// recordedFailures returns the failures that the status counts, if they are of this very request. They
// outlive a release that was uninstalled as a remedy, and they come with a release of Flux's.
func (b *build) recordedFailures() release.FailureCount {
	status, count := b.hr.Status, b.Unit.Release().CountFailures()
	if status.LastAttemptedGeneration == b.hr.Generation && status.LastAttemptedConfigDigest == b.configDigest &&
		strings.TrimPrefix(status.LastAttemptedRevision, "v") == strings.TrimPrefix(b.version, "v") &&
		status.LastAttemptedRevisionDigest == b.ociDigest && status.LastHandledResetAt == b.resetToken() && b.Unit.Release().Force == "" &&
		!addon.RetryPending(b.object) {
		count.Upgrading = status.UpgradeFailures > 0
		count.Failures = int(cmp.Or(status.UpgradeFailures, status.InstallFailures))
	}
	return count
}
