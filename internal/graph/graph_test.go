package graph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
)

func addon(namespace, name string) object.Ref {
	return object.Ref{Group: "helm.cattle.io", Kind: "HelmChart", Namespace: namespace, Name: name}
}

func on(t *testing.T, text string) []Dependency {
	t.Helper()
	patterns, err := object.ParsePatterns(text)
	if err != nil {
		t.Fatal(err)
	}
	var dependencies []Dependency
	for _, pattern := range patterns {
		dependencies = append(dependencies, Dependency{On: pattern})
	}
	return dependencies
}

func TestResolve(t *testing.T) {
	g, from := New(), addon("a", "user")
	service := object.Ref{Kind: "Service", Namespace: "a", Name: "db"}
	namespace := object.Ref{Kind: "Namespace", Name: "db"}
	for _, node := range []Node{
		{Ref: from, Addon: true}, {Ref: addon("a", "db"), Addon: true}, {Ref: addon("b", "db"), Addon: true}, {Ref: service}, {Ref: namespace},
		{Ref: addon("b", "far"), Addon: true}, {Ref: addon("c", "far"), Addon: true},
	} {
		g.Put(node)
	}
	for text, want := range map[string]string{
		"db":                            "HelmChart a/db",
		"b/db":                          "HelmChart b/db",
		"service/db":                    "Service a/db",
		"Namespace//db":                 "Namespace db",
		"HelmChart.helm.cattle.io/b/db": "HelmChart b/db",
		"HelmChart.other.io/b/db":       "depends on HelmChart.other.io/b/db, which does not exist",
		"far":                           "depends on far, which could be HelmChart.helm.cattle.io/b/far or HelmChart.helm.cattle.io/c/far; write the one you mean",
	} {
		ref, err := g.Resolve(from, on(t, text)[0])
		got := ref.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func describe(t *testing.T, manifests ...string) Facts {
	t.Helper()
	objects := make([]*object.Object, len(manifests))
	for i, manifest := range manifests {
		if err := yaml.Unmarshal([]byte(manifest), &objects[i]); err != nil {
			t.Fatal(err)
		}
	}
	return Describe(objects)
}

func TestInferredEdges(t *testing.T) {
	const (
		service = "{apiVersion: v1, kind: Service, metadata: {name: s, namespace: web}}"
		pod     = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostNetwork: %t}}"
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: w},
			webhooks: [{name: w, %s rules: [{operations: [CREATE], apiGroups: [""], resources: [services]}]}]}`
		crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: c}, spec: {group: x.io, names: {kind: X}}}"
		cni = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d},
			spec: {template: {spec: {hostNetwork: true, volumes: [{name: v, hostPath: {path: /etc/cni/net.d}}]}}}}`
	)
	for name, c := range map[string]struct {
		provider string
		user     Facts
		want     []Reason
	}{
		"namespace":      {"{apiVersion: v1, kind: Namespace, metadata: {name: web}}", describe(t, service), []Reason{Namespace}},
		"kind":           {crd, describe(t, "{apiVersion: x.io/v1, kind: X, metadata: {name: x}}"), []Reason{Kind}},
		"own kind":       {crd, describe(t, crd, "{apiVersion: x.io/v1, kind: X, metadata: {name: x}}"), nil},
		"asked API":      {crd, Facts{}.Asking([]string{"x.io/v1/X"}), []Reason{Asks}},
		"closed webhook": {fmt.Sprintf(webhook, ""), describe(t, service), []Reason{Webhook}},
		"open webhook":   {fmt.Sprintf(webhook, "failurePolicy: Ignore,"), describe(t, service), nil},
		"opt-in webhook": {fmt.Sprintf(webhook, "objectSelector: {matchLabels: {a: b}},"), describe(t, service), nil},
		"pod network":    {cni, describe(t, fmt.Sprintf(pod, false)), []Reason{Network}},
		"host network":   {cni, describe(t, fmt.Sprintf(pod, true)), nil},
	} {
		g, provider := New(), describe(t, c.provider)
		g.Put(Node{Ref: addon("", "provider"), Needs: provider.Needs, Provides: provider.Provides})
		g.Put(Node{Ref: addon("", "user"), Needs: c.user.Needs, Provides: c.user.Provides})
		var got []Reason
		for _, edge := range g.Edges(addon("", "user")) {
			got = append(got, edge.Reason)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAMemberInheritsItsSetsDependencies(t *testing.T) {
	g := New()
	base, apps, inBase, inApps := addon("", "base"), addon("", "apps"), addon("", "in-base"), addon("", "in-apps")
	for _, node := range []Node{{Ref: base}, {Ref: apps, DependsOn: on(t, "base")}, {Ref: inBase, Parent: base}, {Ref: inApps, Parent: apps}} {
		g.Put(node)
	}
	if diff := cmp.Diff([]object.Ref{inBase, base, inApps, apps}, g.Order()); diff != "" {
		t.Error(diff)
	}
	g.Put(Node{Ref: inBase, Parent: base, DependsOn: on(t, "in-apps")})
	if _, err := g.Check(inBase); err == nil || err.Error() != "is in a dependency cycle: in-base -> in-apps -> base -> in-base" {
		t.Errorf("got %v", err)
	}
	g.Put(Node{Ref: inApps, Parent: apps, Stored: true})
	if _, err := g.Check(inBase); err != nil || !cmp.Equal([]object.Ref{inApps, inBase, base, apps}, g.Order()) {
		t.Errorf("with in-apps stored: got %v, and the order %v", err, g.Order())
	}
}

// Whatever is inferred, and in whichever order nodes arrive, the result is one order that keeps
// every declared edge.
func TestInferenceNeverMakesACycle(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		fact := func() Fact { return Fact{Namespace + Reason(random.IntN(5)), fmt.Sprint(random.IntN(3))} }
		var nodes []Node
		for i := range 8 {
			node := Node{Ref: addon("", fmt.Sprint(i)), Needs: []Fact{fact(), fact(), fact()}, Provides: []Fact{fact()}}
			if i > 0 && random.IntN(2) == 0 {
				node.DependsOn = on(t, fmt.Sprint(random.IntN(i)))
			}
			nodes = append(nodes, node)
		}
		g, shuffled := New(), New()
		for i, other := range random.Perm(len(nodes)) {
			g.Put(nodes[i])
			shuffled.Put(nodes[other])
		}
		order := g.Order()
		if !slices.Equal(order, shuffled.Order()) {
			t.Fatalf("seed %d: the order depends on arrival", seed)
		}
		for _, node := range nodes {
			edges := g.Edges(node.Ref)
			if len(node.DependsOn) > 0 && edges[0].Reason != Declared {
				t.Fatalf("seed %d: %s lost its declared edge", seed, node.Ref)
			}
			for _, edge := range edges {
				if slices.Index(order, edge.To) > slices.Index(order, edge.From) || !slices.Contains(g.Dependants(edge.To), edge.From) {
					t.Fatalf("seed %d: %v is against the order %v, or has no reverse", seed, edge, order)
				}
			}
		}
	}
}
