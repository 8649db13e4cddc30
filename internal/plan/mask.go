package plan

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// valueFields hold Helm values, in the kinds of the Helm APIs.
var valueFields = []string{"spec.values", "spec.valuesContent", "spec.set"}

// releaseSecrets finds the secrets of a release, which may take further renderings, once something of
// it is to be shown.
type releaseSecrets struct {
	// stored returns those of the live objects, and next those of the objects that would be written.
	stored, next func() (*release.Secrets, error)
}

func noSecrets() (*release.Secrets, error) { return &release.Secrets{}, nil }

// traceStored sets up the secrets of an add-on's releases, for the case that there is no new revision.
func (p *planner) traceStored(ctx context.Context, a *entry, found release.Releases) {
	installed := slices.DeleteFunc(append([]release.Installed{found.Current}, found.Replaced...), func(r release.Installed) bool { return r.Record.Uninstalled() })
	if len(installed) == 0 {
		return
	}
	a.secrets.stored = sync.OnceValues(func() (*release.Secrets, error) {
		specs := []*release.Spec{a.unit().Release().Spec}
		if a.stored != nil && !mayHoldUnmarked(a.parent.lineage(), a.stored.Object.Annotations) {
			p.building.Lock()
			deployed := p.Folder.Deployed(ctx, a.stored)
			p.building.Unlock()
			if deployed != nil {
				deployed.Chart = specs[0].Chart
				specs = append([]*release.Spec{deployed}, specs...)
			}
		}
		all := &release.Secrets{}
		for _, each := range installed {
			named := *specs[0]
			named.Identity, named.RollbackTo = each.Identity, a.rollbackTo
			secrets, err := each.Record.Secrets(ctx, p.Cluster, append([]*release.Spec{&named}, specs[1:]...)...)
			if err != nil {
				return nil, err
			}
			all.Add(secrets)
		}
		return all, nil
	})
	a.secrets.next = a.secrets.stored
}

// setSecrets is what tells whether a set puts secrets into its objects.
type setSecrets struct {
	// builtWith is set if it was built with secrets, and annotations are those of its stored object.
	builtWith   bool
	annotations map[string]string
}

// lineage describes a set, which may be nil, and those above it.
func (a *entry) lineage() (sets []setSecrets) {
	for ; a != nil; a = a.parent {
		var set setSecrets
		for _, item := range []*preflight.Item{a.item, a.stored} {
			set.builtWith = set.builtWith || (item != nil && item.Unit != nil && len(item.Unit.Secrets) > 0)
		}
		if a.stored != nil {
			set.annotations = a.stored.Object.Annotations
		}
		sets = append(sets, set)
	}
	return sets
}

// mayHoldUnmarked reports whether a live object may have secrets at unknown places: Flux and earlier
// versions of Keelson keep no record of where they put one. sets are its own and those above it.
func mayHoldUnmarked(sets []setSecrets, annotations map[string]string) bool {
	if annotations[secret.Annotation] != "" {
		return false
	}
	if annotations[apply.AnnotationDecrypted] != "" {
		return true
	}
	for _, set := range sets {
		if set.builtWith {
			return true
		}
		// A set with a record has no other secrets from those above it.
		if set.annotations[secret.Annotation] != "" {
			return secret.HasMarked(set.annotations)
		}
	}
	return false
}

// maskFields removes the secrets from the differences between two states of an object.
func (p *planner) maskFields(w *want, live, result *unstructured.Unstructured) error {
	if len(w.change.Fields)+len(w.change.Regenerated) == 0 {
		return nil
	}
	mask, err := p.maskOf(w, live)
	if err != nil {
		return err
	}
	mask.applyTo(&w.change, live, result)
	return nil
}

func (m fieldMask) applyTo(change *Change, live, result *unstructured.Unstructured) {
	var after side
	change.Fields, after = m.apply(change.Fields, live, result)
	for i, path := range change.Regenerated {
		change.Regenerated[i], _ = after.locate(path)
	}
}

func (p *planner) maskOf(w *want, live *unstructured.Unstructured) (fieldMask, error) {
	stored, err := w.by.secrets.stored()
	if err != nil {
		return fieldMask{}, err
	}
	next, err := w.by.secrets.next()
	if err != nil {
		return fieldMask{}, err
	}
	// An object that moves here has the secrets of the release that it leaves.
	previous := &release.Secrets{}
	if holder := p.holderOf(w); holder != nil {
		if previous, err = holder.secrets.stored(); err != nil {
			return fieldMask{}, err
		}
	}
	return fieldMask{
		desired: w.desired, stored: slices.Concat(stored.Comparisons, previous.Comparisons), next: next.Comparisons, isValues: p.isValues,
		hideOld: w.by.unit().Objects() != nil && mayHoldUnmarked(w.by.lineage(), live.GetAnnotations()),
	}, nil
}

// fieldMask is what is known of the secrets of one object.
type fieldMask struct {
	desired *object.Object
	// stored tells the secret fields of the live object, and next those of the one that would be written.
	stored, next []*secret.Comparison
	// hideOld is set if the live object may have secrets anywhere.
	hideOld bool
	// isValues reports whether a release reads a ConfigMap.
	isValues func(object.Ref) bool
	// showValues hides no more of Helm values than of any other field.
	showValues bool
}

// apply returns the differences between two states of the object as they may be shown, and the second state.
func (m fieldMask) apply(differences []Field, live, result *unstructured.Unstructured) ([]Field, side) {
	live, result = live.DeepCopy(), result.DeepCopy()
	object.FoldStringData(live)
	object.FoldStringData(result)
	wanted := append(slices.Clone(m.next), secret.CompareMarked(m.desired))
	before, after := newSide(live, slices.Concat(m.stored, wanted)...), newSide(result, wanted...)
	marked := append(secret.MarkedTexts(m.desired), secret.MarkedTexts(object.FromUnstructured(live))...)

	var fields []Field
	for _, field := range differences {
		shown := maskField(field, before, after)
		// A value that is secret now was perhaps so before, in another form.
		if m.hideOld || (isScalar(field.Before) && shown.After == object.Masked) {
			shown.Before = hide(field.Before)
		}
		if m.isConfidential(field.Path) {
			fields = append(fields, keysOnly(Field{shown.Path, field.Before, field.After}, marked)...)
		} else {
			fields = append(fields, shown)
		}
	}
	return slices.CompactFunc(fields, func(a, b Field) bool { return reflect.DeepEqual(a, b) }), after
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}

// mask removes the secrets from the names and the messages of a finished add-on.
func (p *planner) mask(a *entry) error {
	if len(a.Objects)+len(a.Drifted)+len(a.Risks)+len(a.Notes) == 0 && a.KnownAfterApply == "" {
		return nil
	}
	found, err := p.secretsOf(a)
	if err != nil {
		return err
	}
	a.redact(found)
	return nil
}

func (a *Addon) redact(found *release.Secrets) {
	text := func(s string) string { return fault.HideLogins(found.Redact(s)) }
	for i := range a.Objects {
		change := &a.Objects[i]
		change.Ref, change.KnownAfterApply = secret.MaskRef(change.Ref, found.Comparisons...), text(change.KnownAfterApply)
	}
	for i := range a.Drifted {
		drift := &a.Drifted[i]
		drift.Ref, drift.Note = secret.MaskRef(drift.Ref, found.Comparisons...), text(drift.Note)
	}
	for i := range a.Risks {
		risk := &a.Risks[i]
		risk.Object, risk.Message = secret.MaskRef(risk.Object, found.Comparisons...), text(risk.Message)
	}
	for i := range a.Uninstalls {
		a.Uninstalls[i].Name = text(a.Uninstalls[i].Name)
	}
	for i := range a.Notes {
		a.Notes[i] = text(a.Notes[i])
	}
	a.KnownAfterApply = text(a.KnownAfterApply)
}

// secretsOf gathers the secrets of all that is shown with an add-on.
func (p *planner) secretsOf(a *entry) (*release.Secrets, error) {
	found := knownSecrets(a.item, a.stored)
	for _, find := range []func() (*release.Secrets, error){a.secrets.stored, a.secrets.next} {
		more, err := find()
		if err != nil {
			return nil, err
		}
		found.Add(more)
	}
	hasText := len(a.Drifted)+len(a.Risks)+len(a.Notes) > 0
	for _, w := range append(slices.Clone(a.wants), a.own) {
		if w == nil || w.shownBy != a || w.by.unit().Objects() == nil {
			continue
		}
		found.Comparisons = append(found.Comparisons, secret.CompareMarked(w.desired))
		if hasText || w.change.KnownAfterApply != "" {
			found.Add(&release.Secrets{Texts: secret.Texts(w.desired), Public: secret.Public(w.desired)})
		}
	}
	return found, nil
}

func knownSecrets(items ...*preflight.Item) *release.Secrets {
	found := &release.Secrets{}
	for _, item := range items {
		if item != nil {
			found.Add(item.Unit.KnownSecrets(item.Object))
		}
	}
	return found
}

// redact removes the secrets of every add-on from an error that ends the plan.
func (p *planner) redact(text string) string {
	found := &release.Secrets{}
	for _, a := range p.addons {
		found.Add(knownSecrets(a.item, a.stored))
	}
	return fault.HideLogins(found.Redact(text))
}

// isConfidential picks the data of Secrets, and Helm values wherever a manifest has them.
func (m fieldMask) isConfidential(path string) bool {
	ref := m.desired.Ref()
	switch {
	case strings.HasPrefix(ref.Group, "helm."):
		return path == "spec.chartContent" || (!m.showValues && slices.ContainsFunc(valueFields, func(field string) bool { return within(path, field) }))
	case within(path, "metadata"):
		return false
	case ref.GroupKind() == object.ConfigMap:
		return !m.showValues && m.isValues(ref)
	}
	return ref.GroupKind() == object.Secret && path != "type" && path != "immutable"
}

// isValues reports whether a release of the folder is built from an object.
func (p *planner) isValues(ref object.Ref) bool {
	return slices.ContainsFunc(p.addons, func(a *entry) bool {
		return a.item != nil && a.unit().Release() != nil && slices.Contains(a.item.Reads(), ref)
	})
}

// keysOnly hides both sides of a field. Values in a text become one field for each changed key.
func keysOnly(field Field, secrets []string) []Field {
	fields := []Field{field}
	before, after := valuesIn(field.Before), valuesIn(field.After)
	if field.Path == "spec.valuesContent" && !reflect.DeepEqual(before, after) {
		fields = diff(field.Path, before, after)
	}
	for i, each := range fields {
		path, _, _ := strings.Cut(each.Path, "[name=") // The name of an item is content.
		fields[i] = Field{fault.Redact(path, secrets), hide(each.Before), hide(each.After)}
	}
	return fields
}

func valuesIn(text any) (values map[string]any) {
	content, _ := text.(string)
	_ = yaml.Unmarshal([]byte(content), &values) // What does not parse is hidden as a whole.
	return values
}

func hide(value any) any {
	if value == nil {
		return nil
	}
	return object.Masked
}

// changedKeys compares values as Helm stores them, in which all numbers are of one type.
func changedKeys(before, after map[string]any) []string {
	plain := func(values map[string]any) (stored map[string]any) {
		data, _ := json.Marshal(values) // Helm has rendered or stored them.
		_ = json.Unmarshal(data, &stored)
		return stored
	}
	var keys []string
	for _, path := range pathsOf(diff("", plain(before), plain(after))) {
		key, _, _ := strings.Cut(path, "[name=") // The name of an item is content.
		keys = append(keys, strings.TrimSuffix(key, "[order]"))
	}
	return slices.Compact(keys)
}
