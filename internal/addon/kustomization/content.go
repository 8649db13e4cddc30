package kustomization

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// content is the objects of a Kustomization as they are to be applied. It is kept until an input changes.
type content struct {
	// inputs identifies what it was made from. request is the last call for a fresh look, and
	// counts only if the content was fetched.
	inputs, request string
	fetched         bool
	fetchedAt       time.Time

	objects  []*object.Object
	digest   string
	files    manifest.Contents
	heldBack map[object.Ref]bool
	secrets  []string
	warnings []addon.Warning
	err      error
	// preview is filled only in preflight.
	preview addon.Preview
}

// produce brings the content up to date.
func (b *build) produce(ctx context.Context, files *flux.Files) error {
	r, err := b.recipeOf(ctx, files)
	// Both are read, so that both are watched whichever is at fault.
	holders, holdersErr := b.readHolders(ctx)
	if err := cmp.Or(err, holdersErr); err != nil {
		return err
	}
	spec, request := b.ks.Spec, flux.Requested(b.object)
	inputs := object.Digest(r, holders, spec.PostBuild, b.object.Annotations[secret.Annotation], flux.InheritsUndefined(b.object), spec.CommonMetadata, b.Env.APIs().Version.GitVersion)
	if c := b.content; c == nil || c.inputs != inputs || (c.fetched && (c.request != request || b.refetchIn(c) <= 0)) {
		k := b.kustomized
		if k == nil || k.recipe != object.Digest(r) {
			if k, err = b.kustomize(ctx, files, r); err != nil {
				return err
			}
		}
		if b.preflight != nil {
			b.kustomized = k // Here variables turn up one by one. An operator would only hold the memory.
		}
		b.content = b.finish(ctx, k, holders)
		b.content.inputs, b.content.request, b.content.fetchedAt = inputs, request, time.Now()
		if c == nil || c.inputs != inputs || c.digest != b.content.digest {
			b.began = time.Now()
		}
		if k.lacksKeys && b.preflight == nil {
			b.content.err = fault.WithCause(r.KeysCause, fault.Waitf("%s", r.KeysMissing))
		}
	}
	if next := max(b.refetchIn(b.content), time.Millisecond); b.content.fetched && (b.Unit.Recheck == 0 || next < b.Unit.Recheck) {
		b.Unit.Recheck = next
	}
	b.current, b.Unit.Secrets = true, append(b.Unit.Secrets, b.content.secrets...)
	b.Unit.Warnings = append(b.Unit.Warnings, b.content.warnings...)
	return fault.WithReason(fluxmeta.BuildFailedReason, b.content.err)
}

// RevisionOf implements flux.Follower. What the resources' URLs serve, and what the source includes, is no part of its revision.
func (f *Frontend) RevisionOf(unit *addon.Unit) flux.Revision {
	m, built := unit.Memo.(*memo)
	switch {
	case !built:
		return flux.Revision{}
	case m.current && (m.content.fetched || m.includes):
		return flux.Revision{Name: m.revision, Digest: m.content.digest, Polled: m.content.fetched}
	}
	return flux.Revision{Name: m.revision}
}

// finisher takes built objects the rest of the way.
type finisher struct {
	*build
	*content
	variables *substitute.Variables
	// lenient is set if an undefined variable is empty text.
	lenient  bool
	checker  *schema.Checker
	problems manifest.Problems
	// left names the variables that stay as placeholders.
	left []string
	// secretVariables marks the variables that are secret, and inherited holds the other secrets that a
	// set above has put into the Kustomization.
	secretVariables map[string]bool
	inherited       []string
}

func (b *build) finish(ctx context.Context, k *kustomized, holders []holder) *content {
	c := &content{fetched: k.fetched, files: k.contents, secrets: slices.Clone(k.secrets), heldBack: map[object.Ref]bool{}}
	f := &finisher{build: b, content: c, problems: slices.Clone(k.problems), checker: b.newChecker(ctx, k.objects), inherited: b.inheritedSecrets()}
	var members []addon.Previewed
	var wait error
	f.lenient = b.allowsUndefined(k.objects)
	// The checks before an apply go on with the objects of the sound files.
	goesOn := !f.problems.HasErrors() || (b.preflight != nil && len(k.objects) > 0)
	if goesOn {
		wait = f.chooseVariables(holders, k.objects)
	}
	if goesOn && wait == nil {
		for _, member := range k.objects {
			member.Unstructured = member.DeepCopy()
			if f.finishObject(&member) {
				members = append(members, member)
			}
		}
	}
	f.problems.Sort()
	f.summarize()
	if c.err = cmp.Or(wait, fault.Stall(f.problems.Err())); c.err == nil {
		c.digest = object.Digest(c.objects)
	}
	if b.preflight != nil {
		c.preview = addon.Preview{Members: members, Problems: f.problems, Files: k.files}
	}
	return c
}

// finishObject reports whether the object is still one.
func (f *finisher) finishObject(member *addon.Previewed) bool {
	var retyped []string
	var template map[string]any
	heldBack := flux.Displaced(object.FromUnstructured(member.Unstructured))
	if f.variables != nil && !heldBack && !substitute.OptsOut(member.Unstructured) {
		template = member.Object.Object
		result, err := f.variables.Apply(template)
		if err != nil {
			f.refuseVariable(member, err)
			return false
		}
		member.Unstructured, retyped = &unstructured.Unstructured{Object: result.Object}, result.Retyped
		member.Tentative, f.left = member.Tentative || len(result.Left) > 0, append(f.left, result.Left...)
	}
	u := member.Unstructured
	f.markVariables(u, template)
	if !f.checkTypes(member, template, retyped) || !f.convert(member) {
		return false
	}
	f.checkFields(member)
	flux.Normalize(u)
	flux.AddMetadata(u, f.ks.Spec.CommonMetadata)
	u.SetLabels(labels.Merge(u.GetLabels(), ownerLabels(f.object.Ref())))
	// A root that gave itself the annotation would keep it once Flux had left the repository.
	if f.lenient && f.Unit.Kubeconfig == nil && object.RefOf(u) != f.object.Ref() {
		f.passOnUndefined(u)
	}
	f.markInherited(u)
	o := object.FromUnstructured(u)
	if resource, err := f.Env.APIs().Resource(o.GroupVersionKind()); err == nil && resource.Namespaced && o.Namespace == "" && f.Unit.Kubeconfig == nil {
		f.problems.Errorf(member.Position, "%s has no namespace; give it one, or set targetNamespace on Kustomization %s", o.Ref(), f.object.Name)
		return false
	}
	f.objects = append(f.objects, o)
	if heldBack {
		f.heldBack[o.Ref()] = true
	}
	return true
}

func (f *finisher) refuseVariable(member *addon.Previewed, err error) {
	message, ref := err.Error(), object.RefOf(member.Unstructured)
	if expression, ok := errors.AsType[*substitute.Error](err); ok {
		if member.Confidential || (ref.GroupKind() == object.Secret && !expression.Undefined) {
			message = expression.Anonymous()
		}
		if expression.Undefined {
			message += "; to read undefined variables as empty, pass --allow-undefined-variables"
		}
	}
	f.problems.Errorf(member.Position, "%s: %s", ref, message)
}

// checkTypes explains a value that substitution has made a number, a boolean or null where text belongs.
// template is the object before that, or nil if nothing was substituted.
func (f *finisher) checkTypes(member *addon.Previewed, template map[string]any, retyped []string) bool {
	const why = "the quotes around a placeholder are dropped, so its value is read as YAML; put quotes in the value, as in PORT: '\"8080\"'"
	before := len(f.problems)
	metadata, _ := member.Object.Object["metadata"].(map[string]any)
	// These would be dropped without a word when the object is read.
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := metadata[field].(map[string]any)
		for key, value := range entries {
			_, isText := value.(string)
			if value == nil {
				entries[key] = ""
			} else if !isText {
				advice := "quote it"
				if fromPlaceholder(template, field, key) {
					advice = why
				}
				f.problems.Errorf(member.At("metadata", field, key), "%s: metadata.%s.%s must be a string; %s", object.RefOf(member.Unstructured), field, key, advice)
			}
		}
	}
	if member.GetAPIVersion() == "" || member.GetKind() == "" || member.GetName() == "" || slices.Contains(retyped, "metadata.namespace") {
		f.problems.Errorf(member.Position, "the object's apiVersion, kind, name or namespace is no longer a string after substitution; %s", why)
	}
	if len(retyped) > 0 && len(f.problems) == before && !member.Tentative {
		for _, problem := range schema.NewChecker().CheckValues(member.Object) {
			if slices.ContainsFunc(retyped, problem.IsWithin) {
				f.problems.Errorf(problem.Position, "%s; %s", strings.TrimSuffix(problem.Message, "; quote it"), why)
			}
		}
	}
	return len(f.problems) == before
}

// fromPlaceholder reports whether a label or an annotation that is not text now was text in the template.
func fromPlaceholder(template map[string]any, field, key string) bool {
	written, _, _ := unstructured.NestedFieldNoCopy(template, "metadata", field)
	entries, isMap := written.(map[string]any)
	if !isMap {
		return template != nil // One placeholder stood for them all.
	}
	if value, found := entries[key]; found {
		_, wasText := value.(string)
		return wasText
	}
	for name, value := range entries { // The key had a placeholder too.
		if text, _ := value.(string); strings.Contains(name, "${") && strings.Contains(text, "${") {
			return true
		}
	}
	return false
}

// convert reads the beta versions of Flux's kinds, which the cluster may not serve.
func (f *finisher) convert(member *addon.Previewed) bool {
	for _, convert := range []func(*unstructured.Unstructured) ([]string, error){flux.Convert, flux.ConvertKustomization} {
		warnings, err := convert(member.Unstructured)
		if err != nil {
			f.problems.Errorf(member.Position, "%s: %v", object.RefOf(member.Unstructured), err)
			return false
		}
		for _, warning := range warnings {
			f.problems.Warnf(member.At("apiVersion"), "%s", warning)
		}
		if len(warnings) > 0 {
			f.checker.DropNulls(member.Object)
		}
	}
	return true
}

// newChecker knows the CRDs that the build applies, and the fields of the cluster.
func (b *build) newChecker(ctx context.Context, members []addon.Previewed) *schema.Checker {
	var applied []manifest.Object
	for _, member := range members {
		if member.GroupVersionKind().GroupKind() == object.CRD && !flux.Displaced(object.FromUnstructured(member.Unstructured)) {
			applied = append(applied, member.Object)
		}
	}
	return schema.NewChecker(schema.CRDsAmong(applied)...).Against(b.Env.Schemas(ctx))
}

// checkFields reports the unknown fields of an object that is to be written. Those of an object
// for another cluster are left to that cluster, which may know more.
func (f *finisher) checkFields(member *addon.Previewed) {
	encrypted := member.Tentative && sops.HasMetadata(member.Unstructured)
	if f.Unit.Kubeconfig != nil || encrypted || f.Unit.Objects().Ignores(object.FromUnstructured(member.Unstructured)) {
		return
	}
	f.problems = append(f.problems, f.checker.CheckFields(member.Object)...)
	f.checker.DropUnknown(member.Object)
}

// summarize words the warnings. In preflight, those with a file of their own are in the preview.
func (f *finisher) summarize() {
	warn := func(field, format string, args ...any) {
		f.warnings = append(f.warnings, addon.Warning{Field: []string{"spec", field}, Message: fmt.Sprintf(format, args...), Kind: format})
	}
	if len(f.heldBack) > 0 {
		f.warnings = append(f.warnings, flux.HeldBack(slices.Collect(maps.Keys(f.heldBack)), "path"))
	}
	slices.Sort(f.left)
	if len(f.left) > 0 {
		warn("postBuild", "the values of these variables are not available here, so they are not substituted: %s", strings.Join(slices.Compact(f.left), ", "))
	}
	const shown = 5
	for _, problem := range f.problems {
		if problem.Severity == manifest.Warning && !problem.IsDeprecation() && f.preflight == nil && len(f.warnings) < shown {
			warn("path", "%s: %s", problem.Position, problem.Message)
		}
	}
}
