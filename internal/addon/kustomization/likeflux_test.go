package kustomization_test

import (
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

// These are cases in which kustomize-controller 1.9.4 was seen to succeed, or to report a failure.

// Flux sends a built-in kind by way of its Go type, and so owns the structs that the manifest lacks.
func typedJobStays(w *world) {
	const spec = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.test/job}]}}}"
	jobs := map[string]string{"recent": "metadata: {}", "older": "metadata: {creationTimestamp: null}"}
	content := func(more string) files {
		all := files{}
		for name := range jobs {
			all["app/"+name+".yaml"] = strings.Replace(document("batch/v1", "Job", name, spec), "metadata: {", "metadata: {"+more, 1)
		}
		return all
	}
	uids := map[string]string{}
	for name, metadata := range jobs {
		typed := strings.NewReplacer("template: {", "template: {"+metadata+", ", "name: main", "name: main, resources: {}").Replace(spec)
		job := &unstructured.Unstructured{}
		must.Succeed(w.T, yaml.Unmarshal([]byte(w.Expand(document("batch/v1", "Job", name, typed))), &job.Object))
		job.SetLabels(w.fluxLabels())
		client := w.Dynamic.Resource(batchv1.SchemeGroupVersion.WithResource("jobs")).Namespace(w.Namespace)
		uids[name] = string(must.Get(client.Apply(w.T.Context(), name, job, metav1.ApplyOptions{FieldManager: fluxManager})).GetUID())
	}
	w.begin(content(""), kustomization("app", "force: true"))
	w.awaitReady("app")
	for name := range jobs {
		w.Object("batch/v1", "Job", name).Expect("{.metadata.uid}{.metadata.annotations}", uids[name])
	}
	for _, team := range []string{"a", "b"} {
		w.push(content("labels: {team: " + team + "}, "))
		w.awaitReady("app")
		for name := range jobs {
			w.Object("batch/v1", "Job", name).Expect("{.metadata.uid} {.metadata.labels.team}", uids[name]+" "+team)
		}
	}
}

func placeholderCA(w *world) {
	conversion := "\n  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, url: 'https://127.0.0.1:1'}}}"
	w.begin(files{"app/crd.yaml": keelsontest.WidgetCRD + conversion}, kustomization("app", "wait: true"))
	crd := w.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", w.Expand("widgets.NAMESPACE.example.com"))
	crd.Await("{.spec.conversion.strategy}", "Webhook")
	crd.Expect("{.spec.conversion.webhook.clientConfig.caBundle}", "")
	w.awaitReady("app")
}

func wordsStayText(w *world) {
	w.begin(files{"app/a.yaml": document("v1", "ConfigMap", "n", "data: {y: yes, on: off}")}, kustomization("app"))
	w.ks("app").Await(reason+": "+message, "ReconciliationSucceeded: Applied revision: "+w.revision)
	w.config("n").Expect("{.data}", `{"on":"off","y":"yes"}`)
}

// The usual layout has a load balancer in one Kustomization, and its address pool in one that depends on it.
func addressComesLater(w *world) {
	balancer := func(name string) string { return service(name, "type: LoadBalancer, ports: [{port: 80}]") }
	w.begin(files{
		"controllers/a.yaml": stream(balancer("plain"), document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "ingress",
			"spec: {interval: 1h, chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: repo}}}}")),
		"chart/Chart.yaml": "apiVersion: v2\nname: ingress\nversion: 1.0.0", "chart/templates/a.yaml": balancer("ingress"),
		"configs/a.yaml": configMap("pool", "1"),
	}, kustomization("controllers", "wait: true"),
		kustomization("configs", "dependsOn: [{name: controllers}]", "healthChecks: [{apiVersion: v1, kind: Service, name: plain, namespace: NAMESPACE}]"))
	w.awaitReady("controllers", "configs")
	w.config("pool").Expect(value, "1")
	expectText(w.T, w.Run("why", "Kustomization/"+w.Namespace+"/controllers").Stdout, []string{"has no load balancer address"})
}

func missingPrerequisites(w *world) {
	w.begin(files{"kind/a.yaml": keelsontest.Widget("a"), "namespace/a.yaml": configMap("a", "1"), "empty/kustomization.yaml": "resources: []"},
		kustomization("kind"), kustomization("namespace", "targetNamespace: NAMESPACE-absent"), kustomization("empty", "wait: true"))
	w.awaitReady("empty")
	w.ks("empty").Expect(keelsontest.Condition("Healthy", "status"), "")
	w.awaitFailure("kind", "ReconciliationFailed", "waits for the CRD")
	w.awaitFailure("namespace", "ReconciliationFailed", "waits for Namespace NAMESPACE-absent")
	w.Create(keelsontest.WidgetCRD)
	w.awaitReady("kind")
}

// An inventory also lists what is never applied, and a command that lacks the source's files has only the inventory.
func ignoredIsNotMissing(w *world) {
	w.begin(files{"app/a.yaml": stream(configMap("a", "1"), marked(configMap("never", "1"), "ssa: Ignore"), fluxController)}, kustomization("app"))
	w.awaitReady("app")
	w.ks("app").AwaitContains("{.metadata.annotations}", "keelson.dev/files")
	w.Vars = append(w.Vars, "KEELSON_CACHE_DIR="+w.T.TempDir())
	expectText(w.T, w.Run("why", "Kustomization/"+w.Namespace+"/app").Stdout, []string{"app is ready"}, "does not exist")
}

func ignoredFieldIsNoChange(w *world) {
	w.applyAsFlux("a", "live")
	w.begin(files{"app/a.yaml": configMap("a", "1")}, kustomization("app", "ignore: [{paths: [/data/key]}]"))
	w.awaitReady("app")
	w.config("a").Expect(value+"{.metadata.annotations}", "live")
}
