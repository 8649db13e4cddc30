package helmrelease_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// agent has a pod on each node, which holds a host port.
func agent(name, trouble string) map[string]string {
	return map[string]string{"templates/agent.yaml": fmt.Sprintf(`apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, sandbox.keelson.dev/simulate: %[2]q}}
    spec: {containers: [{name: main, image: "example.test/agent:1", ports: [{containerPort: 9100, hostPort: 9100}]}]}`, name, trouble)}
}

func TestARenamedWorkloadGetsItsHostPort(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(chart(t, "app", "2.0.0", agent("first", "")))
	w.repo.Add(chart(t, "app", "3.0.0", agent("second", "")))
	broken := agent("third", "")
	broken["templates/hook.yaml"] = `apiVersion: v1
kind: Pod
metadata: {name: check, labels: {sandbox.keelson.dev/simulate: fail}, annotations: {helm.sh/hook: post-upgrade}}
spec: {restartPolicy: Never, containers: [{name: main, image: "example.test/check:1"}]}`
	w.repo.Add(chart(t, "app", "4.0.0", broken))
	for _, version := range []string{"2.0.0", "3.0.0"} {
		w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository(version)))
		w.Apply()
	}
	w.Object("apps/v1", "DaemonSet", "first").ExpectAbsent()
	w.ExpectHistory("app", "1 superseded, 2 deployed")

	// A rollback has the same trouble in the other direction.
	w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository("4.0.0"), "upgrade: {remediation: {remediateLastFailure: true}}"))
	w.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, "no further attempt")
	w.ExpectHistory("app", "1 superseded, 2 superseded, 3 failed, 4 deployed")
	w.Object("apps/v1", "DaemonSet", "second").Expect("{.status.numberReady}", "3")
	w.Object("apps/v1", "DaemonSet", "third").ExpectAbsent()
}

func TestThePreviewHasTheOptionsOfTheUpgrade(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(chart(t, "app", "2.0.0", map[string]string{
		"templates/kept.yaml": configMap("kept", `length: "{{ required "give the password" .Values.password | len }}"`),
		"values.schema.json":  `{"required": ["absent"]}`,
	}))
	w.Write("all.yaml", w.repository()+helmRelease("app", "values: {password: four}"))
	w.Apply()
	w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository("2.0.0"), "upgrade: {preserveValues: true, disableSchemaValidation: true}"))
	w.Apply()
	w.config("kept").Expect("{.data.length}", "4")
	w.ExpectNoWrites(func() { w.Apply() })
}

func TestASkippedCRDIsNotCountedOn(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(sourcetest.Chart(t, "app", "2.0.0", map[string]string{
		"crds/widgets.yaml":  w.Expand(keelsontest.WidgetCRD),
		"templates/all.yaml": w.Expand(`{{ if .Capabilities.APIVersions.Has "NAMESPACE.example.com/v1" }}`+keelsontest.Widget("a")+"{{ end }}\n") + configMap("app", ""),
	}))
	w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository("2.0.0"), "install: {crds: Skip}"))
	w.Apply()
	w.ExpectNoWrites(func() { w.Apply() })
}

func TestAPostRendererChangesNoOtherValue(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(chart(t, "app", "2.0.0", map[string]string{
		"templates/odd.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: odd, labels: &labels {a: b}, annotations: *labels}\n" +
			"data:\n  folded: >\n    one\n      indented\n    two\n  last: |\n    line",
		"templates/hook.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}",
		"templates/kept.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: kept}\nstringData: {a: \"line\\n\\n\"}",
		"templates/NOTES.txt": "Installed as {{ .Release.Name }}.",
	}))
	w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository("2.0.0")))
	w.Apply()
	w.config("odd").Expect("{.metadata.annotations.a} {.data.folded}{.data.last}", "b one\n  indented\ntwo\nline\n")
	w.Object("v1", "Secret", "kept").Expect("{.data.a}", "bGluZQoK")

	stored := w.Releases("app")[0]
	got := fmt.Sprintln(stored.Info.Notes, stored.Hooks[0].Path, stored.Chart.Values, len(stored.Chart.Templates), regexp.MustCompile("# Source: .*").FindAllString(stored.Manifest, -1))
	if want := "Installed as app. app/templates/hook.yaml map[message:default] 7 [# Source: app/templates/kept.yaml # Source: app/templates/config.yaml # Source: app/templates/odd.yaml]\n"; got != want {
		t.Errorf("the record has %q, want %q", got, want)
	}
}
