//go:build linux && e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/keelson-dev/keelson/internal/realnode"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const bundledFolder = `apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: network, namespace: kube-system}
spec: {repo: %q, chart: network, version: 1.x, bootstrap: true}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: apps, namespace: default}
spec: {url: %q, ref: {branch: main}, interval: 1h}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: default}
spec: {sourceRef: {kind: GitRepository, name: apps}, prune: true, interval: 1h}
`

const bundledApps = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: default}
spec: {type: oci, url: %q, insecure: true}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: default}
spec: {interval: 1h, chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}}
`

const bundledWeb = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: %q
          command: [httpd, -f, -p, "80", -h, /]
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
`

// TestAirGap brings a node from no network to Ready with only a bundle and a local registry.
func TestAirGap(t *testing.T) {
	t.Parallel()
	realnode.Run(t, func(cluster *realnode.Cluster) {
		w := newWorldWithoutImage(t, cluster)
		file := w.bundleFromServers()
		w.must(os.Setenv("KEELSON_CACHE_DIR", t.TempDir()))
		ready, err := w.Nodes[0].Ready()
		w.must(err)
		w.expect("whether the node is Ready before", fmt.Sprint(ready), "false")

		registry, mirror := w.StartRegistry(), realnode.RegistryHost+"/mirror"
		w.start("bundle", "push", file, mirror).end(0, "keelson apply --bundle "+file+" --registry "+mirror)
		w.start("apply", "--bundle", file, "--registry", mirror, "--timeout", "4m").end(0, "addons is ready")

		ready, err = w.Nodes[0].Ready()
		w.must(err)
		w.expect("whether the node is Ready", fmt.Sprint(ready), "true")
		w.expect("the page in the image", w.get("http://"+w.pod("app=web").Status.PodIP), "this is web")
		var pulled []string
		for _, repository := range registry.Pulled() {
			pulled = append(pulled, filepath.Base(repository))
		}
		w.expect("what containerd has pulled", strings.Join(pulled, " "), "network web")
	})
}

// bundleFromServers makes a bundle from a chart repository, a Git server and a registry, and stops them all.
func (w *world) bundleFromServers() (file string) {
	t := w.t
	charts, registry, git := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewGitServer(t, sourcetest.Options{})
	defer charts.Close()
	defer registry.Close()
	defer git.Close()
	publish := func(repository string) string {
		tag, err := name.NewTag(registry.Host + "/" + repository + ":1")
		w.must(err)
		w.must(remote.Write(tag, w.Busybox(map[string][]byte{"/index.html": []byte("this is " + repository)})))
		return tag.String()
	}
	network, err := os.ReadFile("testdata/cluster/charts/network/templates/network.yaml")
	w.must(err)
	charts.Add(sourcetest.Chart(t, "network", "1.0.0", map[string]string{
		"templates/network.yaml": strings.ReplaceAll(string(network), "example.test/busybox:1", publish("network")),
	}))
	registry.PushChart("charts", sourcetest.Chart(t, "web", "1.0.0", map[string]string{"templates/web.yaml": fmt.Sprintf(bundledWeb, publish("web"))}))
	apps := git.NewRepo("apps")
	apps.Commit("main", map[string]string{"apps.yaml": fmt.Sprintf(bundledApps, registry.URL+"/charts")})

	folder, file := filepath.Join(t.TempDir(), "addons.yaml"), filepath.Join(t.TempDir(), "addons.tar")
	w.must(os.WriteFile(folder, fmt.Appendf(nil, bundledFolder, charts.URL, apps.URL), 0o600))
	w.start("bundle", "create", "-f", folder, "--to", file, "--images").end(0, "3 downloads and 2 images")
	w.must(os.Remove(folder))
	return file
}
