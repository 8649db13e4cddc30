package cli_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestANearMissOfAValueGetsAHint(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.WriteChart("app", map[string]string{
		"values.yaml":      "replicaCount: 1\nimage: {repository: a}\nhostname: a\nmessage: a\ntimeout: 1\npassphrase: a",
		"templates/a.yaml": settingsTemplate + "# {{ list .Values.replicaCount .Values.image.repository .Values.hostname .Values.timeout .Values.passphrase | len }}",
	})
	e.Write("web.yaml", helmChart("web", "", `chart: charts/app
  valuesContent: |
    message: hello
    replicaCont: 4711
  values:
    image:
      repostory: b
  set:
    hostName: b
  valuesSecrets: [{name: values, keys: [all]}]`))
	e.Write("config.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: web}\nspec:\n  valuesContent: 'timeuot: 2'")
	e.Write("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: values}\nstringData: {all: 'passphrse: x'}")
	expectShown(t, e.OK("validate", "-f", ".", "--all-warnings").Stderr, []string{
		"web.yaml:10: warning: HelmChart web: the chart has no value replicaCont; did you mean replicaCount?",
		"web.yaml:13: warning: HelmChart web: the chart has no value image.repostory; did you mean image.repository?",
		"web.yaml:15: warning: HelmChart web: the chart has no value hostName", "config.yaml:5: warning: HelmChart web: the chart has no value timeuot",
	}, "passphr", "4711")
	e.Fails([]string{"render", "-f", ".", "--strict"}, "error: web.yaml:10: ")

	e.Write("flux/release.yaml", keelsontest.Stream(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: values}\ndata:\n  values.yaml: |\n    mesage: b",
		fluxObject("GitRepository", "git", "url: 'https://git.invalid/a'"),
		fluxObject("HelmRelease", "web", "chart: {spec: {chart: charts/app, sourceRef: {kind: GitRepository, name: git}}}, valuesFrom: [{kind: ConfigMap, name: values}]")))
	expectShown(t, e.OK("validate", "-f", "flux", "--source", "git=.").Stderr, []string{"release.yaml:6: warning: HelmRelease web: the chart has no value mesage"})
}
