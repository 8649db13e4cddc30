package fluxsource

import (
	"context"
	"reflect"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

func init() {
	builders[sourcev1.HelmRepositoryKind] = (*build).repository
	builders[sourcev1.HelmChartKind] = treeBuilder((*build).chart)
}

// repository makes an artifact of the address and the credentials even without an index, so that releases
// of an exact version do not depend on the server.
func (b *build) repository(ctx context.Context) error {
	var stored sourcev1.HelmRepository
	err := fault.Stall(b.object.Decode(&stored))
	spec, isOCI := stored.Spec, stored.Spec.Type == sourcev1.HelmRepositoryTypeOCI
	repository := &flux.Repository{URL: spec.URL, Suspended: b.Unit.Gate.Suspended}
	if err == nil && isOCI != strings.HasPrefix(spec.URL, sourcev1.OCIRepositoryPrefix) {
		err = invalid(fault.Stallf("type: oci and a URL that begins with oci:// go together; correct one of them"))
	}
	if err == nil {
		repository.Access, err = b.RepositoryAccess(ctx, b.lockdown, spec)
		if fault.Field(err) == nil {
			err = fault.AtField(err, "spec", "secretRef")
		}
	}
	if err != nil {
		b.value = nil
		return err
	}
	if b.usesProvider(spec.Provider, spec.SecretRef) && !isOCI {
		b.Warn("has no effect without type: oci, as in Flux", "provider")
	}
	if spec.AccessFrom != nil {
		b.Warn("has no effect, as in Flux", "accessFrom")
	}
	if origin := object.Digest(spec.URL); b.origin != origin || b.observed() {
		b.origin, b.artifact = origin, b.published()
	}
	switch {
	case isOCI || b.Unit.Gate.Suspended:
	case b.observed():
		err = b.recordedError()
	case !b.Env.Observing():
		cached := func() func() {
			if digest, known := b.fetcher.LastIndex(spec.URL, repository.Access); known {
				return func() { b.artifact = &fluxmeta.Artifact{Revision: digest, Digest: digest} }
			}
			return nil
		}
		err = b.askOrUseCache(ctx, spec.URL, object.Digest(spec.URL, repository.Access), cached, func(ctx context.Context) error {
			digest, err := b.fetcher.Index(ctx, spec.URL, repository.Access)
			if err == nil {
				b.artifact = &fluxmeta.Artifact{Revision: digest, Digest: digest}
			}
			return err
		})
	}
	if b.artifact != nil {
		repository.Index = b.artifact.Revision
	}
	if !reflect.DeepEqual(b.value, repository) {
		b.value = repository
	}
	return err
}

// chart describes a HelmChart, whose files are the packed chart and whose revision is its version.
func (b *build) chart(ctx context.Context) (treeRequest, error) {
	var own, stored sourcev1.HelmChart
	if err := b.object.Decode(&own); err != nil {
		return treeRequest{}, fault.Stall(err)
	}
	spec := own.Spec
	request := treeRequest{origin: object.Digest(spec.SourceRef.Kind, spec.SourceRef.Name, spec.Chart, spec.Version, spec.ValuesFiles, spec.Verify)}
	if err := b.DecodeStored(ctx, &stored); err != nil {
		return request, err
	}
	wanted := flux.ChartRequest{HelmChartSpec: spec, Generation: stored.Generation, Requested: flux.Requested(b.object)}
	if recorded := stored.Status.Artifact; recorded != nil {
		wanted.Known = recorded.Revision
	}
	if b.Unit.Gate.Suspended && wanted.Known != "" {
		wanted.Version, _, _ = strings.Cut(wanted.Known, "+")
	}
	chart, err := b.finder.Find(ctx, b.Inputs, wanted)
	b.Unit.Recheck, request.means = chart.Recheck, chart.Identity
	request.fetch = func(ctx context.Context, _ string) (*source.Artifact, error) {
		packed, err := chart.Fetch(ctx)
		if err != nil {
			return nil, err
		}
		b.mismatches = packed.Mismatches
		artifact, err := source.ArtifactFromArchive(packed.Archive, packed.Version)
		if err == nil {
			b.fetcher.Keep(artifact)
		}
		return artifact, err
	}
	return request, err
}
