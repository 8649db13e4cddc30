package bundle

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/keelson-dev/keelson/internal/settings"
	"github.com/keelson-dev/keelson/internal/source"
)

// Push says where to copy a bundle's images.
type Push struct {
	To      Registry
	Access  source.Access
	Fetcher *source.Fetcher
	// Progress is given lines for a person, from several goroutines.
	Progress func(string)
}

// Pushed is what a registry has of a bundle.
type Pushed struct {
	Images []PushedImage `json:"images"`
	// Mirrored is set if the folder's own ClusterSettings send every pull to these names.
	Mirrored bool `json:"mirrored"`
}

// PushedImage is one image in the registry.
type PushedImage struct {
	Image    string `json:"image"`
	PulledAs string `json:"pulledAs"`
	Digest   string `json:"digest"`
	// Uploaded is the size in bytes of what the registry did not have.
	Uploaded int64 `json:"uploaded"`
}

// Push copies the images byte for byte, and skips each blob that the registry has. So it resumes after an interruption.
func (b *Bundle) Push(ctx context.Context, push Push) (Pushed, error) {
	result := Pushed{Images: []PushedImage{}, Mirrored: true}
	registry, err := push.Fetcher.ImageRegistry(ctx, push.To.host(), push.Access)
	if err != nil {
		return result, err
	}
	p := &pusher{bundle: b, registry: registry, meter: newMeter("copied", push.Progress), holders: map[digest.Digest]string{}}
	targets, err := p.plan(ctx, push.To)
	if err != nil {
		return result, err
	}
	for i, image := range b.Images {
		target := targets[i]
		uploaded, err := p.push(ctx, target)
		if err != nil {
			return result, fmt.Errorf("push %s: %w; run the command again to resume", target.name, err)
		}
		result.Images = append(result.Images, PushedImage{image.Name, target.name.String(), image.Manifest.Digest.String(), uploaded})
		result.Mirrored = result.Mirrored && settings.Mirrors(b.Mirrors).ByPath(image.Name) == target.name.String()
		state := "uploaded " + Size(uploaded)
		if uploaded == 0 {
			state = "already there"
		}
		push.Progress(fmt.Sprintf("[%d/%d] %s: %s", i+1, len(targets), target.name, state))
	}
	return result, nil
}

type pusher struct {
	bundle   *Bundle
	registry *source.ImageRegistry
	meter    *meter
	// holders names a repository that has each blob, from which another can mount it.
	holders map[digest.Digest]string
}

// A target is an image under its name in the registry.
type target struct {
	name imageName
	// tag is empty if the image has none, or if it is pulled by its digest and another has the tag.
	tag string
	// parts end with the image's own manifest.
	parts []ocispec.Descriptor
}

// Provides returns a test for whether Push would give a registry the image that a pod names.
func (c *Config) Provides(registry Registry) func(image string) bool {
	mirrors, pushed := registry.Mirrors(c.Mirrors), map[string]bool{}
	for _, image := range c.Images {
		pushed[mirrors.ByPath(image.Name)] = true
	}
	return func(image string) bool {
		name, err := parseImage(image)
		return err == nil && pushed[name.String()]
	}
}

// plan names the images in the registry, and refuses mirrors that give two of them one name.
func (p *pusher) plan(ctx context.Context, to Registry) (targets []target, err error) {
	mirrors, taken := to.Mirrors(p.bundle.Mirrors), map[imageName]Image{}
	for _, image := range p.bundle.Images {
		var t target
		if t.name, err = parseImage(mirrors.ByPath(image.Name)); err != nil {
			return nil, err
		}
		if other, found := taken[t.name]; found && other.Manifest.Digest != image.Manifest.Digest {
			return nil, fmt.Errorf("the mirrors give %s and %s the same name, %s; change the folder's ClusterSettings", other.Name, image.Name, t.name)
		}
		if t.parts, err = walk(ctx, image.Manifest, p.bundle.readManifest); err != nil {
			return nil, err
		}
		for _, part := range t.parts {
			p.meter.expect(part.Size)
		}
		taken[t.name], targets = image, append(targets, t)
	}
	for i, t := range targets {
		tagged := t.name
		tagged.digest = ""
		if _, found := taken[tagged]; !found || t.name.digest == "" {
			targets[i].tag, taken[tagged] = t.name.tag, Image{}
		}
	}
	return targets, nil
}

// push sends the blobs, then the manifests, and the tag last, so that no name leads to part of an image.
func (p *pusher) push(ctx context.Context, t target) (int64, error) {
	var uploaded atomic.Int64
	send := func(ctx context.Context, part ocispec.Descriptor) error {
		return p.registry.Upload(ctx, t.name.repository, func(ctx context.Context, repository *remote.Repository) error {
			sent, err := p.send(ctx, repository, part)
			if sent {
				uploaded.Add(part.Size)
			} else if err == nil {
				p.meter.add(part.Size)
			}
			return err
		})
	}
	group, blobsCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlobs)
	for _, blob := range slices.DeleteFunc(slices.Clone(t.parts), isManifest) {
		group.Go(func() error { return send(blobsCtx, blob) })
	}
	err := group.Wait()
	for _, part := range t.parts {
		if p.holders[part.Digest] = t.name.repository; err == nil && isManifest(part) {
			err = send(ctx, part)
		}
	}
	if err == nil && t.tag != "" {
		err = p.registry.Upload(ctx, t.name.repository, func(ctx context.Context, repository *remote.Repository) error {
			top := t.parts[len(t.parts)-1]
			if tagged, err := repository.Resolve(ctx, t.tag); err == nil && tagged.Digest == top.Digest {
				return nil // A registry with immutable tags would refuse even the same again.
			}
			return repository.PushReference(ctx, top, p.bundle.open(blobPath(top.Digest)), t.tag)
		})
	}
	return uploaded.Load(), err
}

// send reports whether the part had to be uploaded.
func (p *pusher) send(ctx context.Context, repository *remote.Repository, part ocispec.Descriptor) (sent bool, err error) {
	if exists, err := repository.Exists(ctx, part); exists || err != nil {
		return false, err
	}
	err = p.meter.count(p.bundle.open(blobPath(part.Digest)), func(data io.Reader) error {
		holder := p.holders[part.Digest]
		if holder == "" || isManifest(part) {
			sent = true
			return repository.Push(ctx, part, data)
		}
		return repository.Mount(ctx, part, holder, func() (io.ReadCloser, error) {
			sent = true
			return io.NopCloser(data), nil
		})
	})
	return sent && err == nil, err
}
