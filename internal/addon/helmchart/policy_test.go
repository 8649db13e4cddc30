package helmchart_test

import (
	"fmt"
	"strings"
)

// failUpgrade installs a chart, and asks for an upgrade whose hook fails. It returns the UID of an object.
func (s *site) failUpgrade(policy string, objects ...string) string {
	s.put(s.inline(append(objects, showValues, hook("pre-upgrade"))...), "failurePolicy: "+policy)
	s.awaitHistory("1 deployed")
	uid := s.shown.UID()
	s.chart.Patch(`{"spec":{"values":{"hook":"fail"}}}`)
	return uid
}

func (s *site) expectNoReinstall() {
	s.t.Helper()
	if events := s.events(); strings.Contains(events, "Reinstall") {
		s.t.Errorf("it was reinstalled:\n%s", events)
	}
}

func abortWaitsForAPerson(s *site) {
	s.Create(config("valuesContent: ''")) // It has no policy, and so leaves the chart's.
	s.failUpgrade("abort")
	s.chart.AwaitContains(readyMessage, "Pod NAMESPACE/hook failed: container main failed (exit code 1); no further attempt is made until you run: keelson retry app")
	s.chart.Expect(failedStatus+warningText, "True")
	s.chart.Patch(`{"spec":{"values":{"hook":"mended"},"securityContext":{}}}`)
	s.chart.AwaitContains(warningText, "securityContext")
	s.ExpectHistory("app", "1 deployed, 2 failed")
	s.OK("retry", "app", "-n", "NAMESPACE", "--timeout", "1m")
	s.ExpectHistory("app", "1 superseded, 2 failed, 3 deployed")

	s.Create(config("failurePolicy: retry"))
	s.chart.AwaitContains(warningText, "its HelmChartConfig overrides failurePolicy abort with retry")
}

func retryStaysInPlace(s *site) {
	uid := s.failUpgrade("retry")
	s.record(4).Await("{.metadata.labels.status}", "failed")
	s.chart.Patch(`{"spec":{"values":{"hook":"mended"}}}`)
	s.chart.Await(readyStatus, "True")
	s.shown.Expect("{.metadata.uid} "+shownValues, uid+` {"hook":"mended"}`)
	s.expectNoReinstall()
}

func aDeployedReleaseIsNotReinstalled(s *site) {
	s.WriteChart("demo", templates(showValues, hook("pre-upgrade")))
	s.Write("app.yaml", helmChart("app", "chart: ./charts/demo"))
	s.Apply()
	uid := s.shown.UID()
	s.Write("app.yaml", helmChart("app", "chart: ./charts/demo", "values: {hook: fail}"))
	// The flag is consent to what the command deletes, and a failure is no request to delete.
	s.Fails(append([]string{"apply", "--allow-data-loss"}, applyAll[1:]...), "pre-upgrade hooks failed")
	s.record(5).Await("{.metadata.labels.status}", "failed")
	s.record(1).Expect("{.metadata.labels.status}", "deployed")
	s.shown.Expect("{.metadata.uid} "+shownValues, uid+" {}")
	s.expectNoReinstall()
}

func reinstallNeedsConsent(s *site) {
	mark := s.Cluster.Mark(s.t)
	s.Create(annotated(helmChart("app", s.inline(widgetCRD("", "v1"), showValues, hook("pre-upgrade"))), "keelson.dev/allow-data-loss: 'true'"))
	s.awaitHistory("1 deployed")
	uid := s.shown.UID()
	s.chart.Patch(`{"spec":{"values":{"hook":"fail"}}}`)
	s.awaitEvent("Warning Reinstalling")
	s.awaitEvent("Normal Reinstalled")
	s.awaitRevision(1)
	s.shown.Expect(shownValues, `{"hook":"fail"}`)
	if s.shown.UID() == uid {
		s.t.Error("the release was not uninstalled")
	}
	created := 0
	for _, request := range s.Cluster.RequestsSince(s.t, mark) {
		if request.Verb == "create" && request.Resource == "secrets" && request.Namespace == s.Namespace {
			created++
		} else if request.Verb == "delete" && request.Name == s.Expand("widgets.NAMESPACE.example.com") {
			s.t.Error("recovery deleted a CRD")
		}
	}
	if created != 4 {
		s.t.Errorf("%d revisions were made, want the install, two upgrades and the reinstall", created)
	}
}

func reinstallObeysTheGuard(s *site) {
	s.put(s.inline(claim, showValues, hook("post-install")), "values: {hook: fail}")
	s.record(1).Await("{.metadata.labels.status}", "failed")
	uid := s.shown.UID()
	s.chart.AwaitContains(readyMessage, "it is not reinstalled, because deleting PersistentVolumeClaim NAMESPACE/data would lose its volume")
	s.shown.Expect("{.metadata.uid}", uid)
	s.Object("v1", "PersistentVolumeClaim", "data").Expect("{.metadata.name}{.metadata.deletionTimestamp}", "data")
	s.ExpectHistory("app", "1 failed, 2 failed")
}

const existing = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shown, namespace: NAMESPACE}"

func anInstallThatTookObjectsOverStays(s *site) {
	s.Create(existing)
	uid := s.shown.UID()
	s.put(s.inline(showValues, hook("post-install")), "values: {hook: fail}", "takeOwnership: true", "backOffLimit: 2")
	s.chart.Await(failedReason, "RetriesExceeded")
	s.ExpectHistory("app", "1 failed, 2 failed, 3 failed")
	s.shown.Expect("{.metadata.uid}", uid)
	s.expectNoReinstall()
}

func aFailedInstallIsReinstalled(s *site) {
	s.put(s.inline(showValues, hook("post-install")), "values: {hook: fail}")
	s.record(1).Await("{.metadata.labels.status}", "failed")
	s.awaitEvent("Warning Reinstalling")
}

func aSupersededSpecIsNoFailure(s *site) {
	s.put(s.inline(showValues, hook("pre-upgrade")))
	s.awaitRevision(1)
	for revision := 2; revision <= 4; revision++ {
		s.chart.Patch(fmt.Sprintf(`{"spec":{"values":{"hook":"hold","n":%d}}}`, revision))
		s.record(revision).Await("{.metadata.labels.status}", "pending-upgrade")
	}
	s.chart.Patch(`{"spec":{"values":null,"failurePolicy":"abort"}}`)
	s.awaitRevision(5)
	s.expectNoReinstall()
}

func aTakeoverNeverReinstalls(s *site) {
	archive := s.pack("1.0.0", templates(showValues, hook("post-install")))
	if s.installAsK3s(archive, map[string]any{"hook": "fail"}) == nil {
		s.t.Fatal("the install should have failed")
	}
	uid := s.shown.UID()
	s.put(content(archive), "values: {hook: fail}", "backOffLimit: 2")
	s.chart.Await(failedReason, "RetriesExceeded")
	s.ExpectHistory("app", "1 failed, 2 failed, 3 failed, 4 failed")
	s.shown.Expect("{.metadata.uid}", uid)
	s.expectNoReinstall()
}

func unreadinessIsNoFailure(s *site) {
	s.put(s.inline(deployment), "values: {pods: crash-loop}", "timeout: 100ms")
	s.chart.AwaitContains(readyMessage, "container main is in a crash loop")
	s.chart.Expect(failedStatus, "False")
	s.ExpectHistory("app", "1 deployed")
}

func aHookThatSucceededStays(s *site) {
	password := `{{ $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: "before-hook-creation,hook-failed"}}
data: {a: {{ if $old }}{{ $old.data.a }}{{ else }}{{ randAlpha 20 | b64enc }}{{ end }}}`
	s.put(s.inline(password, hook("post-install")), "values: {hook: hold}")
	s.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
	first := s.Object("v1", "Secret", "password").Field("{.data.a}")
	s.chart.Patch(`{"spec":{"values":null}}`)
	s.awaitRevision(2)
	s.Object("v1", "Secret", "password").Expect("{.data.a}", first)
}
