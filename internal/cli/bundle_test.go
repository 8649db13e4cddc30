package cli_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	fluxSources  = "source.toolkit.fluxcd.io/v1"
	fluxReleases = "helm.toolkit.fluxcd.io/v2"
	fluxBuilds   = "kustomize.toolkit.fluxcd.io/v1"
	k3sCharts    = "helm.cattle.io/v1"
)

// bundledAddon is a manifest with its spec in YAML's flow style.
func bundledAddon(apiVersion, kind, name, spec string, args ...any) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: NAMESPACE}\nspec: {%s}\n", apiVersion, kind, name, fmt.Sprintf(spec, args...))
}

// versionChart makes a ConfigMap RELEASE-CHART that holds its version.
func versionChart(t *testing.T, name, version string) []byte {
	return sourcetest.Chart(t, name, version, map[string]string{
		"templates/version.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}-{{ .Chart.Name }}'}\ndata: {key: '{{ .Chart.Version }}'}\n",
	})
}

// bundleServers are one of each kind, and a folder that uses them all.
type bundleServers struct {
	*keelsontest.Env
	charts   *sourcetest.Repository
	registry *sourcetest.Registry
	git      *sourcetest.GitServer
	repo     *sourcetest.GitRepo
}

func newBundleServers(t *testing.T, e *keelsontest.Env) *bundleServers {
	s := &bundleServers{
		Env: e, charts: sourcetest.NewRepository(t, sourcetest.Options{}),
		registry: sourcetest.NewRegistry(t, sourcetest.Options{}), git: sourcetest.NewGitServer(t, sourcetest.Options{}),
	}
	s.repo = s.git.NewRepo("platform")
	s.charts.Add(versionChart(t, "library", "1.0.0"))
	s.registry.PushChart("charts", versionChart(t, "oci", "1.0.0"))
	s.publish(t, "1.0.0")
	signer, key := sourcetest.NewCosignKey(t), sopstest.NewKey(t)
	s.registry.Sign("signed", s.registry.PushFiles("signed", "stable", map[string]string{"a.yaml": e.Expand(keelsontest.ConfigMap("signed", "1.0.0"))}), signer)
	e.Vars = append(e.Vars, "SOPS_AGE_KEY="+key.Identity)

	e.Write("charts/local/Chart.yaml", s.dependingChart("local"))
	e.Write("addons/notes.txt", "unread-notes")
	e.Write("addons/secret.yaml", key.Object(e.Expand("apiVersion: v1\nkind: Secret\nmetadata: {name: token, namespace: NAMESPACE}\nstringData: {key: plain-token}\n")))
	e.Write("addons/addons.yaml", keelsontest.Stream(
		bundledAddon(k3sCharts, "HelmChart", "range", "repo: %q, chart: web, version: 1.x, authSecret: {name: only-on-the-other-side}", s.charts.URL),
		bundledAddon(k3sCharts, "HelmChart", "registry", "chart: %q, version: 1.0.0, plainHTTP: true", s.registry.URL+"/charts/oci"),
		bundledAddon(k3sCharts, "HelmChart", "local", "chart: ../charts/local"),
		bundledAddon(fluxSources, "GitRepository", "platform", "url: %q, ref: {branch: main}, interval: 1s", s.repo.URL),
		bundledAddon(fluxBuilds, "Kustomization", "platform", "sourceRef: {kind: GitRepository, name: platform}, path: apps, prune: true, interval: 1h"),
		fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: signer, namespace: NAMESPACE}\nstringData: {cosign.pub: %q}", signer.Public),
		bundledAddon(fluxSources, "OCIRepository", "signed", "url: %q, ref: {tag: stable}, insecure: true, interval: 1s, verify: {secretRef: {name: signer}}", s.registry.URL+"/signed"),
		bundledAddon(fluxBuilds, "Kustomization", "signed", "sourceRef: {kind: OCIRepository, name: signed}, prune: true, interval: 1h"),
	))
	return s
}

func (s *bundleServers) dependingChart(name string) string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\ndependencies: [{name: library, version: 1.x, repository: %q}]\n", name, s.charts.URL)
}

// publish moves the range, the branch and the remote resource to a version.
func (s *bundleServers) publish(t *testing.T, version string) {
	s.charts.Add(versionChart(t, "web", version))
	resource := s.charts.Put("resource.yaml", []byte(s.Expand(keelsontest.ConfigMap("resource", version))))
	s.repo.Commit("main", map[string]string{
		"charts/ingit/Chart.yaml": s.dependingChart("ingit"),
		"apps/kustomization.yaml": fmt.Sprintf("resources: [all.yaml, %q]", resource),
		"apps/all.yaml": s.Expand(keelsontest.Stream(
			keelsontest.ConfigMap("branch", version),
			bundledAddon(fluxSources, "HelmRepository", "charts", "url: %q, interval: 1s", s.charts.URL),
			bundledAddon(fluxReleases, "HelmRelease", "nested", "interval: 1h, chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts}}}"),
			bundledAddon(fluxReleases, "HelmRelease", "ingit", "interval: 1h, chart: {spec: {chart: charts/ingit, sourceRef: {kind: GitRepository, name: platform}}}"),
		)),
	})
}

func (s *bundleServers) requests() int {
	return s.charts.Requests("") + s.registry.Requests("") + s.git.Requests("")
}

func (s *bundleServers) expectVersion(version string) {
	s.T.Helper()
	for _, name := range []string{"range-web", "nested-web", "branch", "resource"} {
		s.Object("v1", "ConfigMap", name).Expect("{.data.key}", version)
	}
	for _, name := range []string{"registry-oci", "local-library", "ingit-library", "signed"} {
		s.Object("v1", "ConfigMap", name).Expect("{.data.key}", "1.0.0")
	}
}

func (s *bundleServers) emptyCache() { s.Vars = append(s.Vars, "KEELSON_CACHE_DIR="+s.T.TempDir()) }

func storedContent(e *keelsontest.Env) int {
	secrets := e.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace("keelson-system")
	return len(must.Get(secrets.List(e.T.Context(), metav1.ListOptions{LabelSelector: "keelson.dev/content"})).Items)
}

func expectSaid(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestBundleStandsInForEveryServer(t *testing.T) {
	t.Parallel()
	s := newBundleServers(t, keelsontest.On(t, sandboxtest.New(t)))
	s.OK("bundle", "create", "-f", "addons", "--to", "first.tar")
	s.publish(t, "1.1.0")
	s.OK("bundle", "create", "-f", "addons", "--to", "second.tar")
	s.publish(t, "1.2.0")
	asked := s.requests()
	must.Succeed(t, os.Rename(filepath.Join(s.Dir, "charts"), filepath.Join(s.Dir, "hidden")))
	applyBundle := func(name string) keelsontest.Result {
		t.Helper()
		s.emptyCache()
		applied := s.OK("apply", "--bundle", name, "--timeout", "2m")
		if strings.Contains(applied.Stderr, "uses a bundle") {
			t.Errorf("it has warned of what was asked for:\n%s", applied.Stderr)
		}
		return applied
	}

	s.ExpectNoWrites(func() {
		whole := must.Get(os.ReadFile(filepath.Join(s.Dir, "first.tar")))
		must.Succeed(t, os.WriteFile(filepath.Join(s.Dir, "cut.tar"), whole[:len(whole)/2], 0o600))
		s.Fails([]string{"apply", "--bundle", "cut.tar"}, "the bundle cut.tar is damaged: it is truncated")
		s.Fails([]string{"apply", "--bundle", "first.tar", "--registry", "site.example.com", "--timeout", "5s"}, "--registry: the bundle has no images")
		s.Fails([]string{"apply", "--bundle", "addons/notes.txt"}, "is not a bundle", "decompress it first")
	})
	expectSaid(t, s.OK("plan", "--bundle", "first.tar").Stdout, "nested-web", "ingit-library")
	expectSaid(t, applyBundle("first.tar").Stderr, "signatures for OCIRepository "+s.Namespace+"/signed were verified when the bundle was made")
	s.expectVersion("1.0.0")
	s.Object("v1", "Secret", "token").Expect("{.data.key}", "cGxhaW4tdG9rZW4=")
	s.ExpectNoWrites(func() { applyBundle("first.tar") })
	s.OK("plan", "--bundle", "first.tar", "--exit-code")
	stored := storedContent(s.Env)

	// An operator with an empty cache carries on.
	s.Object("v1", "ConfigMap", "range-web").Delete()
	s.Object("v1", "ConfigMap", "branch").Delete()
	s.emptyCache()
	s.Operator("--no-cross-namespace-refs")
	s.Object("v1", "ConfigMap", "range-web").Await("{.data.key}", "1.0.0")
	s.Object("v1", "ConfigMap", "branch").Await("{.data.key}", "1.0.0")
	s.emptyCache()
	status := s.OK("status", "--all-warnings")
	expectSaid(t, status.Stdout+status.Stderr, "it uses a bundle, and does not fetch from its server\n", "its signature was verified when the bundle was made")

	// An add-on that copies the annotation and the spec of another gets nothing.
	name := s.Object(k3sCharts, "HelmChart", "registry").Get().GetAnnotations()["keelson.dev/bundle"]
	s.Create(fmt.Sprintf("apiVersion: %s\nkind: HelmChart\nmetadata: {name: tenant, annotations: {keelson.dev/bundle: %q}}\nspec: {chart: %q, version: 1.0.0, plainHTTP: true}",
		k3sCharts, name, s.registry.URL+"/charts/oci"))
	tenant := s.Object(k3sCharts, "HelmChart", "tenant")
	tenant.AwaitContains(keelsontest.Condition("Ready", "message"), "the bundle does not have chart")
	tenant.Delete()
	tenant.AwaitAbsent()

	applyBundle("second.tar")
	s.expectVersion("1.1.0")
	s.ExpectHistory("registry", "1 deployed")
	if now := storedContent(s.Env); now != stored {
		t.Errorf("%d Secrets hold content after the second bundle, and %d did after the first", now, stored)
	}
	if now := s.requests(); now != asked {
		t.Fatalf("the servers got %d requests", now-asked)
	}

	must.Succeed(t, os.Rename(filepath.Join(s.Dir, "hidden"), filepath.Join(s.Dir, "charts")))
	s.Edit("addons/addons.yaml", ", authSecret: {name: only-on-the-other-side}", "")
	s.OK("apply", "-f", "addons", "--timeout", "2m")
	s.expectVersion("1.2.0")
	if now := storedContent(s.Env); now != 2 {
		t.Errorf("%d Secrets hold content, want those of the manifests and the local chart", now)
	}
}

func TestBundleHasOnlyWhatIsReadAndTheSameBytesAnywhere(t *testing.T) {
	t.Parallel()
	s := newBundleServers(t, keelsontest.Offline(t))
	// Secrets that only the cluster has do not keep a chart from being fetched.
	const chart = "interval: 1h, chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts}}}"
	s.Write("addons/waiting.yaml", keelsontest.Stream(
		bundledAddon(fluxReleases, "HelmRelease", "remote", chart+", kubeConfig: {secretRef: {name: absent}}"),
		bundledAddon(fluxReleases, "HelmRelease", "values", chart+", valuesFrom: [{kind: Secret, name: absent}]"),
	))
	s.Write("addons/logins.yaml", "password: stray-password")
	s.OK("bundle", "create", "-f", "addons", "--to", "here.tar")
	here := must.Get(os.ReadFile(filepath.Join(s.Dir, "here.tar")))

	elsewhere := t.TempDir()
	must.Succeed(t, os.CopyFS(elsewhere, os.DirFS(s.Dir)))
	must.Succeed(t, os.Chtimes(filepath.Join(elsewhere, "addons/addons.yaml"), time.Time{}, time.Unix(1e9, 0)))
	must.Succeed(t, os.WriteFile(filepath.Join(elsewhere, "addons/notes.txt"), []byte("other notes"), 0o600))
	s.charts.Add(versionChart(t, "unrelated", "1.0.0"))
	s.emptyCache()
	s.OK("bundle", "create", "-f", filepath.Join(elsewhere, "addons"), "--to", "there.tar")
	if !bytes.Equal(here, must.Get(os.ReadFile(filepath.Join(s.Dir, "there.tar")))) {
		t.Error("the same input gave other bytes")
	}

	// The cache has every chart, which must not hide that the server is gone.
	s.OK("render", "-f", "addons/addons.yaml")
	s.registry.Close()
	before := must.Get(filepath.Glob(filepath.Join(s.Dir, "*")))
	s.Fails([]string{"bundle", "create", "-f", "addons", "--to", "here.tar"}, "HelmChart registry", "here.tar was not written")
	if after := must.Get(filepath.Glob(filepath.Join(s.Dir, "*"))); !slices.Equal(before, after) || !bytes.Equal(here, must.Get(os.ReadFile(filepath.Join(s.Dir, "here.tar")))) {
		t.Errorf("a failure has changed the files: %v", after)
	}

	oras := sourcetest.NewPrograms(t, "oras", "tar")
	oras.Run("oras", "pull", "--oci-layout", filepath.Join(s.Dir, "here.tar")+":keelson")
	if names := strings.Fields(string(oras.Run("tar", "tzf", "folder.tar.gz"))); !slices.Equal(names, []string{"addons.yaml", "logins.yaml", "secret.yaml", "waiting.yaml"}) {
		t.Errorf("the folder has %v", names)
	}
	if packed := oras.Run("tar", "xzOf", "folder.tar.gz", "logins.yaml"); bytes.Contains(packed, []byte("password")) {
		t.Errorf("a skipped file is packed as:\n%s", packed)
	}
	if packed := oras.Run("tar", "xzOf", "folder.tar.gz", "secret.yaml"); !bytes.Equal(packed, must.Get(os.ReadFile(filepath.Join(s.Dir, "addons/secret.yaml")))) {
		t.Errorf("the encrypted file has become:\n%s", packed)
	}
}

func TestBundledFolders(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	t.Run("a checkout that applies itself", func(t *testing.T) { testBundleOfACheckout(t, keelsontest.On(t, cluster)) })
	t.Run("variables and skipped files", func(t *testing.T) { testBundleWithVariables(t, keelsontest.On(t, cluster)) })
	t.Run("a registry", func(t *testing.T) { testBundleWithARegistry(t, keelsontest.On(t, cluster)) })
}

// The entry's files are applied by its own root Kustomization, with variables, as in a repository that Flux bootstrapped.
func testBundleOfACheckout(t *testing.T, e *keelsontest.Env) {
	git, charts := sourcetest.NewGitServer(t, sourcetest.Options{}), sourcetest.NewRepository(t, sourcetest.Options{})
	repo := git.NewRepo("fleet")
	e.Write("prod/root.yaml", keelsontest.Stream(
		bundledAddon(fluxSources, "GitRepository", "fleet", "url: %q, ref: {branch: main}, interval: 1h", repo.URL),
		bundledAddon(fluxBuilds, "Kustomization", "root", "sourceRef: {kind: GitRepository, name: fleet}, path: prod, prune: true, interval: 1h, postBuild: {substitute: {stage: prod}}"),
	))
	e.Write("prod/stage.yaml", keelsontest.ConfigMap("stage", "${stage}"))
	e.Write("prod/untracked.yaml", keelsontest.ConfigMap("untracked", "only here"))
	e.Write(".gitignore", "untracked.yaml")
	e.Commit()
	e.Git("remote", "add", "origin", repo.URL)
	files := t.TempDir()
	for _, version := range []string{"1.0.0", "2.0.0"} {
		charts.Add(versionChart(t, "web", version))
		e.Write("prod/web.yaml", bundledAddon(k3sCharts, "HelmChart", "web", "repo: %q, chart: web, version: %s", charts.URL, version))
		e.Commit()
		e.Git("push", repo.Dir, "main")
		e.OK("bundle", "create", "-f", "prod", "--to", filepath.Join(files, version))
	}
	e.Write("prod/unpushed.yaml", keelsontest.ConfigMap("unpushed", "stray-password"))
	e.Write("prod/stage.yaml", keelsontest.ConfigMap("stage", "stray-password"))
	e.OK("bundle", "create", "-f", "prod", "--to", filepath.Join(files, "2.0.0"))
	expectSaid(t, e.OK("plan", "-f", "prod").Stdout, "/untracked") // So a bundle must have it too.
	e.Write("job/web.yaml", bundledAddon(k3sCharts, "HelmChart", "job", "repo: %q, chart: web, jobImage: example.com/helm:1", charts.URL))
	e.OK("bundle", "create", "-f", "job", "--to", filepath.Join(files, "job"))
	git.Close()
	charts.Close()

	for _, version := range []string{"1.0.0", "2.0.0"} {
		e.OK("apply", "--bundle", filepath.Join(files, version), "--timeout", "2m")
		e.Object("v1", "ConfigMap", "web-web").Expect("{.data.key}", version)
	}
	e.Object("v1", "ConfigMap", "stage").Expect("{.data.key}", "prod")
	e.Object("v1", "ConfigMap", "untracked").Expect("{.data.key}", "only here")
	e.Object("keelson.dev/v1alpha1", "AddonSet", "prod").Expect("{.spec.origin}", "127.0.0.1/fleet//prod")
	e.Fails([]string{"apply", "--bundle", filepath.Join(files, "job")}, "job/web.yaml:4", "a Job cannot read a bundle", "nothing was changed")

	e.Object("v1", "ConfigMap", "unpushed").AwaitAbsent()
	oras := sourcetest.NewPrograms(t, "oras", "tar")
	oras.Run("oras", "pull", "--oci-layout", filepath.Join(files, "2.0.0")+":keelson")
	if packed := oras.Run("tar", "xzOf", "folder.tar.gz"); bytes.Contains(packed, []byte("stray-password")) {
		t.Errorf("it holds local edits that it does not apply:\n%s", packed)
	}
}

func testBundleWithVariables(t *testing.T, e *keelsontest.Env) {
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("apps")
	repo.Commit("main", map[string]string{"all.yaml": e.Expand(keelsontest.Stream(keelsontest.ConfigMap("zone", "${ZONE}"), keelsontest.ConfigMap("passed", "${passed}")))})
	e.Create(strings.Replace(keelsontest.ConfigMap("of-cluster", "west"), "key:", "ZONE:", 1))
	e.Write("vars/token.yaml", keelsontest.ConfigMap("token", "${TOKEN}"))
	e.Write("vars/size.yaml", keelsontest.ConfigMap("size", "${SIZE:=small}"))
	e.Write("vars/apps.yaml", keelsontest.Stream(
		bundledAddon(fluxSources, "GitRepository", "apps", "url: %q, ref: {branch: main}, interval: 1h", repo.URL),
		bundledAddon(fluxBuilds, "Kustomization", "apps", `sourceRef: {kind: GitRepository, name: apps}, prune: true, interval: 1h,
  patches: [{target: {name: zone}, patch: '[{"op": "add", "path": "/data/patched", "value": "${ZONE}"}]'}],
  postBuild: {substitute: {passed: "${PASSED}"}, substituteFrom: [{kind: ConfigMap, name: of-cluster}]}`),
	))
	with := func(names string, args ...string) []string {
		for name := range strings.FieldsSeq(names) {
			args = append(args, "--var", name+"=given")
		}
		return args
	}
	create := with("TOKEN SIZE PASSED ZONE", "bundle", "create", "-f", "vars", "--to", "vars.tar")
	e.OK(create...)
	e.OK(with("TOKEN SIZE PASSED", "apply", "--bundle", "vars.tar", "--timeout", "2m")...)
	e.Object("v1", "ConfigMap", "zone").Expect("{.data.key} {.data.patched}", "west west")
	for given, forgotten := range map[string]string{"": "TOKEN", "TOKEN PASSED": "SIZE", "TOKEN SIZE": "PASSED"} {
		for _, verb := range []string{"plan", "apply"} {
			e.Fails(with(given, verb, "--bundle", "vars.tar"), "pass --var "+forgotten+"=", "nothing was changed")
		}
	}

	e.Write("vars/token.yaml", "password: stray-password")
	e.OK(create...)
	e.Fails(with("TOKEN SIZE PASSED", "apply", "--bundle", "vars.tar", "--prune"), "token.yaml:1: this is not a Kubernetes object, but the file had objects")
	for _, name := range []string{"token", "size", "passed"} {
		e.Object("v1", "ConfigMap", name).Expect("{.data.key}", "given")
	}
}

func testBundleWithARegistry(t *testing.T, e *keelsontest.Env) {
	public := sourcetest.NewRegistry(t, sourcetest.Options{})
	public.Push("app", "1", nil, sourcetest.Layer{MediaType: sourcetest.FluxMediaType, Data: []byte("a layer")})
	deployment := func(name string) string {
		return strings.Replace(keelsontest.Deployment(name, ""), "registry.example.com", public.Host, 1)
	}
	e.Write("addons/all.yaml", keelsontest.Stream(
		deployment("web"), strings.Replace(deployment("exempt"), "NAMESPACE}", "NAMESPACE, annotations: {keelson.dev/skip-settings: mirrors}}", 1),
		"apiVersion: keelson.dev/v1alpha1\nkind: ClusterSettings\nmetadata: {name: default}\nspec: {imagePullPolicy: Always, mirrors: [{source: '*', mirror: office.example.com}]}",
	))
	e.Write("addons/helper.yaml", strings.Replace(keelsontest.ConfigMap("helper", "quay.example.com/team/helper:1.2.3"), "key:", "helperImage:", 1))
	expectSaid(t, e.OK("bundle", "create", "-f", "addons", "--to", "addons.tar", "--images").Stderr, "quay.example.com/team/helper:1.2.3 may be an image", "--image")
	applied := e.OK("apply", "--bundle", "addons.tar", "--registry", "site.example.com/mirror", "--timeout", "2m")
	expectSaid(t, applied.Stderr, "/exempt will pull "+public.Host+"/app:1, which is not among the bundle's images")
	if strings.Contains(applied.Stderr, "/web will pull") {
		t.Errorf("it has warned of an image that the bundle has:\n%s", applied.Stderr)
	}
	const container = "{.spec.template.spec.containers[0]['image', 'imagePullPolicy']}"
	e.Object("apps/v1", "Deployment", "web").Expect(container, "site.example.com/mirror/"+strings.Replace(public.Host, ":", "-", 1)+"/app:1 Always")
	moved := e.OK("apply", "--bundle", "addons.tar", "--registry", "other.example.com", "--timeout", "2m")
	expectSaid(t, moved.Stderr, "--registry replaces these mirrors of the cluster's ClusterSettings: * to site.example.com/mirror")
	if again := e.OK("plan", "--bundle", "addons.tar", "--registry", "other.example.com"); strings.Contains(applied.Stderr+again.Stderr, "replaces these mirrors") {
		t.Errorf("it has warned of mirrors that stay:\n%s%s", applied.Stderr, again.Stderr)
	}

	// A bundle has no path to tell it from that of another folder with the same name.
	e.Write("other/addons/all.yaml", keelsontest.ConfigMap("other", "1"))
	e.OK("bundle", "create", "-f", "other/addons", "--to", "other.tar")
	e.Fails([]string{"apply", "--bundle", "other.tar", "--prune"}, "AddonSet addons was applied from a bundle, not from these manifests")
	e.Fails([]string{"apply", "-f", "other/addons", "--prune"}, "AddonSet addons was applied from a bundle, not from these manifests")
}
