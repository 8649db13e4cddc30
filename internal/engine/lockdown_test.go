package engine_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	chartAPI  = "helm.cattle.io/v1"
	sourceAPI = "source.toolkit.fluxcd.io/v1"
)

// inlineChart is a HelmChart with these objects. Its annotations and further fields are in YAML's flow style.
func inlineChart(e *keelsontest.Env, name, annotations, fields string, objects ...string) string {
	archive := sourcetest.Chart(e.T, name, "1.0.0", map[string]string{"templates/all.yaml": e.Expand(stream(objects...))})
	return fmt.Sprintf("apiVersion: %s\nkind: HelmChart\nmetadata: {name: %s, namespace: NAMESPACE, annotations: {%s}}\nspec: {chartContent: %s, %s}",
		chartAPI, name, annotations, base64.StdEncoding.EncodeToString(archive), fields)
}

func gitRepository(name, metadata, url string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: GitRepository\nmetadata: {name: %s, %s}\nspec: {interval: 1h, ref: {branch: main}, url: %q}", sourceAPI, name, metadata, url)
}

func kustomizationOf(source, fields string) string {
	return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %[1]s, namespace: NAMESPACE}\n"+
		"spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: %[1]s}, %s}", source, fields)
}

// commit returns the URL of a new repository with these objects.
func commit(e *keelsontest.Env, objects ...string) string {
	repo := sourcetest.NewGitServer(e.T, sourcetest.Options{}).NewRepo("repo")
	repo.Commit("main", map[string]string{"all.yaml": e.Expand(stream(objects...))})
	return repo.URL
}

func TestTenantsStayInTheirNamespaces(t *testing.T) {
	cluster := sandboxtest.New(t)
	keelsontest.On(t, cluster).Operator(keelsontest.TenantFlags...)
	keelsontest.Together(t, map[string]func(admin, tenant *keelsontest.Env){
		"stored content":        storedContentIsForItsObject,
		"depends-on":            dependsOnStaysInTheNamespace,
		"a member elsewhere":    aMemberElsewhereIsNotBuiltFrom,
		"posing as the network": aTenantIsNotTheNetwork,
	}, func(t *testing.T, test func(admin, tenant *keelsontest.Env)) {
		admin, tenant := keelsontest.On(t, cluster), keelsontest.On(t, cluster)
		admin.Create(keelsontest.ClusterAdmin("tenant"))
		tenant.Create(keelsontest.Tenant)
		test(admin, tenant)
	})
}

func storedContentIsForItsObject(admin, tenant *keelsontest.Env) {
	admin.ChartOf("private", "{apiVersion: v1, kind: ConfigMap, metadata: {name: private}}")
	admin.Write("all.yaml", helmChart("private", ""))
	admin.Apply()
	names := "keelson.dev/content: " + admin.Object(chartAPI, "HelmChart", "private").Field(`{.metadata.annotations.keelson\.dev/content}`)

	tenant.Create(stream(strings.Replace(helmChart("private", ""), "annotations: {", "annotations: {"+names+", ", 1),
		gitRepository("copy", "annotations: {"+names+"}", commit(tenant, configMap("own", "")))))
	tenant.Object(chartAPI, "HelmChart", "private").AwaitContains(readyMessage, "may not use the stored files")
	tenant.Object(sourceAPI, "GitRepository", "copy").AwaitContains(readyMessage, "may not use the stored files")
	tenant.Object("v1", "ConfigMap", "private").ExpectAbsent()
}

func dependsOnStaysInTheNamespace(admin, tenant *keelsontest.Env) {
	admin.Create(inlineChart(admin, "base", "", "", configMap("base", "")))
	admin.Object(chartAPI, "HelmChart", "base").Await(readyStatus, "True")
	tenant.Create(inlineChart(tenant, "app", "keelson.dev/depends-on: "+admin.Namespace+"/base", "", configMap("app", "")))
	app := tenant.Object(chartAPI, "HelmChart", "app")
	app.AwaitContains(readyMessage, "references across namespaces are turned off")
	tenant.ExpectHistory("app", "")
	tenant.Write("all.yaml", stream(strings.ReplaceAll(configMap("far", ""), "NAMESPACE", admin.Namespace), inlineChart(tenant, "near", "keelson.dev/depends-on: far", "", configMap("near", ""))))
	if planned := tenant.OK("plan", "-f", "."); !strings.Contains(planned.Stdout, "references across namespaces are turned off") {
		tenant.T.Errorf("the plan does not tell of the wait: %s", planned)
	}

	tenant.Create(stream(inlineChart(tenant, "base", "", "", configMap("base", "")), inlineChart(tenant, "app", "keelson.dev/depends-on: base", "", configMap("app", ""))))
	app.Await(readyStatus, "True")

	// An administrator's dependency crosses namespaces, and a tenant's add-on of that name does not make it ambiguous.
	other := keelsontest.On(admin.T, admin.Cluster)
	other.Create(stream(keelsontest.ClusterAdmin("tenant"), inlineChart(other, "app", "keelson.dev/depends-on: base", "", configMap("app", ""))))
	other.Object(chartAPI, "HelmChart", "app").Await(readyStatus, "True")
}

func aMemberElsewhereIsNotBuiltFrom(admin, tenant *keelsontest.Env) {
	kustomization := func(e *keelsontest.Env, name string) keelsontest.Object {
		return e.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name)
	}
	forged := gitRepository("platform", "namespace: "+admin.Namespace, commit(admin, configMap("platform", "forged")))
	tenant.Create(stream(gitRepository("team", "", commit(tenant, forged)), kustomizationOf("team", "")))
	kustomization(tenant, "team").AwaitContains(readyMessage, "cannot")

	admin.Create(stream(gitRepository("platform", "", commit(admin, configMap("platform", "genuine"))), kustomizationOf("platform", "")))
	kustomization(admin, "platform").Await(readyStatus, "True")
	admin.Object("v1", "ConfigMap", "platform").Expect("{.data.key}", "genuine")
}

func aTenantIsNotTheNetwork(admin, tenant *keelsontest.Env) {
	const network = "annotations: {keelson.dev/network: 'true'}"
	neverReady := "{apiVersion: v1, kind: ConfigMap, metadata: {name: never, namespace: NAMESPACE, annotations: {keelson.dev/network: 'true', keelson.dev/depends-on: absent}}}"
	url := commit(tenant, neverReady)
	tenant.Create(stream(gitRepository("broken", network, url+"-absent"), gitRepository("member", "", url), kustomizationOf("member", "")))
	tenant.Object(sourceAPI, "GitRepository", "broken").Await(readyStatus, "False")
	tenant.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "member").AwaitContains(readyMessage, "absent")

	admin.Create(inlineChart(admin, "web", "", "", deployment("web", "")))
	admin.Object(chartAPI, "HelmChart", "web").Await(readyStatus, "True")
}
