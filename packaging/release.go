package main

import (
	"bytes"
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/keelson-dev/keelson/charts"
	"github.com/keelson-dev/keelson/internal/image"
	"github.com/keelson-dev/keelson/internal/version"
)

// noRegistry names the image of a release that has no registry. A bare name would be pulled from a public one.
const noRegistry = "localhost"

// release is what goes to a registry.
type release struct {
	// imageTag is REGISTRY/keelson:VERSION.
	imageTag name.Tag
	index    v1.ImageIndex
	digest   v1.Hash
	chart    *packedChart
	// sboms holds each platform's.
	sboms map[string]file
}

// image is the name to which the commands and the chart default.
func (r *release) image() string { return r.imageTag.String() + "@" + r.digest.String() }

// release writes every file of a release. With push it then publishes, so a build that fails publishes nothing.
func (j *job) release(ctx context.Context) (err error) {
	r := &release{sboms: map[string]file{}}
	if r.imageTag, err = j.releaseTag(); err != nil {
		return err
	}
	if r.index, err = j.buildIndex(ctx, r.imageTag); err != nil {
		return err
	}
	if r.digest, err = r.index.Digest(); err != nil {
		return err
	}
	for _, step := range []func(context.Context, *release) error{j.writeChart, j.writeImage, j.writePrograms} {
		if err := step(ctx, r); err != nil {
			return err
		}
	}
	if err := j.writeChecksums(); err != nil || !j.push {
		return err
	}
	return j.publish(ctx, r)
}

// releaseTag checks the request before anything is built, and returns the image's name.
func (j *job) releaseTag() (name.Tag, error) {
	switch {
	case j.push && j.registry == "":
		return name.Tag{}, errors.New("to push, name the registry, as in REGISTRY=registry.example.com/team")
	case strings.Contains(j.registry, "://"):
		return name.Tag{}, errors.New("REGISTRY takes no scheme; write it as in REGISTRY=registry.example.com/team")
	case !slices.ContainsFunc(j.platforms, isLinux):
		return name.Tag{}, errors.New("a release has an image, so PLATFORMS needs a Linux one; for archives alone, run make dist")
	}
	registry := cmp.Or(strings.TrimSuffix(j.registry, "/"), noRegistry)
	tag, err := name.NewTag(registry+"/keelson:"+version.Info{Version: j.version}.Tag(), name.StrictValidation)
	if err != nil {
		return tag, fmt.Errorf("REGISTRY and VERSION do not make an image's name, such as registry.example.com/team/keelson:v1.2.3: %w", err)
	}
	return tag, nil
}

func isLinux(platform string) bool { return strings.HasPrefix(platform, "linux/") }

// buildIndex builds the image for each Linux platform. A program cannot hold the digest of the image that it is in,
// so these default to the tag, and the archives' programs are linked afterwards.
func (j *job) buildIndex(ctx context.Context, tag name.Tag) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, platform := range j.platforms {
		if !isLinux(platform) {
			continue
		}
		if err := j.withProgram(ctx, platform, tag.String(), func(program string) error {
			built, err := image.Keelson(program, j.version)
			if err != nil {
				return err
			}
			parsed, err := v1.ParsePlatform(platform)
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: parsed}})
			return err
		}); err != nil {
			return nil, err
		}
	}
	return index, nil
}

func (j *job) writeChart(_ context.Context, r *release) error {
	files, err := charts.ForRelease(j.version, r.image())
	if err != nil {
		return err
	}
	if r.chart, err = packChart(files); err != nil {
		return err
	}
	return j.write(r.chart.fileName(), r.chart.archive)
}

// writeImage writes an OCI layout, which keeps the digest. Containerd looks a name with a digest up without its tag,
// so the layout gives the image both names.
func (j *job) writeImage(_ context.Context, r *release) error {
	const containerdName = "io.containerd.image.name"
	var entries []mutate.IndexAddendum
	for _, annotations := range []map[string]string{
		{containerdName: r.imageTag.String(), ocispec.AnnotationRefName: r.imageTag.TagStr()},
		{containerdName: r.imageTag.Context().Digest(r.digest.String()).String()},
	} {
		entries = append(entries, mutate.IndexAddendum{Add: r.index, Descriptor: v1.Descriptor{Annotations: annotations}})
	}
	dir, err := os.MkdirTemp("", "keelson-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, entries...)); err != nil {
		return err
	}
	files, err := readFiles(os.DirFS(dir))
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := packTar(&archive, files...); err != nil {
		return err
	}
	return j.write("keelson-image_"+j.version+".oci.tar", archive.Bytes())
}

// writePrograms writes each platform's archive and SBOM.
func (j *job) writePrograms(ctx context.Context, r *release) error {
	for _, platform := range j.platforms {
		if err := j.withProgram(ctx, platform, r.image(), func(program string) error {
			build, err := buildinfo.ReadFile(program)
			if err != nil {
				return err
			}
			document := file{name: j.fileName("keelson", platform) + ".cdx.json"}
			if document.content, err = sbom(build, j.version); err != nil {
				return err
			}
			r.sboms[platform] = document
			return errors.Join(j.writeArchive(platform, program), j.write(document.name, document.content))
		}); err != nil {
			return err
		}
	}
	return nil
}
