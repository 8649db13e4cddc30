package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const settingsTemplate = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {message: {{ .Values.message | quote }}}
`

func helmChart(name, metadata, spec string) string {
	return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: " + name + "\n  " + metadata + "\nspec:\n  " + spec + "\n"
}

func TestEveryProblemIsReportedBeforeTheFirstWrite(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(0)))
	e.WriteChart("app", map[string]string{
		"templates/settings.yaml": settingsTemplate,
		"values.schema.json":      `{"properties": {"message": {"type": "string"}}}`,
	})
	e.WriteChart("fixed", map[string]string{"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fixed}"})
	e.WriteChart("needy", map[string]string{"templates/a.yaml": `{{ if .Capabilities.APIVersions.Has "x.example.com/v1" }}{{ end }}{{ required "give a host" .Values.host }}`})
	e.WriteChart("wrong", map[string]string{"templates/a.yaml": "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {ports: [{port: http}]}"})
	cases := map[string]struct{ text, problem string }{
		"syntax.yaml":     {"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n name: b\n", "syntax.yaml:"},
		"type.yaml":       {helmChart("type", "", "chart: charts/app\n  bootstrap: maybe"), "type.yaml:8: "},
		"twice-a.yaml":    {helmChart("twice", "", "chart: charts/app"), ""},
		"twice-b.yaml":    {helmChart("twice", "", "chart: charts/app"), "twice-b.yaml:1: HelmChart default/twice is defined twice; the other is at twice-a.yaml:1"},
		"cycle-a.yaml":    {helmChart("a", "annotations: {keelson.dev/depends-on: b}", "chart: charts/app"), "cycle-a.yaml:5: HelmChart a: is in a dependency cycle: a -> b -> a"},
		"cycle-b.yaml":    {helmChart("b", "annotations: {keelson.dev/depends-on: a}", "chart: charts/app"), "cycle-b.yaml:5: "},
		"unknown.yaml":    {helmChart("unknown", "annotations: {keelson.dev/depends-on: nobody}", "chart: charts/app"), "unknown.yaml:5: HelmChart unknown: depends on nobody, which is n"},
		"malformed.yaml":  {helmChart("malformed", "annotations: {keelson.dev/depends-on: a/b/c/d}", "chart: charts/app"), "malformed.yaml:5: "},
		"no-chart.yaml":   {helmChart("no-chart", "", "chart: charts/absent"), "no-chart.yaml:7: HelmChart no-chart: there is no chart at charts/absent"},
		"content.yaml":    {helmChart("content", "", "chartContent: bm90IGEgY2hhcnQ="), "content.yaml:7: "},
		"schema.yaml":     {helmChart("schema", "", "chart: charts/app\n  valuesContent: 'message: 3'"), "schema.yaml:8: HelmChart schema: values don't meet"},
		"not-map.yaml":    {helmChart("not-map", "", "chart: charts/app\n  valuesContent: '- 3'"), "not-map.yaml:8: HelmChart not-map: valuesContent is not a YAML map"},
		"required.yaml":   {helmChart("required", "", "chart: charts/needy"), "required.yaml:1: HelmChart required: execution error"},
		"rendered.yaml":   {helmChart("rendered", "", "chart: charts/wrong"), "rendered.yaml:1: HelmChart rendered: the chart renders "},
		"shared-a.yaml":   {helmChart("shared-a", "", "chart: charts/fixed"), ""},
		"shared-b.yaml":   {helmChart("shared-b", "", "chart: charts/fixed"), "shared-b.yaml:1: HelmChart shared-b: ConfigMap default/fixed also comes from shared-a.yaml:1"},
		"misspelt.yaml":   {helmChart("misspelt", "", "chart: charts/app\n  versions: x"), `misspelt.yaml:8: HelmChart "misspelt": unknown field spec.versions`},
		"values-app.yaml": {"replicas: 3\n", "values-app.yaml:1: note: "},
	}
	var problems []string
	for file, c := range cases {
		e.Write(file, c.text)
		problems = append(problems, c.problem)
	}
	mark := e.Cluster.Mark(t)
	e.Fails([]string{"apply", "-f", "."}, append(problems, "nothing was changed")...)
	for _, request := range e.Cluster.RequestsSince(t, mark) {
		if request.IsWrite() {
			t.Errorf("it wrote %s %s", request.Verb, request.URI)
		}
	}
	e.Vars = append(e.Vars, "KUBECONFIG="+filepath.Join(e.Dir, "absent"))
	e.Fails([]string{"validate", "-f", "."}, problems...)
	e.Fails([]string{"apply", "-f", "."}, append(problems, "no cluster is configured")...)
}

func TestRetiredFieldsWarnUnlessStrict(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("a.yaml", helmChart("remote", "", "chart: app\n  repo: https://charts.invalid\n  pspEnable: x"))
	var result struct {
		Valid    bool
		Problems []struct {
			File, Severity string
			Line           int
		}
	}
	if err := json.Unmarshal([]byte(e.OK("validate", "-f", "a.yaml", "-o", "json").Stdout), &result); err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(result)
	// The note says that the chart was not fetched.
	if want := `{"Valid":true,"Problems":[{"File":"a.yaml","Severity":"note","Line":7},{"File":"a.yaml","Severity":"warning","Line":9}]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	e.Fails([]string{"validate", "-f", "a.yaml", "--strict"}, "a.yaml:9: ", "pspEnable")
}

func TestRenderIsTheSameForEverySpelling(t *testing.T) {
	e := keelsontest.Offline(t)
	e.WriteChart("app", map[string]string{"templates/settings.yaml": settingsTemplate})
	chart := helmChart("app", "namespace: web", "chart: charts/app\n  valuesContent: |\n    message: hello")
	namespace := "apiVersion: v1\nkind: Namespace\nmetadata: {name: web}\n"
	want := `---
apiVersion: v1
kind: Namespace
metadata:
  name: web
---
apiVersion: v1
data:
  message: hello
kind: ConfigMap
metadata:
  name: app
  namespace: web
`
	for file, text := range map[string]string{
		"clean.yaml":    namespace + "---\n" + chart,
		"reversed.YML":  "---\n# nothing\n---\n" + chart + "---\n" + namespace + "...\n",
		"windows.yaml":  "\ufeff" + strings.ReplaceAll(namespace+"---\n"+chart, "\n", "\r\n"),
		"exported.yaml": strings.Replace(namespace, "{name: web}", "{name: web, uid: 0f, resourceVersion: '4'}\nstatus: {phase: Active}", 1) + "---\n" + chart,
		"list.json": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web"}},
			{"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "app", "namespace": "web"},
			"spec": {"chart": "charts/app", "values": {"message": "hello"}}}]}`,
	} {
		e.Write(file, text)
		if diff := cmp.Diff(want, e.OK("render", "-f", file).Stdout); diff != "" {
			t.Errorf("%s:\n%s", file, diff)
		}
	}
}

func TestRenderMasksSecretsUnlessAsked(t *testing.T) {
	e := keelsontest.Offline(t)
	e.WriteChart("app", map[string]string{"templates/settings.yaml": settingsTemplate})
	e.Write("a.yaml", helmChart("app", "", "chart: charts/app\n  valuesSecrets: [{name: values, keys: [all]}]")+
		"---\napiVersion: v1\nkind: Secret\nmetadata: {name: values}\nstringData: {all: 'message: hunter2'}")
	const encoded = "bWVzc2FnZTogaHVudGVyMg=="
	if masked := e.OK("render", "-f", ".").Stdout; strings.Contains(masked, "hunter2") || strings.Contains(masked, encoded) || strings.Count(masked, "'***'") != 2 {
		t.Errorf("masked:\n%s", masked)
	}
	if shown := e.OK("render", "-f", ".", "--show-secrets").Stdout; !strings.Contains(shown, "message: hunter2") || !strings.Contains(shown, encoded) {
		t.Errorf("shown:\n%s", shown)
	}
}

func TestTheDemoComesUp(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	apply := []string{"apply", "-f", filepath.Join(here, "../../examples/addons"), "--strict", "--timeout", "2m"}
	if result := e.OK(apply...); !strings.HasPrefix(result.Stdout, "addons is ready: 6 add-ons") || strings.Contains(result.Stderr, "warning") {
		t.Fatal(result)
	}
	e.ExpectNoWrites(func() { e.OK(apply...) })
}
