package kustomization_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

const ownURL = "https://git.example.test/platform"

func TestOneErrorHidesNothingElse(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	const variables = "postBuild: {substitute: {known: x}}"
	checkout(e, ownURL, files{
		"addons/all.yaml":    stream(gitSource("repo", ownURL), kustomization("root", variables), keelsontest.HelmChart("bad", ""), keelsontest.HelmChart("good", "")),
		"addons/broken.yaml": "a: [",
		"root/broken.yaml":   "b: [",
		"root/all.yaml": stream(configMap("sound", "${known}"), configMap("unsound", "${first}"), kustomization("child", variables), kustomization("absent"),
			kustomization("hen", "path: ./leaf", "dependsOn: [{name: egg}]"), kustomization("egg", "path: ./leaf", "dependsOn: [{name: hen}]")),
		"child/all.yaml": stream(configMap("deep", "x"), configMap("wrong", "${second}")),
		"leaf/a.yaml":    configMap("leaf", "x"),
	})
	e.ChartOf("good", configMap("charted", "x"))
	e.ChartOf("bad", `{{ fail "no such luck" }}`)
	causes := []string{"addons/broken.yaml:1", "root/broken.yaml:1", "${first} is not defined", "${second} is not defined", "has no folder absent", "dependency cycle"}
	all := append([]string{"no such luck"}, causes...)
	e.Fails([]string{"validate", "-f", "addons"}, all...)
	for _, flags := range [][]string{nil, {"-o", "json"}} {
		out := e.Fails(append([]string{"render", "-f", "addons"}, flags...), all...).Stdout
		expectText(t, out, []string{"sound", "deep", "leaf", "charted"}, "unsound", "wrong")
		e.Write("rendered.yaml", out)
		e.Fails([]string{"apply", "-f", "rendered.yaml"}, "the output of a keelson render that failed")
	}
	expectText(t, e.Fails([]string{"graph", "-f", "addons"}, all...).Stdout, []string{"child", "hen", "good"})
	quick := e.Fails([]string{"graph", "-f", "addons", "--no-charts"}, causes...)
	expectText(t, quick.Stdout+quick.Stderr, []string{"HelmChart"}, "no such luck")
}

// controller is Flux's Deployment of a version of kustomize-controller.
func controller(version string) string {
	return document("apps/v1", "Deployment", "kustomize-controller", `spec:
  selector: {matchLabels: {app: flux}}
  template:
    metadata: {labels: {app: flux}}
    spec: {containers: [{name: manager, image: "registry.example.test/fluxcd/kustomize-controller:`+version+`", args: [--log-level=info]}]}`)
}

// treeUnder has a root that applies itself and an installation of Flux, and an undefined variable two levels below.
func treeUnder(installation, url string, rootFields ...string) files {
	return files{
		"root/flux.yaml": stream(installation, configMap("other", "x")),
		"root/sync.yaml": stream(gitSource("repo", url), kustomization("root", rootFields...), kustomization("apps")),
		"apps/a.yaml":    kustomization("app", "postBuild: {substitute: {known: x}}"),
		"app/a.yaml":     configMap("script", "echo ${known} ${HOME}."),
	}
}

func TestUndefinedVariablesFollowTheRepositorysFlux(t *testing.T) {
	t.Parallel()
	gate := func(state string) string {
		return `patches: [{target: {kind: Deployment}, patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--feature-gates=StrictPostBuildSubstitutions=` + state + `"}]'}]`
	}
	instance := func(version, rest string) string {
		return document("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "spec: {distribution: {version: '"+version+"', registry: example.test}"+rest+"}")
	}
	type example struct {
		flux, patch, flag string
		// beside is set if Flux is in the entry, and no Kustomization applies it.
		beside, allowed bool
		// generated has a ResourceSet make the Kustomization below the root.
		generated bool
	}
	keelsontest.Together(t, map[string]example{
		"no Flux":                     {flux: configMap("none", "x")},
		"1.8":                         {flux: controller("v1.8.5"), allowed: true},
		"1.8 in the entry":            {flux: controller("v1.8.5"), beside: true, allowed: true},
		"1.8, generated":              {flux: controller("v1.8.5"), generated: true, allowed: true},
		"1.8 in the entry, generated": {flux: controller("v1.8.5"), beside: true, generated: true, allowed: true},
		"1.9, generated":              {flux: controller("v1.9.0"), generated: true},
		"1.8 with the gate":           {flux: controller("v1.8.5"), patch: gate("true")},
		"1.8 with the flag":           {flux: controller("v1.8.5"), flag: "--allow-undefined-variables=false"},
		"1.9":                         {flux: controller("v1.9.0")},
		"1.9 without gate":            {flux: controller("v1.9.0"), patch: gate("false"), allowed: true},
		"1.9 with the flag":           {flux: controller("v1.9.0"), flag: "--allow-undefined-variables", allowed: true},
		"pinned instance":             {flux: instance("2.8.x", ""), allowed: true},
		"unpinned instance":           {flux: instance("2.x", "")},
		"instance with gates":         {flux: instance("2.x", ", kustomize: {"+gate("false")+"}"), allowed: true},
	}, func(t *testing.T, c example) {
		e := keelsontest.Offline(t)
		tree := treeUnder(c.flux, ownURL, c.patch)
		if c.beside {
			tree["root/sync.yaml"] = stream(gitSource("repo", ownURL), kustomization("apps"))
		}
		if c.generated {
			set := document("fluxcd.controlplane.io/v1", "ResourceSet", "apps", fmt.Sprintf("spec: {resourcesTemplate: %q}", kustomization("apps")))
			tree["root/sync.yaml"] = strings.Replace(tree["root/sync.yaml"], kustomization("apps"), set, 1)
		}
		checkout(e, ownURL, tree)
		args := strings.Fields("render -f root " + c.flag)
		if c.allowed {
			expectText(t, e.OK(args...).Stdout, []string{"key: echo x ."})
		} else {
			e.Fails(args, "app/a.yaml:1", "${HOME} is not defined")
		}
	})
}

func undefinedUnderOlderFlux(w *world) {
	w.begin(treeUnder(controller("v1.8.5"), w.repo.URL), kustomization("root"))
	w.awaitReady("root", "apps", "app")
	w.config("script").Expect(value, "echo x .")

	w.push(treeUnder(controller("v1.9.0"), w.repo.URL))
	w.awaitFailure("app", "BuildFailed", "${HOME} is not defined")
}
