package preflight

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// OnlyFor returns the options for objects that were read already. Like those of the standard input,
// they belong to no folder.
func (o Options) OnlyFor(objects []manifest.Object) Options {
	o.Paths, o.Stdin, o.Loaded = []string{"-"}, strings.NewReader(""), objects
	return o
}

// Admit is the first step of Check alone: it converts, checks and places each object, and packs
// local files. That gives Objects and Content without the cost of rendering.
func Admit(ctx context.Context, options Options) (*Folder, error) {
	f, loaded, err := load(ctx, options, newLoadCache(options), nil)
	for _, source := range loaded {
		f.admit(ctx, source)
	}
	if err == nil {
		f.inherit()
	}
	return f, err
}

// admit converts and checks an object from a file, and packs the local files that it names.
func (f *Folder) admit(ctx context.Context, source manifest.Object) {
	item := &Item{source: source, named: object.RefOf(source.Unstructured)}
	f.decrypt(item)
	if f.excludeOriginal(item) {
		return
	}
	for _, frontend := range f.options.Frontends {
		if converter, ok := frontend.(addon.Converter); ok {
			warnings, err := converter.Convert(source.Unstructured)
			for _, warning := range warnings {
				f.Problems.Warnf(source.At("apiVersion"), "%s", warning)
			}
			f.report(item, manifest.Error, err)
		}
	}
	f.checkSchema(item, f.checker)
	if source.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: keelsonv1.GroupName, Kind: keelsonv1.AddonSetKind}) {
		f.report(item, manifest.Error, errors.New("an AddonSet is made by keelson apply, and cannot be part of a folder"))
	}
	stripServerFields(source)
	f.options.Bundle.mark(source.Unstructured)
	if !item.invalid {
		f.packLocal(ctx, item)
	}
	object.FoldStringData(source.Unstructured)
	if item.confidential && f.options.Cluster != nil {
		f.markDecrypted(item)
	}
	f.add(item, object.FromUnstructured(source.Unstructured), f.options.Namespace)
}

// excludeOriginal takes out of the entry what would install a controller whose work Keelson does.
func (f *Folder) excludeOriginal(item *Item) bool {
	o := object.FromUnstructured(item.source.Unstructured)
	for _, frontend := range f.options.Frontends {
		recognizer, ok := frontend.(addon.OriginalRecognizer)
		if !ok {
			continue
		}
		if original := recognizer.OriginalOf(o); original != "" {
			item.Object = placed(o, f.apis.Place(o.Ref(), f.options.Namespace))
			f.excluded = append(f.excluded, item)
			f.Problems.Warnf(item.at(), "%s is left out, because it is part of %s, which Keelson replaces", item.Object.Ref(), original)
			return true
		}
	}
	return false
}

// inherit has the entry's add-ons behave as under the original controllers that were taken out of it.
func (f *Folder) inherit() {
	var originals []*object.Object
	for _, item := range f.excluded {
		originals = append(originals, item.Object)
	}
	for _, item := range f.Items {
		for _, frontend := range f.options.Frontends {
			if recognizer, ok := frontend.(addon.OriginalRecognizer); ok && len(originals) > 0 && item.Frontend != nil {
				recognizer.Inherit(item.source.Unstructured, originals)
				item.Object = placed(object.FromUnstructured(item.source.Unstructured), item.Object.Ref())
			}
		}
	}
}

// stripServerFields lets the output of `kubectl get` be applied.
func stripServerFields(source manifest.Object) {
	delete(source.Object, "status")
	metadata, _ := source.Object["metadata"].(map[string]any)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, field)
	}
}

func (f *Folder) checkSchema(item *Item, checker *keelsonschema.Checker) {
	if f.servedOnlyByCluster(item.source.GroupVersionKind()) || item.tentative {
		return
	}
	problems := checker.Check(item.source)
	f.Problems, item.invalid = append(f.Problems, problems...), item.invalid || problems.HasErrors()
	checker.DropUnknown(item.source)
	checker.DropNulls(item.source)
}

// checkMember checks an object that a set has from a file.
func (f *Folder) checkMember(item *Item, checker *keelsonschema.Checker) manifest.Problems {
	if f.servedOnlyByCluster(item.source.GroupVersionKind()) || item.tentative {
		return nil
	}
	problems := checker.Check(item.source)
	item.invalid = item.invalid || problems.HasErrors()
	return problems
}

// add places an object in its namespace, and refuses a second file's object of the same name.
func (f *Folder) add(item *Item, o *object.Object, namespace string) {
	item.Object, item.Frontend = placed(o, f.apis.Place(o.Ref(), namespace)), f.frontendOf(o.Ref().GroupKind())
	ref := item.Object.Ref()
	if first := f.byRef[ref]; first == nil {
		f.byRef[ref] = item
		f.Items = append(f.Items, item)
	} else if item.Parent == nil {
		f.Problems.Errorf(item.at(), "%s is defined twice; the other is at %s", ref, first.at())
	} else if first.Parent != item.Parent {
		item.Parent.Repeated = append(item.Parent.Repeated, item)
	}
}

func placed(o *object.Object, ref object.Ref) *object.Object {
	if o.Namespace == ref.Namespace {
		return o
	}
	u := o.ToUnstructured()
	u.SetNamespace(ref.Namespace)
	return object.FromUnstructured(u)
}
