package addonslayer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/source"
)

// shownProblems bounds the errors, and the warnings, that are told of one folder.
const shownProblems = 20

// recipe is everything that decides a layer's objects.
type recipe struct{ files, path, version, namespace, kinds, kubernetes string }

// content is the objects of a layer's folder, or why they cannot be read.
type content struct {
	recipe  recipe
	objects []*object.Object
	digest  string
	// positions says where each object is written, and suspended which releases are written so.
	positions map[object.Ref]manifest.Position
	suspended map[object.Ref]bool
	files     manifest.Contents
	warnings  []string
	err       error
	preview   addon.Preview
}

// read loads a folder. One fault in it fails all of it, since what is missing would be pruned.
func (b *build) read(ctx context.Context, artifact *source.Artifact, wanted recipe) *content {
	c := &content{recipe: wanted, positions: map[object.Ref]manifest.Position{}, suspended: map[object.Ref]bool{}}
	if wanted.kinds != kraan.KindsAll && wanted.kinds != kraan.KindsKraan {
		err := fault.Stallf("the annotation %s must be %s or %s", kraan.AnnotationKinds, kraan.KindsAll, kraan.KindsKraan)
		c.err = fault.AtField(err, "metadata", "annotations", kraan.AnnotationKinds)
		return c
	}
	if _, err := fs.Stat(artifact.FS(), path.Clean(wanted.path)); errors.Is(err, fs.ErrNotExist) {
		c.err = atPath(fmt.Errorf("%s has no folder %s; %s. A folder that is meant to be empty needs a kustomization.yaml with \"resources: []\"",
			b.sourceOf(b.layer), wanted.path, artifact.AdviceIfMissing()))
		return c
	}
	loaded := manifest.LoadFS(artifact.FS(), wanted.path)
	problems, checker := loaded.Problems, schema.NewChecker(schema.CRDsAmong(loaded.Objects)...).Against(b.env.Schemas(ctx))
	for _, o := range loaded.Objects {
		before := len(c.objects)
		b.admit(c, o, checker, &problems)
		b.notePreview(c, o, len(c.objects) > before)
	}
	c.files, problems = loaded.Contents, b.previewStrict(c, problems, loaded.Contents)
	problems.Sort()
	var errs []error
	for _, problem := range problems {
		text := problem.Position.String() + ": " + problem.Message
		if problem.Severity == manifest.Error && len(errs) < shownProblems {
			errs = append(errs, errors.New(text))
		} else if problem.Severity == manifest.Warning && len(c.warnings) < shownProblems {
			c.warnings = append(c.warnings, text)
		}
	}
	if size := len(record{Inventory: inventoryOf(object.Refs(c.objects))}.String()); size > maxInventory {
		errs = append(errs, fmt.Errorf("the names of the %d objects in %s take over %d KiB; split the layer", len(c.objects), wanted.path, maxInventory>>10))
	}
	c.err, c.digest = atPath(errs...), object.Digest(c.objects, wanted.namespace)
	return c
}

// admit converts, checks and completes one object.
func (b *build) admit(c *content, o manifest.Object, checker *schema.Checker, problems *manifest.Problems) {
	apis := b.env.APIs()
	ref := apis.Place(object.RefOf(o.Unstructured), c.recipe.namespace)
	if c.recipe.kinds == kraan.KindsKraan && passedOver(o.Unstructured) && !slices.Contains(b.set.Inventory, ref) {
		problems.Warnf(o.Position, "%s is not applied, as under kraan; to apply it, annotate the layer with %s=%s", ref, kraan.AnnotationKinds, kraan.KindsAll)
		return
	}
	warnings, err := flux.Convert(o.Unstructured)
	for _, warning := range warnings {
		problems.Warnf(o.At("apiVersion"), "%s", warning)
	}
	if err != nil {
		problems.Errorf(o.Position, "%s: %v", ref, err)
		return
	}
	// The cluster is the judge of a version that it serves and that Keelson knows as retired.
	if kind := o.GroupVersionKind(); graph.IsCustom(kind.Group) || !apis.Serves(kind) || strings.Trim(kind.Version, "v0123456789") == "" {
		// The values in objects of the layer's own CRDs are left to the server, whose webhooks may complete them.
		values := schema.NewChecker()
		*problems = append(*problems, slices.Concat(values.CheckValues(o), checker.CheckFields(o))...)
		values.DropNulls(o)
		checker.DropUnknown(o)
	}
	if first, twice := c.positions[ref]; twice {
		problems.Errorf(o.Position, "%s is defined twice; the other is at %s", ref, first)
		return
	}
	if ref == layerRef(b.layer.Name) {
		problems.Errorf(o.Position, "%s cannot be part of itself; move it out of %s", ref, c.recipe.path)
		return
	}
	dropServerFields(o.Unstructured)
	if c.recipe.kinds == kraan.KindsKraan {
		normalize(o.Unstructured)
	}
	if isRelease(ref) && o.GetAnnotations()[kraan.AnnotationUpdateVersion] == "true" {
		if err := setVersion(o.Unstructured, c.recipe.version); err != nil {
			problems.Errorf(o.At("spec", "values"), "%s: %v", ref, err)
		}
	}
	frozen := object.FromUnstructured(o.Unstructured)
	c.objects, c.positions[ref], c.suspended[ref] = append(c.objects, frozen), o.Position, isRelease(ref) && isSuspended(frozen)
}

func isRelease(ref object.Ref) bool { return ref.GroupKind() == fluxapi.HelmRelease.GroupKind() }

// passedOver reports whether kraan reads an object and then silently does nothing with it. A kind
// that it does not know fails the layer, so such an object cannot have been there before.
func passedOver(u *unstructured.Unstructured) bool {
	switch kind := u.GroupVersionKind(); kind.Group {
	case "", Kind.Group:
		return true
	case fluxapi.HelmRepository.Group:
		return kind != fluxapi.HelmRepository && kind != fluxapi.OCIRepository
	}
	return false
}

// dropServerFields lets the output of `kubectl get` be committed.
func dropServerFields(u *unstructured.Unstructured) {
	delete(u.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
}

// setVersion makes each new version of the layer an upgrade of the release, which reruns its tests.
func setVersion(release *unstructured.Unstructured, version string) error {
	if values, _, _ := unstructured.NestedFieldNoCopy(release.Object, "spec", "values"); values == nil {
		unstructured.RemoveNestedField(release.Object, "spec", "values")
	}
	if unstructured.SetNestedField(release.Object, version, "spec", "values", "kraanVersion") != nil {
		return errors.New("spec.values must be a map")
	}
	return nil
}
