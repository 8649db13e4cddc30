package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// criticalPodsNeedAQuota is GKE's rule, as the API server's own admission has it.
const criticalPodsNeedAQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes:
            - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
`

func TestAManagedCluster(t *testing.T) {
	admission := filepath.Join(t.TempDir(), "admission.yaml")
	must.Succeed(t, os.WriteFile(admission, []byte(criticalPodsNeedAQuota), 0o600))
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(1), sandboxtest.WithAPIServerFlags("--admission-control-config-file="+admission)))
	_, err := e.Cluster.Client.CoreV1().Pods(e.Namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "critical"},
		Spec:       corev1.PodSpec{PriorityClassName: "system-cluster-critical", Containers: []corev1.Container{{Name: "a", Image: image}}},
	}, metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "insufficient quota") {
		t.Fatalf("the cluster does not have the rule: %v", err)
	}
	e.Object("v1", "Node", "node-1").Patch(`{"spec":{"taints":[{"key":"node-role.kubernetes.io/master","effect":"NoSchedule"}]}}`)
	operator, namespace := e.Object("apps/v1", "Deployment", "keelson-system/keelson"), e.Object("v1", "Namespace", "keelson-system")
	placement := "{.status.readyReplicas} {" + pod + ".priorityClassName} hostNetwork={" + pod + ".hostNetwork}"

	t.Run("the operator comes up on the pod network", func(t *testing.T) {
		e.T = t
		e.OK("install", "--image", image, "--timeout", "1m")
		operator.Expect(placement, "1 system-cluster-critical hostNetwork=")
		namespace.Expect(podSecurity, "")
		says(t, operator.Field("{"+pod+".containers[0].args}"), `"--job-bootstrap-selector=node-role.kubernetes.io/control-plane="`, "--api-server-port="+e.Cluster.Config.Host[strings.LastIndex(e.Cluster.Config.Host, ":")+1:])
	})
	t.Run("the webhook has a Service while it is on", func(t *testing.T) {
		e.T = t
		service := e.Object("v1", "Service", "keelson-system/keelson-webhook")
		service.ExpectAbsent()
		for port, flag := range map[string][]string{"9292": {"--webhook-address", ":9292"}, "9393": {"--webhook-address=0.0.0.0:9393"}} {
			e.OK(append([]string{"install", "--no-wait", "--"}, flag...)...)
			sandboxtest.Eventually(t, func() error { return hasEndpoint(e, "keelson-webhook", port) })
		}
		e.OK("install", "--no-wait", "--", "--webhook-address=127.0.0.1:9292")
		service.ExpectAbsent()
	})
	t.Run("the pod of a HelmChart's Job is admitted", func(t *testing.T) {
		e.T = t
		e.ChartOf("web", keelsontest.ConfigMap("web", "a"))
		e.Write("web.yaml", keelsontest.HelmChart("web", "", "jobImage: "+image))
		e.ChartOf("boot", keelsontest.ConfigMap("boot", "a"))
		e.Write("boot.yaml", keelsontest.HelmChart("boot", "", "jobImage: "+image, "bootstrap: true"))
		apply := e.Start("apply", "-f", ".")
		defer apply.Kill()
		e.Object("batch/v1", "Job", "helm-install-web").Await("{.status.active}", "1")
		e.Object("batch/v1", "Job", "helm-install-boot").AwaitContains("{"+pod+".tolerations}", "node-role.kubernetes.io/master")
	})
	t.Run("without a pod network it is on the host's", func(t *testing.T) {
		e.T = t
		e.Object("v1", "Node", "node-1").Patch(`{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":null,"node-role.kubernetes.io/master":""}}}`)
		e.Object("v1", "Node", "node-1").Patch(`{"spec":{"taints":[{"key":"node-role.kubernetes.io/master","effect":"NoSchedule"},{"key":"node.cilium.io/agent-not-ready","value":"true","effect":"NoSchedule"}]}}`)
		e.OK("install", "--image", image, "--reset-values", "--timeout", "1m")
		operator.Expect(placement, "1 system-cluster-critical hostNetwork=true")
		namespace.Expect(podSecurity, "privileged")
		says(t, operator.Field("{"+pod+".containers[0]}"), `"127.0.0.1"`, `"--job-bootstrap-selector=node-role.kubernetes.io/master="`)

		t.Log("and stays there once the network is up")
		e.Object("v1", "Node", "node-1").Patch(`{"spec":{"taints":null}}`)
		e.OK("install", "--no-wait")
		operator.Expect(placement, "1 system-cluster-critical hostNetwork=true")
	})
}

func hasEndpoint(e *keelsontest.Env, service, port string) error {
	list, err := e.Cluster.Client.DiscoveryV1().EndpointSlices("keelson-system").List(e.T.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	if err != nil {
		return err
	}
	for _, slice := range list.Items {
		if len(slice.Endpoints) > 0 && len(slice.Ports) == 1 && fmt.Sprint(*slice.Ports[0].Port) == port {
			return nil
		}
	}
	return fmt.Errorf("no endpoint of %s has the port %s", service, port)
}
