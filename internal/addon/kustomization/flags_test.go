package kustomization_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestCommandsFollowTheLastOperatorsFlags(t *testing.T) {
	t.Parallel()
	w := &world{Env: keelsontest.On(t, sandboxtest.New(t)), repo: sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("repo")}
	url := sourcetest.NewRepository(t, sourcetest.Options{}).Put("a.yaml", []byte(w.Expand(configMap("remote", "1"))))
	w.commit(files{"app/kustomization.yaml": "resources: ['" + url + "']", "other/a.yaml": configMap("other", "1")})
	operator := w.Operator("--no-remote-bases")
	w.Create(stream(gitSource("repo", w.repo.URL), kustomization("other")))
	w.awaitReady("other")
	operator.Interrupt()

	w.Write("all.yaml", kustomization("app"))
	w.Fails([]string{"apply", "-f", "."}, "remote resources are turned off")
	w.config("remote").ExpectAbsent()
}
