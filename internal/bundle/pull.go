package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/keelson-dev/keelson/internal/source"
)

// Platforms are those to keep of each image. With none, all are kept.
type Platforms []ggcr.Platform

// ParsePlatforms reads names such as linux/amd64 and linux/arm/v7.
func ParsePlatforms(names []string) (platforms Platforms, err error) {
	for _, name := range names {
		platform, err := ggcr.ParsePlatform(name)
		if err != nil || platform.OS == "" || platform.Architecture == "" {
			return nil, fmt.Errorf("%q is not a platform; write OS/ARCHITECTURE, such as linux/amd64", name)
		}
		platforms = append(platforms, *platform)
	}
	return platforms, nil
}

// narrow returns the manifests for the platforms, each of which must have one.
func (p Platforms) narrow(manifests []ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	serves := func(d ocispec.Descriptor, wanted ggcr.Platform) bool {
		if d.Platform == nil {
			return false
		}
		has := ggcr.Platform{OS: d.Platform.OS, Architecture: d.Platform.Architecture, Variant: d.Platform.Variant, OSVersion: d.Platform.OSVersion}
		if has.Architecture == "arm64" {
			has.Variant = cmp.Or(has.Variant, "v8")
		}
		return has.Satisfies(wanted)
	}
	for _, wanted := range p {
		if !slices.ContainsFunc(manifests, func(d ocispec.Descriptor) bool { return serves(d, wanted) }) {
			return nil, fmt.Errorf("it is not built for %s", wanted)
		}
	}
	return slices.DeleteFunc(slices.Clone(manifests), func(d ocispec.Descriptor) bool {
		return !slices.ContainsFunc(p, func(wanted ggcr.Platform) bool { return serves(d, wanted) })
	}), nil
}

// Pull says which images to add to a draft, and how.
type Pull struct {
	Images    []string
	Platforms Platforms
	Fetcher   *source.Fetcher
	// Progress is given lines for a person, from several goroutines.
	Progress func(string)
}

// AddImages pins images by their digests, and reports all that it cannot find. Write downloads their layers.
func (d *Draft) AddImages(ctx context.Context, pull Pull) error {
	var errs []error
	names := map[string]imageName{}
	for _, text := range pull.Images {
		name, err := parseImage(text)
		if err == nil {
			names[name.String()] = name
		}
		errs = append(errs, err)
	}
	d.blobs = map[digest.Digest]entry{}
	registries, meter := map[string]*source.ImageRegistry{}, newMeter("downloaded", pull.Progress)
	for _, text := range slices.Sorted(maps.Keys(names)) {
		p := &puller{Pull: pull, name: names[text], draft: d, meter: meter, small: map[digest.Digest][]byte{}}
		var err error
		if p.registry = registries[p.name.registry]; p.registry == nil {
			p.registry, err = pull.Fetcher.ImageRegistry(ctx, p.name.registry, source.Access{})
			registries[p.name.registry] = p.registry
		}
		if err == nil {
			err = p.add(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			errs = append(errs, fmt.Errorf("image %s: %w", text, err))
		}
	}
	return errors.Join(errs...)
}

// puller adds one image.
type puller struct {
	Pull
	name     imageName
	registry *source.ImageRegistry
	draft    *Draft
	meter    *meter
	// small holds the manifests and configs that have been read.
	small map[digest.Digest][]byte
}

func (p *puller) add(ctx context.Context) error {
	var top ocispec.Descriptor
	err := p.registry.Download(ctx, p.name.repository, func(ctx context.Context, repository *remote.Repository) (err error) {
		top, err = repository.Resolve(ctx, cmp.Or(p.name.digest, p.name.tag))
		return err
	})
	if err == nil && len(p.Platforms) > 0 && isManifest(top) {
		top, err = p.narrow(ctx, top)
	}
	if err != nil {
		return err
	}
	parts, err := walk(ctx, top, p.read)
	if err != nil {
		return err
	}
	var size int64
	for _, part := range parts {
		size += part.Size
		if _, known := p.draft.blobs[part.Digest]; known {
			continue
		}
		if data, isRead := p.small[part.Digest]; isRead {
			p.draft.blobs[part.Digest] = inMemory(data)
			continue
		}
		p.meter.expect(part.Size)
		p.draft.blobs[part.Digest] = entry{part.Size, func(ctx context.Context, from func() io.Writer) error { return p.download(ctx, part, from) }}
	}
	p.draft.Images = append(p.draft.Images, Image{p.name.String(), ocispec.Descriptor{MediaType: top.MediaType, Digest: top.Digest, Size: top.Size}})
	p.Progress(fmt.Sprintf("image %s is %s, %s", p.name, top.Digest, Size(size)))
	return nil
}

// narrow returns the manifest for one platform, or an index of those for several.
func (p *puller) narrow(ctx context.Context, top ocispec.Descriptor) (ocispec.Descriptor, error) {
	data, err := p.read(ctx, top)
	if err != nil {
		return top, err
	}
	children, err := childrenOf(data)
	if err != nil {
		return top, err
	}
	if !isIndex(top) {
		return top, p.checkPlatform(ctx, children[0])
	}
	kept, err := p.Platforms.narrow(children)
	switch {
	case err != nil || len(kept) == len(children):
		return top, err
	case p.name.digest != "":
		p.Progress(fmt.Sprintf("note: image %s keeps all its platforms, since its digest covers them", p.name))
		return top, nil
	case len(kept) == 1:
		return kept[0], nil
	}
	data, err = json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: top.MediaType, Manifests: kept})
	top = describe(top.MediaType, data)
	p.small[top.Digest] = data
	return top, err
}

// checkPlatform refuses an image with one platform that is none of those wanted.
func (p *puller) checkPlatform(ctx context.Context, config ocispec.Descriptor) error {
	data, err := p.read(ctx, config)
	if err != nil {
		return err
	}
	var platform ocispec.Platform
	if json.Unmarshal(data, &platform) != nil || platform.Architecture == "" {
		return nil //nolint:nilerr // It is an artifact, which any platform can use.
	}
	var names []string
	for _, wanted := range p.Platforms {
		if _, err := (Platforms{wanted}).narrow([]ocispec.Descriptor{{Platform: &platform}}); err == nil {
			return nil
		}
		names = append(names, wanted.String())
	}
	return fmt.Errorf("it is built for %s/%s, not for %s", platform.OS, platform.Architecture, strings.Join(names, " or "))
}

func (p *puller) read(ctx context.Context, part ocispec.Descriptor) ([]byte, error) {
	if data, isRead := p.small[part.Digest]; isRead {
		return data, nil
	}
	if part.Size > maxJSON {
		return nil, fmt.Errorf("a manifest or config is larger than the limit of %d MiB", maxJSON>>20)
	}
	var data []byte
	err := p.registry.Download(ctx, p.name.repository, func(ctx context.Context, repository *remote.Repository) (err error) {
		data, err = content.FetchAll(ctx, repository, part)
		return err
	})
	if err == nil {
		p.small[part.Digest] = data
	}
	return data, err
}

// download streams a blob, and checks it against its digest.
func (p *puller) download(ctx context.Context, blob ocispec.Descriptor, from func() io.Writer) error {
	err := p.registry.Download(ctx, p.name.repository, func(ctx context.Context, repository *remote.Repository) error {
		body, err := repository.Fetch(ctx, blob)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		checked := content.NewVerifyReader(body, blob)
		return p.meter.count(checked, func(counted io.Reader) error {
			if _, err := io.Copy(from(), counted); err != nil {
				return err
			}
			return checked.Verify()
		})
	})
	if err != nil {
		return fmt.Errorf("image %s: blob %s: %w", p.name, blob.Digest, err)
	}
	return nil
}
