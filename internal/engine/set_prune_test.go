package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const claim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: NAMESPACE}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func TestPruningNeedsTheFlag(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("from-chart", "x"))
	e.Write("stays.yaml", configMap("stays", "x"))
	e.Write("goes.yaml", stream(configMap("goes", "x"), helmChart("app", "")))
	e.Apply()

	e.Remove("goes.yaml")
	if result := e.Apply(); !strings.Contains(result.Stderr, e.Expand("not pruned: HelmChart NAMESPACE/app, ConfigMap NAMESPACE/goes")) {
		t.Fatal(result)
	}
	e.ExpectHistory("app", "1 deployed")
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "goes").ExpectAbsent()
	e.Object("v1", "ConfigMap", "from-chart").ExpectAbsent()
	e.ExpectHistory("app", "")
	e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).Expect("{.status.inventory[*].name}", "stays")
	e.ExpectNoWrites(func() { e.Apply("--prune") })

	e.Remove("stays.yaml")
	e.Fails(applyAll, "hold no objects")
	e.Fails([]string{"apply", "-f", "absent", "--name", e.Namespace, "--prune"}, "absent")
	e.Object("v1", "ConfigMap", "stays").UID()
	e.Write("kustomization.yaml", "resources: []")
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "stays").ExpectAbsent()
}

func TestAMovedObjectKeepsItsUID(t *testing.T) {
	e := keelsontest.New(t)
	moving := e.Object("apps/v1", "Deployment", "moving")
	// place puts the Deployment in one of the charts, or in a file, with a field that only there has.
	place := func(where, aDependsOn, bDependsOn string) {
		object := strings.Replace(deployment("moving", ""), "NAMESPACE}", "NAMESPACE, labels: {in-"+where+": here}}", 1)
		contents := map[string]string{where: object}
		chartOf(e, "a", configMap("a", "x"), contents["a"])
		chartOf(e, "b", configMap("b", "x"), contents["b"])
		e.Write("all.yaml", stream(helmChart("a", aDependsOn), helmChart("b", bDependsOn), contents["file"]))
		e.Apply("--prune")
		for _, other := range []string{"a", "b", "file"} {
			moving.Expect("{.metadata.labels.in-"+other+"}", map[bool]string{true: "here"}[other == where])
		}
	}
	place("a", "", "")
	uid := moving.UID()
	for _, step := range [][3]string{{"b", "", "a"}, {"a", "", "a"}, {"file", "", ""}, {"b", "", ""}} {
		place(step[0], step[1], step[2])
		moving.Expect("{.metadata.uid}", uid)
	}
	e.ExpectNoWrites(func() { e.Apply("--prune") })

	// The release that has it is replaced by one of another name.
	chartOf(e, "renamed", deployment("moving", ""))
	e.Write("all.yaml", helmChart("renamed", ""))
	e.Apply("--prune")
	moving.Expect("{.metadata.uid}", uid)
	moving.Expect(`{.metadata.annotations.meta\.helm\.sh/release-name}`, "renamed")
	e.ExpectHistory("b", "")
}

func TestAnObjectMovesBetweenSets(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("from-chart", "x"))
	e.Write("old/all.yaml", stream(configMap("moving", "x"), helmChart("app", "")))
	e.Write("old/stays.yaml", configMap("stays", "x"))
	e.Write("new/all.yaml", stream(configMap("moving", "y"), helmChart("app", "")))
	apply := func(dir string) {
		e.OK("apply", "-f", dir, "--name", "NAMESPACE-"+dir, "--prune", "--take-ownership", "--timeout", "1m")
	}
	apply("old")
	uid := e.Object("v1", "ConfigMap", "moving").UID()

	apply("new")
	e.Remove("old/all.yaml")
	apply("old")
	e.Object("v1", "ConfigMap", "moving").Expect("{.metadata.uid} {.data.key}", uid+" y")
	e.ExpectHistory("app", "1 deployed")
	e.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE-old").Expect("{.status.inventory[*].name}", "stays")
}

func TestASetFromAnotherOriginIsPrunedOnlyByName(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("one/"+e.Namespace+"/a.yaml", configMap("one", "x"))
	e.Write("two/"+e.Namespace+"/a.yaml", configMap("two", "x"))
	e.OK("apply", "-f", "one/NAMESPACE")
	e.Fails([]string{"apply", "-f", "two/NAMESPACE", "--prune"}, "pass --name NAMESPACE")
	e.Fails([]string{"apply", "-f", "two/NAMESPACE"}, "pass --name NAMESPACE")
	e.Object("v1", "ConfigMap", "one").UID()
	e.OK("apply", "-f", "two/NAMESPACE", "--prune", "--name", "NAMESPACE")
	e.Object("v1", "ConfigMap", "one").ExpectAbsent()
}

func TestDataIsDeletedOnlyWithConsent(t *testing.T) {
	for name, c := range map[string]struct {
		manifest, foreign, refusal string
		guarded                    [3]string
	}{
		"claim": {claim, "", "would lose its volume", [3]string{"v1", "PersistentVolumeClaim", "data"}},
		"CRD": {
			keelsontest.WidgetCRD, widget("mine"), "would also delete Widget NAMESPACE/mine",
			[3]string{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.example.com"},
		},
		"namespace": {
			"apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-x}", strings.ReplaceAll(configMap("mine", "x"), "NAMESPACE", "NAMESPACE-x"),
			"would also delete ConfigMap NAMESPACE-x/mine", [3]string{"v1", "Namespace", "NAMESPACE-x"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.New(t)
			guarded := e.Object(c.guarded[0], c.guarded[1], c.guarded[2])
			e.Write("data.yaml", c.manifest)
			e.Apply("--no-wait")
			e.Create(c.foreign)
			uid := guarded.UID()

			e.Fails([]string{"delete", "-f", "."}, c.refusal, "--allow-data-loss")
			e.Apply("--no-wait") // A refused delete is undone by applying again.
			e.Write("kustomization.yaml", "resources: []")
			e.Fails(slices.Concat(applyAll, []string{"--prune"}), c.refusal)
			guarded.Expect("{.metadata.uid}{.metadata.deletionTimestamp}", uid)

			e.Apply("--prune", "--allow-data-loss")
			guarded.ExpectAbsent()
			e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).Expect(`{.metadata.annotations.keelson\.dev/consent}`, "")
		})
	}
}

func TestAnAddonThatHoldsDataIsNotMarkedForDeletion(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "db", claim, configMap("beside", "x"))
	e.Write("db.yaml", helmChart("db", ""))
	e.Apply("--no-wait")

	e.Fails([]string{"delete", "db", "-n", "NAMESPACE"}, "PersistentVolumeClaim NAMESPACE/data would lose its volume")
	e.Object("helm.cattle.io/v1", "HelmChart", "db").Expect("{.metadata.name}{.metadata.deletionTimestamp}", "db")
	e.Object("v1", "ConfigMap", "beside").UID()
	e.OK("delete", "db", "-n", "NAMESPACE", "--allow-data-loss")
	e.Object("v1", "PersistentVolumeClaim", "data").ExpectAbsent()
}

func TestKeptAndForeignObjectsAreNotDeleted(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("a.yaml", stream(configMap("kept", "x"), configMap("replaced", "x")))
	e.Apply()
	e.Object("v1", "ConfigMap", "kept").Patch(`{"metadata":{"annotations":{"keelson.dev/prune":"disabled"}}}`)
	e.Object("v1", "ConfigMap", "replaced").Delete()
	e.Create(configMap("replaced", "somebody else's"))

	e.OK("delete", "-f", ".")
	e.Object("v1", "ConfigMap", "kept").UID()
	e.Object("v1", "ConfigMap", "replaced").Expect("{.data.key}", "somebody else's")
}

func TestDeletingOneAddonLeavesItsSet(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "a", configMap("a", "x"))
	chartOf(e, "b", configMap("b", "x"))
	e.Write("all.yaml", stream(helmChart("a", ""), helmChart("b", "")))
	e.Apply()
	e.OK("delete", "a", "-n", "NAMESPACE")
	e.ExpectHistory("a", "")
	e.ExpectHistory("b", "1 deployed")
	e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).Expect("{.status.inventory[*].name}", "b")
	e.Apply()
	e.ExpectHistory("a", "1 deployed")
}

func TestAReleaseMayNotTakeWhatAnotherSetWants(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("shared", "chart"))
	e.Write("one/a.yaml", configMap("shared", "plain"))
	e.Write("two/a.yaml", helmChart("app", ""))
	e.OK("apply", "-f", "one", "--name", "NAMESPACE-one")
	e.Fails([]string{"apply", "-f", "two", "--name", "NAMESPACE-two"}, "ConfigMap NAMESPACE/shared is also part of AddonSet NAMESPACE-one")
	e.Object("v1", "ConfigMap", "shared").Expect("{.data.key}", "plain")
	e.OK("delete", "AddonSet/NAMESPACE-two")
}

func TestAClaimDoesNotGoWithTheNamespaceThatLeavesAChart(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-x}", strings.ReplaceAll(claim, "NAMESPACE", "NAMESPACE-x"))
	e.Write("all.yaml", helmChart("app", ""))
	e.Apply("--no-wait")
	chartOf(e, "app", configMap("instead", "x"))
	if result := e.Apply(); !strings.Contains(result.Stderr, "an object that was removed from the chart is not pruned") {
		t.Error(result)
	}
	e.Object("v1", "Namespace", "NAMESPACE-x").Expect("{.status.phase}", "Active")
}

func TestConsentThatAKilledCommandLeftExpires(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("data.yaml", claim)
	e.Apply("--no-wait")
	e.Write("stays.yaml", configMap("stays", "x"))
	e.Remove("data.yaml")
	e.Apply()
	consentUntil := func(end string) string {
		consent := e.Expand(`{"format": 1, "until": "` + end + `", "objects": [{"kind": "PersistentVolumeClaim", "namespace": "NAMESPACE", "name": "data"}]}`)
		return fmt.Sprintf(`{"spec": {"prune": true}, "metadata": {"annotations": {"keelson.dev/consent": %q}}}`, consent)
	}
	set := e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace)
	set.Patch(consentUntil("2020-01-01T00:00:00Z"))
	retry := []string{"retry", "AddonSet/NAMESPACE", "--timeout", "1m"}
	e.Fails(retry, "would lose its volume")
	set.Patch(consentUntil("2200-01-01T00:00:00Z"))
	e.OK(retry...)
	e.Object("v1", "PersistentVolumeClaim", "data").ExpectAbsent()
}

// The API server deletes a pod in two writes, and a client that goes away can leave only the first done.
// The policy here stops the request between the two. No kubelet has the pod, so nobody else ends it.
func TestAnInterruptedDeletionIsSentAgain(t *testing.T) {
	e := keelsontest.New(t)
	e.Create(`{apiVersion: v1, kind: Node, metadata: {name: NAMESPACE}}`)
	t.Cleanup(func() {
		_ = e.Cluster.Client.CoreV1().Nodes().Delete(context.Background(), e.Namespace, metav1.DeleteOptions{})
	})
	e.Create(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]}
  matchConditions: [{name: here, expression: "request.namespace == 'NAMESPACE'"}]
  validations: [{expression: "!request.dryRun && !has(oldObject.metadata.deletionTimestamp)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}`)
	e.Write("stays.yaml", configMap("stays", "x"))
	e.Write("pod.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: goes, namespace: NAMESPACE}, spec: {nodeName: NAMESPACE, containers: [{name: c, image: c}]}}`)
	e.Apply("--no-wait")

	pods := e.Cluster.Client.CoreV1().Pods(e.Namespace)
	awaitPolicy := func(inForce bool) {
		sandboxtest.Eventually(t, func() error {
			if err := pods.Delete(t.Context(), "goes", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}); (err != nil) != inForce {
				return errors.Join(fmt.Errorf("a dry run is refused: %t, want %t", err != nil, inForce), err)
			}
			return nil
		})
	}
	awaitPolicy(true)
	if pods.Delete(t.Context(), "goes", *metav1.NewDeleteOptions(0)) == nil {
		t.Fatal("the deletion was not interrupted")
	}
	pod := e.Object("v1", "Pod", "goes")
	pod.Expect("{.metadata.deletionGracePeriodSeconds}", "0")
	e.Object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", e.Namespace).Delete()
	awaitPolicy(false)

	e.Remove("pod.yaml")
	e.Apply("--prune")
	pod.ExpectAbsent()
}
