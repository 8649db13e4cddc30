package cli_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	lfsPointer   = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
	listsNothing = "resources: []\n"
	// forgetFiles makes an add-on look as if a Keelson that kept no record had stored it.
	forgetFiles = `{"metadata": {"annotations": {"keelson.dev/files": null}}}`
)

func objectNamed(name string) string { return keelsontest.ConfigMap(name, "x") }

func expectKept(e *keelsontest.Env, names ...string) {
	e.T.Helper()
	for _, name := range names {
		e.Object("v1", "ConfigMap", name).Expect("{.data.key}{.metadata.deletionTimestamp}", "x")
	}
}

// expectRefusal checks that plan and apply refuse alike, and that apply writes nothing.
func expectRefusal(e *keelsontest.Env, flags []string, says ...string) {
	e.T.Helper()
	e.ExpectNoWrites(func() {
		for _, command := range []string{"plan", "apply"} {
			e.Fails(append([]string{command}, flags...), says...)
		}
	})
}

func TestABrokenFileOfASetPrunesNothing(t *testing.T) {
	e := keelsontest.New(t)
	plain, pruning := []string{"-f", "."}, []string{"-f", ".", "--prune"}
	for _, name := range []string{"a", "b", "c", "sub/d"} {
		e.Write(name+".yaml", objectNamed(filepath.Base(name)))
	}
	e.Write("settings.yaml", "replicas: 1")
	e.Write("placeholder.yaml", "")
	e.Apply()
	e.OK("validate", "-f", ".")
	e.Fails([]string{"validate", "-f", ".", "--strict"}, "placeholder.yaml: this file is empty")

	for _, text := range []string{"", "\ufeff\n", "404: Not Found", `{"error": "quota"}`, lfsPointer, "data: {key: x}\n---\n" + objectNamed("other")} {
		e.Write("a.yaml", text)
		expectRefusal(e, plain, "a.yaml:")
		expectRefusal(e, pruning, "a.yaml:")
	}

	e.Write("a.yaml", "# Retired.")
	e.Remove("b.yaml")
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "a").ExpectAbsent()
	e.Object("v1", "ConfigMap", "b").ExpectAbsent()
	e.ExpectNoWrites(func() { e.Apply("--prune") })

	e.Remove("sub/d.yaml")
	expectRefusal(e, pruning, "sub: this folder is empty")
	e.Apply() // It deletes nothing, and does not make the empty folder a usual sight.
	expectRefusal(e, pruning, "sub: this folder is empty")

	e.Remove("sub")
	e.Remove("c.yaml")
	expectRefusal(e, pruning, "no objects left", "resources: []")
	expectKept(e, "c", "d")
	e.Write("kustomization.yaml", listsNothing)
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "c").ExpectAbsent()
}

func TestASetWithoutARecordOfItsFiles(t *testing.T) {
	e := keelsontest.New(t)
	for _, name := range []string{"a", "b", "c"} {
		e.Write(name+".yaml", objectNamed(name))
	}
	e.Write("values.yaml", "replicas: 1")
	e.Apply()
	set := e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace)
	set.Patch(forgetFiles)

	e.Write("a.yaml", "")
	expectRefusal(e, []string{"-f", "."}, "a.yaml: this file is empty")
	e.Write("a.yaml", "looks: harmless")
	e.Apply()
	expectRefusal(e, []string{"-f", ".", "--prune"}, "a.yaml:1: this is not a Kubernetes object", "ConfigMap NAMESPACE/a")
	expectKept(e, "a")

	set.Patch(forgetFiles)
	e.Remove("a.yaml")
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "a").ExpectAbsent()
}

// follower is a layer or a Kustomization that applies one folder of a Git repository.
type follower struct {
	apiVersion, kind string
	// spec has a place for the folder.
	spec string
}

var followers = []follower{
	{"kraan.io/v1alpha1", "AddonsLayer", "{version: '1', interval: 0s, source: {name: repo, namespace: NAMESPACE, path: ./%s}}"},
	{"kustomize.toolkit.fluxcd.io/v1", "Kustomization", "{interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: repo}, path: ./%s}"},
}

func (f follower) of(folder string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: NAMESPACE-%s, namespace: NAMESPACE}\nspec: "+f.spec, f.apiVersion, f.kind, folder, folder)
}

func gitRepository(url string) string {
	return "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: repo, namespace: NAMESPACE}\nspec: {interval: 1h, ref: {branch: main}, url: " + url + "}"
}

// followed is a repository whose folders one and two are applied.
type followed struct {
	*keelsontest.Env
	follower
	repo     *sourcetest.GitRepo
	files    map[string]string
	revision string
}

func follow(e *keelsontest.Env, by follower, files map[string]string) *followed {
	f := &followed{Env: e, follower: by, repo: sourcetest.NewGitServer(e.T, sourcetest.Options{}).NewRepo("repo"), files: files}
	f.commit(nil)
	e.Create(keelsontest.Stream(gitRepository(f.repo.URL), by.of("one"), by.of("two")))
	f.awaitApplied()
	return f
}

func (f *followed) commit(changes map[string]string, removed ...string) {
	maps.Copy(f.files, changes)
	for _, name := range removed {
		delete(f.files, name)
	}
	expanded := map[string]string{}
	for name, text := range f.files {
		expanded[name] = f.Expand(text)
	}
	f.revision = "main@sha1:" + f.repo.Commit("main", expanded)
}

func (f *followed) push(changes map[string]string, removed ...string) {
	f.T.Helper()
	f.commit(changes, removed...)
	f.Object("source.toolkit.fluxcd.io/v1", "GitRepository", "repo").Patch(fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, f.revision))
}

func (f *followed) addon(folder string) keelsontest.Object {
	return f.Object(f.apiVersion, f.kind, "NAMESPACE-"+folder)
}

func (f *followed) awaitApplied() {
	f.T.Helper()
	for _, folder := range []string{"one", "two"} {
		f.addon(folder).Await("{.status.revision}{.status.lastAppliedRevision}", f.revision)
	}
}

func (f *followed) awaitSaying(text string) {
	f.T.Helper()
	f.addon("one").AwaitContains("{.status.conditions[*].message}", text)
}

func TestABrokenCommitPrunesNothing(t *testing.T) {
	cluster := sandboxtest.New(t)
	for _, by := range followers {
		t.Run(by.kind, func(t *testing.T) {
			e := keelsontest.On(t, cluster)
			operator := e.Operator()
			f := follow(e, by, map[string]string{
				"one/a.yaml": objectNamed("a"), "one/b.yaml": objectNamed("b"), "one/c.yaml": objectNamed("c"), "one/sub/d.yaml": objectNamed("d"),
				"one/placeholder.yaml": "", "one/.gitkeep": "", "two/e.yaml": objectNamed("e"),
			})
			f.push(nil, "one/c.yaml")
			e.Object("v1", "ConfigMap", "c").AwaitAbsent()
			f.awaitApplied()

			operator.Kill()
			f.push(map[string]string{"one/a.yaml": ""})
			operator = e.Operator()
			f.awaitSaying("one/a.yaml: this file is empty, but the file had objects")
			f.push(map[string]string{"one/a.yaml": lfsPointer})
			f.awaitSaying("one/a.yaml: this is a Git LFS pointer")
			f.push(map[string]string{"one/a.yaml": sourcetest.Symlink("gone")})
			f.awaitSaying("one/a.yaml: this is a link")
			f.push(map[string]string{"one/a.yaml": objectNamed("a"), "one/sub": sourcetest.Submodule("1234567890123456789012345678901234567890")}, "one/sub/d.yaml")
			f.awaitSaying("one/sub: this folder is empty")
			expectKept(e, "a", "d")
			f.push(nil, "one/sub", "one/placeholder.yaml")
			e.Object("v1", "ConfigMap", "d").AwaitAbsent()
			f.awaitApplied()

			operator.Kill()
			f.addon("one").Patch(forgetFiles)
			f.push(map[string]string{"one/a.yaml": ""})
			e.Operator()
			f.awaitSaying("one/a.yaml: this file is empty, and may have had objects")
			expectKept(e, "a")

			// What moves is handed over, and what is left keeps the empty folder stalled.
			uid := e.Object("v1", "ConfigMap", "a").UID()
			f.push(map[string]string{"two/a.yaml": objectNamed("a")}, "one/a.yaml", "one/b.yaml")
			f.awaitSaying("no objects left")
			expectKept(e, "a", "b")
			f.push(map[string]string{"two/b.yaml": objectNamed("b")})
			f.awaitApplied()
			e.Object("v1", "ConfigMap", "a").Expect("{.metadata.uid}", uid)

			f.push(map[string]string{"two/kustomization.yaml": listsNothing})
			e.Object("v1", "ConfigMap", "a").AwaitAbsent()
		})
	}
}

func TestPlanAndApplyRefuseABrokenSourceFolder(t *testing.T) {
	cluster := sandboxtest.New(t)
	for _, by := range followers {
		t.Run(by.kind, func(t *testing.T) {
			e := keelsontest.On(t, cluster)
			flags := []string{"-f", "entry.yaml", "--name", "NAMESPACE", "--source", "repo=repo"}
			apply := append([]string{"apply", "--timeout", "1m"}, flags...)
			e.Write("entry.yaml", keelsontest.Stream(gitRepository("https://git.example.test/repo"), by.of("one"), by.of("two")))
			e.Write("repo/one/a.yaml", objectNamed("a"))
			e.Write("repo/one/b.yaml", objectNamed("b"))
			e.Write("repo/two/c.yaml", objectNamed("c"))
			e.Write("repo/two/sub/d.yaml", objectNamed("d"))
			e.Write("repo/two/sub/README.md", "Nothing reads this.")
			e.OK(apply...)
			e.Remove("repo/two/sub/d.yaml")
			e.OK(apply...)
			e.Object("v1", "ConfigMap", "d").AwaitAbsent()
			e.ExpectNoWrites(func() { e.OK(apply...) })

			e.Write("repo/one/a.yaml", "")
			expectRefusal(e, flags, "one/a.yaml: this file is empty, but the file had objects")
			e.Fails([]string{"validate", "-f", "entry.yaml", "--source", "repo=repo", "--strict"}, "repo/one/a.yaml: this file is empty")
			e.Remove("repo/one/a.yaml")
			must.Succeed(t, os.Symlink("gone", filepath.Join(e.Dir, "repo/one/a.yaml")))
			expectRefusal(e, flags, "one/a.yaml: this is a link")

			e.Remove("repo/one/a.yaml")
			e.Remove("repo/one/b.yaml")
			e.Write("repo/two/a.yaml", objectNamed("a"))
			expectRefusal(e, flags, "ConfigMap NAMESPACE/b is not pruned", "no objects left")
			e.Write("repo/two/b.yaml", objectNamed("b"))
			e.OK(apply...)
			expectKept(e, "a", "b", "c")
		})
	}
}

func TestABrokenInputOfAKustomizationIsAnError(t *testing.T) {
	e := keelsontest.New(t)
	sound := map[string]string{
		"kustomization.yaml": "resources: [a.yaml, b.yaml]\npatches: [{path: patch.yaml}]\nconfigMapGenerator: [{name: c, namespace: NAMESPACE, files: [data.txt]}]",
		"a.yaml":             objectNamed("a"), "b.yaml": objectNamed("b"), "patch.yaml": keelsontest.ConfigMap("b", "patched"), "data.txt": "text",
	}
	for name, text := range sound {
		e.Write(name, text)
	}
	e.Apply()
	for _, name := range []string{"a.yaml", "patch.yaml", "data.txt"} {
		for _, text := range []string{"", lfsPointer, "404: Not Found"} {
			e.Write(name, text)
			e.Fails([]string{"apply", "-f", ".", "--prune"}, name+":")
		}
		e.Write(name, sound[name])
	}
}

func TestAnLFSPointerInALocalChartIsAnError(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	for _, name := range []string{"templates/a.yaml", "templates/_helpers.tpl", "values.yaml", "crds/a.yaml"} {
		e.WriteChart("app", map[string]string{"templates/b.yaml": objectNamed("b"), "logo.png": lfsPointer, name: lfsPointer})
		e.Fails([]string{"validate", "-f", "."}, name+": this is a Git LFS pointer")
	}
	e.WriteChart("app", map[string]string{"templates/b.yaml": objectNamed("b"), "logo.png": lfsPointer})
	e.OK("validate", "-f", ".")
}
