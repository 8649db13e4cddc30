package cli_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func expectShown(t *testing.T, text string, shown []string, hidden ...string) {
	t.Helper()
	for _, part := range shown {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	for _, part := range hidden {
		if strings.Contains(strings.ToLower(text), strings.ToLower(part)) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// withSecretValues writes the add-on app, whose values come from a Secret.
func withSecretValues(e *keelsontest.Env, values string, spec ...string) {
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("app", "", append(spec, "valuesSecrets: [{name: values, keys: [all]}]")...),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: values, namespace: NAMESPACE}\nstringData: {all: '"+values+"'}"))
}

func TestRenderHidesWhatDependsOnASecretAndNothingElse(t *testing.T) {
	e := keelsontest.Offline(t)
	e.WriteChart("app", map[string]string{
		"values.yaml": "adminPassword: default-hunter2\nimage: ghcr.io/stefanprodan/podinfo",
		"templates/all.yaml": keelsontest.Stream(`apiVersion: v1
kind: ConfigMap
metadata: {name: podinfo}
data:
  a: {{ .Values.db.login | urlquery }}
  b: {{ .Values.db | toJson | quote }}
  c: {{ printf "elastic:%s" .Values.db.login | b64enc }}
  d: {{ .Values.db.login | upper | quote }}
  e: {{ .Values.db.login | sha256sum }}
  f: {{ substr 7 8 .Values.db.login | quote }}
  g: {{ tpl "{{ .Values.db.login | b32enc }}" . | quote }}
  h: {{ len .Values.db.login | quote }}
  i: {{ .Values.apiKey | b64enc }}
  j: {{ .Values.adminPassword | b64enc }}
  k: {{ .Values.username }}
  l: {{ .Values.pin | quote }}
  {{ .Values.db.login | sha1sum }}: in a key
  random: r{{ randAlpha 8 }}
  motd: {{ .Values.motd }}
  file: |
    level: debug
    {{- toYaml .Values.db | nindent 4 }}`, `apiVersion: v1
kind: Pod
metadata: {name: hook-{{ .Values.db.login | sha256sum | trunc 8 }}, annotations: {helm.sh/hook: pre-install}}
spec:
  containers: [{name: podinfo, image: "{{ .Values.image }}:6", args: [--serve, {{ .Values.db.login | b64enc }}]}]`),
	})
	withSecretValues(e, `{username: podinfo, pin: 4711, db: {login: "hunter2&x"}}`, "values: {apiKey: inline-hunter2, motd: podinfo}")
	shown := []string{
		"'***1': '***'", "    level: debug\n    ***", "motd: podinfo", "  name: podinfo", "  name: '***'",
		"image: ghcr.io/stefanprodan/podinfo:6", "- --serve\n    - '***'",
	}
	for _, key := range "abcdefghijkl" {
		shown = append(shown, "  "+string(key)+": '***'")
	}
	expectShown(t, e.OK("render", "-f", ".").Stdout, shown, "hunter2", "4711")
	expectShown(t, e.OK("images", "-f", ".").Stdout, []string{"ghcr.io/stefanprodan/podinfo:6"}, "***")
	expectShown(t, e.OK("render", "-f", ".", "--show-secrets").Stdout, []string{"a: hunter2%26x"}, "***")
}

func TestRenderStaysClosedWhereAStandInIsRefused(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {fixed: text, derived: {{ .Values.mode | b64enc }} }\n"
	for name, c := range map[string]struct {
		files map[string]string
		fixed string
	}{
		"schema": {map[string]string{"values.schema.json": `{"properties": {"mode": {"enum": ["1.2.3-hunter2"]}}}`, "templates/a.yaml": head}, "text"},
		"fail":   {map[string]string{"templates/a.yaml": head + `{{ if ne (.Values.mode | sha1sum) ("1.2.3-hunter2" | sha1sum) }}{{ fail "no" }}{{ end }}`}, "text"},
		"error":  {map[string]string{"templates/a.yaml": head + `{{ if not (hasPrefix "1.2.3" .Values.mode) }}{{ index (list) 1 }}{{ end }}`}, "'***'"},
	} {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.Offline(t)
			e.WriteChart("app", c.files)
			withSecretValues(e, "mode: 1.2.3-hunter2")
			expectShown(t, e.OK("render", "-f", ".").Stdout, []string{"name: app", "derived: '***'", "fixed: " + c.fixed}, "MS4yLjMtaHVudGVyMg")
		})
	}
}

func TestARenderErrorQuotesNoSecretInAnyForm(t *testing.T) {
	for template, want := range map[string]string{
		`{{ fail (printf "podinfo refuses %s for good" (.Values.login | b32enc)) }}`:      "podinfo refuses *** for good",
		`{{ required (printf "no host for %s" (.Values.login | sha1sum)) .Values.host }}`: "no host for ***",
		`{{ semverCompare (.Values.login | b32enc) "1.0.0" }}`:                            "semverCompare",
		`a: *{{ .Values.login | b32enc }}`:                                                "unknown anchor '***'",
	} {
		e := keelsontest.Offline(t)
		e.ChartOf("app", template)
		withSecretValues(e, "{login: hunter2345, username: podinfo}")
		expectShown(t, e.Fails([]string{"validate", "-f", "."}).Stderr, []string{want}, "NB2W45DFOIZDGNBV", "hunter2")
	}
}

func TestLoginsAndTokensInURLsAreNeverPrinted(t *testing.T) {
	source := func(kind, spec string) string {
		return "apiVersion: source.toolkit.fluxcd.io/v1\nkind: " + kind + "\nmetadata: {name: r, namespace: NAMESPACE}\nspec: {interval: 1h, " + spec + "}"
	}
	chart := func(spec string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: c, namespace: NAMESPACE}\nspec: {" + spec + "}"
	}
	for _, manifest := range []string{
		source("HelmRepository", "type: oci, url: 'oci://bob:hunter2@127.0.0.1:1/c'"),
		source("HelmRepository", "url: 'http://127.0.0.1:1/c?x=hunter2'"),
		source("GitRepository", "url: 'https://hunter2@127.0.0.1:1/c'"),
		source("GitRepository", "url: 'https://bob:hunter2/x@127.0.0.1:1/c'"),
		source("GitRepository", "url: 'https://bob:hunter2%zz@127.0.0.1:1/c'"),
		source("OCIRepository", "url: 'oci://bob:hunter2@127.0.0.1:1/c'"),
		chart("chart: 'http://127.0.0.1:1/c.tgz?private_token=hunter2&x=hunter2'"),
		chart("chart: c, repo: 'http://bob:hunter2@127.0.0.1:1'"),
		chart("chart: c, repo: 'http://bob:hunter2/x@127.0.0.1:1'"),
		chart("chart: 'oci://bob:hunter2@127.0.0.1:1/c'"),
		chart("chart: 'ftp://bob:hunter2@127.0.0.1:1/c'"),
		keelsontest.Stream(keelsontest.Deployment("web", ""),
			"apiVersion: keelson.dev/v1alpha1\nkind: ClusterSettings\nmetadata: {name: cluster}\nspec: {proxy: {httpProxy: 'http://bob:hunter2@127.0.0.1:1'}}"),
	} {
		e := keelsontest.Offline(t)
		e.Write("all.yaml", manifest)
		for _, command := range [][]string{{"render", "--no-charts"}, {"validate"}} {
			expectShown(t, e.Run(append(command, "-f", ".")...).String(), nil, "hunter2")
		}
	}
	e := keelsontest.Offline(t)
	e.Write("all.yaml", keelsontest.Stream(chart("chart: 'http://bob:hunter2@127.0.0.1:1/c.tgz?x=hunter2', values: {apiKey: hunter2, motd: hello}"),
		keelsontest.ConfigMap("a", "http://a.test/?page=2&token=hunter2")))
	expectShown(t, e.OK("render", "--no-charts", "-f", ".").Stdout, []string{"http://***@127.0.0.1:1/c.tgz?x=***", "http://a.test/?page=2&token=***", "motd: hello"}, "hunter2")
}
