package upgrade

import (
	"fmt"
	"os"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	keelsonAPI = "keelson.dev/v1alpha1"
	helmAPI    = "helm.toolkit.fluxcd.io/v2"
)

// A world is a cluster, a Git server and the folders that every recording was made from. A change to
// what newWorld writes calls for all recordings to be made again.
type world struct {
	*keelsontest.Env
	repo *sourcetest.GitRepo
}

func newWorld(t *testing.T) *world {
	w := &world{Env: keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(1)))}
	w.Namespace = "apps"
	git := sourcetest.NewGitServer(t, sourcetest.Options{})
	w.repo = git.NewRepo("platform")
	// The server stands in as a proxy, so that the stored URL has no port in it.
	w.Vars = append(w.Vars, "HTTP_PROXY=http://"+git.Host, "NO_PROXY=", "no_proxy=")
	w.writeFolders(true)
	return w
}

// writeFolders writes the sets "apps" and "node", the Rollout "fleet", and a commit. With extras, each
// has objects for a test to prune.
func (w *world) writeFolders(extras bool) {
	extra := func(text string) string {
		if extras {
			return text
		}
		return ""
	}
	configMaps := func(prefix string) string {
		return keelsontest.Stream(keelsontest.ConfigMap(prefix+"-kept", "1"), extra(keelsontest.ConfigMap(prefix+"-extra", "1")))
	}
	const chart = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	const named = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}"

	w.Write("apps/charts/web/Chart.yaml", chart)
	w.Write("apps/charts/web/templates/all.yaml", keelsontest.Stream(configMaps("chart"), keelsontest.Deployment("web", ""),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {password: {{ randAlpha 20 }}}"))
	w.Write("apps/charts/release-extra/Chart.yaml", chart)
	w.Write("apps/charts/release-extra/templates/all.yaml", named)
	w.Write("apps/all.yaml", keelsontest.Stream(
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE}",
		configMaps("set"), keelsontest.HelmChart("web", ""), extra(keelsontest.HelmChart("release-extra", "")), `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: platform, namespace: NAMESPACE}
spec: {url: "http://git.example.test/platform.git", ref: {branch: main}, interval: 1s}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: config, namespace: NAMESPACE}
spec: {sourceRef: {kind: GitRepository, name: platform}, path: ./config, prune: true, interval: 1h}
---
apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata: {name: base}
spec: {version: "1", source: {name: platform, namespace: NAMESPACE, path: ./base}, interval: 0s}`))

	release := func(name string) string {
		return fmt.Sprintf(`apiVersion: %s
kind: HelmRelease
metadata: {name: %s, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: platform}}}}`, helmAPI, name)
	}
	w.repo.Commit("main", map[string]string{
		"chart/Chart.yaml": chart, "chart/templates/all.yaml": named,
		"config/all.yaml": w.Expand(configMaps("kustomization")),
		"base/all.yaml":   w.Expand(keelsontest.Stream(release("layer-kept"), extra(release("layer-extra")))),
	})

	// Without a plugin path, Calico has no CSI driver.
	pluginPath, queries := "None", 60
	if extras {
		pluginPath, queries = "/var/lib/kubelet", 50
	}
	w.Write("node/all.yaml", fmt.Sprintf(`apiVersion: operator.tigera.io/v1
kind: Installation
metadata: {name: default}
spec: {kubeletVolumePluginPath: %s}
---
apiVersion: operator.openshift.io/v1
kind: KubeControllerManager
metadata: {name: cluster, annotations: {keelson.dev/installer-image: "registry.example.com/keelson:1"}}
spec:
  managementState: Managed
  unsupportedConfigOverrides: {extendedArguments: {kube-api-qps: ["%d"]}}`, pluginPath, queries))

	w.Write("fleet/all.yaml", keelsontest.Stream(configMaps("rollout"), `apiVersion: keelson.dev/v1alpha1
kind: Rollout
metadata: {name: fleet}
spec: {clusters: {contexts: [{name: keelson-sandbox}]}, template: {prune: true}}`))
}

func applyArgs(folder string) []string {
	if folder == "fleet" {
		return []string{"fleet", "apply", "-f", folder, "--timeout", "2m"}
	}
	return []string{"apply", "-f", folder, "--prune", "--timeout", "2m"}
}

func (w *world) applyAll() {
	w.T.Helper()
	for _, folder := range []string{"node", "apps", "fleet"} {
		w.OK(applyArgs(folder)...)
	}
}

func (w *world) configMap(name string) keelsontest.Object { return w.Object("v1", "ConfigMap", name) }
