package kustomization_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// nowhere is a repository that cannot be fetched.
const nowhere = "https://127.0.0.1:1/team/platform"

const fromBootstrap = "sourceRef: {kind: GitRepository, name: flux-system}"

func TestRenderFollowsTheTree(t *testing.T) {
	t.Parallel()
	e, key := keelsontest.Offline(t), sopstest.NewKey(t)
	checkout(e, "git@127.0.0.1:team/platform.git", files{
		"cluster/all.yaml": stream(gitSource("repo", nowhere), gitSource("other", "https://127.0.0.1:1/team/other"), fluxController,
			kustomization("foreign", "sourceRef: {kind: GitRepository, name: other}"),
			kustomization("root", fromBootstrap, `patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/interval", "value": "1h"}]'}]`)),
		// Only its parent's patch makes it whole, and its variables come from a later sibling.
		"root/app.yaml":  strings.Replace(kustomization("app", decrypts, "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: hidden}]}"), "interval: 1h", "", 1),
		"root/vars.yaml": kustomization("vars", decrypts),
		"vars/all.yaml":  configMap("vars", "known"), "vars/hidden.yaml": key.Object(e.Expand(document("v1", "Secret", "hidden", "stringData: {domain: example.org}"))),
		"app/all.yaml": stream(configMap("app", "${key} ${domain}"),
			document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: absent}}")),
		".gitignore": "local.yaml", "app/local.yaml": configMap("untracked", "1"),
	})
	result := e.OK("render", "-f", "cluster", "--no-charts")
	expectText(t, result.Stdout, []string{"key: known ${domain}", "kind: HelmRelease"}, "untracked", "keelson.dev/content", "local.invalid")
	expectText(t, result.Stderr, []string{
		"vars/hidden.yaml:1: warning: Secret default/hidden stays encrypted", "they are not substituted: domain",
		"the files of GitRepository default/other are not available", "Deployment default/kustomize-controller is left out",
	})

	e.Vars = append(e.Vars, "SOPS_AGE_KEY="+key.Identity)
	expectText(t, e.OK("render", "-f", "cluster", "--no-charts").Stdout, []string{"key: known ***"}, "example.org")
	expectText(t, e.OK("render", "-f", "cluster", "--no-charts", "--show-secrets").Stdout, []string{"key: known example.org"})

	e.Write("app/wrong.yaml", "# comment\n"+service("web", "ports: 80"))
	e.Fails([]string{"validate", "-f", "cluster"}, "app/wrong.yaml:5: Service \"web\": spec.ports must be a list")
}

func TestAFolderStandsInForAnUndefinedSource(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Write("cluster/all.yaml", stream(kustomization("app", "path: ./", "sourceRef: {kind: ExternalArtifact, name: apps}"), generator("repo", "{from: '@repo/app/**', to: '@artifact/'}")))
	e.Write("app/a.yaml", configMap("leaf", "1"))
	e.Fails([]string{"render", "-f", "cluster"}, "pass --source repo=DIR", "1 add-on could not be rendered")
	expectText(t, e.OK("render", "-f", "cluster", "--source", "repo=.").Stdout, []string{"name: leaf"})
	e.Write("app/a.yaml", "kind: [")
	e.Fails([]string{"validate", "-f", "cluster", "--source", "repo=."}, "app/a.yaml:1")
}

func bootstrapped(url string) files {
	return files{
		"flux-system/kustomization.yaml": "resources: [components.yaml, sync.yaml]",
		"flux-system/components.yaml":    fluxController,
		"flux-system/sync.yaml":          stream(gitSource("flux-system", url), kustomization("flux-system", "path: ./", fromBootstrap, "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")),
		"vars.yaml":                      configMap("vars", "first"),
		"app.yaml":                       configMap("app", "is ${key}"),
	}
}

// The tests of apply without an operator run one at a time, since each takes the lease.

func TestApplyARootThatAppliesItself(t *testing.T) {
	w := newWorld(t)
	checkout(w.Env, w.repo.URL, bootstrapped(w.repo.URL))
	const local = "--source=flux-system=."
	w.Apply(local)
	w.config("app").Expect(value+" "+owner, "is first flux-system")
	w.Object("apps/v1", "Deployment", "kustomize-controller").ExpectAbsent()
	w.ExpectNoWrites(func() { w.Apply(local) })
	w.OK("plan", "-f", ".", "--exit-code", local)

	w.Write("vars.yaml", configMap("vars", "second"))
	expectText(t, w.OK("plan", "-f", ".", local).Stdout, []string{"is second"})
	w.Apply(local)
	w.config("app").Expect(value, "is second")

	w.commit(bootstrapped(w.repo.URL))
	w.Write("uncommitted.yaml", configMap("uncommitted", "1"))
	w.Apply()
	w.awaitReady("flux-system")
	w.config("app").Expect(value, "is first")
	w.config("uncommitted").ExpectAbsent()
	w.ExpectNoWrites(func() { w.Apply("--no-checkout") })

	w.Remove(".git")
	w.Fails([]string{"apply", "-f", "."}, "app.yaml:1: ConfigMap NAMESPACE/app has ${variables}", "nothing was changed")
}

func TestAnObjectThatAnotherKustomizationKeepsMustBeTheSame(t *testing.T) {
	w := newWorld(t)
	commit := func(second string) {
		w.commit(files{"first/a.yaml": configMap("both", "1"), "second/a.yaml": configMap("both", second)})
	}
	commit("1")
	w.Write("all.yaml", stream(gitSource("repo", w.repo.URL), kustomization("first"), kustomization("second", "dependsOn: [{name: first}]")))
	w.Apply()
	w.OK("plan", "-f", ".", "--exit-code")

	commit("2")
	said := w.Expand("different content, applied by Kustomization NAMESPACE/first")
	expectText(t, w.OK("plan", "-f", ".").Stdout, []string{said})
	apply := w.Start("apply", "-f", ".")
	apply.AwaitOutput(t, said)
	w.awaitReady("second") // Flux's condition keeps Flux's meaning.
	if result := apply.Interrupt(); result.Code != 1 {
		t.Fatal(result)
	}
	w.config("both").Expect(value+" "+owner, "1 first")
}

func TestAFolderCreatesWhatItsOwnKustomizationHasToo(t *testing.T) {
	w := newWorld(t)
	all := stream(gitSource("repo", w.repo.URL), kustomization("root"), configMap("both", "1"))
	w.commit(files{"root/all.yaml": all})
	w.Write("all.yaml", all)
	expectText(t, w.OK("plan", "-f", ".").Stdout, []string{"+ ConfigMap"}, "apply will fail")
	w.Operator()
	w.Apply()
	w.config("both").Delete()
	w.config("both").Await(value, "1")
}

func TestApplyLeavesTheSourcesOfOtherSetsAlone(t *testing.T) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	other, w := &world{Env: keelsontest.New(t), repo: server.NewRepo("repo")}, newWorld(t)
	other.commit(files{"app/a.yaml": configMap("app", "1")})
	other.Write("all.yaml", stream(gitSource("repo", other.repo.URL), kustomization("app")))
	other.Apply()
	w.Write("all.yaml", stream(configMap("stays", "1"), configMap("goes", "1")))
	w.Apply()

	requests := server.Requests("")
	w.Write("all.yaml", configMap("stays", "1"))
	w.Apply("--prune")
	if made := server.Requests("") - requests; made != 0 {
		t.Errorf("the other set's Git server got %d requests", made)
	}
}

func TestForceRecreatesNothingThatExistedBefore(t *testing.T) {
	w := newWorld(t)
	w.Create(configMap("fixed", "theirs") + "\nimmutable: true")
	w.commit(files{"app/a.yaml": configMap("fixed", "mine") + "\nimmutable: true"})
	w.Write("all.yaml", stream(gitSource("repo", w.repo.URL), kustomization("app", "force: true")))
	expectText(t, w.OK("plan", "-f", ".").Stdout, []string{"apply will fail"}, "deleted and recreated")
	w.Fails([]string{"apply", "-f", "."}, "delete it yourself")
	w.config("fixed").Expect(value, "theirs")
}

func TestApplyWritesNoPlaceholder(t *testing.T) {
	w := newWorld(t)
	checkout(w.Env, nowhere, files{
		"cluster/app.yaml": kustomization("app", fromBootstrap, "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
		"app/a.yaml":       configMap("app", "is ${key}"),
	})
	entry := []string{"-f", "cluster", "--name", "NAMESPACE"}
	expectText(t, w.OK(append([]string{"plan"}, entry...)...).Stdout, []string{"known after apply"}, "${key}")
	apply := w.Start(append([]string{"apply"}, entry...)...)
	w.ks("app").AwaitContains(message, "waits for ConfigMap NAMESPACE/vars")
	w.config("app").ExpectAbsent()
	w.Create(configMap("vars", "here"))
	if result := apply.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	w.config("app").Expect(value, "is here")
}

func TestApplyDecryptsAFolder(t *testing.T) { sealedFolder(newWorld(t)) }

func sealedFolder(w *world) {
	key := sopstest.NewKey(w.T)
	write := func(password, extra string) {
		w.Write("secret.yaml", key.Object(w.Expand("apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: NAMESPACE-new}\nstringData: {password: "+password+"}")))
		w.Write("config.yaml", key.Object(w.Expand(document("v1", "ConfigMap", "private", "data: {key: "+password+extra+"}"))))
	}
	write("hunter2", ", old: hunter1")
	w.Write("other-tool.yaml", sopstest.NewKey(w.T).Object("data: {key: unread}"))
	w.Write("namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-new}")
	secret := w.Object("v1", "Secret", "NAMESPACE-new/db")
	w.Fails([]string{"apply", "-f", "."}, "secret.yaml:1: Secret NAMESPACE-new/db cannot be decrypted", key.Recipient, "nothing was changed")

	w.Vars = append(w.Vars, "SOPS_AGE_KEY="+key.Identity)
	expectText(w.T, w.OK("render", "-f", ".").Stdout, []string{"name: private"}, "hunter", "aHVudGVy", "sops")
	expectText(w.T, w.OK("plan", "-f", ".").Stdout, []string{"private"}, "hunter", "aHVudGVy")
	w.Apply()
	secret.Expect("{.data.password}", "aHVudGVyMg==")
	w.OK("plan", "-f", ".", "--exit-code")
	expectText(w.T, w.storedContent(), []string{`"name":"private"`}, "hunter", "aHVudGVy")
	version := secret.Field("{.metadata.resourceVersion}")
	w.config("private").Patch(`{"data":{"key":"edited"}}`)
	w.Apply()
	secret.Expect("{.metadata.resourceVersion}", version)
	w.config("private").Expect(value, "hunter2")

	write("hunter3", "")
	expectText(w.T, w.OK("plan", "-f", ".").Stdout, []string{"data.password", "data.old"}, "hunter", "aHVudGVy", "sealed")
	w.Apply()
	w.config("private").Expect("{.data}", `{"key":"hunter3"}`)

	w.Remove("secret.yaml")
	w.Apply("--prune")
	secret.ExpectAbsent()
}

// storedContent returns all that apply keeps of the world's set.
func (w *world) storedContent() string {
	secrets, err := w.Cluster.Client.CoreV1().Secrets("keelson-system").List(w.T.Context(), metav1.ListOptions{})
	if err != nil {
		w.T.Fatal(err)
	}
	var all bytes.Buffer
	for _, secret := range secrets.Items {
		for _, data := range secret.Data {
			if len(secret.OwnerReferences) > 0 && secret.OwnerReferences[0].Name == w.Namespace {
				all.Write(gunzip(data))
			}
		}
	}
	return all.String()
}

// gunzip unpacks twice for a stored folder, which is a .tgz itself.
func gunzip(data []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return data
	}
	return gunzip(must.Get(io.ReadAll(reader)))
}

func TestAnUndefinedSourceIsMadeAndRemoved(t *testing.T) {
	w := newWorld(t)
	checkout(w.Env, nowhere, files{
		"app.yaml":   kustomization("app", fromBootstrap, "postBuild: {substitute: {key: known}}"),
		"app/a.yaml": configMap("app", "is ${key}"),
	})
	w.Apply()
	w.config("app").Expect(value+" "+owner, "is known app")
	w.ExpectNoWrites(func() { w.Apply() })
	w.OK("delete", "-f", ".", "--timeout", "1m")
	w.config("app").ExpectAbsent()
	w.Object(sourceAPI, "GitRepository", "flux-system").ExpectAbsent()
	w.Object("v1", "Namespace", "NAMESPACE").Expect("{.status.phase}", "Active")
}

func TestBetaVersionsAreRead(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	beta := kustomization("app", fromBootstrap, "validation: client", "patchesStrategicMerge: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NAMESPACE}, data: {key: patched}}]")
	checkout(e, nowhere, files{"entry.yaml": strings.Replace(beta, "/v1", "/v1beta2", 1), "app/a.yaml": configMap("a", "1")})
	result := e.OK("render", "-f", "entry.yaml")
	expectText(t, result.Stdout+result.Stderr, []string{"key: patched", "v1beta2 is read as v1"})
}
