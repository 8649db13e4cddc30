package fluxsource

import (
	"context"
	"fmt"
	"maps"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// metadataOrigin, in an artifact's metadata, lets a later process tell whether the cached files
// are still those of the spec.
const metadataOrigin = "keelson.dev/origin"

// treeRequest is what a source of files asks for.
type treeRequest struct {
	// origin covers what decides the files and their trust. They outlast a failure only while it stays the same.
	origin string
	// means covers the rest, such as credentials. A change in it is a reason to ask again.
	means string
	// fetch gets the newest revision, or the given one.
	fetch func(ctx context.Context, revision string) (*source.Artifact, error)
	// cached, if set, returns the files of an exact version without asking the server at address.
	cached  func() (*source.Artifact, bool)
	address string
}

// treeBuilder returns the builder of a source of files. Even with an error, describe returns the origin.
func treeBuilder(describe func(*build, context.Context) (treeRequest, error)) builder {
	return func(b *build, ctx context.Context) error {
		if name := b.object.Annotations[keelsonv1.AnnotationContent]; name != "" {
			return b.useLocal(ctx, name)
		}
		if b.observed() {
			b.usePublished()
			return b.recordedError()
		}
		request, err := describe(b, ctx)
		b.keepLastGood(request.origin)
		revision := ""
		switch {
		case err != nil:
			return err
		case b.Env.Observing():
			return errNotFetched
		case b.Unit.Gate.Suspended && b.value != nil:
			return nil
		case b.Unit.Gate.Suspended && b.Status.Artifact == nil:
			return b.errSuspended()
		case b.Unit.Gate.Suspended:
			revision = b.Status.Artifact.Revision
		}
		cached := func() func() {
			if request.cached == nil || revision != "" {
				return nil
			}
			if artifact, found := request.cached(); found {
				return func() { b.setTree(artifact) }
			}
			return nil
		}
		err = b.askOrUseCache(ctx, request.address, object.Digest(request.origin, request.means, revision), cached, func(ctx context.Context) error {
			artifact, err := request.fetch(ctx, revision)
			if err != nil {
				return err
			}
			if revision != "" {
				artifact.Revision = revision
			}
			b.setTree(artifact)
			return nil
		})
		for _, mismatch := range b.mismatches {
			b.Unit.Warnings = append(b.Unit.Warnings, addon.Warning{Message: mismatch})
		}
		return err
	}
}

// keepLastGood drops files of another origin, and brings back those that an earlier process cached.
func (b *build) keepLastGood(origin string) {
	if b.origin == origin {
		return
	}
	b.origin, b.value, b.artifact, b.mismatches, b.poll = origin, nil, nil, nil, flux.Poll{}
	if recorded := b.Status.Artifact; recorded != nil && recorded.Metadata[metadataOrigin] == origin {
		if artifact, cached := b.fetcher.CachedArtifact(recorded.Digest); cached {
			artifact.Revision, artifact.Metadata = recorded.Revision, recorded.Metadata
			b.setTree(artifact)
		}
	}
}

// setTree replaces the artifact only with a new revision, since each replacement has its users built again.
func (b *build) setTree(artifact *source.Artifact) {
	described := &fluxmeta.Artifact{Revision: artifact.Revision, Digest: artifact.Digest, Size: &artifact.Size, Metadata: map[string]string{}}
	maps.Copy(described.Metadata, artifact.Metadata)
	described.Metadata[metadataOrigin] = b.origin
	if !sameArtifact(b.artifact, described) {
		b.value, b.artifact = flux.FetchedTree(artifact), described
	}
}

func sameArtifact(a, b *fluxmeta.Artifact) bool {
	return a != nil && b != nil && a.Revision == b.Revision && a.Digest == b.Digest
}

func (b *build) usePublished() {
	b.origin = ""
	if published := b.published(); published == nil {
		b.value, b.artifact = nil, nil
	} else if !sameArtifact(b.artifact, published) || b.artifact.URL != published.URL {
		b.value, b.artifact = flux.PublishedTree(b.fetcher, *published), published
	}
}

func (b *build) wayBack() string {
	if b.object.Labels[flux.LabelImplied] != "" {
		return "to fetch from a repository, define the source and run keelson apply"
	}
	return "to fetch again, run keelson apply without --source"
}

// useLocal takes the files from the folder that `keelson apply` stored.
func (b *build) useLocal(ctx context.Context, name string) error {
	if b.Spec.Verify != nil {
		b.keepLastGood("")
		err := fault.Stallf("requires a signature, which a local folder does not have; omit --source, or remove verify")
		return fault.AtField(fault.WithReason(sourcev1.VerificationError, err), "spec", "verify")
	}
	b.Unit.Summary = "uses a local folder instead of its URL"
	if _, checking := b.Env.(addon.PreflightEnv); !checking { // The checks before an apply know why it stands in, and say so.
		b.Unit.Warnings = append(b.Unit.Warnings, addon.Warning{Message: "it uses a local folder, and does not fetch from a server; " + b.wayBack()})
	}
	b.keepLastGood(object.Digest(name))
	if b.value != nil {
		return nil
	}
	data, err := b.Env.Content(ctx, name)
	if err != nil {
		return err
	}
	artifact, err := source.ArtifactFromFolder(data)
	if err != nil {
		return fmt.Errorf("the stored folder: %w", err)
	}
	b.setTree(artifact)
	return nil
}
