package kustomization

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/program"
)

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
	return flux.InheritsUndefined(b.object)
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

// passOnUndefined does nothing under the flag, which goes first.
func (f *Frontend) passOnUndefined(u *unstructured.Unstructured) {
	if f.options.AllowUndefined == nil {
		flux.PassOnUndefined(u)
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
