// Package installation is the front end of tigera-operator's Installation and its companions. Package calico says what
// to install; this one reads the facts for it, and tells the outcome in the API's words.
package installation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	finalizer        = "tigera.io/operator-cleanup"
	ignoreAnnotation = "unsupported.operator.tigera.io/ignore"
)

var kind = operatorv1.SchemeGroupVersion.WithKind(operatorv1.InstallationKind)

// controllerFinalizers are what tigera-operator's controllers put on the Installation, for the parts that Keelson serves.
var controllerFinalizers = []string{
	"operator.tigera.io/installation-controller", "operator.tigera.io/apiserver-controller",
	"operator.tigera.io/goldmane-controller", "operator.tigera.io/whisker-controller",
}

// Frontend serves Installations. The zero value is ready for use.
type Frontend struct {
	// Now defaults to time.Now. It is the clock of the certificates.
	Now func() time.Time

	// unstored holds, by the Installation's UID, a plan whose new keys are not in the cluster yet.
	unstored sync.Map
}

// API describes the kind.
func (*Frontend) API() addon.API {
	return addon.API{
		Name: "installation", Kind: kind,
		Companions: []schema.GroupVersionKind{kind.GroupVersion().WithKind(operatorv1.ImageSetKind), statusKind},
		Partners:   partners(),
		Finalizer:  finalizer, OtherFinalizers: controllerFinalizers,
		Original: addon.Original{
			Name: "tigera-operator", Namespaces: []string{"tigera-operator"},
			Leases: []string{"operator-lock"}, Images: []string{"tigera/operator"}, WritesDefaults: true, InstallsOwnVersion: true,
		},
	}
}

// memo is what Report needs of a build.
type memo struct {
	computed *calico.Computed
	refusals field.ErrorList
	issued   []string
	hasTier  bool
}

// Build turns the Installation named "default", and the overlay, into Calico's objects.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	switch o.Name {
	case operatorv1.DefaultName:
	case operatorv1.OverlayName:
		return &addon.Unit{Ignored: "is merged over Installation default; see the status of that Installation"}, nil
	default:
		const why = `only the Installations "default" and "overlay" are read`
		if o.Name == operatorv1.LegacyName {
			return &addon.Unit{Ignored: why, Warnings: []addon.Warning{{Field: []string{"metadata", "name"}, Message: why}}}, nil
		}
		return &addon.Unit{Content: addon.Artifact{}}, refusal{field.Invalid(field.NewPath("metadata", "name"), o.Name, why)}
	}

	unit := newUnit(o)
	// Calico's kinds are needed for as long as it runs, so that CRDs of the user's own are removed after it.
	unit.Facts, unit.Memo = graph.Facts{Needs: kindFacts(calico.StorageKinds()), Provides: []graph.Fact{graph.NetworkFact()}}, &memo{}
	stored, err := readStored(ctx, env, o, unit)
	if err != nil {
		return unit, err
	}
	unit.Warnings = strandedFinalizers(stored)
	if stored.Deleting() {
		f.unstored.Delete(stored.UID)
		return unit, errors.Join(prepareRemoval(ctx, env, stored, nodeRef, unit), awaitCompanions(ctx, env, unit.Objects()))
	}
	return unit, f.build(ctx, env, o, stored, unit)
}

func (f *Frontend) build(ctx context.Context, env addon.Env, o, stored *object.Object, unit *addon.Unit) error {
	installation, overlay, err := readInstallations(ctx, env, o, stored)
	if err != nil {
		return err
	}
	facts, err := observe(ctx, env, installation, overlay, (*calico.Facts).Inputs)
	if err != nil {
		return err
	}
	if err := calico.CheckStored(facts); err != nil {
		return err
	}
	if facts.Preview = env.Observing() || o.UID == ""; facts.Preview {
		facts.SystemRoots = []byte("(Mozilla's root certificates, written when this is applied)\n")
	} else {
		facts.SystemRoots = systemRoots()
	}

	found := unit.Memo.(*memo)
	computed, warnings, refusals := calico.Compute(installation, overlay, facts)
	found.computed, found.refusals = computed, refusals
	warn(unit, warnings)
	if len(refusals) > 0 {
		return refusal(refusals)
	}
	now := f.now()
	certificates, err := f.planCertificates(stored.UID, facts, now)
	if err != nil {
		return certificateError(err)
	}
	found.issued, found.hasTier = certificates.Issued, calico.HasTier(computed, facts)
	set := unit.Objects()
	set.Prune.Mode = addon.PruneIf(!computed.WaitingForPool)
	if len(set.Inventory) == 0 {
		set.Inventory = inheritedPools(facts)
	}
	return render(unit, computed, facts, certificates, now)
}

func (f *Frontend) now() time.Time {
	if f.Now == nil {
		return time.Now()
	}
	return f.Now()
}

// planCertificates makes each key once, however many passes it takes to store it.
func (f *Frontend) planCertificates(uid types.UID, facts *calico.Facts, now time.Time) (*calico.Certificates, error) {
	if facts.Preview {
		return calico.PlanCertificates(facts, now)
	}
	if earlier, ok := f.unstored.Load(uid); ok && earlier.(*calico.Certificates).Unstored(facts, now) {
		return earlier.(*calico.Certificates), nil
	}
	f.unstored.Delete(uid)
	certificates, err := calico.PlanCertificates(facts, now)
	if err == nil && len(certificates.Issued) > 0 {
		f.unstored.Store(uid, certificates)
	}
	return certificates, err
}

// A refusal joins every error of an Installation, each at its field.
type refusal field.ErrorList

func (r refusal) Error() string {
	var lines []string
	for _, err := range r {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "; ")
}

func (r refusal) Unwrap() []error {
	var errs []error
	for _, err := range r {
		errs = append(errs, invalid(fault.AtField(err, pathOf(err.Field)...)))
	}
	return errs
}

func invalid(err error) error {
	return fault.WithReason(string(operatorv1.InvalidConfigurationError), fault.Stall(err))
}

func certificateError(err error) error {
	return fault.WithReason(string(operatorv1.CertificateError), fault.Stall(err))
}

func warn(unit *addon.Unit, warnings []calico.Warning) {
	for _, warning := range warnings {
		unit.Warnings = append(unit.Warnings, addon.Warning{Field: pathOf(warning.Field), Message: warning.String()})
	}
}

// pathOf splits a path such as spec.a[0].b or metadata.annotations[a.b/c]. One that names another object gives nil.
func pathOf(text string) []string {
	var path []string
	for text != "" {
		var names, key string
		names, text, _ = strings.Cut(text, "[")
		key, text, _ = strings.Cut(text, "]")
		path = append(append(path, strings.Split(names, ".")...), key)
	}
	if path = slices.DeleteFunc(path, func(step string) bool { return step == "" }); len(path) == 0 || (path[0] != "spec" && path[0] != "metadata") {
		return nil
	}
	return path
}

// strandedFinalizers warns of those that tigera-operator's other controllers left.
func strandedFinalizers(stored *object.Object) []addon.Warning {
	var warnings []addon.Warning
	for _, name := range stored.Finalizers {
		if strings.HasPrefix(name, operatorv1.GroupName+"/") && !slices.Contains(controllerFinalizers, name) {
			warnings = append(warnings, addon.Warning{Message: fmt.Sprintf(
				"the finalizer %s is for a part of Calico that Keelson does not manage; remove it by hand before you delete the Installation", name)})
		}
	}
	return warnings
}
