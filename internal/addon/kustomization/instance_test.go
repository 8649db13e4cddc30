package kustomization_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func instance(sync, rest string) string {
	return document("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "spec: {distribution: {version: 2.x, registry: example.test}, sync: {"+sync+"}"+rest+"}")
}

func TestAFluxInstanceGivesTheRoot(t *testing.T) {
	w := newWorld(t)
	content := files{
		"cluster/flux.yaml": instance("kind: GitRepository, ref: refs/heads/main, path: cluster, url: '"+w.repo.URL+"'", ""),
		"cluster/a.yaml":    configMap("a", "pushed"),
	}
	w.commit(content)
	checkout(w.Env, w.repo.URL, content)
	w.Write("cluster/a.yaml", configMap("a", "not pushed"))
	apply := []string{"apply", "-f", "cluster", "--name", "NAMESPACE", "--timeout", "1m"}
	w.OK(apply...)
	w.config("a").Expect(owner+" "+value, w.Namespace+" pushed")
	w.ExpectNoWrites(func() { w.OK(apply...) })

	// The root outlasts the FluxInstance.
	w.Operator()
	w.commit(files{"cluster/a.yaml": configMap("a", "later")})
	w.Object(sourceAPI, "GitRepository", w.Namespace).Patch(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	w.ks(w.Namespace).Await(reason+" {.status.lastAppliedRevision}{.metadata.deletionTimestamp}", "ReconciliationSucceeded refs/heads/"+w.revision)
	w.config("a").Expect(value, "later")
}

func TestAFluxInstanceIsFollowedOffline(t *testing.T) {
	t.Parallel()
	const sync = "name: root, kind: OCIRepository, url: 'oci://127.0.0.1:1/fleet', ref: latest, path: clusters/one, pullSecret: login"
	const patches = `, kustomize: {patches: [
  {target: {kind: OCIRepository}, patch: '- {op: add, path: /spec/verify, value: {provider: cosign}}'},
  {target: {kind: Deployment}, patch: '- {op: remove, path: /spec/replicas}'},
  {patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: source-controller}}'}]}`
	e := keelsontest.Offline(t)
	checkout(e, nowhere, files{
		"packed/clusters/one/flux.yaml": instance(sync, patches),
		"packed/clusters/one/apps.yaml": kustomization("apps", "sourceRef: {kind: OCIRepository, name: root}"), "packed/apps/a.yaml": configMap("a", "found"),
	})
	render := []string{"render", "--no-charts", "-f", "packed/clusters/one"}
	expectText(t, e.OK(render...).Stdout, []string{"key: found", "tag: latest", "name: login", "provider: cosign", "path: clusters/one"})

	e.Write("packed/clusters/one/flux.yaml", instance(strings.Replace(sync, "OCIRepository", "Git", 1), ""))
	e.Fails(render, "flux.yaml:4: FluxInstance flux: sync.kind must be GitRepository, OCIRepository or Bucket")
}
