package helmchart_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// TestThroughApply has each command do its own work, so its parts run one at a time. It uses k3s's
// own CRDs if they are beside the checkout.
func TestThroughApply(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	files, _ := filepath.Glob(upstreamCRDs) // The pattern is valid.
	for _, file := range files {
		s := newSite(t, cluster)
		text, err := os.ReadFile(file)
		s.check(err)
		s.Create(string(text))
	}
	for _, part := range []struct {
		name string
		run  func(*site)
	}{
		{"a second apply writes nothing", aSecondApplyWritesNothing},
		{"killed in a hook or an uninstall", killedInAHookOrAnUninstall},
		{"killed between objects", killedBetweenObjects},
		{"charts are checked before any write", chartsAreCheckedBeforeAnyWrite},
		{"a checkout's dependencies", aCheckoutsDependenciesAreFetched},
		{"values that Helm carried over", carriedValuesFailApply},
		{"a webhook holds others back", aWebhookHoldsOthersBack},
		{"an unready APIService", anUnreadyAPIServiceSpoilsNothing},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(newSite(t, cluster)) })
	}
	if len(files) > 0 {
		crd := newSite(t, cluster).Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", helmv1.SchemeGroupVersion.WithResource("helmcharts").GroupResource().String())
		crd.Expect(`{.metadata.annotations.keelson\.dev/schema-revision}`, "")
	}
}

func aSecondApplyWritesNothing(s *site) {
	s.WriteChart("demo", map[string]string{"crds/widgets.yaml": widgetCRD("", "v1"), "templates/all.yaml": stream(
		showValues, widget("own"), hook("pre-install,pre-upgrade"), secret("random", "a: {{ randAlpha 20 }}"),
		`{{ $old := lookup "v1" "Secret" .Release.Namespace "kept" }}`+"\n"+secret("kept", "a: {{ if $old }}{{ b64dec $old.data.a }}{{ else }}{{ randAlpha 20 }}{{ end }}"),
	)})
	write := func(value string) {
		s.Write("app.yaml", stream(helmChart("app", "chart: charts/demo", "valuesSecrets: [{name: more, keys: [v]}]"), secret("more", "v: 'a: 1'"), config("values: {b: "+value+"}")))
	}
	write("1")
	s.Apply()
	s.chart.Expect(readyStatus, "True")
	s.ExpectNoWrites(func() { s.Apply() })

	kept := s.Object("v1", "Secret", "kept").Field("{.data.a}")
	write("2")
	s.Apply()
	s.Object("v1", "Secret", "kept").Expect("{.data.a}", kept)
	s.ExpectNoWrites(func() { s.Apply() })
	s.ExpectHistory("app", "1 superseded, 2 deployed")
}

// killedInAHookOrAnUninstall uses the policy abort, under which any interruption taken for a failure would stop the next run.
func killedInAHookOrAnUninstall(s *site) {
	role := `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAMESPACE-hook, annotations: {helm.sh/hook: "post-install,pre-delete", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}}`
	// The hook is held for as long as the ConfigMap "hold" exists when the chart is rendered.
	gated := strings.Replace(hook("post-install,pre-upgrade"), ".Values.hook", `if lookup "v1" "ConfigMap" .Release.Namespace "hold" }}hold{{ end`, 1)
	s.WriteChart("demo", templates(showValues, role, gated))
	write := func(n int) {
		s.Write("app.yaml", helmChart("app", "chart: charts/demo", "failurePolicy: abort", fmt.Sprintf("values: {count: %d}", n)))
	}
	killInHook := func(history string) {
		s.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hold}")
		apply := s.Start(applyAll...)
		s.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
		apply.Kill()
		s.ExpectHistory("app", history)
		s.Object("v1", "ConfigMap", "hold").Delete()
		s.Apply()
	}
	write(1)
	killInHook("1 pending-install")
	s.ExpectHistory("app", "1 failed, 2 deployed")
	uid := s.shown.UID()
	write(2)
	killInHook("1 failed, 2 deployed, 3 pending-upgrade")
	s.shown.Expect("{.metadata.uid} "+shownValues, uid+` {"count":2}`)
	s.ExpectHistory("app", "1 failed, 2 superseded, 3 failed, 4 deployed")

	killInUninstall := func() {
		s.shown.Patch(`{"metadata":{"finalizers":["example.com/hold"]}}`)
		removal := s.Start("delete", "-f", ".")
		removal.AwaitOutput(s.t, "held by finalizer example.com/hold")
		removal.Kill()
		s.shown.Patch(`{"metadata":{"finalizers":null}}`)
	}
	killInUninstall()
	s.Apply()
	s.shown.Expect(shownValues, `{"count":2}`)
	s.ExpectHistory("app", "1 failed, 2 superseded, 3 failed, 4 superseded, 5 deployed") // The release that is wanted back stays.
	killInUninstall()
	s.OK("delete", "-f", ".", "--timeout", "1m")
	s.ExpectHistory("app", "")
	s.chart.ExpectAbsent()
	s.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "NAMESPACE-hook").ExpectAbsent()
}

// killedBetweenObjects stops an install, and then an upgrade, when only some objects are applied.
func killedBetweenObjects(s *site) {
	arrived := s.stallServices()
	for revision, label := range []string{"first", "second"} {
		s.Write("app.yaml", helmChart("app", "chart: charts/demo", "failurePolicy: abort", fmt.Sprintf("values: {count: %d}", revision)))
		s.WriteChart("demo", templates(showValues, strings.Replace(service, "{name: web}", "{name: web, labels: {stall: "+label+"}}", 1), deployment))
		stalled := make(chan struct{})
		arrived.Store(&stalled)
		apply := s.Start(applyAll...)
		select {
		case <-stalled:
		case <-time.After(time.Minute):
			s.t.Fatal(apply.Interrupt())
		}
		apply.Kill()
		s.record(2*revision+1).Expect("{.metadata.labels.status}", []string{"pending-install", "pending-upgrade"}[revision])
		s.Apply()
		s.Object("v1", "Service", "web").Expect("{.metadata.labels.stall}", label)
	}
	s.ExpectHistory("app", "1 failed, 2 superseded, 3 failed, 4 deployed")
}

func chartsAreCheckedBeforeAnyWrite(s *site) {
	var noise strings.Builder
	for noise.Len() < 1400<<10 {
		noise.WriteString(rand.Text())
	}
	s.WriteChart("large", map[string]string{"files/noise": noise.String()})
	s.WriteChart("strict", map[string]string{"values.schema.json": `{"properties": {"redis": {"type": "boolean"}}, "additionalProperties": false}`})
	s.WriteChart("invalid", templates(strings.Replace(deployment, `{{ .Values.replicas | default 1 }}`, "many", 1)))
	s.Write("all.yaml", stream(
		helmChart("large", "chart: charts/large"), helmChart("retired", "chart: charts/strict", "values: {retired: 1}"),
		helmChart("typed", "chart: charts/strict", "set: {redis: 'false'}"), helmChart("invalid", "chart: charts/invalid"),
	))
	s.ExpectNoWrites(func() {
		result := s.Fails(applyAll, "HelmChart large: the release record would take", "all.yaml:9", "'retired' not allowed", "HelmChart invalid: the chart renders")
		if strings.Contains(result.Stderr, "HelmChart typed") {
			s.t.Errorf("the text false was not taken as a boolean: %s", result)
		}
	})
}

func aCheckoutsDependenciesAreFetched(s *site) {
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{})
	s.WriteChart("parent", map[string]string{
		"Chart.yaml":  "apiVersion: v2\nname: parent\nversion: 1.0.0\ndependencies: [{name: demo, version: 1.0.0, condition: demo.enabled, repository: '" + repository.URL + "'}]",
		"values.yaml": "demo: {enabled: false}",
	})
	s.Write("app.yaml", helmChart("app", "chart: charts/parent"))
	s.ExpectNoWrites(func() { s.Fails(applyAll, "app.yaml:4", "demo") })
	repository.Add(s.pack("1.0.0", templates(showValues)))
	s.Apply()
	s.shown.ExpectAbsent()
	repository.Close()
	s.Write("app.yaml", helmChart("app", "chart: charts/parent", "set: {demo.enabled: 'true'}"))
	s.Apply()
	s.shown.UID()
}

func aWebhookHoldsOthersBack(s *site) {
	const guarded = "namespaceSelector: {matchExpressions: [{key: example.com/exempt, operator: DoesNotExist}]}"
	s.WriteChart("guard", templates(service, deployment, webhook("guard", "service: {namespace: NAMESPACE, name: web}", guarded)))
	s.WriteChart("demo", templates(showValues, strings.Replace(service, "{name: web}", "{name: app}", 1)))
	s.Write("all.yaml", stream(helmChart("app", "chart: charts/demo"), helmChart("guard", "chart: charts/guard", "values: {pods: hold}")))
	apply := s.Start(applyAll...)
	s.chart.AwaitContains(readyMessage, "waits for guard (webhook)")
	s.ExpectHistory("app", "")

	// A simulated pod gets ready but never answers, as a real one may for a moment.
	s.release(s.awaitPod("app=web").Name)
	s.chart.AwaitContains(readyMessage, "the webhook of HelmChart NAMESPACE/guard does not answer")
	s.record(3).Await("{.metadata.labels.status}", "failed")
	s.Object("v1", "Namespace", "NAMESPACE").Patch(`{"metadata":{"labels":{"example.com/exempt":"true"}}}`)
	if result := apply.Wait(); result.Code != 0 {
		s.t.Fatal(result)
	}
	s.expectNoReinstall()
	s.OK("delete", "-f", ".")
}

func anUnreadyAPIServiceSpoilsNothing(s *site) {
	s.WriteChart("metrics", templates(service, `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: NAMESPACE, name: web, port: 80}}`))
	s.Write("metrics.yaml", helmChart("metrics", "chart: charts/metrics"))
	apply := s.Start("apply", "-f", "metrics.yaml", "--name", "NAMESPACE-metrics")
	apply.AwaitOutput(s.t, "APIService v1.metrics.example.com is not available")
	apply.Interrupt()

	s.WriteChart("demo", templates(`{{ if not (.Capabilities.APIVersions.Has "metrics.example.com/v1") }}{{ fail "the group is taken for absent" }}{{ end }}`+showValues))
	s.Write("app.yaml", helmChart("app", "chart: charts/demo"))
	s.OK("apply", "-f", "app.yaml", "--name", "NAMESPACE-app", "--timeout", "1m")
}
