package guides

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// k3sState is a k3s server, and a HelmChart that its controller has installed.
const k3sState = `
apiVersion: v1
kind: Node
metadata: {name: server, labels: {node-role.kubernetes.io/control-plane: "true"}, annotations: {k3s.io/node-args: '["server"]'}}
spec: {unschedulable: true}
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: web
  namespace: kube-system
  annotations: {helmcharts.cattle.io/managed-by: helm-controller}
  finalizers: [wrangler.cattle.io/on-helm-chart-remove]
spec: {repo: "https://charts.example.com", chart: web, version: 1.0.0}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: helm-install-web
  namespace: kube-system
  labels: {objectset.rio.cattle.io/hash: abc, helmcharts.helm.cattle.io/chart: web}
  annotations: {objectset.rio.cattle.io/owner-name: web, objectset.rio.cattle.io/owner-namespace: kube-system}
spec:
  template:
    spec: {restartPolicy: OnFailure, containers: [{name: helm, image: registry.example.com/rancher/klipper-helm:v0.13.3}]}
`

func TestFromK3s(t *testing.T) {
	g := newGuide(t, "from-k3s")
	g.Need("helm")
	g.ServeWebChart()
	g.CreateCRDs("helm.cattle.io")
	g.Sh("helm install web web --repo https://charts.example.com --version 1.0.0 -n kube-system")
	g.Create(k3sState)
	job := g.Object("batch/v1", "Job", "kube-system/helm-install-web")
	job.Await(keelsontest.Condition("Complete", "status"), "True")

	var operator *keelsontest.Process
	g.Instead("keelson install", func() { operator = g.Operator() })
	g.Instead("disable-helm-controller", func() {
		g.Object("v1", "Node", "server").Patch(`{"metadata": {"annotations": {"k3s.io/node-args": "[\"server\",\"--disable-helm-controller\",\"true\"]"}}}`)
	})
	g.Before("keelson uninstall", func() {
		t.Log("a new chart is now Keelson's, without an annotation")
		operator.Interrupt() // A running one may take a minute to notice the server's new flags.
		operator = g.Operator()
		g.Create(webHelmChart)
		g.Object("helm.cattle.io/v1", "HelmChart", "web").Await(keelsontest.Condition("Ready", "status"), "True")
		operator.Interrupt()
	})
	g.Follow()
	job.ExpectAbsent()
	g.Namespace = "kube-system"
	g.ExpectHistory("web", "1 deployed")
	g.Object("apps/v1", "Deployment", "web").Expect("{.metadata.generation}", "1")
}
