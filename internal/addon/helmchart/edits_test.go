package helmchart_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestOtherWriters has each command do its own work, so its parts run one at a time.
func TestOtherWriters(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	for _, part := range []struct {
		name string
		run  func(*site)
	}{
		{"a port changed by hand", func(s *site) { aPortChangedByHand(s, false) }},
		{"a port of a client-side release", func(s *site) { aPortChangedByHand(s, true) }},
		{"stray and repeated fields", strayAndRepeatedFields},
		{"what Keelson's hook wrote", func(s *site) { whatAHookWrote(s, false) }},
		{"what helm's hook wrote", func(s *site) { whatAHookWrote(s, true) }},
		{"what helm's hook wrote before an upgrade", whatHelmsHookWroteOutlastsAnUpgrade},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(newSite(t, cluster)) })
	}
}

// expectStill fails the test if a plan has changes, if any command speaks of drift, or if an apply writes.
func (s *site) expectStill() {
	s.t.Helper()
	results := []keelsontest.Result{s.OK("plan", "-f", ".", "--exit-code"), s.OK("status", "-n", "NAMESPACE")}
	s.ExpectNoWrites(func() { results = append(results, s.Apply()) })
	for _, result := range results {
		if strings.Contains(result.String(), "drift") {
			s.t.Fatal(result)
		}
	}
}

func aPortChangedByHand(s *site, clientSide bool) {
	const (
		named  = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{name: http, port: 80, targetPort: {{ .Values.target | default 1 }}}]}"
		edited = `{"spec": {"ports": [{"name": "http", "port": 83}]}}`
		ports  = "{.spec.ports[*].port} {.spec.ports[*].targetPort}"
	)
	web := s.Object("v1", "Service", "web")
	if clientSide {
		s.check(s.installAsK3s(s.pack("1.0.0", templates(named)), nil))
	}
	s.Write("app.yaml", helmChart("app", s.inline(named)))
	s.Apply()
	web.Patch(edited)
	if plan := s.OK("plan", "-f", "."); !strings.Contains(plan.Stdout, "83") || strings.Contains(plan.Stdout, "refuses") {
		s.t.Error(plan)
	}
	web.Expect(ports, "83 83")
	s.Apply()
	web.Expect(ports, "80 1")
	s.expectStill()

	web.Patch(edited)
	s.Write("app.yaml", helmChart("app", s.inline(named), "values: {target: 2}"))
	s.Apply()
	web.Expect(ports, "80 2")
	s.ExpectHistory("app", "1 superseded, 2 deployed")
}

func strayAndRepeatedFields(s *site) {
	s.Create(strings.Replace(keelsontest.WidgetCRD, "x-kubernetes-preserve-unknown-fields: true", "properties: {spec: {type: object, properties: {size: {type: integer}}}}", 1))
	s.Create(widget("served"))
	archive := s.pack("1.0.0", templates(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web, stray: a, labels: {twice: a, twice: b}}
spec:
  replicas: 1
  stray: a
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: registry.example.com/web
        securityContext: {fsGroup: 1}
        ports: [{containerPort: 80}, {containerPort: 80}]
        env: [{name: A, value: a}, {name: B, value: b}, {name: A, value: c}]`, widget("mine")+"\nspec: {size: 1, stray: a}"))
	s.check(s.installAsK3s(archive, nil))
	s.Write("app.yaml", helmChart("app", content(archive)))
	s.Apply()
	s.expectStill()
	const fields = "{.spec.replicas} {..containers[0].env[*].value}"
	web := s.Object("apps/v1", "Deployment", "web")
	web.Expect("{.metadata.generation} "+fields, "1 1 a b c")

	web.Patch(`{"spec": {"replicas": 2}}`)
	s.widget("mine").Patch(`{"spec": {"size": null}}`)
	s.Apply()
	web.Expect(fields, "1 a b c")
	s.widget("mine").Expect("{.spec}", `{"size":1}`)
	s.expectStill()

	web.Delete()
	s.Apply()
	web.Expect(fields, "1 a b c")

	// A patch of Helm's may keep only one item of a key.
	web.PatchAs("helm", `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "registry.example.com/web", "ports": [{"containerPort": 80}],
		"env": [{"name": "A", "value": "c"}, {"name": "B", "value": "b"}]}]}}}}`)
	s.Apply()
	web.Expect(fields, "1 c b")
	s.expectStill()
	s.ExpectHistory("app", "1 deployed")
}

func whatAHookWrote(s *site, byHelm bool) {
	const fields = "{.data}"
	settings, web := s.Object("v1", "ConfigMap", "settings"), s.Object("v1", "Service", "web")
	archive := s.pack("1.0.0", templates(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: chart, b: chart, c: chart, d: chart}", service, hook("post-install")))
	s.Write("app.yaml", helmChart("app", content(archive), "values: {hook: "+sandbox.SimulateHold+"}"))
	var install errgroup.Group
	if byHelm {
		install.Go(func() error { return s.installAsK3s(archive, map[string]any{"hook": sandbox.SimulateHold}) })
	} else {
		process := s.Start(applyAll...)
		install.Go(func() error {
			if result := process.Wait(); result.Code != 0 {
				s.t.Error(result)
			}
			return nil
		})
	}
	s.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
	settings.Patch(`{"data": {"a": "hook"}}`)
	settings.PatchAs("setup-tool", `{"data": {"b": "hook"}}`)
	web.Patch(`{"spec": {"ports": [{"port": 83}]}}`)
	want := `{"a":"hook","b":"hook","c":"chart","d":"chart"}`
	if !byHelm { // A removal leaves no trace by which it could be told later.
		settings.Patch(`{"data": {"d": null}}`)
		want = `{"a":"hook","b":"hook","c":"chart"}`
	}
	s.release("hook")
	s.check(install.Wait())
	if byHelm { // Only its time tells a later edit from the hook's, and that is kept to the second.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		if plan := s.OK("plan", "-f", "."); strings.Contains(plan.Stdout, "settings") || strings.Contains(plan.Stdout, "Service") {
			s.t.Error(plan)
		}
		s.Apply()
	}
	s.expectStill()
	settings.Expect(fields, want)
	web.Expect("{.spec.ports[*].port}", "83")

	settings.Patch(`{"data": {"c": "person"}}`)
	s.Apply()
	settings.Expect(fields, want)
	settings.Patch(`{"data": {"a": "person"}}`)
	s.Apply()
	settings.Expect("{.data.a} {.data.b}", "chart hook")
	s.ExpectHistory("app", "1 deployed")
}

// Helm's patch of a custom object leaves what the chart does not change, and so must the repair that follows it.
func whatHelmsHookWroteOutlastsAnUpgrade(s *site) {
	s.Create(stream(crdWith("a"), widget("other")))
	archive := s.pack("1.0.0", templates(widget("first")+"\nspec: {a: chart}", hook("post-install")))
	var install errgroup.Group
	install.Go(func() error { return s.installAsK3s(archive, map[string]any{"hook": sandbox.SimulateHold}) })
	s.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
	s.widget("first").Patch(`{"spec": {"a": "hook"}}`)
	s.release("hook")
	s.check(install.Wait())
	s.Write("app.yaml", helmChart("app", content(archive), "values: {other: value}"))
	s.Apply()
	s.ExpectHistory("app", "1 superseded, 2 deployed")
	s.widget("first").Expect("{.spec.a}", "hook")
}
