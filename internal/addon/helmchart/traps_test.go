package helmchart_test

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// The tests of this file are of what real charts do to an installer.

func aMissingCRDIsAwaited(s *site) {
	const served = `(.Capabilities.APIVersions.Has "NAMESPACE.example.com/v1")`
	named := func(name string) keelsontest.Object { return s.Object("helm.cattle.io/v1", "HelmChart", name) }
	s.Create(stream(
		helmChart("uses", s.inline(widget("uses"))),
		helmChart("insists", s.inline(`{{ if not `+served+` }}{{ fail "install the CRD first" }}{{ end }}`+widget("insists"))),
		helmChart("skips", s.inline(`{{ if `+served+` }}`+widget("skips")+`{{ end }}`)),
		helmChart("unrelated", s.inline(showValues)),
	))
	named("uses").AwaitContains(readyMessage, "waits for the CRD of Widget NAMESPACE/uses")
	named("insists").AwaitContains(readyMessage, "it renders where the cluster serves NAMESPACE.example.com/v1")
	named("skips").Await(readyStatus, "True")
	named("unrelated").Await(readyStatus, "True")

	s.put(s.inline(widgetCRD("", "v1")))
	for name, revision := range map[string]string{"uses": "1", "insists": "1", "skips": "2"} {
		named(name).AwaitContains(readyMessage, "revision "+revision)
		s.widget(name).UID()
	}
	s.ExpectHistory("unrelated", "1 deployed")
}

func theCRDsFolderIsUpgraded(s *site) {
	const description = "{.spec.versions[0].schema.openAPIV3Schema.description}"
	put := func(text string, versions ...string) {
		s.put(content(s.pack("1.0.0", map[string]string{"crds/widgets.yaml": widgetCRD(text, versions...), "templates/all.yaml": showValues})))
	}
	put("first", "v1")
	s.awaitRevision(1)
	// Too large for the annotation of client-side apply.
	large := strings.Repeat("second ", 50_000)
	put(large, "v1", "v2")
	s.awaitRevision(2)
	if s.crd().Field(description) != large {
		s.t.Fatal("the CRD was not upgraded")
	}
	put("third", "v2")
	s.chart.AwaitContains(readyMessage, "would drop version v1, in which objects may still be stored")
	s.crd().Expect("{.spec.versions[*].name}", "v1 v2")
	s.ExpectHistory("app", "1 superseded, 2 deployed")

	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.crd().UID()
}

func templatedCRDsKeepTheirObjects(s *site) {
	s.put(s.inline(widgetCRD("", "v1"), showValues))
	s.Create(widget("precious"))
	s.awaitRevision(1)
	s.put(s.inline(showValues))
	s.chart.AwaitContains(warningText, "would also delete Widget NAMESPACE/precious")
	s.chart.Delete()
	s.chart.AwaitContains(readyMessage, "would also delete Widget NAMESPACE/precious")
	s.widget("precious").UID()
	s.shown.UID()
	s.chart.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	s.chart.AwaitAbsent()
	s.crd().AwaitAbsent()
}

func aKindThatIsGoneBlocksNothing(s *site) {
	s.Create(stream(widgetCRD("", "v1"), helmChart("app", s.inline(widget("a"), showValues)), helmChart("leaving", s.inline(widget("b")))))
	leaving := s.Object("helm.cattle.io/v1", "HelmChart", "leaving")
	s.awaitRevision(1)
	leaving.Await(readyStatus, "True")
	s.crd().Delete()
	s.crd().AwaitAbsent()
	s.put(s.inline(showValues))
	s.awaitRevision(2)
	leaving.Delete()
	leaving.AwaitAbsent()
	s.ExpectHistory("leaving", "")
}

func aPendingHookIsExplained(s *site) {
	s.put(s.inline(`apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec: {restartPolicy: Never, nodeSelector: {absent: "true"}, containers: [{name: main, image: registry.example.com/hook}]}`))
	s.chart.AwaitContains(readyMessage, "installing: hook Job NAMESPACE/migrate has not finished: pod migrate-")
	s.chart.AwaitContains(readyMessage, "cannot be scheduled")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
}

func noUpgradeIsHalfApplied(s *site) {
	s.put(s.inline(service, deployment))
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"values":{"label":"renamed"}}}`)
	s.chart.Await(failedReason, "ImmutableField")
	s.chart.AwaitContains(readyMessage, "to recreate the object, delete it and run: keelson retry app")
	s.Object("v1", "Service", "web").Expect("{.spec.selector.app}", "web")
	s.ExpectHistory("app", "1 deployed")

	s.Object("apps/v1", "Deployment", "web").Delete()
	s.OK("retry", "app", "-n", "NAMESPACE", "--timeout", "1m")
	s.Object("v1", "Service", "web").Expect("{.spec.selector.app}", "renamed")
}

func deployedIsNotReady(s *site) {
	s.put(s.inline(service, deployment))
	s.awaitRevision(1)
	s.Object("v1", "Namespace", "NAMESPACE").Patch(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	s.Object("apps/v1", "Deployment", "web").Delete()
	s.awaitEvent("Normal DriftCorrected helm-controller: restored Deployment NAMESPACE/web")
	s.chart.AwaitContains(readyMessage, "violates PodSecurity")
	s.ExpectHistory("app", "1 deployed")
	s.put(s.inline(service), "values: {type: LoadBalancer}")
	s.chart.AwaitContains(readyMessage, "Service NAMESPACE/web has no load balancer address")
}

func someoneElsesObject(s *site) {
	s.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shown}\ndata: {values: theirs}")
	uid := s.shown.UID()
	s.put(s.inline(showValues))
	s.chart.Await(failedReason, "NotOwned")
	s.chart.Patch(`{"spec":{"takeOwnership":true}}`)
	s.chart.Await(failedReason, "FieldConflict")
	s.chart.AwaitContains(readyMessage, `conflict with "kubectl"`)
	s.shown.Expect(shownValues, "theirs")
	s.ExpectHistory("app", "")
	s.Create(config("forceConflicts: true"))
	s.awaitRevision(1)
	s.shown.Expect("{.metadata.uid} "+shownValues, uid+" {}")

	// A controller keeps the field that it has changed, and the conflict sets off no policy.
	s.Object("helm.cattle.io/v1", "HelmChartConfig", "app").Delete()
	s.shown.PatchAs("autoscaler", `{"data":{"values":"scaled"}}`)
	s.chart.Patch(`{"spec":{"values":{"a":1}}}`)
	s.chart.AwaitContains(readyMessage, `conflict with "autoscaler"`)
	s.ExpectHistory("app", "1 deployed")
}
