//go:build unix

package workflow_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestARootThatAppliesItselfBesideAnOperator(t *testing.T) {
	t.Parallel()
	e := ownCluster(t)
	operator := e.Operator()
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet")
	root := e.Expand(fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: git, namespace: NAMESPACE}
spec: {url: %q, interval: 1h}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: root, namespace: NAMESPACE}
spec: {sourceRef: {kind: GitRepository, name: git}, prune: true, interval: 1h}`, repo.URL))
	commit := func(value string) string {
		return repo.Commit("master", map[string]string{"root.yaml": root, "app.yaml": e.Expand(keelsontest.ConfigMap("app", value))})
	}
	commit("one")
	e.Write("root.yaml", root)
	e.Apply()
	git, app := e.Object("source.toolkit.fluxcd.io/v1", "GitRepository", "git"), e.Object("v1", "ConfigMap", "app")

	// retry ends only once the operator has fetched.
	second := commit("two")
	operator.Signal(syscall.SIGSTOP)
	unanswered := e.Run("retry", "git", "--timeout", "1s")
	operator.Signal(syscall.SIGCONT)
	expectExit(e, unanswered, 1, "timed out")
	e.OK("retry", "git")
	git.Expect("{.status.artifact.revision}", "master@sha1:"+second)

	// Without the AddonSet, the root has its own objects, and goes on.
	e.OK("delete", "AddonSet/NAMESPACE", "--timeout", "1m")
	commit("three")
	e.OK("retry", "git")
	app.Await("{.data.key}", "three")
}
