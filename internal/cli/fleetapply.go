package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/preflight"
)

type fleetApplyCommand struct {
	fleetRun
	input  files
	dryRun bool
}

func newFleetApplyCommand(c *connection) *cobra.Command {
	a := &fleetApplyCommand{fleetRun: fleetRun{connection: c}}
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Roll the manifests out to the clusters of the Rollout among them",
		Long: `Apply checks the manifests as each cluster will get them, stores them on the hub, and works until
the Rollout is complete, halts, or waits for approval. Run again, it goes on where it stopped,
retries the clusters that failed, and catches up those that were down.`,
		Example: `  keelson fleet apply -f rollout.yaml -f addons/
  keelson fleet apply -f rollout.yaml -f addons/ --dry-run`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	a.input.registerFolder(cmd)
	a.register(cmd)
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "check everything and show each cluster's wave, but store nothing")
	return cmd
}

func (a *fleetApplyCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	s, unreachable := a.connect(cmd)
	options, err := a.input.options(cmd, a.connection, s)
	if err != nil {
		return err
	}
	loaded := manifest.Load(options.Paths, options.Stdin, manifest.Options{})
	r, folder, err := readFleet(ctx, cmd.ErrOrStderr(), loaded, options)
	if err := errors.Join(err, unreachable); err != nil {
		return err
	}
	plan, err := a.plan(ctx, s, r)
	if err == nil {
		options.Set = r.Name
		removals, unreadable := fleet.Store{Hub: s.cluster}.CheckRemovals(ctx, r, folder, loaded.Contents)
		err = errors.Join(unreadable, printProblems(cmd.ErrOrStderr(), append(removals, checkFleet(ctx, plan, folder, options)...)))
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	if a.dryRun {
		result := rolloutResult{Name: r.Name, Message: "nothing was changed", Clusters: plan.Order()}
		return a.output.print(cmd.OutOrStdout(), result, result.printClusters)
	}
	if err := operator.Prepare(ctx, s.cluster, operator.Needed(s.frontends, []schema.GroupKind{fleet.Kind.GroupKind()})); err != nil {
		return err
	}
	if r, err = (fleet.Store{Hub: s.cluster}).Apply(ctx, r, folder); err != nil {
		return err
	}
	return a.finish(cmd, s, r)
}

// offline checks objects that were read already, for no cluster in particular.
func offline(options preflight.Options, objects []manifest.Object) preflight.Options {
	options.Cluster, options.Offline = nil, true
	return options.OnlyFor(objects)
}

// readFleet parts the manifests into the one Rollout, which it checks, and the folder that it carries.
func readFleet(ctx context.Context, stderr io.Writer, loaded manifest.Result, options preflight.Options) (*keelsonv1.Rollout, *fleet.Folder, error) {
	problems := loaded.Problems.With(loaded.Contents.Suspicious())
	if options.Strict {
		problems.MakeStrict()
	}
	if err := printProblems(stderr, problems); err != nil {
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
	checked, err := check(ctx, stderr, offline(options, rollouts))
	if err != nil {
		return nil, nil, err
	}
	r := &keelsonv1.Rollout{}
	return r, folder, checked.Objects()[0].Decode(r)
}

func (a *fleetApplyCommand) plan(ctx context.Context, s *session, r *keelsonv1.Rollout) (*fleet.Plan, error) {
	if r.Spec.Clusters.Placement != nil && len(a.input.sources) > 0 {
		return nil, errors.New("--source cannot be used with a placement, since a ManifestWork would show every file of that folder")
	}
	for _, named := range r.Spec.Clusters.Contexts {
		if _, err := a.contextConfig(named.Name); err != nil {
			return nil, fmt.Errorf("spec.clusters.contexts: %w", err)
		}
	}
	hub := s.cluster.NewView(func() {})
	defer hub.Close()
	clusters, err := fleet.Discover(ctx, hub, r)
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
