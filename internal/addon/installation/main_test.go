package installation_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	operatorAPI = "operator.tigera.io/v1"
	calicoAPI   = "crd.projectcalico.org/v1"
	rbacAPI     = "rbac.authorization.k8s.io/v1"
)

// A site is a cluster with the objects that tests look at.
type site struct {
	*keelsontest.Env
	installation, status, pools, felix keelsontest.Object
	node, csi, typha, controllers      keelsontest.Object
	namespace, rights                  keelsontest.Object
}

// newSite starts a cluster of its own, since a cluster has one Installation.
func newSite(t *testing.T) *site {
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(3)))
	return &site{
		Env:          e,
		installation: e.Object(operatorAPI, "Installation", "default"),
		status:       e.Object(operatorAPI, "TigeraStatus", "calico"),
		pools:        e.Object(operatorAPI, "TigeraStatus", "ippools"),
		felix:        e.Object(calicoAPI, "FelixConfiguration", "default"),
		node:         e.Object("apps/v1", "DaemonSet", "calico-system/calico-node"),
		csi:          e.Object("apps/v1", "DaemonSet", "calico-system/csi-node-driver"),
		typha:        e.Object("apps/v1", "Deployment", "calico-system/calico-typha"),
		controllers:  e.Object("apps/v1", "Deployment", "calico-system/calico-kube-controllers"),
		namespace:    e.Object("v1", "Namespace", "calico-system"),
		rights:       e.Object(rbacAPI, "ClusterRoleBinding", "calico-cni-plugin"),
	}
}

func (s *site) secret(name string) keelsontest.Object {
	return s.Object("v1", "Secret", "tigera-operator/"+name)
}

// step runs one part of a story, which ends at the first part that fails.
func step(t *testing.T, name string, run func()) {
	t.Helper()
	t.Log("step:", name)
	run()
	if t.Failed() {
		t.FailNow()
	}
}

func installation(spec string) string { return named("default", spec) }

func named(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: Installation\nmetadata: {name: %s}\nspec: {%s}\n", operatorAPI, name, spec)
}

func is(kind string) string      { return keelsontest.Condition(kind, "status") }
func message(kind string) string { return keelsontest.Condition(kind, "message") }

var degradedReason = keelsontest.Condition("Degraded", "reason")
