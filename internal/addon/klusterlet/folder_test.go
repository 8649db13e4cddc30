package klusterlet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// This hub has Keelson's own CRD for the config, and gets the other kinds while the operator runs.
func TestApplyAndThenAnOperatorThatFindsNothingToDo(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	s := &spoke{Env: e, config: e.Object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "NAMESPACE")}
	e.Vars = append(e.Vars, "MULTICLUSTER_OPERATOR_SUBSCRIPTION=a.example/org/app:1", "SEARCH_COLLECTOR=a.example/org/search:1")
	operator := e.Operator("--apis", "klusterlet")
	e.Create(config(on, off, off, off))
	s.awaitState("Waiting")
	must.Succeed(t, hubtest.Install(t.Context(), e.Cluster.Config, hubtest.StandIns()...))
	s.configure(managedCluster(""))
	operator.Interrupt()

	e.Write("cluster.yaml", installConfig("proxy: {httpProxy: 'http://p.example', noProxy: '*'}")+managedCluster("annotations: {"+registries+"}")+config(on, off, off, on))
	e.Apply()
	s.addon(application).Expect(values, `{"global":{"imageOverrides":{"multicluster_operators_subscription":"m.example/x/app:1"},`+
		`"proxyConfig":{"HTTPS_PROXY":"","HTTP_PROXY":"http://p.example","NO_PROXY":"*"}}}`)
	e.ExpectNoWrites(func() {
		e.Apply()
		operator = e.Operator("--apis", "klusterlet")
		operator.AwaitOutput(t, "Ready addon=KlusterletAddonConfig")
		operator.Interrupt()
	})

	e.Vars = append(e.Vars, "HUB_VERSION=9.9.9")
	e.Create(imageManifest("images", "9.9.9", "multicluster_operators_subscription: b.example/app:9, search_collector: b.example/search:9"))
	e.Apply()
	s.addon(search).Expect(values, `{"global":{"imageOverrides":{"search_collector":"b.example/search:9"}}}`)

	e.Write("cluster.yaml", installConfig("proxy: {httpProxy: 'http://p.example', noProxy: '*'}")+managedCluster("annotations: {"+registries+"}")+config(on, off, off, off))
	if planned := e.OK("plan", "-f", "."); !strings.Contains(planned.Stdout, e.Expand("- ManagedClusterAddOn NAMESPACE/"+search)) {
		t.Fatalf("the plan does not show the add-on that is switched off: %s", planned)
	}
	e.Apply()
	s.expectAddons(application)

	e.OK("delete", "-f", ".")
	s.config.ExpectAbsent()
	s.expectAddons(application)
}

func TestRenderShowsTheAddons(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("cluster.yaml", managedCluster("annotations: {"+hosted+"}")+config(off, on, off, off))
	if result := e.OK("render", "-f", "."); strings.Count(result.Stdout, "kind: ManagedClusterAddOn") != 1 || !strings.Contains(result.Stdout, "installNamespace: klusterlet-default") {
		t.Errorf("want one hosted add-on: %s", result)
	}
	e.Write("cluster.yaml", strings.Replace(config(on, on, on, on), "name: NAMESPACE", "name: other", 1))
	e.Fails([]string{"validate", "-f", "."}, "cluster.yaml:4", "name and namespace must both be")
}

func TestRealConfigsAreValid(t *testing.T) {
	files, _ := filepath.Glob(shared + "/corpus/manifests/KlusterletAddonConfig/*.yaml")
	if len(files) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must.Succeed(t, err)
		e := keelsontest.Offline(t)
		e.Write("config.yaml", strings.ReplaceAll(string(data), "<CLUSTER_NAME>", "default"))
		result := e.OK("validate", "-f", ".")
		for _, retired := range []string{"workManager", "serviceRegistry", "argocdCluster", "version"} {
			if strings.Contains(string(data), " "+retired+":") && !strings.Contains(result.Stderr, retired) {
				t.Errorf("%s: no warning of %s: %s", file, retired, result)
			}
		}
	}
}
