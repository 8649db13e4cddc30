package helmimport_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const examples = "../../examples/addons/charts"

// The release "web" is there twice, in two namespaces.
const helmfile = `releases:
- {name: database, namespace: NAMESPACE, chart: examples/database, values: [{backup: {schedule: "30 2 * * *"}}]}
- {name: identity, namespace: NAMESPACE, chart: examples/identity, needs: [database], values: [{database: {host: database, secretName: database}}]}
- {name: web, namespace: NAMESPACE, chart: examples/portal, set: [{name: replicas, value: 2}, {name: title, value: Developer portal}]}
`

// TestFromHelmToRollback imports what helm 3 and helmfile have installed, takes the versions that outdated names, and
// goes back on one. KEELSON_TEST_CHARTS adds the real charts in that folder that install with their default values.
func TestFromHelmToRollback(t *testing.T) {
	t.Parallel()
	var options []sandboxtest.Option
	realCharts := os.Getenv("KEELSON_TEST_CHARTS")
	if realCharts != "" {
		options = append(options, sandboxtest.WithStandIns()) // For their webhooks, aggregated APIs and load balancers.
	}
	u := newUser(t, func(t testing.TB) *sandboxtest.Cluster { return sandboxtest.New(t, options...) }, "helm3", "helmfile")
	var charts [][]byte
	for _, entry := range must.Get(os.ReadDir(examples)) {
		charts = append(charts, sourcetest.Pack(t, readTree(t, filepath.Join(examples, entry.Name()))))
	}
	repository := u.addRepository("examples", sourcetest.Options{}, charts...)
	u.helm("install backup-operator examples/backup-operator --namespace backups --create-namespace")
	u.helm("install web examples/ingress --namespace ingress --create-namespace --set replicas=2")
	u.helm("install log-agent examples/log-agent --namespace kube-system")
	u.helm("upgrade log-agent examples/log-agent --namespace kube-system --reuse-values --set endpoint=https://logs:hunter2@logs.example.com")
	u.programs.Write(map[string]string{"helmfile.yaml": u.Expand(helmfile)})
	u.programs.Run("helmfile", "--helm-binary", "helm3", "sync")
	releases := []string{"backups/backup-operator", "ingress/web", "kube-system/log-agent", u.Namespace + "/database", u.Namespace + "/identity", u.Namespace + "/web"}
	releases = append(releases, u.installRealCharts(realCharts)...)

	var want []string
	slices.SortFunc(releases, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	for _, release := range releases {
		want = append(want, filepath.Base(release)+": imported")
	}
	if _, stderr := u.imports(0, strings.Join(want, ", "), "--secrets=cluster"); strings.Contains(stderr, "warning") {
		t.Error(stderr)
	}
	u.expectNoSecretInFiles()
	u.adopts()
	for _, write := range u.Writes(func() { u.Apply() }) {
		// With stand-ins, each apply tries to create the Namespaces, which exist.
		if write.Resource != "namespaces" || write.Code != http.StatusConflict {
			t.Errorf("a second apply did: %s", write)
		}
	}

	for name, image := range map[string]string{"identity": "3.1.2", "portal": "5.0.0"} {
		files := readTree(t, filepath.Join(examples, name))
		files["Chart.yaml"] = strings.NewReplacer("version: 0.1.0", "version: 0.2.0", image, "9.0.0").Replace(files["Chart.yaml"])
		repository.Add(sourcetest.Pack(t, files))
	}
	var report struct {
		Pins []struct{ Name, Pinned, Newest, File string }
	}
	must.Succeed(t, json.Unmarshal([]byte(u.OK("outdated", "-f", ".", "-o", "json").Stdout), &report))
	bumped := map[string]bool{}
	for _, pin := range report.Pins {
		if pin.Newest != pin.Pinned {
			u.Edit(pin.File, "version: "+pin.Pinned, "version: "+pin.Newest)
			bumped[pin.Name] = true
		}
	}
	if got := fmt.Sprint(slices.Sorted(maps.Keys(bumped))); got != "[identity web]" || len(report.Pins) != len(releases) {
		t.Fatalf("outdated names %s among %+v", got, report.Pins)
	}
	const imageAndReplicas = "{.spec.template.spec.containers[0].image} {.spec.replicas}"
	identity, portal := u.Object("apps/v1", "Deployment", "identity"), u.Object("apps/v1", "Deployment", "web")
	u.Apply()
	u.ExpectHistory("database", "1 deployed")
	u.ExpectHistory("identity", "1 superseded, 2 deployed")
	identity.Expect(imageAndReplicas, "registry.example.com/identity:9.0.0 2")
	portal.Expect(imageAndReplicas, "registry.example.com/portal:9.0.0 2")

	u.OK("rollback", "identity", "--yes")
	u.ExpectHistory("identity", "1 superseded, 2 superseded, 3 deployed")
	identity.Expect(imageAndReplicas, "registry.example.com/identity:3.1.2 2")
	u.ExpectHistory("web", "1 superseded, 2 deployed")
	portal.Expect(imageAndReplicas, "registry.example.com/portal:9.0.0 2")
}

// installRealCharts returns the releases as NAMESPACE/NAME.
func (u *user) installRealCharts(dir string) (releases []string) {
	if dir == "" {
		return nil
	}
	var names []string
	var charts [][]byte
	for _, file := range append(must.Get(filepath.Glob(dir+"/*/Chart.yaml")), must.Get(filepath.Glob(dir+"/charts/*/Chart.yaml"))...) {
		name := filepath.Base(filepath.Dir(file))
		if _, err := u.programs.Try("helm3", "template", filepath.Dir(file), "--kube-version", "1.34.0"); err != nil {
			u.t.Logf("%s is left out, since it needs values", name)
			continue
		}
		u.helm("package " + filepath.Dir(file) + " --destination " + name)
		archive := must.Get(filepath.Glob(filepath.Join(u.programs.Dir, name, "*.tgz")))[0]
		names, charts = append(names, name), append(charts, must.Get(os.ReadFile(archive)))
	}
	if len(names) == 0 {
		u.t.Fatalf("%s has no charts", dir)
	}
	u.addRepository("real", sourcetest.Options{}, charts...)
	for _, name := range names {
		if _, err := u.programs.Try("helm3", "install", name, "real/"+name, "--devel", "--namespace", name, "--create-namespace"); err != nil {
			u.t.Logf("%s is left out, since helm cannot install it here: %.200v", name, err)
			u.helm("uninstall " + name + " --ignore-not-found --no-hooks --namespace " + name)
			continue
		}
		releases = append(releases, name+"/"+name)
	}
	return releases
}
