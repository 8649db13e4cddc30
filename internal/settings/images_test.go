package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

func parseObject(t *testing.T, text string) *object.Object {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), u); err != nil {
		t.Fatal(err)
	}
	return object.FromUnstructured(u)
}

// findings marks an untagged image with "~", a suspected one with "?", and an unnamed one with "!".
func findings(o *object.Object, rename func(settings.Finding) string) string {
	var all []string
	for _, found := range settings.FindImages(o) {
		if !found.OfPod {
			all = append(all, []string{"", "~", "?", "!"}[found.Certainty]+rename(found))
		}
	}
	return strings.Join(all, " ")
}

func container(fields string) string {
	return workload("Deployment", "", "containers: [{image: 'a.example/org/operator:1', "+fields+"}]")
}

func resource(kind, spec string) string {
	group, kind, _ := strings.Cut(kind, "/")
	return fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: x}, spec: {%s}}", group, kind, spec)
}

func TestImagesOutsideContainers(t *testing.T) {
	widget := func(spec string) string { return resource("example.com/Widget", spec) }
	digest := "sha256:" + strings.Repeat("a", 64)
	s := mustParse(t, "mirrors: [{source: '*', mirror: m.example}]")
	for _, test := range []struct{ manifest, want string }{
		{container(`args: [--acme-http01-solver-image=b.example/solver:v1, --engine-image, "org/engine:2", --verbose]`), "b.example/solver:v1 org/engine:2"},
		{container(`args: ["--config-reloader=a.example/org/config-reloader:v1"]`), "a.example/org/config-reloader:v1"},
		{container(`args: ["--rules=b.example/org/rules:3", "--policy=a.example/org/bundle:3"]`), "?b.example/org/rules:3 ?a.example/org/bundle:3"},
		{container(`args: [--default-base-image=b.example/server, --version=2]`), "~b.example/server"},
		{container(`env: [{name: RELATED_IMAGE_DB, value: "db@` + digest + `"}, {name: IMAGE_WEB, value: "b.example/web:1"}]`), "db@" + digest + " b.example/web:1"},
		{container(`env: [{name: AGENT_IMAGE_REPOSITORY, value: b.example/agent}, {name: AGENT_IMAGE_TAG, value: v2}]`), "b.example/agent:v2"},
		{container(`args: [--registry=b.example, "--agent-image=org/agent:1"]`), "?org/agent:1"},
		{container(`args: ["--exclude-image=b.example/x:1"], command: [sh, -c, "run --image=b.example/y:1 && echo"]`), "?b.example/y:1 ?b.example/x:1"},
		{container(`args: ["--image-url=https://b.example/x:1", --module=github.com/org/repo, "--pkg=github.com/org/repo@v1.2.3", "--image-proxy=proxy.example:8080",
  --image-pull-policy=always, --logo-image=b.example/logo.png, "--taint=node-role.kubernetes.io/tier:1", "--image=$(IMAGE)", "--image=ann:hunter2@b.example/x", "--addr=db:5432"]`), ""},

		{resource("monitoring.coreos.com/Prometheus", `image: "b.example/server:v3", version: v3, thanos: {image: "b.example/sidecar:1"}`), "b.example/server:v3 b.example/sidecar:1"},
		{resource("monitoring.coreos.com/Alertmanager", `baseImage: b.example/alerts, version: v1`), "b.example/alerts:v1"},
		{resource("monitoring.coreos.com/ThanosRuler", `containers: [{image: "proxy:1"}]`), "proxy:1 !"},
		{widget(`version: "8", replicas: 3`), "!"},
		{widget(`image: {registry: b.example, repository: org/app, tag: "1"}`), "b.example/org/app:1"},
		{widget(`image: {repository: b.example/app, tag: "1", digest: "` + digest + `"}`), "b.example/app:1@" + digest},
		{widget(`imageName: "b.example/db:16", images: {web: "b.example/web:1"}`), "b.example/db:16 b.example/web:1"},
		{widget(`pod: {containers: [{image: "org/app:1", env: [{name: HELPER_IMAGE, value: "org/helper:1"}]}]}`), "org/app:1 org/helper:1"},
		{widget(`image: {repository: org/app, tag: "1"}`), "?org/app:1"},
		{widget(`repository: b.example/org, image: driver, version: "5"`), "?b.example/org/driver:5"},
		{widget(`chart: {repository: b.example/chart, tag: "1"}`), "?b.example/chart:1"},
		{widget(`image: b.example/app`), "?b.example/app"},
		{widget(`images: ["b.example/a:1"], output: {image: "b.example/b:1"}, values: {image: "b.example/c:1"}`), "?b.example/a:1 ?b.example/b:1 ?b.example/c:1"},
		{widget(`manifests: [{apiVersion: v1, kind: Pod, spec: {containers: [{image: "b.example/a:1"}]}}]`), "?b.example/a:1"},
		{widget(`externalLabels: {image: "team:prod"}, podMetadata: {annotations: {image: "b.example/a:1"}}, selector: {image: "b.example/b:1"}`), "?team:prod ?b.example/a:1 ?b.example/b:1"},
		{widget(`forProvider: {image: "b.example/a:1"}`), "?b.example/a:1"},
		{resource("example.com/LXCMachineTemplate", `image: {name: "ubuntu:24.04"}`), "?ubuntu:24.04"},
		{widget(`image: ubuntu-22.04, url: "oci://b.example/x:1", repository: github.com/org/repo, name: app`), ""},
		{resource("helm.toolkit.fluxcd.io/HelmRelease", `values: {image: "b.example/a:1"}`), ""},
		{`{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {A_IMAGE: "b.example/a:1", pod: "name: x\nimage: busybox:1\nat: b.example/main.go:12"}}`, "?b.example/a:1 ?busybox:1"},
		{resource("admissionregistration.k8s.io/MutatingAdmissionPolicy", `mutations: [{jsonPatch: {expression: 'Object{image: "b.example/a:1"}'}}]`), "?b.example/a:1"},
		{`{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {image: "b.example/a:1"}}`, ""},
	} {
		o := parseObject(t, test.manifest)
		asIs := func(found settings.Finding) string { return found.Image }
		if got := findings(o, asIs); got != test.want {
			t.Errorf("%s\ngot  %s\nwant %s", test.manifest, got, test.want)
		}
		// The mirror moves exactly what is listed, and only once.
		want := findings(o, func(found settings.Finding) string {
			if found.Mirrored() {
				return s.Image(found.Image)
			}
			return found.Image
		})
		mirrored, err := s.Apply(o)
		if err != nil {
			t.Fatal(err)
		}
		if got := findings(mirrored, asIs); got != want {
			t.Errorf("%s mirrored\ngot  %s\nwant %s", test.manifest, got, want)
		}
		stream, _, _ := s.ApplyStream([]byte(test.manifest))
		if diff := cmp.Diff(mirrored.ToUnstructured(), parseObject(t, string(stream)).ToUnstructured()); diff != "" {
			t.Errorf("a chart's object differs from a plain one:\n%s", diff)
		}
		if _, again, _ := s.ApplyStream(stream); again != "" {
			t.Errorf("%s: a second pass changed it again", test.manifest)
		}
	}
}

func TestOverridesKeepAnImagesFields(t *testing.T) {
	s := mustParse(t, "{images: [{name: b.example/org/app, newTag: '2'}], mirrors: [{source: b.example, mirror: m.example/b}]}")
	for before, after := range map[string]string{
		resource("example.com/Widget", `image: {registry: b.example, repository: org/app, tag: "1"}`): resource("example.com/Widget", `image: {registry: m.example/b, repository: org/app, tag: "2"}`),
		container("args: [--base-image=b.example/org/app]"):                                           container("args: [--base-image=m.example/b/org/app]"),
	} {
		got, err := s.Apply(parseObject(t, before))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(parseObject(t, after).ToUnstructured(), got.ToUnstructured()); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}
