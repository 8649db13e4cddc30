package workflow_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func pvc(name string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: " + name + ", namespace: NAMESPACE}\n" +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
}

func TestConsentCoversOnlyWhatTheCommandNames(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("scratch", pvc("scratch"))
	e.Write("scratch.yaml", keelsontest.HelmChart("scratch", ""))
	e.Write("precious.yaml", pvc("precious"))
	e.Write("stays.yaml", keelsontest.ConfigMap("stays", "x"))
	e.Apply("--no-wait")
	precious := e.Object("v1", "PersistentVolumeClaim", "precious")
	uid := precious.UID()

	e.Remove("precious.yaml")
	e.Write("stays.yaml", keelsontest.ConfigMap("stays", "changed"))
	e.ExpectNoWrites(func() {
		e.Fails([]string{"apply", "-f", ".", "--prune"}, "nothing was changed", "NAMESPACE/precious would lose its volume")
		e.Fails([]string{"delete", "AddonSet/NAMESPACE", "--timeout", "30s"}, "nothing was changed", "NAMESPACE/precious", "NAMESPACE/scratch")
	})

	t.Log("nor does it cover a prune that was stored by other means")
	e.Apply("--no-wait")
	e.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").Patch(`{"spec": {"prune": true}}`)
	e.OK("delete", "scratch", "-n", "NAMESPACE", "--allow-data-loss", "--timeout", "1m")
	e.Object("v1", "PersistentVolumeClaim", "scratch").ExpectAbsent()
	precious.Expect("{.metadata.uid}{.metadata.deletionTimestamp}", uid)
}

func TestADeleteThatStallsLeavesNothingArmed(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("app", keelsontest.ConfigMap("app", "x"), `apiVersion: batch/v1
kind: Job
metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: fail}}
    spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/app}]}`)
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("app", "ConfigMap/NAMESPACE/base"), keelsontest.ConfigMap("base", "x")))
	e.Apply()
	e.Fails([]string{"delete", "-f", ".", "--timeout", "1m"}, "nothing more can happen")
	e.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").Expect("{.spec.delete}", "")
	configMap(e, "base").UID()
}

func TestOnATerminalNothingIsDeletedUnasked(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("app", keelsontest.ConfigMap("from-chart", "x"))
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	e.Write("plain.yaml", keelsontest.ConfigMap("plain", "x"))
	e.Apply()
	e.Declines([]string{"delete", "AddonSet/NAMESPACE"}, "- ConfigMap NAMESPACE/plain", "- ConfigMap NAMESPACE/from-chart")
	e.ExpectNoWrites(func() {
		expectSays(e, e.OK("delete", "app", "-n", "NAMESPACE", "--dry-run").Stdout, "- ConfigMap NAMESPACE/from-chart")
	})
	if result := e.Answer("y", "delete", "-f", "plain.yaml"); result.Code != 0 {
		t.Fatal(result)
	}
	configMap(e, "plain").ExpectAbsent()
	configMap(e, "from-chart").UID()

	t.Log("nor by resuming a set whose prune was stored while it was suspended")
	e.OK("suspend", "AddonSet/NAMESPACE")
	e.Remove("app.yaml")
	e.Run("apply", "-f", ".", "--prune", "--timeout", "1m")
	e.Declines([]string{"resume", "AddonSet/NAMESPACE"}, "- HelmChart NAMESPACE/app", "- ConfigMap NAMESPACE/from-chart")
}

func TestACRDThatLosesAStoredFieldIsRefusedBeforeTheFirstWrite(t *testing.T) {
	e := keelsontest.New(t)
	writeCRD := func(field string) {
		e.Write("crd.yaml", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.NAMESPACE.example.com},
  spec: {group: NAMESPACE.example.com, scope: Namespaced, names: {kind: Note, plural: notes}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {`+field+`: {type: string}}}}}}}]}}`)
	}
	writeCRD("text")
	e.Apply()
	e.Create("{apiVersion: NAMESPACE.example.com/v1, kind: Note, metadata: {name: mine, namespace: NAMESPACE}, spec: {text: keep}}")
	writeCRD("other")
	e.ExpectNoWrites(func() {
		e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, "nothing was changed", "--allow-data-loss")
	})
	e.Apply("--allow-data-loss")
}
