package fluxsource

import (
	"cmp"
	"context"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

const tagPrefix = "refs/tags/"

// Pin implements addon.Pinner.
func (f *Frontend) Pin(ctx context.Context, o *object.Object, env addon.Env) (pin *addon.Pin, err error) {
	b := &build{Inputs: flux.Inputs{Env: env, Namespace: o.Namespace, Unit: &addon.Unit{}}, lockdown: f.lockdown, object: o}
	if err := o.Decode(&b.common); err != nil {
		return nil, err
	}
	switch f.kind.Kind {
	case sourcev1.GitRepositoryKind:
		pin, err = b.gitPin(ctx)
	case sourcev1.OCIRepositoryKind:
		pin, err = b.ociPin(ctx)
	case sourcev1.HelmChartKind:
		pin, err = b.chartPin(ctx)
	}
	if artifact := b.Status.Artifact; pin != nil && artifact != nil {
		// A revision is TAG@DIGEST, a chart's version, or a digest alone.
		if label, _, _ := strings.Cut(artifact.Revision, "@sha"); !strings.Contains(label, ":") {
			pin.Recorded = strings.TrimPrefix(label, tagPrefix)
		}
	}
	return pin, err
}

func refPin(field, text string) *addon.Pin {
	return &addon.Pin{Field: []string{"spec", "ref", field}, Text: text}
}

func (b *build) gitPin(ctx context.Context) (pin *addon.Pin, err error) {
	var repository sourcev1.GitRepository
	if err := b.object.Decode(&repository); err != nil || repository.Spec.Reference == nil {
		return nil, err
	}
	at, ref := repository.Spec.Reference, &source.GitRef{URL: repository.Spec.URL}
	switch {
	case strings.HasPrefix(at.Name, tagPrefix):
		ref.Tag = strings.TrimSuffix(strings.TrimPrefix(at.Name, tagPrefix), "^{}")
		pin = refPin("name", ref.Tag)
	case at.Name != "" || cmp.Or(at.SemVer, at.Tag) == "":
		return nil, nil
	case at.SemVer != "":
		ref.SemVer, pin = at.SemVer, refPin("semver", at.SemVer)
	default:
		ref.Tag, pin = at.Tag, refPin("tag", at.Tag)
	}
	if at.Commit != "" {
		pin.OverruledBy = "spec.ref.commit"
	}
	pin.Query.Git = ref
	pin.Query.App, err = b.gitAccess(ctx, repository.Spec, &ref.Access)
	return pin, err
}

func (b *build) ociPin(ctx context.Context) (*addon.Pin, error) {
	var repository sourcev1.OCIRepository
	err := b.object.Decode(&repository)
	at := repository.Spec.Reference
	if err != nil || at == nil || cmp.Or(at.SemVer, at.Tag) == "" {
		return nil, err
	}
	pin := refPin("tag", at.Tag)
	if at.SemVer != "" {
		pin = refPin("semver", at.SemVer)
	}
	if at.Digest != "" {
		pin.OverruledBy = "spec.ref.digest"
	}
	pin.Query.OCI = &source.OCIRef{URL: repository.Spec.URL, SemVer: at.SemVer, SemVerFilter: at.SemverFilter, Tag: at.Tag}
	return pin, b.ociAccess(ctx, repository.Spec, &pin.Query.OCI.Access)
}

func (b *build) chartPin(ctx context.Context) (*addon.Pin, error) {
	var chart sourcev1.HelmChart
	if err := b.object.Decode(&chart); err != nil || chart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		return nil, err
	}
	from := object.Ref{Group: sourcev1.GroupVersion.Group, Kind: sourcev1.HelmRepositoryKind, Namespace: b.Namespace, Name: chart.Spec.SourceRef.Name}
	return flux.ChartPin(ctx, b.Env, from, chart.Spec.Chart, chart.Spec.Version, "spec", "version")
}
