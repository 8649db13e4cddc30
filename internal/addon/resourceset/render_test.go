package resourceset

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// expand returns "name=data" for each object of a spec, whose providers give the inputs under their names.
func expand(t *testing.T, text string, provided ...string) string {
	t.Helper()
	var spec operatorv1.ResourceSetSpec
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	var providers []origin
	for _, each := range provided {
		name, inputs, _ := strings.Cut(each, ": ")
		found := origin{Ref: object.Ref{Kind: operatorv1.ResourceSetInputProviderKind, Namespace: "apps", Name: name}}
		if err := yaml.Unmarshal([]byte(inputs), &found.Inputs); err != nil {
			t.Fatal(err)
		}
		providers = append(providers, found)
	}
	b := &build{object: object.FromMetadata(fluxapi.ResourceSet, metav1.ObjectMeta{Namespace: "apps", Name: "my-set"})}
	objects, err := b.renderWith(t.Context(), spec, providers)
	if err != nil {
		return "error: " + err.Error()
	}
	var lines []string
	for _, o := range objects {
		lines = append(lines, fmt.Sprintf("%s=%s", o.GetName(), must.Get(json.Marshal(o.Object["data"]))))
	}
	return strings.Join(lines, " ")
}

func resource(name, data string) string {
	return "\nresources:\n- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: " + name + "\n  data: " + data
}

func templateOf(lines ...string) string {
	return "\nresourcesTemplate: |\n  " + strings.Join(lines, "\n  ")
}

func TestTemplates(t *testing.T) {
	const head, from = "{apiVersion: v1, kind: ConfigMap, metadata: {name: ", "\ninputsFrom: [{name: any}]"
	long := strings.Repeat("word ", 30)
	for name, c := range map[string]struct {
		spec     string
		provided []string
		want     string
	}{
		"no inputs run once":         {spec: resource("a", "x"), want: `a="x"`},
		"no provider runs never":     {spec: from + resource("a", "x")},
		"each input, inline first":   {"inputs: [{n1: a}, {n1: b}]" + from + resource("<< inputs.n1 >>", "<< inputs.provider.kind >>"), []string{"p: [{n1: c}]"}, `a="ResourceSet" b="ResourceSet" c="ResourceSetInputProvider"`},
		"text is read as YAML":       {spec: "inputs: [{v: '2'}]" + resource("a", "\n    - << inputs.v >>\n    - << inputs.v | quote >>\n    - << \"true\" | bool >>"), want: `a=[2,"2",true]`},
		"large numbers stay whole":   {spec: "inputs: [{v: 12345678901}]" + resource("a", "<< inputs.v | quote >>"), want: `a="12345678901"`},
		"words stay text":            {spec: resource("a", "['yes', '1.10', 'null']"), want: `a=["yes","1.10","null"]`},
		"nindent in a list":          {spec: "inputs: [{v: {k: [1]}}]" + resource("a", "\n    list:\n    - item: << inputs.v | toYaml | nindent 6 >>"), want: `a={"list":[{"item":{"k":[1]}}]}`},
		"a long action":              {spec: resource("a", `<< "`+long+`" | len >>`), want: "a=150"},
		"slugify":                    {spec: "inputs: [{v: 'Feat/Über v2.0'}]" + resource("<< inputs.v | slugify >>", "<< repeat 20 \"word \" | slugify | len >>"), want: "feat-uber-v2-0=59"},
		"a default":                  {spec: "inputs: [{}]" + resource(`<< get inputs "n" | default "a" >>`, "x"), want: `a="x"`},
		"a run changes no input":     {spec: "inputs: [{v: a}]" + resource(`<< $_ := set inputs "v" "b" >>a`, "x") + templateOf(head+"<< inputs.v >>2}}"), want: `a="x" a2=null`},
		"documents and empty ones":   {spec: "inputs: [{l: [a, b]}]" + templateOf("<<- range inputs.l >>", "---", "# nothing", "---", head+"<< . >>}}", "<<- end >>"), want: "a=null b=null"},
		"a given id stays":           {spec: "inputs: [{id: x}]" + resource("<< inputs.id >>", "x"), want: `x="x"`},
		"permutations":               {"inputStrategy: {name: Permute}\ninputs: [{v: a}, {v: b}]" + from + resource("<< inputs.my_set.v >><< inputs.git_tag.v >>", "<< len inputs.id >>"), []string{"git-tag: [{v: c}, {v: d}]"}, "ac=12 ad=12 bc=12 bd=12"},
		"two names for one key":      {"inputStrategy: {name: Permute}" + from + resource("a", "x"), []string{"a-b: [{}]", "a.b: [{}]"}, "error: inputs.a_b, which is already in use"},
		"too many permutations":      {"inputStrategy: {name: Permute}" + from + resource("a", "x"), []string{"a: [" + strings.Repeat("{},", 101) + "]", "b: [" + strings.Repeat("{},", 100) + "]"}, "error: limit of 10000 inputs"},
		"a missing key":              {spec: "inputs: [{v: a}, {}]" + resource("<< inputs.v >>", "x"), want: `error: with input 2 of 2: template: resources[0]:5`},
		"no environment":             {spec: resource("a", `<< env "HOME" >>`), want: `error: function "env" not defined`},
		"no clock":                   {spec: resource("a", "<< now >>"), want: `error: function "now" not defined`},
		"no chance":                  {spec: resource("a", "<< randInt 1 9 >>"), want: `error: function "randInt" not defined`},
		"a document that is no kind": {spec: templateOf("name: a"), want: "error: the output of resourcesTemplate:1: not a Kubernetes object"},
		"a label that is no text":    {spec: "inputs: [{v: 1}]" + templateOf(head+"a, labels: {v: << inputs.v >>}}}"), want: "error: metadata.labels must be a string"},
		"endless output":             {spec: templateOf("<< range 100000000000 >><< repeat 100000 \"#\" >><< end >>"), want: "error: limit of 32 MiB"},
	} {
		got := expand(t, c.spec, c.provided...)
		if cause, fails := strings.CutPrefix(c.want, "error: "); got != c.want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause)) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestMadeUpIDsDifferAndOutlastAnEdit(t *testing.T) {
	for _, strategy := range []string{"Flatten", "Permute"} {
		ids := func(inputs string) []string {
			return strings.Fields(expand(t, "inputStrategy: {name: "+strategy+"}\ninputs: "+inputs+resource("n<< inputs.id >>", "x")))
		}
		before, after := ids("[{v: 1}, {v: 1}]"), ids("[{v: 1}, {v: 2}, {v: 3}]")
		if len(before) != 2 || before[0] == before[1] || before[0] != after[0] || before[1] != after[1] {
			t.Errorf("%s: got %v and then %v", strategy, before, after)
		}
	}
}
