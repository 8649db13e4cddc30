package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
	"github.com/keelson-dev/keelson/internal/workflow"
)

const (
	originURL = "https://git.example.com/platform.git"
	claim     = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: default}\n" +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
)

func expectText(t *testing.T, result keelsontest.Result, code int, want string) {
	t.Helper()
	if difference := cmp.Diff(strings.TrimPrefix(want, "\n"), result.Stdout); difference != "" || result.Code != code {
		t.Errorf("want exit %d (-want +got):\n%s\n%s", code, difference, result)
	}
}

// expectHas checks the standard output for each text, or for its absence if it begins with "!".
func expectHas(t *testing.T, result keelsontest.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(result.Stdout, text) == absent {
			t.Errorf("the output should have %q: %t", text, !absent)
		}
	}
	if result.Code != code || t.Failed() {
		t.Fatalf("want exit %d: %s", code, result)
	}
}

func diffOf(e *keelsontest.Env, args ...string) (diff workflow.Diff, result keelsontest.Result) {
	e.T.Helper()
	result = e.Run(append([]string{"diff", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &diff); err != nil {
		e.T.Fatalf("%v: %s", err, result)
	}
	return diff, result
}

func fluxKustomization(name, path string, spec ...string) string {
	return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\nspec: {%s}",
		name, strings.Join(append(spec, "interval: 1h", "path: "+path, "sourceRef: {kind: GitRepository, name: flux-system}"), ", "))
}

func fluxRelease(name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: %[1]s, namespace: default}\nspec: {%[2]s}", name,
		strings.Join(append(spec, "interval: 1h", "chart: {spec: {chart: charts/"+name+", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}"), ", "))
}

func remoteChart(name, repo, version, values string) string {
	return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %[1]s, namespace: default}\n"+
		"spec: {chart: %[1]s, repo: %q, version: %q, valuesContent: %q}", name, repo, version, values)
}

func TestDiffBeginsWithWhatMatters(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	const labels = `labels: {helm.sh/chart: "web-{{ .Chart.Version }}"}`
	e.ChartOf("web",
		strings.Replace(keelsontest.Deployment("web", ""), "name: web,", "name: web, "+labels+",", 1),
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: web, "+labels+"}",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {key: {{ randAlphaNum 20 }}, password: hunter-one}",
		"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: web}\nrules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
		keelsontest.WidgetCRD)
	e.Write("addons/web.yaml", keelsontest.HelmChart("web", ""))
	e.Write("addons/claim.yaml", claim)
	e.Commit()
	expectText(t, e.Run("diff", "-f", "addons", "--exit-code"), 0, "No changes to addons since HEAD.\n")

	e.Edit("charts/web/Chart.yaml", "1.0.0", "1.1.0")
	for old, replacement := range map[string]string{
		"app:1": "app:2", "hunter-one": "hunter-two", "[pods]": "[pods, secrets]", "name: v1,": "name: v2,",
	} {
		e.Edit("charts/web/templates/all.yaml", old, replacement)
	}
	e.Remove("addons/claim.yaml")
	index, _ := os.ReadFile(filepath.Join(e.Dir, ".git", "index"))
	result := e.Run("diff", "-f", "addons", "--exit-code")
	result.Stdout = regexp.MustCompile(`    ~ CustomResourceDefinition.*\n(        .*\n)+`).ReplaceAllString(result.Stdout, "")
	expectText(t, result, 2, `
Changes to addons since HEAD: 2 to upgrade.

~ HelmChart default/web: chart web 1.0.0 to 1.1.0
~ Deployment default/web: image registry.example.com/app:1 to 2
! Deployment default/web: its pods will restart
! AddonSet addons: deletes PersistentVolumeClaim default/data
! PersistentVolumeClaim default/data: is deleted, and with it its volume
! CustomResourceDefinition widgets.default.example.com: drops version v1; adds version v2
! ClusterRole web: newly allows get on secrets

~ upgrade AddonSet addons
    - PersistentVolumeClaim default/data

~ upgrade HelmChart default/web (web 1.0.0 to 1.1.0)
    ~ Secret default/web
        ~ data.password: ***
          regenerated at each upgrade: data.key
    ~ ClusterRole web
        ~ rules[0].resources: ["pods"] -> ["pods","secrets"]
    ~ Deployment default/web
        ~ spec.template.spec.containers[name=main].image: registry.example.com/app:1 -> registry.example.com/app:2
    ~ version labels or checksums of 2 objects
`)
	if now, _ := os.ReadFile(filepath.Join(e.Dir, ".git", "index")); string(now) != string(index) || len(index) == 0 {
		t.Error("the checkout's index has changed")
	}
	for _, format := range []string{"json", "markdown"} {
		expectHas(t, e.Run("diff", "-f", "addons", "-o", format), 0, "data.password", "!hunter", "!aHVudGVy")
	}
}

func TestDiffRendersOnlyWhatAChangeReaches(t *testing.T) {
	t.Parallel()
	e, repo := keelsontest.Offline(t), sourcetest.NewRepository(t, sourcetest.Options{})
	const asks = `{{ if .Capabilities.APIVersions.Has "default.example.com/v1" }}` + "\n"
	repo.Add(sourcetest.Chart(t, "plain", "1.0.0", map[string]string{"templates/a.yaml": e.Expand(keelsontest.ConfigMap("plain", "{{ .Values.a }}"))}))
	repo.Add(sourcetest.Chart(t, "crds", "1.0.0", map[string]string{"templates/a.yaml": e.Expand(keelsontest.WidgetCRD)}))
	repo.Add(sourcetest.Chart(t, "asker", "1.0.0", map[string]string{"templates/a.yaml": asks + e.Expand(keelsontest.ConfigMap("asker", "{{ .Values.a }}")) + "\n{{ end }}"}))
	for _, name := range []string{"plain", "crds", "asker"} {
		e.Write(name+".yaml", remoteChart(name, repo.URL, "1.0.0", "a: old"))
	}
	e.Commit()

	e.Edit("plain.yaml", "old", "new")
	expectHas(t, e.Run("diff", "-f", "."), 0, "1 to upgrade, 3 unchanged", "data.key: old -> new")
	if others := repo.Requests("crds") + repo.Requests("asker"); others != 0 {
		t.Errorf("%d requests for charts that the change does not reach", others)
	}
	e.Commit()

	// The chart has the object only because an unchanged one brings the API. The second time, the cache tells that.
	e.Edit("asker.yaml", "old", "new")
	for range 2 {
		expectHas(t, e.Run("diff", "-f", "."), 0, "1 to upgrade, 3 unchanged", "~ ConfigMap default/asker")
	}
	e.Commit()

	e.Remove("crds.yaml")
	expectHas(t, e.Run("diff", "-f", "."), 0, "1 to upgrade, 1 to remove, 2 unchanged", "- ConfigMap default/asker")
}

func TestDiffFailsOnWhatItCannotRender(t *testing.T) {
	t.Parallel()
	e, repo := keelsontest.Offline(t), sourcetest.NewRepository(t, sourcetest.Options{})
	repo.Add(sourcetest.Chart(t, "web", "1.0.0", map[string]string{"templates/a.yaml": e.Expand(keelsontest.ConfigMap("web", "a"))}))
	e.Write("web.yaml", remoteChart("web", repo.URL, "1.0.0", ""))
	e.Write("claim.yaml", claim)
	e.Commit()

	e.Edit("web.yaml", "1.0.0", "9.0.0")
	expectHas(t, e.Run("diff", "-f", ".", "--exit-code"), 1, "x HelmChart default/web: could not be rendered", "version 1.0.0 to 9.0.0", "!- ConfigMap")
	e.Commit()

	e.Edit("web.yaml", "9.0.0", "1.0.0")
	expectHas(t, e.Run("diff", "-f", "."), 0, "? HEAD:web.yaml:", "its base could not be rendered", "!+ ConfigMap")
	e.Commit()

	e.Edit("claim.yaml", "1Gi}}}", "1Gi}}")
	expectHas(t, e.Run("diff", "-f", "."), 1, "are not known", "x claim.yaml:", "!PersistentVolumeClaim")
	e.Commit()
	e.Write("other.yaml", keelsontest.ConfigMap("other", "a"))
	expectHas(t, e.Run("diff", "-f", "."), 0, "The base has these too", "+ ConfigMap default/other")
	e.Commit()
	e.Write("claim.yaml", claim)
	expectHas(t, e.Run("diff", "-f", ".", "--exit-code"), 2, "? HEAD:claim.yaml:", "~ PersistentVolumeClaim default/data\n        ? not known")

	e.Fails([]string{"diff", "-f", ".", "--base", "nowhere"}, `has no commit "nowhere"`)
	e.Fails([]string{"diff", "-f", "nowhere"}, "no such file")
	e.Remove(".git")
	e.Fails([]string{"diff", "-f", "."}, "is in no Git checkout")
}

func TestDiffFollowsAFluxRepository(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	const substitute = "postBuild: {substituteFrom: [{kind: ConfigMap, name: cluster}]}"
	e.Write("cluster/all.yaml", keelsontest.Stream(fluxKustomization("one", "one", "prune: true", substitute), fluxKustomization("two", "two", "prune: false")))
	e.Write("one/all.yaml", keelsontest.Stream(fluxRelease("web"), keelsontest.ConfigMap("zone", "${ZONE}")))
	e.Write("one/moved.yaml", keelsontest.ConfigMap("moved", "a"))
	e.Write("two/claim.yaml", claim)
	e.Write("env/prod.env", "ZONE=north\n")
	e.ChartOf("web", keelsontest.ConfigMap("web", "old"))
	e.Commit()

	e.Edit("charts/web/templates/all.yaml", "old", "new")
	e.Edit("env/prod.env", "north", "south")
	e.Git("mv", "one/moved.yaml", "two/moved.yaml")
	e.Remove("two/claim.yaml")
	expectText(t, e.Run("diff", "-f", "cluster", "--var-file", "env/prod.env"), 0, `
Changes to cluster since HEAD: 3 to upgrade, 1 unchanged.

~ upgrade HelmRelease default/web (web 1.0.0)
    ~ ConfigMap default/web
        ~ data.key: old -> new

~ upgrade Kustomization flux-system/one
    ~ ConfigMap default/zone
        ~ data.key: north -> south

~ upgrade Kustomization flux-system/two
    > ConfigMap default/moved, from Kustomization flux-system/one
        ~ metadata.labels["kustomize.toolkit.fluxcd.io/name"]: one -> two
    - PersistentVolumeClaim default/data
      note: PersistentVolumeClaim default/data stays in the cluster, because pruning is off
`)
	expectHas(t, e.Run("diff", "-f", "cluster", "--only", "web"), 0, "old -> new", "!PersistentVolumeClaim")
	expectHas(t, e.Run("diff", "-f", "cluster", "--no-charts", "--source", "flux-system=."), 0, "default/moved", "!old -> new")
	e.Commit()
	e.Write("one/all.yaml", keelsontest.ConfigMap("zone", "${ZONE}"))
	expectHas(t, e.Run("diff", "-f", "cluster", "--only", "web"), 0, "1 to remove, 2 unchanged", "!remove Kustomization")
}

func TestDiffReadsTheBaseAsGitChecksItOut(t *testing.T) {
	t.Parallel()
	library, e := keelsontest.Offline(t), keelsontest.Offline(t)
	library.Write("shared.yaml", keelsontest.ConfigMap("shared", "old"))
	library.Commit()
	e.Write(".gitattributes", "*.txt text eol=crlf\nown.yaml export-ignore\n")
	e.Write("addons/own.yaml", keelsontest.ConfigMap("own", "a"))
	e.Write("addons/text.txt", "a\r\nb\r\n")
	e.Write("addons/kustomization.yaml", "resources: [own.yaml, ../library/shared.yaml]\nconfigMapGenerator: [{name: text, files: [text.txt]}]")
	e.Commit()
	e.Git("-c", "protocol.file.allow=always", "submodule", "add", library.Dir, "library")
	e.Commit()

	e.Edit("library/shared.yaml", "old", "new")
	e.Write("fresh/new.yaml", keelsontest.ConfigMap("fresh", "a"))
	e.Dir = filepath.Join(e.Dir, "addons")
	expectText(t, e.Run("diff", "-f", ".", "-f", "../fresh"), 0, `
Changes to addons since HEAD: 1 to upgrade.

~ upgrade AddonSet addons
    + ConfigMap default/fresh
    ~ ConfigMap default/shared
        ~ data.key: old -> new
`)
}

func TestDiffTakesWhatIsInNoRevisionAsItIs(t *testing.T) {
	t.Parallel()
	e, outside := keelsontest.Offline(t), keelsontest.Offline(t)
	outside.Write("outside.yaml", keelsontest.ConfigMap("outside", "a"))
	e.Write(".gitignore", "local.yaml\ncharts/web/charts/\n")
	e.Write("addons/local.yaml", keelsontest.ConfigMap("local", "a"))
	e.Write("addons/web.yaml", keelsontest.HelmChart("web", ""))
	e.Write("library/linked.yaml", keelsontest.ConfigMap("linked", "old"))
	e.Write("library/template.yaml", keelsontest.ConfigMap("web", "old"))
	e.Write("gone/claim.yaml", claim)
	e.Write("charts/web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0}]}")
	e.Write("charts/web/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
	e.Write("charts/web/templates/empty.yaml", "")
	leaving, _ := filepath.Rel(filepath.Join(e.Dir, "addons"), filepath.Join(outside.Dir, "outside.yaml"))
	for link, target := range map[string]string{
		"addons/absolute.yaml": filepath.Join(e.Dir, "library/linked.yaml"), "addons/leaving.yaml": leaving, "charts/web/templates/web.yaml": "../../../library/template.yaml",
	} {
		if err := os.Symlink(target, filepath.Join(e.Dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	e.Commit()
	e.Git("sparse-checkout", "set", "addons", "library", "charts", "gone")

	e.Edit("library/linked.yaml", "old", "new")
	e.Edit("library/template.yaml", "old", "newer")
	e.Remove("gone")
	expectHas(t, e.Run("diff", "-f", "addons", "-f", "gone"), 0, "old -> new\n", "old -> newer", "- PersistentVolumeClaim", "!+ ConfigMap", "!?")
}

func TestDiffKnowsWhatCalicoLeaves(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Write("calico.yaml", "apiVersion: operator.tigera.io/v1\nkind: Installation\nmetadata: {name: default}\nspec: {calicoNetwork: {ipPools: [{cidr: 10.0.0.0/16}]}}")
	e.Commit()
	e.Remove("calico.yaml")
	expectHas(t, e.Run("diff", "-f", "."), 0, "calico-node: is deleted, and with it the pod network", "!all objects of its kind", "!its addresses")
}
