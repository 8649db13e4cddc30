package health_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

const (
	jobRecord = `{.metadata.annotations.keelson\.dev/jobs}`
	// longTTL lets a test choose the moment at which a Job expires, by deleting it.
	longTTL = 3600
)

func job(trouble string, ttl int) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: NAMESPACE}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: %d
  template:
    metadata: {labels: {%s: %q}}
    spec: {restartPolicy: Never, containers: [{name: main, image: "example.test/migrate:1"}]}`, ttl, sandbox.SimulateLabel, trouble)
}

func dependant(name, on string) string {
	return strings.Replace(configMap(name, "x"), "metadata: {", "metadata: {annotations: {keelson.dev/depends-on: "+on+"}, ", 1)
}

// putWithDependant installs the objects, and has the ConfigMap after depend on the Job migrate.
func (f folder) putWithDependant(objects ...string) {
	f.put(f.write(f.Env, objects...), dependant("after", "Job/NAMESPACE/migrate"))
}

func (f folder) migrate() keelsontest.Object { return f.Object("batch/v1", "Job", "migrate") }

func (f folder) expire() {
	f.migrate().Delete()
	f.migrate().AwaitAbsent()
}

// expectRuns fails the test unless work creates the Job that many times.
func (f folder) expectRuns(want int, work func()) {
	f.T.Helper()
	runs := slices.DeleteFunc(f.Writes(work), func(r sandbox.Request) bool {
		return r.Resource != "jobs" || r.DryRun || r.Namespace != f.Namespace || r.Code != 201
	})
	if len(runs) != want {
		f.T.Fatalf("the Job was created %d times, want %d", len(runs), want)
	}
}

func TestAFailedJobStaysFailedAfterItsTTL(t *testing.T) {
	forInstallers(t, []string{"set", "HelmChart", "HelmRelease", "Kustomization", "healthChecks", "layer"}, func(f folder) {
		failure := f.Expand("Job NAMESPACE/migrate failed")
		f.putWithDependant(job("fail", 0))
		f.expectRuns(1, func() {
			f.Fails(f.applying(), failure)
			f.migrate().AwaitAbsent()
			f.Fails(f.applying(), failure)
		})
		// Whether the message has the container's exit code depends on whether its pod was read in time.
		status := f.Run("status")
		if !regexp.MustCompile(`migrate.* failed: .*backoff limit.*keelson retry`).MatchString(status.Stdout) {
			f.T.Fatalf("status does not tell of the failure:\n%s", status)
		}
		if said := status.Stdout + status.Stderr; strings.Contains(said, "kubectl logs") || strings.Contains(said, "pod migrate-") {
			f.T.Fatalf("status names a pod that is gone:\n%s", status)
		}
		f.Object("v1", "ConfigMap", "after").ExpectAbsent()
		f.expectRuns(1, func() { f.Fails(f.retrying(), failure) })
	})
}

func TestAFailedCheckPointsToTheAddonThatHasTheJob(t *testing.T) {
	forInstallers(t, []string{"Kustomization", "HelmChart"}, func(f folder) {
		f.Write("repo/checker/all.yaml", configMap("checker", "1"))
		f.put(f.write(f.Env, job("fail", 0)), kustomization("checker", "healthChecks: [{apiVersion: batch/v1, kind: Job, name: migrate, namespace: NAMESPACE}]"))
		f.Fails(f.applying(), "migrate failed")
		f.migrate().AwaitAbsent()
		if why := f.Run("why", "checker"); !strings.Contains(why.Stdout, "keelson retry app") || strings.Contains(why.Stdout, "retry checker") {
			f.T.Fatalf("the cause is not at app:\n%s", why)
		}
	})
}

func TestAJobThatSucceededRunsAgainOnlyIfItChanges(t *testing.T) {
	forInstallers(t, []string{"set", "HelmChart", "HelmRelease", "Kustomization"}, func(f folder) {
		f.putWithDependant(job("", 0), configMap("other", "1"))
		f.expectRuns(1, func() { f.OK(f.applying()...) })
		f.Object("v1", "ConfigMap", "after").UID()
		f.migrate().AwaitAbsent()
		f.ExpectNoWrites(func() { f.OK(f.applying()...) })

		f.put(f.write(f.Env, job("", 0), configMap("other", "2")), dependant("after", "Job/NAMESPACE/migrate"), dependant("later", "Job/NAMESPACE/migrate"))
		if plan := f.OK(f.command("plan")...); strings.Contains(plan.Stdout, "+ Job") {
			f.T.Fatalf("the plan runs the Job again:\n%s", plan)
		}
		f.expectRuns(0, func() { f.OK(f.applying()...) })
		f.Object("v1", "ConfigMap", "other").Expect("{.data.key}", "2")
		f.Object("v1", "ConfigMap", "later").UID()

		f.putWithDependant(strings.Replace(job("", 0), "migrate:1", "migrate:2", 1), configMap("other", "2"))
		if plan := f.OK(f.command("plan")...); !strings.Contains(plan.Stdout, "+ Job") {
			f.T.Fatalf("the plan does not run the changed Job:\n%s", plan)
		}
		f.expectRuns(1, func() { f.OK(f.applying()...) })
	})
}

func TestAJobThatEndedUnseenIsNoSuccess(t *testing.T) {
	forInstallers(t, []string{"set", "HelmChart"}, func(f folder) {
		f.put(f.write(f.Env, job("hold", longTTL)))
		f.OK(f.applying("--no-wait")...)
		f.expire()
		f.expectRuns(0, func() {
			// A set that was applied with --no-wait does not judge its own objects.
			if status := f.Run("status"); f.kind != "AddonSet" && !strings.Contains(status.Stdout, "Failed") {
				f.T.Fatalf("status does not call it failed:\n%s", status)
			}
			said := f.Fails(f.applying(), "was deleted before its result was recorded", "keelson retry").Stderr
			_, rest, _ := strings.Cut(said, "keelson.dev/job-succeeded=")
			f.addon().Patch(fmt.Sprintf(`{"metadata":{"annotations":{"keelson.dev/job-succeeded":%q}}}`, strings.Fields(rest)[0]))
			f.OK(f.applying()...)
		})
	})
}

func TestAJobThatExpiredBeforeRunsWereRecordedStaysReady(t *testing.T) {
	forInstallers(t, []string{"set", "Kustomization"}, func(f folder) {
		f.put(f.write(f.Env, job("", 0), configMap("other", "1")))
		f.OK(f.applying()...)
		f.migrate().AwaitAbsent()
		f.addon().Patch(`{"metadata":{"annotations":{"keelson.dev/jobs":null}}}`)
		f.OK(f.command("plan", "--exit-code")...)
		f.expectRuns(0, func() {
			f.OK(f.applying()...)
			f.put(f.write(f.Env, job("", 0), configMap("other", "2")))
			f.OK(f.applying()...)
		})
	})
}

func TestRetryReplacesAFailedJobThatStillExists(t *testing.T) {
	forInstallers(t, []string{"set", "HelmChart", "HelmRelease"}, func(f folder) {
		f.put(f.write(f.Env, strings.Replace(job("fail", 0), "ttlSecondsAfterFinished: 0", "", 1)))
		f.Fails(f.applying(), "migrate failed")
		f.expectRuns(1, func() { f.Fails(f.retrying(), "migrate failed") })
	})
}

func TestAnOperatorKeepsAJobsVerdictOverARestart(t *testing.T) {
	f := newFolder(t, "HelmChart")
	operator := f.Operator()
	f.putWithDependant(job("fail", 0))
	f.Fails(f.applying(), "migrate failed")
	f.migrate().AwaitAbsent()
	f.addon().AwaitContains(jobRecord, "failed")
	operator.Interrupt()
	f.expectRuns(1, func() {
		f.Operator()
		f.Fails(f.applying(), "migrate failed")
		f.Fails(f.retrying(), "migrate failed")
	})
	f.Object("v1", "ConfigMap", "after").ExpectAbsent()
}

func TestAHookThatFailsAndExpiresAtOnceFailsTheRelease(t *testing.T) {
	f := newFolder(t, "HelmRelease")
	hook := strings.Replace(job("fail", 0), "metadata: {", "metadata: {annotations: {helm.sh/hook: pre-install}, ", 1)
	f.put(f.write(f.Env, hook, configMap("app", "1")))
	f.Fails(f.applying(), "migrate failed")
	f.Object("v1", "ConfigMap", "app").ExpectAbsent()
}

func TestAJobThatNoAddonAppliesKeepsItsVerdict(t *testing.T) {
	f := newFolder(t, "healthChecks")
	f.Create(job("", longTTL))
	f.put(f.write(f.Env, configMap("app", "1")))
	f.OK(f.applying()...)
	f.expire()
	f.OK(f.applying()...)

	f.Create(job("fail", longTTL))
	f.Fails(f.applying(), "migrate failed")
	f.expire()
	f.Fails(f.applying(), "migrate failed")
}
