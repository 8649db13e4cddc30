package kustomization_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

// inheritingTree passes a Secret's variable through a second Kustomization into a HelmRelease's values,
// whose chart changes it.
func inheritingTree(template string) files {
	return files{
		"top/inner.yaml": kustomization("inner", `postBuild: {substitute: {HANDED: "${WORD:1}", USER: "${LOGIN}"}}`, `commonMetadata: {labels: {a: "${WORD}"}}`),
		"inner/web.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "podinfo", `spec:
  interval: 1h
  values: {word: "${HANDED}", user: "${USER}", image: ghcr.io/stefanprodan/podinfo}
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: repo}}}`),
		"inner/plain.yaml":         configMap("plain", "podinfo ${HANDED} end"),
		"chart/Chart.yaml":         "apiVersion: v2\nname: chart\nversion: 1.0.0",
		"chart/templates/all.yaml": template,
	}
}

var inheritingRoot = stream(kustomization("top", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
	document("v1", "Secret", "vars", "stringData: {WORD: xhunter2345, LOGIN: podinfo}"))

func TestRenderFollowsASecretVariableToAnyDepth(t *testing.T) {
	e := keelsontest.Offline(t)
	for path, text := range inheritingTree(`{apiVersion: v1, kind: ConfigMap, metadata: {name: podinfo}, data: {a: "{{ .Values.word | b32enc }}", b: "{{ .Values.user }}", c: "{{ .Values.image }}"}}`) {
		e.Write("repo/"+path, text)
	}
	e.Write("root/all.yaml", stream(inheritingRoot, gitSource("repo", "https://git.example.test/repo")))
	render := []string{"render", "-f", "root", "--source", "repo=repo"}
	expectText(t, e.OK(render...).Stdout, []string{"a: '***'", "b: '***'", "c: ghcr.io/stefanprodan/podinfo", "name: podinfo", "key: podinfo *** end"}, "hunter2", "secret-fields")
	expectText(t, e.OK(append(render, "--no-charts")...).Stdout, []string{"word: '***'", "HANDED: '***'", "image: ghcr.io/stefanprodan/podinfo"}, "hunter2")
}

func TestAChildKeepsItsParentsSecretsWithoutThatParent(t *testing.T) {
	w := newWorld(t)
	operator := w.Operator()
	w.begin(inheritingTree(`{apiVersion: v1, kind: Service, metadata: {name: podinfo}, spec: {type: ExternalName, externalName: "db:{{ .Values.word | b32enc }}"}}`), inheritingRoot)
	release := w.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "podinfo")
	release.AwaitContains(message, `"podinfo" is invalid: spec.externalName: Invalid value: "***"`)
	told := operator.Interrupt().String()

	// The next operator cannot build the parent, and the release is tried again.
	w.Object("v1", "Secret", "vars").Delete()
	release.Patch(`{"spec":{"values":{"again":true}}}`)
	operator = w.Operator()
	release.Await("{.status.lastAttemptedGeneration} {.status.observedGeneration}", "2 2")
	release.AwaitContains(message, `Invalid value: "***"`)
	for _, command := range [][]string{{"status"}, {"why", "podinfo"}, {"history", "podinfo"}} {
		told += w.Run(append(command, "-n", "NAMESPACE")...).String()
	}
	events, err := w.Cluster.Client.CoreV1().Events(w.Namespace).List(t.Context(), metav1.ListOptions{})
	must.Succeed(t, err)
	told += fmt.Sprint(events, release.Field("{.status}"), operator.Interrupt())
	expectText(t, told, nil, "hunter2", "NB2W45DF")
}

func TestAPlanHidesARotatedVariableAndShowsTheRest(t *testing.T) {
	w := newWorld(t)
	key := sopstest.NewKey(t)
	w.Create(keySecret(key))
	write := func(word, data string) {
		w.Write("root/all.yaml", stream(gitSource("repo", "https://git.example.test/repo"), document("v1", "Secret", "vars", "stringData: {WORD: "+word+"}"),
			kustomization("app", decrypts, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")))
		w.Write("repo/app/a.yaml", document("v1", "ConfigMap", "a", "data: {"+data+"}"))
		w.Write("repo/app/b.yaml", key.Object(w.Expand(configMap("b", "sealed-"+word))))
	}
	flags := []string{"-f", "root", "--source", "repo=repo", "--name", "NAMESPACE"}
	write("hunter2a", `kept: "${WORD^^}", dropped: "${WORD:2}", cleared: "${WORD}", image: "podinfo:1"`)
	w.OK(append([]string{"apply", "--timeout", "1m"}, flags...)...)
	write("hunter2b", `kept: "${WORD^^}", cleared: plain, image: "podinfo:2"`)
	expectText(t, w.OK(append([]string{"plan"}, flags...)...).Stdout,
		[]string{"data.kept: ***", "data.dropped: ***", "data.cleared: *** -> plain", "data.image: podinfo:1 -> podinfo:2", "data.key: ***"}, "nter2", "NTER2", "secret-fields")
}
