package engine_test

import (
	"os"
	"slices"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

// The tests share a cluster and so its lease, and run one at a time.
func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var (
	readyStatus  = keelsontest.Condition("Ready", "status")
	readyMessage = keelsontest.Condition("Ready", "message")
	applyAll     = []string{"apply", "-f", ".", "--timeout", "1m"}

	stream, chartOf                          = keelsontest.Stream, (*keelsontest.Env).ChartOf
	helmChart, configMap, deployment, widget = keelsontest.HelmChart, keelsontest.ConfigMap, keelsontest.Deployment, keelsontest.Widget
)

// expectOrder fails the test unless the first real writes with the verb to the named objects came in this order.
func expectOrder(t *testing.T, writes []sandbox.Request, verb string, names ...string) {
	t.Helper()
	var got []string
	for _, write := range writes {
		if write.Verb == verb && !write.DryRun && write.Resource != "helmcharts" && slices.Contains(names, write.Name) && !slices.Contains(got, write.Name) {
			got = append(got, write.Name)
		}
	}
	if !slices.Equal(got, names) {
		t.Fatalf("the order of %s was %v, want %v", verb, got, names)
	}
}
