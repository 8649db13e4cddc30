package resourceset

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

// rendering is what the templates gave. It is kept until they or their inputs change.
type rendering struct {
	key     string
	objects []generated
	err     error
}

// produce works out the members.
func (b *build) produce(ctx context.Context) error {
	if len(b.spec.Steps) > 0 {
		return unserved(b.Env, "steps", "spec", "steps")
	}
	providers, err := b.readProviders(ctx)
	if err != nil {
		return err
	}
	if key := object.Digest(b.spec, providers, b.object.Annotations[secret.Annotation]); b.rendered == nil || b.rendered.key != key {
		objects, err := b.renderMarked(ctx, providers)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		b.rendered = &rendering{key, objects, err}
	}
	if b.rendered.err != nil {
		return b.rendered.err
	}
	// Without a cluster, a variable in a provider may have stayed a placeholder.
	provided, _ := json.Marshal(providers) // They were read from JSON.
	guessed := !b.Env.HasCluster() && strings.Contains(string(provided), "${")

	var members []addon.Previewed
	var objects []*object.Object
	var heldBack []object.Ref
	seen := map[object.Ref]bool{}
	for _, g := range b.rendered.objects {
		ref := b.Env.APIs().Place(object.RefOf(g.Unstructured), b.Namespace)
		if seen[ref] || says(g, annotationReconcile, "disabled") {
			continue
		}
		seen[ref] = true
		member := addon.Previewed{Object: manifest.Object{Unstructured: g.DeepCopy()}, Field: g.field, Tentative: guessed}
		if err := b.finish(ctx, &member, ref); err != nil {
			return fault.AtField(err, g.field...)
		}
		o := object.FromUnstructured(member.Unstructured)
		if flux.Displaced(o) {
			heldBack = append(heldBack, ref)
		}
		members, objects, b.Unit.Secrets = append(members, member), append(objects, o), append(b.Unit.Secrets, secret.MarkedTexts(o)...)
	}
	if len(heldBack) > 0 {
		b.Unit.Warnings = append(b.Unit.Warnings, flux.HeldBack(heldBack, "resources"))
	}
	if err := b.refuseRenaming(seen); err != nil {
		return err
	}
	if _, checking := b.Env.(addon.PreflightEnv); checking {
		b.members = members
	}
	b.objects, b.revision = objects, hexDigest(objects)
	return nil
}

// renderMarked renders a second time without the secrets of the ResourceSet and its providers, and marks what differs.
func (b *build) renderMarked(ctx context.Context, providers []origin) ([]generated, error) {
	objects, err := b.renderWith(ctx, b.spec, providers)
	var without operatorv1.ResourceSet
	// If that no longer decodes, there is nothing to compare with, and every field counts as secret.
	_ = object.FromUnstructured(&unstructured.Unstructured{Object: secret.Blank(b.object.ToUnstructured().Object)}).Decode(&without)
	var hasSecrets bool
	without.Spec.Inputs, hasSecrets = withoutCredentials(without.Spec.Inputs)
	blanked := slices.Clone(providers)
	for i := range blanked {
		blanked[i].Inputs, _ = withoutCredentials(blanked[i].Blanked)
	}
	if !hasSecrets && !secret.HasMarked(b.object.Annotations) && reflect.DeepEqual(blanked, providers) {
		return objects, err
	}
	others, otherErr := b.renderWith(ctx, without.Spec, blanked)
	if err != nil && (otherErr == nil || otherErr.Error() != err.Error()) {
		return nil, fault.AtField(fault.Stallf("a template fails, with an error that may quote a secret"), fault.Field(err)...)
	}
	for i, g := range objects {
		other := values{"apiVersion": g.GetAPIVersion(), "kind": g.GetKind(), "metadata": values{}}
		if len(others) == len(objects) {
			other = others[i].Object
		}
		named := &unstructured.Unstructured{Object: other}
		named.SetName(g.GetName())
		named.SetNamespace(g.GetNamespace())
		secret.Mark(g.Unstructured, secret.Differences(g.Object, other))
	}
	return objects, err
}

func (b *build) renderWith(ctx context.Context, spec operatorv1.ResourceSetSpec, providers []origin) ([]generated, error) {
	if len(spec.Inputs)+len(spec.InputsFrom) == 0 {
		return render(ctx, spec, []values{{}})
	}
	if len(spec.Inputs) > 0 {
		providers = slices.Concat([]origin{{Ref: b.object.Ref(), Inputs: spec.Inputs}}, providers)
	}
	inputs, err := combine(providers, permutes(spec))
	if err != nil {
		return nil, fault.AtField(err, "spec")
	}
	return render(ctx, spec, inputs)
}

func permutes(spec operatorv1.ResourceSetSpec) bool {
	return spec.InputStrategy != nil && spec.InputStrategy.Name == operatorv1.StrategyPermute
}

// finish takes a generated object the rest of the way.
func (b *build) finish(ctx context.Context, member *addon.Previewed, ref object.Ref) error {
	u := member.Unstructured
	for _, convert := range []func(*unstructured.Unstructured) ([]string, error){flux.Convert, flux.ConvertKustomization} {
		warnings, err := convert(u)
		if err != nil {
			return fault.Stallf("%s: %w", ref, err)
		}
		for _, warning := range warnings {
			b.warn(member, ref, warning)
		}
	}
	flux.Normalize(u)
	flux.AddMetadata(u, b.spec.CommonMetadata)
	u.SetLabels(labels.Merge(u.GetLabels(), b.ownerLabels()))
	if flux.InheritsUndefined(b.object) {
		flux.PassOnUndefined(u)
	}
	annotations := u.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		switch name, ours := strings.CutPrefix(key, keyPrefix); {
		case !ours, slices.Contains([]string{annotationReconcile, annotationPrune, annotationForce, annotationCopyFrom}, key), ref.Group == operatorv1.GroupVersion.Group:
		case name == "convertKubeConfigFrom": // The object would lack its data.
			return unserved(b.Env, "the annotation "+key, member.Field...)
		default:
			b.warn(member, ref, "the annotation "+key+" has no effect")
		}
	}
	if from := annotations[annotationCopyFrom]; from != "" {
		return b.copyData(ctx, member, ref, from)
	}
	return nil
}

func (b *build) warn(member *addon.Previewed, ref object.Ref, message string) {
	if !slices.ContainsFunc(b.Unit.Warnings, func(w addon.Warning) bool { return w.Kind == message }) {
		b.Unit.Warnings = append(b.Unit.Warnings, addon.Warning{Field: member.Field, Message: ref.String() + ": " + message, Kind: message})
	}
}

// copyData gives a ConfigMap or a Secret the data of another.
func (b *build) copyData(ctx context.Context, member *addon.Previewed, ref object.Ref, from string) error {
	namespace, name, _ := strings.Cut(from, "/")
	if kind := ref.GroupKind(); (kind != object.ConfigMap && kind != object.Secret) || namespace == "" || name == "" {
		return fault.Stallf("%s: %s is for a ConfigMap or a Secret, and must be NAMESPACE/NAME", ref, annotationCopyFrom)
	}
	source := object.NewRef(ref.GroupKind(), namespace, name)
	if err := b.permitRead(ctx, source); err != nil {
		return err
	}
	found, err := b.Env.Get(ctx, source)
	if _, checking := b.Env.(addon.PreflightEnv); checking && found == nil && err == nil {
		member.Tentative = true
		b.warn(member, ref, "it is a copy of "+source.String()+", which is not available here")
		return nil
	}
	if found == nil {
		return cmp.Or(err, fault.WaitForMissing(source))
	}
	content := found.ToUnstructured()
	for _, field := range []string{"data", "binaryData"} {
		delete(member.Object.Object, field)
		if data := content.Object[field]; data != nil {
			member.Object.Object[field] = data
		}
	}
	if kind := content.Object["type"]; kind != nil && member.Object.Object["type"] == nil {
		member.Object.Object["type"] = kind
	}
	if marked := secret.Marked(content.Object); len(marked) > 0 {
		secret.Mark(member.Unstructured, slices.DeleteFunc(marked, func(field secret.Field) bool { return field.Path[0] == "metadata" }))
	}
	member.Tentative = member.Tentative || sops.IsEncrypted(content)
	return nil
}

var readsID = regexp.MustCompile(`<<[^>]*(\.id\b|"id")`)

// refuseRenaming keeps the objects that the Flux Operator has named by ids of its own making, which are not Keelson's.
func (b *build) refuseRenaming(wanted map[object.Ref]bool) error {
	inventory := b.Unit.Objects().Inventory
	dropped := slices.IndexFunc(inventory, func(ref object.Ref) bool { return !wanted[ref] })
	makesIDs := permutes(b.spec) || slices.ContainsFunc(b.spec.Inputs, func(input operatorv1.Input) bool { return input["id"] == nil })
	if byOriginal := strings.HasPrefix(b.stored.Status.LastAppliedRevision, digestPrefix); !byOriginal || dropped < 0 || !makesIDs {
		return nil
	}
	if templates, _ := toYAML(b.object.ToUnstructured().Object["spec"]); !readsID.MatchString(templates) {
		return nil
	}
	return fault.AtField(fault.Stallf("%s would be deleted, and its name may come from an inputs.id that the Flux Operator generated; "+
		"add the ids now in use to the inputs, and build the objects' names from them", inventory[dropped]), "spec", "inputs")
}
