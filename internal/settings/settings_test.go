package settings_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/settings"
)

func parse(t *testing.T, text string) (*settings.Settings, error) {
	t.Helper()
	var spec keelsonv1.ClusterSettingsSpec
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return settings.New(spec, []string{"10.96.0.0/12"})
}

func mustParse(t *testing.T, text string) *settings.Settings {
	t.Helper()
	s, err := parse(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestMirrorsByPrefix(t *testing.T) {
	const image = "a.example/org/app@sha256:1"
	for _, test := range []struct {
		rules settings.Mirrors
		want  string
	}{
		{settings.Mirrors{{Source: "a.example/org", Mirror: "m.example/x/"}}, "m.example/x/app@sha256:1"},
		{settings.Mirrors{{Source: "b.example", Mirror: "m.example"}}, image},
		{settings.Mirrors{{Mirror: "m.example/x"}}, "m.example/x/app@sha256:1"},
		{settings.Mirrors{{}}, "app@sha256:1"},
		{settings.Mirrors{{Source: "a.example/or", Mirror: "m.example/x"}}, "m.example/xg/app@sha256:1"},
		{settings.Mirrors{{Source: "a.example/org"}}, "/app@sha256:1"},
		{settings.Mirrors{{Source: "a.example/org", Mirror: "first"}, {Source: "a.example", Mirror: "last"}}, "last/org/app@sha256:1"},
		{settings.Mirrors{{Source: "a.example", Mirror: "b.example"}, {Source: "b.example", Mirror: "chained"}}, "b.example/org/app@sha256:1"},
	} {
		if got := test.rules.ByPrefix(image); got != test.want {
			t.Errorf("%v gives %s, want %s", test.rules, got, test.want)
		}
	}
}

func TestImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	const hub, all = "mirrors: [{source: docker.io, mirror: m.example/hub/}]", `mirrors: [{source: "*", mirror: m.example}]`
	for _, test := range []struct{ spec, image, want string }{
		{hub, "nginx:1", "m.example/hub/library/nginx:1"},
		{hub, "index.docker.io/org/app", "m.example/hub/org/app"},
		{hub, "docker.io.example/app", "docker.io.example/app"},
		{"mirrors: [{source: quay.io/org, mirror: m.example}]", "quay.io/organ/app", "quay.io/organ/app"},
		{"mirrors: [{source: quay.io, mirror: m.example}]", "quay.io:5000/app", "quay.io:5000/app"},
		{"mirrors: [{source: quay.io/org/app, mirror: m.example/app}]", "quay.io/org/app:1", "m.example/app:1"},
		{all, "localhost:5000/app@" + digest, "m.example/localhost-5000/app@" + digest},
		{all, "m.example/app", "m.example/app"},
		{"images: [{name: docker.io/library/nginx, newTag: '2'}]", "nginx:1@" + digest, "nginx:2"},
		{"images: [{name: nginx, digest: '" + digest + "'}]", "nginx:1", "nginx:1@" + digest},
		{"images: [{name: a.example/app, newName: org/fork}]\n" + hub, "a.example/app:1", "m.example/hub/org/fork:1"},
	} {
		if got := mustParse(t, test.spec).Image(test.image); got != test.want {
			t.Errorf("%s turns %s into %s, want %s", test.spec, test.image, got, test.want)
		}
	}
}

func TestBadSettingsAreRefusedAtTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		"mirrors: [{source: docker.io, mirror: 'https://m.example'}]":                               "spec.mirrors.0.mirror",
		"mirrors: [{source: quay.io/org, mirror: m.example}, {source: quay.io, mirror: n.example}]": "spec.mirrors.0.source: has no effect",
		"images: [{name: 'nginx:1', newTag: '2'}]":                                                  "spec.images.0.name",
		"images: [{name: nginx}]":                                                                   "changes nothing",
		"images: [{name: nginx, digest: 'sha256:1'}]":                                               "spec.images.0.digest",
		"imagePullSecrets: [{name: A_B}]":                                                           "spec.imagePullSecrets.0.name",
		"proxy: {httpProxy: 'me:hunter2@p.example'}":                                                "spec.proxy.httpProxy",
		"proxy: {httpProxy: 'http://p', noProxy: ['a, b']}":                                         "spec.proxy.noProxy.0",
		"nodeSelector: {'a b': c}":                                                                  "spec.nodeSelector",
		"tolerations: [{value: x}]":                                                                 "spec.tolerations.0",
	} {
		if _, err := parse(t, spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
}

func TestNoProxy(t *testing.T) {
	for members, want := range map[string]string{
		"[z.example, localhost]": "$(KUBERNETES_SERVICE_HOST),.cluster.local,.svc,10.96.0.0/12,127.0.0.1,localhost,z.example",
		"[a.example, '*']":       "*",
	} {
		if got := mustParse(t, "proxy: {httpProxy: 'http://p.example', noProxy: "+members+"}").NoProxy(); got != want {
			t.Errorf("%s gives %s, want %s", members, got, want)
		}
	}
}

func workload(kind, annotations, pod string) string {
	return "apiVersion: apps/v1\nkind: " + kind + "\nmetadata: {name: w, annotations: {" + annotations + "}}\nspec: {template: {spec: {" + pod + "}}}\n"
}

func TestPods(t *testing.T) {
	const mirror, proxy = "mirrors: [{source: a.example, mirror: m.example}]", "proxy: {httpsProxy: 'http://p.example/$x', noProxy: ['*']}"
	for name, test := range map[string]struct{ spec, kind, annotations, before, after string }{
		"every image": {
			spec:   mirror,
			before: "initContainers: [{image: a.example/i}], containers: [{image: auto}], volumes: [{image: {reference: a.example/v}}], future: 1",
			after:  "initContainers: [{image: m.example/i}], containers: [{image: auto}], volumes: [{image: {reference: m.example/v}}], future: 1",
		},
		"pulling": {
			spec:   "{imagePullPolicy: Never, imagePullSecrets: [{name: a}, {name: b}]}",
			before: "containers: [{imagePullPolicy: Always}], imagePullSecrets: [{name: b}]",
			after:  "containers: [{imagePullPolicy: Never}], imagePullSecrets: [{name: b}, {name: a}]",
		},
		"a container's own proxy stands": {
			spec:   proxy,
			before: "containers: [{env: [{name: no_proxy}]}, {}]",
			after: `containers: [{env: [{name: no_proxy}]}, {env: [{name: HTTPS_PROXY, value: "http://p.example/$$x"}, {name: NO_PROXY, value: "*"},
  {name: https_proxy, value: "http://p.example/$$x"}, {name: no_proxy, value: "*"}]}]`,
		},
		"placement": {
			spec:   "{nodeSelector: {a: all, b: all}, tolerations: [{key: a, value: x}, {key: b, operator: Exists}]}",
			before: "nodeSelector: {a: own}, tolerations: [{key: a, operator: Exists}]",
			after:  "nodeSelector: {a: own, b: all}, tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]",
		},
		"a DaemonSet stays on every node": {spec: "nodeSelector: {a: b}", kind: "DaemonSet"},
		"opting out of one": {
			spec: mirror + "\n" + proxy, annotations: "keelson.dev/skip-settings: proxy",
			before: "containers: [{image: a.example/i}]", after: "containers: [{image: m.example/i}]",
		},
		"opting out of all": {
			spec: mirror, annotations: "keelson.dev/skip-settings: all", before: "containers: [{image: a.example/i}]", after: "containers: [{image: a.example/i}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.kind == "" {
				test.kind = "Deployment"
			}
			s := mustParse(t, test.spec)
			changed, effect, err := s.ApplyStream([]byte(workload(test.kind, test.annotations, test.before)))
			var got, want any
			if err != nil || yaml.Unmarshal(changed, &got) != nil || yaml.Unmarshal([]byte(workload(test.kind, test.annotations, test.after)), &want) != nil {
				t.Fatalf("%v: %s", err, changed)
			}
			if diff := cmp.Diff(want, got); diff != "" || (effect == "") != (test.before == test.after) {
				t.Errorf("the effect is %q; -want +got:\n%s", effect, diff)
			}
			if _, again, _ := s.ApplyStream(changed); again != "" {
				t.Error("a second pass changed it again")
			}
		})
	}
}
