package helmrelease

import (
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

func (b *build) findChart(ctx context.Context) error {
	switch spec := b.hr.Spec; {
	case (spec.Chart == nil) == (spec.ChartRef == nil):
		return fault.AtField(artifactError(fault.Stallf("set exactly one of chart and chartRef")), "spec")
	case spec.Chart != nil:
		return fault.AtField(artifactError(b.chartFromTemplate(ctx, spec.Chart)), "spec", "chart")
	default:
		return fault.AtField(artifactError(b.chartFromReference(ctx, spec.ChartRef)), "spec", "chartRef")
	}
}

// RevisionOf implements flux.Follower. Only a version range has a release look at its repository again.
func (f *Frontend) RevisionOf(unit *addon.Unit) flux.Revision {
	m, built := unit.Memo.(*memo)
	if !built {
		return flux.Revision{}
	}
	return flux.Revision{Name: m.version, Digest: m.ociDigest, Polled: unit.Recheck > 0}
}

func artifactError(err error) error {
	if reason := fault.Reason(err); reason == flux.ReasonSourceNotReady || reason == flux.ReasonAccessDenied {
		return err
	}
	return fault.WithReason(helmv2.ArtifactFailedReason, addon.SourceError(err))
}

// chartFromTemplate does the work of the HelmChart that Flux would make.
func (b *build) chartFromTemplate(ctx context.Context, template *helmv2.HelmChartTemplate) error {
	spec := template.Spec
	from, err := b.options.Source(b.object.Ref(), spec.SourceRef.Kind, spec.SourceRef.Namespace, spec.SourceRef.Name)
	if err != nil {
		return err
	}
	stored := &b.hr
	if b.object.UID == "" {
		stored = new(helmv2.HelmRelease)
		if err := b.DecodeStored(ctx, stored); err != nil {
			return err
		}
	}
	request := flux.ChartRequest{
		HelmChartSpec: sourcev1.HelmChartSpec{
			Chart: spec.Chart, Version: spec.Version, SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: from.Kind, Name: from.Name},
			Interval: template.GetInterval(b.hr.Spec.Interval), ReconcileStrategy: spec.ReconcileStrategy,
			ValuesFiles: spec.ValuesFiles, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
		},
		Known: stored.Status.LastAttemptedRevision, Requested: flux.Requested(b.object),
	}
	if spec.Verify != nil {
		request.Verify = &sourcev1.HelmChartVerification{Provider: spec.Verify.Provider, SecretRef: spec.Verify.SecretRef}
	}
	if len(spec.ValuesFiles) > 0 { // The version has the generation of Flux's HelmChart, if that is still there.
		leftover, err := b.Env.Get(ctx, object.NewRef(fluxapi.HelmChart.GroupKind(), from.Namespace, b.hr.GetHelmChartName()))
		if err != nil {
			return err
		} else if leftover != nil {
			request.Generation = leftover.Generation
		}
	}
	beside := b.Inputs
	beside.Namespace = from.Namespace
	chart, err := b.finder.Find(ctx, beside, request)
	if err != nil {
		return err
	}
	b.version, b.Unit.Recheck = chart.Version, chart.Recheck
	b.Unit.Release().Chart = release.Chart{
		Source: chart.Identity, Origin: from.String(),
		Fetch: func(ctx context.Context, _ string) (*source.Chart, error) { return chart.Fetch(ctx) },
	}
	return nil
}

// leftoverChart returns the HelmChart that Flux made for the object, which is deleted with it.
func (f *Frontend) leftoverChart(hr *helmv2.HelmRelease) ([]addon.StatusObject, error) {
	namespace, name, _ := strings.Cut(hr.Status.HelmChart, "/")
	if name != hr.GetHelmChartName() || (f.options.NoCrossNamespaceRefs && namespace != hr.Namespace) {
		return nil, nil
	}
	chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	chart.SetGroupVersionKind(fluxapi.HelmChart)
	frozen, err := object.FromTyped(chart)
	return []addon.StatusObject{{Object: frozen}}, err
}

// chartFromReference takes the chart that an OCIRepository or a HelmChart offers.
func (b *build) chartFromReference(ctx context.Context, ref *helmv2.CrossNamespaceSourceReference) error {
	from, err := b.options.Source(b.object.Ref(), ref.Kind, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	artifact, err := flux.Artifact(ctx, b.Env, from)
	if err != nil {
		return err
	}
	info, err := artifact.Chart()
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	version, tracked := info.Version, ""
	if from.Kind == sourcev1.OCIRepositoryKind {
		tag, digest, hasTag := strings.Cut(artifact.Revision, "@")
		b.ociDigest = digest
		if !hasTag {
			b.ociDigest = artifact.Revision
		} else if err := checkTag(tag, info); err != nil {
			return fmt.Errorf("%s: %w", from, err)
		}
		tracked = source.WithBuild(info.Version, flux.ShortRevision(artifact.Revision))
		if b.hr.Annotations[fluxapi.AnnotationDigestInVersion] != "false" {
			version = tracked
		}
	}
	b.version = version
	b.Unit.Release().Chart = release.Chart{
		Source: object.Digest(from, info.Name, version, b.ociDigest), Origin: from.String(),
		Fetch: func(_ context.Context, installed string) (*source.Chart, error) {
			chart, err := source.ChartFromArtifact(artifact)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", from, err)
			}
			if installed != "" {
				return chart.WithVersion(installed)
			}
			return chart.WithVersion(version)
		},
	}
	// Flux may have run with or without digests in versions.
	if last := b.hr.Status.History.Latest(); tracked != "" && last != nil && (last.OCIDigest == "" || last.OCIDigest == b.ociDigest) {
		b.Unit.Release().Chart.Accepts = func(installed string) bool { return installed == tracked || installed == info.Version }
	}
	return nil
}

// checkTag refuses a tag that names another version than the chart has.
func checkTag(tag string, info source.ChartInfo) error {
	tagged, notVersion := semver.NewVersion(strings.ReplaceAll(tag, "_", "+"))
	if own, err := semver.NewVersion(info.Version); notVersion == nil && err == nil && !tagged.Equal(own) {
		return fault.Stallf("the tag is %s, but chart %s has version %s; push it under its own version", tag, info.Name, info.Version)
	}
	return nil
}
