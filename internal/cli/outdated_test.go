package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/outdated"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// pinsOf describes each pin of the JSON output in one line.
func pinsOf(t *testing.T, stdout string) (pins []string) {
	t.Helper()
	var report outdated.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("%v in %s", err, stdout)
	}
	for _, p := range report.Pins {
		text := fmt.Sprintf("%s %s: %s [%s] %s %s %s %s:%d", p.Kind, p.Name, p.Pinned, p.Installed, p.InRange, p.Newest, p.Status, p.File, p.Line)
		if p.Deprecated {
			text += " deprecated"
		}
		if !p.CachedAt.IsZero() {
			text += " cached"
		}
		pins = append(pins, text)
	}
	return pins
}

func expectPins(t *testing.T, stdout string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, pinsOf(t, stdout)); diff != "" {
		t.Errorf("pins (-want +got):\n%s", diff)
	}
}

func chartWith(t *testing.T, name, version, metadata string, files map[string]string) []byte {
	t.Helper()
	if files == nil {
		files = map[string]string{}
	}
	files["Chart.yaml"] = fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n%s", name, version, metadata)
	return sourcetest.Pack(t, files)
}

func TestOutdatedInFiles(t *testing.T) {
	t.Parallel()
	e := withOwnLogins(t)
	charts, registry := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: "hunter2"}), sourcetest.NewRegistry(t, sourcetest.Options{})
	for _, version := range []string{"1.0.0", "1.1.0+up2", "2.0.0", "3.0.0-rc.1"} {
		charts.Add(chartWith(t, "app", version, "", nil))
		registry.PushChart("charts", chartWith(t, "app", version, "deprecated: "+fmt.Sprint(version == "2.0.0"), nil))
	}
	charts.Add(chartWith(t, "old", "1.0.0", "deprecated: true", nil))
	git := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("config")
	commit := git.Commit("main", map[string]string{"README.md": "text"})
	git.Tag("v1.0.0", commit)
	git.AnnotatedTag("v1.2.0", commit, nil)

	address := strings.Replace(charts.URL, "://", "://ann:hunter2@", 1)
	chart := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: %s}, spec: {%s}}", name, spec)
	}
	source := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: %s, namespace: default}, spec: {interval: 1h, %s}}", kind, name, spec)
	}
	e.Write("root/a.yaml", strings.Join([]string{
		chart("exact", fmt.Sprintf("repo: %q, chart: app, version: 1.0.0", address)),
		chart("old", fmt.Sprintf("repo: %q, chart: old", address)),
		chart("tagged", fmt.Sprintf("chart: %q, plainHTTP: true", registry.URL+"/charts/app:1.1.0_up2")),
		source("HelmRepository", "charts", fmt.Sprintf("url: %q", address)),
		source("HelmChart", "flux", "chart: app, version: 2.x, sourceRef: {kind: HelmRepository, name: charts}"),
		source("OCIRepository", "oci", fmt.Sprintf("url: %q, insecure: true, ref: {semver: 1.x}", registry.URL+"/charts/app")),
		fmt.Sprintf("{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {name: set}, spec: {resources: [%s]}}",
			source("GitRepository", "git", fmt.Sprintf("url: %q, ref: {tag: v1.0.0}", git.URL))),
		source("GitRepository", "own", fmt.Sprintf("url: %q, ref: {branch: main}", git.URL)),
		"{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}, spec: {interval: 1h, prune: true, path: prod, sourceRef: {kind: GitRepository, name: own}}}",
	}, "\n---\n"))
	release := "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: nested, namespace: default}\nspec:\n  interval: 1h\n  chart:\n    spec:\n"
	e.Write("repo/base/release.yaml", release+"      chart: app\n      sourceRef: {kind: HelmRepository, name: charts}\n      version: 1.0.0\n")
	e.Write("repo/base/kustomization.yaml", "resources: [release.yaml]")
	e.Write("repo/prod/patch.yaml", release+"      version: 1.x\n")
	e.Write("repo/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]")

	command := []string{"outdated", "-f", "root", "--source", "own=repo", "-o", "json"}
	want := []string{
		"GitRepository git: v1.0.0 [] v1.0.0 v1.2.0 outdated root/a.yaml:13",
		"HelmChart exact: 1.0.0 [] 1.0.0 2.0.0 outdated root/a.yaml:1",
		"HelmChart old:  [] 1.0.0 1.0.0 current root/a.yaml:0 deprecated",
		"HelmChart tagged: 1.1.0_up2 [] 1.1.0+up2 2.0.0 outdated root/a.yaml:5 deprecated",
		"HelmChart flux: 2.x [] 2.0.0 2.0.0 current root/a.yaml:9",
		"HelmRelease nested: 1.x [] 1.1.0+up2 2.0.0 outdated repo/prod/patch.yaml:8",
		"OCIRepository oci: 1.x [] 1.1.0_up2 2.0.0 outdated root/a.yaml:11 deprecated",
	}
	first := e.OK(command...)
	expectPins(t, first.Stdout, want...)
	expectShown(t, first.Stdout+first.Stderr, nil, "hunter2")
	if indexes, archives := charts.Requests("index.yaml"), charts.Requests(".tgz"); indexes != 1 || archives != 0 {
		t.Errorf("the repository was asked for %d indexes and %d archives, want 1 and 0", indexes, archives)
	}
	if result := e.Run(append(command, "--exit-code")...); result.Code != 2 {
		t.Errorf("--exit-code gave %d, want 2", result.Code)
	}

	charts.Close()
	failed := e.Fails(append(command, "--exit-code"), "the versions of 4 add-ons could not be checked", "and 3 more: "+charts.URL)
	expectShown(t, failed.Stdout+failed.Stderr, []string{`"complete": false`}, "hunter2", `"current"`)
	if got := pinsOf(t, failed.Stdout); got[3] != want[3] || !strings.Contains(got[4], "2.0.0 unknown") {
		t.Errorf("with one repository down: %q", got)
	}
	for i := range want {
		want[i] += " cached"
	}
	expectPins(t, e.OK(append(command, "--offline")...).Stdout, want...)
}

func TestOutdatedForKubernetesVersion(t *testing.T) {
	e := keelsontest.New(t)
	charts := sourcetest.NewRepository(t, sourcetest.Options{})
	charts.Add(chartWith(t, "capped", "1.0.0", `kubeVersion: "<1.40.0-0"`, nil))
	charts.Add(chartWith(t, "app", "1.0.0", "dependencies: [{name: db, version: 1.0.0}, {name: unused, version: 1.0.0, condition: unused.enabled}]", map[string]string{
		"values.yaml":              "unused: {enabled: false}",
		"charts/db/Chart.yaml":     "apiVersion: v2\nname: db\nversion: 1.0.0\nkubeVersion: <1.39.0-0",
		"charts/unused/Chart.yaml": "apiVersion: v2\nname: unused\nversion: 1.0.0\nkubeVersion: <1.39.0-0",
		"templates/a.yaml": `{{ if semverCompare ">=1.40-0" .Capabilities.KubeVersion.Version }}
{apiVersion: networking.k8s.io/v1beta1, kind: ServiceCIDR, metadata: {name: extra}}
{{ end }}`,
	}))
	e.Write("a.yaml", keelsontest.Stream(
		helmChart("app", "namespace: NAMESPACE", fmt.Sprintf("{repo: %q, chart: app, version: 1.x}", charts.URL)),
		fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: NAMESPACE}, spec: {interval: 1h, url: %q}}", charts.URL),
		`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: capped, namespace: NAMESPACE},
  spec: {interval: 1h, chart: {spec: {chart: capped, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}}}`,
	))
	e.Apply()
	refusals := []string{
		"chart capped 1.0.0 requires Kubernetes <1.40.0-0", "subchart db 1.0.0 requires Kubernetes <1.39.0-0",
		"ServiceCIDR extra: networking.k8s.io/v1beta1 is removed in Kubernetes 1.37",
	}
	expectShown(t, e.OK("outdated", "-f", ".", "--kube-version", "1.40").Stdout, refusals, "unused")
	expectShown(t, e.OK("outdated", "-f", ".", "--kube-version", "1.37", "--exit-code").Stdout, []string{"would refuse no chart"})

	// On the cluster it is the installed version that counts.
	charts.Add(chartWith(t, "app", "1.1.0", "", nil))
	live := e.OK("outdated", "-n", e.Namespace, "--kube-version", "1.40", "-o", "json").Stdout
	expectPins(t, live, "HelmChart app: 1.x [1.0.0] 1.1.0 1.1.0 outdated :0", "HelmRelease capped: 1.0.0 [1.0.0] 1.0.0 1.0.0 current :0")
	expectShown(t, strings.ReplaceAll(live, `\u003c`, "<"), refusals)
}
