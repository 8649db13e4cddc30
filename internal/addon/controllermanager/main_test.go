package controllermanager_test

import (
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

// A site is a cluster of its own, since a cluster has one KubeControllerManager.
type site struct {
	*keelsontest.Env
	object keelsontest.Object
}

// newSite uses OpenShift's schema where that lies beside the checkout, and otherwise Keelson's.
func newSite(t *testing.T) *site {
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(0)))
	if schema, err := os.ReadFile("../../../../shared/crds/openshift/kubecontrollermanagers.yaml"); err == nil {
		e.Create(string(schema))
	}
	return &site{e, e.Object("operator.openshift.io/v1", "KubeControllerManager", "cluster")}
}

func manifest(spec string) string {
	return "apiVersion: operator.openshift.io/v1\nkind: KubeControllerManager\nmetadata: {name: cluster}\nspec:\n  managementState: Managed\n" + spec
}

func withFlags(flags string) string {
	return "  unsupportedConfigOverrides:\n    extendedArguments:\n      " + flags + "\n"
}

func is(kind string) string      { return keelsontest.Condition(kind, "status") }
func message(kind string) string { return keelsontest.Condition(kind, "message") }

func expectIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}
