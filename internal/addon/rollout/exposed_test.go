package rollout_test

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const loginTemplate = `apiVersion: v1
kind: Secret
metadata: {name: login}
data: {word: {{ .Values.db.word | b64enc }}, made: {{ randAlpha 8 | b64enc }}, user: {{ b64enc "admin" }}}`

// expectExposuresRefused tries each way of putting a secret into a ManifestWork. It leaves no file behind.
func (w *world) expectExposuresRefused() {
	repository := sourcetest.NewRepository(w.T, sourcetest.Options{})
	archive := sourcetest.Chart(w.T, "login", "1.0.0", map[string]string{"templates/s.yaml": loginTemplate})
	repository.Add(archive)
	chart := func(spec string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: login, namespace: NAMESPACE}\nspec: {" + spec + "}"
	}
	published := "chart: login, repo: " + repository.URL
	release := keelsontest.Stream(
		"apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: r, namespace: NAMESPACE}\nspec: {interval: 1h, url: "+repository.URL+"}",
		"apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: login, namespace: NAMESPACE}\n"+
			"spec: {interval: 1h, values: {db: {word: hunter2}}, chart: {spec: {chart: login, sourceRef: {kind: HelmRepository, name: r}}}}")
	config := "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: login, namespace: NAMESPACE}\nspec: {valuesContent: 'db: {word: hunter2}'}"
	w.ChartOf("literal", strings.Replace(loginTemplate, ".Values.db.word", `"hunter2"`, 1))

	const rendered = "the value db.word is not encrypted and ends up in key word of Secret NAMESPACE/login"
	for manifest, refusal := range map[string]string{
		chart(published + ", values: {db: {word: hunter2}}"):                                               rendered,
		chart("chartContent: " + base64.StdEncoding.EncodeToString(archive) + ", set: {db.word: hunter2}"): rendered,
		keelsontest.Stream(chart(published), config):                                                       rendered,
		release:                              rendered,
		keelsontest.HelmChart("literal", ""): "a hard-coded value in chart literal is not encrypted",
		chart(published + ", valuesContent: 'adminPassword: hunter2'"):          "spec.valuesContent holds adminPassword",
		chart("chart: login, repo: 'http://bob:hunter2@127.0.0.1:1'"):           "spec.repo holds a URL with a login",
		chart("chart: absent, repo: " + repository.URL + ", set: {a: hunter2}"): "cannot tell whether its values end up in a Secret",
	} {
		w.Write("login.yaml", manifest)
		if result := w.Fails(fleetApply, refusal, "SOPS"); strings.Contains(result.Stderr, "hunter2") {
			w.T.Errorf("the secret is shown: %s", result)
		}
	}
	w.rollout.ExpectAbsent()
	w.Remove("login.yaml")
	w.Remove("charts/literal")
}

// writeEncryptedValues follows the advice of those refusals.
func (w *world) writeEncryptedValues(key *sopstest.Key) {
	w.ChartOf("login", loginTemplate)
	w.Write("login.yaml", keelsontest.HelmChart("login", "", "values: {note: clear}", "valuesSecrets: [{name: login-values, keys: [all]}]"))
	w.Write("login-values.yaml", key.Object(w.Expand("apiVersion: v1\nkind: Secret\nmetadata: {name: login-values, namespace: NAMESPACE}\nstringData: {all: 'db: {word: hunter2}'}")))
}

// expectLaterExposureRefused gives cluster c a value that the command did not check, since it checks
// one cluster of each kind. Whoever works the Rollout must refuse it.
func (w *world) expectLaterExposureRefused() {
	w.Object("cluster.open-cluster-management.io/v1", "ManagedCluster", "c").Patch(`{"metadata":{"labels":{"word":"hunter2"}}}`)
	w.writeRollout("clusters: {placement: {namespace: NAMESPACE, name: all}}", `template: {variables: {WORD: "1"}, variablesFromLabels: {WORD: word}}`)
	w.Write("login.yaml", keelsontest.HelmChart("login", "", `valuesContent: 'db: {word: "${WORD}"}'`))
	before := w.works()
	w.Fails(fleetApply, "the value db.word is not encrypted")
	if after := w.works(); !slices.Equal(before, after) {
		w.T.Errorf("the works of c were %v, and are %v", before, after)
	}
}
