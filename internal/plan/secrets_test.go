package plan_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func secretOf(name, data string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + ", namespace: NAMESPACE}\nstringData: {" + data + "}"
}

// expectNoSecret checks every format of the plan. The secrets are "hunter2..." and appear in upper case.
func expectNoSecret(e *keelsontest.Env, t *testing.T, flags ...string) {
	t.Helper()
	for _, format := range []string{"json", "yaml", "markdown"} {
		expectText(t, textOf(e, append(flags, "-o", format)...), "NOT hunter2", "NOT HUNTER2", "NOT NB2W45DF")
	}
}

func TestNeitherSideOfAPlanHasWhatDependsOnASecret(t *testing.T) {
	e := keelsontest.New(t)
	web := strings.NewReplacer("registry.example.com/app:1\",", `ghcr.io/stefanprodan/podinfo:{{ .Values.tag }}",
        env: [{name: "V_{{ .Values.login | upper }}", value: x}], args: [{{ .Values.login | b32enc | quote }}],`).Replace(deployment("podinfo", ""))
	const derived = `apiVersion: v1
kind: ConfigMap
metadata: {name: derived}
data:
  changed: {{ .Values.login | b32enc | quote }}
  inline: {{ .Values.apiKey | b32enc | quote }}
  lookedUp: {{ (lookup "v1" "Secret" .Release.Namespace "live").data.word | b64dec | b32enc | quote }}
  {{ .Values.login | upper }}: key
`
	write := func(tag, suffix string) {
		e.Create(secretOf("live", "word: hunter2l"+suffix))
		e.Write("all.yaml", stream(helmChart("app", "", "values: {tag: "+tag+", apiKey: hunter2i"+suffix+"}", "valuesSecrets: [{name: hidden, keys: [values]}]"),
			secretOf("hidden", "values: '{username: podinfo, login: hunter2"+suffix+"}'")))
	}
	e.ChartOf("app", web, derived+"  dropped: {{ .Values.login | upper }}", configMap("named-{{ .Values.login }}", "x"))
	write("old", "a")
	e.Apply()

	e.ChartOf("app", web, derived)
	write("new", "b")
	expectText(t, textOf(e), "~ Deployment NAMESPACE/podinfo", "image: ghcr.io/stefanprodan/podinfo:old -> ghcr.io/stefanprodan/podinfo:new",
		"data.changed: ***", "data.inline: ***", "data.lookedUp: ***", "data.dropped: ***", "- ConfigMap NAMESPACE/***")
	expectNoSecret(e, t)

	// Nothing in the folder says any more that these were secret.
	e.ChartOf("app", configMap("derived", "plain"))
	e.Write("all.yaml", helmChart("app", ""))
	expectText(t, textOf(e, "--prune"), "data.key: plain", "data.changed: ***")
	expectNoSecret(e, t, "--prune")
}

func TestAPlanHidesCredentialsOfPlainObjects(t *testing.T) {
	e := keelsontest.New(t)
	write := func(suffix string) {
		e.Write("all.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, namespace: NAMESPACE}\ndata: {level: level-"+suffix+
			", DB_PASSWORD: hunter2"+suffix+", url: 'https://a.test/?token=hunter2"+suffix+"'}")
	}
	write("a")
	e.Apply()
	write("b")
	expectText(t, textOf(e), "data.level: level-a -> level-b", "data.DB_PASSWORD: ***", "data.url: https://a.test/?token=***")
	expectNoSecret(e, t)
}

func TestAFailedReleaseQuotesNoSecretAndKeepsItsNames(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("podinfo", `apiVersion: v1
kind: Service
metadata: {name: podinfo-db}
spec: {type: ExternalName, externalName: "db:{{ .Values.login | b32enc }}"}`)
	e.Write("all.yaml", stream(helmChart("podinfo", "", "failurePolicy: abort", "valuesSecrets: [{name: hidden, keys: [values]}]"),
		secretOf("hidden", "values: '{username: podinfo, login: hunter2345}'")))
	told := e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}).String()
	for _, command := range [][]string{{"status", "-n", "NAMESPACE"}, {"why", "podinfo", "-n", "NAMESPACE"}, {"history", "podinfo", "-n", "NAMESPACE"}} {
		text := e.Run(command...).String()
		expectText(t, text, `"podinfo-db" is invalid`, `Invalid value: "***"`)
		told += text
	}
	expectText(t, told+e.Releases("podinfo")[0].Info.Description, "NOT NB2W45DF")
}
