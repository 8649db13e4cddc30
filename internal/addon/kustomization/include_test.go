package kustomization_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// including is the source repo, with the folder deploy of the source shared at app/shared.
func including(url string) string {
	return strings.Replace(gitSource("repo", url), "interval:", "include: [{repository: {name: shared}, fromPath: deploy, toPath: app/shared}], interval:", 1)
}

// sharedWorld is a second repository beside that of w.
func sharedWorld(t testing.TB, e *keelsontest.Env, text string) *world {
	shared := &world{Env: e, repo: sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("shared")}
	shared.commit(files{"deploy/b.yaml": configMap("b", text), "other.yaml": configMap("other", "1")})
	return shared
}

func includedSource(w *world) {
	shared := sharedWorld(w.T, w.Env, "1")
	repo, included := w.Object(sourceAPI, "GitRepository", "repo"), w.Object(sourceAPI, "GitRepository", "shared")
	const status = "{.status.artifact.revision} {.status.includedArtifacts[*].revision} {.status.observedInclude[*].toPath} {.status.conditions[?(@.type=='IncludeUnavailable')].status}"
	w.commit(files{"app/a.yaml": configMap("a", "1")})
	w.Create(stream(including(w.repo.URL), kustomization("app")))
	repo.Await(status, "   True")
	w.config("a").ExpectAbsent()

	w.Create(gitSource("shared", shared.repo.URL))
	w.awaitReady("app")
	repo.Await(status, w.revision+" "+shared.revision+" app/shared ")
	uid := w.config("b").UID()
	w.config("other").ExpectAbsent()

	push := func(content files) {
		shared.commit(content)
		included.Patch(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"` + shared.revision + `"}}}`)
	}
	push(files{"deploy/b.yaml": configMap("b", "2")})
	w.config("b").Await(value, "2")
	repo.Await(status, w.revision+" "+shared.revision+" app/shared ")

	// Neither a missing path, a cycle, a failed verification nor a missing source prunes anything.
	push(files{"moved/b.yaml": configMap("b", "3")})
	repo.AwaitContains(message, "GitRepository shared has no deploy")
	included.Patch(`{"spec":{"include":[{"repository":{"name":"repo"}}]}}`)
	repo.AwaitContains(message, "includes itself (repo -> shared -> repo)")
	included.Patch(`{"spec":{"include":null,"verify":{"secretRef":{"name":"keys"}}}}`)
	repo.AwaitContains(message, "waits for shared")
	repo.Expect(status, "   True")
	w.ks("app").Await(reason, "ArtifactFailed")
	included.Delete()
	repo.AwaitContains(message, "does not exist")
	w.expectUID(w.config("b"), uid)

	shared.commit(files{"deploy/b.yaml": configMap("b", "4")})
	w.Create(gitSource("shared", shared.repo.URL))
	w.config("b").Await(value, "4")
	w.expectUID(w.config("b"), uid)
}

func TestIncludeWithFoldersThatStandIn(t *testing.T) {
	w := newWorld(t)
	shared := sharedWorld(t, w.Env, "remote")
	w.commit(files{"app/a.yaml": configMap("a", "remote")})
	w.Write("cluster/all.yaml", stream(including(w.repo.URL), kustomization("app")))
	w.Write("own/app/a.yaml", configMap("a", "local"))
	w.Write("theirs/deploy/b.yaml", configMap("b", "local"))
	apply := []string{"apply", "-f", "cluster", "--name", "NAMESPACE", "--timeout", "1m"}
	w.Fails(append(apply, "--source", "repo=own"), "cannot be stored without the source's included repositories")

	w.Write("cluster/shared.yaml", gitSource("shared", shared.repo.URL))
	for _, step := range []struct{ flags, a, b string }{
		{"--source repo=own", "local", "remote"}, {"--source shared=theirs", "remote", "local"}, {"--source repo=own --source shared=theirs", "local", "local"}, {"", "remote", "remote"},
	} {
		w.OK(append(apply, strings.Fields(step.flags)...)...)
		w.config("a").Expect(value, step.a)
		w.config("b").Expect(value, step.b)
	}
	w.ExpectNoWrites(func() { w.OK(apply...) })

	// The revision of repo stays, so only the content tells that the operator is behind.
	w.Operator()
	shared.commit(files{"deploy/b.yaml": configMap("b", "later")})
	w.OK(apply...)
	w.config("b").Expect(value, "later")
}

func TestIncludeIsFollowedFromACheckout(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	shared := sharedWorld(t, e, "included")
	checkout(e, nowhere, files{
		"cluster/all.yaml": stream(including(nowhere), gitSource("shared", shared.repo.URL), kustomization("app"), kustomization("plain")),
		"app/a.yaml":       configMap("a", "beside"), "plain/c.yaml": configMap("c", "apart"),
	})
	expectText(t, e.OK("render", "-f", "cluster").Stdout, []string{"key: included", "key: beside", "key: apart"}, "name: other")

	// Without the included files the rest is checked, and what names them has no error.
	e.Write("cluster/all.yaml", stream(including(nowhere), kustomization("app"), kustomization("plain"), kustomization("needy"), kustomization("inside", "path: ./app/shared")))
	e.Write("needy/kustomization.yaml", "resources: [../app/shared/b.yaml]")
	result := e.Fails([]string{"render", "-f", "cluster"}, "2 add-ons could not be rendered")
	expectText(t, result.Stdout, []string{"key: beside", "key: apart"})
	expectText(t, result.Stderr, []string{"its included repositories are left out", "shared, which does not exist"})
	e.Write("plain/broken.yaml", "kind: [")
	expectText(t, e.Fails([]string{"validate", "-f", "cluster"}, "plain/broken.yaml:1").Stderr, []string{"1 error in"})
	e.Remove("plain/broken.yaml")
	e.Write("cluster/all.yaml", stream(including(nowhere), kustomization("app")))

	e.Write("cluster/shared.yaml", gitSource("shared", nowhere+"/shared"))
	e.Write("theirs/deploy/b.yaml", "kind: [")
	e.Fails([]string{"validate", "-f", "cluster", "--source", "shared=theirs"}, "app/shared/b.yaml")
	e.Write("cluster/shared.yaml", strings.Replace(including(nowhere+"/shared"), "{name: repo,", "{name: shared,", 1))
	e.Fails([]string{"validate", "-f", "cluster"}, "includes itself (shared -> shared)")
}
