package helmchart_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// startOperator returns once the operator serves HelmCharts.
func startOperator(t *testing.T, cluster *sandboxtest.Cluster, vars []string, flags ...string) *keelsontest.Process {
	e := keelsontest.On(t, cluster)
	e.Vars = append(e.Vars, vars...)
	return e.Operator(append([]string{"--apis", "helmchart"}, flags...)...)
}

func TestUnderTheOperator(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	stable := sourcetest.NewRepository(t, sourcetest.Options{})
	stable.Add(sourcetest.Chart(t, "demo", "0.9.0", templates(showValues)))
	operator := startOperator(t, cluster, []string{"STABLE_REPO_URL=" + stable.URL})
	together(t, cluster, map[string]func(*site){
		"fields/marks, events and deletion":              marksEventsAndDeletion,
		"fields/charts of others are left alone":         chartsOfOthersAreLeftAlone,
		"fields/helmVersion":                             unsupportedHelmVersion,
		"fields/targetNamespace":                         targetNamespace,
		"fields/a malformed timeout":                     aMalformedTimeoutIsToldAndStillUninstalls,
		"fields/driver":                                  configMapDriver,
		"fields/serverSide":                              applyMethodIsKept,
		"fields/serviceAccountName":                      serviceAccountLimitsRights,
		"fields/timeout and backOffLimit":                timeoutAndBackOffLimit,
		"fields/deletion says what blocks it":            deletionSaysWhatBlocksIt,
		"values/every layer":                             everyLayerInOrder,
		"values/secrets are watched unless ignored":      secretsAreWatchedUnlessIgnored,
		"values/deleting a config resets them":           deletingAConfigResetsValues,
		"sources/each kind":                              eachKindOfSource,
		"sources/a range is resolved on change":          aRangeIsResolvedOnChange,
		"sources/credentials are awaited":                credentialsAreAwaited,
		"sources/authPassCredentials":                    credentialsStayWithTheRepository,
		"policy/abort":                                   abortWaitsForAPerson,
		"policy/a hook that succeeded stays":             aHookThatSucceededStays,
		"policy/retry":                                   retryStaysInPlace,
		"policy/a deployed release stays":                aDeployedReleaseIsNotReinstalled,
		"policy/an install that took objects over stays": anInstallThatTookObjectsOverStays,
		"policy/reinstall with consent":                  reinstallNeedsConsent,
		"policy/a failed install is reinstalled":         aFailedInstallIsReinstalled,
		"policy/reinstall obeys the guard":               reinstallObeysTheGuard,
		"policy/a superseded spec is no failure":         aSupersededSpecIsNoFailure,
		"policy/a takeover never reinstalls":             aTakeoverNeverReinstalls,
		"policy/unreadiness is no failure":               unreadinessIsNoFailure,
		"adoption/from k3s":                              adoptionFromK3s,
		"adoption/from the helm command":                 adoptionFromTheHelmCommand,
		"adoption/the helm command works on a release":   theHelmCommandWorksOnARelease,
		"adoption/values that Helm carried over":         adoptionKeepsCarriedValues,
		"adoption/another program's action is awaited":   aForeignActionIsAwaited,
		"ownership/another chart's release":              anotherChartsReleaseIsRefused,
		"ownership/a failed upgrade adopts nothing":      aFailedUpgradeAdoptsNothing,
		"ownership/helm erases no leftover":              theHelmCommandErasesNoLeftover,
		"ownership/a move into the release":              anObjectMovesOnlyAsItIsWritten,
		"policy/a plan shows the reinstall":              aPlanShowsTheReinstall,
		"traps/a missing CRD":                            aMissingCRDIsAwaited,
		"traps/the crds folder is upgraded":              theCRDsFolderIsUpgraded,
		"traps/templated CRDs keep their objects":        templatedCRDsKeepTheirObjects,
		"traps/a kind that is gone":                      aKindThatIsGoneBlocksNothing,
		"traps/a hook Job that cannot start":             aPendingHookIsExplained,
		"traps/no upgrade is half applied":               noUpgradeIsHalfApplied,
		"traps/deployed is not ready":                    deployedIsNotReady,
		"traps/someone else's object":                    someoneElsesObject,
		"secrets":                                        func(s *site) { secretsAreNeverShown(s, operator) },
	})
}

func marksEventsAndDeletion(s *site) {
	s.Create(annotated(helmChart("app", s.inline(showValues)), "helm.cattle.io/chart-url: 'https://charts.example.com/demo.tgz'"))
	s.chart.Await(readyMessage, "revision 1 of demo 1.0.0")
	s.chart.Expect(managedByPath, "helm-controller")
	s.chart.Expect("{.metadata.finalizers}", `["wrangler.cattle.io/on-helm-chart-remove"]`)
	s.chart.Expect("{.status.conditions[*].type} {.status.conditions[*].status} {.status.jobName}", "Ready Failed Timing True False True ")
	s.chart.Expect("{.spec.failurePolicy} {.spec.driver}", "reinstall secret")
	if hash := s.record(1).Field(`{.metadata.labels.helmcharts\.helm\.cattle\.io/configHash}`); !regexp.MustCompile(`^[0-9A-F]{63}$`).MatchString(hash) {
		s.t.Errorf("the release's configHash is %q", hash)
	}
	s.shown.Expect("{.metadata.labels}", `{"app.kubernetes.io/managed-by":"Helm"}`)
	s.awaitEvent("Normal Installed helm-controller: finished installing Helm release NAMESPACE/app with chart demo 1.0.0 from https://charts.example.com/demo.tgz")
	s.Object("batch/v1", "Job", "helm-install-app").ExpectAbsent()

	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
	s.shown.ExpectAbsent()
	s.awaitEvent("Normal Uninstalled")
}

func chartsOfOthersAreLeftAlone(s *site) {
	chart := s.inline()
	s.Create(stream(
		annotated(helmChart("unmanaged", chart), "helmcharts.helm.cattle.io/unmanaged: 'false'"),
		annotated(helmChart("theirs", chart), "helmcharts.cattle.io/managed-by: another"),
		helmChart("empty", "version: 1.0.0"), helmChart("app", s.inline(showValues)),
	))
	s.awaitRevision(1)
	for name, manager := range map[string]string{"unmanaged": "", "theirs": "another", "empty": ""} {
		s.Object("helm.cattle.io/v1", "HelmChart", name).Expect("{.metadata.finalizers}{.status}"+managedByPath, manager)
		s.ExpectHistory(name, "")
	}
	s.chart.Patch(`{"metadata":{"annotations":{"helmcharts.helm.cattle.io/unmanaged":""}}}`)
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "1 deployed")
}

func aMalformedTimeoutIsToldAndStillUninstalls(s *site) {
	s.put(s.inline(showValues))
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"timeout":"600"}}`)
	s.chart.Await(readyMessage, `spec.timeout: "600" is not a duration such as 30s or 5m`)
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
	s.shown.ExpectAbsent()
}

func unsupportedHelmVersion(s *site) {
	s.put(s.inline(showValues), "helmVersion: v3")
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"helmVersion":"v2","values":{"a":1}}}`)
	s.chart.Await(failedReason, "Unsupported version")
	s.awaitEvent("Warning UnsupportedVersion")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "1 deployed")
}

func targetNamespace(s *site) {
	s.put(s.inline(showValues))
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"targetNamespace":"NAMESPACE-new"}}`)
	s.chart.Await(readyMessage, "waits for Namespace NAMESPACE-new, which does not exist; create it, or set createNamespace: true")
	s.ExpectHistory("app", "1 deployed")
	s.chart.Patch(`{"spec":{"createNamespace":true}}`)
	s.record(1).AwaitAbsent()
	s.shown.ExpectAbsent()
	moved := s.Object("v1", "Secret", "NAMESPACE-new/sh.helm.release.v1.app.v1")
	moved.Expect("{.metadata.labels.status}", "deployed")

	// A namesake in the chart's own namespace is another release.
	s.check(s.installWithHelm(s.pack("1.0.0", templates(showValues)), nil, nil))
	s.chart.Delete()
	s.chart.AwaitAbsent()
	moved.ExpectAbsent()
	s.ExpectHistory("app", "1 deployed")
	s.Object("v1", "Namespace", "NAMESPACE-new").Expect("{.status.phase}", "Active")
}

func configMapDriver(s *site) {
	s.put(s.inline(showValues), "driver: configmap")
	s.awaitRevision(1)
	record := s.Object("v1", "ConfigMap", "sh.helm.release.v1.app.v1")
	record.Expect("{.metadata.labels.status}", "deployed")
	s.ExpectHistory("app", "")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	record.ExpectAbsent()
}

func applyMethodIsKept(s *site) {
	const managers = "{.metadata.managedFields[*].manager} {.metadata.managedFields[*].operation}"
	chart := s.inline(showValues)
	s.put(chart, "serverSide: 'false'", "forceConflicts: true")
	s.awaitRevision(1)
	s.put(chart, "serverSide: auto", "forceConflicts: true", "values: {a: 1}")
	s.awaitRevision(2)
	s.shown.Expect(managers, "helm Update")
	s.Create(config("serverSide: 'true', values: {a: 2}"))
	s.awaitRevision(3)
	s.shown.Expect(managers, "helm Apply")
}

func serviceAccountLimitsRights(s *site) {
	s.Create(`apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: edit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: NAMESPACE}]`)
	s.put(s.inline(showValues), "serviceAccountName: default")
	s.awaitRevision(1)
	s.put(s.inline(showValues, widgetCRD("", "v1")), "serviceAccountName: default")
	s.chart.AwaitContains(readyMessage, `User "system:serviceaccount:NAMESPACE:default" cannot`)
	s.crd().ExpectAbsent()
	s.ExpectHistory("app", "1 deployed")
}

func timeoutAndBackOffLimit(s *site) {
	s.put(s.inline(showValues, hook("pre-install")), "values: {hook: hold}", "timeout: 1s", "backOffLimit: 1")
	s.awaitEvent("timed out after 1s: ") // The second attempt may still be deleting the first one's hook.
	s.chart.Await(failedReason, "RetriesExceeded")
	s.ExpectHistory("app", "1 failed, 2 failed")
	if cause := s.Releases("app")[0].Info.Description; !strings.Contains(cause, s.Expand("timed out after 1s: hook Pod NAMESPACE/hook has not finished")) {
		s.T.Errorf("the first revision failed with %q", cause)
	}
}

func deletionSaysWhatBlocksIt(s *site) {
	s.put(s.inline(showValues))
	s.awaitRevision(1)
	s.shown.Patch(`{"metadata":{"finalizers":["example.com/hold"]}}`)
	s.chart.Delete()
	s.chart.AwaitContains(readyMessage, "ConfigMap NAMESPACE/shown is being deleted, held by finalizer example.com/hold")
	s.ExpectHistory("app", "1 uninstalling")
	s.shown.Patch(`{"metadata":{"finalizers":null}}`)
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
}
