package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	tigeraAPI    = "operator.tigera.io/v1"
	installation = "{apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {name: default}, spec: {}}"
	tigeraImage  = "quay.io/tigera/operator:v1.38.0"
	// crdDescription tells a chart's CRD from Keelson's, and keelsonMarks are what Keelson puts on its own.
	crdDescription = "{.spec.versions[0].schema.openAPIV3Schema.description}"
	keelsonMarks   = `{.metadata.annotations.keelson\.dev/schema-revision}{.metadata.annotations.keelson\.dev/schema-digest}`
)

// controller is a Deployment with an original's image, on the pod network.
func controller(name, image string) string {
	return strings.Replace(deployment(name, ""), "registry.example.com/app:1", image, 1)
}

// originalCRD is another project's definition of a cluster-scoped kind.
func originalCRD(kind, plural, group string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[3]s}
spec:
  group: %[3]s
  scope: Cluster
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, description: original, x-kubernetes-preserve-unknown-fields: true}}`, kind, plural, group)
}

func crd(e *keelsontest.Env, name string) keelsontest.Object {
	return e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
}

func helmRelease(name, repository string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: HelmRepository, metadata: {name: %[2]s, namespace: NAMESPACE}, spec: {interval: 1h, url: %[3]q}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[2]s, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: %[2]s, sourceRef: {kind: HelmRepository, name: %[2]s}}}}`, sourceAPI, name, repository)
}

func publish(e *keelsontest.Env, name string, files map[string]string) string {
	for path, text := range files {
		files[path] = e.Expand(text)
	}
	repository := sourcetest.NewRepository(e.T, sourcetest.Options{})
	repository.Add(sourcetest.Chart(e.T, name, "1.0.0", files))
	return repository.URL
}

func expectCalicoUnserved(e *keelsontest.Env) {
	e.T.Helper()
	e.Object(tigeraAPI, "Installation", "default").Expect("{.metadata.name}{.metadata.finalizers}{.status}", "default")
	e.Object("v1", "Namespace", "calico-system").ExpectAbsent()
	e.Object(tigeraAPI, "TigeraStatus", "calico").ExpectAbsent()
}

func TestAReleaseBringsAnOriginalWithItsCRDs(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	operator := e.Operator()
	e.Create("{apiVersion: operator.tigera.io/v1, kind: ImageSet, metadata: {name: calico-v1}, spec: {}}")
	imageSet := e.Object(tigeraAPI, "ImageSet", "calico-v1")
	stored := imageSet.UID()

	e.Create(helmRelease("tigera", publish(e, "tigera", map[string]string{
		"crds/all.yaml":      stream(originalCRD("Installation", "installations", "operator.tigera.io"), originalCRD("ImageSet", "imagesets", "operator.tigera.io")),
		"templates/all.yaml": stream(originalCRD("TigeraStatus", "tigerastatuses", "operator.tigera.io"), controller("tigera-operator", tigeraImage), installation),
	})))
	release := e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "tigera")
	release.Await(readyStatus, "True")
	expectCalicoUnserved(e)
	operator.AwaitOutput(t, "not reconciling this API, because another controller is running")

	t.Log("the chart's definitions replace Keelson's, and outlast a restart")
	operator.Interrupt()
	operator = e.Operator()
	operator.AwaitOutput(t, "not reconciling this API, because another controller is running")
	e.Create(inlineChart(e, "later", "", "", configMap("later", "")))
	e.Object(chartAPI, "HelmChart", "later").Await(readyStatus, "True")
	expectCalicoUnserved(e)
	for _, plural := range []string{"installations", "imagesets", "tigerastatuses"} {
		crd(e, plural+".operator.tigera.io").Expect(crdDescription+keelsonMarks, "original")
	}
	imageSet.Expect("{.metadata.uid}", stored)

	t.Log("once it is removed, Keelson defines what is missing and serves again")
	imageSet.Delete()
	release.Delete()
	release.AwaitAbsent()
	e.Create(installation)
	e.Object(tigeraAPI, "Installation", "default").Await(readyStatus, "True")
	e.Object(tigeraAPI, "TigeraStatus", "calico").Await("{.metadata.name}", "calico")
}

func TestANewObjectWaitsForAChartThatIsStillBeingFetched(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	operator := e.Operator()
	hook := strings.Replace(controller("tigera-operator", tigeraImage), "metadata: {", "metadata: {annotations: {helm.sh/hook: post-install}, ", 1)
	archive := sourcetest.Chart(t, "tigera", "1.0.0", map[string]string{"templates/all.yaml": e.Expand(stream(configMap("tigera", ""), hook))})
	answer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			_, _ = w.Write(archive)
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	defer operator.Kill()

	e.Create(stream(installation, "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: tigera}, spec: {chart: '"+server.URL+"/tigera.tgz'}}"))
	operator.AwaitOutput(t, e.Expand("waits to learn whether HelmChart NAMESPACE/tigera installs tigera-operator"))
	close(answer)
	e.Object(chartAPI, "HelmChart", "tigera").Await(readyStatus, "True")
	expectCalicoUnserved(e)
}

func TestAFolderBringsAnOriginal(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Write("all.yaml", stream(installation, controller("tigera-operator", tigeraImage), originalCRD("Installation", "installations", "operator.tigera.io")))
	planned := e.OK("plan", "-f", ".").Stdout
	if !strings.Contains(planned, "Keelson will store it but not reconcile it") || strings.Contains(planned, "calico-system") {
		t.Errorf("the plan does not leave Calico to tigera-operator:\n%s", planned)
	}

	apply := e.Start(applyAll...)
	e.Object("apps/v1", "Deployment", "tigera-operator").Await("{.status.readyReplicas}", "1")
	apply.AwaitOutput(t, e.Expand("waits for Deployment NAMESPACE/tigera-operator"))
	expectCalicoUnserved(e)
	e.Object(tigeraAPI, "Installation", "default").PatchAs("operator", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
	if result := apply.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	crd(e, "installations.operator.tigera.io").Expect(crdDescription+keelsonMarks, "original")

	t.Log("the command that prunes it serves the Installation")
	e.Write("all.yaml", stream(installation, originalCRD("Installation", "installations", "operator.tigera.io")))
	e.Apply("--prune")
	e.Object("apps/v1", "DaemonSet", "calico-system/calico-node").Expect("{.metadata.name}", "calico-node")

	t.Log("Calico's own definitions replace those that Keelson has made for it")
	pool := e.Object("crd.projectcalico.org/v1", "IPPool", "default-ipv4-ippool")
	stored := pool.UID()
	e.ChartOf("crds", originalCRD("IPPool", "ippools", "crd.projectcalico.org"))
	e.Write("crds.yaml", helmChart("crds", ""))
	if planned := e.OK("plan", "-f", ".").Stdout; !strings.Contains(planned, "ippools.crd.projectcalico.org, from Keelson's placeholder") {
		t.Errorf("the plan does not replace the CRD:\n%s", planned)
	}
	e.Apply()
	crd(e, "ippools.crd.projectcalico.org").Expect(crdDescription, "original")
	pool.Expect("{.metadata.uid}", stored)
}

func TestKeelsonInstallsTheOriginalOfTheAPIThatBringsIt(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Operator("--apis", "helmchart,helmrelease,source").Interrupt()
	flux := publish(e, "flux", map[string]string{"templates/all.yaml": stream(
		controller("helm-controller", "ghcr.io/fluxcd/helm-controller:v1.6.0"), controller("source-controller", "ghcr.io/fluxcd/source-controller:v1.9.0"))})
	e.Create(stream(helmRelease("app", publish(e, "app", map[string]string{"templates/all.yaml": configMap("app", "")})), helmRelease("flux", flux)))

	e.Operator("--apis", "helmchart,helmrelease,source")
	e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux").Await(readyStatus, "True")
	e.ExpectHistory("flux", "1 deployed")
	e.ExpectHistory("app", "")
	e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app").Expect("{.metadata.finalizers}{.status.conditions}", "")
	e.Object(sourceAPI, "HelmRepository", "app").Expect("{.status.conditions}", "")
}

func TestOnlyAnAdministratorsControllerIsAnOriginal(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	operator := e.Operator(keelsontest.TenantFlags...)
	uninstallJob := `{apiVersion: batch/v1, kind: Job, metadata: {name: uninstall, annotations: {helm.sh/hook: pre-delete}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "` + tigeraImage + `"}]}}}}`
	e.Create(stream(keelsontest.Tenant, keelsontest.ClusterAdmin("admin"),
		inlineChart(e, "tenants", "", "", controller("tigera-operator", tigeraImage)),
		inlineChart(e, "job", "", "serviceAccountName: admin", configMap("job", ""), uninstallJob)))
	e.Object(chartAPI, "HelmChart", "tenants").Await(readyStatus, "True")
	e.Object(chartAPI, "HelmChart", "job").Await(readyStatus, "True")

	e.Create(installation)
	e.Object(tigeraAPI, "Installation", "default").Await(readyStatus, "True")
	if log := operator.Stderr(); strings.Contains(log, "not reconciling this API") {
		t.Errorf("the operator stood aside:\n%s", log)
	}
}

func TestAnOriginalThatInstallsItsOwnCRDsKeepsThem(t *testing.T) {
	t.Parallel()
	e := keelsontest.On(t, sandboxtest.New(t))
	operator := e.Operator("--apis", "installation")
	e.Create(stream("{apiVersion: v1, kind: Namespace, metadata: {name: tigera-operator}}",
		strings.ReplaceAll(controller("tigera-operator", tigeraImage), "NAMESPACE", "tigera-operator"), installation))
	operator.AwaitOutput(t, "not reconciling this API, because another controller is running")
	expectCalicoUnserved(e)
	operator.Interrupt()

	// It keeps the annotations, whose revision is then that of an earlier Keelson.
	definition := crd(e, "installations.operator.tigera.io")
	definition.PatchAs("operator", `{"metadata":{"annotations":{"keelson.dev/schema-revision":"0"}},"spec":{"versions":[{"name":"v1","served":true,"storage":true,
		"schema":{"openAPIV3Schema":{"type":"object","description":"original","x-kubernetes-preserve-unknown-fields":true}}}]}}`)
	e.Operator("--apis", "installation")
	definition.Expect(crdDescription, "original")
}
