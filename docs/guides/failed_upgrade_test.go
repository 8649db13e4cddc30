package guides

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestFailedUpgrade(t *testing.T) {
	g := newGuide(t, "failed-upgrade")
	charts := sourcetest.NewRepository(t, sourcetest.Options{})
	for version, trouble := range map[string]string{"1.0.0": "", "1.1.0": "image-pull", "1.1.1": "fixed"} {
		deployment := strings.ReplaceAll(keelsontest.Deployment("portal", trouble), "NAMESPACE", "default")
		charts.Add(sourcetest.Chart(t, "portal", version, map[string]string{"templates/portal.yaml": deployment}))
	}
	g.Serve("charts.example.com", charts.Host)
	g.Follow()
	g.Object("apps/v1", "Deployment", "default/portal").Expect(`{.spec.template.metadata.labels.sandbox\.keelson\.dev/simulate}`, "fixed")
}
