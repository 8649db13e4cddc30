package kcm_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
)

func layer(t *testing.T, field, text string) kcm.Layer {
	t.Helper()
	parsed, err := kcm.ParseLayer(field, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestMerge(t *testing.T) {
	const (
		head      = `{"apiVersion":"kubecontrolplane.config.openshift.io/v1",`
		tail      = `"kind":"KubeControllerManagerConfig"}`
		unchanged = `"extendedArguments":{"a":["1"],"gates":["A","B"]},`
		at        = "spec.unsupportedConfigOverrides."
	)
	for _, c := range []struct{ name, overrides, want, refused string }{
		{name: "nothing", want: unchanged},
		{name: "null as a whole", overrides: "null", want: unchanged},
		{name: "maps merge", overrides: `{"extendedArguments": {"b": ["2"]}}`, want: `"extendedArguments":{"a":["1"],"b":["2"],"gates":["A","B"]},`},
		{name: "lists replace", overrides: "extendedArguments: {gates: [C]}", want: `"extendedArguments":{"a":["1"],"gates":["C"]},`},
		{name: "an empty list", overrides: "extendedArguments: {a: []}", want: `"extendedArguments":{"a":[],"gates":["A","B"]},`},
		{name: "null drops every flag", overrides: "extendedArguments: null", want: `"extendedArguments":null,`},
		{name: "an unknown key", overrides: "other: {a: 1}", want: unchanged},
		{name: "a wrongly cased key", overrides: "ExtendedArguments: {a: ['9']}", want: unchanged},
		{name: "the right type", overrides: head + tail, want: unchanged},
		{name: "a null flag", overrides: "extendedArguments: {a: null}", refused: at + "extendedArguments.a"},
		{name: "a number", overrides: "extendedArguments: {a: [50]}", refused: at + "extendedArguments.a"},
		{name: "a boolean", overrides: "extendedArguments: {a: [true]}", refused: at + "extendedArguments.a"},
		{name: "a bare string", overrides: "extendedArguments: {a: x}", refused: at + "extendedArguments.a"},
		{name: "a list for a map", overrides: "extendedArguments: [x]", refused: at + "extendedArguments"},
		{name: "a number for a string", overrides: "serviceServingCert: {certFile: 1}", refused: at + "serviceServingCert.certFile"},
		{name: "another kind", overrides: head + `"kind":"Other"}`, refused: at + "kind"},
		{name: "another version", overrides: `{"apiVersion":"v1",` + tail, refused: at + "apiVersion"},
		{name: "a kind alone", overrides: "{" + tail, refused: at + "kind"},
	} {
		t.Run(c.name, func(t *testing.T) {
			merged, err := kcm.Merge(kcm.ControllerManager, layer(t, "", "extendedArguments: {a: ['1'], gates: [Z]}"),
				layer(t, "observedConfig", "{extendedArguments: {gates: [A, B]}, featureGates: [A]}"), layer(t, "unsupportedConfigOverrides", c.overrides))
			if c.refused != "" {
				if !fault.IsStall(err) || !strings.HasPrefix(err.Error(), c.refused+" ") || strings.Join(fault.Field(err), ".") != c.refused {
					t.Fatalf("got %v, want an error that names %s", err, c.refused)
				}
				return
			}
			if text, _ := json.Marshal(merged); err != nil || string(text) != head+c.want+tail {
				t.Fatalf("got %s, %v; want %s", text, err, head+c.want+tail)
			}
		})
	}
}

func TestABadShapeIsBlamedOnItsLayer(t *testing.T) {
	_, err := kcm.Merge(kcm.ControllerManager, layer(t, "observedConfig", "extendedArguments: {a: x}"), layer(t, "unsupportedConfigOverrides", "extendedArguments: {b: []}"))
	if got := strings.Join(fault.Field(err), "."); got != "spec.observedConfig.extendedArguments.a" {
		t.Errorf("got %v", err)
	}
	if _, err := kcm.ParseLayer("observedConfig", []byte("[1]")); err == nil || err.Error() != "spec.observedConfig must be an object" {
		t.Errorf("a list as a layer gives %v", err)
	}
}

func TestArgs(t *testing.T) {
	for config, want := range map[string][]string{
		`{}`:                      nil,
		`extendedArguments: null`: nil,
		`extendedArguments: {}`:   {},
		`extendedArguments: {controllers: ["-ttl", "*"], a: []}`:                       {"--controllers=*", "--controllers=-ttl"},
		`extendedArguments: {leader-elect: ["true"], leader-elect-retry-period: [3s]}`: {"--leader-elect-retry-period=3s", "--leader-elect=true"},
		`extendedArguments: {kube-api-qps: ["50", "300"]}`:                             {"--kube-api-qps=300", "--kube-api-qps=50"},
		`extendedArguments: {v: [""]}`:                                                 {"--v="},
		`extendedArguments: {x: ["a=b c", "a=b c"]}`:                                   {"--x=a=b c", "--x=a=b c"},
	} {
		flags, err := kcm.FlagsOf(layer(t, "", config).Config)
		if got := flags.Args(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v; want %#v", config, got, err, want)
		}
	}
	for _, value := range []string{"null", "x", "[1]", "{}"} {
		if _, err := kcm.FlagsOf(layer(t, "", "extendedArguments: {qps: "+value+"}").Config); err == nil || !strings.HasPrefix(err.Error(), "extendedArguments.qps ") {
			t.Errorf("%s: got %v, want an error that names the flag", value, err)
		}
	}
}

func TestLiteral(t *testing.T) {
	for text, want := range map[string]string{"a$b": "a$b", "$(HOME)": "$$(HOME)", "$$": "$$$$", "^a$": "^a$", "$(A B)": "$$(A B)"} {
		if got := kcm.Literal(text); got != want {
			t.Errorf("Literal(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestVerbosity(t *testing.T) {
	for level, want := range map[openshiftv1.LogLevel]string{"": "2", "Normal": "2", "Debug": "4", "Trace": "6", "TraceAll": "10", "Other": "2"} {
		var spec kcm.Spec
		spec.LogLevel = level
		if spec.Verbosity() != want {
			t.Errorf("%q gives -v=%s, want %s", level, spec.Verbosity(), want)
		}
	}
}
