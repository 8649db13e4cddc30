package kustomization_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"

	"github.com/keelson-dev/keelson/internal/cloud/cloudtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestClouds(t *testing.T) {
	sandboxtest.Shared(t)
	t.Parallel()
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		registry, repo := sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("aks")
		clouds.Registries(cloudtest.Forward(strings.Replace(registry.URL, "oci://", "http://", 1)), cloudtest.Own, "red")
		clouds.GitHosts(cloudtest.Forward(strings.TrimSuffix(repo.URL, "/aks.git")), cloudtest.Own)
		t.Run("a repository on AKS gets ready, and its failure is an alert", func(t *testing.T) {
			onAKS(&world{Env: keelsontest.New(t), repo: repo}, clouds, registry)
		})
		t.Run("a tenant has only its own identity", func(t *testing.T) { tenantsIdentity(newWorld(t), clouds, registry) })
	})
}

// eventSink stands in for notification-controller. Each line has an event's severity, object, reason and revision.
func eventSink(t testing.TB) (address string, lines func() string) {
	var mu sync.Mutex
	var received strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var e eventv1.Event
		_ = json.Unmarshal(must.Get(io.ReadAll(r.Body)), &e)
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&received, e.Severity, e.InvolvedObject.Name, e.Reason, e.Metadata[e.InvolvedObject.GroupVersionKind().Group+"/revision"])
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return received.String()
	}
}

func onAKS(w *world, clouds *cloudtest.Clouds, registry *sourcetest.Registry) {
	const password = "hunter2-of-the-vault"
	kms := sopstest.NewKMS(w.T, func(key, credential string) bool { return key == clouds.GrantOf(credential).Principal })
	clouds.Handle(sopstest.AzureHost, "/", kms)
	registry.PushChart("helm", sourcetest.Chart(w.T, "app", "1.0.0", files{
		"templates/all.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {key: {{ .Values.password | quote }} } }",
	}))
	values := w.Expand(document("v1", "Secret", "values", "stringData: {values.yaml: 'password: "+password+"'}"))
	root := stream(
		document(sourceAPI, "GitRepository", "repo", "spec: {interval: 1h, provider: azure, ref: {branch: main}, url: 'https://"+cloudtest.AzureDevOps+"/aks.git'}"),
		kustomization("apps", "wait: true", "decryption: {provider: sops}"))
	content := files{
		"apps/values.enc.yaml": kms.AzureKey(cloudtest.Own).Object(values),
		"apps/all.yaml": stream(
			crdOf("notification.toolkit.fluxcd.io", "Alert", "alerts", "Namespaced"),
			document("notification.toolkit.fluxcd.io/v1", "Alert", "all", "spec: {eventSources: [{kind: Kustomization, name: '*'}]}"),
			document(sourceAPI, "HelmRepository", "acr", "spec: {type: oci, provider: azure, url: 'oci://"+cloudtest.ACR+"/helm'}"),
			document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", "spec: {interval: 1h, valuesFrom: [{kind: Secret, name: values}],"+
				" chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: acr}}}}")),
	}
	w.commit(content)
	w.Write("root.yaml", root)
	w.OK("validate", "-f", ".")
	if asked := clouds.Requests(""); len(asked) > 0 {
		w.T.Errorf("validate has asked %v", asked)
	}
	shown := w.Apply().String()
	w.Object("v1", "Secret", "app").Expect(value, "aHVudGVyMi1vZi10aGUtdmF1bHQ=")

	address, events := eventSink(w.T)
	operator := w.Operator("--events-addr", address)
	content["apps/values.enc.yaml"] = kms.AzureKey("somebody-else").Object(values)
	w.push(content)
	sandboxtest.Eventually(w.T, func() error {
		if want := "error apps BuildFailed " + w.revision; !strings.Contains(events(), want) {
			return fmt.Errorf("%q is not among the events:\n%s", want, events())
		}
		return nil
	})
	w.Object("v1", "Secret", "values").Expect("{.metadata.deletionTimestamp}", "")
	expectText(w.T, shown+operator.Interrupt().Stderr+fmt.Sprint(w.ks("apps").Get()), nil, append(clouds.Tokens(), password)...)
}

func tenantsIdentity(w *world, clouds *cloudtest.Clouds, registry *sourcetest.Registry) {
	w.Operator("--no-cross-namespace-refs")
	account := func(name string, annotations map[string]string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, annotations: %s}}", name, must.Get(json.Marshal(annotations)))
	}
	red := clouds.Trust("red", w.Namespace, "red")
	w.Create(stream(account("red", red), account("borrower", red)))
	remotes := clouds.Clusters(w.Cluster.Config, "red")
	for provider, host := range map[string]string{"aws": cloudtest.ECR, "azure": cloudtest.ACR, "gcp": cloudtest.ArtifactRegistry} {
		registry.PushFiles(provider, "latest", files{"a.yaml": w.Expand(configMap("from-"+provider, "there"))})
		remotes[provider]["serviceAccountName"] = "red"
		w.Create(stream(
			document("v1", "ConfigMap", provider, "data: "+string(must.Get(json.Marshal(remotes[provider])))),
			kustomization(provider, "path: .", "sourceRef: {kind: OCIRepository, name: red-"+provider+"}", "kubeConfig: {configMapRef: {name: "+provider+"}}")))
		for _, name := range []string{"red", "borrower", ""} {
			spec := fmt.Sprintf("spec: {interval: 1h, provider: %[1]s, url: 'oci://%s/%[1]s', serviceAccountName: %[3]q}", provider, host, name)
			w.Create(document(sourceAPI, "OCIRepository", strings.TrimPrefix(name+"-"+provider, "-"), spec))
		}
	}
	for _, provider := range []string{"aws", "azure", "gcp"} {
		w.ks(provider).Await(reason, "ReconciliationSucceeded")
		w.config("from-"+provider).Expect(value, "there")
		w.Object(sourceAPI, "OCIRepository", "borrower-"+provider).AwaitContains(message, "as ServiceAccount NAMESPACE/borrower")
		// One that names no account does not get Keelson's identity, which the registry would admit.
		w.Object(sourceAPI, "OCIRepository", provider).Await(reason+"{.status.artifact}", "AuthenticationFailed")
	}
	if len(clouds.Requests("azmk8s.io/api/v1/namespaces/"+w.Namespace+"/configmaps/from-azure")) == 0 {
		w.T.Error("the object did not go through the cloud's address")
	}
}
