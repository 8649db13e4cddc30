package helmchart_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const listsValuesFile = "keelson.dev/values-files: app.values.yaml"

func TestValuesFile(t *testing.T) {
	s := newSite(t, sandboxtest.Shared(t))
	s.ChartOf("app", showValues)
	s.Write("app.values.yaml", "kind: DaemonSet\nmetadata: file\ncontent: file\nsecret: file\nconfig: file\nset: file")
	s.Write("app.yaml", stream(
		annotated(helmChart("app", "chart: ./charts/app", `valuesContent: "content: content"`, "valuesSecrets: [{name: more, keys: [v]}]", "set: {set: set}"), listsValuesFile),
		secret("more", `v: "secret: secret"`), config(`valuesContent: "config: config"`)))
	s.Apply()
	s.shown.Expect(shownValues, `{"config":"config","content":"content","kind":"DaemonSet","metadata":"file","secret":"secret","set":"set"}`)

	s.Edit("app.values.yaml", "DaemonSet", "Deployment")
	s.Apply("--only", "app")
	s.ExpectHistory("app", "1 superseded, 2 deployed")
	s.shown.AwaitContains(shownValues, `"kind":"Deployment"`)
}

func TestDiffFollowsAValuesFile(t *testing.T) {
	chart := annotated(helmChart("app", "chart: https://charts.example.com/unused.tgz", "CONTENT"), listsValuesFile)
	source := "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: repo, namespace: NAMESPACE}\nspec: {url: https://git.example.com/repo, interval: 1h}"
	keelsontest.Together(t, map[string]string{
		"in the folder": "",
		"through a Kustomization": stream(source, "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps, namespace: NAMESPACE}\n"+
			"spec: {path: apps, prune: true, interval: 1h, sourceRef: {kind: GitRepository, name: repo}}"),
		"through a layer": stream(source, "apiVersion: kraan.io/v1alpha1\nkind: AddonsLayer\nmetadata: {name: apps, annotations: {keelson.dev/layer-kinds: all}}\n"+
			"spec: {version: '1', source: {name: repo, namespace: NAMESPACE, path: ./apps}}"),
	}, func(t *testing.T, root string) {
		s := &site{Env: keelsontest.Offline(t), t: t}
		inputs := [][]string{{"-f", "."}}
		if root != "" {
			s.Write("root.yaml", root)
			inputs = [][]string{{"-f", "root.yaml", "--source", "repo=."}, {"-f", ".", "--source", "repo=."}}
		}
		s.Write("apps/app.yaml", strings.Replace(chart, "CONTENT", s.inline(showValues), 1))
		s.Write("apps/app.values.yaml", "kind: before\nmetadata: {}")
		s.Commit()
		s.Edit("apps/app.values.yaml", "before", "after")
		for _, input := range inputs {
			s.OK(append([]string{"validate", "--strict"}, input...)...)
			result := s.OK(append([]string{"diff", "--base", "HEAD"}, input...)...)
			if !strings.Contains(result.Stdout, "shown") || !strings.Contains(result.Stdout, "after") || strings.Contains(result.Stderr, "app.values.yaml") {
				t.Error(result)
			}
		}
	})
}

func TestUnreadValuesFilesStall(t *testing.T) {
	e := keelsontest.Offline(t)
	e.ChartOf("app", showValues)
	e.Write("app.yaml", stream(helmChart("app", "chart: ./charts/app"), annotated(config(""), listsValuesFile)))
	e.Fails([]string{"validate", "-f", "."}, "its HelmChartConfig's annotation keelson.dev/values-files works only on a HelmChart")

	e.Write("app.yaml", "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: apps, namespace: NAMESPACE}\nspec:\n  resources:\n  - "+
		strings.ReplaceAll(annotated(helmChart("app", "chart: https://charts.example.com/app.tgz"), listsValuesFile), "\n", "\n    "))
	e.Fails([]string{"validate", "-f", "."}, "annotation keelson.dev/values-files works only on a HelmChart that Keelson reads from a folder or a source")
}
