package operator_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func TestEvidenceOfAnOriginal(t *testing.T) {
	sandbox := sandboxtest.New(t, sandboxtest.WithNodes(0))
	c, err := cluster.Connect(t.Context(), sandbox.Config)
	must.Succeed(t, err)
	frontends, err := operator.Select(workflow.Frontends(workflow.Settings{}), []string{"installation"})
	must.Succeed(t, err)
	must.Succeed(t, operator.Prepare(t.Context(), c, frontends))

	workload := func(kind, name, image, account string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {serviceAccountName: %s, containers: [{name: main, image: %q}]}}}}`, kind, name, account, image)
	}
	lease := func(namespace string) string {
		return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: operator-lock, namespace: %s},
  spec: {holderIdentity: other, leaseDurationSeconds: 3600, renewTime: %q}}`, namespace, time.Now().UTC().Format(metav1.RFC3339Micro))
	}
	const image, mirrored = "quay.io/tigera/operator:v1", "registry.example.com/renamed:v1"
	admin := keelsontest.ClusterAdmin("admin")
	writer := keelsontest.Stream(strings.Replace(keelsontest.ClusterAdmin("writer"), "cluster-admin", "installations", 1),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: installations},
  rules: [{apiGroups: [operator.tigera.io], resources: [installations], verbs: [update]}]}`)
	const byLease = "the holder of Lease NAMESPACE/operator-lock"
	for name, test := range map[string]struct {
		objects []string
		want    string
	}{
		"a stray lease":                    {[]string{lease("NAMESPACE")}, ""},
		"all that a tenant can make":       {[]string{keelsontest.Tenant, lease("NAMESPACE"), workload("Deployment", "tigera-operator", image, "tenant")}, ""},
		"the lease of another operator":    {[]string{admin, lease("NAMESPACE"), workload("Deployment", "database", mirrored, "admin")}, ""},
		"the image, with the rights":       {[]string{writer, workload("Deployment", "calico", image, "writer")}, "Deployment NAMESPACE/calico"},
		"the same in a StatefulSet":        {[]string{admin, workload("StatefulSet", "calico", image, "admin")}, "StatefulSet NAMESPACE/calico"},
		"a renamed image, with the rights": {[]string{writer, lease("NAMESPACE"), workload("Deployment", "calico", mirrored, "writer")}, byLease},
		"a renamed image, with the name":   {[]string{admin, lease("NAMESPACE"), workload("Deployment", "tigera-operator", mirrored, "admin")}, byLease},
		"a lease in its own namespace": {
			[]string{"{apiVersion: v1, kind: Namespace, metadata: {name: tigera-operator}}", lease("tigera-operator")}, "the holder of Lease tigera-operator/operator-lock",
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.On(t, sandbox)
			e.Create(keelsontest.Stream(test.objects...))
			defer func() {
				apps, all := sandbox.Client.AppsV1(), metav1.ListOptions{}
				must.Succeed(t, apps.Deployments(e.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, all))
				must.Succeed(t, apps.StatefulSets(e.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, all))
				must.Succeed(t, sandbox.Client.CoordinationV1().Leases("tigera-operator").DeleteCollection(t.Context(), metav1.DeleteOptions{}, all))
			}()
			sandboxtest.Eventually(t, func() error { // The server takes a moment to see a binding.
				originals, err := operator.FindOriginals(t.Context(), c, frontends)
				if err == nil && originals["installation"] != e.Expand(test.want) {
					err = fmt.Errorf("the evidence is %q, want %q", originals["installation"], e.Expand(test.want))
				}
				return err
			})
		})
	}
}
