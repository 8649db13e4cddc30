package takeover_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// leftByKlusterletController is a cluster with a mirror and a proxy, as the real controller leaves it.
const leftByKlusterletController = `
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: NAMESPACE
  annotations: {open-cluster-management.io/image-registries: '{"registries":[{"source":"a.example","mirror":"m.example"}]}'}
---
apiVersion: agent.open-cluster-management.io/v1
kind: KlusterletAddonConfig
metadata: {name: NAMESPACE}
spec:
  applicationManager: {enabled: false}
  certPolicyController: {enabled: false}
  policyController: {enabled: false}
  searchCollector: {enabled: true, proxyPolicy: CustomProxy}
  proxyConfig: {httpProxy: "http://me:hunter2@p.example"}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata:
  name: search-collector
  annotations:
    addon.open-cluster-management.io/values: '{"global":{"imageOverrides":{"search_collector":"m.example/search:1"},"proxyConfig":{"HTTPS_PROXY":"","HTTP_PROXY":"http://me:hunter2@p.example","NO_PROXY":""}}}'
spec: {installNamespace: open-cluster-management-agent-addon}
`

func TestKlusterlet(t *testing.T) {
	w := newWorld(t, sandboxtest.New(t))
	w.must(hubtest.Install(t.Context(), w.Cluster.Config, hubtest.StandIns()...))
	w.define("KlusterletAddonConfig.agent.open-cluster-management.io")
	original := func(image string) string {
		return controller("klusterlet-addon-controller", "klusterlet-addon-controller:2.15", "installer.name: hub, installer.namespace: acm",
			"env: [{name: HUB_VERSION, value: 2.15.0}, {name: SEARCH_COLLECTOR, value: '"+image+"'}]")
	}
	w.Create(leftByKlusterletController)
	config := w.Object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "NAMESPACE")
	search := w.Object("addon.open-cluster-management.io/v1alpha1", "ManagedClusterAddOn", "search-collector")
	const values = `{.metadata.annotations.addon\.open-cluster-management\.io/values}`
	const state = "{.metadata.uid} {.metadata.generation} " + values

	t.Log("it refuses to give an agent other values, or to create or delete an add-on")
	w.Create(original("a.example/search:2"))
	refusal := w.look(1, "klusterlet")
	w.says(refusal, "MultiClusterHub acm/hub", "Refused:", "the agent of ManagedClusterAddOn NAMESPACE/search-collector would be redeployed")
	if strings.Contains(refusal, "hunter2") {
		t.Errorf("the proxy's password is shown:\n%s", refusal)
	}
	w.Create(original(""))
	w.says(w.look(0, "klusterlet", "--dry-run"), "would stall:", "SEARCH_COLLECTOR is not set")
	w.Create(original("a.example/search:1"))
	config.Patch(`{"spec":{"searchCollector":{"enabled":false}}}`)
	w.refused("klusterlet", "ManagedClusterAddOn NAMESPACE/search-collector would be deleted")
	config.Patch(`{"spec":{"searchCollector":{"enabled":true}}}`)
	search.Delete()
	w.refused("klusterlet", "the agent of ManagedClusterAddOn NAMESPACE/search-collector would be redeployed")
	w.Create(leftByKlusterletController)
	before := search.Field(state)

	t.Log("the operator needs the original's variables")
	operator := w.Operator()
	w.refused("klusterlet", "the operator lacks --hub-version=2.15.0 --klusterlet-images=search_collector=a.example/search:1")
	operator.Interrupt()
	plain := w.Vars
	w.Vars = append(w.Vars, "HUB_VERSION=2.15.0", "SEARCH_COLLECTOR=a.example/search:1")
	w.Operator()
	w.Vars = plain

	t.Log("it waits for the lease, and then changes no value")
	w.Create(lease("klusterlet-addon-controller-lock", 3600))
	takeover := w.Start("takeover", "klusterlet", "--timeout", "1m")
	takeover.AwaitOutput(t, w.Expand("waiting for the holder of Lease NAMESPACE/klusterlet-addon-controller-lock"))
	w.Object("coordination.k8s.io/v1", "Lease", "klusterlet-addon-controller-lock").Delete()
	w.says(takeover.Wait().Stdout, "scale deployment klusterlet-addon-controller --replicas 2", "took over 1 add-on from klusterlet")
	w.deployment("klusterlet-addon-controller").Expect(replicas, "0")
	config.Await(keelsontest.Condition("Ready", "status"), "True")
	search.Expect(state, before)

	t.Log("a command without the operator's variables comes to the same images")
	w.says(w.OK("status").Stdout, "KlusterletAddonConfig", "Ready")

	t.Log("what the original wrote is withdrawn like Keelson's own")
	config.Patch(`{"spec":{"searchCollector":{"proxyPolicy":"Disabled"}}}`)
	search.Await(values, `{"global":{"imageOverrides":{"search_collector":"m.example/search:1"}}}`)
}
