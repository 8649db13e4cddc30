package kcm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
)

// LegacyServiceCAKey is an override that does nothing but make the cluster impossible to upgrade.
const LegacyServiceCAKey = "enableDeprecatedAndRemovedServiceCAKeyUntilNextRelease_ThisMakesClusterImpossibleToUpgrade"

// Spec is a KubeControllerManager's spec with its layers decoded.
type Spec struct {
	openshiftv1.KubeControllerManagerSpec
	Observed, Overrides Layer
}

// ParseSpec decodes the layers.
func ParseSpec(spec openshiftv1.KubeControllerManagerSpec) (Spec, error) {
	observed, observedErr := ParseLayer("observedConfig", spec.ObservedConfig.Raw)
	overrides, overridesErr := ParseLayer("unsupportedConfigOverrides", spec.UnsupportedConfigOverrides.Raw)
	return Spec{spec, observed, overrides}, cmp.Or(observedErr, overridesErr)
}

// A Warning tells of a field that has no effect, or a surprising one.
type Warning struct {
	// Field is the path in the object, if the warning is about one.
	Field []string
	Text  string
}

func (w Warning) String() string { return strings.TrimSpace(strings.Join(w.Field, ".") + " " + w.Text) }

// Warnings returns those that hold on every kind of cluster.
func (s Spec) Warnings() []Warning {
	if s.OperatorLogLevel == "" || s.OperatorLogLevel == openshiftv1.Normal {
		return nil
	}
	return []Warning{{[]string{"spec", "operatorLogLevel"}, "has no effect on Keelson"}}
}

// PortableWarnings adds the overrides that no kind of cluster reads.
func (s Spec) PortableWarnings() []Warning {
	all, overrides := s.Warnings(), s.Overrides
	for _, path := range Dropped(overrides.Config, ControllerManager, PolicyController) {
		if !strings.EqualFold(path[0], LegacyServiceCAKey) {
			all = append(all, Warning{Field: overrides.Path(path...), Text: "is not a known key, and has no effect"})
		}
	}
	if value, set := overrides.Config[ArgumentsKey]; set && value == nil {
		all = append(all, Warning{Field: overrides.Path(ArgumentsKey), Text: "is null, which drops every flag"})
	}
	return all
}

// Verbosity returns the value of the flag -v.
func (s Spec) Verbosity() string {
	return cmp.Or(map[openshiftv1.LogLevel]string{openshiftv1.Debug: "4", openshiftv1.Trace: "6", openshiftv1.TraceAll: "10"}[s.LogLevel], "2")
}

// TLSFlags come from the observed layer alone, so that no override weakens them.
func (s Spec) TLSFlags() (Flags, error) {
	value, err := s.observed(fields{"cipherSuites": texts, "minTLSVersion": text}, "servingInfo")
	flags := Flags{}
	if suites := stringsOf(value["cipherSuites"]); len(suites) > 0 {
		flags["tls-cipher-suites"] = []string{strings.Join(suites, ",")}
	}
	if version, _ := value["minTLSVersion"].(string); version != "" {
		flags["tls-min-version"] = []string{version}
	}
	return flags, err
}

// ProxyEnv returns the observed proxy variables, sorted by name.
func (s Spec) ProxyEnv() ([]corev1.EnvVar, error) {
	proxy, err := s.observed(mapOf{text}, "targetconfigcontroller", "proxy")
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(proxy)) {
		value, _ := proxy[name].(string)
		env = append(env, corev1.EnvVar{Name: name, Value: Literal(value)})
	}
	return env, err
}

// observed returns the map at a path of the observed layer, once that has the expected shape.
func (s Spec) observed(expected shape, path ...string) (map[string]any, error) {
	for _, key := range slices.Backward(path) {
		expected = fields{key: expected}
	}
	if _, problem := expected.cut(map[string]any(s.Observed.Config), nil); problem != nil {
		return nil, s.Observed.invalid(problem.path, problem.text)
	}
	value, _ := s.Observed.Config.Lookup(path...)
	content, _ := value.(map[string]any)
	return content, nil
}
