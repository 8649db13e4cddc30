package cli_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func linesOf(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// writeTree writes a Flux Kustomization in entry/, which applies the folder apps.
func writeTree(e *keelsontest.Env, spec string, objects ...string) (args []string) {
	e.Write("entry/apps.yaml", `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: default}
spec: {interval: 1h, prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: repo}, `+spec+`}`)
	e.Write("apps/all.yaml", keelsontest.Stream(objects...))
	return []string{"-f", "entry", "--source", "repo=."}
}

func TestErrorsComeLastAndLikeWarningsAreFolded(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Vars = append(e.Vars, "KUBECONFIG="+filepath.Join(e.Dir, "absent"))
	e.Write("a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {port: 80}")
	for i := range 5 {
		e.Write(fmt.Sprintf("b%d.yaml", i), helmChart(fmt.Sprint("b", i), "", "chart: app\n  repo: https://charts.invalid\n  pspEnable: x"))
	}
	e.Write("c.yaml", helmChart("c", "", "chart: app\n  repo: https://charts.invalid\n  somethingElse: x"))
	want := []string{
		`b0.yaml:9: warning: HelmChart "b0": unknown field spec.pspEnable is left out (and 4 more like it)`,
		`c.yaml:9: warning: HelmChart "c": unknown field spec.somethingElse is left out`,
	}
	// None of these fetches a chart: without a cluster, plan and apply check offline.
	for _, command := range []string{"validate", "render --no-charts", "plan", "apply", "fleet apply"} {
		args := append(strings.Fields(command), "-f", ".")
		if command == "fleet apply" {
			e.Write("a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {port: [}")
			want = nil
		}
		result := e.Fails(args)
		lines := linesOf(result.Stderr)
		first := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "error: a.yaml:") })
		if first < 0 || slices.ContainsFunc(lines[first:], func(line string) bool { return !strings.HasPrefix(line, "error: ") }) {
			t.Errorf("%s: the errors are not last: %s", command, result)
		}
		if got := slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "warning: ") }); !slices.Equal(got, want) {
			t.Errorf("%s: got the warnings %q, want %q", command, got, want)
		}
	}
	e.Remove("a.yaml")
	if result := e.OK("validate", "-f", "."); !strings.HasSuffix(result.Stderr, "note: 9 similar lines are hidden; --all-warnings prints them\n") {
		t.Error(result)
	}
	if result := e.OK("validate", "-f", ".", "--all-warnings"); len(linesOf(result.Stderr)) != 12 || strings.Contains(result.Stderr, "more like it") {
		t.Error(result)
	}
	var result struct{ Problems []struct{} }
	must.Succeed(t, json.Unmarshal([]byte(e.OK("validate", "-f", ".", "-o", "json").Stdout), &result))
	if len(result.Problems) != 12 {
		t.Errorf("the JSON has %d problems, want 12", len(result.Problems))
	}
}

func TestWarningsOfOneKindAreFoldedWhateverTheyName(t *testing.T) {
	e := keelsontest.Offline(t)
	holders := "{kind: Secret, name: a}, {kind: Secret, name: b}, {kind: ConfigMap, name: c}, {kind: ConfigMap, name: d}"
	result := e.OK(append([]string{"validate"}, writeTree(e, "postBuild: {substituteFrom: ["+holders+"]}", keelsontest.ConfigMap("x", ""))...)...)
	if strings.Count(result.Stderr, "is not in the manifests") != 1 || !strings.Contains(result.Stderr, "(and 3 more like it)") {
		t.Error(result)
	}
}

func TestValidateCountsTheWholeTree(t *testing.T) {
	e := keelsontest.Offline(t)
	args := writeTree(e, "", keelsontest.ConfigMap("a", ""), keelsontest.ConfigMap("b", ""), helmChart("remote", "namespace: default", "chart: app\n  repo: https://charts.invalid"))
	e.WriteChart("app", map[string]string{"templates/a.yaml": keelsontest.Stream(keelsontest.ConfigMap("c", ""), keelsontest.ConfigMap("d", ""))})
	e.Write("entry/local.yaml", helmChart("local", "", "chart: ../charts/app"))
	want := "5 objects checked, no errors\nalso checked: 2 objects rendered from 1 chart\nnot checked: the chart or the files of 1 add-on\n"
	if result := e.OK(append([]string{"validate"}, args...)...); result.Stdout != want {
		t.Errorf("want %q: %s", want, result)
	}
}

func TestKustomizesWarningsNameTheirFile(t *testing.T) {
	e := keelsontest.Offline(t)
	tree := writeTree(e, "", keelsontest.ConfigMap("a", ""))
	e.Write("apps/kustomization.yaml", "resources: [all.yaml]\nbases: [../base]")
	e.Write("base/kustomization.yaml", "resources: [b.yaml]\nnamePrefix: x\ncommonLabels: {a: b}")
	e.Write("base/b.yaml", keelsontest.ConfigMap("b", ""))
	for _, args := range [][]string{{"-f", "apps"}, tree} {
		result := e.OK(append([]string{"render"}, args...)...)
		lines := linesOf(result.Stderr)
		if len(lines) != 2 || !strings.HasPrefix(lines[0], "apps/kustomization.yaml:2: warning: kustomize: 'bases' is deprecated") ||
			!strings.HasPrefix(lines[1], "base/kustomization.yaml:3: warning: kustomize: 'commonLabels' is deprecated") || !strings.Contains(result.Stdout, "a: b") {
			t.Error(result)
		}
	}
}

func TestAPlaceholderIsBlamedOnlyWhereOneWas(t *testing.T) {
	const literal, placeholder = "quote it", "the quotes around a placeholder"
	configMap := func(metadata string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: default, " + metadata + "}"
	}
	pod := func(env string) string {
		return "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: default}\nspec: {containers: [{name: a, image: a, env: [" + env + "]}]}"
	}
	const substitutes = `postBuild: {substitute: {FLAG: "true", KEY: k, NOTHING: "null"}}`
	for _, c := range []struct{ spec, object, field, want string }{
		{"", configMap("labels: {a: true}"), "labels.a", literal},
		{substitutes, configMap("labels: {a: 1}"), "labels.a", literal},
		{substitutes, configMap(`labels: {a: true, b: "${FLAG}"}`), "labels.a", literal},
		{substitutes, configMap(`labels: {a: true, b: "${FLAG}"}`), "labels.b", placeholder},
		{substitutes, configMap(`labels: {"${KEY}": true}`), "labels.k", literal},
		{substitutes, configMap(`labels: {"${KEY}": "${FLAG}"}`), "labels.k", placeholder},
		{substitutes, pod(`{name: a, value: "${FLAG}"}`), "env[0].value", placeholder},
		{substitutes, pod(`{name: a, value: "${NOTHING}"}, {name: b, value: 80}`), "env[1].value", literal},
	} {
		e := keelsontest.Offline(t)
		result := e.Fails(append([]string{"validate"}, writeTree(e, c.spec, c.object)...))
		if !slices.ContainsFunc(linesOf(result.Stderr), func(line string) bool {
			return strings.Contains(line, c.field+" must be a string") && strings.Contains(line, "; "+c.want)
		}) {
			t.Errorf("%s: want %q for %s: %s", c.object, c.want, c.field, result)
		}
	}
}

func TestCommandsThatChangeAClusterNameItFirst(t *testing.T) {
	e := keelsontest.Offline(t)
	// The client certificate is no certificate, so no command gets as far as a request.
	e.Write(".kubeconfig", `{apiVersion: v1, kind: Config, current-context: staging,
  clusters: [{name: one, cluster: {server: "https://admin:hunter2@127.0.0.1:1/k8s/one?token=hunter2"}}],
  users: [{name: one, user: {token: hunter2, client-certificate-data: eA==, client-key-data: eA==}}],
  contexts: [{name: staging, context: {cluster: one, user: one}}, {name: prod, context: {cluster: one, user: one}}]}`)
	e.Write("a.yaml", keelsontest.ConfigMap("a", ""))
	e.Vars = append(e.Vars, "KUBECONFIG="+filepath.Join(e.Dir, ".kubeconfig"))
	for _, command := range []string{
		"plan -f .", "apply -f .", "delete a", "retry a", "suspend a", "resume a", "certs rotate a", "install --image registry.example.com/keelson:1",
		"uninstall", "takeover k3s", "fleet apply -f .", "fleet approve a", "fleet undo a",
	} {
		result := e.Fails(append(strings.Fields(command), "--context", "prod"))
		if linesOf(result.Stderr)[0] != "cluster: context prod, server https://127.0.0.1:1/k8s/one" || result.Stdout != "" || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%s: %s", command, result)
		}
	}
	if result := e.Fails([]string{"plan", "-f", "."}); !strings.HasPrefix(result.Stderr, "cluster: context staging, ") {
		t.Error(result)
	}
	if result := e.Fails([]string{"status"}); !strings.HasPrefix(result.Stderr, "error: ") {
		t.Error(result)
	}
}
