package helmchart_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	ownImage    = "registry.example.com/keelson:test"
	installJob  = "helm-install-app"
	deleteJob   = "helm-delete-app"
	podSpecPath = ".spec.template.spec"
)

// TestJobs uses a cluster without nodes, and plays the kubelet for each Job's pod.
func TestJobs(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t, sandboxtest.WithNodes(0))
	operator := startOperator(t, cluster, []string{"no_proxy=.example.com"}, "--helm-executor=job", "--default-job-image", ownImage,
		"--api-server-port=7443", `--job-tolerations=[{"key":"extra","operator":"Exists"}]`)
	together(t, cluster, map[string]func(*site){
		"shape":                       theJobIsShapedAsOnK3s,
		"install, upgrade and delete": jobsInstallUpgradeAndDelete,
		"sources":                     jobsReachEachKindOfSource,
		"order and apply":             jobsKeepOrderUnderApply,
		"policy":                      jobsKeepThePolicy,
		"policy for existing objects": aJobThatTakesObjectsOverRetries,
		"out of attempts":             aJobRunsOutOfAttempts,
		"guard":                       theGuardComesBeforeTheDeleteJob,
		"a new targetNamespace":       aJobReplacesARelease,
		"takeover":                    aJobOfK3sIsReplaced,
		"rollback":                    aRollbackRemovesTheJob,
		"no release":                  aJobThatLeavesNoReleaseRunsAgain,
		"unmanaged":                   anUnmanagedChartLosesItsJob,
		"terminating namespace":       aTerminatingNamespaceNeedsNoJob,
	})
	t.Run("back in process", func(t *testing.T) {
		s := newSite(t, cluster)
		s.put(s.inline(showValues))
		s.runJob(installJob)
		s.awaitRevision(1)
		operator.Interrupt()
		startOperator(t, cluster, nil, "-n", s.Namespace, "--job-cluster-role", "edit")
		s.awaitNoJobs()
		s.chart.Await("{.status.jobName}"+readyMessage, "revision 1 of demo 1.0.0")

		s.chart.Patch(`{"spec":{"jobImage":" registry.example.com/klipper-helm:v1 "}}`)
		s.job(installJob).Await("{"+podSpecPath+".containers[0].image}", "registry.example.com/klipper-helm:v1")
		s.binding().Expect("{.roleRef.name}", "edit")
	})
}

func (s *site) job(name string) keelsontest.Object { return s.Object("batch/v1", "Job", name) }

func (s *site) binding() keelsontest.Object {
	return s.Object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "helm-NAMESPACE-app")
}

func (s *site) awaitNoJobs() {
	s.t.Helper()
	for _, o := range []keelsontest.Object{
		s.job(installJob), s.job(deleteJob), s.binding(), s.Object("v1", "ServiceAccount", "helm-app"),
		s.Object("v1", "Secret", "chart-values-app"), s.Object("v1", "ConfigMap", "chart-content-app"),
	} {
		o.AwaitAbsent()
	}
}

func theJobIsShapedAsOnK3s(s *site) {
	// The Job is made although this process cannot fetch the chart.
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{TLS: true})
	s.Create(stream(secret("login", "username: u, password: p, v: 'a: 1', .dockerconfigjson: '{}'"), config("valuesContent: 'b: 1', forceConflicts: true, failurePolicy: retry")))
	s.put("chart: demo", "repo: "+repository.URL, "version: 1.2.3", "targetNamespace: NAMESPACE", "createNamespace: true", "takeOwnership: true",
		"bootstrap: true", "timeout: 90s", "backOffLimit: 7", "driver: configmap", "set: {z: 3, a: 'x,y', m: 'null', d: '$(NAME)'}", "values: {a: 1}",
		"valuesSecrets: [{name: login, keys: [v]}]", "authSecret: {name: login}", "dockerRegistrySecret: {name: login}", fmt.Sprintf("repoCA: %q", repository.CA),
		"securityContext: {runAsUser: 7}")
	s.chart.Await("{.status.jobName}", installJob)
	s.chart.Expect(keelsontest.Condition("JobCreated", "status")+" "+keelsontest.Condition("JobCreated", "reason"), "True Job created")
	s.awaitEvent("Normal ApplyJob helm-controller: Applying HelmChart using Job NAMESPACE/helm-install-app")

	job, err := s.Cluster.Client.BatchV1().Jobs(s.Namespace).Get(s.t.Context(), installJob, metav1.GetOptions{})
	s.check(err)
	pod, container := job.Spec.Template.Spec, job.Spec.Template.Spec.Containers[0]
	hash := job.Spec.Template.Annotations[helmv1.AnnotationConfigHash]
	if !regexp.MustCompile(`^SHA256=[0-9A-F]{64}$`).MatchString(hash) {
		s.t.Fatalf("the configHash is %q", hash)
	}
	env, mounts, files := map[string]string{}, map[string]string{}, map[string][]string{}
	for _, variable := range container.Env {
		if name := strings.ToLower(variable.Name); variable.Name == "no_proxy" || !strings.HasSuffix(name, "_proxy") {
			env[variable.Name] = variable.Value
		}
	}
	for i, mount := range container.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
		if mount.Name == "values" || mount.Name == "dockerconfig" {
			files[mount.Name] = slices.Sorted(maps.Keys(s.filesOf(pod.Volumes[i])))
		}
	}
	if diff := cmp.Diff([]any{
		[]string{
			"install", "--namespace", s.Namespace, "--create-namespace", "--take-ownership", "--version", "1.2.3",
			"--set-string", `a=x\,y`, "--set-string", "d=$$(NAME)", "--set", "m=null", "--set", "z=3",
		},
		map[string]string{
			"NAME": "app", "VERSION": "1.2.3", "REPO": repository.URL, "HELM_DRIVER": "configmap", "CHART_NAMESPACE": s.Namespace, "CHART": "app/demo",
			"HELM_VERSION": "", "TARGET_NAMESPACE": s.Namespace, "AUTH_PASS_CREDENTIALS": "false", "INSECURE_SKIP_TLS_VERIFY": "false", "PLAIN_HTTP": "false",
			"FAILURE_POLICY": "retry", "SERVER_SIDE": "auto", "FORCE_CONFLICTS": "true", "EXPECTED_RELEASE_REVISION": "", "CONFIG_HASH": hash[7:70], "TIMEOUT": "1m30s",
			"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "7443", "BOOTSTRAP": "true", "no_proxy": ".example.com",
		},
		map[string]string{
			"klipper-helm": "/home/klipper-helm/.helm", "klipper-cache": "/home/klipper-helm/.cache", "klipper-config": "/home/klipper-helm/.config", "tmp": "/tmp",
			"values": "/config", "content": "/chart", "auth": "/auth", "dockerconfig": "/home/klipper-helm/.docker",
		},
		map[string][]string{"dockerconfig": {"config.json"}, "values": {
			"ca-file.pem", "values-0-001-HelmChart-Values.yaml", "values-0-002-HelmChart-ValuesSecret.yaml", "values-1-000-HelmChartConfig-ValuesContent.yaml",
		}},
	}, []any{container.Args, env, mounts, files}); diff != "" {
		s.t.Error(diff)
	}
	for field, want := range map[string]string{
		".containers[0].name": "helm", ".containers[0].image": ownImage, ".containers[0].securityContext": `{"runAsUser":7}`,
		".containers[0].resources": `{"limits":{"cpu":"32","memory":"32G"},"requests":{"cpu":"100m","memory":"10M"}}`,
		".securityContext":         `{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}`,
		".nodeSelector":            `{"kubernetes.io/os":"linux","node-role.kubernetes.io/control-plane":"true"}`,
		".hostNetwork":             "true", ".restartPolicy": "OnFailure", ".serviceAccountName": "helm-app", ".priorityClassName": "system-cluster-critical",
		".tolerations[*].key": "node.kubernetes.io/not-ready node.kubernetes.io/network-unavailable node.cloudprovider.kubernetes.io/uninitialized " +
			"CriticalAddonsOnly node-role.kubernetes.io/etcd node-role.kubernetes.io/control-plane node-role.kubernetes.io/master extra",
	} {
		s.job(installJob).Expect("{"+podSpecPath+field+"}", want)
	}
	s.job(installJob).Expect(`{.spec.backoffLimit} {.metadata.labels.helmcharts\.helm\.cattle\.io/chart}{.metadata.ownerReferences}`, "7 app")
	s.binding().Expect("{.roleRef.name} {.subjects[0].namespace}/{.subjects[0].name}", "cluster-admin NAMESPACE/helm-app")
	s.Object("v1", "Secret", "chart-values-app").Expect("{.type}", "helmcharts.helm.cattle.io/values")
	s.chart.AwaitContains(readyMessage, "cannot be scheduled")
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.awaitNoJobs()
}

func jobsInstallUpgradeAndDelete(s *site) {
	spec, want := s.layered()
	s.put(spec...)
	s.runJob(installJob)
	s.awaitRevision(1)
	s.shown.Expect(shownValues, want)
	s.shown.Delete()
	s.shown.Await(shownValues, want)

	s.job(installJob).Delete() // The usual way to ask for an upgrade.
	s.runJob(installJob)
	s.awaitRevision(2)

	s.Create(secret("two", "a: 'k7: changed'"))
	s.runJob(installJob)
	s.awaitRevision(3)
	s.shown.Expect(shownValues, strings.Replace(want, `"k7":7`, `"k7":"changed"`, 1))

	s.chart.Patch(`{"spec":{"backOffLimit":5}}`) // Another Job, and the same release.
	s.runJob(installJob)
	s.job(installJob).Await("{.status.succeeded}", "1")
	s.ExpectHistory("app", "1 superseded, 2 superseded, 3 deployed")

	s.Object("v1", "Secret", "one").Delete()
	s.chart.Delete()
	s.chart.Await("{.status.jobName}", deleteJob)
	s.job(installJob).ExpectAbsent()
	s.runJob(deleteJob)
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "")
	s.shown.ExpectAbsent()
	s.awaitNoJobs()
	s.awaitEvent("Normal RemoveJob helm-controller: Uninstalled")
}

func jobsReachEachKindOfSource(s *site) {
	sources := s.sources()
	for version, spec := range sources {
		s.Create(helmChart("v"+version, spec))
	}
	for version := range sources {
		s.runJob("helm-install-v" + version)
	}
	for version := range sources {
		s.Object("helm.cattle.io/v1", "HelmChart", "v"+version).Await(readyMessage, "revision 1 of demo "+version)
	}
}

func jobsKeepOrderUnderApply(s *site) {
	s.WriteChart("kinds", templates(widgetCRD("", "v1")))
	s.WriteChart("demo", templates(widget("a"), showValues))
	s.Write("all.yaml", stream(helmChart("app", "chart: charts/demo", "set: {text: 'a$$b$(NAME)'}"), helmChart("kinds", "chart: charts/kinds")))
	apply := s.Start(applyAll...)
	s.chart.AwaitContains(readyMessage, "waits for kinds (CRD)")
	s.job(installJob).ExpectAbsent()
	s.runJob("helm-install-kinds")
	s.runJob(installJob)
	if result := apply.Wait(); result.Code != 0 {
		s.t.Fatal(result)
	}
	s.shown.Expect(shownValues, `{"text":"a$$b$(NAME)"}`)

	s.WriteChart("demo", templates(showValues))
	apply = s.Start(applyAll...)
	s.runJob(installJob)
	if result := apply.Wait(); result.Code != 0 {
		s.t.Fatal(result)
	}
	s.ExpectHistory("app", "1 superseded, 2 deployed")
	s.widget("a").AwaitAbsent()
}

// jobsKeepThePolicy restarts one container, as the kubelet does. No hook can run without a node.
const policy = "{" + podSpecPath + `.containers[0].env[?(@.name=="FAILURE_POLICY")].value}`

func aJobThatTakesObjectsOverRetries(s *site) {
	s.Create(existing)
	s.put(s.inline(showValues), "takeOwnership: true")
	s.job(installJob).Await(policy, "retry")
}

func jobsKeepThePolicy(s *site) {
	s.put(s.inline(showValues, hook("pre-upgrade")))
	s.runJob(installJob)
	s.awaitRevision(1)
	s.job(installJob).Expect(policy, "reinstall")
	s.chart.Patch(`{"spec":{"values":{"a":1},"timeout":"1h"}}`)
	process := s.startPod(s.awaitPod("job-name=" + installJob))
	process.AwaitOutput(s.t, "hook Pod")
	process.Kill()

	uid := s.job(installJob).UID()
	s.chart.Patch(`{"spec":{"timeout":"100ms"}}`)
	s.awaitAnotherJob(uid)
	pod := s.awaitPod("job-name=" + installJob)
	s.job(installJob).Expect(policy, "retry")
	for range 3 {
		if result := s.startPod(pod).Wait(); result.Code != 1 || !strings.Contains(result.Stderr, "timed out after 100ms") {
			s.t.Fatal(result)
		}
	}
	s.ExpectHistory("app", "1 deployed, 2 failed, 3 failed, 4 failed, 5 failed")

	uid = s.job(installJob).UID()
	s.chart.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	s.awaitAnotherJob(uid)
	s.job(installJob).Expect(policy, "reinstall")
	s.runJob(installJob)
	s.awaitRevision(1)
	s.shown.Expect(shownValues, `{"a":1}`)
}

func (s *site) awaitAnotherJob(uid string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if now := s.job(installJob).Field("{.metadata.uid}"); now == "" || now == uid {
			return fmt.Errorf("the Job has not been replaced: %s", s.chart.Field("{.status}"))
		}
		return nil
	})
}

func aJobRunsOutOfAttempts(s *site) {
	s.put(s.inline(`{{ fail "no good" }}`), "backOffLimit: 0")
	s.endPod(s.awaitPod("job-name="+installJob), corev1.PodFailed)
	s.chart.Await(failedReason, "Job failed")
	s.chart.AwaitContains(readyMessage, "no good; to start a new Job, run: keelson retry app")
	s.awaitEvent("Warning JobFailed")
	uid := s.job(installJob).UID()
	s.OK("retry", "app", "-n", "NAMESPACE", "--record-only")
	s.awaitAnotherJob(uid)
}

func theGuardComesBeforeTheDeleteJob(s *site) {
	s.put(s.inline(claim))
	s.runJob(installJob)
	s.chart.Delete()
	s.chart.AwaitContains(readyMessage, "deleting PersistentVolumeClaim NAMESPACE/data would lose its volume")
	s.job(deleteJob).ExpectAbsent()
	s.chart.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	s.runJob(deleteJob)
	s.chart.AwaitAbsent()
}

func aJobOfK3sIsReplaced(s *site) {
	archive := s.pack("1.0.0", templates(showValues))
	s.check(s.installAsK3s(archive, map[string]any{"a": 1}))
	s.Create(stream(secret("chart-values-app", "values-01_HelmChart.yaml: 'a: 0'"), `apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-app, labels: {helmcharts.helm.cattle.io/chart: app}}
spec: {suspend: true, template: {spec: {restartPolicy: OnFailure, containers: [{name: helm, image: registry.example.com/klipper-helm}]}}}`))
	s.put(content(archive), "values: {a: 1}")
	s.runJob(installJob)
	s.awaitRevision(1)
	s.record(1).Expect(`{.metadata.labels.helmcharts\.helm\.cattle\.io/configHash}`, s.job(installJob).Field("{"+podSpecPath+`.containers[0].env[?(@.name=="CONFIG_HASH")].value}`))
}

func aJobThatLeavesNoReleaseRunsAgain(s *site) {
	s.put(s.inline(showValues))
	pod := s.awaitPod("job-name=" + installJob)
	uid := s.job(installJob).UID()
	s.endPod(pod, corev1.PodSucceeded)
	s.chart.AwaitContains(readyMessage, "has finished, but there is no release")
	s.awaitAnotherJob(uid)
}

func anUnmanagedChartLosesItsJob(s *site) {
	s.put(s.inline(showValues))
	s.runJob(installJob)
	s.chart.Patch(`{"metadata":{"annotations":{"helmcharts.helm.cattle.io/unmanaged":"true"}}}`)
	s.awaitNoJobs()
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.ExpectHistory("app", "1 deployed")
}

func aTerminatingNamespaceNeedsNoJob(s *site) {
	s.put(s.inline(showValues), "targetNamespace: NAMESPACE-target", "createNamespace: true")
	s.runJob(installJob)
	s.awaitRevision(1)
	s.Object("v1", "Namespace", "NAMESPACE").Delete()
	s.chart.AwaitAbsent()
	s.Object("v1", "ConfigMap", "NAMESPACE-target/shown").ExpectAbsent()
	s.binding().ExpectAbsent()
}
