package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/plan"
)

// The tests share a cluster and so its lease, and run one at a time.
func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var (
	stream                                   = keelsontest.Stream
	helmChart, configMap, deployment, widget = keelsontest.HelmChart, keelsontest.ConfigMap, keelsontest.Deployment, keelsontest.Widget
)

// planOf plans the test's folder, and fails the test if that writes anything.
func planOf(e *keelsontest.Env, flags ...string) *plan.Plan {
	e.T.Helper()
	var planned plan.Plan
	e.ExpectNoWrites(func() {
		if err := json.Unmarshal([]byte(e.OK(append([]string{"plan", "-f", ".", "-o", "json"}, flags...)...).Stdout), &planned); err != nil {
			e.T.Fatal(err)
		}
	})
	return &planned
}

func textOf(e *keelsontest.Env, flags ...string) string {
	e.T.Helper()
	return strings.ReplaceAll(e.OK(append([]string{"plan", "-f", "."}, flags...)...).Stdout, e.Namespace, "NAMESPACE")
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "NOT "); strings.Contains(text, absent) == negated {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func risksOf(p *plan.Plan) string {
	var risks []string
	for _, planned := range p.Addons {
		for _, risk := range planned.Risks {
			risks = append(risks, fmt.Sprint(risk.Kind, " ", risk.Object.Name))
		}
	}
	return strings.Join(risks, ", ")
}
