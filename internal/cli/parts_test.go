package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestVariablesGoIntoAPlainFolder(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.ChartOf("web", keelsontest.ConfigMap("web", "{{ .Values.a }} {{ .Values.b }} ${OWN}"))
	e.Write("addons/web.yaml", keelsontest.HelmChart("web", "", `valuesContent: "a: ${A}\nb: ${B:=default}"`))
	e.Write("addons/login.yaml", keelsontest.ConfigMap("login", "x-${DB_PASSWORD}"))
	e.Write("prod.yaml", "A: file\nDB_PASSWORD: hunter-two\n")

	expectHas(t, e.Run("render", "-f", "addons", "--var-file", "prod.yaml"), 0, "key: file default ${OWN}", "!hunter")
	expectHas(t, e.Run("render", "-f", "addons", "--var", "A=flag", "--var-file", "prod.yaml", "--show-secrets"), 0, "key: flag default", "x-hunter-two")
	expectHas(t, e.Run("render", "-f", "addons"), 0, "x-${DB_PASSWORD}")
	e.Write("exact/all.yaml", keelsontest.Stream(keelsontest.ConfigMap("text", "${TEXT}"), keelsontest.ConfigMap("number", "${N}"),
		strings.NewReplacer("replicas: 1", "replicas: '${N}'", "{cpu: 0.1}}", "{cpu: 0.1}}, args: [--password, hunter-two, --port, '${N}']").Replace(keelsontest.Deployment("web", ""))))
	expectHas(t, e.Run("render", "-f", "exact", "--var", "TEXT=*a: b #c", "--var", "N=7"), 0, "key: '*a: b #c'", `key: "7"`, "replicas: 7", `- "7"`, "!hunter")
	e.Fails([]string{"validate", "-f", "addons", "--var", "A=a"}, "addons/login.yaml:1: ConfigMap default/login: ${DB_PASSWORD} is not defined")
}

func TestOnlyNeedsNoOtherChart(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.ChartOf("web", keelsontest.ConfigMap("web", "a"))
	e.ChartOf("broken", "{{ fail `broken` }}")
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("web", "broken"), keelsontest.HelmChart("broken", ""), keelsontest.ConfigMap("plain", "a")))
	expectHas(t, e.Run("render", "-f", ".", "--only", "web"), 0, "name: web", "!name: plain")
	e.ChartOf("broken", keelsontest.ConfigMap("mended", "a"))
	e.OK("render", "-f", ".", "--to", ".out")
	e.ChartOf("broken", "{{ fail `broken` }}")
	e.OK("render", "-f", ".", "--to", ".out", "--only", "web")
	e.Fails([]string{"render", "-f", "typo", "--to", ".out"})
	if files, _ := filepath.Glob(filepath.Join(e.Dir, ".out", "*.yaml")); len(files) != 3 {
		t.Errorf("the files of the whole rendering should stay, and no other come: %q", files)
	}
	e.Fails([]string{"validate", "-f", ".", "--only", "web,broken"}, "broken")
	e.Fails([]string{"validate", "-f", ".", "--only", "wbe"}, "no add-on of that name")
	e.Fails([]string{"validate", "-f", ".", "--only", ""}, "names no add-on")
}

func TestApplyOnlyLeavesTheRestAsItWas(t *testing.T) {
	e := keelsontest.New(t)
	const values = "valuesSecrets: [{name: shared, keys: [values]}]"
	write := func(value, shared string, more ...string) {
		for _, name := range []string{"one", "two"} {
			e.ChartOf(name, keelsontest.ConfigMap(name, value))
		}
		e.Write("all.yaml", keelsontest.Stream(append(more, keelsontest.HelmChart("one", "", values), keelsontest.HelmChart("two", "one", values),
			"apiVersion: v1\nkind: Secret\nmetadata: {name: shared, namespace: NAMESPACE}\nstringData: {values: 'a: "+shared+"'}")...))
	}
	only := func(command string, names ...string) []string {
		return []string{command, "-f", ".", "--only", strings.Join(names, ",")}
	}
	write("old", "old", keelsontest.ConfigMap("plain", "old"), keelsontest.Deployment("stuck", "hold"))
	e.Fails(only("apply", "two"), "comes after HelmChart NAMESPACE/one, which the cluster does not have; add --only one")
	e.Apply("--only", "one")
	e.Object("v1", "ConfigMap", "plain").ExpectAbsent()
	e.Apply("--no-wait")

	write("new", "old")
	expectHas(t, e.Run(only("plan", "one")...), 0, "old -> new", "!/two", "!plain")
	e.Apply("--only", "one")
	for name, want := range map[string]string{"one": "new", "two": "old", "plain": "old"} {
		e.Object("v1", "ConfigMap", name).Expect("{.data.key}", want)
	}
	e.ExpectNoWrites(func() { e.Apply("--only", "one") })
	// The set still has the others, so an operator would keep them.
	e.Object("v1", "ConfigMap", "plain").Delete()
	expectHas(t, e.Run(only("plan", "one")...), 0, "+ ConfigMap "+e.Namespace+"/plain")

	write("new", "new")
	e.Fails(only("apply", "one"), "Secret NAMESPACE/shared changes, and HelmChart NAMESPACE/two is built from it too; add --only two")
	// In the cluster, two reads the Secret until it is applied too.
	e.Edit("all.yaml", values+", chart: charts/two", "chart: charts/two")
	e.Fails(only("apply", "one"), "add --only two")
	write("new", "old", "apiVersion: keelson.dev/v1alpha1\nkind: ClusterSettings\nmetadata: {name: default}\nspec: {}")
	e.Fails(only("apply", "one"), "ClusterSettings default changes, and affects every add-on")
	write("new", "new")
	e.Fails(append(only("apply", "one"), "--prune"), "--only prunes nothing")
	e.Apply("--prune")
	e.Object("apps/v1", "Deployment", "stuck").ExpectAbsent()
	e.Object("v1", "ConfigMap", "two").Expect("{.data.key}", "new")
}
