package helmrelease

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Flux's origin labels, which name the HelmRelease on each of its objects.
const (
	labelName      = "helm.toolkit.fluxcd.io/name"
	labelNamespace = "helm.toolkit.fluxcd.io/namespace"
)

func (b *build) postRender() *release.PostRender {
	hr := &b.hr
	common := ptr.Deref(hr.Spec.CommonMetadata, helmv2.CommonMetadata{})
	origin := map[string]string{labelName: hr.Name, labelNamespace: hr.Namespace}
	labels := map[string]string{}
	maps.Copy(labels, common.Labels)
	maps.Copy(labels, origin)
	hooks := hr.Spec.PostRenderStrategy != helmv2.PostRenderStrategyNoHooks && (hr.Spec.PostRenderStrategy != "" || !b.options.Helm3Defaults)

	renderers, metadata := postRenderDigests(hr)
	status, postRenderers := hr.Status, hr.Spec.PostRenderers
	sameDigests := status.ObservedPostRenderersDigest == renderers && status.ObservedCommonMetadataDigest == metadata
	return &release.PostRender{
		Digest: object.Digest(renderers, metadata, origin, hr.Spec.PostRenderStrategy), Hooks: hooks, CRDLabels: origin,
		Applied: readyAsItIs(hr) || (sameDigests && everReleased(hr)),
		Run: func(stream []byte) ([]byte, error) {
			documents, err := decodeStream(stream)
			if err != nil {
				return nil, err
			}
			for i, renderer := range postRenderers {
				if documents, err = kustomize(documents, renderer.Kustomize); err != nil {
					return nil, fmt.Errorf("postRenderers[%d]: %w", i, err)
				}
			}
			// Only the objects are marked, and not the pod templates inside them.
			for _, o := range objectsIn(documents) {
				if metadata, ok := o.Object["metadata"].(map[string]any); ok {
					addEntries(metadata, "labels", labels)
					addEntries(metadata, "annotations", common.Annotations)
				}
			}
			return encodeStream(documents)
		},
	}
}

// blankedPostRender is postRender without the secrets that were put into the HelmRelease, or nil if
// it has none of them.
func (b *build) blankedPostRender() *release.PostRender {
	blanked := *b
	var renderers []helmv2.PostRenderer
	var common *helmv2.CommonMetadata
	inRenderers, inCommon := secret.BlankField(&b.hr, &renderers, "spec", "postRenderers"), secret.BlankField(&b.hr, &common, "spec", "commonMetadata")
	if !inRenderers && !inCommon {
		return nil
	}
	if inRenderers {
		blanked.hr.Spec.PostRenderers = renderers
	}
	if inCommon {
		blanked.hr.Spec.CommonMetadata = common
	}
	return blanked.postRender()
}

func readyAsItIs(hr *helmv2.HelmRelease) bool {
	return hr.Status.ObservedGeneration == hr.Generation && meta.IsStatusConditionTrue(hr.Status.Conditions, fluxmeta.ReadyCondition)
}

// postRenderDigests returns what Flux records of the post-renderers and the common metadata.
func postRenderDigests(hr *helmv2.HelmRelease) (renderers, metadata string) {
	digest := func(field any) string {
		hash := sha256.New()
		_ = json.NewEncoder(hash).Encode(field) // It was read from JSON.
		return fmt.Sprintf("sha256:%x", hash.Sum(nil))
	}
	if hr.Spec.PostRenderers != nil {
		renderers = digest(hr.Spec.PostRenderers)
	}
	if hr.Spec.CommonMetadata != nil {
		metadata = digest(hr.Spec.CommonMetadata)
	}
	return renderers, metadata
}

func kustomize(documents []*unstructured.Unstructured, spec *helmv2.Kustomize) (_ []*unstructured.Unstructured, err error) {
	if spec == nil {
		return documents, nil
	}
	patches := flux.Patches(spec.Patches)
	var images []types.Image
	for _, image := range spec.Images {
		images = append(images, types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	objects := objectsIn(documents)
	if len(patches) > 0 {
		if objects, err = manifest.Patch(objects, patches); err != nil {
			return nil, err
		}
	}
	return objects, manifest.SetImages(objects, images)
}

func addEntries(metadata map[string]any, field string, entries map[string]string) {
	existing, _ := metadata[field].(map[string]any)
	for key, value := range entries {
		if existing == nil {
			existing = map[string]any{}
			metadata[field] = existing
		}
		existing[key] = value
	}
}

// everReleased reports whether the status tells of a release, also in the words of a Flux without history.
func everReleased(hr *helmv2.HelmRelease) bool {
	return len(hr.Status.History) > 0 || hr.Status.LastReleaseRevision > 0 //nolint:staticcheck // Old controllers wrote it.
}
