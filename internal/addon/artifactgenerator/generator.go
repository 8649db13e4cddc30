// Package artifactgenerator serves ArtifactGenerator, the API of Flux's source-watcher, and the
// ExternalArtifacts that it makes. A generator is a set of those, and each carries its own recipe.
package artifactgenerator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

const (
	// annotationRecipe holds a recipe as JSON.
	annotationRecipe = "keelson.dev/recipe"
	recipeFormat     = 1
)

// recipe is a generator's spec as far as it concerns one artifact.
type recipe struct {
	Format   int                         `json:"format"`
	Sources  []watcherv1.SourceReference `json:"sources"`
	Artifact watcherv1.OutputArtifact    `json:"artifact"`
}

// New returns the front ends of both kinds.
func New(fetcher *source.Fetcher, lockdown flux.Lockdown) []addon.Frontend {
	return []addon.Frontend{generators{}, artifacts{fetcher, lockdown}}
}

var original = addon.Original{
	Name: "source-watcher", Namespaces: flux.Namespaces,
	Leases: []string{"source-watcher-leader-election"}, Images: []string{"fluxcd/source-watcher"},
}

type generators struct{}

// API implements addon.Frontend.
func (generators) API() addon.API {
	return addon.API{Name: flux.GeneratorAPI, Kind: fluxapi.ArtifactGenerator, Uses: []string{flux.SourceAPI}, Finalizer: watcherv1.Finalizer, Original: original, ReportsReady: true}
}

// Build implements addon.Frontend.
func (generators) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	var generator, stored watcherv1.ArtifactGenerator
	set := &addon.ObjectSet{Owner: apply.SetOwner(o.Ref()), Prune: addon.PrunePolicy{Mode: addon.PruneLast}}
	unit := &addon.Unit{Content: set, Gate: addon.Gate{MembersContinue: true}}
	live, err := env.Stored(ctx)
	if live != nil {
		err = live.Decode(&stored)
	}
	if err != nil {
		return unit, err
	}
	for _, entry := range stored.Status.Inventory {
		// A tenant can write the status, so its namespaces are not trusted.
		set.Inventory = append(set.Inventory, object.NewRef(fluxapi.ExternalArtifact.GroupKind(), o.Namespace, entry.Name))
	}
	if err := o.Decode(&generator); err != nil {
		return unit, fault.Stall(err)
	}
	unit.Gate.Suspended, set.Revision = generator.IsDisabled(), object.Digest(generator.Spec)
	set.Load = func(context.Context) ([]*object.Object, error) { return membersOf(&generator) }
	return unit, fault.WithReason(watcherv1.ValidationFailedReason, fault.Stall(validate(generator.Spec)))
}

func validate(spec watcherv1.ArtifactGeneratorSpec) error {
	if spec.PathPattern != "" {
		return fault.AtField(errors.New("pathPattern is not supported; list each artifact under artifacts"), "spec", "pathPattern")
	}
	aliases, names := map[string]bool{}, map[string]bool{}
	for i, from := range spec.Sources {
		if aliases[from.Alias] {
			return fault.AtField(fmt.Errorf("two sources have the alias %s", from.Alias), "spec", "sources", strconv.Itoa(i))
		}
		aliases[from.Alias] = true
	}
	for i, artifact := range spec.OutputArtifacts {
		field := []string{"spec", "artifacts", strconv.Itoa(i)}
		if names[artifact.Name] {
			return fault.AtField(fmt.Errorf("two artifacts have the name %s", artifact.Name), field...)
		}
		names[artifact.Name] = true
		for _, alias := range aliasesOf(artifact) {
			if !aliases[alias] {
				return fault.AtField(fmt.Errorf("artifact %s uses @%s, which is not among the sources", artifact.Name, alias), field...)
			}
		}
	}
	return nil
}

func membersOf(generator *watcherv1.ArtifactGenerator) (members []*object.Object, err error) {
	for _, artifact := range generator.Spec.OutputArtifacts {
		used := aliasesOf(artifact)
		sources := slices.DeleteFunc(slices.Clone(generator.Spec.Sources), func(s watcherv1.SourceReference) bool { return !slices.Contains(used, s.Alias) })
		text, err := json.Marshal(recipe{Format: recipeFormat, Sources: sources, Artifact: artifact})
		if err != nil {
			return nil, err
		}
		member := &sourcev1.ExternalArtifact{
			ObjectMeta: metav1.ObjectMeta{Name: artifact.Name, Namespace: generator.Namespace, Annotations: map[string]string{}},
			Spec: sourcev1.ExternalArtifactSpec{SourceRef: &fluxmeta.NamespacedObjectKindReference{
				APIVersion: generator.APIVersion, Kind: generator.Kind, Namespace: generator.Namespace, Name: generator.Name,
			}},
		}
		member.SetGroupVersionKind(fluxapi.ExternalArtifact)
		if common := generator.Spec.CommonMetadata; common != nil {
			member.Labels = common.Labels
			maps.Copy(member.Annotations, common.Annotations)
		}
		member.Annotations[annotationRecipe] = string(text)
		o, err := object.FromTyped(member)
		if err != nil {
			return nil, err
		}
		members = append(members, o)
	}
	return members, nil
}

// Report implements addon.Frontend.
func (generators) Report(o *object.Object, _ *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var generator watcherv1.ArtifactGenerator
	if err := o.Decode(&generator); err != nil {
		return addon.Report{}, err
	}
	status := generator.Status
	status.LastHandledReconcileAt = o.Annotations[fluxmeta.ReconcileRequestAnnotation]
	if set := outcome.Set; set != nil {
		digests := map[object.Ref]string{}
		for _, member := range set.Members {
			var artifact sourcev1.ExternalArtifact
			if member.Live != nil && member.Live.Decode(&artifact) == nil && artifact.Status.Artifact != nil {
				digests[member.Ref] = artifact.Status.Artifact.Digest
			}
		}
		status.Inventory = nil
		for _, ref := range set.Inventory {
			status.Inventory = append(status.Inventory, watcherv1.ExternalArtifactReference{Name: ref.Name, Namespace: ref.Namespace, Digest: digests[ref]})
		}
	}
	conditions := flux.ArtifactConditions(status.Conditions, o, outcome, fluxmeta.SucceededReason, fmt.Sprintf("generated %d artifact(s)", len(status.Inventory)))
	status.Conditions = conditions.List
	return addon.Report{Status: status, Events: conditions.Events}, nil
}
