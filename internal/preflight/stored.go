package preflight

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// APIs returns what the cluster will serve once the folder is applied.
func (f *Folder) APIs() *cluster.APIs { return f.apis }

// Outside returns the sources of the cluster that the folder's add-ons were built from, and that it does not define.
func (f *Folder) Outside() (items []*Item) {
	for _, ref := range slices.SortedFunc(maps.Keys(f.outsiders), object.Compare) {
		if f.byRef[ref] == nil {
			items = append(items, f.outsiders[ref])
		}
	}
	return items
}

// Stored builds an add-on as the cluster has it, which tells its release or inventory. It fetches
// nothing, and returns nil if there is no such add-on.
func (f *Folder) Stored(ctx context.Context, ref object.Ref) (*Item, error) {
	if f.frontendOf(ref.GroupKind()) == nil {
		return nil, nil
	}
	stored, err := folderEnv{f, &Item{}}.Live(ctx, ref)
	if stored == nil {
		return nil, err
	}
	return f.AsStored(ctx, stored), nil
}

// AsStored builds an add-on as if the cluster had it so.
func (f *Folder) AsStored(ctx context.Context, stored *object.Object) *Item {
	item := &Item{Frontend: f.frontendOf(stored.Ref().GroupKind()), Object: stored}
	item.Unit, item.err = f.options.Builder.Build(ctx, item.Frontend, stored, observingEnv{folderEnv{f, item}})
	return item
}

// MayReplaceRelease reports whether an add-on of the folder may have a release under another name or namespace.
func (f *Folder) MayReplaceRelease(ctx context.Context) bool {
	return slices.ContainsFunc(f.Items, func(item *Item) bool {
		content := item.Unit.Release()
		if content == nil {
			return false
		}
		stored, err := folderEnv{f, item}.Live(ctx, item.Object.Ref())
		return err != nil || (stored != nil && !content.IsOnlyReleaseIn(stored.Annotations))
	})
}

// ChangesSource reports whether the folder has another manifest of an add-on that others are built from.
func (f *Folder) ChangesSource(ctx context.Context) bool {
	return slices.ContainsFunc(f.Items, func(item *Item) bool {
		if item.Unit == nil || item.Unit.Artifact() == nil {
			return false
		}
		stored, err := folderEnv{f, item}.Live(ctx, item.Object.Ref())
		wanted := apply.WithDigest(item.Object, item.Object.Namespace)
		return err != nil || (stored != nil && stored.Annotations[apply.AnnotationDigest] != wanted.Annotations[apply.AnnotationDigest])
	})
}

// IsAddon reports whether a front end serves an object's kind.
func (f *Folder) IsAddon(ref object.Ref) bool { return f.frontendOf(ref.GroupKind()) != nil }

// StoredAddons lists the add-ons that the cluster has.
func (f *Folder) StoredAddons(ctx context.Context) (refs []object.Ref, err error) {
	for _, frontend := range f.options.Frontends {
		stored, err := f.view().List(ctx, cluster.Query{Kind: frontend.API().Kind.GroupKind()})
		if err != nil {
			return nil, err
		}
		refs = append(refs, object.Refs(stored)...)
	}
	return refs, nil
}

type observingEnv struct{ folderEnv }

// Previous keeps the stored object's build apart from that of its manifest.
func (observingEnv) Previous() any { return nil }

func (observingEnv) Observing() bool { return true }

// Artifact goes by the status of a source that the folder does not use, and does not ask its server.
func (env observingEnv) Artifact(ctx context.Context, ref object.Ref) (any, error) {
	if env.byRef[ref] != nil || env.outsiders[ref] != nil {
		return env.folderEnv.Artifact(ctx, ref)
	}
	item, known := env.observed[ref]
	if !known {
		env.observed[ref] = nil // Ends a cycle of generated sources.
		var err error
		if item, err = env.Folder.Stored(ctx, ref); err != nil {
			return nil, err
		}
		env.observed[ref] = item
	}
	if item == nil {
		return nil, fault.WaitForMissing(ref)
	}
	return item.artifact()
}

// Unbuilt returns why it is not known what the add-on installs, or nil.
func (item *Item) Unbuilt() error {
	if item.err == nil && item.uncertain() {
		return errors.New("it is built from variables or encrypted values that are not known here")
	}
	return item.err
}

// Reads lists the objects that the add-on was built from.
func (item *Item) Reads() []object.Ref { return item.reads }

// LeftOut reports whether the object's set will pass over it.
func (item *Item) LeftOut() bool { return item.unserved }
