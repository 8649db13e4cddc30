package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/api/crds"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// KindUnserved is the kind of the warning for an object that its set will pass over.
const KindUnserved = "unserved kind"

func (item *Item) rendered() []*object.Object {
	if item.Rendering == nil || item.Rendering.Err != nil {
		return nil
	}
	return item.Rendering.Objects
}

// checkRendered checks what only the charts could tell: their own objects, objects of the kinds that
// they define, and that no object has two owners.
func (f *Folder) checkRendered(ctx context.Context) {
	checker := f.checker.WithChartCRDs(keelsonschema.CRDsAmong(f.chartCRDs())...)
	for _, item := range f.Items {
		if warning := addon.Unserved(f.options.Frontends, f.apis, item.Object.Ref()); warning != "" {
			item.unserved = true
			f.Problems = append(f.Problems, manifest.Problem{Position: item.at(), Severity: manifest.Warning, Message: warning, Kind: KindUnserved})
		} else if _, known := f.checker.Namespaced(item.Object.Ref().GroupKind()); !known && item.Parent == nil {
			f.checkSchema(item, checker)
			f.replace(item)
		} else if !known && item.hasFile() && !item.ignored {
			f.addProblems(item.Parent, f.checkMember(item, checker)...)
		}
	}
	f.checkFieldsInCluster(ctx, checker)
	claimants := map[object.Ref]*Item{}
	// Of two releases that want one object, the later has the error.
	tenants := slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool { return !item.OfTenant() })
	for _, item := range append(slices.DeleteFunc(slices.Clone(f.Items), (*Item).OfTenant), tenants...) {
		if item.Unit.Release() != nil && item.Unit.Kubeconfig == nil && item.Unit.Ignored == "" {
			f.checkOwnership(ctx, item, claimants)
			f.checkChartObjects(item, checker)
		}
	}
}

// checkOwnership reports the first object that a release would be refused, because a set or an earlier
// release of the folder wants it too. It adds the release's objects to claimants.
func (f *Folder) checkOwnership(ctx context.Context, item *Item, claimants map[object.Ref]*Item) {
	facts := changeset.Facts{Addon: item.Object.Ref(), Revision: changeset.Install}
	others := map[object.Ref]*Item{}
	for _, ref := range append([]object.Ref{item.Unit.Release().Ref()}, object.Refs(item.rendered())...) {
		other := claimants[ref]
		if other == nil && f.byRef[ref] != item && !f.byRef[ref].yields() {
			other = f.byRef[ref]
		}
		claimants[ref] = item
		if other != nil {
			others[ref] = other
			facts.Objects = append(facts.Objects, changeset.Object{Ref: ref, Desired: &object.Object{}, Peers: []changeset.Peer{{Wants: true}}})
		}
	}
	if len(others) == 0 {
		return
	}
	if stored, _ := (folderEnv{f, item}).Stored(ctx); stored != nil { // One that cannot be read counts as new.
		facts.Revision = changeset.Upgrade
	}
	for _, change := range changeset.Decide(item.Unit, facts) {
		if change.Action == changeset.Refuse {
			f.report(item, manifest.Error, fmt.Errorf("%s also comes from %s; keep it in only one of them", change.Ref, others[change.Ref].at()))
			return
		}
	}
}

// yields reports whether the item is a member that its set leaves to any other owner.
func (item *Item) yields() bool {
	if item == nil || item.Parent == nil {
		return false
	}
	policy := item.Parent.Unit.Objects().PolicyOf(item.Object.Ref(), nil, nil)
	return item.ignored || policy.OnConflict == addon.Yield || policy.Ownership != addon.Owned
}

// chartCRDs returns the charts' and the sets' CRDs for kinds that the folder or a chart uses. The others may be
// large, and are not parsed.
func (f *Folder) chartCRDs() []manifest.Object {
	used := map[schema.GroupKind]bool{}
	for _, item := range f.Items {
		for _, o := range append([]*object.Object{item.Object}, item.rendered()...) {
			used[o.Ref().GroupKind()] = true
		}
	}
	var found []manifest.Object
	for _, item := range f.Items {
		if item.Parent != nil && item.Object.Ref().GroupKind() == object.CRD {
			if definition, ok := item.Object.Definition(); ok && used[definition.Kind] {
				found = append(found, item.source)
			}
		}
		if item.Rendering == nil || !slices.ContainsFunc(item.Rendering.Defines(), func(d object.Definition) bool { return used[d.Kind] }) {
			continue
		}
		for _, o := range item.Rendering.Everything() {
			definition, ok := o.Definition()
			// The cluster's CRD may well stay in place of that of a crds folder.
			mayStay := slices.Contains(item.Rendering.CRDs, o) && f.options.Cluster != nil && f.base.Serves(definition.Kind.WithVersion(""))
			if ok && used[definition.Kind] && !mayStay {
				found = append(found, manifest.Object{Unstructured: o.ToUnstructured()})
			}
		}
	}
	return found
}

// replace places an object again, now that the scope of its kind may be known.
func (f *Folder) replace(item *Item) {
	o := object.FromUnstructured(item.source.Unstructured)
	delete(f.byRef, item.Object.Ref())
	item.Object, item.written = placed(o, f.apis.Place(o.Ref(), f.options.Namespace)), nil
	if !f.options.WithoutSettings {
		f.adjust(item)
	}
	if first := f.byRef[item.Object.Ref()]; first != nil && !first.yields() {
		f.Problems.Errorf(item.at(), "%s is defined twice; the other is at %s", item.Object.Ref(), first.at())
	}
	f.byRef[item.Object.Ref()] = item
}

func (f *Folder) checkChartObjects(item *Item, checker *keelsonschema.Checker) {
	for _, o := range item.rendered() {
		if o.Ref().GroupKind() == object.CRD || f.servedOnlyByCluster(o.GroupVersionKind()) {
			continue
		}
		rendered, severity := manifest.Object{Unstructured: o.ToUnstructured()}, manifest.Error
		if item.incomplete {
			severity = manifest.Warning
		}
		for _, problem := range checker.CheckValues(rendered) {
			f.reportKind(item, severity, "rendered "+problem.Kind, errors.New("the chart renders "+problem.Message))
		}
		// Helm decides what becomes of an unknown field in a chart.
		for _, problem := range checker.CheckFields(rendered) {
			f.reportKind(item, manifest.Warning, "rendered "+problem.Kind, errors.New("the chart renders "+problem.Message))
		}
	}
}

// checkGraph orders the items, and reports dependencies that can never be met.
func (f *Folder) checkGraph(ctx context.Context) {
	for _, item := range f.Items {
		unit := item.Unit
		if unit == nil && item.Frontend != nil {
			unit = &addon.Unit{}
		}
		node, err := addon.NodeOf(item.Object, unit, item.reads)
		f.report(item, manifest.Error, err)
		if unit != nil && unit.Release() != nil && unit.Kubeconfig == nil {
			node = addon.WithFacts(node, item.Object, addon.Describe(unit.Release().Spec))
			if item.Rendering != nil {
				node = addon.WithFacts(node, item.Object, item.Rendering.Describe())
			}
		}
		if item.Parent != nil {
			node.Parent = item.Parent.Object.Ref()
		}
		if item.Parent != nil && item.Frontend != nil {
			stored, _ := folderEnv{f, item}.Stored(ctx) // One that cannot be read counts as new.
			node.Stored = stored != nil
		}
		f.Graph.Put(node)
	}
	for _, item := range f.Items {
		node, _ := f.Graph.Node(item.Object.Ref())
		f.checkNamespaces(ctx, item, node)
		if len(node.DependsOn) == 0 {
			continue
		}
		unknown, err := f.Graph.Check(node.Ref)
		field := []string{"metadata", "annotations", keelsonv1.AnnotationDependsOn}
		if item.Object.Annotations[keelsonv1.AnnotationDependsOn] == "" {
			field = []string{"spec"}
		}
		f.report(item, manifest.Error, fault.AtField(err, field...))
		for _, dependency := range unknown {
			if severity, err := f.findElsewhere(ctx, item, dependency.On); err != nil {
				// By Flux's and kraan's habits, a dependency may well be in another folder or repository.
				if len(field) == 1 && f.options.Cluster == nil {
					severity = manifest.Warning
				}
				f.report(item, severity, fault.AtField(err, field...))
			}
		}
	}
}

// findElsewhere looks for a dependency among the charts' objects, and in the cluster.
func (f *Folder) findElsewhere(ctx context.Context, item *Item, pattern object.Pattern) (manifest.Severity, error) {
	ref, named := pattern.Ref(f.apis.FindKind)
	severity := manifest.Error
	if named && ref.GroupKind() == object.CRD && crds.Has(ref.Name) {
		return severity, nil // Keelson installs it.
	}
	for _, other := range f.Items {
		if named && other.Rendering != nil && slices.Contains(object.Refs(other.Rendering.Everything()), ref) {
			if other == item {
				return severity, fmt.Errorf("depends on %s, which it installs itself", pattern)
			}
			return severity, nil
		}
		// It may be among objects that could not be read.
		if unread := other.Unit != nil && other.Unit.Release() != nil && other.Rendering == nil; (named && unread) || (other.incomplete && other.Unit != nil && other.Unit.Objects() != nil) {
			severity = manifest.Warning
		}
	}
	if f.options.Cluster == nil {
		if f.options.Loaded != nil {
			severity = manifest.Warning // They are for a fleet, whose clusters are each checked in their turn.
		}
		return severity, fmt.Errorf("depends on %s, which is not in the manifests", pattern)
	}
	if named {
		if live, err := f.options.Cluster.Fetch(ctx, ref, ""); live != nil || err != nil {
			return severity, err
		}
	}
	for _, frontend := range f.options.Frontends {
		stored, err := f.view().List(ctx, cluster.Query{Kind: frontend.API().Kind.GroupKind()})
		if err != nil || slices.ContainsFunc(object.Refs(stored), pattern.Matches) {
			return severity, err
		}
	}
	return severity, fmt.Errorf("depends on %s, which is neither in the manifests nor in the cluster", pattern)
}

// checkNamespaces warns of a wait that will not end unless something outside the folder ends it.
func (f *Folder) checkNamespaces(ctx context.Context, item *Item, node graph.Node) {
	if f.options.Cluster == nil || item.invalid || (item.Parent != nil && item.Parent.Unit.Kubeconfig != nil) {
		return
	}
	for _, fact := range node.Needs {
		if fact.Reason != graph.Namespace || len(f.Graph.Providers(fact)) > 0 {
			continue
		}
		query := cluster.Query{Kind: object.Namespace, MetadataOnly: true}
		if found, err := f.view().Find(ctx, query, object.NewRef(object.Namespace, "", fact.Name)); found == nil && err == nil {
			f.reportKind(item, manifest.Warning, "missing namespace", fmt.Errorf("it will wait for Namespace %s, which does not exist and which nothing here creates", fact.Name))
		}
	}
}
