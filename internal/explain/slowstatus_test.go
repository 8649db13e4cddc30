package explain_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// The operator writes a status and its cause separately, and a command sees the object between the two.
func TestApplyDoesNotEndOnTheFailureOfEarlierInputs(t *testing.T) {
	cluster := sandboxtest.New(t)
	kubeconfig := filepath.Join(t.TempDir(), "slow")
	proxy := must.Get(detour.Start(cluster.Config, kubeconfig))
	t.Cleanup(proxy.Close)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/app") {
			time.Sleep(400 * time.Millisecond)
		}
		forward.ServeHTTP(w, r)
	})
	keelsontest.On(t, cluster).Operator("--kubeconfig", kubeconfig)

	const hook = `apiVersion: v1
kind: Pod
metadata:
  name: "{{ .Values.hook }}"
  labels: {` + sandbox.SimulateLabel + `: "{{ if ne .Values.hook "mended" }}fail{{ end }}"}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}`
	charts := sourcetest.NewRepository(t, sourcetest.Options{})
	charts.Add(sourcetest.Chart(t, "app", "1.0.0", map[string]string{"templates/hook.yaml": hook}))
	keelsontest.Together(t, map[string]string{
		"a HelmChart, whose status has no generation": `apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: app, namespace: NAMESPACE}
spec: {repo: %q, chart: app, version: 1.0.0, backOffLimit: 0, values: {hook: %s}}`,
		"a HelmRelease, whose values change without its generation": stream(`apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: repo, namespace: NAMESPACE}
spec: {interval: 1h, url: %q}`, keelsontest.ConfigMap("values", "hook: %s"), `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: NAMESPACE}
spec:
  interval: 1h
  chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: repo}}}
  valuesFrom: [{kind: ConfigMap, name: values, valuesKey: key}]`),
	}, func(t *testing.T, manifests string) {
		e := keelsontest.On(t, cluster)
		for _, name := range []string{"first", "second"} {
			e.Write("all.yaml", fmt.Sprintf(manifests, charts.URL, name))
			e.Fails([]string{"apply", "-f", "."}, "hook Pod NAMESPACE/"+name+" failed", "no further attempt")
		}
		e.Write("all.yaml", fmt.Sprintf(manifests, charts.URL, "mended"))
		e.Apply()
	})
}
