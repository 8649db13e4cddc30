package kustomization

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// holder is one entry of substituteFrom.
type holder struct {
	Ref      object.Ref
	Optional bool
	// Values is nil if the object does not exist.
	Values map[string]string
	// Secret marks the names whose values are secret.
	Secret map[string]bool
	// StandIn is set if a rehearsal stands in for the object.
	StandIn bool
}

func (b *build) readHolders(ctx context.Context) (holders []holder, failure error) {
	if b.ks.Spec.PostBuild == nil {
		return nil, nil
	}
	for _, from := range b.ks.Spec.PostBuild.SubstituteFrom {
		h := holder{Ref: object.Ref{Kind: from.Kind, Namespace: b.Namespace, Name: from.Name}, Optional: from.Optional}
		found, err := b.Env.Get(ctx, h.Ref)
		if found != nil {
			u := found.ToUnstructured()
			h.Values, h.StandIn = valuesOf(u), found.Labels[addon.LabelStandIn] != ""
			h.Secret = secretKeys(u, h.Values, "data")
		}
		holders, failure = append(holders, h), cmp.Or(failure, err)
	}
	return holders, failure
}

// valuesOf also reads a manifest, which may have stringData, or be encrypted.
func valuesOf(u *unstructured.Unstructured) map[string]string {
	values := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := u.Object[field].(map[string]any)
		for key, entry := range entries {
			values[key], _ = entry.(string)
			if plain, err := base64.StdEncoding.DecodeString(values[key]); err == nil && field == "data" && u.GetKind() == object.Secret.Kind {
				values[key] = string(plain)
			}
		}
	}
	return values
}

// ownValues returns what the build itself is about to make of a holder, and which of that is
// secret. Flux reads only the cluster, so there a root needs its variables made by hand, and a new one takes two commits.
func ownValues(h holder, built []addon.Previewed) (map[string]string, map[string]bool) {
	at := slices.IndexFunc(built, func(o addon.Previewed) bool { return object.RefOf(o.Unstructured) == h.Ref })
	if at < 0 {
		return h.Values, h.Secret
	}
	o, values := object.FromUnstructured(built[at].Unstructured), valuesOf(built[at].Unstructured)
	notFinal := built[at].Tentative || policyOf(false)(o.Ref(), o, o).Ignore || marked(o, "ssa", "merge") ||
		slices.ContainsFunc(slices.Collect(maps.Values(values)), func(value string) bool { return strings.Contains(value, "${") || strings.Contains(value, "$$") })
	isSecret := secretKeys(built[at].Unstructured, values, "data")
	if h.Values != nil && notFinal {
		maps.Copy(isSecret, h.Secret)
		return labels.Merge(values, h.Values), isSecret
	}
	return values, isSecret
}

// chooseVariables leaves them nil if nothing is to be substituted, not even a default.
func (f *finisher) chooseVariables(holders []holder, built []addon.Previewed) error {
	postBuild := f.ks.Spec.PostBuild
	if postBuild == nil {
		return nil
	}
	variables, open := substitute.Variables{Values: map[string]string{}, Lenient: f.lenient}, false
	var missing []holder
	for i, h := range holders {
		values, isSecret := ownValues(h, built)
		field := []string{"spec", "postBuild", "substituteFrom", strconv.Itoa(i)}
		if values == nil || h.StandIn {
			missing = append(missing, h)
		}
		switch {
		case values != nil:
		case h.Optional:
			open = open || !f.Env.HasCluster()
		case f.preflight == nil:
			return fault.AtField(fault.WaitForMissing(h.Ref), field...)
		default:
			open = true
			f.warnings = append(f.warnings, addon.Warning{
				Field: field, Kind: "missing variables", Message: h.Ref.String() + " is not in the manifests; it must be in the cluster before this is applied",
			})
		}
		maps.Copy(variables.Values, values)
		f.noteVariables(values, isSecret)
	}
	maps.Copy(variables.Values, postBuild.Substitute)
	f.noteVariables(postBuild.Substitute, secretKeys(f.object.ToUnstructured(), postBuild.Substitute, "spec", "postBuild", "substitute"))
	f.standInFor(&variables, missing)
	if err := variables.Check(); err != nil {
		return fault.AtField(fault.Stall(err), "spec", "postBuild")
	}
	if f.preflight != nil {
		variables.Unknown = func(name string) bool {
			value, defined := variables.Values[name]
			return sops.IsCiphertext(value) || (open && !defined)
		}
	}
	if len(variables.Values) > 0 || open || variables.StandIn != nil || f.ks.GetSubstituteStrategy() == kustomizev1.SubstituteStrategyAlways {
		f.variables = &variables
	}
	return nil
}

// standInFor defines, as the command line has them, the variables that are encrypted or that a missing holder may have.
func (f *finisher) standInFor(variables *substitute.Variables, missing []holder) {
	standIns := addon.StandInsOf(f.Env)
	onlySecrets := !slices.ContainsFunc(missing, func(h holder) bool { return h.Ref.GroupKind() != object.Secret })
	for name, value := range standIns.Variables {
		own, defined := variables.Values[name]
		encrypted := sops.IsCiphertext(own) || own == object.StandIn
		if encrypted || (!defined && len(missing) > 0) {
			variables.Values[name] = value
			f.noteVariables(map[string]string{name: value}, map[string]bool{name: encrypted || onlySecrets})
		}
	}
	if standIns.Assume != nil && len(missing) > 0 {
		variables.StandIn = func(name string) string {
			standIns.Assume(f.object.Ref(), "has a stand-in for the variable "+name)
			return object.StandIn
		}
	}
}
