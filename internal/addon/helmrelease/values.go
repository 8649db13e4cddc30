package helmrelease

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	goyaml "go.yaml.in/yaml/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// mergeValues lays the entries of valuesFrom over each other, and the inline values over them.
func (b *build) mergeValues(ctx context.Context) (failure error) {
	// blanked is made in the same steps, without the secrets.
	var merged, inline, blanked, blankedInline map[string]any
	if raw := b.hr.Spec.Values; raw != nil && yaml.Unmarshal(raw.Raw, &inline) != nil {
		return fault.AtField(fault.Stallf("values must be a map"), "spec", "values")
	}
	hasSecret := secret.BlankField(&b.hr, &blankedInline, "spec", "values")
	if hasSecret {
		blankedInline = loader.MergeMaps(secret.BlankAll(inline), blankedInline)
	} else if len(b.hr.Spec.ValuesFrom) > 0 {
		blankedInline = runtime.DeepCopyJSON(inline)
	}
	for i, ref := range b.hr.Spec.ValuesFrom {
		text, blankedText, err := b.readValues(ctx, ref)
		if ref.Optional && errors.Is(err, flux.ErrMissing) {
			continue
		}
		if fault.IsWait(err) && ref.Kind == object.Secret.Kind && ref.TargetPath != "" && addon.StandInsOf(b.Env).SingleValues {
			failure = cmp.Or(failure, fault.AtField(err, "spec", "valuesFrom", strconv.Itoa(i)))
			text, err = object.StandIn, nil
		}
		if err == nil {
			merged, err = b.addValues(merged, inline, ref, text)
		}
		if err == nil {
			blanked, hasSecret = b.addBlanked(blanked, blankedInline, ref, text, blankedText), hasSecret || blankedText != text
		}
		failure = cmp.Or(failure, fault.AtField(err, "spec", "valuesFrom", strconv.Itoa(i)))
	}
	b.Unit.Release().Values = loader.MergeMaps(merged, inline)
	if hasSecret {
		b.Unit.Release().ClearValues = loader.MergeMaps(blanked, blankedInline)
	}
	b.Unit.Release().ClearPostRender = b.blankedPostRender()
	b.configDigest = configDigest(b.Unit.Release().Values)
	return failure
}

// readValues also returns the text without its secrets.
func (b *build) readValues(ctx context.Context, ref helmv2.ValuesReference) (text, blanked string, err error) {
	key, found := ref.GetValuesKey(), false
	var holder metav1.Object
	if ref.Kind == object.Secret.Kind {
		var stored corev1.Secret
		holder = &stored
		err = b.Require(ctx, ref.Kind, ref.Name, &stored)
		_, found = stored.Data[key]
		text, blanked = string(stored.Data[key]), secret.Blanked
	} else {
		var configMap corev1.ConfigMap
		holder = &configMap
		err = b.Require(ctx, object.ConfigMap.Kind, ref.Name, &configMap)
		text, found = configMap.Data[key]
		if !secret.BlankField(&configMap, &blanked, "data", key) {
			blanked = text
		}
	}
	if addon.IsStandIn(b.Env, holder, text) {
		if ref.TargetPath == "" {
			return "", "", nil
		}
		return object.StandIn, object.StandIn, nil
	}
	if err == nil && !found {
		err = fault.Waitf("waits for the key %s of %s %s/%s, which %w", key, ref.Kind, b.Namespace, ref.Name, flux.ErrMissing)
	}
	return text, blanked, err
}

// addValues adds one entry. Its errors never quote the text, since a parser's would.
func (b *build) addValues(merged, inline map[string]any, ref helmv2.ValuesReference, text string) (map[string]any, error) {
	where := fmt.Sprintf("the key %s of %s %s/%s", ref.GetValuesKey(), ref.Kind, b.Namespace, ref.Name)
	if ref.TargetPath == "" {
		var own map[string]any
		if err := yaml.Unmarshal([]byte(text), &own); err != nil {
			return merged, fault.Stallf("%s is not a map in YAML%s", where, lineOf(err))
		}
		return loader.MergeMaps(merged, own), nil
	}
	// As in Flux, the inline maps that merged lacks are shared and not copied. So a path into one
	// of them beats the inline value, and any other path does not.
	merged = loader.MergeMaps(merged, inline)
	if setPath(merged, ref, text) != nil {
		return merged, fault.Stallf("%s cannot be set at %s; if it has commas or braces, set literal: true", where, ref.TargetPath)
	}
	return merged, nil
}

// addBlanked adds an entry without its secrets. A value that this leaves out counts as secret too.
func (b *build) addBlanked(merged, inline map[string]any, ref helmv2.ValuesReference, text, blanked string) map[string]any {
	if ref.TargetPath == "" && blanked != text {
		own, _ := b.addValues(nil, nil, ref, text)
		merged = loader.MergeMaps(merged, secret.BlankAll(own))
	}
	merged, _ = b.addValues(merged, inline, ref, blanked)
	return merged
}

func lineOf(err error) string {
	var line int
	if _, rest, found := strings.Cut(err.Error(), "yaml: "); found {
		if _, err := fmt.Sscanf(rest, "line %d", &line); err == nil {
			return fmt.Sprintf("; look at its line %d", line)
		}
	}
	return ""
}

// setPath reads text as Helm's --set does, or as --set-string if it is in quotes.
func setPath(values map[string]any, ref helmv2.ValuesReference, text string) error {
	quoted := func(quote string) bool { return strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) }
	switch {
	case ref.Literal:
		// The literal parser knows no escapes in the path, so the text is escaped for the usual one.
		return strvals.ParseIntoString(ref.TargetPath+"="+strings.NewReplacer(`\`, `\\`, ",", `\,`, "{", `\{`).Replace(text), values)
	case quoted(`'`) || quoted(`"`):
		return strvals.ParseIntoString(ref.TargetPath+"="+strings.Trim(text, `'"`), values)
	}
	return strvals.ParseInto(ref.TargetPath+"="+text, values)
}

// configDigest is Flux's digest of values: that of their YAML with sorted keys.
func configDigest(values map[string]any) string {
	var text []byte
	if len(values) > 0 {
		document := yaml.JSONObjectToYAMLObject(values)
		sortKeys(document)
		text, _ = goyaml.Marshal(document) // It was read from YAML.
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

func sortKeys(node any) {
	switch node := node.(type) {
	case goyaml.MapSlice:
		slices.SortFunc(node, func(a, b goyaml.MapItem) int { return cmp.Compare(a.Key.(string), b.Key.(string)) })
		for _, item := range node {
			sortKeys(item.Value)
		}
	case []any:
		for _, item := range node {
			sortKeys(item)
		}
	}
}
