package helmrelease_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

const kustomizing = `postRenderers: [{kustomize: {images: [{name: example.test/web, newTag: "2"}], patches: [
    {target: {kind: ConfigMap}, patch: "- {op: add, path: /binaryData, value: {}}"}]}}]`

// oddOutput is YAML that Helm takes, and that kustomize refuses, drops or reads otherwise.
var oddOutput = map[string]string{
	"repeated key":   "metadata: {name: a, labels: {tier: common, tier: special}}",
	"repeated field": "metadata: {name: a}\ndata: {a: one}\ndata: {b: two}",
	"YAML 1.1":       "metadata: {name: a}\nimmutable: yes\ndata: {1: a, on: b, date: 2001-01-01, quoted: 'no'}",
	"aliases":        "metadata: {name: a, annotations: &a {x1: z}}\ndata: {<<: *a, more: b}",
	"null metadata":  "metadata: {name: a, labels: {a: null}, annotations: {a: null}}",
	"empty metadata": "metadata: {name: a, labels: null, annotations: null}",
	"local-config":   "metadata: {name: a, annotations: {config.kubernetes.io/local-config: 'true'}}",
	"needs-hash":     "metadata: {name: a, annotations: {kustomize.config.k8s.io/needs-hash: 'true', internal.config.kubernetes.io/needsHashSuffix: enabled}}",
	"generated name": "metadata: {generateName: a-, annotations: {helm.sh/hook: pre-install}}",
	"hooks of a name": "metadata: {name: a, annotations: {helm.sh/hook: pre-install}}\ndata: {a: one}\n---\n" +
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, annotations: {helm.sh/hook: pre-upgrade}}\ndata: {a: two}",
	"an object twice": "metadata: {name: a}\ndata: {a: one}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: two}",
}

func TestKustomizeChangesOnlyWhatItIsAskedTo(t *testing.T) {
	t.Parallel()
	for name, output := range oddOutput {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.Offline(t)
			e.WriteChart("app", map[string]string{"templates/all.yaml": "apiVersion: v1\nkind: ConfigMap\n" + output})
			render := func(postRenderers string) (list struct{ Items []map[string]any }) {
				e.Write("all.yaml", sourceOf("GitRepository", "git", "interval: 1h, url: 'http://127.0.0.1:1/charts'")+helmRelease("app", fromGit(""), postRenderers))
				must.Succeed(t, yaml.Unmarshal([]byte(e.OK("render", "-f", "all.yaml", "--source", "git=.", "-o", "json").Stdout), &list))
				return list
			}
			want, patched := render(""), 0
			for _, o := range want.Items {
				if o["kind"] == "ConfigMap" {
					o["binaryData"], patched = map[string]any{}, patched+1
					if metadata := o["metadata"].(map[string]any); metadata["annotations"] == nil {
						delete(metadata, "annotations")
					}
				}
			}
			if diff := cmp.Diff(want, render(kustomizing)); diff != "" || patched == 0 {
				t.Errorf("of %d ConfigMaps (-without +with):\n%s", patched, diff)
			}
		})
	}
}

func TestOddOutputIsInstalledUnderAPostRenderer(t *testing.T) {
	w := newWorld(t)
	files := map[string]string{}
	for file, name := range map[string]string{"key": "repeated key", "old": "YAML 1.1", "alias": "aliases", "local": "local-config", "hook": "hooks of a name"} {
		files["templates/"+file+".yaml"] = "apiVersion: v1\nkind: ConfigMap\n" + strings.ReplaceAll(oddOutput[name], "name: a", "name: "+file)
	}
	w.repo.Add(chart(t, "app", "2.0.0", files))
	w.Write("all.yaml", w.repository()+helmRelease("app", fromRepository("2.0.0"), kustomizing, "values: {pod: ready}"))
	w.Apply()
	w.Object("apps/v1", "Deployment", "app").Expect("{.spec.template.spec.containers[0].image}", "example.test/web:2")
	w.config("key").Expect("{.metadata.labels.tier}", "special")
	w.config("old").Expect("{.immutable} {.data}", `true {"1":"a","date":"2001-01-01","quoted":"no","true":"b"}`)
	w.config("alias").Expect("{.data}", `{"more":"b","x1":"z"}`)
	w.config("local").UID()
	w.config("hook").Expect("{.data.a}", "one")
	if stored := string(must.Get(json.Marshal(w.Releases("app")[0].Hooks))); strings.Count(stored, "kind: ConfigMap") != 2 || strings.Contains(stored, "internal.config") {
		t.Errorf("want both hooks, as the chart has them: %s", stored)
	}
	w.OK("delete", "-f", ".", "--timeout", "1m")
}

func TestASchemaThatRefersToAURL(t *testing.T) {
	w := newWorld(t)
	schema := `{"properties": {"note": {"$ref": "` + w.repo.URL + `/note.json"}, "message": {"type": "string"}}}`
	w.repo.Add(chart(t, "app", "2.0.0", map[string]string{"values.schema.json": schema}))
	write := func(fields ...string) {
		w.Write("all.yaml", w.repository()+helmRelease("app", append([]string{fromRepository("2.0.0")}, fields...)...))
	}
	warning := "app/values.schema.json refers to " + w.repo.URL + "/note.json"
	for revision, values := range []string{"values: {note: 1}", "values: {note: two}"} {
		write(values)
		if result := w.Apply(); !strings.Contains(result.Stderr, warning) {
			t.Errorf("want the warning %q: %s", warning, result)
		}
		if stored := w.Releases("app")[revision].Chart.Schema; string(stored) != schema {
			t.Errorf("the record has the schema %s", stored)
		}
	}
	w.awaitEvent("SchemaNotRead", warning)
	w.ExpectNoWrites(func() { w.Apply() })

	write("values: {message: 1}")
	w.Fails([]string{"apply", "-f", "."}, "/message", "want string")
	write("values: {message: 1}", "install: {disableSchemaValidation: true}", "upgrade: {disableSchemaValidation: true}")
	if result := w.Apply(); strings.Contains(result.Stderr, warning) {
		t.Errorf("a warning of a schema that is not used: %s", result)
	}
	if n := w.repo.Requests("GET /note.json"); n != 0 {
		t.Errorf("the schema was asked for %d times", n)
	}
	w.OK("delete", "-f", ".", "--timeout", "1m")
}
