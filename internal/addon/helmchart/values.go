package helmchart

import (
	"bytes"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// layer is one values file.
type layer struct {
	values map[string]any
	// unwatched values are used when Helm runs, but never make it run.
	unwatched bool
}

// mergeValues merges, from the weakest: the chart's valuesContent, values and valuesSecrets, the
// same three of its config, and set. watched is nil unless some values are unwatched.
func mergeValues(in *inputs, chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) (all, watched map[string]any) {
	reserved, set := valuesPrefix+chart.Name, assignments(chart.Spec.Set)
	in.warnOfExpansions(set)
	layers := slices.Concat(
		in.layers("", chart.Spec.ValuesContent, chart.Spec.Values, chart.Spec.ValuesSecrets, reserved),
		in.layers("its HelmChartConfig's ", config.Spec.ValuesContent, config.Spec.Values, config.Spec.ValuesSecrets, reserved),
	)
	merge := func(layers []layer) (map[string]any, error) {
		values := map[string]any{}
		for _, l := range layers {
			values = loader.MergeMaps(values, runtime.DeepCopyJSON(l.values))
		}
		return values, assign(values, set)
	}
	all, err := merge(layers)
	in.note(err, fault.Field(err)...)
	if isUnwatched := func(l layer) bool { return l.unwatched }; slices.ContainsFunc(layers, isUnwatched) {
		watched, _ = merge(slices.DeleteFunc(layers, isUnwatched))
	}
	return all, watched
}

func (in *inputs) layers(owner, content string, structured *apiextensionsv1.JSON, secrets []helmv1.SecretSpec, reserved string) []layer {
	var layers []layer
	inline := func(field string, text []byte) {
		values, err := loader.LoadValues(bytes.NewReader(text))
		if err != nil {
			in.note(fault.Stallf("%s%s is not a YAML map: %w", owner, field, err), "spec", field)
		}
		layers = append(layers, layer{values: values})
	}
	inline("valuesContent", []byte(content))
	if structured != nil {
		inline("values", structured.Raw)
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
	var secret corev1.Secret
	ref := object.NewRef(object.Secret, in.namespace, spec.Name)
	if spec.IgnoreUpdates {
		found, err := in.env.Peek(in.ctx, ref)
		if found != nil {
			err = found.Decode(&secret)
		}
		in.note(err, field...)
	} else if !in.require(object.Secret, spec.Name, &secret, field...) {
		return nil
	}
	var layers []layer
	for _, key := range spec.Keys {
		text, present := secret.Data[key]
		values, err := loader.LoadValues(bytes.NewReader(text))
		if !present && !spec.IgnoreUpdates {
			in.note(fault.Waitf("waits for key %q in %s", key, ref), field...)
		} else if err != nil { // The parser's error can quote the text.
			in.note(fault.Stallf("key %q of %s is not a YAML map", key, ref), field...)
		}
		in.unit.Secrets = append(in.unit.Secrets, fault.Leaves(values)...)
		layers = append(layers, layer{values: values, unwatched: spec.IgnoreUpdates})
	}
	return layers
}
