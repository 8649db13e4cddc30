package helmchart_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestWhatHelmCompletes has the upgrades that the helm command makes, and that a dry run, a preview or the
// crds folder could stop or spoil.
func TestWhatHelmCompletes(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	startOperator(t, cluster, nil)
	together(t, cluster, map[string]func(*site){
		"dry run/client-side":                     aClientSideReleaseChangesItsPort,
		"dry run/a hook clears the way":           aHookClearsTheWay,
		"dry run/a hook that does not help":       aHookThatDoesNotHelpRunsOnce,
		"dry run/malformed in spite of a hook":    aMalformedObjectRunsNoHook,
		"dry run/the CRD changes first":           theCRDChangesFirst,
		"dry run/a node port changes hands":       aNodePortChangesHands,
		"dry run/a policy and its parameters":     aPolicyIsMendedOnlyByItsParameters,
		"preview/as an upgrade":                   thePreviewIsOfAnUpgrade,
		"preview/looks up again":                  thePreviewLooksUpAgain,
		"adoption/other templates":                otherTemplatesAreNotAdopted,
		"adoption/subcharts":                      subchartsAreComparedByTheirObjects,
		"crds/another tool's":                     anotherToolsCRDStays,
		"crds/another add-on's":                   anotherAddonsCRDStays,
		"crds/another release's":                  anotherReleasesCRDStays,
		"crds/made by helm":                       aCRDThatHelmMadeIsUpdated,
		"crds/filled in":                          whatWasFilledInStays,
		"write/a key leaves stringData":           aKeyLeavesStringData,
		"write/a password that is generated once": aPasswordThatIsGeneratedOnceStays,
		"write/a failed revision's fields":        aFailedRevisionsFieldsGo,
		"write/a Job becomes a hook":              aJobThatBecomesAHookRuns,
		"write/an object twice":                   theLaterOfTwoObjectsWins,
		"crds/another release's versions":         anotherReleasesVersionsStay,
		"crds/the cluster's decides":              theClustersCRDJudgesTheObjects,
		"write/a hook's PVC":                      aHooksPVCIsAppliedOver,
		"write/a renamed workload":                aRenamedWorkloadGoesBeforeThePostHook,
	})
}

func (s *site) plan() string {
	s.t.Helper()
	return s.OK("plan", "-f", ".").Stdout
}

func (s *site) expectText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if wanted, absent := strings.CutPrefix(s.Expand(part), "!"); strings.Contains(text, wanted) == absent {
			s.t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func aKeyLeavesStringData(s *site) {
	s.Write("app.yaml", helmChart("app", s.inline(secret("login", "user: a, oldToken: b, rotated: c"))))
	s.Apply()
	login := s.Object("v1", "Secret", "login")
	login.PatchAs("rotator", `{"stringData":{"rotated":"d"}}`)
	s.Write("app.yaml", helmChart("app", s.inline(secret("login", "user: a"))))
	s.expectText(s.plan(), "oldToken")
	s.Apply()
	login.Expect("{.data}", `{"rotated":"ZA==","user":"YQ=="}`)
}

func aHooksPVCIsAppliedOver(s *site) {
	chart := s.inline(strings.Replace(claim, "{name: data}", `{name: data, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}`, 1), showValues)
	s.put(chart, `serverSide: "false"`)
	s.awaitRevision(1)
	pvc := s.Object("v1", "PersistentVolumeClaim", "data")
	before := pvc.UID()
	s.put(chart, `serverSide: "false"`, "values: {a: b}")
	s.awaitRevision(2)
	pvc.Expect("{.metadata.uid}", before)
}

func aRenamedWorkloadGoesBeforeThePostHook(s *site) {
	s.put(s.inline(deployment, keelsontest.ConfigMap("old", "")))
	s.awaitRevision(1)
	s.put(s.inline(strings.Replace(deployment, "{name: web}", "{name: renamed}", 1), hook("post-upgrade")), "values: {hook: hold}")
	s.Object("apps/v1", "Deployment", "web").AwaitAbsent()
	s.ExpectHistory("app", "1 deployed, 2 pending-upgrade")
	s.Object("v1", "ConfigMap", "old").UID()
	s.release("hook")
	s.Object("v1", "ConfigMap", "old").AwaitAbsent()
}

func aPasswordThatIsGeneratedOnceStays(s *site) {
	chart := s.inline(secret("login", `user: a, {{ if .Release.IsInstall }}first: b,{{ end }} {{ if not (lookup "v1" "Secret" .Release.Namespace "login") }}second: c{{ end }}`))
	s.put(chart)
	s.awaitRevision(1)
	s.put(chart, "values: {a: b}")
	s.awaitRevision(2)
	s.Object("v1", "Secret", "login").Expect("{.data}", `{"first":"Yg==","second":"Yw==","user":"YQ=="}`)
}

func aFailedRevisionsFieldsGo(s *site) {
	s.check(s.installAsK3s(s.pack("1.0.0", templates(deployment)), nil))
	bad := strings.Replace(deployment, "{name: main,", "{name: main, args: [--bad], env: [{name: BAD}],", 1)
	s.put(s.inline(bad, hook("post-upgrade")), "values: {hook: fail}", "backOffLimit: 0")
	s.awaitHistory("1 deployed, 2 failed")
	s.put(s.inline(deployment))
	s.awaitRevision(3)
	s.Object("apps/v1", "Deployment", "web").Expect("{.spec.template.spec.containers[0].args}{.spec.template.spec.containers[0].env}", "")
}

func aJobThatBecomesAHookRuns(s *site) {
	const job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate, annotations: {%s}}\n" +
		"spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/migrate:%d}]}}}"
	s.put(s.inline(fmt.Sprintf(job, "", 1), showValues))
	s.awaitRevision(1)
	s.put(s.inline(fmt.Sprintf(job, "helm.sh/hook: pre-upgrade", 2), showValues))
	s.awaitRevision(2)
	s.Object("batch/v1", "Job", "migrate").Expect("{.spec.template.spec.containers[0].image} {.status.succeeded}", "registry.example.com/migrate:2 1")
}

func theLaterOfTwoObjectsWins(s *site) {
	s.put(s.inline(keelsontest.ConfigMap("twice", "earlier"), keelsontest.ConfigMap("twice", "later")), `serverSide: "false"`)
	s.awaitRevision(1)
	s.Object("v1", "ConfigMap", "twice").Expect("{.data.key}", "later")
}
