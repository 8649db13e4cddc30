package installation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

func workload(name string, hostNetwork bool) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: NAMESPACE}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {hostNetwork: %[2]t, containers: [{name: main, image: main}]}
`, name, hostNetwork)
}

const dependants = `---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: web, namespace: NAMESPACE}
spec: {chart: charts/web}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: by-name, namespace: NAMESPACE, annotations: {keelson.dev/depends-on: Installation/default}}
`

func TestAmongOtherObjects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	operator := s.Operator("--apis", "installation,helmchart")
	const generation, image = "{.metadata.generation}", "{.spec.template.spec.containers[0].image}"

	step(t, "pods wait for the network unless they use the host's, and anything can ask to", func() {
		s.Create(named("default, annotations: {keelson.dev/depends-on: Namespace/kube-system}", "calicoNetwork: {ipPools: []}"))
		s.status.AwaitContains(message("Progressing"), "waits for an enabled IPPool")
		s.WriteChart("web", map[string]string{"templates/web.yaml": workload("web", false)})
		s.Write("addons.yaml", dependants+workload("agent", true))
		apply := s.Start("apply", "-f", ".", "--timeout", "2m")
		s.Object("apps/v1", "Deployment", "agent").Await("{.status.readyReplicas}", "1")
		s.Object("helm.cattle.io/v1", "HelmChart", "web").AwaitContains(message("Ready"), "pod network")
		s.Object("apps/v1", "Deployment", "web").ExpectAbsent()
		s.Object("v1", "ConfigMap", "by-name").ExpectAbsent()

		s.Create("---\n{apiVersion: " + calicoAPI + ", kind: IPPool, metadata: {name: mine}, spec: {cidr: 10.1.0.0/16, ipipMode: Always}}")
		if result := apply.Wait(); result.Code != 0 {
			t.Fatal(result)
		}
		s.installation.Expect(is("Ready"), "True")
	})
	step(t, "the overlay and an ImageSet take effect, and the overlay is never written to", func() {
		digest := "sha256:" + strings.Repeat("a", 64)
		var images string
		for _, name := range strings.Fields("node cni pod2daemon-flexvol typha kube-controllers csi node-driver-registrar") {
			images += fmt.Sprintf("{image: calico/%s, digest: %q}, ", name, digest)
		}
		writes := s.Writes(func() {
			s.Create(named("overlay", "registry: registry.test/"))
			s.Create("---\n{apiVersion: " + operatorAPI + ", kind: ImageSet, metadata: {name: calico-v3.32.0}, spec: {images: [" + images + "]}}")
			s.installation.Await("{.status.imageSet} {.status.computed.registry}", "calico-v3.32.0 registry.test/")
			s.node.Expect(image, "registry.test/calico/node@"+digest)
			s.Object(operatorAPI, "Installation", "overlay").Delete()
			s.node.Await(image, "quay.io/calico/node@"+digest)
		})
		if slices.ContainsFunc(writes, func(r sandbox.Request) bool { return r.Name == "overlay" }) {
			t.Error("the overlay has been written to")
		}
	})
	step(t, "deleted without its dependents and made again, it restarts nothing and keeps its keys", func() {
		before, keys := s.node.Field(generation), s.fingerprints(t)
		parked := s.Object("v1", "ConfigMap", "calico-system/active-operator")
		parked.Patch(`{"data":{"active-namespace":"elsewhere"}}`)
		s.deleteInstallation(t, metav1.DeletePropagationOrphan)
		s.installation.AwaitAbsent()
		s.Create(installation("calicoNetwork: {ipPools: []}"))
		s.installation.Await(is("Ready"), "True")
		s.node.Expect(generation+" {.metadata.ownerReferences[*].uid}", before+" "+s.installation.UID())
		parked.Expect("{.data.active-namespace} {.metadata.ownerReferences[*].uid}", "elsewhere "+s.installation.UID())
		if after := s.fingerprints(t); fmt.Sprint(after) != fmt.Sprint(keys) {
			t.Errorf("the keys were %v, and are %v", keys, after)
		}
	})
	step(t, "one that Keelson has no record of is removed in order too", func() {
		operator.Interrupt()
		s.installation.Patch(`{"metadata":{"annotations":null,"finalizers":["tigera.io/operator-cleanup","operator.tigera.io/installation-controller"]}}`)
		s.installation.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`) // Pods use the network.
		s.installation.Delete()
		writes := s.Writes(func() {
			s.Operator("--apis", "installation")
			s.installation.AwaitAbsent()
		})
		expectOrder(t, writes, "deployments/calico-kube-controllers", "daemonsets/calico-node", "clusterrolebindings/calico-cni-plugin", "namespaces/calico-system")
		s.namespace.ExpectAbsent()
		s.Object(calicoAPI, "IPPool", "mine").UID()
	})
}

func (s *site) deleteInstallation(t *testing.T, policy metav1.DeletionPropagation) {
	installations := s.Dynamic.Resource(schema.GroupVersionResource{Group: "operator.tigera.io", Version: "v1", Resource: "installations"})
	must.Succeed(t, installations.Delete(t.Context(), "default", metav1.DeleteOptions{PropagationPolicy: &policy}))
}
