package helmrelease

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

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
		Run: func(stream []byte) (_ []byte, err error) {
			for i, renderer := range postRenderers {
				if stream, err = kustomize(stream, renderer.Kustomize); err != nil {
					return nil, fmt.Errorf("postRenderers[%d]: %w", i, err)
				}
			}
			return addMetadata(stream, labels, common.Annotations)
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

func kustomize(stream []byte, spec *helmv2.Kustomize) ([]byte, error) {
	if spec == nil || len(bytes.TrimSpace(stream)) == 0 {
		return stream, nil
	}
	var patches []types.Patch
	for _, patch := range spec.Patches {
		patches = append(patches, types.Patch{Patch: patch.Patch, Target: selector(patch.Target)})
	}
	var images []types.Image
	for _, image := range spec.Images {
		images = append(images, types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	return manifest.Transform(stream, patches, images)
}

func selector(target *fluxkustomize.Selector) *types.Selector {
	if target == nil {
		return nil
	}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: resid.Gvk{Group: target.Group, Version: target.Version, Kind: target.Kind}, Name: target.Name, Namespace: target.Namespace},
		LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
	}
}

// addMetadata marks each object of a stream, and not the pod templates inside it.
func addMetadata(stream []byte, labels, annotations map[string]string) ([]byte, error) {
	var out bytes.Buffer
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		}
		var content map[string]any
		if err := errors.Join(err, utilyaml.Unmarshal(document, &content)); err != nil {
			return nil, err
		}
		if len(content) == 0 {
			continue
		}
		objects := []any{content}
		if kind, _ := content["kind"].(string); strings.HasSuffix(kind, "List") && content["items"] != nil {
			objects, _ = content["items"].([]any)
		}
		for _, each := range objects {
			fields, _ := each.(map[string]any)
			if metadata, ok := fields["metadata"].(map[string]any); ok {
				addEntries(metadata, "labels", labels)
				addEntries(metadata, "annotations", annotations)
			}
		}
		if document, err = yaml.Marshal(content); err != nil {
			return nil, err
		}
		out.WriteString("---\n")
		out.Write(document)
	}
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
