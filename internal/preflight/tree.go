package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// mostRounds is far above the depth of any real tree. It ends add-ons that keep changing each other's inputs.
const mostRounds = 50

// buildAll builds every add-on, and those that the sets among them apply. One is built again when
// something that it read has turned up or changed since.
func (f *Folder) buildAll(ctx context.Context) {
	for range mostRounds {
		changes := f.changes
		for _, item := range slices.Clone(f.Items) {
			if f.byRef[item.Object.Ref()] != item {
				continue // It went with its set's last build.
			}
			if item.built && (f.outdated(item) || (item.incomplete && item.builtAt != f.changes)) {
				item.built = false
			}
			f.build(ctx, item)
		}
		if ctx.Err() != nil || (changes == f.changes && !f.implySources(ctx) && !f.leaveOutIncludes()) {
			return
		}
	}
	f.Problems.Errorf(manifest.Position{}, "the add-ons are nested too deeply, or keep changing each other's inputs")
}

func (f *Folder) outdated(item *Item) bool {
	for ref, seen := range item.saw {
		now := f.byRef[ref]
		if now == nil || now.isBelow(item) {
			continue
		}
		if now.Object != seen && (seen == nil || object.Digest(now.Object) != object.Digest(seen)) {
			return true
		}
	}
	return false
}

func (item *Item) isBelow(set *Item) bool {
	return item.Parent != nil && (item.Parent == set || item.Parent.isBelow(set))
}

func (f *Folder) drop(picks func(*Item) bool) {
	f.Items = slices.DeleteFunc(f.Items, func(item *Item) bool {
		picked := picks(item)
		if picked {
			delete(f.byRef, item.Object.Ref())
		}
		return picked
	})
}

func (f *Folder) build(ctx context.Context, item *Item) {
	if item.Frontend == nil || item.invalid || item.built || item.ignored {
		return
	}
	item.built, item.reads, item.saw, item.guessed = true, nil, map[object.Ref]*object.Object{}, false
	if item.local != nil && item.Object.Annotations[keelsonv1.AnnotationContent] == "" {
		item.Unit, item.err = f.localUnit(ctx, item)
	} else {
		item.Unit, item.err = f.options.Builder.Build(ctx, item.Frontend, f.asBuilt(item), folderEnv{f, item})
	}
	if item.Unit != nil {
		f.memos[item.Object.Ref()] = item.Unit.Memo
	}
	if previewer, ok := item.Frontend.(addon.Previewer); ok && item.Unit != nil {
		item.preview = previewer.Preview(item.Unit)
	}
	f.replaceMembers(ctx, item)
	incomplete := fault.IsWait(item.err) || errors.Is(item.err, addon.ErrNotFetched) || item.uncertain()
	if item.incomplete && !incomplete {
		f.changes++ // Others may be waiting for its artifact.
	}
	item.incomplete, item.builtAt = incomplete, f.changes
}

// replaceMembers puts what a set applies in the folder, in place of what it applied when last built.
func (f *Folder) replaceMembers(ctx context.Context, set *Item) {
	var members []addon.Previewed
	revision := ""
	_, previews := set.Frontend.(addon.Previewer)
	if set.err == nil && set.Unit.Objects() != nil && set.Unit.Ignored == "" {
		members, revision = set.preview.Members, object.Digest(set.Unit.Objects().Revision, set.preview.Files)
		if !previews {
			var objects []*object.Object
			objects, set.err = set.Unit.Objects().Load(ctx)
			for _, o := range objects {
				members = append(members, addon.Previewed{Object: manifest.Object{Unstructured: o.ToUnstructured()}})
			}
		}
	} else if set.preview.Problems.HasErrors() && !set.uncertain() && len(set.preview.Members) > 0 {
		// The check has failed, and goes on to find what the errors would hide.
		members = set.preview.Members
		for _, member := range members {
			revision = object.Digest(revision, member.Object.Object, member.Tentative)
		}
	}
	if revision == set.revision {
		return
	}
	f.drop(func(item *Item) bool { return item.isBelow(set) })
	set.revision, set.memberProblems, set.Repeated = revision, nil, nil
	f.changes++
	var groups []string
	var crds []*object.Object
	for _, member := range members {
		groups = append(groups, member.GroupVersionKind().Group)
		if member.GroupVersionKind().GroupKind() == object.CRD {
			crds = append(crds, object.FromUnstructured(member.Unstructured))
		}
	}
	f.serve(groups)
	f.apis = f.apis.With(object.Definitions(crds))
	for _, member := range members {
		f.addMember(set, member)
	}
}

func (f *Folder) addMember(set *Item, member addon.Previewed) {
	item := &Item{Parent: set, source: member.Object, tentative: member.Tentative, confidential: member.Confidential}
	item.source.Unstructured = member.DeepCopy()
	if member.Field != nil {
		item.source.Position = set.at(member.Field...)
		item.tentative, item.confidential = item.tentative || set.uncertain(), item.confidential || set.confidential
	}
	object.FoldStringData(item.source.Unstructured)
	if mark := set.Unit.Objects().Bundled; mark != nil {
		mark(item.source.Unstructured)
	}
	o, objects := object.FromUnstructured(item.source.Unstructured), set.Unit.Objects()
	item.ignored = objects.Ignores(o)
	if item.hasFile() && !item.ignored {
		set.memberProblems = append(set.memberProblems, f.checkMember(item, f.checker)...)
	}
	// In a cluster a set's own source is what the set says, and is fetched.
	if !f.options.deploys() && bootstrap.TakesFolder(o.Ref()) {
		var err error
		if item.local, err = f.sources.FolderFor(f.apis.Place(o.Ref(), objects.Namespace), item.source.Unstructured); err != nil {
			set.memberProblems.Errorf(item.at(), "%s: %v", o.Ref(), err)
		}
	}
	f.add(item, o, objects.Namespace)
}

// reportBuilds tells what the last build of each add-on found.
func (f *Folder) reportBuilds() {
	f.markTenants()
	for _, item := range f.Items {
		if !item.skipped {
			f.reportBuild(item)
		}
	}
}

func (f *Folder) reportBuild(item *Item) {
	severity := manifest.Error
	if item.incomplete {
		severity = manifest.Warning
	}
	for _, problem := range slices.Concat(item.preview.Problems, item.memberProblems) {
		if item.uncertain() {
			problem.Severity = max(problem.Severity, manifest.Warning)
		}
		problem.Message = f.Redact(item, problem.Message)
		f.addProblems(item, problem)
	}
	f.reportBuildError(item, severity)
	if item.Unit != nil {
		for _, warning := range item.Unit.Warnings {
			f.reportKind(item, manifest.Warning, warning.Kind, fault.AtField(errors.New(warning.Message), warning.Field...))
		}
	}
}

func (f *Folder) reportBuildError(item *Item, severity manifest.Severity) {
	_, previews := item.Frontend.(addon.Previewer)
	isSet := item.Unit != nil && item.Unit.Objects() != nil
	missed := slices.IndexFunc(item.reads, func(ref object.Ref) bool {
		return bootstrap.TakesFolder(ref) && (f.byRef[ref] == nil || f.byRef[ref].local == nil)
	})
	switch unfetched := errors.Is(item.err, addon.ErrNotFetched); {
	case item.err == nil, item.preview.Problems.HasErrors():
	case item.incomplete && missed >= 0 && !f.options.deploys() && (previews || bootstrap.IsDerivedSource(item.Object.Ref())):
		from := item.reads[missed]
		err := fmt.Errorf("its objects are left out, because the files of %s are not available; to use a folder, pass --source %s=DIR", from, from.Name)
		f.report(item, manifest.Warning, fault.AtField(err, fault.Field(item.err)...))
	case item.incomplete && f.options.NoCharts && !isSet:
		// It is a release or a source, and only a chart would need the rest.
	case unfetched && !f.mayFetch(item):
	case unfetched:
		item.err = notChecked(item.err)
		f.report(item, manifest.Note, item.err)
	default:
		f.reportContent(item, severity, item.err)
	}
}

func notChecked(err error) error {
	return fault.AtField(errors.New("its chart or source is not checked, because it is neither local nor in the cache"), fault.Field(err)...)
}

// Provisional reports whether the object still holds a placeholder or ciphertext, so that its set would write something else.
func (item *Item) Provisional() bool { return item.tentative }

func (item *Item) uncertain() bool { return item.tentative || item.guessed || item.missesInclude() }

// Declared returns every object that the files of the tree define, in order, with no chart rendered.
func (f *Folder) Declared() []*object.Object {
	var objects []*object.Object
	for _, item := range f.Listed() {
		objects = append(objects, item.Object)
	}
	return objects
}

// Listed returns the items whose objects Declared has, in its order.
func (f *Folder) Listed() []*Item {
	items := slices.Clone(f.excluded)
	for _, ref := range f.Graph.Order() {
		if item := f.byRef[ref]; item != nil && !item.implied && (item.hasFile() || !f.isServed(ref.GroupKind())) {
			items = append(items, item)
		}
	}
	return items
}
