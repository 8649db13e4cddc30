package flux

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// Files are those of any source. They are also the product of a generated ExternalArtifact.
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
	offered, err := product[any](ctx, env, from)
	if tree, published := offered.(*Tree); published && err == nil {
		artifact, err := tree.open(ctx, env.Observing())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", from, err)
		}
		return &Files{Artifact: artifact, Source: from}, nil
	}
	files, _ := offered.(*Files)
	return files, err
}

// ConvertKustomization is Convert for a Kustomization.
func ConvertKustomization(u *unstructured.Unstructured) (warnings []string, err error) {
	from := u.GroupVersionKind()
	if from.GroupKind() != fluxapi.Kustomization.GroupKind() || (from.Version != "v1beta1" && from.Version != "v1beta2") {
		return nil, nil
	}
	converted := u.DeepCopy()
	spec := child(converted.Object, "spec")
	// It has the three lists of patches that a HelmRelease's post-renderer had.
	if err := foldPatches(map[string]any{"postRenderers": []any{map[string]any{"kustomize": spec}}}); err != nil {
		return nil, fmt.Errorf("cannot convert from %s: %w", from.Version, err)
	}
	warnings = append(dropUnused(spec, "validation"), fmt.Sprintf("%s is read as %s; update the file", from.GroupVersion(), fluxapi.Kustomization.Version))
	converted.SetGroupVersionKind(fluxapi.Kustomization)
	u.Object = converted.Object
	return warnings, nil
}
