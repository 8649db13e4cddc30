package main

import (
	"bytes"
	"encoding/json"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// artifact is an OCI artifact of one file.
type artifact struct {
	config, content v1.Layer
	fileName        string
	// artifactType is empty where the config's media type says what this is.
	artifactType string
	// subject, if set, is the image that this describes.
	subject *v1.Descriptor
}

// RawManifest implements remote.Taggable.
func (a artifact) RawManifest() ([]byte, error) {
	config, err := partial.Descriptor(a.config)
	if err != nil {
		return nil, err
	}
	content, err := partial.Descriptor(a.content)
	if err != nil {
		return nil, err
	}
	content.Annotations = map[string]string{ocispec.AnnotationTitle: a.fileName}
	return json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, ArtifactType: a.artifactType,
		Config: *config, Layers: []v1.Descriptor{*content}, Subject: a.subject,
	})
}

// MediaType is that of the manifest.
func (artifact) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// Digest is that of the manifest.
func (a artifact) Digest() (v1.Hash, error) {
	manifest, err := a.RawManifest()
	if err != nil {
		return v1.Hash{}, err
	}
	digest, _, err := v1.SHA256(bytes.NewReader(manifest))
	return digest, err
}

func (a artifact) push(reference name.Reference, options []remote.Option) error {
	for _, blob := range []v1.Layer{a.config, a.content} {
		if err := remote.WriteLayer(reference.Context(), blob, options...); err != nil {
			return err
		}
	}
	return remote.Put(reference, a, options...)
}
