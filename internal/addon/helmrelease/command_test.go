package helmrelease_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestLocalFolderStandsInForASource(t *testing.T) {
	w := newWorld(t)
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("charts")
	repo.Commit("master", chartFolder("1.0.0", "committed"))
	w.Write("all.yaml", sourceOf("GitRepository", "git", "interval: 1h, url: "+repo.URL)+helmRelease("app", fromGit("")))
	for _, message := range []string{"draft", "second draft"} {
		for path, text := range chartFolder("1.0.0", message) {
			w.Write(filepath.Join(".work", path), text)
		}
		w.Apply("--source", "git=.work")
		w.config("app").Expect("{.data.message}", message)
	}
	w.ExpectNoWrites(func() { w.Apply("--source", "git=.work") })
	if requests := server.Requests(""); requests > 0 {
		t.Errorf("the server was asked %d times", requests)
	}
	w.Fails([]string{"apply", "-f", ".", "--source", "other=.work"}, "no source of that name")

	w.Apply()
	w.config("app").Expect("{.data.message}", "committed")
	w.OK("delete", "-f", ".", "--timeout", "1m")
	w.ExpectHistory("app", "")
}

func TestBetaFilesAreApplied(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{"prod.yaml": "pod: ready\nmessage: prod\n"}))
	w.Write("all.yaml", strings.NewReplacer(helmAPI, helmAPI+"beta1", sourceAPI, sourceAPI+"beta2").Replace(w.repository()+helmRelease("app",
		"chart: {spec: {chart: app, valuesFile: prod.yaml, sourceRef: {kind: HelmRepository, name: charts}}}",
		`postRenderers: [{kustomize: {patchesStrategicMerge: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {more: merged}}],
    patchesJson6902: [{target: {kind: Deployment, name: app}, patch: [{op: replace, path: /spec/replicas, value: 2}]}]}}]`)))
	if result := w.Apply(); !strings.Contains(result.Stderr, "v2beta1 is read as v2") || !strings.Contains(result.Stderr, "v1beta2 is read as v1") {
		t.Errorf("want a warning for each version: %s", result)
	}
	w.release("app").Expect(ready, installed)
	w.config("app").Expect("{.data.message} {.data.more}", "prod merged")
	w.Object("apps/v1", "Deployment", "app").Expect("{.spec.replicas}", "2")
	w.OK("delete", "-f", ".", "--timeout", "1m")
}

// TestRealManifestsValidate needs no network, since validate fetches nothing.
func TestRealManifestsValidate(t *testing.T) {
	root, _ := filepath.Abs(shared + "/corpus/manifests")
	paths, _ := filepath.Glob(root + "/HelmRe*/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	t.Parallel()
	for _, path := range paths {
		result := keelsontest.Offline(t).Run("validate", "-f", path)
		text, _ := os.ReadFile(path)
		// A file without an interval is a patch for kustomize, and no whole object.
		whole := !strings.Contains(string(text), helmAPI) || strings.Contains(string(text), "interval:")
		isBeta := regexp.MustCompile(`toolkit.fluxcd.io/v.beta`).Match(text)
		if (result.Code == 0) != whole || strings.Contains(result.Stderr, " is read as ") != isBeta || strings.Contains(result.Stderr, "unknown field") {
			t.Errorf("%s: %s", path, result)
		}
	}
}
