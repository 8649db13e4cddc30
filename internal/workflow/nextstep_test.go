package workflow_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

const workFolder = "--source=git=.work"

func applyFolder(e *keelsontest.Env) keelsontest.Result {
	return e.Run("apply", "-f", ".", workFolder, "--timeout", "30s")
}

func TestAnObjectThatNothingRestoresStallsItsRelease(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		write := func(detection string) {
			e.Write("all.yaml", keelsontest.Stream(strings.Split(gitFolder("url: 'http://127.0.0.1:1/none'"), "\n---\n")[0],
				"apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app, namespace: NAMESPACE}\n"+
					"spec: {interval: 1h, driftDetection: {"+detection+"}, chart: {spec: {chart: ./app, sourceRef: {kind: GitRepository, name: git}}}}"))
		}
		e.Write(".work/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")
		e.Write(".work/app/templates/c.yaml", keelsontest.ConfigMap("app", "one"))
		write("")
		e.Apply(workFolder)
		configMap(e, "app").Delete()
		for _, c := range []struct{ detection, next string }{
			{"", "Set driftDetection.mode: enabled"},
			{"mode: warn", "Set driftDetection.mode: enabled"},
			{"mode: enabled, ignore: [{paths: ['']}]", "Enable drift detection for it"},
		} {
			write(c.detection)
			expectExit(e, applyFolder(e), 1, "ConfigMap NAMESPACE/app is gone", c.next, "NOT timed out")
			expectExit(e, e.OK("why", "HelmRelease/NAMESPACE/app"), 0, "Next: "+c.next)
		}
		write("mode: enabled")
		e.Apply(workFolder)
		configMap(e, "app").Expect("{.data.key}", "one")
	})
}

func TestAnUnmanagedChartIsComparedWithAnotherProgramsRevision(t *testing.T) {
	e := keelsontest.New(t)
	const annotation = "helmcharts.helm.cattle.io/unmanaged"
	write := func(value string) {
		e.ChartOf("app", keelsontest.ConfigMap("app", value), keelsontest.ConfigMap("random", "r{{ randAlpha 8 }}"))
	}
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	write("by-hand")
	e.Apply()
	e.Object("helm.cattle.io/v1", "HelmChart", "app").Patch(`{"metadata": {"annotations": {"` + annotation + `": "true"}}}`)
	// A revision that helm makes has no note.
	e.Object("v1", "Secret", "sh.helm.release.v1.app.v1").Patch(`{"metadata": {"annotations": {"keelson.dev/release": null}}}`)
	expectAsTheFolderSays(e)

	write("folder")
	expectUnapplied(e, "remove the annotation "+annotation)
	expectSetReady(e, false)
	e.ExpectHistory("app", "1 deployed")
}

func TestASuspendedKustomizationWithAChangeWaitingIsSuspended(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		const k = "Kustomization/NAMESPACE/k"
		e.Write("all.yaml", gitFolder("url: 'http://127.0.0.1:1/none'"))
		e.Write(".work/k/c.yaml", keelsontest.Stream(keelsontest.ConfigMap("a", "one"), keelsontest.ConfigMap("b", "one")))
		e.Apply(workFolder)
		for _, next := range []string{
			keelsontest.Stream(keelsontest.ConfigMap("a", "two"), keelsontest.ConfigMap("b", "one")),
			keelsontest.ConfigMap("a", "two"),
		} {
			e.OK("suspend", k)
			e.Write(".work/k/c.yaml", next)
			expectExit(e, applyFolder(e), 1, "while Kustomization NAMESPACE/k is suspended", "Run: keelson resume", "NOT keelson retry", "NOT timed out")
			expectExit(e, e.OK("status", k, "-o", "json"), 0, `"state": "Suspended"`, `"cause": "Suspended"`)
			e.OK("resume", k)
			e.Apply(workFolder)
		}
	})
}

func TestEachObjectThatIsLeftOutIsToldOnce(t *testing.T) {
	e := keelsontest.New(t)
	const api = "apiVersion: notification.toolkit.fluxcd.io/v1beta3\nmetadata: {name: x, namespace: NAMESPACE}\nkind: "
	e.Write("all.yaml", keelsontest.Stream(gitFolder("url: 'http://127.0.0.1:1/none'"), api+"Alert"))
	e.Write(".work/k/all.yaml", keelsontest.Stream(keelsontest.ConfigMap("c", "one"), api+"Provider"))
	result := applyFolder(e)
	_, notReady, _ := strings.Cut(result.Stderr, "Not ready:")
	for _, kind := range []string{"Alert", "Provider"} {
		if strings.Count(result.Stderr, kind+" x is left out") != 1 || strings.Count(notReady, e.Expand(kind+" NAMESPACE/x is left out")) != 1 {
			t.Errorf("want one warning and one cause for the %s: %s", kind, result)
		}
	}
	e.Apply(workFolder, "--leave-out", "Alert,Provider")
	for _, value := range []string{"one", "two", "three"} {
		e.Write("plain.yaml", keelsontest.ConfigMap("plain", value))
		expectExit(e, applyFolder(e), 0, "NOT --leave-out")
	}
}

func TestAnObjectThatWasDeletedIsSaidToBeGone(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("all.yaml", keelsontest.ConfigMap("a", "one"))
	e.Apply()
	configMap(e, "a").Delete()
	for _, command := range []string{"status", "why"} {
		expectExit(e, e.OK(command, "AddonSet/"+e.Namespace), 0, "ConfigMap NAMESPACE/a: is gone", "NOT been applied yet")
	}
}
