package installation

import (
	"cmp"
	"context"
	"strings"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

var installationRef = object.NewRef(kind.GroupKind(), "", operatorv1.DefaultName)

// companion serves APIServer, Goldmane or Whisker. Each is an add-on of its own, so that a broken one
// holds back neither the pod network nor what waits for that.
type companion struct {
	calico.Companion
	installation *Frontend
}

// WithCompanions returns the front ends of the whole API.
func (f *Frontend) WithCompanions() []addon.Frontend {
	all := []addon.Frontend{f}
	for _, k := range calico.Companions() {
		all = append(all, companion{k, f})
	}
	return all
}

func companionRef(k calico.Companion, name string) object.Ref {
	return object.NewRef(kind.GroupVersion().WithKind(string(k)).GroupKind(), "", name)
}

// partners lists the Installation, which issues the companions' keys, and the companions, which must load them.
func partners() []object.Ref {
	refs := []object.Ref{installationRef}
	for _, k := range calico.Companions() {
		for _, name := range k.Names() {
			refs = append(refs, companionRef(k, name))
		}
	}
	return refs
}

func (c companion) API() addon.API {
	api := c.installation.API()
	return addon.API{
		Name: api.Name, Kind: kind.GroupVersion().WithKind(string(c.Companion)),
		Partners: api.Partners, Finalizer: keelsonv1.Finalizer, Original: api.Original,
	}
}

func (c companion) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	unit := newUnit(o)
	// It does not wait for the Installation to be ready: calico-node needs Goldmane's address, and a rotation every pod.
	unit.Facts.Needs = []graph.Fact{graph.NetworkFact()}
	if c.Companion == calico.APIServer {
		unit.Facts.Provides = kindFacts(calico.PublicKinds())
	}
	stored, err := readStored(ctx, env, o, unit)
	if err != nil {
		return unit, err
	}
	if stored.Deleting() {
		return unit, prepareRemoval(ctx, env, stored, object.NewRef(object.Deployment, calico.Namespace, c.Workload()), unit)
	}
	return unit, c.build(ctx, env, o, stored, unit)
}

func (c companion) build(ctx context.Context, env addon.Env, o, stored *object.Object, unit *addon.Unit) error {
	if leaves, err := calicoIsLeaving(ctx, env); err != nil {
		return err
	} else if leaves {
		unit.Objects().Unfinished = fault.Waitf("is being removed together with %s", installationRef)
		return load(unit, nil)
	}
	installation, facts, err := c.readInstallation(ctx, env)
	if err != nil {
		return err
	}
	facts.Preview = env.Observing() || o.UID == ""
	if stored.UID == "" {
		if err := facts.Add(o.ToUnstructured()); err != nil {
			return fault.Stall(err)
		}
	}
	spec, err := specOf[calico.CompanionSpec](o)
	if err != nil {
		return err
	}
	metadata := o.ObjectMeta
	metadata.UID = stored.UID
	computed, warnings, refusals := c.Compute(installation, metadata, spec, facts)
	warn(unit, warnings)
	if len(refusals) > 0 {
		return refusal(refusals)
	}
	if c.Companion == calico.Whisker && !facts.Has(calico.Goldmane) {
		return missing(companionRef(calico.Goldmane, operatorv1.DefaultName))
	}

	now := c.installation.now()
	certificates, err := c.Companion.Certificates(facts, now)
	switch {
	case err != nil:
		return certificateError(err)
	case certificates == nil || installation.WaitingForPool:
		return waitForInstallation()
	}
	return render(unit, computed, facts, certificates, now)
}

// readInstallation computes the Installation as its own front end does. Its status would be no use for a preview.
func (c companion) readInstallation(ctx context.Context, env addon.Env) (*calico.Computed, *calico.Facts, error) {
	wanted, err := env.Get(ctx, installationRef)
	switch {
	case err != nil:
		return nil, nil, err
	case wanted == nil:
		return nil, nil, missing(installationRef)
	case wanted.Deleting():
		return nil, nil, fault.Waitf("is left as it is while %s is being deleted", installationRef)
	}
	stored, err := env.Live(ctx, installationRef)
	if err != nil {
		return nil, nil, err
	}
	installation, overlay, err := readInstallations(ctx, env, wanted, cmp.Or(stored, wanted))
	if fault.IsStall(err) {
		return nil, nil, waitForInstallation()
	} else if err != nil {
		return nil, nil, err
	}
	facts, err := observe(ctx, env, installation, overlay, (*calico.Facts).CompanionInputs)
	if err != nil {
		return nil, nil, err
	}
	computed, _, refusals := calico.Compute(installation, overlay, facts)
	if len(refusals) > 0 {
		return nil, nil, waitForInstallation()
	}
	return computed, facts, nil
}

func missing(ref object.Ref) error {
	return fault.WithReason(string(operatorv1.ResourceNotFound), fault.WaitForMissing(ref))
}

func waitForInstallation() error {
	return fault.Waitf("waits for %s, which has not been applied yet", installationRef)
}

// Report gives the companion's status, and the TigeraStatus of its kind's name.
func (c companion) Report(o *object.Object, _ *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	overall := judge(outcome)
	status := operatorv1.APIServerStatus{CompanionStatus: operatorv1.CompanionStatus{Conditions: conditionsOf(o, statusOf(o).Conditions, overall, outcome)}}
	if c.Companion == calico.APIServer && overall == available {
		status.State = string(operatorv1.ComponentReady)
	}
	annotations, err := inventoryAnnotation(outcome)
	return addon.Report{
		Status: status, Annotations: annotations,
		StatusObjects: []addon.StatusObject{mirror(strings.ToLower(string(c.Companion)), overall, o.Generation)},
	}, err
}

var _ addon.CertificateKeeper = companion{}

// Certificates lists the companion's one.
func (c companion) Certificates(ctx context.Context, view *cluster.View) ([]pki.Info, error) {
	return listCertificates(ctx, view, c.Companion)
}
