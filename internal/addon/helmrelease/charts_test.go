package helmrelease_test

import (
	"fmt"
	"testing"

	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func testRange(t *testing.T, w *world) {
	app := w.install(fromRepository("1.x"))
	app.Await(ready, installed)
	w.repo.Add(chart(t, "app", "1.1.0", nil))
	w.repo.Add(chart(t, "app", "2.0.0", nil))
	request(w.Object(sourceAPI, "HelmRepository", "charts"), "now")
	app.Await(ready+" {.status.history[0].chartVersion}", upgraded+" 1.1.0")

	app.Patch(`{"spec":{"chart":{"spec":{"version":"9.x"}}}}`)
	app.Await(ready, "False ArtifactFailed")
	app.AwaitContains(readyMessage, `no version matches "9.x"`)
	w.config("app").Expect("{.data.version}", "1.1.0")
}

func testRenamedChart(t *testing.T, w *world) {
	w.repo.Add(chart(t, "renamed", "1.0.0", nil))
	app := w.install()
	app.Await(ready, installed)
	uid := w.config("app").UID()
	app.Patch(`{"spec":{"chart":{"spec":{"chart":"renamed"}}}}`)
	app.Await(ready+" {.status.history[0].chartName}", upgraded+" renamed")
	w.config("app").Expect("{.metadata.uid}", uid)
}

func testSharedIndex(t *testing.T, w *world) {
	const releases = 6
	w.Create(w.repository())
	w.Object(sourceAPI, "HelmRepository", "charts").Await(ready, "True Succeeded")
	for i := range releases {
		w.Create(helmRelease(fmt.Sprint("app", i), fromRepository("*")))
	}
	for i := range releases {
		w.release(fmt.Sprint("app", i)).Await(ready, installed)
	}
	if indexes, charts := w.repo.Requests("index.yaml"), w.repo.Requests(".tgz"); indexes != 1 || charts != 1 {
		t.Errorf("got %d requests for the index and %d for the chart, want one each", indexes, charts)
	}
}

func testGitCharts(t *testing.T, w *world) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo, files := server.NewRepo("charts"), chartFolder("1.0.0", "first")
	files["prod.yaml"] = "message: prod\n"
	first := repo.Commit("main", files)
	w.Create(sourceOf("GitRepository", "git", "interval: 200ms, ref: {branch: main}, url: "+repo.URL) +
		helmRelease("version", fromGit("")) + helmRelease("revision", fromGit("reconcileStrategy: Revision")) +
		helmRelease("files", fromGit("valuesFiles: [charts/app/values.yaml, prod.yaml]")) +
		helmRelease("lenient", fromGit("valuesFiles: [prod.yaml, absent.yaml], ignoreMissingValuesFiles: true")) +
		helmRelease("astray", "chart: {spec: {chart: charts/absent, sourceRef: {kind: GitRepository, name: git}}}"))
	const shows = "{.data.message} {.data.version}"
	w.config("version").Await(shows, "first 1.0.0")
	w.config("revision").Await(shows, "first 1.0.0+"+first[:12])
	w.config("files").Await(shows, "prod 1.0.0+1")
	w.config("lenient").Await(shows, "prod 1.0.0+1")
	w.release("astray").AwaitContains(readyMessage, "charts/absent/Chart.yaml is not in revision main@sha1:"+first)

	files["charts/app/values.yaml"] = "message: second\n"
	w.config("revision").Await(shows, "second 1.0.0+"+repo.Commit("main", files)[:12])
	settle(w.release("version"), "now")
	w.config("version").Expect(shows, "first 1.0.0")

	repo.Commit("main", chartFolder("1.1.0", "third"))
	w.config("version").Await(shows, "third 1.1.0")
	w.release("files").AwaitContains(readyMessage, "values file prod.yaml is not in the source")
	w.config("files").Expect(shows, "prod 1.0.0+1")
	if got := server.Fetches(); got != 3 {
		t.Errorf("got %d fetches of 3 revisions", got)
	}
}

func ociRepository(registry *sourcetest.Registry) string {
	return sourceOf("OCIRepository", "oci", "interval: 1h, insecure: true, ref: {tag: 1.0.0}, url: "+registry.URL+"/charts/app, "+
		"layerSelector: {mediaType: "+sourcetest.ChartMediaType+", operation: copy}")
}

const fromOCI = "chartRef: {kind: OCIRepository, name: oci}"

func testOCIChart(t *testing.T, w *world) {
	registry := sourcetest.NewRegistry(t, sourcetest.Options{})
	digest := registry.PushChart("charts", chart(t, "app", "1.0.0", nil))
	w.Create(helmRelease("app", fromOCI) + helmRelease("plain", fromOCI))
	w.release("plain").Patch(`{"metadata":{"annotations":{"keelson.dev/digest-in-version":"false"}}}`)
	w.release("plain").Await(ready, "False SourceNotReady")
	w.Create(ociRepository(registry))
	w.release("app").Await(ready+" {.status.history[0].ociDigest}", installed+" "+digest)
	w.config("app").Expect("{.data.version}", "1.0.0+"+digest[len("sha256:"):][:12])
	w.config("plain").Await("{.data.version}", "1.0.0")

	registry.PushChart("charts", chart(t, "app", "1.0.0", map[string]string{"values.yaml": "message: pushed again"}))
	request(w.Object(sourceAPI, "OCIRepository", "oci"), "now")
	w.config("plain").Await("{.data.message} {.data.version}", "pushed again 1.0.0")
	w.config("app").Await("{.data.message}", "pushed again")
}

func testHelmChart(t *testing.T, w *world) {
	w.Create(sourceOf("HelmChart", "shared", "interval: 1h, chart: app, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}"))
	app := w.install("chartRef: {kind: HelmChart, name: shared}")
	app.Await(ready, installed)
	w.repo.Add(chart(t, "app", "1.2.0", nil))
	request(w.Object(sourceAPI, "HelmRepository", "charts"), "now")
	w.config("app").Await("{.data.version}", "1.2.0")
	w.Object(sourceAPI, "HelmChart", "shared").Await(ready+" {.status.artifact.revision}", "True Succeeded 1.2.0")
}

func testSignedChart(t *testing.T, w *world) {
	registry, key := sourcetest.NewRegistry(t, sourcetest.Options{Username: "user", Password: "hunter2"}), sourcetest.NewCosignKey(t)
	digest := registry.PushChart("charts", chart(t, "app", "1.0.0", nil))
	w.Create(secret("login", "username: user, password: hunter2") + secret("keys", fmt.Sprintf("cosign.pub: %q", key.Public)) +
		sourceOf("HelmRepository", "charts", "type: oci, insecure: true, secretRef: {name: login}, url: "+registry.URL+"/charts") +
		helmRelease("app", "chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}, verify: {secretRef: {name: keys}}}}"))
	app := w.release("app")
	app.AwaitContains(ready+" "+readyMessage, "False ArtifactFailed")
	w.ExpectHistory("app", "")
	registry.Sign("charts/app", digest, key)
	request(app, "signed")
	app.Await(ready, installed)
	w.Object(sourceAPI, "HelmRepository", "charts").Expect("{.status}", "{}")
}
