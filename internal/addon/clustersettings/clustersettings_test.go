package clustersettings_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	original, mirrored = "registry.example.com/app:1", "mirror.example.com/x/app:1"

	mirror = "mirrors: [{source: registry.example.com, mirror: mirror.example.com/x}]"
	image  = "{.spec.template.spec.containers[0].image}"

	hook = `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "registry.example.com/migrate:1"}]}}}`
)

func clusterSettings(spec string) string {
	return "apiVersion: keelson.dev/v1alpha1\nkind: ClusterSettings\nmetadata: {name: default}\nspec: {" + spec + "}"
}

// writeAddons makes a chart with a hook, one that opts out, one without pods, and a plain workload.
func writeAddons(e *keelsontest.Env) {
	e.ChartOf("web", keelsontest.Deployment("web", ""), hook)
	e.ChartOf("exempt", keelsontest.Deployment("exempt", ""))
	e.ChartOf("podless", keelsontest.ConfigMap("podless", "x"))
	exempt := strings.Replace(keelsontest.HelmChart("exempt", ""), "annotations: {", "annotations: {keelson.dev/skip-settings: all, ", 1)
	e.Write("addons.yaml", keelsontest.Stream(keelsontest.HelmChart("web", ""), exempt, keelsontest.HelmChart("podless", ""), keelsontest.Deployment("plain", "")))
}

func TestSettingsComeChangeAndGo(t *testing.T) {
	e := keelsontest.New(t)
	deployment := func(name string) keelsontest.Object { return e.Object("apps/v1", "Deployment", name) }
	stored := e.Object("keelson.dev/v1alpha1", "ClusterSettings", "default")
	writeAddons(e)
	e.Write("settings.yaml", clusterSettings(mirror+", proxy: {httpsProxy: 'http://proxy.example.com:3128'}, tolerations: [{key: infra, operator: Exists}]"))
	e.Apply()
	for _, name := range []string{"web", "plain"} {
		// No pod was ever made without them.
		deployment(name).Expect(image+" {.metadata.generation} {.spec.template.spec.tolerations[0].key}", mirrored+" 1 infra")
	}
	deployment("exempt").Expect(image+"{.spec.template.spec.containers[0].env}", original)
	e.Object("batch/v1", "Job", "migrate").Expect(image, "mirror.example.com/x/migrate:1")
	noProxy, services := stored.Field("{.status.noProxy}"), e.Object("networking.k8s.io/v1", "ServiceCIDR", "kubernetes").Field("{.spec.cidrs[0]}")
	if services == "" || !strings.Contains(noProxy, services) {
		t.Errorf("the no-proxy list %q lacks the service network %q", noProxy, services)
	}
	deployment("web").Expect(`{.spec.template.spec.containers[0].env[?(@.name=="NO_PROXY")].value}`, noProxy)
	e.ExpectNoWrites(func() {
		e.Apply()
		e.OK("plan", "-f", ".", "--exit-code")
	})

	e.Remove("settings.yaml")
	e.Apply("--prune")
	deployment("web").Expect(image+"{.spec.template.spec.containers[0].env}", original)
	deployment("plain").Expect(image+"{.spec.template.spec.containers[0].env}", original)

	e.Operator()
	e.Create(clusterSettings(mirror))
	deployment("web").Await(image, mirrored)
	deployment("plain").Await(image, mirrored)

	e.Create(clusterSettings("mirrors: [{source: registry.example.com, mirror: 'https://wrong'}]"))
	stored.AwaitContains(keelsontest.Condition("Ready", "message"), "spec.mirrors.0.mirror")
	e.Object("helm.cattle.io/v1", "HelmChart", "web").AwaitContains(keelsontest.Condition("Ready", "message"), "waits for ClusterSettings default")
	deployment("web").Expect(image, mirrored)

	stored.Delete()
	deployment("web").Await(image, original)
	deployment("plain").Await(image, original)
	e.ExpectHistory("exempt", "1 deployed")
	e.ExpectHistory("podless", "1 deployed")
}

func TestRenderChangesOnlyWithSettings(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	writeAddons(e)
	before := e.OK("render", "-f", ".").Stdout
	e.Write("settings.yaml", clusterSettings("mirrors: [{source: other.example.com, mirror: mirror.example.com}]"))
	if diff := cmp.Diff(before, e.OK("render", "-f", ".").Stdout); diff != "" {
		t.Errorf("settings that match nothing changed the rendering:\n%s", diff)
	}
	e.Write("settings.yaml", clusterSettings(mirror))
	if diff := cmp.Diff(before, strings.ReplaceAll(e.OK("render", "-f", ".").Stdout, "mirror.example.com/x", "registry.example.com")); diff != "" {
		t.Errorf("a mirror changed more than images:\n%s", diff)
	}

	e.Write("settings.yaml", clusterSettings("\n  proxy: {httpProxy: wrong}"))
	e.Fails([]string{"validate", "-f", "."}, "settings.yaml:5", "must be a URL")
	e.Write("settings.yaml", strings.Replace(clusterSettings(mirror), "default", "other", 1))
	e.Fails([]string{"validate", "-f", "."}, "settings.yaml:3", "the name must be default")
}

func TestImages(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	writeAddons(e)
	e.Write("settings.yaml", clusterSettings(mirror+", images: [{name: registry.example.com/migrate, newTag: '2'}]"))
	type use struct {
		Image, CopyFrom, PulledAs string
		UsedBy                    []string
	}
	var got struct{ Images []use }
	if err := json.Unmarshal([]byte(e.OK("images", "-f", ".", "-o", "json").Stdout), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]use{
		{original, original, mirrored, []string{"Deployment default/plain", "HelmChart default/web"}},
		{original, original, original, []string{"HelmChart default/exempt"}},
		{"registry.example.com/migrate:1", "registry.example.com/migrate:2", "mirror.example.com/x/migrate:2", []string{"HelmChart default/web"}},
	}, got.Images); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}

	e.Write("unknown.yaml", `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: sourceless}
spec: {interval: 1h, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: absent}}}}`)
	if result := e.Fails([]string{"images", "-f", "."}, "lacks the images", "HelmRelease default/sourceless"); !strings.Contains(result.Stdout, mirrored) {
		t.Errorf("the known images are missing: %s", result)
	}
}

func TestImagesWarnsOfSuspectsAndHidesSecrets(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.ChartOf("web", `apiVersion: example.com/v1
kind: Widget
metadata: {name: web}
spec:
  image: registry.example.com/app:1
  rules: registry.example.com/rules:1
  helperImage: registry.example.com/{{ .Values.password }}:1
  feed: registry.example.com/{{ .Values.password }}:2`)
	e.Write("addons.yaml", keelsontest.Stream(keelsontest.HelmChart("web", "", "valuesContent: 'password: hunter2hunter2'"), clusterSettings(mirror)))
	result := e.OK("images", "-f", ".", "-o", "json")
	warning := "warning: HelmChart default/web: Widget default/web: spec.rules: registry.example.com/rules:1 may be an image"
	if !strings.Contains(result.Stdout, mirrored) || !strings.Contains(result.Stdout, `"image": "***"`) || !strings.Contains(result.Stderr, warning) ||
		strings.Contains(result.Stdout+result.Stderr, "hunter2") {
		t.Errorf("got %s", result)
	}
}

func TestRenderMirrorsACustomResourceWithoutItsCRD(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("a.yaml", keelsontest.Stream(clusterSettings(mirror), "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {image: '"+original+"'}}"))
	if result := e.OK("render", "-f", "."); !strings.Contains(result.Stdout, "image: "+mirrored) {
		t.Errorf("want %s: %s", mirrored, result)
	}
}

func TestMirrorsReachAPlainCustomResource(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("a.yaml", keelsontest.Stream(clusterSettings(mirror), keelsontest.WidgetCRD,
		"{apiVersion: NAMESPACE.example.com/v1, kind: Widget, metadata: {name: w, namespace: NAMESPACE}, spec: {image: '"+original+"'}}"))
	e.Apply()
	defer e.Object("keelson.dev/v1alpha1", "ClusterSettings", "default").Delete()
	e.Object(e.Expand("NAMESPACE.example.com/v1"), "Widget", "w").Expect("{.spec.image}", mirrored)
	e.OK("plan", "-f", ".", "--exit-code")
}
