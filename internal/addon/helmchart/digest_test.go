package helmchart_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestWrongIndexDigestWarns(t *testing.T) {
	e, repo := keelsontest.Offline(t), sourcetest.NewRepository(t, sourcetest.Options{})
	repo.Add(sourcetest.Chart(t, "base", "1.0.0", nil))
	repo.Put("charts/base-1.0.0.tgz", sourcetest.Chart(t, "base", "1.0.0", map[string]string{"README.md": "repacked"}))
	e.WriteChart("demo", map[string]string{
		"Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\ndependencies: [{name: base, version: 1.0.0, repository: '" + repo.URL + "'}]\n",
	})
	for _, spec := range []string{"chart: base, repo: '" + repo.URL + "'", "chart: charts/demo"} {
		e.Write("all.yaml", helmChart("demo", spec))
		if result := e.OK("render", "-f", "all.yaml"); !strings.Contains(result.Stderr, "chart base 1.0.0 has digest") {
			t.Errorf("%s: want a warning: %s", spec, result)
		}
	}
}
