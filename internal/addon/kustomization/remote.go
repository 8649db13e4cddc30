package kustomization

import (
	"context"
	"fmt"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/source"
)

// What one build may fetch. A remote base can name further ones.
const (
	maxRemoteResources = 100
	maxRemoteBytes     = source.MaxDownloadSize
)

// remotes holds what the addresses of one build have given.
type remotes struct {
	*build
	fetched map[string]manifest.Fetched
	// repositories keeps all bases of one revision at one commit.
	repositories map[manifest.Repository]*source.Artifact
	bytes        int64
}

func (b *build) newRemotes() *remotes {
	return &remotes{build: b, fetched: map[string]manifest.Fetched{}, repositories: map[manifest.Repository]*source.Artifact{}}
}

// fetch gets a remote resource, or adds to the problems why it is left out.
func (r *remotes) fetch(ctx context.Context, resource manifest.Remote, problems *manifest.Problems) error {
	switch _, fetched := r.fetched[resource.URL]; {
	case fetched:
	case r.options.NoRemoteResources:
		problems.Errorf(resource.Position, "%s is not fetched, because remote resources are turned off; copy it into the repository", resource)
	case r.preflight != nil && r.Env.Observing():
		problems.Warnf(resource.Position, "%s is left out, because nothing is fetched offline", resource)
	case r.Env.Observing():
		return addon.ErrNotFetched
	case len(r.fetched) >= maxRemoteResources || r.bytes > maxRemoteBytes:
		problems.Errorf(resource.Position, "%s is not fetched, because one build may have %d remote resources, of %d MiB in all", resource, maxRemoteResources, maxRemoteBytes>>20)
	default:
		ctx, cancel := context.WithTimeout(ctx, r.ks.GetTimeout())
		defer cancel()
		content, err := r.download(ctx, resource)
		if err != nil {
			return fault.WithReason(fluxmeta.BuildFailedReason, fmt.Errorf("%s: %s: %w", resource.Position, resource, err))
		}
		r.fetched[resource.URL] = content
	}
	return nil
}

func (r *remotes) download(ctx context.Context, resource manifest.Remote) (_ manifest.Fetched, err error) {
	base, mayBeBase := resource.Base()
	if resource.MayBeFile() {
		file, err := r.fetcher.Resource(ctx, resource.URL)
		if !mayBeBase || (len(file) > 0 && !manifest.IsWebPage(file)) {
			r.bytes += int64(len(file))
			return manifest.Fetched{File: file}, err
		}
	}
	if !mayBeBase {
		return manifest.Fetched{}, fault.Stallf("this is neither the URL of a file nor the address of a folder in a Git repository")
	}
	repository := r.repositories[base.Repository]
	if repository == nil {
		if repository, err = r.fetcher.RemoteBase(ctx, base.URL, base.Ref, base.Submodules); err != nil {
			return manifest.Fetched{}, err
		}
		r.repositories[base.Repository], r.bytes = repository, r.bytes+repository.Size
	}
	return manifest.Fetched{Repository: repository.FS()}, nil
}

// refetchIn returns how long content with remote resources stays current.
func (b *build) refetchIn(c *content) time.Duration {
	return time.Until(c.fetchedAt.Add(max(b.ks.Spec.Interval.Duration, time.Second)))
}
