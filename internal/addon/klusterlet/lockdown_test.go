package klusterlet_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestTheDefaultAccountWritesTheAddons(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(0)))
	installHub(t, e)
	e.Operator(keelsontest.TenantFlags...)
	s := &spoke{Env: e, config: e.Object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "NAMESPACE")}
	s.Create(managedCluster("") + config(off, off, off, on))
	s.config.AwaitContains(readyMessage, `User "system:serviceaccount:NAMESPACE:tenant" cannot`)
	s.expectAddons()

	s.configure(keelsontest.Tenant)
	s.expectAddons(search)
}
