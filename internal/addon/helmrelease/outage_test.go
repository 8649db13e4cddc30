package helmrelease_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestExactVersionsWorkOffline(t *testing.T) {
	w := newWorld(t)
	registry := sourcetest.NewRegistry(t, sourcetest.Options{})
	registry.PushChart("", chart(t, "app", "1.0.0", nil))
	charts := map[string]string{
		"template": fromRepository("1.0.0"), "chart": "chartRef: {kind: HelmChart, name: app}", "tag": "chartRef: {kind: OCIRepository, name: app}",
	}
	write := func(message string) {
		text := w.repository() + sourceOf("HelmChart", "app", "interval: 1h, chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}") +
			sourceOf("OCIRepository", "app", "interval: 1h, insecure: true, ref: {tag: 1.0.0}, url: "+registry.URL+"/app")
		for name, from := range charts {
			text += helmRelease(name, from, "values: {message: "+message+"}")
		}
		w.Write("all.yaml", text)
	}
	deploy := func(message string) {
		t.Helper()
		write(message)
		w.OK("plan", "-f", ".")
		if result := w.Apply(); !strings.Contains(result.Stderr, "using the cached copy") {
			t.Errorf("want a warning: %s", result)
		}
		for name := range charts {
			w.config(name).Expect("{.data.message}", message)
		}
		w.Object(sourceAPI, "HelmRepository", "charts").Expect(ready, "False IndexationFailed")
		if result := w.Run("status", "charts", "-n", "NAMESPACE", "--exit-code"); result.Code != 1 || !strings.Contains(result.Stdout, "Degraded") {
			t.Errorf("status must agree with the condition: %s", result)
		}
	}
	write("online")
	w.OK("render", "-f", ".")
	w.repo.Close()
	registry.Close()

	if result := w.OK("render", "-f", "."); strings.Count(result.Stdout, "kind: ConfigMap") != len(charts) {
		t.Errorf("want each release rendered: %s", result)
	}
	deploy("installed")
	deploy("upgraded")
	w.ExpectNoWrites(func() { w.Apply() })
	operator := w.Operator()
	deploy("beside an operator")
	operator.Interrupt()
	w.OK("delete", "-f", ".", "--timeout", "1m")

	w.Vars = append(w.Vars, "KEELSON_CACHE_DIR="+t.TempDir())
	w.Fails([]string{"render", "-f", "."}, "check the address")
}

func TestWrongIndexDigestReachesTheUser(t *testing.T) {
	const warning = "but the index gives"
	w := newWorld(t)
	w.repo.Put("charts/app-1.0.0.tgz", chart(t, "app", "1.0.0", map[string]string{"values.yaml": "message: repacked"}))
	w.Write("all.yaml", w.repository()+helmRelease("app", "chart: {spec: {chart: app, valuesFiles: [values.yaml], sourceRef: {kind: HelmRepository, name: charts}}}"))
	if result := w.Apply(); !strings.Contains(result.Stderr, warning) {
		t.Errorf("want a warning: %s", result)
	}
	w.config("app").Expect("{.data.message}", "repacked")

	operator := w.Operator()
	w.Create(helmRelease("other"))
	w.release("other").Await(ready, installed)
	operator.AwaitOutput(t, warning)
	w.Create(sourceOf("HelmChart", "app", "interval: 1h, chart: app, sourceRef: {kind: HelmRepository, name: charts}"))
	w.Object(sourceAPI, "HelmChart", "app").AwaitContains(`{.status.conditions[?(@.type=="Warning")].message}`, warning)
	w.OK("delete", "-f", ".", "--timeout", "1m")
}
