// Package resourceset serves ResourceSet and its static providers, from the API of the Flux Operator.
package resourceset

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// The Flux Operator's names for what it puts on objects, and reads from them.
const (
	original       = "flux-operator"
	keyPrefix      = "fluxcd.controlplane.io/"
	labelName      = "resourceset." + keyPrefix + "name"
	labelNamespace = "resourceset." + keyPrefix + "namespace"

	annotationReconcile = keyPrefix + "reconcile"
	annotationTimeout   = keyPrefix + "reconcileTimeout"
	annotationForce     = keyPrefix + "force"
	annotationPrune     = keyPrefix + "prune"
	annotationCopyFrom  = keyPrefix + "copyFrom"

	defaultTimeout = 5 * time.Minute
)

// New returns the front ends of both kinds.
func New(lockdown flux.Lockdown) []addon.Frontend {
	return []addon.Frontend{sets{lockdown}, providers{}}
}

func apiOf(kind schema.GroupVersionKind) addon.API {
	return addon.API{
		Name: flux.ResourceSetAPI, Kind: kind, Finalizer: keyPrefix + "finalizer", ReportsReady: true,
		Uses:     []string{flux.SourceAPI, flux.HelmReleaseAPI, flux.KustomizationAPI, flux.GeneratorAPI},
		Original: addon.Original{Name: original, Namespaces: flux.Namespaces, Images: []string{original}},
	}
}

func says(o metav1.Object, annotation, value string) bool {
	return strings.EqualFold(o.GetAnnotations()[annotation], value)
}

func gateOf(o *object.Object) addon.Gate {
	return addon.Gate{Suspended: says(o, annotationReconcile, "disabled"), MembersContinue: true, Resume: addon.Suspension{Addon: o.Ref(), Field: annotationReconcile}}
}

// unserved is the error for what only the Flux Operator does. The checks of a folder only warn of it: the
// file is sound, and the cluster may have that operator.
func unserved(env addon.Env, what string, field ...string) error {
	const format = "stalls without the Flux Operator, because Keelson does not support %s"
	if _, checking := env.(addon.PreflightEnv); checking {
		return fault.AtField(fault.Waitf(format, what), field...)
	}
	return fault.Stallf(format, what)
}

type sets struct{ lockdown flux.Lockdown }

// API implements addon.Frontend.
func (sets) API() addon.API { return apiOf(fluxapi.ResourceSet) }

// memo is what Report, Preview and the next Build need of a Build.
type memo struct {
	timeout  time.Duration
	rendered *rendering
	// members are the objects as they are to be applied. They are set once revision is.
	members  []addon.Previewed
	objects  []*object.Object
	revision string
}

// build is one look at one ResourceSet.
type build struct {
	flux.Inputs
	*memo
	object *object.Object
	spec   operatorv1.ResourceSetSpec
	stored operatorv1.ResourceSet
}

// Build implements addon.Frontend.
func (s sets) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	var wanted operatorv1.ResourceSet
	if err := o.Decode(&wanted); err != nil {
		return nil, fault.Stall(err)
	}
	b := &build{Inputs: flux.Inputs{Env: env, Namespace: o.Namespace}, memo: &memo{timeout: defaultTimeout}, object: o, spec: wanted.Spec}
	if previous, known := env.Previous().(*memo); known {
		b.rendered = previous.rendered
	}
	if err := b.DecodeStored(ctx, &b.stored); err != nil {
		return nil, err
	}
	timeoutErr := b.readTimeout()
	b.Unit = b.newUnit(s.lockdown)
	dependenciesErr := b.addDependencies(ctx)
	if err := cmp.Or(flux.CheckInventory(b.stored.Status.Inventory), b.ChooseAccess(ctx, s.lockdown, nil, o.Namespace)); err != nil || o.Deleting() {
		return b.Unit, err
	}
	if err := cmp.Or(timeoutErr, dependenciesErr); err != nil {
		return b.Unit, err
	}
	if err := b.produce(ctx); err != nil {
		return b.Unit, fault.WithReason(fluxmeta.BuildFailedReason, err)
	}
	set := b.Unit.Objects()
	set.Revision, set.Load = b.revision, func(context.Context) ([]*object.Object, error) { return b.objects, nil }
	if !b.Unit.Gate.Suspended && b.stored.Status.LastAppliedRevision != b.revision {
		b.Unit.Gate.Wait = addon.WaitForRevision
	}
	if listsNothing := b.spec.Resources != nil && len(b.spec.Resources) == 0 && b.spec.ResourcesTemplate == ""; len(b.objects) == 0 && !listsNothing {
		set.RefuseToEmpty(`give the ResourceSet "resources: []" and no resourcesTemplate, or delete it`)
	}
	return b.Unit, nil
}

func (b *build) readTimeout() error {
	text, present := b.object.Annotations[annotationTimeout]
	if !present {
		return nil
	}
	timeout, err := time.ParseDuration(text)
	if err != nil {
		return fault.AtField(fault.Stallf("the annotation %s must be a duration, such as 5m", annotationTimeout), "metadata", "annotations", annotationTimeout)
	}
	b.timeout = timeout
	return nil
}

func (b *build) ownerLabels() map[string]string {
	return map[string]string{labelName: b.object.Name, labelNamespace: b.object.Namespace}
}

// newUnit fills in what the object's own fields say.
func (b *build) newUnit(lockdown flux.Lockdown) *addon.Unit {
	ref, status := b.object.Ref(), b.stored.Status
	set := &addon.ObjectSet{
		Owner: apply.CompatibleOwner(ref, original, b.ownerLabels(), labelName), Namespace: ref.Namespace, Policy: policyOf(says(b.object, annotationForce, "enabled")),
		Inventory: flux.InventoryRefs(status.Inventory), Applied: status.LastAppliedRevision, Prune: addon.PrunePolicy{Mode: addon.PruneLast},
	}
	set.Owner.SkipPrune = func(live metav1.Object) bool {
		return says(live, annotationPrune, "disabled") || says(live, annotationReconcile, "disabled") || flux.IsOwnPart(live)
	}
	unit := &addon.Unit{
		Content: set, Memo: b.memo, Gate: gateOf(b.object), ServiceAccount: lockdown.ServiceAccount(ref, b.spec.ServiceAccountName),
		ReadyWithoutHealth: !b.spec.Wait, ReadyWithoutAddress: true, Recheck: flux.UntilHealthTimeout(status.Conditions, b.timeout),
		// An input may move from one ResourceSet to another, and its objects with it.
		Cohort: ref.GroupKind().String() + "/" + ref.Namespace,
	}
	if unit.Gate.Suspended {
		unit.Orphan = "it is suspended"
	}
	return unit
}

func policyOf(force bool) func(object.Ref, *object.Object, *object.Object) addon.ObjectPolicy {
	return func(_ object.Ref, desired, live *object.Object) addon.ObjectPolicy {
		policy := addon.ObjectPolicy{OnConflict: addon.Yield, DropHandEdits: true}
		if desired != nil {
			policy.Ignore, policy.Recreate = live == nil && flux.Displaced(desired), force || says(desired, annotationForce, "enabled")
		}
		if live != nil && says(live, annotationReconcile, "disabled") {
			policy.NoUpdate = "it is marked with " + annotationReconcile + ": disabled"
		}
		return policy
	}
}

func (b *build) addDependencies(ctx context.Context) (err error) {
	for i, dependency := range b.spec.DependsOn {
		kind := schema.FromAPIVersionAndKind(dependency.APIVersion, dependency.Kind).GroupKind()
		on, expression := b.Env.APIs().Place(object.NewRef(kind, dependency.Namespace, dependency.Name), b.Namespace), dependency.ReadyExpr
		if expression != "" { // Its result would tell a tenant what any Secret holds.
			err = cmp.Or(err, fault.AtField(b.permitRead(ctx, on), "spec", "dependsOn", strconv.Itoa(i)))
		} else if !dependency.Ready {
			expression = "true"
		}
		err = cmp.Or(err, b.DependOn(on, expression, health.CompileFieldsExpr))
	}
	return err
}

// permitRead refuses an object that the ResourceSet's account may not read, until that is granted.
func (b *build) permitRead(ctx context.Context, ref object.Ref) error {
	if b.Unit.ServiceAccount.Name == "" {
		return nil
	}
	b.ReadRights(ctx, b.Unit.ServiceAccount, ref.Namespace)
	return fault.WithReason(flux.ReasonAccessDenied, b.Env.PermitRead(ctx, b.Unit.ServiceAccount, ref))
}

// Preview implements addon.Previewer.
func (sets) Preview(unit *addon.Unit) addon.Preview {
	return addon.Preview{Members: unit.Memo.(*memo).members}
}

// Report implements addon.Frontend.
func (sets) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var stored operatorv1.ResourceSet
	m, built := unit.Memo.(*memo)
	if err := o.Decode(&stored); err != nil || !built || unit.Gate.Suspended {
		return addon.Report{}, err
	}
	status := stored.Status
	pass := flux.SetPass{Built: m.revision != "", Objects: m.objects, Revision: m.revision, Wait: stored.Spec.Wait, Timeout: m.timeout}
	conditions, ready, _ := pass.Report(o, status.Conditions, outcome)
	if ready.Status == metav1.ConditionTrue {
		status.LastAppliedRevision = m.revision
	}
	status.LastHandledReconcileAt = cmp.Or(o.Annotations[fluxmeta.ReconcileRequestAnnotation], status.LastHandledReconcileAt)
	status.Conditions, status.Inventory = conditions.List, flux.NextInventory(outcome, status.Inventory, m.objects)
	return addon.Report{Status: status, Events: conditions.Events}, nil
}
