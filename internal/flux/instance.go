package flux

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationSyncPath marks the source that a FluxInstance's sync gives, and holds the sync's path.
const AnnotationSyncPath = "keelson.dev/sync-path"

// Instance is what Keelson reads of a FluxInstance.
type Instance struct {
	Spec struct {
		Distribution struct {
			Version string `json:"version"`
		} `json:"distribution"`
		Cluster struct {
			Multitenant bool `json:"multitenant"`
		} `json:"cluster"`
		Kustomize struct {
			Patches []kustomize.Patch `json:"patches"`
		} `json:"kustomize"`
		Sync *instanceSync `json:"sync"`
	} `json:"spec"`
}

type instanceSync struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	URL        string `json:"url"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	PullSecret string `json:"pullSecret"`
	Provider   string `json:"provider"`
	Interval   string `json:"interval"`
}

// WithSync adds to the objects of some files the source and the Kustomization that a FluxInstance among them
// syncs with, as if its file had them too. One that a file does define is left as it is.
func WithSync(objects []manifest.Object, problems *manifest.Problems) []manifest.Object {
	for _, o := range objects {
		if o.GroupVersionKind().GroupKind() != fluxapi.FluxInstance.GroupKind() {
			continue
		}
		var instance Instance
		if object.FromUnstructured(o.Unstructured).Decode(&instance) != nil {
			problems.Errorf(o.At("spec"), "FluxInstance %s has a field of the wrong type in sync, kustomize, cluster or distribution", o.GetName())
			continue
		}
		if instance.Spec.Cluster.Multitenant {
			problems.Warnf(o.At("spec", "cluster", "multitenant"), "Keelson does not enforce a FluxInstance's multitenancy; run the operator with --no-cross-namespace-refs and --default-service-account")
		}
		roots, err := instance.roots(cmp.Or(o.GetNamespace(), Namespaces[0]))
		if err != nil {
			problems.Errorf(o.At("spec", "sync"), "FluxInstance %s: %v", o.GetName(), err)
		}
		for _, root := range roots {
			if !slices.ContainsFunc(objects, func(other manifest.Object) bool { return object.RefOf(other.Unstructured) == object.RefOf(root) }) {
				objects = append(objects, manifest.Object{Unstructured: root, Position: o.At("spec", "sync"), Root: o.Root})
			}
		}
	}
	return objects
}

// roots returns the objects of the sync, with the instance's patches.
func (i Instance) roots(namespace string) ([]*unstructured.Unstructured, error) {
	sync := i.Spec.Sync
	if sync == nil {
		return nil, nil
	}
	spec := map[string]any{"interval": cmp.Or(sync.Interval, "1m")}
	switch sync.Kind {
	case sourcev1.GitRepositoryKind:
		spec["url"], spec["ref"] = sync.URL, map[string]any{"name": sync.Ref}
	case sourcev1.OCIRepositoryKind:
		spec["url"], spec["ref"] = sync.URL, map[string]any{"tag": sync.Ref}
	case sourcev1.BucketKind:
		spec["endpoint"], spec["bucketName"] = sync.URL, sync.Ref
	default:
		return nil, fmt.Errorf("sync.kind must be %s, %s or %s", sourcev1.GitRepositoryKind, sourcev1.OCIRepositoryKind, sourcev1.BucketKind)
	}
	if sync.URL == "" || sync.Ref == "" || sync.Path == "" {
		return nil, errors.New("sync needs url, ref and path")
	}
	if sync.PullSecret != "" {
		spec["secretRef"] = map[string]any{"name": sync.PullSecret}
	}
	if sync.Provider != "" {
		spec["provider"] = sync.Provider
	}
	name := cmp.Or(sync.Name, namespace)
	root := func(kind schema.GroupVersionKind, spec map[string]any) *unstructured.Unstructured {
		u := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		u.SetGroupVersionKind(kind)
		u.SetName(name)
		u.SetNamespace(namespace)
		// Everything would go with the root, only because the FluxInstance has left the repository.
		u.SetLabels(map[string]string{fluxapi.Kustomization.Group + "/prune": "disabled"})
		return u
	}
	source := root(sourcev1.GroupVersion.WithKind(sync.Kind), spec)
	source.SetAnnotations(map[string]string{AnnotationSyncPath: sync.Path})
	roots := []*unstructured.Unstructured{source, root(fluxapi.Kustomization, map[string]any{
		"interval": "10m", "path": sync.Path, "prune": true, "sourceRef": map[string]any{"kind": sync.Kind, "name": name},
	})}
	// Kustomize refuses a patch without a target that fits no object.
	patches := slices.DeleteFunc(slices.Clone(i.Spec.Kustomize.Patches), func(patch kustomize.Patch) bool {
		var named metav1.TypeMeta
		return patch.Target == nil && yaml.Unmarshal([]byte(patch.Patch), &named) == nil && named.Kind != sync.Kind && named.Kind != fluxapi.Kustomization.Kind
	})
	if len(patches) == 0 {
		return roots, nil
	}
	return manifest.Patch(roots, Patches(patches))
}
