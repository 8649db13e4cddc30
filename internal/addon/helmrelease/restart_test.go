package helmrelease_test

import (
	"fmt"
	"testing"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestRestart(t *testing.T) {
	w := newWorld(t)
	operator := w.Operator()
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("charts")
	repo.Commit("master", chartFolder("1.0.0", "from Git"))
	w.Create(sourceOf("GitRepository", "git", "interval: 1h, timeout: 2s, url: "+repo.URL) + helmRelease("git", fromGit(""), "driftDetection: {mode: enabled}"))
	app, git := w.install("values: {pod: ready}"), w.release("git")
	git.Await(ready, installed)
	app.Await(ready, installed)

	// A process that is killed during an upgrade leaves no lock, and uses up no retry.
	deployment := w.Object("apps/v1", "Deployment", "app")
	app.Patch(`{"spec":{"values":{"pod":"image-pull"}}}`)
	deployment.Await("{.metadata.generation}", "2")
	operator.Kill()
	w.ExpectHistory("app", "1 deployed, 2 pending-upgrade")
	operator = w.Operator("--shutdown-grace", "1ms")
	w.awaitHistory("app", "1 deployed, 2 failed, 3 pending-upgrade")
	operator.Interrupt()
	w.ExpectHistory("app", "1 deployed, 2 failed, 3 failed")
	app.Patch(`{"spec":{"values":{"pod":"ready"}}}`)
	operator = w.Operator()
	app.Await(ready+" {.status.failures}", upgraded+" ")

	// A new process with an empty cache finds nothing to do.
	operator.Interrupt()
	w.Vars = append(w.Vars, "KEELSON_CACHE_DIR="+t.TempDir())
	w.ExpectNoWrites(func() {
		operator = w.Operator()
		operator.AwaitOutput(t, "revision 4 of app")
		operator.AwaitOutput(t, "revision 1 of app")
		operator.Interrupt()
	})

	// Without its source or a copy, a release stays and is repaired. Digests in the status decide nothing.
	server.Close()
	w.repo.Close()
	app.Patch(`{"status":{"history":null,"lastAttemptedConfigDigest":"sha1:another-format"}}`, "status")
	w.Vars = append(w.Vars, "KEELSON_CACHE_DIR="+t.TempDir())
	w.Operator()
	git.Await(ready, "False SourceNotReady")
	w.config("git").Delete()
	w.config("git").Await("{.data.message}", "from Git")
	app.Await(ready+" {.status.history[0].version}", upgraded+" 4")
	w.ExpectHistory("git", "1 deployed")
}

func (w *world) awaitHistory(name, want string) {
	w.T.Helper()
	sandboxtest.Eventually(w.T, func() error {
		if got := w.History(name); got != want {
			return fmt.Errorf("release %s has the history %q, want %q; status: %s", name, got, want, w.release(name).Field("{.status}"))
		}
		return nil
	})
}
