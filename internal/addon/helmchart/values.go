package helmchart

import (
	"bytes"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// layer is one values file.
type layer struct {
	values map[string]any
	// blanked is set if some of the values are secret, and is the same without those.
	blanked map[string]any
	// unwatched values are used when Helm runs, but never make it run.
	unwatched bool
}

// mergeValues merges, from the weakest: the chart's valuesContent, values and valuesSecrets, the
// same three of its config, and set. watched is nil unless some values are unwatched.
func mergeValues(in *inputs, chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) (all, watched map[string]any) {
	reserved, set := valuesPrefix+chart.Name, assignments(chart.Spec.Set)
	in.warnOfExpansions(set)
	in.refuseValuesFiles("", chart)
	in.refuseValuesFiles("its HelmChartConfig's ", config)
	layers := slices.Concat(
		in.layers("", chart, chart.Spec.ValuesContent, chart.Spec.Values, chart.Spec.ValuesSecrets, reserved),
		in.layers("its HelmChartConfig's ", config, config.Spec.ValuesContent, config.Spec.Values, config.Spec.ValuesSecrets, reserved),
	)
	all, err := merge(layers, set)
	in.note(err, fault.Field(err)...)
	var blankedSet map[string]intstr.IntOrString
	if secret.BlankField(chart, &blankedSet, "spec", "set") {
		in.unit.Release().ClearValues = mergeBlanked(layers, assignments(blankedSet))
	} else if slices.ContainsFunc(layers, func(l layer) bool { return l.blanked != nil }) {
		in.unit.Release().ClearValues = mergeBlanked(layers, set)
	}
	if isUnwatched := func(l layer) bool { return l.unwatched }; slices.ContainsFunc(layers, isUnwatched) {
		watched, _ = merge(slices.DeleteFunc(layers, isUnwatched), set)
	}
	return all, watched
}

// refuseValuesFiles stalls on an annotation that no load has replaced by the files' values.
func (in *inputs) refuseValuesFiles(owner string, o metav1.Object) {
	if _, unread := o.GetAnnotations()[helmv1.AnnotationValuesFiles]; unread {
		in.note(fault.Stallf("%sannotation %s works only on a HelmChart that Keelson reads from a folder or a source; put the values in valuesContent",
			owner, helmv1.AnnotationValuesFiles), "metadata", "annotations", helmv1.AnnotationValuesFiles)
	}
}

func merge(layers []layer, set []assignment) (map[string]any, error) {
	values := map[string]any{}
	for _, l := range layers {
		values = loader.MergeMaps(values, runtime.DeepCopyJSON(l.values))
	}
	return values, assign(values, set)
}

// mergeBlanked returns the release's ClearValues.
func mergeBlanked(layers []layer, set []assignment) map[string]any {
	layers = slices.Clone(layers)
	for i, l := range layers {
		if l.blanked != nil {
			layers[i].values = l.blanked
		}
	}
	values, _ := merge(layers, set) // What cannot be assigned counts as secret.
	return values
}

func (in *inputs) layers(owner string, o metav1.Object, content string, structured *apiextensionsv1.JSON, secrets []helmv1.SecretSpec, reserved string) []layer {
	var layers []layer
	inline := func(field string, text, blanked []byte, hasSecret bool) {
		values, err := loader.LoadValues(bytes.NewReader(text))
		switch {
		case err != nil && hasSecret: // The parser's error can quote the text.
			in.note(fault.Stallf("%s%s is not a YAML map", owner, field), "spec", field)
		case err != nil:
			in.note(fault.Stallf("%s%s is not a YAML map: %w", owner, field, err), "spec", field)
		}
		l := layer{values: values}
		if hasSecret {
			rest, _ := loader.LoadValues(bytes.NewReader(blanked)) // If that fails, every value is secret.
			l.blanked = loader.MergeMaps(secret.BlankAll(values), rest)
		}
		layers = append(layers, l)
	}
	var blankedContent string
	hasSecret := secret.BlankField(o, &blankedContent, "spec", "valuesContent")
	inline("valuesContent", []byte(content), []byte(blankedContent), hasSecret)
	if structured != nil {
		var blanked apiextensionsv1.JSON
		hasSecret = secret.BlankField(o, &blanked, "spec", "values")
		inline("values", structured.Raw, blanked.Raw, hasSecret)
	}
	for i, spec := range secrets {
		if usable(spec, reserved) {
			layers = append(layers, in.secretLayers(spec, "spec", "valuesSecrets", strconv.Itoa(i))...)
		}
	}
	return layers
}

// usable is false for the entries that k3s skips, among them one that names the Job's own Secret.
func usable(spec helmv1.SecretSpec, reserved string) bool {
	return len(spec.Keys) > 0 && spec.Name != reserved
}

func (in *inputs) secretLayers(spec helmv1.SecretSpec, field ...string) []layer {
	var stored corev1.Secret
	ref := object.NewRef(object.Secret, in.namespace, spec.Name)
	if spec.IgnoreUpdates {
		found, err := in.env.Peek(in.ctx, ref)
		if found != nil {
			err = found.Decode(&stored)
		}
		in.note(err, field...)
	} else if !in.require(object.Secret, spec.Name, &stored, field...) {
		in.lackingValues = append(in.lackingValues, ref)
		return nil
	}
	var layers []layer
	for _, key := range spec.Keys {
		text, present := stored.Data[key]
		isStandIn := addon.IsStandIn(in.env, &stored, string(text))
		if isStandIn || !present {
			in.lackingValues = append(in.lackingValues, ref)
		}
		if isStandIn {
			continue
		}
		values, err := loader.LoadValues(bytes.NewReader(text))
		if !present && !spec.IgnoreUpdates {
			in.note(fault.Waitf("waits for key %q in %s", key, ref), field...)
		} else if err != nil { // The parser's error can quote the text.
			in.note(fault.Stallf("key %q of %s is not a YAML map", key, ref), field...)
		}
		layers = append(layers, layer{values: values, blanked: secret.BlankAll(values), unwatched: spec.IgnoreUpdates})
	}
	return layers
}
