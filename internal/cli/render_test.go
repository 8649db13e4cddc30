package cli_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestRenderWithoutChartsReadsNoLocalChart(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.WriteChart("web", map[string]string{"values.yaml": "broken: ["})
	e.Write("web.yaml", keelsontest.HelmChart("web", ""))
	expectShown(t, e.OK("render", "-f", "web.yaml", "--no-charts").Stdout, []string{"kind: HelmChart", "chart: charts/web"}, "keelson.dev/content")
}

func TestWhatIsNotRenderedFailsTheCommand(t *testing.T) {
	t.Parallel()
	e := withOwnLogins(t)
	public, private := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: "x"})
	public.Add(sourcetest.Chart(t, "app", "1.0.0", map[string]string{
		"templates/a.yaml": settingsTemplate, "values.schema.json": `{"properties": {"message": {"type": "string"}}}`,
	}))
	chart := func(name, repository, spec string) string {
		return helmChart(name, "", fmt.Sprintf("{repo: %q, chart: app, %s}", repository, spec))
	}
	e.Write("good.yaml", chart("good", public.URL, "version: 1.0.0"))
	e.Write("waits.yaml", keelsontest.Stream(releaseFrom("sourceless", "absent"), chart("private", private.URL, "authSecret: {name: login}")))
	e.Write("wrong.yaml", keelsontest.Stream(chart("future", public.URL, "version: 2.0.0"), chart("typed", public.URL, "version: 1.x, set: {message: 1}")))
	e.Write("unused.yaml", fluxObject("HelmRepository", "unused", fmt.Sprintf("url: %q, secretRef: {name: login}", private.URL)))
	waits := []string{"  HelmRelease default/sourceless: waits for HelmRepository default/absent", "  HelmChart default/private: is not fetched, and only the cluster has Secret default/login"}

	e.OK("validate", "-f", ".")
	e.Fails([]string{"validate", "--fetch", "-f", "wrong.yaml"}, "HelmChart default/future", "2.0.0", "HelmChart default/typed: values don't meet")
	failed := e.Fails([]string{"validate", "--fetch", "-f", "waits.yaml", "unused.yaml", "-o", "json"}, append(waits, "  HelmRepository default/unused: ")...)
	expectShown(t, failed.Stdout, []string{`"valid": false`, `"addon": "HelmChart default/private"`})
	expectShown(t, e.OK("validate", "--fetch", "-f", "good.yaml").Stdout, []string{"rendered from 1 chart"})

	failed = e.Fails([]string{"render", "-f", "good.yaml", "waits.yaml"}, append(waits, "2 add-ons could not be rendered")...)
	expectShown(t, failed.Stdout, []string{manifest.PartialComment, "name: good"})
	expectShown(t, e.OK("render", "-f", "good.yaml", "unused.yaml").Stdout, []string{"name: good"}, manifest.PartialComment)
	expectShown(t, e.OK("render", "-f", "waits.yaml", "--no-charts").Stdout, []string{"name: sourceless"}, manifest.PartialComment)
}

func TestRenderToAFolder(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.WriteChart("app", map[string]string{"templates/a.yaml": settingsTemplate})
	e.Write("in/web.yaml", helmChart("web", "", "chart: charts/app"))
	e.Write("in/plain.yaml", keelsontest.ConfigMap("plain", "x"))
	e.Write("in/set.yaml", "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: team}\nspec:\n  resources:\n"+
		"  - {apiVersion: v1, kind: Secret, metadata: {name: member, namespace: default}, stringData: {a: hunter2}}\n")
	const own, web, team = "addonset_in", "helmchart_default_web", "resourceset_default_team"
	read := func(name string) string { return string(must.Get(os.ReadFile(filepath.Join(e.Dir, "out", name)))) }
	to := func(flags ...string) []string { return append([]string{"render", "-f", "in", "--to", "out"}, flags...) }
	expectFiles := func(want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, must.Get(fs.Glob(os.DirFS(filepath.Join(e.Dir, "out")), "*"))); diff != "" {
			t.Fatal(diff)
		}
	}
	documents := func(streams ...string) (all []string) {
		for _, stream := range streams {
			all = append(all, strings.Split(stream, "---\n")[1:]...)
		}
		return slices.Sorted(slices.Values(all))
	}

	e.OK(to()...)
	expectFiles(own+".yaml", web+".yaml", team+".yaml")
	expectShown(t, read(team+".yaml"), []string{"name: member"}, "aHVudGVyMg")
	if diff := cmp.Diff(documents(e.OK("render", "-f", "in").Stdout), documents(read(own+".yaml"), read(web+".yaml"), read(team+".yaml"))); diff != "" {
		t.Error(diff)
	}

	e.Write("out/copy.yaml", read(web+".yaml"))
	e.OK(to("-o", "json", "--show-secrets")...)
	expectFiles(own+".json", "copy.yaml", web+".json", team+".json")
	if mode := must.Get(os.Stat(filepath.Join(e.Dir, "out", team+".json"))).Mode(); mode != 0o600 {
		t.Errorf("a file with secrets has mode %s", mode)
	}
	expectShown(t, e.OK("render", "-f", "out/"+team+".json", "--show-secrets").Stdout, []string{"aHVudGVyMg"})

	e.Write("out/"+web+".yaml", "mine")
	e.Fails(to(), web+".yaml", "did not write")
	expectFiles(own+".json", "copy.yaml", web+".json", web+".yaml", team+".json")
	e.OK(to("--no-charts")...)
	expectFiles(own+".yaml", "copy.yaml", web+".yaml", team+".yaml")
	expectShown(t, read(web+".yaml"), []string{"mine"})

	e.Remove("in/plain.yaml")
	e.Write("in/web.yaml", releaseFrom("web", "absent"))
	e.Fails(to(), "could not be rendered")
	for _, name := range []string{own, team} {
		expectShown(t, read(name+".yaml"), []string{manifest.PartialComment})
	}

	must.Succeed(t, os.Symlink("in", filepath.Join(e.Dir, "link")))
	for _, dir := range []string{"in", "in/new/deeper", "link/new"} {
		e.Fails([]string{"render", "-f", "in", "--to", dir}, "would be read as manifests")
	}
	e.OK("render", "-f", "in", "--no-charts", "--to", "in/.hidden")
	must.Succeed(t, os.Symlink(".hidden", filepath.Join(e.Dir, "in/visible")))
	e.Fails([]string{"render", "-f", "in", "--no-charts", "--to", "in/.hidden"}, "would be read as manifests")
}
