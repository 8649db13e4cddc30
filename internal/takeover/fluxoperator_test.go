package takeover_test

import (
	"fmt"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const operatorAPI = "fluxcd.controlplane.io/v1"

// generateAsOperator makes a ResourceSet of one ConfigMap, as the Flux Operator leaves it.
func (w *world) generateAsOperator(name, inputs string) {
	w.Create(fmt.Sprintf(`
apiVersion: %[1]s
kind: ResourceSet
metadata: {name: %[2]s, namespace: NAMESPACE}
spec: {%[3]s, resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %[2]s}, data: {key: << inputs.value >>}}]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: %[2]s
  namespace: NAMESPACE
  labels: {resourceset.fluxcd.controlplane.io/name: %[2]s, resourceset.fluxcd.controlplane.io/namespace: NAMESPACE}
data: {key: kept}
`, operatorAPI, name, inputs))
	w.Object(operatorAPI, "ResourceSet", name).PatchAs("flux-operator",
		`{"status": {"lastAppliedRevision": "sha256:1234", "inventory": {"entries": [{"id": "NAMESPACE_`+name+`__ConfigMap", "v": "v1"}]}}}`, "status")
}

func TestFluxOperator(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sandboxtest.New(t)) // Its APIs are Flux's too.
	w.define("ResourceSet.fluxcd.controlplane.io", "ResourceSetInputProvider.fluxcd.controlplane.io")
	w.Create(controller("flux-operator", "controlplaneio-fluxcd/flux-operator:v0.40.0", "") +
		"---\n{apiVersion: " + operatorAPI + ", kind: ResourceSetInputProvider, metadata: {name: pulls, namespace: NAMESPACE}, spec: {type: GitHubPullRequest, url: 'https://git.example.test/app'}}\n")
	w.Object("v1", "ServiceAccount", "controller").Patch(`{"metadata": {"annotations": {"eks.amazonaws.com/role-arn": "flux"}}}`)
	w.generateAsOperator("static", "inputs: [{value: kept}]")
	w.generateAsOperator("previews", "inputsFrom: [{kind: ResourceSetInputProvider, name: pulls}]")

	t.Log("it refuses while only the Flux Operator can serve a ResourceSet")
	w.says(w.look(1, "flux"), "does not support providers of the type GitHubPullRequest", "Refused:", "ResourceSet NAMESPACE/previews")

	t.Log("with consent that one stalls, and its objects stay")
	w.says(w.takeOver("flux", "--accept", "previews"), "ServiceAccount NAMESPACE/controller has a cloud identity")
	w.deployment("flux-operator").Expect(replicas, "0")
	w.Operator()
	static := w.Object(operatorAPI, "ResourceSet", "static")
	static.Patch(`{"spec": {"inputs": [{"value": "changed"}]}}`)
	w.Object("v1", "ConfigMap", "static").Await("{.data.key}", "changed")
	w.Object(operatorAPI, "ResourceSetInputProvider", "pulls").Await(keelsontest.Condition("Stalled", "status"), "True")
	w.Object("v1", "ConfigMap", "previews").Expect("{.data.key}", "kept")
}
