package helmrelease_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// optionalKey gives the chart a field that only some revisions have, and a hook that shows each upgrade.
var optionalKey = map[string]string{
	"templates/optional.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: optional}\ndata: {always: a{{ with .Values.old }}, old: {{ . }}{{ end }}}",
	"templates/hook.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}\n" +
		"data: {revision: {{ .Release.Revision | quote }}}",
}

func (w *world) helm(program string, args ...string) {
	w.T.Helper()
	if _, err := exec.LookPath(program); err != nil {
		w.T.Skipf("needs %s on the PATH", program)
	}
	if output, err := w.Cluster.Command(program, append(args, "--namespace", w.Namespace)...).CombinedOutput(); err != nil {
		w.T.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
}

func helmRollsBack(program string) func(*testing.T, *world) {
	return func(_ *testing.T, w *world) {
		w.repo.Add(chart(w.T, "app", "1.1.0", optionalKey))
		app := w.install(fromRepository("1.1.0"), "values: {message: one, old: kept}")
		app.Await(ready, installed)
		app.Patch(`{"spec":{"values":{"message":"two","old":null}}}`)
		app.Await(ready, upgraded)

		app.Patch(`{"spec":{"suspend":true}}`)
		w.helm(program, "rollback", "app", "1")
		w.config("app").Expect("{.data.message}", "one")
		w.config("optional").Expect("{.data.old}", "kept")

		app.Patch(`{"spec":{"suspend":false}}`)
		app.Await(ready+" {.status.history[0].version}", upgraded+" 4")
		w.config("app").Expect("{.data.message}", "two")
		w.config("optional").Expect("{.data}", `{"always":"a"}`)
		if method := w.appliedBy("optional"); method != "Apply" {
			w.T.Errorf("the release went on with %s, want Apply", method)
		}
	}
}

func adoptionFromHelm(program string) func(*testing.T, *world) {
	return func(_ *testing.T, w *world) {
		archive := chart(w.T, "app", "1.1.0", optionalKey)
		w.repo.Add(archive)
		w.Write("app.tgz", string(archive))
		w.helm(program, "install", "app", filepath.Join(w.Dir, "app.tgz"), "--set", "message=one,old=kept")

		app := w.install(fromRepository("1.1.0"), "values: {message: one, old: kept}", "driftDetection: {mode: warn}")
		app.Await(ready+" "+says("Drifted"), installed+" False NoDriftDetected")
		w.ExpectHistory("app", "1 deployed")
		w.config("hook").Expect("{.data.revision}", "1")

		app.Patch(`{"spec":{"values":{"message":"two","old":null}}}`)
		app.Await(ready, upgraded)
		w.config("hook").Expect("{.data.revision}", "2")
		w.config("optional").Expect(`{.data} {.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`, `{"always":"a"} app`)
	}
}

func testAdoptionWithCommonMetadata(_ *testing.T, w *world) {
	w.Write("app.tgz", string(chart(w.T, "app", "1.0.0", nil)))
	w.helm("helm", "install", "app", filepath.Join(w.Dir, "app.tgz"))
	w.install("commonMetadata: {labels: {team: blue}}").Await(ready, upgraded)
	w.config("app").Expect("{.metadata.labels.team}", "blue")
}

func testSuspendEndsAWait(_ *testing.T, w *world) {
	app := w.install("values: {pod: ready}", "upgrade: {remediation: {retries: 1}}")
	app.Await(ready, installed)
	app.Patch(`{"spec":{"values":{"pod":"hold"}}}`)
	app.AwaitContains(readyMessage, "upgrading: Deployment")

	w.OK("suspend", "HelmRelease/app", "-n", w.Namespace)
	app.Await("{.spec.suspend} "+keelsontest.Condition("Ready", "reason"), "true Suspended")
	w.ExpectHistory("app", "1 deployed, 2 failed")

	app.Patch(`{"spec":{"values":{"pod":"ready"}}}`)
	w.OK("resume", "HelmRelease/app", "-n", w.Namespace)
	app.Await("{.spec.suspend}|"+ready, "|"+upgraded)
}

func testResumeLeavesTheOwnField(_ *testing.T, w *world) {
	app := w.install("suspend: true")
	w.OK("suspend", "HelmRelease/app", "-n", w.Namespace)
	w.Fails([]string{"resume", "HelmRelease/app", "-n", w.Namespace}, "set suspend: false")
	app.Expect("{.spec.suspend}", "true")
}
