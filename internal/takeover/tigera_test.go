package takeover_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// leaveAsTigeraOperator has Keelson install Calico, and then takes every trace of Keelson away.
// That these are tigera-operator's objects is the matter of package calico's tests.
func (w *world) leaveAsTigeraOperator() {
	w.Write("calico.yaml", "{apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {name: default}, spec: {}}")
	w.Apply()
	for _, resource := range strings.Fields(`installations.v1.operator.tigera.io daemonsets.v1.apps deployments.v1.apps configmaps.v1. secrets.v1.
		services.v1. serviceaccounts.v1. clusterroles.v1.rbac.authorization.k8s.io clusterrolebindings.v1.rbac.authorization.k8s.io`) {
		parsed, _ := schema.ParseResourceArg(resource)
		all, err := w.Dynamic.Resource(*parsed).List(w.T.Context(), metav1.ListOptions{LabelSelector: "keelson.dev/managed"})
		w.must(err)
		for _, o := range all.Items {
			w.Object(o.GetAPIVersion(), o.GetKind(), strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")).PatchAs("operator", `{"metadata": {
				"managedFields": [{}], "labels": {"keelson.dev/managed": null},
				"annotations": {"keelson.dev/owner": null, "keelson.dev/applied-digest": null, "keelson.dev/inventory": null, "keelson.dev/inherited": null}}}`)
		}
	}
	set := w.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE")
	set.Patch(`{"metadata":{"finalizers":null}}`)
	set.Delete()
}

func TestTigera(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	w.leaveAsTigeraOperator()
	installation, node := w.Object("operator.tigera.io/v1", "Installation", "default"), w.Object("apps/v1", "DaemonSet", "calico-system/calico-node")
	installation.Patch(`{"metadata":{"finalizers":["tigera.io/operator-cleanup","operator.tigera.io/installation-controller","operator.tigera.io/gatewayapi-controller"]}}`)
	// This comes from tigera-operator's own pod, and is in no spec.
	node.PatchAs("operator", `{"spec":{"template":{"spec":{"dnsPolicy":"ClusterFirstWithHostNet"}}}}`)

	t.Log("it cannot stop an operator of which it sees only the lease")
	w.Create(lease("operator-lock", 3600) + controller("tigera-operator", "renamed:v1.43.0", ""))
	w.refused("tigera", "the holder of Lease NAMESPACE/operator-lock serves the installation API", "stop it yourself")
	w.Create(controller("tigera-operator", "tigera/operator:v1.43.0", ""))
	w.Create(strings.Replace(controller("tenants", "tigera/operator:v1.43.0", ""), "serviceAccountName: controller", "serviceAccountName: default", 1))

	t.Log("it refuses the template of another version")
	node.PatchAs("operator", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":17}}}}`)
	w.refused("tigera", "Installation default: DaemonSet calico-system/calico-node: its pods will restart")
	node.PatchAs("operator", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":5}}}}`)

	t.Log("it waits for the lease, and then changes no template and no key")
	state := func() (all string) {
		for _, o := range []keelsontest.Object{
			node, w.Object("apps/v1", "DaemonSet", "calico-system/csi-node-driver"), w.deployment("calico-system/calico-typha"),
			w.deployment("calico-system/calico-kube-controllers"), w.Object("v1", "Secret", "tigera-operator/tigera-ca-private"),
		} {
			all += o.UID() + o.Field("{.spec.template}{.data}")
		}
		return all + node.Field("{.metadata.generation}")
	}
	before := state()
	takeover := w.Start("takeover", "tigera", "--timeout", "1m")
	takeover.AwaitOutput(t, w.Expand("waiting for the holder of Lease NAMESPACE/operator-lock"))
	node.Expect(`{.metadata.annotations.keelson\.dev/owner}`, "")
	w.Object("coordination.k8s.io/v1", "Lease", "operator-lock").Delete()
	result := takeover.Wait()
	t.Log(result)
	w.says(result.Stdout, "operator.tigera.io/gatewayapi-controller is for a part of Calico that Keelson does not manage", "took over 1 add-on from tigera")
	node.Expect(`{.metadata.annotations.keelson\.dev/owner}`, "Installation.operator.tigera.io/default")
	w.deployment("tigera-operator").Expect(replicas, "0")
	w.deployment("tenants").Expect(replicas, "2")
	if state() != before {
		t.Error("a pod template or the CA has changed")
	}
}
