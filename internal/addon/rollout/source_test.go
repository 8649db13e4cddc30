package rollout_test

import "github.com/keelson-dev/keelson/internal/keelsontest"

// All clusters get one copy of a local folder, so it must hold what any of them reads.
func testLocalSource(w *world) {
	w.writeRollout(threeContexts)
	w.Write("sync.yaml", `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo, namespace: NAMESPACE}
spec: {interval: 1h, url: "https://127.0.0.1:1/repo"}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: NAMESPACE}
spec: {interval: 1h, prune: true, path: "./${CLUSTER_NAME}", sourceRef: {kind: GitRepository, name: repo}}`)
	for _, name := range []string{"a", "b", "c"} {
		w.Write(".repo/"+name+"/version.yaml", keelsontest.ConfigMap("version", "of-"+name))
	}
	w.OK(append([]string{"fleet", "apply", "--source", "repo=.repo"}, fleetApply[2:]...)...)
	w.expectVersions("of-a", "of-b", "of-c")
}
