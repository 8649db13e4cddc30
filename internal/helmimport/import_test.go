package helmimport_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// shown is a template whose ConfigMap has the values as templates print them. Helm 3 prints the nulls of the defaults, and Helm 4 does not.
const shown = `apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-{{ .Chart.Name }}}
stringData: {random: {{ randAlphaNum 8 | quote }}, login: {{ print .Values.login | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-{{ .Chart.Name }}}
data: {values: {{ omit .Values "nulls" "login" | print | quote }}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: {{ .Release.Name }}-{{ .Chart.Name }}}, spec: {{ toJson .Values.nulls }} }`

const hook = `apiVersion: v1
kind: Pod
metadata: {name: {{ .Release.Name }}-hook, annotations: {helm.sh/hook: "pre-upgrade"}}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}`

func demo(t *testing.T, changes map[string]string) []byte {
	files := map[string]string{"templates/shown.yaml": shown, "templates/hook.yaml": hook, "values.yaml": "removed: 1\nkept: 1\nnulls: {scopes: null}"}
	maps.Copy(files, changes)
	return sourcetest.Chart(t, "demo", "1.0.0", files)
}

func subchart(values string) map[string]string {
	return map[string]string{"charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 1.0.0", "charts/sub/templates/shown.yaml": shown, "charts/sub/values.yaml": values}
}

// The tests on the shared cluster run one at a time, since each apply needs its lease.

func TestAwkwardValuesAreAdopted(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3", "helm")
	files := subchart("a: 1")
	files["crds/widgets.yaml"] = u.Expand(keelsontest.WidgetCRD)
	// The first two repositories also have the chart's name and version.
	u.addRepository("other-template", sourcetest.Options{}, demo(t, map[string]string{"templates/more.yaml": "# more"}))
	u.addRepository("other-subchart", sourcetest.Options{}, demo(t, map[string]string{"crds/widgets.yaml": files["crds/widgets.yaml"],
		"charts/sub/Chart.yaml": files["charts/sub/Chart.yaml"], "charts/sub/templates/shown.yaml": shown, "charts/sub/values.yaml": "a: 2"}))
	right := u.addRepository("right", sourcetest.Options{}, demo(t, files))
	u.programs.Write(map[string]string{"values.yaml": `{removed: null, sub: {b: null}, float: 1e6, word: "yes", octal: "010", exponent: "1e6", large: 9007199254740993,
		lines: "  one\n\ttwo \n---\n", empty: {}, list: [], "a.b": "${HOME}", "on": 0.5, kind: DaemonSet, metadata: {}}`})
	u.helm("install three right/demo -f values.yaml --set integer=1000000")
	u.helm("install set right/demo --set limit.bytes=10485760,sizes[0]=2000000,sizes[1].max=3000000,sizes[1].min=1")
	u.helm("install plain right/demo")
	u.programs.Run("helm", "install", "four", "right/demo", "-f", "values.yaml")

	results, stderr := u.imports(0, "four: imported, plain: imported, set: imported, three: imported", "-n", u.Namespace)
	for _, r := range results {
		if r.Repository != right.URL || len(r.Warnings) > 0 {
			t.Errorf("%s comes from %s, want %s and no warning:\n%s", r.Name, r.Repository, right.URL, stderr)
		}
	}
	u.OK("validate", "-f", ".", "--strict")
	u.adopts()
	for _, r := range results {
		u.ExpectHistory(r.Name, "1 deployed")
	}

	// An upgrade must see the same values as helm did.
	for _, name := range []string{"set", "three"} {
		values := u.Object("v1", "ConfigMap", name+"-demo")
		before := values.Field("{.data.values}")
		u.Write(u.Expand("NAMESPACE/"+name+"/values.yaml"), u.read("NAMESPACE/"+name+"/values.yaml")+"zz: new\n")
		u.Apply()
		values.Expect("{.data.values}", strings.TrimSuffix(before, "]")+" zz:new]")
	}
	before := readTree(t, u.Dir)
	u.imports(0, "four: skipped, plain: skipped, set: skipped, three: skipped", "-n", u.Namespace)
	if !maps.Equal(before, readTree(t, u.Dir)) {
		t.Error("a second import changed the folder")
	}
}

// A values file has only floats, and set takes only 32 bits and is in clear.
func TestIntegersThatSetCannotTake(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3")
	u.addRepository("charts", sourcetest.Options{}, demo(t, map[string]string{"templates/typed.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}},
  data: {typed: {{ printf "%d" (.Values.typed | default 0) | quote }}}}`}))
	u.helm("install quoted charts/demo --set login.password=12345678,login.pins[0]=87654321,bytes=10737418240,replicas=2")
	u.helm("install typed charts/demo --set typed=10737418240,other=2000000")
	u.helm("install rounded charts/demo --set login.password=12345678901234567,other=2000000")
	_, stderr := u.imports(1, "quoted: incomplete, rounded: not imported, typed: not imported", "-n", u.Namespace)
	u.says(stderr, "quoted: bytes, login.password, login.pins.0 must be quoted", "rounded: a HelmChart cannot give the chart login.password as", "typed: a HelmChart cannot give the chart typed as")
	u.imports(0, "quoted: imported", "-n", u.Namespace, "quoted", "--secrets=cluster")
	u.imports(0, "quoted: unchanged", "-n", u.Namespace, "quoted")
	if files := readTree(t, u.Dir); len(files) != 2 || strings.Contains(fmt.Sprint(files, stderr), "2345678") || strings.Contains(fmt.Sprint(files), "7654321") {
		t.Errorf("want the two files of one release, and no secret; got %q and %s", files, stderr)
	}
	u.Edit(u.Expand("NAMESPACE/quoted/values.yaml"), "replicas: 2", "replicas: 3")
	u.Apply()
	u.Object("v1", "Secret", "quoted-demo").Expect("{.data.login}", base64.StdEncoding.EncodeToString([]byte("map[password:12345678 pins:[87654321]]")))
	u.Object("v1", "ConfigMap", "quoted-demo").Expect("{.data.values}", "map[bytes:10737418240 kept:1 removed:1 replicas:3]")
}

func TestAFolderThatDiffersFromItsRelease(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3")
	u.addRepository("charts", sourcetest.Options{}, sourcetest.Chart(t, "demo", "1.0.0", nil), sourcetest.Chart(t, "demo", "1.1.0", nil))
	identity := must.Get(age.GenerateX25519Identity())
	u.Write(".sops.yaml", "creation_rules: [{age: "+identity.Recipient().String()+"}]")
	u.helm("install a charts/demo --version 1.0.0 --set password=hunter2,replicas=1")
	u.helm("install b charts/demo --version 1.0.0 --set password=hunter2,removed=1")
	u.imports(0, "a: imported", "-n", u.Namespace, "a")
	u.imports(0, "b: imported", "-n", u.Namespace, "b", "--secrets=cluster")
	u.imports(0, "a: unchanged, b: unchanged", "-n", u.Namespace, "--secrets=cluster")
	before := readTree(t, u.Dir)

	u.helm("upgrade a charts/demo --version 1.0.0 --set password=hunter2-new,replicas=1")
	u.helm("upgrade b charts/demo --version 1.1.0 --set password=hunter2-new,added=1")
	_, stderr := u.imports(1, "a: differs, b: differs", "-n", u.Namespace)
	u.says(stderr, "Secret a-helm-values was not written from revision 2", "b: the folder differs from revision 2 in the chart's version, added, password, removed")
	u.Vars = append(u.Vars, "SOPS_AGE_KEY="+identity.String())
	_, stderr = u.imports(1, "a: differs", "-n", u.Namespace, "a")
	u.says(stderr, "differs from revision 2 in password, so")
	u.helm("rollback a 1")
	u.imports(0, "a: unchanged", "-n", u.Namespace, "a")
	if !maps.Equal(before, readTree(t, u.Dir)) {
		t.Error("a later import changed the folder")
	}
}

func TestSecretsStaySecret(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3", "sops")
	repository := u.addRepository("private", sourcetest.Options{Username: "ann", Password: "hunter2-repo", TLS: true}, demo(t, nil))
	for _, name := range []string{"a", "b", "c"} {
		u.helm("install " + name + " private/demo --set db.password=hunter2,db.host=db")
	}
	_, stderr := u.imports(1, "a: incomplete, b: incomplete, c: incomplete", "-n", u.Namespace)
	u.says(stderr, "are not in its values file: db.password", "waits for Secret a-helm-values and a-helm-login", "add a rule to .sops.yaml")
	u.expectNoSecretInFiles()
	u.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: a-helm-login}\nstringData: {username: ann, password: hunter2-repo}")
	apply := u.Start("apply", "-f", ".")
	apply.AwaitOutput(t, "Waiting")
	u.Object("helm.cattle.io/v1", "HelmChart", "a").AwaitContains(keelsontest.Condition("Ready", "message"), "a-helm-values")
	apply.Interrupt()
	u.ExpectHistory("a", "1 deployed")

	u.imports(0, "b: imported", "-n", u.Namespace, "b", "--secrets=cluster")
	u.imports(0, "b: unchanged", "-n", u.Namespace, "b")
	identity := must.Get(age.GenerateX25519Identity())
	key := "SOPS_AGE_KEY=" + identity.String()
	// The rule's own fields would leave stringData in clear.
	u.Write(".sops.yaml", `creation_rules: [{path_regex: 'secrets\.yaml$', encrypted_regex: ^data$, age: `+identity.Recipient().String()+"}]")
	u.imports(0, "a: imported", "-n", u.Namespace, "a")
	u.imports(0, "a: unchanged", "-n", u.Namespace, "a")
	u.expectNoSecretInFiles()
	u.programs.Env = append(u.programs.Env, key)
	u.says(string(u.programs.Run("sops", "decrypt", filepath.Join(u.Dir, u.Namespace, "a", "secrets.yaml"))), "password: hunter2\n", "password: hunter2-repo")

	u.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: c-helm-values}")
	_, stderr = u.imports(1, "c: not imported", "-n", u.Namespace, "c", "--secrets=clear")
	u.says(stderr, "has a Secret NAMESPACE/c-helm-values with other data")
	u.Object("v1", "Secret", "c-helm-values").Delete()
	_, stderr = u.imports(0, "c: imported", "-n", u.Namespace, "c", "--secrets=clear")
	u.says(stderr, "secret.yaml holds secrets in clear")

	u.Vars = append(u.Vars, key)
	u.helm("repo remove private")
	u.Object("v1", "Secret", "b-helm-login").Delete()
	_, stderr = u.imports(1, "a: unchanged, b: incomplete, c: unchanged", "-n", u.Namespace)
	u.says(stderr, "its repository needs a login")
	u.imports(0, "b: imported", "-n", u.Namespace, "b", "--repo", strings.Replace(repository.URL, "://", "://ann:hunter2-repo@", 1))
	u.adopts()
	for _, name := range []string{"a", "b", "c"} {
		u.ExpectHistory(name, "1 deployed")
	}
}

func TestChartsOutsideHelmsRepositories(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3")
	chart := demo(t, nil)
	u.programs.Write(map[string]string{"charts/demo-1.0.0.tgz": string(chart)})
	for _, name := range []string{"local", "oci", "private"} {
		u.helm("install " + name + " charts/demo-1.0.0.tgz")
	}
	other := sourcetest.NewRepository(t, sourcetest.Options{})
	other.Add(demo(t, map[string]string{"templates/hook.yaml": ""}))
	_, stderr := u.imports(1, "oci: not imported", "-n", u.Namespace, "oci", "--repo", other.URL)
	u.says(stderr, "chart demo 1.0.0 was not found", "has other content", "with --repo")
	if files := readTree(t, u.Dir); len(files) > 0 {
		t.Errorf("it wrote %v", files)
	}

	registry := sourcetest.NewRegistry(t, sourcetest.Options{})
	registry.PushChart("charts", chart)
	u.imports(0, "oci: imported", "-n", u.Namespace, "oci", "--repo", other.URL, "--repo", registry.URL+"/charts", "--plain-http")
	u.imports(0, "local: imported", "-n", u.Namespace, "local", "--repo", filepath.Join(u.programs.Dir, "charts"))

	private := sourcetest.NewRegistry(t, sourcetest.Options{Username: "ann", Password: "hunter2"})
	private.PushChart("charts", chart)
	config := `{"auths": {"` + private.Host + `": {"username": "ann", "password": "hunter2"}}}`
	u.programs.Write(map[string]string{"config/registry/config.json": config})
	_, stderr = u.imports(1, "private: incomplete", "-n", u.Namespace, "private", "--repo", private.URL+"/charts/demo", "--plain-http")
	u.says(stderr, "kubectl create secret docker-registry private-helm-registry --namespace NAMESPACE --docker-server "+private.Host)
	u.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: private-helm-registry}\nstringData: {.dockerconfigjson: '" + config + "'}")
	u.imports(0, "local: unchanged, oci: unchanged, private: unchanged", "-n", u.Namespace)
	u.expectNoSecretInFiles()
	u.adopts()
}

func TestWhatIsLeftAlone(t *testing.T) {
	u := newUser(t, sandboxtest.Shared, "helm3")
	labelled := `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}, labels: {{ toJson (.Values.labels | default dict) }} }}`
	u.addRepository("charts", sourcetest.Options{}, sourcetest.Chart(t, "demo", "1.0.0", map[string]string{"templates/labelled.yaml": labelled}))
	u.programs.Write(map[string]string{
		"flux.yaml": u.Expand("labels: {helm.toolkit.fluxcd.io/name: flux, helm.toolkit.fluxcd.io/namespace: NAMESPACE}"),
		"gone.yaml": u.Expand("labels: {helm.toolkit.fluxcd.io/name: gone, helm.toolkit.fluxcd.io/namespace: NAMESPACE}"),
		"patch":     "#!/bin/sh\nsed 's/kind: ConfigMap/kind: ConfigMap, data: {patched: x}/'",
	})
	must.Succeed(t, os.Chmod(filepath.Join(u.programs.Dir, "patch"), 0o700))
	for _, line := range []string{"failed", "flux -f flux.yaml", "former-flux -f gone.yaml", "k3s", "occupied", "patched --post-renderer ./patch", "pending", "uninstalled"} {
		name, flags, _ := strings.Cut(line, " ")
		u.helm("install " + name + " charts/demo " + flags)
	}
	u.helm("uninstall uninstalled --keep-history")
	if _, err := u.programs.Try("helm3", "upgrade", "failed", "charts/demo", "--set", "labels.a=not valid"); err == nil {
		t.Fatal("the upgrade succeeded")
	}
	u.Object("v1", "Secret", "sh.helm.release.v1.pending.v1").Patch(`{"metadata": {"labels": {"status": "pending-install"}}}`)
	for _, crd := range []string{"helm.cattle.io_helmcharts", "helm.toolkit.fluxcd.io_helmreleases"} {
		if u.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", crdName(crd)).Get() == nil {
			u.Create(string(must.Get(os.ReadFile("../../api/crds/" + crd + ".yaml"))))
		}
	}
	u.Create(keelsontest.Stream(
		"apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: k3s, annotations: {helmcharts.cattle.io/managed-by: other}}\nspec: {chart: demo}",
		"apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: flux}\nspec: {interval: 1h, suspend: true, chartRef: {kind: OCIRepository, name: demo}}"))
	u.Write(u.Expand("NAMESPACE/occupied/values.yaml"), "mine: true")
	u.Write(u.Expand("NAMESPACE/patched/kustomization.yaml"), "resources: []")

	_, stderr := u.imports(1, "failed: not imported, flux: skipped, former-flux: imported, k3s: skipped, occupied: not imported, patched: imported, pending: not imported, uninstalled: skipped", "-n", u.Namespace)
	u.says(stderr, "revision 2 is failed", "keelson takeover flux", "keelson takeover k3s", "values.yaml exists, and is not overwritten", "revision 1 is pending-install",
		"NAMESPACE/patched: the next upgrade will change ConfigMap NAMESPACE/patched,", "add its manifests to the resources of NAMESPACE/patched/kustomization.yaml")
	if files := readTree(t, u.Dir); len(files) != 6 || u.read("NAMESPACE/occupied/values.yaml") != "mine: true" {
		t.Errorf("the folder has %q", files)
	}
	u.Fails([]string{"import", "--to", ".", "-n", u.Namespace, "absent"}, "there is no Helm release absent in "+u.Namespace)
}

// crdName turns GROUP_PLURAL into PLURAL.GROUP.
func crdName(file string) string {
	group, plural, _ := strings.Cut(file, "_")
	return plural + "." + group
}
