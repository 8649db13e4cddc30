package helmchart_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const (
	tenantImage   = "jobImage: registry.example.com/tenant:1"
	deniedToUser  = `User "system:serviceaccount:NAMESPACE:tenant" cannot`
	foreignConfig = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAMESPACE, namespace: kube-system}"
)

func TestTenants(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t, sandboxtest.WithNodes(0))
	open := startOperator(t, cluster, nil)
	t.Run("an account of one namespace gets its Job without the flags", func(t *testing.T) {
		s := newSite(t, cluster)
		s.Create(keelsontest.Tenant)
		s.put(s.inline(showValues), tenantImage, "serviceAccountName: tenant")
		s.job(installJob).Await("{"+podSpecPath+".serviceAccountName}", "tenant")
		s.chart.Delete()
		s.chart.AwaitAbsent()
		s.awaitNoJobs()
	})
	withRights, withoutRights := newSite(t, cluster), newSite(t, cluster)
	withRights.Create(keelsontest.Tenant)
	for _, s := range []*site{withRights, withoutRights} {
		s.put(s.inline(showValues), tenantImage)
		s.job(installJob).Await("{"+podSpecPath+".serviceAccountName}", "helm-app")
	}
	open.Interrupt()

	proxies := []string{"http_proxy=http://user:hunter2@127.0.0.1:1", "no_proxy=.example.com"}
	operator := startOperator(t, cluster, proxies, keelsontest.TenantFlags...)
	t.Log("the flags take away the bindings of earlier Jobs")
	withoutRights.awaitNoJobs()
	withRights.binding().AwaitAbsent()
	withRights.job(installJob).Await("{"+podSpecPath+".serviceAccountName}", "tenant")

	together(t, cluster, map[string]func(*site){
		"in process":         aTenantsChartStaysInItsNamespace,
		"Job":                aTenantsJobRunsAsTheTenant,
		"host access":        aTenantsJobGetsNothingOfItsNode,
		"no right to Jobs":   aJobNeedsTheRightToCreateIt,
		"the account's gone": aChartOutlivesItsAccount,
	})

	t.Run("commands keep to the flags while the operator is down", func(t *testing.T) {
		operator.Interrupt()
		s := newSite(t, cluster)
		s.Create(keelsontest.Tenant)
		s.Write("app.yaml", helmChart("app", s.inline(foreignConfig)))
		if planned := s.OK("plan", "-f", "."); !strings.Contains(planned.Stdout, s.Expand(deniedToUser)) {
			t.Errorf("the plan does not tell of the refusal: %s", planned)
		}
		s.Fails(applyAll, deniedToUser)
		s.Object("v1", "ConfigMap", "kube-system/NAMESPACE").ExpectAbsent()
	})
}

func aTenantsChartStaysInItsNamespace(s *site) {
	s.Create(keelsontest.Tenant)
	for name, spec := range map[string]string{
		"object":    s.inline(foreignConfig),
		"lookup":    s.inline(`{{ $_ := lookup "v1" "Secret" "kube-system" "" }}`),
		"crds":      content(s.pack("1.0.0", map[string]string{"crds/widgets.yaml": widgetCRD("", "v1")})),
		"namespace": s.inline(showValues) + ", targetNamespace: NAMESPACE-new, createNamespace: true",
	} {
		s.Create(helmChart(name, spec))
		chart := s.Object("helm.cattle.io/v1", "HelmChart", name)
		chart.AwaitContains(readyMessage, deniedToUser)
		chart.Delete()
		chart.AwaitAbsent()
	}
	s.Object("v1", "ConfigMap", "kube-system/NAMESPACE").ExpectAbsent()
	s.Object("v1", "Namespace", "NAMESPACE-new").ExpectAbsent()
	s.crd().ExpectAbsent()

	s.put(s.inline(showValues), "createNamespace: true")
	s.awaitRevision(1)
	s.chart.Delete()
	s.chart.AwaitAbsent()
	s.shown.ExpectAbsent()
}

func aTenantsJobRunsAsTheTenant(s *site) {
	s.Create(keelsontest.Tenant)
	s.put(s.inline(showValues), tenantImage)
	pod := s.awaitPod("job-name=" + installJob).Spec
	hasLogin := slices.ContainsFunc(pod.Containers[0].Env, func(v corev1.EnvVar) bool { return strings.Contains(v.Value, "hunter2") })
	if pod.ServiceAccountName != "tenant" || pod.PriorityClassName != "" || hasLogin {
		s.t.Fatalf("the pod has more than the tenant: %+v", pod)
	}
	s.binding().ExpectAbsent()
	s.runJob(installJob)
	s.awaitRevision(1)
	s.chart.Delete()
	s.runJob(deleteJob)
	s.chart.AwaitAbsent()
	s.shown.ExpectAbsent()
	s.awaitNoJobs()
}

func aTenantsJobGetsNothingOfItsNode(s *site) {
	s.Create(stream(keelsontest.Tenant, keelsontest.ClusterAdmin("admin")))
	for reason, field := range map[string]string{
		"host namespaces":          "bootstrap: true",
		"privileged":               "securityContext: {privileged: true}",
		"non-default capabilities": "securityContext: {capabilities: {add: [SYS_ADMIN]}}",
		"forbidden sysctls":        "podSecurityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}",
	} {
		s.put(s.inline(showValues), tenantImage, field)
		s.chart.AwaitContains(readyMessage, "its Job would have access to its node ("+reason+")")
		s.job(installJob).ExpectAbsent()
	}
	s.put(s.inline(showValues), tenantImage, "bootstrap: true", "serviceAccountName: admin")
	s.job(installJob).Await("{"+podSpecPath+".hostNetwork}", "true")
	s.put(s.inline(showValues), tenantImage, "bootstrap: true")
	s.awaitNoJobs()
	s.chart.Delete()
	s.chart.AwaitAbsent()
}

func aJobNeedsTheRightToCreateIt(s *site) {
	s.Create(stream(strings.Replace(keelsontest.Tenant, "ClusterRole, name: cluster-admin", "Role, name: data", 1), `apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: data}
rules: [{apiGroups: [""], resources: [secrets, configmaps], verbs: ["*"]}]`))
	s.put(s.inline(showValues), tenantImage)
	s.chart.AwaitContains(readyMessage, deniedToUser+` get resource "jobs"`)
	s.job(installJob).ExpectAbsent()
}

func aChartOutlivesItsAccount(s *site) {
	s.Create(keelsontest.Tenant)
	s.put(s.inline(showValues), tenantImage)
	s.job(installJob).Await("{.metadata.name}", installJob)
	s.Object("v1", "Namespace", "NAMESPACE").Delete()
	s.chart.AwaitAbsent()
}
