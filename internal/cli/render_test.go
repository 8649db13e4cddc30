package cli_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestRenderWithoutChartsReadsNoLocalChart(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.WriteChart("web", map[string]string{"values.yaml": "broken: ["})
	e.Write("web.yaml", keelsontest.HelmChart("web", ""))
	expectShown(t, e.OK("render", "-f", "web.yaml", "--no-charts").Stdout, []string{"kind: HelmChart", "chart: charts/web"}, "keelson.dev/content")
}
