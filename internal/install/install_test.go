package install_test

import (
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	image       = "registry.example.test/keelson:1"
	chartAPI    = "helm.cattle.io/v1"
	rbacAPI     = "rbac.authorization.k8s.io/v1"
	pod         = ".spec.template.spec"
	podSecurity = `{.metadata.labels.pod-security\.kubernetes\.io/enforce}`
	finalizers  = "{.metadata.finalizers[*]}"
)

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("broken.yaml", "replicas: [")
	e.ExpectNoWrites(func() {
		e.Fails([]string{"install", "--reset-values"}, "no image is set")
		for want, args := range map[string][]string{
			"unknown flag: --api":           {"--", "--api", "helmchart"},
			`unknown API "charts"`:          {"--", "--apis", "charts"},
			"unknown Helm executor":         {"--", "--helm-executor", "pod"},
			"set the value httpPort":        {"--", "--http-address=:1"},
			"flags go after --":             {"helmchart"},
			"give HOST:PORT":                {"--api-server", "localhost"},
			"only the host network has":     {"--api-server", "127.0.0.1:6443", "--set", "hostNetwork=false"},
			"the port of httpPort":          {"--", "--webhook-address=:9780"},
			"replcas":                       {"--set", "replcas=2"},
			"broken.yaml":                   {"--values", "broken.yaml"},
			"absent.yaml":                   {"-f", "absent.yaml"},
			"goes in the namespace keelson": {"-n", "other"},
		} {
			e.Fails(append([]string{"install", "--image", image}, args...), want)
		}
		says(t, e.OK("install", "--image", image, "--dry-run").Stdout, "kind: Deployment", "readOnlyRootFilesystem: true")
	})
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	e := keelsontest.New(t)
	operator := e.Object("apps/v1", "Deployment", "keelson-system/keelson")
	binding := func(role string) keelsontest.Object { return e.Object(rbacAPI, "ClusterRoleBinding", "keelson:"+role) }

	t.Log("a second install writes nothing, and repairs what is missing")
	first := e.OK("install", "--image", image, "--", "--apis", "helmchart")
	says(t, first.Stdout, "the operator is ready: revision 1")
	says(t, first.Stderr, "nothing holds the lease") // No pod runs in a sandbox.
	e.ExpectNoWrites(func() { e.OK("install") })
	binding("cluster-admin").Delete()
	says(t, e.OK("install").Stdout, "revision 1")
	binding("cluster-admin").UID()

	t.Log("an upgrade changes only what is named, and removes what is no longer wanted")
	e.Declines([]string{"install", "--set", "clusterRole=view"}, "- ClusterRoleBinding keelson:cluster-admin")
	says(t, e.OK("install", "--timeout", "1m", "--replicas", "2", "--api-server", "service", "--set", "clusterRole=view").Stdout, "revision 2")
	operator.Expect("{.status.readyReplicas} {"+pod+".containers[0].image} {"+pod+".containers[0].args[-2:]}", "2 "+image+" --apis helmchart")
	binding("cluster-admin").ExpectAbsent()
	e.Object("policy/v1", "PodDisruptionBudget", "keelson-system/keelson").UID()

	t.Log("uninstall leaves the add-ons, and only the finalizers of others")
	e.ChartOf("web", keelsontest.Deployment("web", ""))
	e.Write("web.yaml", keelsontest.HelmChart("web", ""))
	e.Apply()
	chart, web := e.Object(chartAPI, "HelmChart", "web"), e.Object("apps/v1", "Deployment", "web")
	chart.Patch(`{"metadata":{"finalizers":["wrangler.cattle.io/on-helm-chart-remove","example.test/mine"]}}`)
	uid := web.UID()
	e.Declines([]string{"uninstall"}, "- Deployment keelson-system/keelson")
	says(t, e.OK("uninstall").Stdout, "removed the operator", "off 2 objects")
	operator.ExpectAbsent()
	binding("view").ExpectAbsent()
	chart.Expect(finalizers, "example.test/mine")
	e.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").Expect("{.metadata.name}"+finalizers, "NAMESPACE")
	e.ExpectNoWrites(func() { says(t, e.OK("uninstall").Stdout, "no operator was installed") })

	t.Log("Keelson carries on afterwards")
	e.Apply()
	web.Expect("{.metadata.uid} {.metadata.generation}", uid+" 1")
	e.ExpectHistory("web", "1 deployed")
	chart.Expect(finalizers, "example.test/mine wrangler.cattle.io/on-helm-chart-remove")
}
