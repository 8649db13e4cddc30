// Package kustomization serves Kustomization, the API of Flux's kustomize-controller.
package kustomization

import (
	"cmp"
	"context"
	"strconv"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Flux's names for what it puts on objects, and reads from them.
const (
	fieldManager   = "kustomize-controller"
	keyPrefix      = "kustomize.toolkit.fluxcd.io/"
	labelName      = keyPrefix + "name"
	labelNamespace = keyPrefix + "namespace"
)

// Options are the settings of the front end.
type Options struct {
	flux.Lockdown
	// AllowUndefined reads an undefined variable as empty text, or refuses it. If it is nil, the repository's own Flux decides.
	AllowUndefined *bool
	// NoRemoteResources refuses a kustomization file that names a URL.
	NoRemoteResources bool
	// AgeSecret, as "namespace/name" or a name in Keelson's namespace, holds the keys of the
	// Kustomizations that name no Secret.
	AgeSecret string
	// VaultConfigMap, named likewise, lists the Vaults at which a Kustomization may log in as its service account.
	VaultConfigMap string
	// Builds, if set, is shared by the checks of several revisions.
	Builds *manifest.Builds
}

// Frontend translates Kustomizations.
type Frontend struct {
	options Options
	fetcher *source.Fetcher
}

// New returns the front end.
func New(fetcher *source.Fetcher, options Options) *Frontend {
	return &Frontend{options: options, fetcher: fetcher}
}

// API implements addon.Frontend.
func (f *Frontend) API() addon.API {
	return addon.API{
		Name: flux.KustomizationAPI, Kind: fluxapi.Kustomization, Finalizer: kustomizev1.KustomizationFinalizer,
		Uses: []string{flux.SourceAPI, flux.HelmReleaseAPI, flux.GeneratorAPI, flux.ResourceSetAPI}, Unserved: unserved(), ReportsReady: true,
		Original: addon.Original{
			Name: "kustomize-controller", Namespaces: flux.Namespaces,
			Leases: []string{"kustomize-controller-leader-election"}, Images: []string{"fluxcd/kustomize-controller"},
		},
	}
}

// Convert implements addon.Converter.
func (f *Frontend) Convert(manifest *unstructured.Unstructured) ([]string, error) {
	return flux.ConvertKustomization(manifest)
}

// memo is what Report, Preview and the next Build need of a Build.
type memo struct {
	// revision and origin are the source's, once it has been read. current is set if content is of them.
	revision, origin string
	current          bool
	kustomized       *kustomized
	content          *content
	// includes is set if the source has files of others.
	includes bool
	// broken is set if the content lacks the objects of a broken file.
	broken bool
	// began is when this content was first asked for.
	began time.Time
}

// build is one look at one Kustomization.
type build struct {
	flux.Inputs
	*Frontend
	*memo
	object *object.Object
	ks     kustomizev1.Kustomization
	// preflight is nil in the engine.
	preflight addon.PreflightEnv
}

// Build implements addon.Frontend.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	b := &build{Frontend: f, memo: &memo{}, object: o}
	if previous, known := env.Previous().(*memo); known {
		b.kustomized, b.content, b.began = previous.kustomized, previous.content, previous.began
	}
	b.preflight, _ = env.(addon.PreflightEnv)
	if err := o.Decode(&b.ks); err != nil {
		return nil, fault.Stall(err)
	}
	stored, storedErr := b.readStored(ctx, env)
	b.Inputs = flux.Inputs{Env: env, Namespace: o.Namespace, Unit: b.newUnit(stored)}
	rulesErr := cmp.Or(b.addDependencies(), b.JudgeBy(b.ks.Spec.HealthCheckExprs), b.ignoreFields())
	if err := cmp.Or(storedErr, flux.CheckInventory(stored.Status.Inventory), b.ChooseAccess(ctx, b.options.Lockdown, b.ks.Spec.KubeConfig, b.ks.Spec.TargetNamespace)); err != nil || o.Deleting() {
		return b.Unit, err
	}
	if rulesErr != nil {
		return b.Unit, rulesErr
	}
	files, err := b.readSource(ctx)
	if err != nil {
		return b.Unit, err
	}
	set := b.Unit.Objects()
	if !b.ks.Spec.Suspend && stored.Status.LastAppliedRevision != b.revision {
		b.Unit.Gate.Wait = addon.WaitForRevision
	}
	if err := b.produce(ctx, files); err != nil {
		return b.Unit, err
	}
	if err := set.JudgeFiles(stored.Annotations, b.content.files); err != nil {
		b.broken = true
		return b.Unit, fault.AtField(fault.WithReason(fluxmeta.BuildFailedReason, err), "spec", "path")
	}
	objects := b.content.objects
	set.Revision, set.Load = b.content.digest, func(context.Context) ([]*object.Object, error) { return objects, nil }
	set.Checks = b.healthChecks()
	return b.Unit, nil
}

// readStored returns the object as the cluster has it, since a manifest has no status.
func (b *build) readStored(ctx context.Context, env addon.Env) (*kustomizev1.Kustomization, error) {
	if b.object.UID != "" {
		return &b.ks, nil
	}
	var ks kustomizev1.Kustomization
	stored, err := env.Stored(ctx)
	if stored != nil {
		err = stored.Decode(&ks)
	}
	return &ks, err
}

// newUnit fills in what the object's own fields say.
func (b *build) newUnit(stored *kustomizev1.Kustomization) *addon.Unit {
	ref, spec, status := b.object.Ref(), b.ks.Spec, stored.Status
	set := &addon.ObjectSet{
		Owner: apply.CompatibleOwner(ref, fieldManager, ownerLabels(ref), labelName), Policy: policyOf(spec.Force),
		Inventory: flux.InventoryRefs(status.Inventory), Prune: addon.PrunePolicy{Mode: addon.PruneOrphan},
	}
	if spec.Prune {
		set.Prune.Mode = addon.PruneLast
	}
	set.Owner.SkipPrune = spared
	if last := status.History.Latest(); last != nil && last.LastReconciledStatus == fluxmeta.ReconciliationSucceededReason {
		set.Applied = last.Digest
	}
	unit := &addon.Unit{
		Content: set, Memo: b.memo, Gate: addon.Gate{Suspended: spec.Suspend, MembersContinue: true},
		ReadyWithoutHealth: !spec.Wait, ReadyWithoutAddress: true, Recheck: flux.UntilHealthTimeout(status.Conditions, b.ks.GetTimeout()),
		ServiceAccount: b.options.ServiceAccount(ref, spec.ServiceAccountName),
		Advice:         map[string]string{addon.ReasonNamespace: "add it to the manifests, since targetNamespace does not create it"},
	}
	if !spec.Suspend && !b.object.Deleting() && (b.object.UID == "" || status.ObservedGeneration != b.object.Generation) {
		unit.Gate.Wait = addon.WaitForRevision
	}
	switch policy := b.ks.GetDeletionPolicy(); {
	case spec.Suspend:
		unit.Orphan = "it is suspended"
	case policy == kustomizev1.DeletionPolicyOrphan:
		unit.Orphan = "its deletionPolicy is Orphan"
	case policy == kustomizev1.DeletionPolicyMirrorPrune && !spec.Prune:
		unit.Orphan = "it has prune: false"
	}
	return unit
}

func ownerLabels(ref object.Ref) map[string]string {
	return map[string]string{labelName: ref.Name, labelNamespace: ref.Namespace}
}

func (b *build) addDependencies() (err error) {
	for _, dependency := range b.ks.Spec.DependsOn {
		on := object.NewRef(fluxapi.Kustomization.GroupKind(), cmp.Or(dependency.Namespace, b.ks.Namespace), dependency.Name)
		err = cmp.Or(err, b.DependOn(on, dependency.ReadyExpr, health.CompileReadyExpr))
	}
	return err
}

// ignoreFields ignores every field while a rule cannot be read, since the last revision is still repaired.
func (b *build) ignoreFields() error {
	owner, rules := &b.Unit.Objects().Owner, make(flux.IgnoreRules, len(b.ks.Spec.Ignore))
	for i, spec := range b.ks.Spec.Ignore {
		var err error
		if rules[i], err = flux.ParseIgnoreRule(spec.Paths, spec.Target); err != nil {
			owner.Ignored = func(*unstructured.Unstructured) [][]string { return [][]string{{}} }
			return fault.AtField(fault.Stallf("ignore[%d]: %w", i, err), "spec", "ignore", strconv.Itoa(i))
		}
	}
	owner.Ignored = rules.Paths
	return nil
}

func (b *build) readSource(ctx context.Context) (*flux.Files, error) {
	wanted := b.ks.Spec.SourceRef
	ref, err := b.options.Source(b.object.Ref(), wanted.Kind, wanted.Namespace, wanted.Name)
	if err != nil {
		return nil, fault.AtField(err, "spec", "sourceRef")
	}
	// The artifacts of a namespace are, as a rule, cut from one repository.
	b.Unit.Cohort = ref.ID()
	if ref.GroupKind() == fluxapi.ExternalArtifact.GroupKind() {
		b.Unit.Cohort = ref.GroupKind().String() + "/" + ref.Namespace
	}
	files, err := flux.FilesOf(ctx, b.Env, ref)
	if err != nil {
		return nil, fault.AtField(fault.WithReason(fluxmeta.ArtifactFailedReason, err), "spec", "sourceRef")
	}
	b.revision, b.origin = files.Revision, files.Metadata["org.opencontainers.image.revision"]
	b.includes = files.Metadata[flux.MetadataIncludes] != ""
	return files, nil
}

// healthChecks leaves out what the build holds back, which would never come.
func (b *build) healthChecks() (checks []object.Ref) {
	if b.ks.Spec.Wait {
		return nil
	}
	for _, check := range b.ks.Spec.HealthChecks {
		kind := schema.FromAPIVersionAndKind(cmp.Or(check.APIVersion, "apps/v1"), check.Kind).GroupKind()
		if ref := object.NewRef(kind, check.Namespace, check.Name); !b.content.heldBack[ref] {
			checks = append(checks, ref)
		}
	}
	return checks
}

// Preview implements addon.Previewer.
func (f *Frontend) Preview(unit *addon.Unit) addon.Preview {
	if m, built := unit.Memo.(*memo); built && m.current {
		return m.content.preview
	}
	return addon.Preview{}
}
