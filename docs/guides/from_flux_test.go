package guides

import (
	"fmt"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

const (
	fluxRoot = `{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {url: "https://git.example.com/platform.git", ref: {branch: main}, interval: 1m, secretRef: {name: flux-system}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {sourceRef: {kind: GitRepository, name: flux-system}, path: ./clusters/production, prune: true, interval: 10m}`

	fluxController = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux}}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: manager, image: "registry.example.com/fluxcd/%[1]s:%[2]s", args: [%[3]s]}]}`

	fluxRelease = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: default}
spec: {url: "https://charts.example.com", interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: default}
spec: {interval: 1h, chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}}`

	// fluxBootstrap pushes the repository, and applies it with the field manager and the labels of Flux.
	fluxBootstrap = `git remote add origin https://git.example.com/platform.git
git push origin main
kubectl apply -R -f clusters --server-side --field-manager kustomize-controller
kubectl label -R -f clusters --field-manager kustomize-controller kustomize.toolkit.fluxcd.io/{name,namespace}=flux-system
kubectl -n flux-system create secret generic flux-system --from-literal=username=git --from-literal=password="$GIT_TOKEN"
helm install web web --repo https://charts.example.com --version 1.0.0`

	fluxReleaseStatus = `{"status": {"observedGeneration": 1, "lastAttemptedGeneration": 1, "storageNamespace": "default",
  "history": [{"name": "web", "namespace": "default", "version": 1, "status": "deployed", "chartName": "web", "chartVersion": "1.0.0",
    "digest": "sha256:0", "configDigest": "sha256:0", "firstDeployed": "2025-01-01T00:00:00Z", "lastDeployed": "2025-01-01T00:00:00Z"}]}}`
)

func TestFromFlux(t *testing.T) {
	g := newGuide(t, "from-flux")
	g.Need("helm")
	g.ServeGit()
	g.ServeWebChart()
	g.CreateCRDs("*.toolkit.fluxcd.io")
	const lockdown = "--no-cross-namespace-refs=true"
	g.Write("clusters/production/flux-system/all.yaml", keelsontest.Stream(fluxRoot,
		fmt.Sprintf(fluxController, "source-controller", "v1.9.0", ""),
		fmt.Sprintf(fluxController, "kustomize-controller", "v1.9.0", lockdown),
		fmt.Sprintf(fluxController, "helm-controller", "v1.6.0", lockdown)))
	g.Write("clusters/production/web.yaml", fluxRelease)
	g.Commit()
	g.Sh(fluxBootstrap)
	g.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web").PatchAs("helm-controller", fluxReleaseStatus, "status")

	var operator *keelsontest.Process
	g.Instead("keelson install", func() { operator = g.Operator(lockdown) })
	g.Before("keelson uninstall", func() {
		g.ExpectHistory("web", "1 deployed")
		t.Log("a push is deployed, and does not start Flux's controllers")
		g.Sh(`sed -i 's/version: 1.0.0/version: 1.1.0/' clusters/production/web.yaml
keelson plan -f clusters/production --source flux-system=.
git commit -am 'Upgrade web'
git push origin main
keelson retry GitRepository/flux-system`)
		g.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web").Await("{.status.history[0].chartVersion} "+keelsontest.Condition("Ready", "status"), "1.1.0 True")
		g.Object("apps/v1", "Deployment", "flux-system/helm-controller").Expect("{.spec.replicas}", "0")
		operator.Interrupt()
	})
	g.Follow()
}
