package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// CheckLive is Check for add-ons that the cluster has, in place of files. Each is built as the engine
// would build it: with its status, from live inputs, and with no guess at what is missing. The
// members of sets do not become items.
func CheckLive(ctx context.Context, options Options, stored []*object.Object) (*Folder, error) {
	f, err := Read(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, o := range stored {
		f.add(&Item{source: manifest.Object{Unstructured: o.ToUnstructured()}}, o, o.Namespace)
	}
	for _, item := range f.Items {
		f.buildStored(ctx, item)
	}
	f.applySettings(ctx)
	f.render(ctx, slices.DeleteFunc(f.releases(false), func(item *Item) bool {
		revision, _, _ := addon.RollbackOf(item.Object) // The plan reports a damaged request.
		return revision > 0
	}))
	f.reportReleases()
	f.closeView()
	return f, context.Cause(ctx)
}

func (f *Folder) buildStored(ctx context.Context, item *Item) {
	if item == nil || item.built {
		return
	}
	item.built = true
	item.Unit, item.err = f.options.Builder.Build(ctx, item.Frontend, item.Object, storedEnv{folderEnv{f, item}, f})
	item.incomplete = fault.IsWait(item.err)
	f.report(item, manifest.Warning, item.err)
	if item.Unit != nil {
		for _, warning := range item.Unit.Warnings {
			f.report(item, manifest.Warning, errors.New(warning.Message))
		}
	}
}

// storedEnv is no more than an addon.Env, so that a front end does not take it for an addon.PreflightEnv.
type storedEnv struct {
	addon.Env
	folder *Folder
}

func (env storedEnv) Artifact(ctx context.Context, ref object.Ref) (any, error) {
	item := env.folder.byRef[ref]
	env.folder.buildStored(ctx, item)
	if item != nil && item.Unit != nil && item.Unit.Artifact() != nil {
		return item.Unit.Artifact(), nil
	}
	return env.Env.Artifact(ctx, ref)
}
