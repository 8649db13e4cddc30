package workflow

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Limits says what a user's rights keep from an Observation.
type Limits struct {
	// Recorded says why each state is the one in the add-on's stored status, and not judged on live objects.
	Recorded string `json:"recorded,omitempty"`
	// Hidden are the kinds of add-on that may not be listed, and Narrowed those that may be only in Namespace.
	Hidden    []string `json:"hidden,omitempty"`
	Narrowed  []string `json:"narrowed,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
}

// observeAsPermitted is Observe for a user who may not have the rights for it. An engine would report each
// refusal as a failure of the add-on, so such a user gets the stored statuses.
func (s *Session) observeAsPermitted(ctx context.Context, namespace string, visit func(engine.Snapshot, Limits)) error {
	reason := "you may not list Secrets, which hold the manifests and Helm's records"
	_, err := s.Cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		err = s.Observe(ctx, func(snapshot engine.Snapshot) bool {
			visit(snapshot, Limits{})
			return false
		})
		reason = fmt.Sprint(err)
	}
	if !apierrors.IsForbidden(err) {
		return err
	}
	return s.Cluster.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		objects, limits, err := listAddons(ctx, view, s.Frontends, namespace)
		if err == nil {
			limits.Recorded = reason
			visit(recordedSnapshot(objects), limits)
		}
		return false, err
	})
}

// listAddons reads a kind in one namespace if it may not be read in all.
func listAddons(ctx context.Context, view *cluster.View, frontends []addon.Frontend, namespace string) (all []*object.Object, limits Limits, err error) {
	for _, frontend := range frontends {
		kind := frontend.API().Kind
		query := cluster.Query{Kind: kind.GroupKind(), Version: kind.Version}
		found, err := view.List(ctx, query)
		if resource, _ := view.APIs().Resource(kind); apierrors.IsForbidden(err) && resource.Namespaced {
			query.Namespace = namespace
			found, err = view.List(ctx, query)
		}
		switch {
		case apierrors.IsForbidden(err):
			limits.Hidden = append(limits.Hidden, kind.Kind)
		case err != nil:
			return nil, limits, err
		case query.Namespace != "":
			limits.Narrowed, limits.Namespace = append(limits.Narrowed, kind.Kind), namespace
		}
		all = append(all, found...)
	}
	return all, limits, nil
}

// recordedSnapshot has only the edges that the add-ons' own objects declare.
func recordedSnapshot(objects []*object.Object) engine.Snapshot {
	byID := map[string]*object.Object{}
	for _, o := range objects {
		byID[o.Ref().ID()] = o
	}
	g := graph.New()
	for _, o := range objects {
		node, _ := addon.NodeOf(o, &addon.Unit{DependsOn: dependsOnInSpec(o)}, nil) // The status tells of a bad annotation.
		if set := byID[o.Annotations[apply.AnnotationOwner]]; set != nil && set != o {
			node.Parent = set.Ref()
		}
		g.Put(node)
	}
	snapshot := engine.Snapshot{Graph: g.Clone}
	for _, ref := range g.Order() {
		o := byID[ref.ID()]
		if o == nil {
			continue
		}
		row := engine.Row{Ref: ref, Lineage: g.Lineage(ref), Object: o, Outcome: addon.StoredOutcome(o)}
		// A set stores the cause of a member, and not which member that is.
		for _, member := range g.Members(ref) {
			if row.Cause.Type != "" && addon.StoredOutcome(byID[member.ID()]).Cause == row.Cause {
				row.WaitsFor = cmp.Or(row.WaitsFor, member)
			}
		}
		snapshot.Rows = append(snapshot.Rows, row)
	}
	return snapshot
}

// dependsOnInSpec reads the field in which an add-on of Flux's names others of its kind.
func dependsOnInSpec(o *object.Object) (dependencies []graph.Dependency) {
	var declared struct {
		Spec struct {
			DependsOn []object.Ref `json:"dependsOn"`
		} `json:"spec"`
	}
	if !strings.HasSuffix(o.Ref().Group, ".fluxcd.io") || o.Decode(&declared) != nil {
		return nil
	}
	for _, on := range declared.Spec.DependsOn {
		ref := object.NewRef(o.Ref().GroupKind(), cmp.Or(on.Namespace, o.Namespace), on.Name)
		dependencies = append(dependencies, graph.Dependency{On: object.PatternOf(ref), ByAPI: true})
	}
	return dependencies
}
