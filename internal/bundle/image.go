package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// imageName is a reference in full. It has a tag, a digest or both.
type imageName struct{ registry, repository, tag, digest string }

// parseImage reads a reference as a container runtime does.
func parseImage(text string) (imageName, error) {
	tagged, pinned, hasDigest := strings.Cut(text, "@")
	tag, err := name.NewTag(tagged, name.WithDefaultTag(""))
	if err != nil || (hasDigest && digest.Digest(pinned).Validate() != nil) {
		return imageName{}, fmt.Errorf("%q is not the name of an image", text)
	}
	image := imageName{tag.RegistryStr(), tag.RepositoryStr(), tag.TagStr(), pinned}
	if image.registry == name.DefaultRegistry {
		image.registry = "docker.io"
	}
	if image.tag == "" && !hasDigest {
		image.tag = name.DefaultTag
	}
	return image, nil
}

func (n imageName) String() string {
	text := n.registry + "/" + n.repository
	if n.tag != "" {
		text += ":" + n.tag
	}
	if n.digest != "" {
		text += "@" + n.digest
	}
	return text
}

func isIndex(d ocispec.Descriptor) bool { return types.MediaType(d.MediaType).IsIndex() }

func isManifest(d ocispec.Descriptor) bool {
	return isIndex(d) || types.MediaType(d.MediaType).IsImage()
}

// maxParts bounds the manifests and layers of one image.
const maxParts = 10_000

// walk lists the manifests, configs and layers of an image, each after all that it names. It leaves out
// foreign layers, which registries do not hold.
func walk(ctx context.Context, top ocispec.Descriptor, read func(context.Context, ocispec.Descriptor) ([]byte, error)) (parts []ocispec.Descriptor, err error) {
	if !isManifest(top) {
		return nil, fmt.Errorf("its manifest has the media type %q, which is neither OCI's nor Docker's schema 2", top.MediaType)
	}
	seen := map[digest.Digest]bool{}
	var visit func(ocispec.Descriptor) error
	visit = func(part ocispec.Descriptor) error {
		switch {
		case seen[part.Digest], len(part.URLs) > 0 && !types.MediaType(part.MediaType).IsDistributable():
			return nil
		case part.Digest.Validate() != nil || part.Digest.Algorithm() != digest.SHA256 || part.Size < 0:
			return fmt.Errorf("it names a blob by %.80q, which is no SHA-256 digest with a size", part.Digest)
		case len(seen) >= maxParts:
			return fmt.Errorf("it has more manifests and layers than the limit of %d", maxParts)
		}
		seen[part.Digest] = true
		if isManifest(part) {
			data, err := read(ctx, part)
			if err != nil {
				return err
			}
			children, err := childrenOf(data)
			for _, child := range children {
				if err == nil {
					err = visit(child)
				}
			}
			if err != nil {
				return err
			}
		}
		parts = append(parts, part)
		return nil
	}
	err = visit(top)
	return parts, err
}

// childrenOf lists what a manifest or an index names, a config first.
func childrenOf(data []byte) ([]ocispec.Descriptor, error) {
	var manifest struct {
		Config    *ocispec.Descriptor  `json:"config"`
		Layers    []ocispec.Descriptor `json:"layers"`
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if json.Unmarshal(data, &manifest) != nil || (manifest.Config == nil && len(manifest.Manifests) == 0) {
		return nil, errors.New("its manifest is malformed")
	}
	if manifest.Config == nil {
		return manifest.Manifests, nil
	}
	return slices.Insert(manifest.Layers, 0, *manifest.Config), nil
}

// Size spells a number of bytes for a person.
func Size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
}
