package helmchart_test

import (
	"path/filepath"
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const releaseMark = `{.metadata.annotations.meta\.helm\.sh/release-name}`

func (s *site) inventory() keelsontest.Object {
	return s.Object("v1", "Secret", "keelson.inventory.app")
}

// installTheirs has Helm install the chart "theirs" as the release "app", with no label of k3s's.
func (s *site) installTheirs(objects ...string) (archive []byte) {
	archive = sourcetest.Chart(s.t, "theirs", "1.0.0", templates(objects...))
	s.check(s.installWithHelm(archive, nil, nil))
	return archive
}

func anotherChartsReleaseIsRefused(s *site) {
	s.installTheirs("apiVersion: v1\nkind: Secret\nmetadata: {name: key}")
	key := s.Object("v1", "Secret", "key")
	uid := key.UID()
	s.put(s.inline(showValues))
	s.chart.AwaitContains(readyMessage, "has the chart theirs, which demo would replace; to replace it, set takeOwnership: true")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "1 deployed")
	key.Expect("{.metadata.uid}", uid)

	s.put(s.inline(showValues), "takeOwnership: true")
	s.awaitRevision(2)
	key.AwaitAbsent()
}

func aFailedUpgradeAdoptsNothing(s *site) {
	s.put(content(s.installTheirs(showValues, hook("pre-upgrade"))), "values: {hook: fail}", "backOffLimit: 0")
	s.chart.Await(failedReason, "RetriesExceeded")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "1 deployed, 2 failed")
	s.shown.Expect(shownValues, "{}")
}

func theHelmCommandErasesNoLeftover(s *site) {
	helm := s.helmCommand()
	s.put(s.inline(showValues, claim))
	s.awaitHistory("1 deployed")
	s.WriteChart("demo", templates(showValues))
	s.put(s.inline(showValues))
	s.chart.AwaitContains(warningText, "an object that was removed from the chart is not pruned")

	s.OK("suspend", "app", "-n", s.Namespace)
	s.chart.Await(keelsontest.Condition("Ready", "reason"), "Suspended")
	helm("upgrade", "app", filepath.Join(s.Dir, "charts/demo"), "--history-max", "2")
	helm("rollback", "app", "2", "--history-max", "1")
	s.chart.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
	s.Object("v1", "PersistentVolumeClaim", "data").AwaitAbsent()
	s.inventory().ExpectAbsent()
}

func anObjectMovesOnlyAsItIsWritten(s *site) {
	const refused = "apiVersion: v1\nkind: Service\nmetadata: {name: bad}\nspec: {ports: [{port: 99999}]}"
	moving, apply := s.Object("v1", "ConfigMap", "moving"), append([]string{"apply", "--prune"}, applyAll[1:]...)
	plain := func(value string) {
		s.WriteChart("demo", templates(showValues))
		s.Write("all.yaml", stream(helmChart("app", "chart: ./charts/demo"), keelsontest.ConfigMap("moving", value)))
		s.OK(apply...)
		moving.Expect("{.data.key}"+releaseMark, value)
	}
	inChart := func(other string) {
		s.WriteChart("demo", templates(showValues, keelsontest.ConfigMap("moving", "chart"), other))
		s.Write("all.yaml", helmChart("app", "chart: ./charts/demo", "values: {hook: fail}", "backOffLimit: 0"))
	}
	plain("first")
	uid := moving.UID()
	for _, c := range []struct{ other, says, leaves string }{
		{refused, "the server would refuse", "first"},
		{hook("pre-upgrade"), "pre-upgrade hooks failed", "first"},
		{hook("post-upgrade"), "post-upgrade hooks failed", "chartapp"},
	} {
		inChart(c.other)
		s.Fails(apply, c.says)
		moving.Expect("{.data.key}"+releaseMark, c.leaves)
	}
	plain("second")
	inChart("")
	s.OK(apply...)
	moving.Expect("{.metadata.uid} {.data.key}"+releaseMark, uid+" chartapp")
	s.inventory().ExpectAbsent()
}

func aPlanShowsTheReinstall(s *site) {
	s.WriteChart("demo", templates(showValues, hook("post-install")))
	s.Write("app.yaml", helmChart("app", "chart: ./charts/demo", "values: {hook: fail}", "backOffLimit: 1"))
	s.Fails(applyAll, "post-install")
	s.ExpectHistory("app", "1 failed, 2 failed")
	s.Write("app.yaml", helmChart("app", "chart: ./charts/demo", "values: {hook: fail}"))
	plan := s.OK("plan", "-f", ".").Stdout
	if !strings.Contains(plan, "is uninstalled, because its last attempt failed") || !strings.Contains(plan, s.Expand("- ConfigMap NAMESPACE/shown")) {
		s.t.Errorf("the plan lacks the reinstall:\n%s", plan)
	}
}

func aJobReplacesARelease(s *site) {
	role := s.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "NAMESPACE")
	s.put(s.inline(showValues, "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: NAMESPACE}"))
	s.runJob(installJob)
	s.awaitRevision(1)
	uid, job := role.UID(), s.job(installJob).UID()
	s.chart.Patch(`{"spec":{"targetNamespace":"NAMESPACE-new","createNamespace":true}}`)
	s.awaitAnotherJob(job)
	s.job(installJob).Expect(policy, "retry")
	s.shown.UID()
	s.runJob(installJob)
	s.record(1).AwaitAbsent()
	s.shown.ExpectAbsent()
	role.Expect(`{.metadata.uid} {.metadata.annotations.meta\.helm\.sh/release-namespace}`, uid+" NAMESPACE-new")
	s.Object("v1", "Secret", "NAMESPACE-new/keelson.inventory.app").AwaitAbsent()
}
