package helmrelease_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func init() { kube.ManagedFieldsManager = "helm-controller" }

// helmInstall installs with Helm's own client, as Flux does, under another version if one is given.
func (w *world) helmInstall(name string, archive []byte, version, values string) {
	w.T.Helper()
	must := func(err error) {
		w.T.Helper()
		if err != nil {
			w.T.Fatal(err)
		}
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	must(err)
	if version != "" {
		loaded.Metadata.Version = version
	}
	var parsed map[string]any
	must(yaml.Unmarshal([]byte(values), &parsed))
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	flags := &genericclioptions.ConfigFlags{KubeConfig: &w.Cluster.Kubeconfig, Namespace: &w.Namespace, CacheDir: new(w.T.TempDir())}
	must(config.Init(flags, w.Namespace, "secret"))
	install := action.NewInstall(config)
	install.ReleaseName, install.Namespace, install.WaitStrategy = name, w.Namespace, kube.HookOnlyStrategy
	install.ServerSideApply, install.DisableOpenAPIValidation = false, true
	_, err = install.Run(loaded, parsed)
	must(err)
}

// leaveBehind makes a HelmRelease as Flux leaves one whose release has that chart version. It is
// suspended until its status is in place; then changes, a merge patch, are made to that status.
func (w *world) leaveBehind(name, version, changes string, fields ...string) {
	w.T.Helper()
	w.Create(helmRelease(name, append(fields, "suspend: true")...))
	hr := w.release(name)
	hr.Patch(fmt.Sprintf(`{"status": {
		"observedGeneration": 2, "lastAttemptedGeneration": 2, "lastAttemptedRevision": %[2]q, "lastAttemptedReleaseAction": "install",
		"storageNamespace": "NAMESPACE", "helmChart": "NAMESPACE/NAMESPACE-%[1]s", "lastHandledForceAt": "old", "lastHandledReconcileAt": "old",
		"conditions": [{"type": "Ready", "status": "True", "reason": "InstallSucceeded", "message": "by Flux", "observedGeneration": 2, "lastTransitionTime": "2025-01-01T00:00:00Z"}],
		"history": [{"name": %[1]q, "namespace": "NAMESPACE", "version": 1, "status": "deployed", "chartName": "app", "chartVersion": %[2]q,
			"digest": "sha256:in-another-format", "configDigest": "sha256:in-another-format", "firstDeployed": "2025-01-01T00:00:00Z", "lastDeployed": "2025-01-01T00:00:00Z",
			"testHooks": {"%[1]s-test": {"phase": "Succeeded"}}}]}}`, name, version), "status")
	hr.Patch(`{"status":{`+changes+`}}`, "status")
	request(hr, "old", "forceAt")
	hr.Patch(`{"metadata":{"finalizers":["finalizers.fluxcd.io"]},"spec":{"suspend":false}}`)
}

// expectAdopted waits for Keelson's own word on a release that must have no new revision.
func (w *world) expectAdopted(name string) {
	w.T.Helper()
	w.release(name).AwaitContains(ready+" "+readyMessage, "succeeded for release NAMESPACE/"+name+".v1 ")
	w.ExpectHistory(name, "1 deployed")
}

func (w *world) leaveChart(name, spec string) {
	w.Create(sourceOf("HelmChart", "NAMESPACE-"+name, spec))
	w.Object(sourceAPI, "HelmChart", "NAMESPACE-"+name).Patch(`{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
}

const chartSpec = "interval: 1h, chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}"

func testTakeover(t *testing.T, w *world) {
	w.helmInstall("app", chart(t, "app", "1.0.0", nil), "", "{message: kept, test: fail, size: 1000000, nested: {count: 3}}")
	before := w.config("app").Field("{.metadata.resourceVersion}")
	w.Create(w.repository() + secret("count", `count: "3"`))
	w.Object(sourceAPI, "HelmRepository", "charts").Await(`{.status.conditions[?(@.type=="Ready")].status}`, "True")
	w.leaveChart("app", chartSpec)
	w.leaveBehind("app", "1.0.0", "", "values: {size: 1000000, test: fail, message: kept}", "test: {enable: true}", "commonMetadata: {labels: {team: blue}}",
		"valuesFrom: [{kind: Secret, name: count, valuesKey: count, targetPath: nested.count}]")
	app := w.release("app")
	w.expectAdopted("app")
	app.Expect(ready+" "+keelsontest.Condition("Ready", "lastTransitionTime"), "True TestSucceeded 2025-01-01T00:00:00Z")
	w.config("app").Expect("{.metadata.resourceVersion}", before)
	w.Object("batch/v1", "Job", "app-test").ExpectAbsent()

	app.Patch(`{"spec":{"values":{"message":"later","test":null}}}`)
	app.Await(ready+" "+history+"{.status.history[0].apiVersion}", "True TestSucceeded 2 deployed upgrade;1 superseded install;")
	w.config("app").Expect(`{.metadata.managedFields[*].manager} {.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`, "helm-controller app")
	if method := w.appliedBy("app"); method != "Update" {
		t.Errorf("the upgrade was applied by %s, want Update, as under Flux", method)
	}
	app.Delete()
	w.Object(sourceAPI, "HelmChart", "NAMESPACE-app").AwaitAbsent()
	w.ExpectHistory("app", "")
}

func testTakeoverBeforeItsSource(t *testing.T, w *world) {
	w.helmInstall("app", chart(t, "app", "1.0.0", nil), "", "")
	w.leaveBehind("app", "1.0.0", "", "commonMetadata: {labels: {team: blue}}")
	w.release("app").AwaitContains(readyMessage, "does not exist")
	w.Create(w.repository())
	w.expectAdopted("app")
}

func testTakeoverOfVersions(t *testing.T, w *world) {
	archive, registry := chart(t, "app", "1.0.0", nil), sourcetest.NewRegistry(t, sourcetest.Options{})
	digest := strings.TrimPrefix(registry.PushChart("charts", archive), "sha256:")
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("charts")
	commit := repo.Commit("master", chartFolder("1.0.0", "default"))
	w.Create(w.repository() + ociRepository(registry) + sourceOf("GitRepository", "git", "interval: 1h, url: "+repo.URL))
	w.leaveChart("files", chartSpec)
	w.Object(sourceAPI, "HelmChart", "NAMESPACE-files").Patch(`{"spec":{"valuesFiles":["values.yaml"]}}`)
	for _, left := range []struct{ name, version, chart, status string }{
		{"digest", "1.0.0+" + digest[:12], fromOCI, ""},
		{"no-digest", "1.0.0", fromOCI, ""},
		{"revision", "1.0.0+" + commit[:12], fromGit("reconcileStrategy: Revision"), ""},
		{"files", "1.0.0+2", strings.Replace(fromRepository("1.0.0"), "chart: app", "valuesFiles: [values.yaml], chart: app", 1), ""},
		{"no-history", "1.0.0", fromRepository("1.x"), `"history":null,"conditions":null,"lastReleaseRevision":1`},
	} {
		w.helmInstall(left.name, archive, left.version, "")
		w.leaveBehind(left.name, left.version, left.status, left.chart)
		w.expectAdopted(left.name)
	}

	// What Flux had yet to do is done.
	w.helmInstall("behind", archive, "", "message: old")
	w.leaveBehind("behind", "1.0.0", "", "values: {message: new}")
	w.release("behind").Await(ready, upgraded)
	w.config("behind").Expect("{.data.message}", "new")
}

// testTakeoverOfFailure has Flux out of retries, with the good revision still in place.
func testTakeoverOfFailure(t *testing.T, w *world) {
	w.helmInstall("app", chart(t, "app", "1.0.0", nil), "", "message: one")
	w.Create(w.repository())
	w.leaveBehind("app", "1.0.0", `"failures":1,"upgradeFailures":1,"lastAttemptedConfigDigest":"`+digestOfTwo+`"`, "values: {message: two}")
	app := w.release("app")
	app.Await(says("Stalled")+" {.status.upgradeFailures}", "True RetriesExceeded 1")
	w.ExpectHistory("app", "1 deployed")
	request(app, "reset", "resetAt")
	app.Await(ready, upgraded)
}

// TestBesideSourceController leaves sources to Flux, and takes the files from where it serves them.
func TestBesideSourceController(t *testing.T) {
	w := newWorld(t)
	w.Create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")
	w.Create(fmt.Sprintf("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: source-controller-leader-election, namespace: flux-system}\n"+
		"spec: {holderIdentity: flux, leaseDurationSeconds: 3600, renewTime: %q}\n", time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
	defer w.Object("coordination.k8s.io/v1", "Lease", "flux-system/source-controller-leader-election").Delete()
	w.Operator()
	w.Create(sourceOf("GitRepository", "git", "interval: 1h, url: "+w.repo.URL+"/unused.git") + helmRelease("app", fromGit("")))
	w.release("app").Await(ready, "False SourceNotReady")

	archive, git := sourcetest.Tarball(t, chartFolder("1.0.0", "published")), w.Object(sourceAPI, "GitRepository", "git")
	git.Patch(fmt.Sprintf(`{"status": {"observedGeneration": 1,
		"artifact": {"url": %q, "digest": "sha256:%x", "path": "p", "revision": "master@sha1:0", "lastUpdateTime": "2025-01-01T00:00:00Z"},
		"conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "by Flux", "lastTransitionTime": "2025-01-01T00:00:00Z"}]}}`,
		w.repo.Put("tree.tar.gz", archive), sha256.Sum256(archive)), "status")
	w.release("app").Await(ready, installed)
	w.config("app").Expect("{.data.message}", "published")
	git.Expect(readyMessage, "by Flux")
	if asked := w.repo.Requests("unused.git"); asked > 0 {
		t.Errorf("the Git server was asked %d times", asked)
	}
}
