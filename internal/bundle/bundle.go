// Package bundle writes and reads the file that takes a folder across an air gap: an OCI image layout in a
// tar, with the folder, the answers of every server that its add-ons ask, and optionally their images.
package bundle

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// Tag names the bundle's own manifest in the layout. Each image is there under its full name.
	Tag = "keelson"

	configFormat = 1

	artifactType     = "application/vnd.keelson.bundle"
	configMediaType  = artifactType + ".config+json"
	folderMediaType  = artifactType + ".folder.tar+gzip"
	contentMediaType = artifactType + ".content"

	// maxJSON bounds the index, the config and each manifest.
	maxJSON = 32 << 20
)

// Config describes a bundle. It holds no time, and no path of the machine that made it.
type Config struct {
	Format int `json:"format"`
	// Name is the AddonSet's, and Namespace the default one. Each is explicit if a flag chose it.
	Name              string `json:"name"`
	Namespace         string `json:"namespace"`
	ExplicitName      bool   `json:"explicitName,omitempty"`
	ExplicitNamespace bool   `json:"explicitNamespace,omitempty"`
	// Variables names those that the command was given. Their values may be secret, and are not kept.
	Variables []string `json:"variables,omitempty"`

	Folder Folder       `json:"folder"`
	Charts []LocalChart `json:"charts,omitempty"`
	Addons []Addon      `json:"addons,omitempty"`

	// Mirrors are those of the folder's own ClusterSettings.
	Mirrors []keelsonv1.Mirror `json:"mirrors,omitempty"`
	Images  []Image            `json:"images,omitempty"`
}

// LocalChart is the packed chart of an object that names one by its path.
type LocalChart struct {
	// Object is named as in its file, without a default namespace.
	Object object.Ref `json:"object"`
	Digest string     `json:"digest"`
}

// Image is one image of a bundle.
type Image struct {
	// Name is in full, such as docker.io/library/nginx:1.27.
	Name     string             `json:"name"`
	Manifest ocispec.Descriptor `json:"manifest"`
}

// contentDigests lists the charts, source files and remote resources, in order.
func (c *Config) contentDigests() []string {
	digests := digestsOf(c.Addons)
	for _, chart := range c.Charts {
		digests = append(digests, chart.Digest)
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

func describe(mediaType string, data []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}

// layoutFile is the content of oci-layout.
const layoutFile = `{"imageLayoutVersion":"` + ocispec.ImageLayoutVersion + `"}`

// indexFile returns the content of index.json, which has no digest of its own. It follows from what has
// one, so a reader can tell that it is damaged.
func indexFile(own ocispec.Descriptor, images []Image) ([]byte, error) {
	named := func(d ocispec.Descriptor, name string) ocispec.Descriptor {
		return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size, Annotations: map[string]string{ocispec.AnnotationRefName: name}}
	}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	index.Manifests = append(index.Manifests, named(own, Tag))
	for _, image := range images {
		index.Manifests = append(index.Manifests, named(image.Manifest, image.Name))
	}
	return json.Marshal(index)
}

func blobPath(d digest.Digest) string {
	return ocispec.ImageBlobsDir + "/" + d.Algorithm().String() + "/" + d.Encoded()
}
