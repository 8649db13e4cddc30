package release

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// fromSecret reports whether a value came from a Secret, a secret variable or an encrypted file.
func (s *Spec) fromSecret(leaf secret.Leaf) bool {
	return s.ClearValues != nil && !sameLeaf(leaf, s.ClearValues)
}

// sameLeaf compares by text, since Helm stores all numbers as one type.
func sameLeaf(leaf secret.Leaf, values map[string]any) bool {
	switch other := leaf.Path.In(values).(type) {
	case string, int64, float64:
		return fault.Leaves(other)[0] == leaf.Text()
	}
	return false
}

// Secrets is what must not be shown of a release.
type Secrets struct {
	// Comparisons tell the fields of its objects that depend on a secret input, for secret.Mask.
	Comparisons []*secret.Comparison
	// Texts are the secrets, and Public the texts that may be shown although one is part of them.
	Texts, Public []string

	// vocabulary is nil unless the chart was rendered with secret inputs.
	vocabulary secret.Vocabulary
}

// Secrets returns what can be told from the values alone.
func (s *Spec) Secrets() *Secrets {
	found := &Secrets{Public: []string{s.Name, s.Namespace}}
	for _, leaf := range secret.Leaves(s.Values, func(leaf secret.Leaf) bool { return leaf.Text() != "" }) {
		if s.fromSecret(leaf) {
			found.Texts = append(append(found.Texts, fault.Leaves(leaf.Value)...), secret.Credentials(leaf)...)
		} else if credentials := secret.Credentials(leaf); len(credentials) > 0 {
			found.Texts = append(found.Texts, credentials...)
		} else {
			found.Public = append(found.Public, leaf.Text())
		}
	}
	return found
}

// Add takes in what was found elsewhere, which may be nil.
func (s *Secrets) Add(other *Secrets) {
	if other != nil {
		s.Comparisons = slices.Concat(s.Comparisons, other.Comparisons)
		s.Texts, s.Public = slices.Concat(s.Texts, other.Texts), slices.Concat(s.Public, other.Public)
	}
}

// Redact removes the secrets from a message.
func (s *Secrets) Redact(text string) string { return fault.Redact(text, s.Texts, s.Public...) }

// Secrets finds what the rendered objects have of the secret inputs. If there are any, the first call
// renders the chart again.
func (r *Rendering) Secrets(ctx context.Context) *Secrets {
	r.secretsOnce.Do(func() { r.secrets = r.secretsIn(ctx, r.all(), r.target, r.lookedUp) })
	return r.secrets
}

func (r *Rendering) secretsIn(ctx context.Context, objects []*object.Object, target Target, lookedUp []string) *Secrets {
	target.APIs = target.APIs.With(r.created)
	return trace{load: r.load, spec: r.spec, target: target, lookedUp: lookedUp, looksUp: len(lookedUp) > 0}.secretsIn(ctx, objects)
}

// trace follows the secret inputs of one revision into its objects.
type trace struct {
	load   func() (*chartv2.Chart, error)
	spec   *Spec
	target Target
	// looksUp says that lookup may have read a Secret, and lookedUp holds the values, if they are known.
	looksUp  bool
	lookedUp []string
	// textsOnly spares the renderings. Any text with a word that no clear input has then counts as secret.
	textsOnly bool
}

// phrase matches an image, a host, a path or several words. A secret that is only a part of one may be
// shown within it.
var phrase = regexp.MustCompile(`[\w-]+(?:(?:[./][\w-]+)+|(?: [\w-]+)+)`)

func (t trace) secretsIn(ctx context.Context, objects []*object.Object) *Secrets {
	found := t.spec.Secrets()
	chart, err := t.load()
	if err != nil {
		return found // Then it has rendered nothing.
	}
	found.Public = append(found.Public, chart.Name())
	found.Texts = append(found.Texts, t.lookedUp...)
	sources, defaults := clearSources(chart)
	found.Texts = append(found.Texts, defaults...)
	if len(found.Texts) > 0 || t.looksUp || t.spec.ClearPostRender != nil {
		found.vocabulary = secret.Vocabulary{}
		found.vocabulary.Add(slices.Concat(sources, found.Public, keysOf(t.spec.Values))...)
	}
	for _, source := range sources {
		found.Public = append(found.Public, phrase.FindAllString(source, -1)...)
	}
	if found.vocabulary != nil {
		t.compare(ctx, objects, found)
	} else {
		for _, o := range objects {
			found.Public = append(found.Public, o.Name)
		}
	}
	found.Texts = append(found.Texts, secret.Texts(objects...)...)
	slices.Sort(found.Public)
	found.Public = slices.Compact(found.Public)
	return found
}

func (t trace) compare(ctx context.Context, objects []*object.Object, found *Secrets) {
	var renderings [][]*object.Object
	if len(objects) > 0 && !t.textsOnly {
		renderings = t.renderStandIns(ctx)
	}
	inputs := *found
	comparison := secret.Compare(objects, renderings, func(text string) bool { return inputs.vocabulary.Has(text) && inputs.Redact(text) == text })
	derived, public := comparison.Texts()
	found.Comparisons, found.Public = []*secret.Comparison{comparison}, append(found.Public, public...)
	found.Texts = append(found.Texts, slices.DeleteFunc(derived, found.vocabulary.Has)...)
}

// renderStandIns returns the renderings that succeed. If no stand-in will do, as for a value that must
// be a certificate, it leaves the secret values out.
func (t trace) renderStandIns(ctx context.Context) (renderings [][]*object.Object) {
	for _, standIn := range []func(any) any{secret.SameShape, secret.OtherShape} {
		if objects, err := t.trialWith(ctx, standIn).run(ctx); err == nil {
			renderings = append(renderings, objects)
		}
	}
	if len(renderings) > 0 {
		return renderings
	}
	without := t.trialWith(ctx, secret.SameShape)
	without.funcs["lookup"] = lookupIn(ctx, nil)
	without.values = secret.MapLeaves(t.spec.Values, func(leaf secret.Leaf) any {
		if t.spec.fromSecret(leaf) || secret.IsCredential(leaf) {
			return nil
		}
		return leaf.Value
	})
	if objects, err := without.run(ctx); err == nil {
		return [][]*object.Object{objects}
	}
	return nil
}

func (t trace) trialWith(ctx context.Context, standIn func(any) any) trial {
	spec, lookup := *t.spec, lookupIn(ctx, t.target.Cluster)
	if spec.ClearPostRender != nil {
		spec.PostRender = spec.ClearPostRender
	}
	return trial{
		load: t.load, spec: &spec, target: t.target,
		values: secret.MapLeaves(spec.Values, func(leaf secret.Leaf) any {
			if spec.fromSecret(leaf) {
				// Of a text with a secret variable in it, the rest stays.
				text, _ := leaf.Path.In(spec.ClearValues).(string)
				if text == secret.Blanked || !strings.Contains(text, secret.Blanked) {
					return standIn(leaf.Value)
				}
				leaf.Value = strings.ReplaceAll(text, secret.Blanked, fmt.Sprint(standIn(secret.Blanked)))
			}
			return secret.ReplaceCredentials(leaf, standIn)
		}),
		defaults: func(_ *chartv2.Chart, leaf secret.Leaf) any {
			if secret.CertainCredential(leaf) == "" {
				return leaf.Value
			}
			return secret.ReplaceCredentials(leaf, standIn)
		},
		funcs: template.FuncMap{"lookup": func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := lookup(apiVersion, kind, namespace, name)
			for _, u := range secretsAmong(found) {
				replaceData(u, standIn)
			}
			return found, err
		}},
	}
}

// secretsAmong returns the Secrets in an answer of lookup, which is one object or a list.
func secretsAmong(found map[string]any) (secrets []*unstructured.Unstructured) {
	items, _ := found["items"].([]any)
	for _, item := range append(slices.Clip(items), found) {
		fields, _ := item.(map[string]any)
		if u := (&unstructured.Unstructured{Object: fields}); u.GroupVersionKind().GroupKind() == object.Secret {
			secrets = append(secrets, u)
		}
	}
	return secrets
}

func lookedUpValues(found map[string]any) (values []string) {
	for _, u := range secretsAmong(found) {
		values = append(values, object.SecretValues(object.FromUnstructured(u))...)
	}
	return values
}

func replaceData(u *unstructured.Unstructured, standIn func(any) any) {
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	data, _ := u.Object["data"].(map[string]any)
	for key, value := range data {
		plain, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value)) // The server has checked it.
		data[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, standIn(string(plain))))
	}
}

// clearSources returns the texts of a chart, and apart from them the credentials among its default values.
func clearSources(root *chartv2.Chart) (sources, credentials []string) {
	for _, chart := range withSubcharts(root) {
		metadata, _ := json.Marshal(chart.Metadata) // It was read from YAML.
		sources = append(append(sources, string(metadata), string(chart.Schema)), keysOf(chart.Values)...)
		for _, file := range chart.Templates {
			sources = append(sources, chart.ChartFullPath(), file.Name, string(file.Data))
		}
		for _, leaf := range secret.Leaves(chart.Values, func(secret.Leaf) bool { return true }) {
			if secret.CertainCredential(leaf) != "" {
				credentials = append(credentials, secret.Credentials(leaf)...)
			} else {
				sources = append(sources, leaf.Text())
			}
		}
	}
	return sources, credentials
}

func keysOf(value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			keys = append(append(keys, key), keysOf(child)...)
		}
	case []any:
		for i, item := range value {
			keys = append(append(keys, fmt.Sprint(i)), keysOf(item)...)
		}
	}
	return keys
}

var (
	templateError = regexp.MustCompile(`execution error at|parse error|executing "|template: `)
	// failMessage matches what a chart passed to fail or required.
	failMessage = regexp.MustCompile(`(?s)(execution error at \([^)]*\): )(.*)`)
	quotation   = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|\\B'[^']*'")
)

// redactRenderError is Redact for an error that left no objects to compare. Wherever the chart chose
// the text, only words of the clear inputs stay.
func (s *Secrets) redactRenderError(text string) string {
	text = s.Redact(text)
	if s.vocabulary == nil {
		return text
	}
	if match := failMessage.FindStringSubmatchIndex(text); match != nil {
		return text[:match[4]] + s.vocabulary.Redact(text[match[4]:])
	}
	return quotation.ReplaceAllStringFunc(text, s.vocabulary.Redact)
}
