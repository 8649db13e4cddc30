// Package flux holds what the front ends of Flux's APIs share: the kinds and artifacts of sources, the
// references to them, conditions, and the reading of beta versions.
package flux

import (
	"context"
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// The names of the APIs, by which the command line selects them.
const (
	SourceAPI      = "source"
	HelmReleaseAPI = "helmrelease"
)

// LabelImplied marks an object that no file defines, and that `keelson apply` has made for a local folder.
const LabelImplied = "keelson.dev/implied"

// Tree is the artifact of a source of files, at one revision.
type Tree struct {
	fetcher   *source.Fetcher
	published meta.Artifact

	mu       sync.Mutex
	artifact *source.Artifact
}

// FetchedTree is the artifact of files that this process has.
func FetchedTree(artifact *source.Artifact) *Tree { return &Tree{artifact: artifact} }

// PublishedTree is the artifact that a source's status names. Its files are read when first asked for.
func PublishedTree(fetcher *source.Fetcher, published meta.Artifact) *Tree {
	return &Tree{fetcher: fetcher, published: published}
}

func (t *Tree) open(ctx context.Context, cachedOnly bool) (*source.Artifact, error) {
	t.mu.Lock()
	artifact := t.artifact
	t.mu.Unlock()
	if artifact != nil {
		return artifact, nil
	}
	artifact, cached := t.fetcher.CachedArtifact(t.published.Digest)
	if !cached {
		if cachedOnly || t.published.URL == "" {
			return nil, addon.ErrNotFetched
		}
		var err error
		if artifact, err = t.fetcher.Published(ctx, t.published.URL, t.published.Digest); err != nil {
			return nil, err
		}
	}
	artifact.Revision, artifact.Metadata = t.published.Revision, t.published.Metadata
	t.mu.Lock()
	defer t.mu.Unlock()
	t.artifact = artifact
	return artifact, nil
}

// Artifact returns the files of a source. It goes on giving the last good ones while the source is
// unreachable. With none, the error is a wait that names the source and its error, or is
// addon.ErrNotFetched if env is only observing and they are not in the cache.
func Artifact(ctx context.Context, env addon.Env, from object.Ref) (*source.Artifact, error) {
	if kind, _ := SourceKindOf(from.GroupKind()); !kind.Files {
		return nil, fault.Stallf("Keelson cannot read files from %s; use a %s", from, ServedSourceKinds().Where(SourceKind.TakesFolder))
	}
	tree, err := artifactOf[*Tree](ctx, env, from)
	if err != nil {
		return nil, err
	}
	artifact, err := tree.open(ctx, env.Observing())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return artifact, nil
}

// Repository is the artifact of a HelmRepository: where its charts are, and how to reach them.
type Repository struct {
	URL    string
	Access source.Access
	// Index is the digest of the last index that was read, if any.
	Index string
	// Suspended keeps version ranges where they are.
	Suspended bool
}

// ReasonSourceNotReady marks a wait for a source.
const ReasonSourceNotReady = "SourceNotReady"

func artifactOf[T any](ctx context.Context, env addon.Env, from object.Ref) (T, error) {
	artifact, err := env.Artifact(ctx, from)
	typed, ok := artifact.(T)
	if err == nil && !ok {
		err = fault.Waitf("waits for %s, which has no artifact", from)
	}
	return typed, fault.WithReason(ReasonSourceNotReady, err)
}
