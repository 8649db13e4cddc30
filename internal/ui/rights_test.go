package ui_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const readerRoles = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: read-all}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: read-addons}
rules: [{apiGroups: [keelson.dev, helm.cattle.io], resources: ["*"], verbs: [get, list, watch]}]`

// account returns the kubeconfig of a new service account with bindings of one kind to ClusterRoles.
func account(e *keelsontest.Env, name, binding string, roles ...string) string {
	e.Create("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: " + name + "}")
	for _, role := range roles {
		e.Create(fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata: {name: %[2]s-%[3]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[3]s}
subjects: [{kind: ServiceAccount, name: %[2]s, namespace: NAMESPACE}]`, binding, name, role))
	}
	token, err := e.Cluster.Client.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.T.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must.Succeed(e.T, err)
	return kubeconfigWith(e, func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.Token = token.Status.Token })
}

func TestUsersWhoMayOnlyRead(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Create(readerRoles)
	reader, viewer := account(e, "reader", "ClusterRoleBinding", "read-all"), account(e, "viewer", "ClusterRoleBinding", "view", "read-addons")
	tenant, stranger := account(e, "tenant", "RoleBinding", "view", "read-addons"), account(e, "stranger", "ClusterRoleBinding", "view")
	e.ChartOf("web", keelsontest.Deployment("web", ""))
	e.ChartOf("search", keelsontest.Deployment("search", "image-pull"))
	e.ChartOf("reports")
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("web", ""), keelsontest.HelmChart("search", "web"), keelsontest.HelmChart("reports", "search")))
	e.Start("apply", "-f", ".")
	e.Object("helm.cattle.io/v1", "HelmChart", "search").AwaitContains(keelsontest.Condition("Ready", "message"), "image pull failed")

	b := openBrowser(t, "about:blank")
	open := func(flags ...string) {
		_, url := serve(e, flags...)
		b.do(chromedp.Navigate(url))
	}
	followTheWait := func() {
		t.Helper()
		b.awaitText(`.drawing [data-id$="/web"]`, "Ready")
		b.awaitText(box("search"), "Degraded")
		b.click(box("reports"))
		b.awaitText("#cause", "waits for search", "image pull failed", "Next: Check the image")
	}

	open("--kubeconfig", reader)
	followTheWait()
	b.click(box("web"))
	b.awaitText("#history", "deployed")
	b.await("'notices: ' + document.querySelectorAll('.notice, .warning').length", "notices: 0")
	b.await(colourOfWeb, green)

	open("--kubeconfig", viewer)
	followTheWait()
	b.awaitText("#notices", "as last recorded", "may not list Secrets", "Cannot tell whether an operator is running")
	b.await(colourOfWeb, grey)
	b.awaitText(box(e.Namespace), "Degraded · AddonSet") // The cause is given only where it is.
	b.photograph("viewer")

	open("--kubeconfig", tenant, "-n", e.Namespace)
	followTheWait()
	b.awaitText("#notices", "you may not list AddonSet", "HelmChart only in "+e.Namespace)

	open("--kubeconfig", stranger)
	b.awaitText("main", "no add-ons that you may read")
	b.awaitText("#hidden", "AddonSet", "HelmChart")
}
