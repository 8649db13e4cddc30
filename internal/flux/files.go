package flux

import (
	"context"
	"fmt"
	"strings"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// The names of the APIs that build on a source's files.
const (
	KustomizationAPI = "kustomization"
	GeneratorAPI     = "artifactgenerator"
)

// ResourceSetAPI is the name of the Flux Operator's API.
const ResourceSetAPI = "resourceset"

// Files are those of any source. They are also the artifact of a generated ExternalArtifact.
type Files struct {
	*source.Artifact
	Source object.Ref
	// Copied says where each file came from, if that is another source.
	Copied map[string]Location
}

// Location is a file of a source.
type Location struct {
	Source object.Ref
	Path   string
}

// Locate returns where a person would edit a file.
func (f *Files) Locate(name string) Location {
	if from, copied := f.Copied[name]; copied {
		return from
	}
	return Location{f.Source, name}
}

// FilesOf is Artifact for every kind of source, ExternalArtifact included.
func FilesOf(ctx context.Context, env addon.Env, from object.Ref) (*Files, error) {
	if from.GroupKind() != fluxapi.ExternalArtifact.GroupKind() {
		artifact, err := Artifact(ctx, env, from)
		return &Files{Artifact: artifact, Source: from}, err
	}
	found, err := artifactOf[any](ctx, env, from)
	if tree, published := found.(*Tree); published && err == nil {
		artifact, err := tree.open(ctx, env.Observing())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", from, err)
		}
		return &Files{Artifact: artifact, Source: from}, nil
	}
	files, _ := found.(*Files)
	return files, err
}

// DecryptionDisabled reports whether Flux's annotation asks that an object be applied with its ciphertext.
func DecryptionDisabled(annotations map[string]string) bool {
	return strings.EqualFold(annotations[fluxapi.Kustomization.Group+"/decrypt"], "disabled")
}
