// Package rehearsal lets a folder that was written for a real cluster get through a sandbox, and tells
// from the add-ons' statuses what went wrong there.
package rehearsal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

// StandIns takes the place of what only the real cluster has, and records each such assumption. The
// sandbox itself stands in for what the API server and the nodes miss.
type StandIns struct {
	cluster   *cluster.Cluster
	frontends []addon.Frontend

	mu      sync.Mutex
	assumed map[sandbox.Assumption]bool
	// revision is that of the last Survey.
	revision *revision
	// granted holds what the real cluster is taken to have, since a folder that is no change has needed it.
	granted map[string]bool
}

// New returns the stand-ins for one sandbox.
func New(c *cluster.Cluster, frontends []addon.Frontend) *StandIns {
	return &StandIns{cluster: c, frontends: frontends, assumed: map[sandbox.Assumption]bool{}, granted: map[string]bool{}, revision: &revision{}}
}

// Assume records an assumption. The message completes a sentence that begins with the object's name.
func (s *StandIns) Assume(ref object.Ref, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assumed[sandbox.Assumption{Object: ref, Message: message}] = true
}

// Assumptions returns those that have been made, with those of the sandbox, the like ones together.
func (s *StandIns) Assumptions(ofSandbox ...sandbox.Assumption) []sandbox.Assumption {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.AppendSeq(ofSandbox, maps.Keys(s.assumed))
	slices.SortFunc(all, func(a, b sandbox.Assumption) int {
		return cmp.Or(cmp.Compare(a.Message, b.Message), object.Compare(a.Object, b.Object))
	})
	return slices.Compact(all)
}

func (s *StandIns) current() *revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revision
}

// grants reports whether the real cluster is taken to have something that the folder needs and lacks. The
// base works there, so it has all that the base needs. What only a change needs is that change's mistake.
func (s *StandIns) grants(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.granted[id] = s.granted[id] || !s.revision.isChange
	return s.granted[id]
}

// standsInFor reports whether an object that does not exist is one that only the real cluster has.
func (s *StandIns) standsInFor(ref object.Ref) bool {
	r := s.current()
	if r.defined[ref] || r.dropped[ref] {
		return false
	}
	return ref.GroupKind() == object.Secret || s.grants(ref.ID())
}

// passedOver says why the add-ons of a kind are not rehearsed.
var passedOver = map[schema.GroupKind]string{
	{Group: keelsonv1.GroupName, Kind: keelsonv1.RolloutKind}:                   "it changes other clusters",
	{Group: openshiftv1.GroupName, Kind: openshiftv1.KubeControllerManagerKind}: "it changes the control plane's machines",
}

// Build is an addon.Builder. No unit that it returns leads to another cluster.
func (s *StandIns) Build(ctx context.Context, frontend addon.Frontend, o *object.Object, env addon.Env) (*addon.Unit, error) {
	passOver := func(why string) (*addon.Unit, error) {
		s.Assume(o.Ref(), "is skipped, because "+why)
		return &addon.Unit{Ignored: "it is not rehearsed, because " + why}, nil
	}
	if why := passedOver[o.Ref().GroupKind()]; why != "" {
		return passOver(why)
	}
	unit, err := frontend.Build(ctx, s.withLocalFiles(o), s.wrap(env, o))
	if unit == nil {
		return nil, err
	} else if unit.Kubeconfig != nil || unit.Remote != nil {
		return passOver("it installs into another cluster")
	}
	if release := unit.Release(); release != nil && release.Jobs != nil && release.Jobs.Wanted {
		release.Jobs.Wanted = false
		s.Assume(o.Ref(), "is installed without its Job, because the sandbox runs no containers")
	}
	if set := unit.Objects(); set != nil {
		set.Checks = slices.DeleteFunc(set.Checks, func(ref object.Ref) bool {
			return s.assumeIf(s.standsInFor(ref), ref, "counts as ready, although no manifest has it")
		})
	}
	unit.DependsOn = slices.DeleteFunc(unit.DependsOn, func(dependency graph.Dependency) bool {
		on := dependency.On.String()
		elsewhere := s.current().unknown[on] && !dependency.Conditional && s.grants("dependency "+on)
		return s.assumeIf(elsewhere, o.Ref(), "does not wait for "+on+", which no manifest has")
	})
	if unit.Health == nil {
		unit.Health, _ = addon.HealthChecks(o) // The caller reports its error.
	}
	unit.Health = unit.Health.Assuming(s.isUnattended, s.noteUnattended)
	return unit, err
}

func (s *StandIns) assumeIf(holds bool, ref object.Ref, message string) bool {
	if holds {
		s.Assume(ref, message)
	}
	return holds
}

// isUnattended reports whether a kind's controller would run in a pod.
func (s *StandIns) isUnattended(kind schema.GroupKind) bool {
	return isCustom(kind.Group) && !slices.ContainsFunc(s.frontends, func(f addon.Frontend) bool { return f.API().Kind.GroupKind() == kind })
}

// isCustom reports whether only a CRD or an aggregated server can bring a group.
func isCustom(group string) bool {
	return strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) && group != object.CRD.Group && group != object.APIService.Group
}

func (s *StandIns) noteUnattended(o *object.Object, readyAnyway bool) {
	if s.cluster != nil && (!readyAnyway || s.cluster.APIs().HasStatus(o.GroupVersionKind())) {
		s.Assume(o.Ref(), "counts as ready, because its operator does not run")
	}
}

// withLocalFiles has a source offer the folder that stands in for it, which has no signature.
func (s *StandIns) withLocalFiles(o *object.Object) *object.Object {
	name, local := s.current().sources[o.Ref()]
	if !local {
		return o
	}
	u := o.ToUnstructured()
	if name != "" {
		_ = unstructured.SetNestedField(u.Object, name, "metadata", "annotations", keelsonv1.AnnotationContent) // They are a map, if there are any.
	}
	if _, verifies, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "verify"); verifies {
		unstructured.RemoveNestedField(u.Object, "spec", "verify")
		s.Assume(o.Ref(), "is not verified, because a local folder is used instead")
	}
	return object.FromUnstructured(u)
}

// mentions reports whether an object has a name anywhere in it.
func mentions(o *object.Object, name string) bool {
	data, _ := o.MarshalJSON() // It is kept as JSON.
	return strings.Contains(string(data), name)
}
