package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/keelson-dev/keelson/internal/version"
)

// publish pushes the image, its SBOMs and then the chart, so that no chart names an image that is missing. It uses
// the credentials of docker login. After a failure it can be run again.
func (j *job) publish(ctx context.Context, r *release) error {
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
	chart, err := r.chart.artifact()
	if err != nil {
		return err
	}
	chartDigest, err := chart.Digest()
	if err != nil {
		return err
	}
	repository := r.imageTag.Context()
	chartTag := repository.Repo(path.Dir(repository.RepositoryStr()), "charts", r.chart.Name).Tag(version.Info{Version: r.chart.Version}.Tag())
	if err := errors.Join(refuseToReplace(r.imageTag, r.digest, options), refuseToReplace(chartTag, chartDigest, options)); err != nil {
		return err
	}
	if err := remote.WriteIndex(r.imageTag, r.index, options...); err != nil {
		return fmt.Errorf("push the image: %w", err)
	}
	if err := r.attachSBOMs(options); err != nil {
		return fmt.Errorf("push the SBOMs: %w", err)
	}
	if err := chart.push(chartTag, options); err != nil {
		return fmt.Errorf("push the chart: %w", err)
	}
	_, err = fmt.Fprintf(j.report, "%s\noci://%s@%s\n", r.image(), chartTag, chartDigest)
	return err
}

// refuseToReplace fails if a tag has other content. A registry may then delete the image that earlier downloads name.
func refuseToReplace(tag name.Tag, digest v1.Hash, options []remote.Option) error {
	published, err := remote.Head(tag, options...)
	// Some registries deny access to a repository that does not exist yet. If access is really denied, the push says so.
	absent := []int{http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden}
	var answer *transport.Error
	switch {
	case errors.As(err, &answer) && slices.Contains(absent, answer.StatusCode):
		return nil
	case err != nil:
		return fmt.Errorf("look up %s: %w", tag, err)
	case published.Digest != digest:
		return fmt.Errorf("%s is already published with other content; release a new version, or delete that tag", tag)
	}
	return nil
}

// attachSBOMs makes each platform's SBOM a referrer of its image. That image's program has the same modules as the
// archive's.
func (r *release) attachSBOMs(options []remote.Option) error {
	index, err := r.index.IndexManifest()
	if err != nil {
		return err
	}
	for _, built := range index.Manifests {
		document := r.sboms[built.Platform.String()]
		attachment := artifact{
			config: static.NewLayer([]byte("{}"), ocispec.MediaTypeEmptyJSON), content: static.NewLayer(document.content, sbomType),
			fileName: document.name, artifactType: sbomType,
			subject: &v1.Descriptor{MediaType: built.MediaType, Digest: built.Digest, Size: built.Size},
		}
		digest, err := attachment.Digest()
		if err != nil {
			return err
		}
		if err := attachment.push(r.imageTag.Context().Digest(digest.String()), options); err != nil {
			return err
		}
	}
	return nil
}
