package artifactgenerator

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// artifacts translates ExternalArtifacts.
type artifacts struct {
	fetcher  *source.Fetcher
	lockdown flux.Lockdown
}

// API implements addon.Frontend.
func (artifacts) API() addon.API {
	return addon.API{Name: flux.GeneratorAPI, Kind: fluxapi.ExternalArtifact, Original: original}
}

// made is the last artifact, and the digest of what it was made from.
type made struct {
	inputs string
	value  any
	err    error
}

// Build implements addon.Frontend. With an error there is no artifact: the last ones are of another
// revision, at which an object may have been elsewhere.
func (a artifacts) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	last, known := env.Previous().(*made)
	if !known {
		last = &made{}
	}
	unit := &addon.Unit{Content: addon.Artifact{}, Memo: last}
	text := o.Annotations[annotationRecipe]
	if text == "" {
		return unit, a.usePublished(o, unit, last)
	}
	var r recipe
	record := format.Record{Name: "annotation " + annotationRecipe, Version: recipeFormat, Repair: "delete this ExternalArtifact so that its generator recreates it"}
	if err := record.Decode([]byte(text), &r); err != nil {
		return unit, err
	}
	sources, inputs := map[string]*flux.Files{}, []any{text}
	for _, from := range r.Sources {
		ref, err := a.lockdown.Source(o.Ref(), from.Kind, from.Namespace, from.Name)
		if err == nil && ref == o.Ref() {
			err = fault.Stallf("is its own source")
		}
		if err == nil {
			sources[from.Alias], err = flux.FilesOf(ctx, env, ref)
		}
		if err != nil {
			return unit, err
		}
		inputs = append(inputs, sources[from.Alias].ContentDigest, sources[from.Alias].Revision)
	}
	if digest := object.Digest(inputs...); digest != last.inputs {
		*last = made{inputs: digest}
		if files, err := generate(o.Ref(), r.Artifact, sources); err != nil {
			last.err = fault.WithReason(fluxmeta.BuildFailedReason, fault.Stall(err))
		} else {
			last.value = files
		}
	}
	unit.Content = addon.Artifact{Value: last.value}
	return unit, last.err
}

func generate(ref object.Ref, wanted watcherv1.OutputArtifact, sources map[string]*flux.Files) (*flux.Files, error) {
	for _, alias := range aliasesOf(wanted) {
		if sources[alias] == nil {
			return nil, fmt.Errorf("@%s is not among the sources", alias)
		}
	}
	out := &tree{content: map[string][]byte{}, copied: map[string]flux.Location{}}
	for _, operation := range wanted.Copy {
		if err := out.copy(operation, sources); err != nil {
			return nil, fmt.Errorf("copy from %s: %w", operation.From, err)
		}
	}
	artifact, err := source.ArtifactFromFiles(out.content)
	if err != nil {
		return nil, err
	}
	if from := sources[strings.TrimPrefix(wanted.Revision, "@")]; from != nil {
		artifact.Revision = from.Revision
	}
	if from := sources[strings.TrimPrefix(wanted.OriginRevision, "@")]; from != nil {
		const key = watcherv1.ArtifactOriginRevisionAnnotation
		artifact.Metadata = map[string]string{key: cmp.Or(from.Metadata[key], from.Revision)}
	}
	return &flux.Files{Artifact: artifact, Source: ref, Copied: out.copied}, nil
}

// usePublished takes the artifact that another controller has put in the status.
func (a artifacts) usePublished(o *object.Object, unit *addon.Unit, last *made) error {
	unit.ServedBy = "the controller that made it"
	var stored sourcev1.ExternalArtifact
	if err := o.Decode(&stored); err != nil {
		return fault.Stall(err)
	}
	if published := stored.Status.Artifact; published != nil {
		if digest := object.Digest(published.URL, published.Digest, published.Revision); digest != last.inputs {
			*last = made{inputs: digest, value: flux.PublishedTree(a.fetcher, *published)}
		}
		unit.Content = addon.Artifact{Value: last.value}
		return nil
	}
	if ready := meta.FindStatusCondition(stored.Status.Conditions, fluxmeta.ReadyCondition); ready != nil && ready.Message != "" {
		return fault.WithCause(addon.CauseInForeignStatus(ready.Message), fault.Waitf("%s", ready.Message))
	}
	return fault.Waitf("waits for %s", unit.ServedBy)
}

// Report implements addon.Frontend.
func (artifacts) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var stored sourcev1.ExternalArtifact
	if err := o.Decode(&stored); err != nil || o.Deleting() {
		return addon.Report{}, err
	}
	status, message := stored.Status, ""
	if files, generated := unit.Artifact().(*flux.Files); generated {
		next := &fluxmeta.Artifact{Revision: files.Revision, Digest: files.Digest, Size: &files.Size, Metadata: files.Metadata, LastUpdateTime: metav1.Now()}
		if old := status.Artifact; old != nil && old.Digest == next.Digest && old.Revision == next.Revision {
			next.LastUpdateTime = old.LastUpdateTime
		}
		status.Artifact, message = next, fmt.Sprintf("stored artifact for revision '%s'", files.Revision)
	}
	conditions := flux.ArtifactConditions(status.Conditions, o, outcome, fluxmeta.SucceededReason, message)
	status.Conditions = conditions.List
	return addon.Report{Status: status, Events: conditions.Events}, nil
}
