package workflow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// FleetApply is a Rollout and its folder, checked for every cluster, and not stored yet.
type FleetApply struct {
	session *Session
	folder  *fleet.Folder
	// Plan has the Rollout, and the wave of each cluster.
	Plan *fleet.Plan
}

// CheckFleetApply checks the manifests as each cluster will get them, and writes nothing. unreachable
// is the error of connecting to the hub, if any: problems in the files are reported all the same.
func (s *Session) CheckFleetApply(ctx context.Context, options preflight.Options, explicit Explicit, unreachable error) (*FleetApply, error) {
	loaded := manifest.Load(options.Paths, options.Stdin, manifest.Options{})
	r, folder, err := s.readFleet(ctx, loaded, options)
	if err := errors.Join(err, unreachable); err != nil {
		return nil, err
	}
	plan, err := s.planFleet(ctx, r, options)
	if err == nil {
		err = s.checkFleetNamespace(ctx, r.Name, folder, options, explicit)
	}
	if err == nil {
		options.Set = r.Name
		removals, unreadable := fleet.Store{Hub: s.Cluster}.CheckRemovals(ctx, r, folder, loaded.Contents)
		err = errors.Join(unreadable, s.reportProblems(append(removals, checkFleet(ctx, plan, folder, options)...)))
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	return &FleetApply{session: s, folder: folder, Plan: plan}, nil
}

// checkFleetNamespace refuses to move a stored Rollout's objects only because the context's namespace has changed.
func (s *Session) checkFleetNamespace(ctx context.Context, name string, folder *fleet.Folder, options preflight.Options, explicit Explicit) error {
	stored, err := fleet.Store{Hub: s.Cluster}.Get(ctx, name)
	if errors.Is(err, fleet.ErrNoRollout) {
		return nil
	} else if err != nil {
		return err
	}
	before, err := fleet.ReadFolder(ctx, s.Cluster, stored)
	if err != nil {
		return nil //nolint:nilerr // Applying again is the cure for content that is gone.
	}
	read, err := preflight.Read(ctx, offline(options, folder.Objects))
	if err != nil {
		return err
	}
	return identityOf(read, origin{}, folder.Namespace, explicit).checkNamespaceWas(fleet.Ref(name).String(), before.Namespace)
}

// Store records the Rollout and its folder on the hub.
func (f *FleetApply) Store(ctx context.Context) (*keelsonv1.Rollout, error) {
	s := f.session
	if err := operator.Prepare(ctx, s.Cluster, operator.Needed(s.Frontends, []schema.GroupKind{fleet.Kind.GroupKind()})); err != nil {
		return nil, err
	}
	return fleet.Store{Hub: s.Cluster}.Apply(ctx, f.Plan.Rollout, f.folder)
}

// offline checks objects that were read already, for no cluster in particular.
func offline(options preflight.Options, objects []manifest.Object) preflight.Options {
	options.Cluster, options.Offline = nil, true
	return options.OnlyFor(objects)
}

// readFleet splits the manifests into the one Rollout, which it checks, and the folder that it carries.
func (s *Session) readFleet(ctx context.Context, loaded manifest.Result, options preflight.Options) (*keelsonv1.Rollout, *fleet.Folder, error) {
	problems := loaded.Problems.With(loaded.Contents.Suspicious())
	if options.Strict {
		problems.MakeStrict()
	}
	if err := s.reportProblems(problems); err != nil {
		return nil, nil, err
	}
	folder := &fleet.Folder{Namespace: options.Namespace, Files: map[string][]byte{}}
	var rollouts []manifest.Object
	for _, o := range loaded.Objects {
		if o.GroupVersionKind().GroupKind() == fleet.Kind.GroupKind() {
			rollouts = append(rollouts, o)
		} else {
			folder.Objects = append(folder.Objects, o)
		}
	}
	switch {
	case len(rollouts) == 0:
		return nil, nil, errors.New("the manifests hold no Rollout, which names the clusters; add its file with another -f")
	case len(rollouts) > 1:
		return nil, nil, fmt.Errorf("the manifests hold a Rollout at %s and another at %s; apply one at a time", rollouts[0].Position, rollouts[1].Position)
	case len(folder.Objects) == 0:
		return nil, nil, errors.New("the manifests hold nothing but the Rollout; add its folder with another -f")
	}
	// A misspelt approval or selector would widen the rollout.
	options.Strict, options.StandIns = true, nil
	checked, err := s.Check(ctx, offline(options, rollouts))
	if err != nil {
		return nil, nil, err
	}
	r := &keelsonv1.Rollout{}
	return r, folder, checked.Objects()[0].Decode(r)
}

func (s *Session) planFleet(ctx context.Context, r *keelsonv1.Rollout, options preflight.Options) (*fleet.Plan, error) {
	if r.Spec.Clusters.Placement != nil && len(options.StandIns) > 0 {
		return nil, errors.New("--source cannot be used with a placement, since a ManifestWork would show every file of that folder")
	}
	for _, named := range r.Spec.Clusters.Contexts {
		if _, err := s.settings.Rollout.Context(named.Name); err != nil {
			return nil, fmt.Errorf("spec.clusters.contexts: %w", err)
		}
	}
	hub := s.Cluster.NewView(func() {})
	defer hub.Close()
	// Only the stored status has the clusters that an outage has taken out of a Placement.
	known := *r
	if stored, err := (fleet.Store{Hub: s.Cluster}).Get(ctx, r.Name); err == nil {
		known.Status = stored.Status
	} else if !errors.Is(err, fleet.ErrNoRollout) {
		return nil, err
	}
	clusters, err := fleet.Discover(ctx, hub, &known)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Name, err)
	} else if len(clusters) == 0 {
		return nil, fmt.Errorf("%s selects no cluster to check the manifests for", r.Name)
	}
	return fleet.NewPlan(r, clusters), nil
}

// checkFleet replaces the variables of every cluster, and runs every check once for each
// combination of overrides. It adds the local files that the objects name to the folder.
func checkFleet(ctx context.Context, plan *fleet.Plan, folder *fleet.Folder, options preflight.Options) (all manifest.Problems) {
	told, checked := map[manifest.Problem]bool{}, map[string]bool{}
	packed := map[int]string{}
	options.Folders = preflight.Folders{}
	if err := scanFleet(ctx, plan, folder, options); err != nil {
		all.Errorf(manifest.Position{File: plan.Rollout.Name}, "%v", err)
		return all
	}
	for _, t := range plan.Targets {
		delivery, problems := plan.Deliver(folder, t)
		if variant := variantOf(t, delivery); !checked[variant] && !problems.HasErrors() {
			checked[variant] = true
			plain, _ := delivery.Split()
			if plan.Rollout.Spec.Clusters.Placement != nil {
				problems = append(problems, checkExposed(ctx, options, plain)...)
			}
			result, err := preflight.Check(ctx, offline(options, plain))
			if err != nil {
				all.Errorf(manifest.Position{File: t.Name}, "%v", err)
				return all
			}
			maps.Copy(folder.Files, result.Content)
			problems = slices.Concat(problems, result.Problems)
			for i, o := range delivery.Objects[:len(folder.Objects)] {
				name := o.GetAnnotations()[keelsonv1.AnnotationContent]
				if other, seen := packed[i]; seen && other != name && !result.Problems.HasErrors() {
					problems.Errorf(o.Position, "%s %s: a variable cannot choose a local chart", o.GetKind(), o.GetName())
				}
				packed[i] = name
			}
		}
		for _, problem := range problems {
			if !told[problem] {
				told[problem] = true
				problem.Message += " (for cluster " + t.Name + ")"
				all = append(all, problem)
			}
		}
	}
	for i, name := range packed {
		o := folder.Objects[i]
		if name != "" {
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{keelsonv1.AnnotationContent: name}))
		}
	}
	all.Sort()
	return all
}

// scanFleet finds the files that any cluster needs of the folders that --source names, since all get the same ones.
func scanFleet(ctx context.Context, plan *fleet.Plan, folder *fleet.Folder, options preflight.Options) error {
	if len(options.StandIns) == 0 {
		return nil
	}
	for _, t := range plan.Targets {
		delivery, _ := plan.Deliver(folder, t) // The checks report its problems.
		plain, _ := delivery.Split()
		if err := preflight.Scan(ctx, offline(options, plain)); err != nil {
			return err
		}
	}
	return nil
}

func checkExposed(ctx context.Context, options preflight.Options, objects []manifest.Object) manifest.Problems {
	problems, err := preflight.CheckExposed(ctx, options, objects)
	if err != nil {
		problems.Errorf(manifest.Position{}, "%v", err)
	}
	return problems
}

// variantOf is equal for clusters that have the same overrides and name the same charts.
func variantOf(t *fleet.Target, delivery *fleet.Delivery) string {
	variant := fmt.Sprint(t.Overrides)
	for _, o := range delivery.Objects {
		chart, _, _ := unstructured.NestedString(o.Object, "spec", "chart")
		variant += " " + chart
	}
	return variant
}
