package install_test

import (
	"os"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestTheExampleRoleIsEnough(t *testing.T) {
	e := keelsontest.New(t)
	role, err := os.ReadFile("../../examples/rights/helmchart.yaml")
	must.Succeed(t, err)
	e.Create(string(role))
	e.OK("install", "--image", image, "--set", "clusterRole=keelson-helmchart", "--timeout", "1m")

	// No pod of the sandbox really runs, so the operator runs here with the pod's account.
	token, err := e.Cluster.Client.CoreV1().ServiceAccounts("keelson-system").CreateToken(t.Context(), "keelson", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must.Succeed(t, err)
	config, err := clientcmd.LoadFromFile(e.Cluster.Kubeconfig)
	must.Succeed(t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must.Succeed(t, clientcmd.WriteToFile(*config, kubeconfig))
	operator := e.Operator("--apis", "helmchart", "--kubeconfig", kubeconfig)

	e.ChartOf("web", keelsontest.Deployment("web", ""), keelsontest.ConfigMap("web", "kept"))
	e.Write("web.yaml", keelsontest.HelmChart("web", ""))
	says(t, e.Apply().Stderr, "holds the lease; watching")
	e.ChartOf("web", keelsontest.Deployment("web", ""))
	e.Apply()
	e.Object("v1", "ConfigMap", "web").AwaitAbsent()
	e.OK("delete", "-f", ".", "--timeout", "1m")
	e.ExpectHistory("web", "")
	if result := operator.Interrupt(); result.Code != 0 {
		t.Error(result)
	}
	e.OK("uninstall")
}
