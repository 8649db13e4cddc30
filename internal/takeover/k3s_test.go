package takeover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const managedBy = `{.metadata.annotations.helmcharts\.cattle\.io/managed-by}`

// leftByK3s is a chart with the objects that k3s makes for it. CHART and MARKS are filled in.
const leftByK3s = `
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: CHART, annotations: {helmcharts.cattle.io/managed-by: helm-controller}, finalizers: [wrangler.cattle.io/on-helm-chart-remove]}
spec: {repo: %q, chart: app, valuesContent: "message: kept"}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm-CHART, MARKS}}
---
{apiVersion: v1, kind: Secret, metadata: {name: chart-values-CHART, MARKS}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: chart-content-CHART, MARKS}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: helm-NAMESPACE-CHART, MARKS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: helm-CHART, namespace: NAMESPACE}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-CHART, MARKS}
spec:
  template:
    metadata: {labels: {helmcharts.helm.cattle.io/chart: CHART, %s: %q}}
    spec: {restartPolicy: OnFailure, containers: [{name: helm, image: registry.example.test/rancher/klipper-helm:v0.13.3}]}
`

func (w *world) leaveAsK3s(name, trouble string) keelsontest.Object {
	w.helmInstall(name, "message: kept")
	marks := `labels: {objectset.rio.cattle.io/hash: abc, helmcharts.helm.cattle.io/chart: CHART},
  annotations: {objectset.rio.cattle.io/owner-name: CHART, objectset.rio.cattle.io/owner-namespace: NAMESPACE}`
	w.Create(strings.ReplaceAll(strings.ReplaceAll(fmt.Sprintf(leftByK3s, w.charts.URL, sandbox.SimulateLabel, trouble), "MARKS", marks), "CHART", name))
	return w.Object(chartAPI, "HelmChart", name)
}

func (w *world) awaitJob(name string) {
	w.Object("batch/v1", "Job", "helm-install-"+name).Await(keelsontest.Condition("Complete", "status"), "True")
}

func TestK3s(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	w.define("HelmChart.helm.cattle.io", "HelmChartConfig.helm.cattle.io")
	w.Create(`{apiVersion: v1, kind: Node, metadata: {name: server, labels: {node-role.kubernetes.io/control-plane: "true"},
  annotations: {k3s.io/node-args: '["server"]'}}, spec: {unschedulable: true}}`)
	server := w.Object("v1", "Node", "server")
	defer server.Delete()
	first := w.leaveAsK3s("first", "hold")
	w.Create(fmt.Sprintf("{apiVersion: %s, kind: HelmChart, metadata: {name: other, annotations: {helmcharts.cattle.io/managed-by: fleet}}, spec: {chart: absent}}", chartAPI))
	// The chart has no version, so k3s would take this one only when its spec changes.
	w.charts.Add(w.newerChart())

	t.Log("it refuses while k3s is at work, or would have been")
	w.refused("k3s", "Job NAMESPACE/helm-install-first has not finished")
	w.Object("batch/v1", "Job", "helm-install-first").Delete()
	first.Patch(`{"spec":{"valuesContent":"message: edited"}}`)
	w.refused("k3s", "HelmChart NAMESPACE/first: its release would get a new Helm revision", "Deployment NAMESPACE/first: its pods will restart")
	w.look(0, "k3s", "--dry-run", "--accept", "first")
	w.says(w.look(1, "k3s", "--accept", "frist"), "cannot accept frist")
	first.Patch(`{"spec":{"valuesContent":"message: kept","jobImage":"rancher/klipper-helm:v0.13.3"}}`)
	w.refused("k3s", "its Job would run again")
	first.Patch(`{"spec":{"jobImage":null}}`)
	record := w.Object("v1", "Secret", "sh.helm.release.v1.first.v1")
	record.Patch(`{"metadata":{"labels":{"status":"pending-upgrade"}}}`)
	w.says(w.look(1, "k3s", "--accept", "first"), "is pending-upgrade")
	record.Patch(`{"metadata":{"labels":{"status":"deployed"}}}`)

	t.Log("beside a server whose controller runs, each chart is handed to the operator")
	w.says(w.look(0, "k3s", "--dry-run"), "1 to adopt", "with no new revision", "delete ClusterRoleBinding helm-NAMESPACE-first",
		"--disable-helm-controller", "To go back:", "first fix any chart", "annotate helmcharts.helm.cattle.io first helmcharts.cattle.io/managed-by-")
	operator := w.Operator("--apis", "helmchart")
	w.says(w.takeOver("k3s"), "took over 1 add-on from k3s")
	w.expectAdopted("first")
	first.Await(managedBy+" "+keelsontest.Condition("Ready", "status"), "keelson True")
	w.Object(chartAPI, "HelmChart", "other").Expect(managedBy, "fleet")
	w.Object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "helm-NAMESPACE-first").ExpectAbsent()
	w.Object("v1", "Secret", "chart-values-first").ExpectAbsent()
	operator.Interrupt()

	t.Log("with the controller disabled a chart keeps its manager, and an object that is not k3s's stays")
	second := w.leaveAsK3s("second", "")
	w.awaitJob("second")
	own := w.Object("v1", "ConfigMap", "chart-content-second")
	own.Patch(`{"metadata":{"annotations":null}}`)
	server.Patch(`{"metadata":{"annotations":{"k3s.io/node-args":"[\"server\",\"--disable-helm-controller\"]"}}}`)
	w.says(w.takeOver("k3s"), "1 to adopt, 1 unchanged", "without --disable-helm-controller", "took over 2 add-ons")
	w.expectAdopted("first", "second")
	second.Expect(managedBy, "helm-controller")
	w.Object("batch/v1", "Job", "helm-install-second").ExpectAbsent()
	own.UID()
}

// Unless the role is carried over, Keelson binds cluster-admin, and k3s cannot change that binding back.
func TestSettingsFromThePodsEnvironment(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	w.define("HelmChart.helm.cattle.io", "HelmChartConfig.helm.cattle.io")
	w.Create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {NAME: overridden, TOLERATIONS: '[{"operator":"Exists"}]', other: fleet}}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {role: hunter2}}
` + controller("helm-controller", "rancher/helm-controller:v0.16.21", "", `
      envFrom: [{prefix: JOB_, configMapRef: {name: settings}}, {prefix: CONTROLLER_, configMapRef: {name: settings}}, {secretRef: {name: absent, optional: true}}],
      env: [
        {name: JOB_CLUSTER_ROLE, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}},
        {name: WHO, valueFrom: {configMapKeyRef: {name: settings, key: other}}},
        {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
        {name: CONTROLLER_NAME, value: $(WHO)-$(APP)},
        {name: JOB_RESOURCES, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}]`))
	defer w.deployment("helm-controller").Delete()
	w.says(w.look(0, "k3s", "--dry-run"),
		`-- --controller-name=fleet-helm-controller --job-cluster-role=controller '--job-tolerations=[{"operator":"Exists"}]'`+"\n")

	t.Log("a setting from a Secret is neither guessed nor printed")
	w.deployment("helm-controller").Patch(`{"spec":{"template":{"spec":{"containers":[{"name":"manager","image":"rancher/helm-controller:v0.16.21",
		"env":[{"name":"JOB_CLUSTER_ROLE","valueFrom":{"secretKeyRef":{"name":"settings","key":"role"}}}]}]}}}}`)
	output := w.look(1, "k3s")
	w.says(output, "Refused:", "--job-cluster-role=$(JOB_CLUSTER_ROLE)", "write the value into the Deployment")
	if strings.Contains(output, "hunter2") {
		t.Errorf("the Secret is printed:\n%s", output)
	}
}
