package kustomization

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/program"
)

// annotationAllowUndefined set to "true" has a Kustomization read an undefined variable as empty text. Each
// passes it on to those that it applies, so that none needs to know the files of another.
const annotationAllowUndefined = "keelson.dev/allow-undefined-variables"

// allowsUndefined goes by the flag, or else by the Flux that the build would install, or else by the annotation.
func (b *build) allowsUndefined(built []addon.Previewed) bool {
	if b.options.AllowUndefined != nil {
		return *b.options.AllowUndefined
	}
	for _, member := range built {
		if kind := member.GetKind(); kind == object.Deployment.Kind || kind == fluxapi.FluxInstance.Kind {
			if allows, tells := undefinedUnder(object.FromUnstructured(member.Unstructured)); tells {
				return allows
			}
		}
	}
	allows, _ := strconv.ParseBool(b.object.Annotations[annotationAllowUndefined]) // Any other value keeps the error.
	return allows
}

// undefinedUnder reports whether the kustomize-controller that an object would install allows undefined
// variables. tells is false for an object that installs none.
func undefinedUnder(o *object.Object) (allows, tells bool) {
	if !flux.Displaced(o) {
		return false, false
	}
	if o.Kind == fluxapi.FluxInstance.Kind {
		var instance flux.Instance
		err := o.Decode(&instance)
		return instance.AllowsUndefined(), err == nil
	}
	pod := o.PodSpec()
	for i := 0; pod != nil && i < len(pod.Containers); i++ {
		if flux.ImageName(pod.Containers[i].Image) == fieldManager {
			return flux.AllowsUndefined(program.Settings{Container: &pod.Containers[i]}), true
		}
	}
	return false, false
}

// passOnUndefined gives the annotation to a Kustomization that has none. With the flag there is no need.
func (f *Frontend) passOnUndefined(u *unstructured.Unstructured) {
	if f.options.AllowUndefined == nil && u.GroupVersionKind().GroupKind() == fluxapi.Kustomization.GroupKind() {
		u.SetAnnotations(labels.Merge(map[string]string{annotationAllowUndefined: "true"}, u.GetAnnotations()))
	}
}

// Inherit implements addon.OriginalRecognizer.
func (f *Frontend) Inherit(manifest *unstructured.Unstructured, originals []*object.Object) {
	if slices.ContainsFunc(originals, func(o *object.Object) bool {
		allows, tells := undefinedUnder(o)
		return allows && tells
	}) {
		f.passOnUndefined(manifest)
	}
}
