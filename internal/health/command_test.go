package health_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

func onDelete(kind, image, trouble string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: %s
metadata: {name: db, namespace: NAMESPACE}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db, %s: %q}}
    spec: {containers: [{name: main, image: %q}]}`, kind, sandbox.SimulateLabel, trouble, image)
}

// expectWait starts a command, and interrupts it once it has said what it waits for.
func (f folder) expectWait(args []string, says string) {
	f.T.Helper()
	command := f.Start(args...)
	command.AwaitOutput(f.T, f.Expand(says))
	command.Interrupt()
}

func TestReadyPodsDecideUnderOnDelete(t *testing.T) {
	forInstallers(t, []string{"set", "HelmRelease"}, func(f folder) {
		f.put(f.write(f.Env, onDelete("DaemonSet", "example.test/db:1", "")))
		f.OK(f.applying()...)
		f.put(f.write(f.Env, onDelete("DaemonSet", "example.test/db:2", "")))
		f.OK(f.applying()...)
		if status := f.OK("status"); !strings.Contains(status.Stdout+status.Stderr, "has 3 of 3 pods on an old template") {
			f.T.Fatalf("status does not count the old pods:\n%s", status)
		}
		f.put(f.write(f.Env, strings.ReplaceAll(onDelete("StatefulSet", "example.test/db:1", "crash-loop"), "app: db", "app: store")))
		f.expectWait(f.applying(), "StatefulSet NAMESPACE/db has 0 of 1 ready")
	})
}

// reportingWidgetCRD has a status subresource, and prints a Ready column.
var reportingWidgetCRD = strings.Replace(keelsontest.WidgetCRD, "storage: true,",
	`storage: true, subresources: {status: {}}, additionalPrinterColumns: [{name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}],`, 1)

// tenant is an account that may manage widgets in its namespace, and may not read CRDs.
const tenant = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: NAMESPACE}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: NAMESPACE}, rules: [{apiGroups: [NAMESPACE.example.com], resources: [widgets], verbs: ["*"]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: ServiceAccount, name: tenant, namespace: NAMESPACE}]`

func TestACustomResourceWaitsForItsController(t *testing.T) {
	f := newFolder(t, "Kustomization")
	f.Create(stream(reportingWidgetCRD, tenant))
	w := f.Object(f.Expand("NAMESPACE.example.com/v1"), "Widget", "w")
	report := func(generation int) {
		w.Patch(fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"True","observedGeneration":%d}]}}`, generation), "status")
	}
	f.put(kustomization("app", "wait: true, serviceAccountName: tenant"))
	for generation, says := range []string{"has not reported", "is of generation 1"} {
		f.Write("repo/app/all.yaml", fmt.Sprintf("%s\nspec: {size: %d}", widget("w"), generation))
		command := f.Start(f.applying()...)
		command.AwaitOutput(t, says)
		report(generation + 1)
		if result := command.Wait(); result.Code != 0 {
			t.Fatal(result)
		}
	}
}

func TestHealthCheckExprsFailAHelmUpgrade(t *testing.T) {
	f := newFolder(t, "Kustomization")
	f.put(helmRelease("app", `upgrade: {remediation: {remediateLastFailure: true}},
  healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, failed: "data.key == 'bad'", current: "data.key == 'good'"}]`))
	writeRepoChart(f.Env, "app", configMap("app", "good"))
	f.OK(f.applying()...)
	writeRepoChart(f.Env, "app", configMap("app", "bad"))
	f.Fails(f.applying(), "fails its health check")
	f.ExpectHistory("app", "1 superseded, 2 failed, 3 deployed")
}

func TestHelmsWaitPassesOverWhatItCannotExpect(t *testing.T) {
	f := newFolder(t, "Kustomization")
	f.Create(stream(keelsontest.WidgetCRD,
		`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NAMESPACE}, provisioner: example.test/none, volumeBindingMode: WaitForFirstConsumer}`))
	writeRepoChart(f.Env, "claim",
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups}, spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	writeRepoChart(f.Env, "legacy", widget("w")+"\nstatus: {conditions: [{type: Ready, status: 'False'}]}")
	f.put(helmRelease("claim", ""), helmRelease("legacy", "waitStrategy: {name: legacy}"))
	command := f.Start(f.applying()...)
	defer command.Interrupt()
	for _, name := range []string{"claim", "legacy"} {
		f.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name).Await(readyStatus, "True")
	}
}

func TestReadyExprGatesADependant(t *testing.T) {
	for kind, write := range map[string]func(f folder, name, fields string, objects ...string) string{
		"HelmRelease": func(f folder, name, fields string, objects ...string) string {
			writeRepoChart(f.Env, name, objects...)
			return helmRelease(name, fields)
		},
		"Kustomization": func(f folder, name, fields string, objects ...string) string {
			f.Write("repo/"+name+"/all.yaml", stream(objects...))
			return kustomization(name, "wait: true, "+fields)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			f := newFolder(t, "Kustomization")
			labelled := func(version, manifest string) string {
				return strings.Replace(manifest, "metadata: {", "metadata: {labels: {version: "+version+"}, ", 1)
			}
			front := func(expression string) string {
				return labelled("two", write(f, "front", fmt.Sprintf("dependsOn: [{name: back, readyExpr: %q}]", expression), configMap("front", "1")))
			}
			const lockstep = "dep.metadata.labels.version == self.metadata.labels.version"
			gated := f.Object("v1", "ConfigMap", "front")

			f.put(write(f, "back", "", configMap("back", "1")), front("dep.metadata.("))
			f.Fails([]string{"validate", "-f", "top", "--source", "repo=repo"}, "readyExpr is not valid CEL")

			f.put(labelled("one", write(f, "back", "", configMap("back", "1"))), front(lockstep))
			f.expectWait(f.applying(), "readyExpr is false")
			gated.ExpectAbsent()

			// The expression replaces the dependency's own readiness.
			f.put(labelled("two", write(f, "back", "", deployment("back", "crash-loop"))), front(lockstep))
			command := f.Start(f.applying()...)
			defer command.Interrupt()
			gated.Await("{.data.key}", "1")
		})
	}
}

func TestAKustomizationLeavesIgnoredFields(t *testing.T) {
	f := newFolder(t, "Kustomization")
	write := func(version string) {
		f.Write("repo/app/all.yaml", stream(configMap("plain", "manifest"), fmt.Sprintf(
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: tuned, namespace: NAMESPACE}, data: {key: manifest-%[1]s, shared: manifest, version: '%[1]s'}}", version)))
	}
	write("1")
	f.put(kustomization("app", "ignore: [{paths: [/data/key, /data/shared, /data/added], target: {name: tun.*}}]"))
	f.OK(f.applying()...)
	tuned, plain := f.Object("v1", "ConfigMap", "tuned"), f.Object("v1", "ConfigMap", "plain")
	const fields = "{.data.key} {.data.shared} {.data.added} {.data.version}"
	tuned.Expect(fields, "manifest-1 manifest  1")

	// Only a manager that shares the field with nobody can change it again without force.
	applyAsController := func(value string, force bool) {
		manifest := corev1apply.ConfigMap("tuned", f.Namespace).WithData(map[string]string{"shared": value})
		if _, err := f.Cluster.Client.CoreV1().ConfigMaps(f.Namespace).Apply(t.Context(), manifest, metav1.ApplyOptions{FieldManager: "tuner", Force: force}); err != nil {
			t.Fatal(err)
		}
	}
	applyAsController("theirs", true)
	tuned.Patch(`{"data":{"key":"edited","added":"edited"}}`)
	f.OK(f.command("plan", "--exit-code")...)
	tuned.Patch(`{"data":{"version":"edited"}}`)
	plain.Patch(`{"data":{"key":"edited"}}`)
	f.OK(f.applying()...)
	tuned.Expect(fields, "edited theirs edited 1")
	plain.Expect("{.data.key}", "manifest")

	write("2")
	if plan := f.OK(f.command("plan")...); strings.Contains(plan.Stdout, "manifest-2") || !strings.Contains(plan.Stdout, "data.version") {
		t.Fatalf("the plan must change the version alone:\n%s", plan)
	}
	f.OK(f.applying()...)
	tuned.Expect(fields, "edited theirs edited 2")
	applyAsController("theirs again", false)
	f.OK("status")
	f.ExpectNoWrites(func() { f.OK(f.applying()...) })

	f.put(kustomization("app", "ignore: [{paths: [data]}]"))
	f.Fails([]string{"validate", "-f", "top", "--source", "repo=repo"}, "ignore[0]")
	f.put(kustomization("app", "ignore: [{paths: [/data/shared]}]"))
	f.OK(f.applying()...)
	tuned.Expect("{.data.key} {.data.shared}", "manifest-2 theirs again")
}
