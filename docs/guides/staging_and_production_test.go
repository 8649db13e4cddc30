package guides

import (
	"fmt"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestStagingAndProduction(t *testing.T) {
	g := newGuide(t, "staging-and-production")
	production := keelsontest.On(t, sandboxtest.New(t))
	both, path := clientcmdapi.NewConfig(), t.TempDir()+"/kubeconfig"
	for name, e := range map[string]*keelsontest.Env{"staging": g.Env, "production": production} {
		own := must.Get(clientcmd.LoadFromFile(e.Cluster.Kubeconfig))
		context := own.Contexts[own.CurrentContext]
		both.Clusters[name], both.AuthInfos[name] = own.Clusters[context.Cluster], own.AuthInfos[context.AuthInfo]
		both.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	must.Succeed(t, clientcmd.WriteToFile(*both, path))
	g.ServeGit()
	g.ServeWebChart()
	g.Sh(fmt.Sprintf("KUBECONFIG=%q\ngit clone https://git.example.com/platform.git .", path))

	expect := func(e *keelsontest.Env, want string) {
		t.Helper()
		e.Object("apps/v1", "Deployment", "default/web").Expect("{.spec.replicas} of {.spec.template.spec.containers[0].image}", want)
	}
	g.After("Try web 1.1.0", func() {
		expect(g.Env, "1 of registry.example.com/web:1.1.0")
		expect(production, "3 of registry.example.com/web:1.0.0")
	})
	g.Follow()
	expect(production, "3 of registry.example.com/web:1.1.0")

	t.Log("a folder that was applied by hand goes over to Git with no new revision")
	g.Sh(`keelson init staging --git https://git.example.com/platform.git --secret git-credentials
echo 'resources: [../base, root.yaml]' >staging/kustomization.yaml
git add .
git commit -m 'Follow Git'
git push origin HEAD
kubectl --context staging -n keelson-system create secret generic git-credentials --from-literal=username=git --from-literal=password="$GIT_TOKEN"
keelson apply -f staging --context staging --prune --timeout 1m`)
	g.Object("helm.cattle.io/v1", "HelmChart", "web").Expect(`{.metadata.labels.kustomize\.toolkit\.fluxcd\.io/name}`, "root")
	g.ExpectHistory("web", "1 superseded, 2 deployed")
}
