package resourceset

import (
	"cmp"
	"context"
	"maps"
	"strconv"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// providers translates ResourceSetInputProviders. The artifact of one is an *origin.
type providers struct{}

// API implements addon.Frontend.
func (providers) API() addon.API { return apiOf(fluxapi.ResourceSetInputProvider) }

// Build implements addon.Frontend.
func (providers) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	unit := &addon.Unit{Content: addon.Artifact{}, Gate: gateOf(o)}
	var wanted, stored operatorv1.ResourceSetInputProvider
	if err := cmp.Or(fault.Stall(o.Decode(&wanted)), flux.Inputs{Env: env}.DecodeStored(ctx, &stored)); err != nil || o.Deleting() {
		return unit, err
	}
	exported := stored.Status.ExportedInputs
	found := &origin{Ref: o.Ref(), Inputs: exported, Blanked: exported}
	switch {
	case unit.Gate.Suspended && secret.HasMarked(o.Annotations): // Its status has blanks for the secrets.
		return unit, fault.WithCause(unit.Gate.Resume.Cause(), fault.Waitf("is suspended"))
	case unit.Gate.Suspended && len(exported) > 0:
	case wanted.Spec.Type != operatorv1.ProviderStatic:
		return unit, unserved(env, "providers of the type "+wanted.Spec.Type, "spec", "type")
	case len(wanted.Spec.Schedule) > 0:
		return unit, unserved(env, "schedules", "spec", "schedule")
	default:
		// An id that has been exported stays, since objects may be named by it.
		id := &apiextensionsv1.JSON{Raw: []byte(strconv.Quote(checksum(o.Ref().ID())))}
		if len(exported) == 1 && exported[0]["id"] != nil {
			id = exported[0]["id"]
		}
		withID := func(values operatorv1.Input) []operatorv1.Input {
			input := operatorv1.Input{}
			maps.Copy(input, values)
			input["id"] = id
			return []operatorv1.Input{input}
		}
		var blanked operatorv1.Input
		if !secret.BlankField(&wanted, &blanked, "spec", "defaultValues") {
			blanked = wanted.Spec.DefaultValues
		}
		found.Inputs, found.Blanked = withID(wanted.Spec.DefaultValues), withID(blanked)
	}
	if previous, known := env.Previous().(*origin); known && object.Digest(previous) == object.Digest(found) {
		found = previous
	}
	unit.Content, unit.Memo = addon.Artifact{Value: found}, found
	return unit, nil
}

// Report implements addon.Frontend.
func (providers) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var stored operatorv1.ResourceSetInputProvider
	if err := o.Decode(&stored); err != nil || o.Deleting() || unit.Gate.Suspended {
		return addon.Report{}, err
	}
	status := stored.Status
	if found, built := unit.Artifact().(*origin); built {
		status.ExportedInputs = found.Blanked
	}
	conditions := flux.ArtifactConditions(status.Conditions, o, outcome, fluxmeta.ReconciliationSucceededReason, "exported its default values")
	status.Conditions = conditions.List
	status.LastHandledReconcileAt = cmp.Or(o.Annotations[fluxmeta.ReconcileRequestAnnotation], status.LastHandledReconcileAt)
	return addon.Report{Status: status, Events: conditions.Events}, nil
}
