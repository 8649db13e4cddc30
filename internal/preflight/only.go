package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

// named returns the add-ons that a pattern of Options.Only means. A source goes by its name only if nothing else does.
func (f *Folder) named(pattern object.Pattern) []*Item {
	matches := slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool { return item.Frontend == nil || !pattern.Matches(item.Object.Ref()) })
	installs := func(item *Item) bool {
		return item.Unit == nil || item.Unit.Release() != nil || item.Unit.Objects() != nil
	}
	if slices.ContainsFunc(matches, installs) {
		return slices.DeleteFunc(matches, func(item *Item) bool { return !installs(item) })
	}
	return matches
}

// pick skips all but the add-ons of Options.Only, what they apply, and what those are built from. It
// returns the patterns that name nothing.
func (f *Folder) pick() (unmatched []object.Pattern) {
	if len(f.options.Only) == 0 {
		return nil
	}
	for _, pattern := range f.options.Only {
		matches := f.named(pattern)
		if len(matches) == 0 {
			unmatched = append(unmatched, pattern)
		}
		f.picked = append(f.picked, matches...)
	}
	for _, item := range f.Items {
		item.unpicked, item.skipped = true, true
	}
	for _, item := range f.Items {
		if slices.ContainsFunc(f.picked, func(picked *Item) bool { return item == picked || item.isBelow(picked) }) {
			f.include(item)
		}
	}
	return unmatched
}

// include picks an item with its inputs and the sets above them, but not with those sets' other members.
func (f *Folder) include(item *Item) {
	if item == nil || !item.unpicked {
		return
	}
	item.unpicked, item.skipped = false, false
	f.include(item.Parent)
	for _, ref := range item.reads {
		f.include(f.byRef[ref])
	}
}

func unmatchedError(patterns []object.Pattern) error {
	if len(patterns) == 0 {
		return nil
	}
	return fmt.Errorf("--only %s: the manifests have no add-on of that name; keelson graph -f lists them", patterns[0])
}

// narrow takes out what is not picked. With a cluster, the set's stored manifests take its place.
func (f *Folder) narrow(ctx context.Context) {
	if len(f.options.Only) == 0 {
		return
	}
	if f.options.Cluster != nil {
		f.includePrerequisites(ctx)
		f.checkSeparable(ctx)
	}
	if len(f.options.Stored) == 0 && f.options.Cluster != nil {
		f.include(f.byRef[settings.Ref])
	}
	for _, item := range f.Items {
		if item.unpicked {
			f.Graph.Remove(item.Object.Ref())
		} else if item.Parent == nil {
			f.Picked = append(f.Picked, item.Object.Ref())
		}
	}
	f.drop(func(item *Item) bool { return item.unpicked })
	f.excluded = nil
	maps.DeleteFunc(f.Content, func(name string, _ []byte) bool {
		return !slices.ContainsFunc(f.Items, func(item *Item) bool { return item.Object.Annotations[keelsonv1.AnnotationContent] == name })
	})
	for _, o := range f.options.Stored {
		if picked := f.byRef[o.Ref()]; picked != nil && picked.Parent == nil {
			continue
		}
		f.Kept = append(f.Kept, o)
		// The set goes on repairing these, which a plan must show. Of a decrypted one it has only the name.
		if f.byRef[o.Ref()] == nil && o.Annotations[apply.AnnotationDecrypted] == "" {
			node, _ := addon.NodeOf(o, nil, nil) // It was checked when it was stored.
			f.Graph.Put(node)
			item := &Item{Object: o, source: manifest.Object{Unstructured: o.ToUnstructured()}, Settings: f.settings, kept: true}
			f.adjust(item)
			f.byRef[o.Ref()], f.Items = item, append(f.Items, item)
		}
	}
}

// includePrerequisites picks the plain objects that picked ones come after and that the cluster lacks, such
// as a Namespace. It reports the add-ons of that sort.
func (f *Folder) includePrerequisites(ctx context.Context) {
	for due := slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool { return item.unpicked }); len(due) > 0; due = due[1:] {
		for _, edge := range f.Graph.Edges(due[0].Object.Ref()) {
			needed := f.byRef[edge.To]
			if needed == nil || !needed.unpicked || edge.Reason > graph.Kind {
				continue
			}
			if live, err := f.fetch(ctx, edge.To); live != nil || err != nil || f.clusterHas(ctx, edge.Fact) {
				continue // The engine reports one that cannot be read.
			}
			if needed.Frontend == nil && needed.Parent == nil {
				needed.unpicked, needed.skipped, due = false, false, append(due, needed)
				continue
			}
			f.report(due[0], manifest.Error, fmt.Errorf("comes after %s, which the cluster does not have; add --only %s", edge.To, needed.top().Object.Name))
		}
	}
}

func (f *Folder) clusterHas(ctx context.Context, fact graph.Fact) bool {
	if fact.Reason == graph.Namespace {
		live, _ := f.fetch(ctx, object.NewRef(object.Namespace, "", fact.Name)) // One that cannot be read counts as missing.
		return live != nil
	}
	return fact.Reason == graph.Kind && f.base.Serves(schema.ParseGroupKind(fact.Name).WithVersion(""))
}

func (item *Item) top() *Item {
	if item.Parent == nil {
		return item
	}
	return item.Parent.top()
}

// checkSeparable refuses a choice by which an add-on that is not picked would change too.
func (f *Folder) checkSeparable(ctx context.Context) {
	for _, item := range f.picked {
		if top := item.top(); !slices.Contains(f.picked, top) {
			f.Problems.Errorf(item.at(), "%s is applied by %s, which applies all of its objects or none; pass --only %s", item.Object.Ref(), top.Object.Ref(), object.PatternOf(top.Object.Ref()))
			return
		}
	}
	for _, item := range f.Items {
		for _, ref := range item.reads {
			if input := f.byRef[ref]; input != nil && !item.unpicked && input.Parent != nil && !slices.Contains(f.picked, input.top()) {
				f.Problems.Errorf(item.at(), "%s is built from %s, which %s applies; add --only %s", item.Object.Ref(), ref, input.top().Object.Ref(), input.top().Object.Name)
			}
		}
	}
	stored := map[object.Ref]*object.Object{}
	for _, o := range f.options.Stored {
		stored[o.Ref()] = o
	}
	differs := func(item *Item) bool {
		return item != nil && item.Parent == nil && object.Digest(stored[item.Object.Ref()]) != object.Digest(item.toStore())
	}
	if own := f.byRef[settings.Ref]; len(stored) > 0 && differs(own) {
		f.Problems.Errorf(own.at(), "%s changes, and affects every add-on; apply the whole folder", settings.Ref)
	}
	checkReader := func(top object.Ref, reads []object.Ref) {
		for _, ref := range reads {
			if input := f.byRef[ref]; differs(input) && !input.unpicked {
				f.Problems.Errorf(input.at(), "%s changes, and %s is built from it too; add --only %s, or apply the whole folder", ref, top, top.Name)
			}
		}
	}
	// An add-on that is not picked stays as it is stored, so it reads what that names.
	for _, o := range f.options.Stored {
		if own := f.byRef[o.Ref()]; f.IsAddon(o.Ref()) && (own == nil || own.unpicked) {
			checkReader(o.Ref(), f.AsStored(ctx, o).reads)
		}
	}
	for _, item := range f.Items {
		if top := item.top().Object.Ref(); item.unpicked && item.Parent != nil && stored[top] != nil {
			checkReader(top, item.reads)
		}
	}
}
