package flux

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// ChartRequest is a HelmChart, or the template of one in a HelmRelease.
type ChartRequest struct {
	sourcev1.HelmChartSpec
	// Generation is the HelmChart's. Flux puts it in the version of a chart with values files.
	Generation int64
	// Known is the version that was last used, which serves while a range cannot be resolved.
	Known string
	// Requested has a range resolved again whenever it changes.
	Requested string
}

// Chart is a chart that has been chosen and not yet fetched.
type Chart struct {
	// Version is the one that the release gets.
	Version string
	// Identity changes when a release must look at the chart again.
	Identity string
	// Recheck, if set, is when a range is to be resolved again.
	Recheck time.Duration
	Fetch   func(ctx context.Context) (*source.Chart, error)
}

// ChartFinder finds the chart of one add-on, and remembers what its range last resolved to.
type ChartFinder struct {
	Fetcher  *source.Fetcher
	Lockdown Lockdown
	poll     Poll
	version  string
}

// Find chooses a chart from a source in the namespace of in.
func (f *ChartFinder) Find(ctx context.Context, in Inputs, request ChartRequest) (Chart, error) {
	from := object.Ref{Group: sourcev1.GroupVersion.Group, Kind: request.SourceRef.Kind, Namespace: in.Namespace, Name: request.SourceRef.Name}
	if from.Kind == sourcev1.HelmRepositoryKind {
		return f.inRepository(ctx, in, from, request)
	}
	if request.Verify != nil {
		return Chart{}, fault.WithReason(sourcev1.VerificationError, fault.Stallf("a chart in %s has no signature to verify; verify the source instead", from))
	}
	artifact, err := Artifact(ctx, in.Env, from)
	if err != nil {
		return Chart{}, err
	}
	info, err := artifact.ChartAt(request.Chart)
	if err != nil {
		return Chart{}, addon.SourceError(fmt.Errorf("%s: %w", from, err))
	}
	ref := source.TreeChartRef{Path: request.Chart, Values: request.valuesFiles()}
	if ref.Repositories, err = f.dependencyAccess(ctx, in, info); err != nil {
		return Chart{}, err
	}
	revision := ""
	if request.ReconcileStrategy == sourcev1.ReconcileStrategyRevision {
		revision = ShortRevision(artifact.Revision)
	}
	version, offline := source.WithBuild(info.Version, request.build(revision)), in.Env.Observing()
	identity := object.Digest(from, request.Chart, info.Name, info.Version, revision, request.ValuesFiles)
	if strings.HasPrefix(artifact.Revision, source.LocalRevision) {
		identity = object.Digest(identity, artifact.Revision) // Nobody raises the version to try an edit.
	}
	return Chart{
		Version: version, Identity: identity,
		Fetch: func(ctx context.Context) (*source.Chart, error) {
			if offline && slices.ContainsFunc(info.Repositories, isRemote) {
				return nil, addon.ErrNotFetched
			}
			chart, err := f.Fetcher.TreeChart(ctx, artifact, ref)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", from, err)
			}
			return chart.WithVersion(version)
		},
	}, nil
}

// ShortRevision returns the first 12 digits of a revision's commit or digest.
func ShortRevision(revision string) string {
	digits := revision[strings.LastIndexAny(revision, ":/")+1:]
	return digits[:min(len(digits), 12)]
}

func (r ChartRequest) valuesFiles() source.ValuesFiles {
	return source.ValuesFiles{Paths: r.ValuesFiles, IgnoreMissing: r.IgnoreMissingValuesFiles}
}

// build is the metadata that Flux adds to the chart's version.
func (r ChartRequest) build(revision string) string {
	if len(r.ValuesFiles) == 0 {
		return revision
	}
	return strings.TrimPrefix(revision+"."+strconv.FormatInt(max(r.Generation, 1), 10), ".")
}

func isRemote(repository string) bool {
	return repository != "" && !strings.HasPrefix(repository, "file://")
}

// dependencyAccess gives a chart's dependencies the credentials of the HelmRepositories beside its source.
func (f *ChartFinder) dependencyAccess(ctx context.Context, in Inputs, info source.ChartInfo) (map[string]source.Access, error) {
	if !slices.ContainsFunc(info.Repositories, isRemote) {
		return nil, nil
	}
	candidates, err := in.Env.List(ctx, cluster.Query{Kind: fluxapi.HelmRepository.GroupKind(), Namespace: in.Namespace})
	slices.SortFunc(candidates, func(a, b *object.Object) int { return cmp.Compare(b.Name, a.Name) })
	access := map[string]source.Access{}
	for _, candidate := range candidates {
		var repository sourcev1.HelmRepository
		if err := candidate.Decode(&repository); err != nil {
			continue // It reports that itself.
		}
		address := strings.TrimRight(repository.Spec.URL, "/")
		if slices.Contains(info.Repositories, address) || slices.Contains(info.Repositories, address+"/") {
			if access[address], err = in.RepositoryAccess(ctx, f.Lockdown, repository.Spec); err != nil {
				return nil, err
			}
		}
	}
	return access, err
}

func (f *ChartFinder) inRepository(ctx context.Context, in Inputs, from object.Ref, request ChartRequest) (Chart, error) {
	repository, err := artifactOf[*Repository](ctx, in.Env, from)
	if err != nil {
		return Chart{}, err
	}
	ref := source.ChartRef{Repo: repository.URL, Chart: request.Chart, Version: request.Version, Access: repository.Access}
	if strings.Contains(request.Chart, "://") {
		return Chart{}, fault.Stallf("the chart must be a name in %s, and not a URL", from)
	}
	if verify := request.Verify; verify != nil {
		wanted := sourcev1.OCIRepositoryVerification{Provider: verify.Provider, SecretRef: verify.SecretRef, MatchOIDCIdentity: verify.MatchOIDCIdentity}
		if ref.Verify, err = in.Cosign(ctx, wanted); err != nil {
			return Chart{}, err
		}
	}
	if err := ref.Validate(); err != nil {
		return Chart{}, fault.Stall(err)
	}
	var recheck time.Duration
	offline := in.Env.Observing()
	if !ref.Exact() {
		if ref.Version, err = f.resolve(ctx, ref, repository, request, offline); err != nil {
			return Chart{}, err
		}
		recheck = f.poll.Recheck()
	}
	build := request.build("")
	return Chart{
		Version: source.WithBuild(ref.Version, build), Recheck: recheck,
		Identity: object.Digest(ref.Repo, ref.Chart, ref.Version, ref.Verify, request.ValuesFiles),
		Fetch: func(ctx context.Context) (*source.Chart, error) {
			chart, err := f.fetch(ctx, ref, offline)
			if err == nil {
				chart, err = chart.WithValuesFiles(request.valuesFiles())
			}
			if err != nil {
				return nil, err
			}
			return chart.WithVersion(source.WithBuild(chart.Version, build))
		},
	}, nil
}

func (f *ChartFinder) fetch(ctx context.Context, ref source.ChartRef, offline bool) (*source.Chart, error) {
	if !offline {
		return f.Fetcher.Chart(ctx, ref)
	}
	if chart, cached := f.Fetcher.CachedChart(ref); cached {
		return chart, nil
	}
	return nil, addon.ErrNotFetched
}

// resolve returns the newest version in a range. While the server cannot say, it is the last one used.
func (f *ChartFinder) resolve(ctx context.Context, ref source.ChartRef, repository *Repository, request ChartRequest, offline bool) (string, error) {
	known := cmp.Or(f.version, request.Known)
	if f.version == "" && len(request.ValuesFiles) > 0 {
		known, _, _ = strings.Cut(known, "+")
	}
	usable := ref.Allows(known)
	if usable && (offline || repository.Suspended) {
		f.poll = Poll{}
		return known, nil
	} else if offline {
		chart, err := f.fetch(ctx, ref, true)
		if err != nil {
			return "", err
		}
		return chart.Version, nil
	}
	err := f.poll.Do(ctx, object.Digest(ref, repository.Index, request.Requested), request.Interval.Duration, func() error {
		chart, err := f.Fetcher.Chart(ctx, ref)
		unreachable := (err == nil && chart.Stale != nil) || (err != nil && !fault.IsStall(addon.SourceError(err)))
		switch {
		case usable && unreachable && ctx.Err() == nil:
			f.version, err = known, nil
		case err == nil:
			f.version = chart.Version
		}
		return addon.SourceError(err)
	})
	return f.version, err
}
